"""Feed the parsers with libFuzzer. Run it through `./dev fuzz`."""

import argparse
import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import sanitize

TREE = sanitize.BUILD / "fuzz"
TARGETS = [
    "safetensors",
    "npy",
    "zip",
    "gguf",
    "pickle",
    "torchscript",
    "function",
    "graph",
    "einsum",
]
LIMITS = ["-rss_limit_mb=2048", "-malloc_limit_mb=512", "-timeout=30", "-max_len=16384"]
# The engine, in the only instruction set that is instrumented, with scratch files in memory.
ENVIRONMENT = {
    "TREADLE_CUDA": "0",
    "TREADLE_ISA": "baseline" if os.uname().machine == "x86_64" else "neon",
    "TREADLE_THREADS": "1",
    "TMPDIR": "/dev/shm" if os.access("/dev/shm", os.W_OK) else "/tmp",
}


def fuzz(target: str, seconds: int) -> bool:
    """Says in one line how it went. A run goes on from the inputs that earlier ones kept."""
    corpus, finds, log = (TREE / part / target for part in ("corpus", "finds", "logs"))
    for folder in (finds, log.parent):
        folder.mkdir(parents=True, exist_ok=True)
    command = [str(TREE / "tests/fuzz/fuzzer"), f"--target={target}", *LIMITS]
    command += [f"-max_total_time={seconds}", f"-artifact_prefix={finds}/", "-close_fd_mask=1"]
    command += ["-len_control=100"]  # Its own default, which a custom mutator turns off.
    with log.open("wb") as output:
        environment = os.environ | sanitize.OPTIONS | ENVIRONMENT
        status = subprocess.call([*command, corpus], stderr=output, env=environment)
    text = log.read_text(errors="replace")
    last = re.search(r"^#(\d+)\s+DONE\s+cov: (\d+) .* rss: (\d+)Mb", text, re.MULTILINE)
    if status != 0 or last is None:
        print(f"{target}: FAILED; see {log}, and the input in {finds}", flush=True)
        return False
    runs, edges, memory = map(int, last.groups())
    print(f"{target}: clean; {runs:,} inputs, {edges:,} edges, {memory} MB", flush=True)
    return True


def main() -> int:
    parser = argparse.ArgumentParser(prog="./dev fuzz", description="Fuzzes the parsers.")
    parser.add_argument("targets", nargs="*", help=f"by default, all: {', '.join(TARGETS)}")
    parser.add_argument("--seconds", type=int, default=600, help="for each (default: 600)")
    arguments = parser.parse_args()
    if unknown := set(arguments.targets) - set(TARGETS):
        parser.error(f"there is no target '{unknown.pop()}'; choose from {', '.join(TARGETS)}")
    if arguments.seconds < 1:
        parser.error("--seconds must be at least 1")
    sanitize.build("fuzz", "fuzzer")
    if not sanitize.run(sys.executable, "tests/fuzz/seeds.py", TREE / "corpus"):
        return 1
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        are_clean = list(
            pool.map(lambda target: fuzz(target, arguments.seconds), arguments.targets or TARGETS)
        )
    return 0 if all(are_clean) else 1


if __name__ == "__main__":
    sys.exit(main())
