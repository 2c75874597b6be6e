"""Compare the GPU's results with the CPU's, and then measure it beside PyTorch."""

import argparse
import importlib.util
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
STAND_IN = ROOT / "build/dev/tests/cuda/lib"
# The tests that have more cases on a real GPU.
SWEEPS = [
    f"tests/cuda/test_{name}.py" for name in ("elementwise", "primitives", "quantized_kernels")
]


def run(*command: object, **environment: object) -> bool:
    variables = os.environ | {name: str(value) for name, value in environment.items()}
    return subprocess.call(list(map(str, command)), cwd=ROOT, env=variables) == 0


def pytest(arguments: list[str], prefix: tuple[str, ...] = (), **environment: object) -> bool:
    workers = ["-n", "logical"] if importlib.util.find_spec("xdist") else []
    command = [*prefix, sys.executable, "-m", "pytest", "-q", *workers, *arguments]
    return run(*command, TREADLE_THREADS=1, **environment)


def kernel_names() -> set[str]:
    """A kernel is a function that takes its parameters and nothing else."""
    files = (ROOT / "src/backends/cuda/kernels").glob("*.cuh")
    text = "".join(file.read_text(encoding="utf-8") for file in files)
    return set(re.findall(r"void (\w+)\(const \w+Parameters& \w+\)", text)) - {"prefetch"}


def check_values_on_host(arguments: list[str]) -> bool:
    with tempfile.NamedTemporaryFile("r") as log:
        if not pytest(
            ["tests/cuda", *arguments],
            STAND_IN_LOG=log.name,
            TREADLE_CUDA_LIBRARIES=STAND_IN,
            TREADLE_KERNEL_CACHE=ROOT / "build/stand_in_kernels",
        ):
            return False
        unused = kernel_names() - {line.removeprefix("treadle_") for line in log.read().split()}
    if unused and not arguments:
        print(f"No test ran these kernels: {', '.join(sorted(unused))}.")
        return False
    return True


def check_launches_on_host() -> bool:
    with tempfile.TemporaryDirectory() as cache:
        return pytest(
            SWEEPS,
            STAND_IN_IDLE=1,
            TREADLE_CUDA_LIBRARIES=STAND_IN,
            TREADLE_KERNEL_CACHE=cache,
        )


def check_on_host(arguments: list[str]) -> bool:
    has_right_values = check_values_on_host(arguments)
    return (bool(arguments) or check_launches_on_host()) and has_right_values


def check_on_gpu(arguments: list[str], sanitizes: bool) -> bool:
    # Asking for a missing GPU prints the cause.
    probe = "import treadle.core as mx; mx.device_info(mx.gpu); exit(not mx.cuda.is_available())"
    if not run(sys.executable, "-c", probe):
        print("There is no GPU to check. --on-host needs none.")
        return False
    if sanitizes:
        # The full GPU's refusal is an error of the driver's that a test asks for.
        options = "--target-processes=all", "--report-api-errors=no", "--error-exitcode=1"
        sanitizer = "compute-sanitizer", *options
        return pytest(["tests/cuda", *arguments], sanitizer, CHECK_EXACT_SIZES=1)
    agrees = pytest(["tests/cuda", *arguments])
    return (bool(arguments) or run(sys.executable, "bench/gpu.py")) and agrees


def main() -> int:
    parser = argparse.ArgumentParser(
        prog="./dev cuda-check",
        description=__doc__,
        epilog="Other arguments go to pytest, and then nothing is measured. For a machine with no "
        "network, fill a folder with ./dev wheels, and name it in WHEELS.",
        allow_abbrev=False,
    )
    add = parser.add_mutually_exclusive_group().add_argument
    add("--on-host", action="store_true", help="use the stand-in for a GPU, and time nothing")
    add("--sanitize", action="store_true", help="run under compute-sanitizer, and time nothing")
    args, others = parser.parse_known_args()
    os.environ["TREADLE_CUDA"] = "1"
    passed = check_on_host(others) if args.on_host else check_on_gpu(others, args.sanitize)
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
