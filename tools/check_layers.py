"""Check that no C++ file includes a higher layer."""

import argparse
import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

PUBLIC = "include/treadle/"
INSTALLED = "frontends/python/treadle/include"  # ./dev build copies the headers there.
CPP_SUFFIXES = {".c", ".cpp", ".cu", ".cuh", ".h", ".inc"}

# From the bottom up. A folder includes itself and earlier rows, but not the rest of its own row.
LAYERS = [
    ["src/base"],
    ["src/runtime"],
    ["src/kernels"],
    ["src/jit"],
    ["src/graph"],
    ["src/ops"],
    ["src/plan"],
    ["src/backends/cpu", "src/backends/cuda"],
    ["src/transforms"],
    ["src/io", "src/distributed"],
    ["src/nn"],
    ["src/optim"],
    ["include/treadle/treadle.h"],
    ["frontends/python", "frontends/mlx_c", "frontends/layer_graph", "frontends/torch_c"],
]

# A public header, or a folder of them, belongs to the layer that implements it.
PUBLIC_HEADERS = {
    "src/base": "diagnostics dtype error format runtime scalar shape strides visibility",
    "src/runtime": "interruption memory",
    "src/kernels": "variates",
    "src/graph": "array devices stream",
    "src/ops": "attention bags custom_kernel fast fft gradients linalg ops random sharing special",
    "src/transforms": "pullback traced_graph transforms",
    "src/nn": "axis_guards nn",
    "src/optim": "optim",
    "src/io": "exporting gguf io profile zip",
    "src/distributed": "distributed",
    "frontends/layer_graph": "graph",
}

INCLUDE = re.compile(r'\s*#\s*include\s*["<]([^">]+)[">]')
INTRINSICS = re.compile(r"\w*intrin\.h|arm_\w+\.h")


class Layer(NamedTuple):
    height: int
    folder: str


def layer_of(path: str) -> Layer | None:
    if path.startswith(PUBLIC):
        name = re.split(r"[/.]", path.removeprefix(PUBLIC).removeprefix("extension/"))[0]
        owners = (owner for owner, names in PUBLIC_HEADERS.items() if name in names.split())
        path = next(owners, path)
    for height, folders in enumerate(LAYERS):
        for folder in folders:
            if path == folder or path.startswith(folder + "/"):
                return Layer(height, folder)
    return None


def resolve(root: Path, source: Path, name: str) -> str | None:
    """Returns the project's file that an include names, or None for another library's."""
    for folder in (source.parent, root / "src", root / "include", root):
        if (folder / name).is_file():
            return os.path.relpath(folder / name, root)
    return None


def fault_of(source: str, own: Layer, included: str) -> str | None:
    theirs = layer_of(included)
    if theirs is None:
        return "it is in no layer"
    if not included.startswith(PUBLIC):
        if source.startswith(PUBLIC):
            return "a public header includes only public headers"
        if source.startswith("frontends/") and theirs != own:
            return "a front end includes only public headers"
    if theirs != own and theirs.height >= own.height:
        return f"{theirs.folder} is not below {own.folder}"
    return None


def violations(root: Path) -> Iterator[str]:
    for top in ("include", "src", "frontends"):
        for path in sorted((root / top).rglob("*")):
            if path.suffix not in CPP_SUFFIXES or path.is_relative_to(root / INSTALLED):
                continue
            source = path.relative_to(root).as_posix()
            own = layer_of(source)
            if own is None:
                yield f"{source}: is in no layer; give it one in tools/check_layers.py"
                continue
            for number, line in enumerate(path.read_text(encoding="utf-8").splitlines(), 1):
                if not (match := INCLUDE.match(line)):
                    continue
                fault = None
                if included := resolve(root, path, match[1]):
                    fault = fault_of(source, own, included)
                elif source.startswith(PUBLIC) and INTRINSICS.fullmatch(match[1]):
                    fault = "a public header holds no intrinsics"
                if fault:
                    yield f"{source}:{number}: includes {match[1]}, but {fault}"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("root", nargs="?", type=Path, default=Path(__file__).parent.parent)
    root = parser.parse_args().root
    if not (root / "src").is_dir():
        parser.error(f"{root} has no src folder")
    found = list(violations(root))
    for violation in found:
        print(violation)
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main())
