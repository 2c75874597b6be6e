"""Each measurement gets a new process, so that none inherits caches or threads from another."""

import importlib
import json
import os
import re
import subprocess
import sys
from pathlib import Path
from typing import Any

BUILD = Path(__file__).resolve().parent.parent / "build"


def call(
    function: str, *arguments: object, python: str = sys.executable, **environment: str
) -> Any:
    """Calls "module.function" under another interpreter. Arguments and result go as JSON."""
    command = [python, __file__, function, json.dumps(arguments, default=str)]
    done = subprocess.run(
        command, capture_output=True, text=True, env={**os.environ, **environment}
    )
    if done.returncode:
        raise SystemExit(f"{function}{arguments} failed under {python}:\n{done.stderr[-1000:]}")
    return json.loads(done.stdout.splitlines()[-1])


def machine_limits(threads: int) -> list[float]:
    """The GFLOP/s in float32, and the GB/s from memory, that so many threads reach together."""
    output = subprocess.check_output([BUILD / "dev/bench/machine_limits", str(threads)])
    return [float(word) for word in output.split()]


def process_bytes(field: str) -> int:
    """A memory figure of this process, such as VmRSS, or VmHWM for its peak."""
    status = Path("/proc/self/status").read_text(encoding="utf-8")
    return 1024 * int(re.findall(rf"{field}:\s*(\d+) kB", status)[0])


if __name__ == "__main__":
    module, name = sys.argv[1].split(".")
    print(json.dumps(getattr(importlib.import_module(module), name)(*json.loads(sys.argv[2]))))
