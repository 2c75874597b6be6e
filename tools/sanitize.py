"""Build and run the tests under the sanitizers. Run it through `./dev sanitize`."""

import argparse
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
BUILD = ROOT / "build"
ADDRESS_TREE = BUILD / "sanitize-address"
# ThreadSanitizer cannot follow a child that starts threads, so the tests of `fork` are not here.
THREADED_TESTS = "Concurrency.*:Failure.*:Interruption.*:Donation.*:Threads.*:*Thread*-Fork.*"
# GCC 12's leak checker can crash on the thread-local storage of a library that was loaded late.
OPTIONS = {"ASAN_OPTIONS": "intercept_tls_get_addr=0", "UBSAN_OPTIONS": "print_stacktrace=1"}
OUR_LIBRARIES = re.compile(r"/lib(treadle|treadle_torch|treadle_mlxc|mlxc)\.so")


def run(*command: object, **environment: object) -> bool:
    variables = os.environ | OPTIONS | {"TREADLE_CUDA": "0"}
    variables |= {name: str(value) for name, value in environment.items()}
    return subprocess.call(list(map(str, command)), cwd=ROOT, env=variables) == 0


def build(preset: str, *targets: str) -> None:
    is_configured = (BUILD / preset / "build.ninja").exists()
    if not is_configured and not run("cmake", "--preset", preset, "--log-level=WARNING"):
        sys.exit(1)
    if not run("ninja", "-C", BUILD / preset, *targets):
        sys.exit(1)


def quick() -> bool:
    """The evaluator's and the allocator's tests, with only their folders instrumented."""
    build("dev", "quick_sanitized_tests")
    return run(BUILD / "dev/tests/native/quick_sanitized_tests", "--gtest_brief=1")


def address() -> bool:
    """The native tests, on each instruction set of this processor, under ASan and UBSan."""
    build("sanitize-address", "native_tests", "graph_tests")
    jobs = len(os.sched_getaffinity(0))
    return run("ctest", "--preset", "sanitize-address", "--parallel", jobs)


def thread() -> bool:
    """The native tests that use threads, under TSan."""
    build("sanitize-thread", "native_tests")
    program = BUILD / "sanitize-thread/tests/native/native_tests"
    # GCC 12's runtime does not start under the widest randomisation of addresses, and it sees none
    # of the masked reads and writes of x86's later instruction sets.
    plainest = {"TREADLE_ISA": "baseline"} if os.uname().machine == "x86_64" else {}
    options = "--gtest_brief=1", f"--gtest_filter={THREADED_TESTS}"
    return run("setarch", "--addr-no-randomize", program, *options, **plainest)


def our_findings(log: str) -> list[str]:
    """A sanitizer's reports, without the leaks of memory that no library of ours asked for."""
    errors, _, leaks = log.partition("ERROR: LeakSanitizer: detected memory leaks")
    found = [errors] if re.search("ERROR:|runtime error:|fatal error", errors) else []
    return found + [leak for leak in leaks.split("\n\n") if OUR_LIBRARIES.search(leak)]


def tests_from_python(*arguments: str, **environment: object) -> bool:
    """Runs pytest on the instrumented engine. Python leaks by design, so the logs decide."""
    runtime = subprocess.check_output(["g++", "-print-file-name=libasan.so"], text=True).strip()
    with tempfile.TemporaryDirectory() as folder:
        logging = f"log_path={folder}/log:stack_trace_format='    #%n %f %S %m'"
        passed = run(
            *(sys.executable, "-m", "pytest", "-q", *arguments),
            LD_PRELOAD=f"{runtime} {ADDRESS_TREE}/src/libtreadle.so",
            PYTHONMALLOC="malloc",
            LSAN_OPTIONS="exitcode=0",
            **{variable: f"{value}:{logging}" for variable, value in OPTIONS.items()},
            **environment,
        )
        logs = [log.read_text(errors="replace") for log in Path(folder).glob("log.*")]
    findings = [finding for log in logs for finding in our_findings(log)]
    print(*findings, sep="\n\n")
    return passed and not findings


def c_interface() -> bool:
    """The tests of libmlxc, under ASan, UBSan and LeakSanitizer."""
    build("sanitize-address", "mlxc_levels")
    # MPI's launcher would inherit the preloaded libraries.
    tests = "tests/mlx_c/test_mlx_c.py", "-k", "not two_ranks"
    return tests_from_python(*tests, TREADLE_TEST_LIBDIR=ADDRESS_TREE / "frontends/mlx_c/lib")


def torch_interface() -> bool:
    """The tests of libtreadle_torch, under the same three."""
    build("sanitize-address", "treadle_torch")
    library = ADDRESS_TREE / "frontends/torch_c/libtreadle_torch.so"
    # The C compiler, which these clients need, would inherit the preloaded libraries.
    tests = "tests/torch_c", "--ignore=tests/torch_c/test_torch_clients.py"
    return tests_from_python(*tests, TREADLE_TEST_LIBTORCH=library)


PARTS: dict[str, Callable[[], bool]] = {
    "quick": quick,
    "address": address,
    "c": c_interface,
    "torch": torch_interface,
    "thread": thread,
}


def main() -> int:
    parser = argparse.ArgumentParser(
        prog="./dev sanitize",
        description="Runs the tests under the sanitizers.",
        epilog="\n".join(f"{name:9}{part.__doc__}" for name, part in PARTS.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("parts", nargs="*", help="by default, all but quick")
    names = parser.parse_args().parts or [name for name in PARTS if name != "quick"]
    if unknown := set(names) - set(PARTS):
        parser.error(f"there is no part '{unknown.pop()}'; choose from {', '.join(PARTS)}")
    passed = {name: PARTS[name]() for name in names}
    for name, is_clean in passed.items():
        print(f"{name}: {'clean' if is_clean else 'FAILED'}")
    return 0 if all(passed.values()) else 1


if __name__ == "__main__":
    sys.exit(main())
