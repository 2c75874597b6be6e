"""Check or format the project's sources. Run it through `./dev lint` or `./dev format`."""

import argparse
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

import tidy
from check_layers import CPP_SUFFIXES

ROOT = Path(__file__).resolve().parent.parent
COMPILE_COMMANDS = ROOT / "build/dev/compile_commands.json"


def sources_under(paths: list[Path]) -> list[Path]:
    """Lists the files that git tracks, or would track if they were added."""
    command = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", "--"]
    listing = subprocess.check_output([*command, *map(str, paths)], cwd=ROOT, text=True)
    return sorted({ROOT / name for name in listing.split("\0") if (ROOT / name).is_file()})


def run(command: str, files: list[Path]) -> bool:
    names = [str(file.relative_to(ROOT)) for file in files]
    return not files or subprocess.call([*command.split(), *names], cwd=ROOT) == 0


def main() -> int:
    parser = argparse.ArgumentParser(prog="./dev lint", description=__doc__)
    parser.add_argument("paths", nargs="*", type=Path, help="files or folders (default: all)")
    parser.add_argument("--format", action="store_true", help="rewrite the files, and stop")
    args = parser.parse_args()
    for path in args.paths:
        if not (ROOT / path).exists():
            parser.error(f"there is no {path} in {ROOT}")

    files = sources_under(args.paths)
    cpp = [file for file in files if file.suffix in CPP_SUFFIXES]
    units = [file for file in cpp if file.suffix == ".cpp"]  # Headers are checked through them.
    python = [file for file in files if file.suffix == ".py"]
    typed = [file for file in python if not file.is_relative_to(ROOT / "tests")]

    steps: dict[str, Callable[[], bool]]
    if args.format:
        steps = {
            "clang-format": lambda: run("clang-format -i", cpp),
            "import order": lambda: run("ruff check --quiet --select I --fix-only", python),
            "ruff format": lambda: run("ruff format --quiet", python),
        }
    else:
        steps = {
            "layers": lambda: run("python tools/check_layers.py", [ROOT]),
            "clang-format": lambda: run("clang-format --dry-run --Werror", cpp),
            "ruff format": lambda: run("ruff format --quiet --check", python),
            "ruff check": lambda: run("ruff check --quiet", python),
            "mypy": lambda: run("mypy --no-error-summary", typed),
            "clang-tidy": lambda: tidy.check(units, COMPILE_COMMANDS, ROOT),
        }

    failed = []
    for name, step in steps.items():
        start = time.monotonic()
        if not step():
            failed.append(name)
        verdict = "FAILED" if name in failed else "ok"
        print(f"{name}: {verdict} ({time.monotonic() - start:.0f} s)", flush=True)
    if failed:
        print(f"Failed: {', '.join(failed)}. `./dev format` mends formatting and import order.")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
