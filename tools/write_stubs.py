"""Write type stubs for the built extension `treadle.core` and its submodules."""

import argparse
import importlib
import sys
from pathlib import Path
from types import ModuleType

from nanobind.stubgen import StubGen


def stub_of(module: ModuleType) -> str:
    generator = StubGen(module, include_private=True, quiet=True)
    generator.put(module)
    return generator.get()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("staging", help="the folder that holds treadle/core.*.so")
    parser.add_argument("output", type=Path, help="the folder to write to")
    args = parser.parse_args()

    sys.path.insert(0, args.staging)
    core = importlib.import_module("treadle.core")
    modules = {name: value for name, value in vars(core).items() if isinstance(value, ModuleType)}
    args.output.mkdir(parents=True, exist_ok=True)
    for name, module in {**modules, "__init__": core}.items():
        (args.output / f"{name}.pyi").write_text(stub_of(module), encoding="utf-8")


if __name__ == "__main__":
    main()
