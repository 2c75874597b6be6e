"""Write type stubs for the built extension `treadle.core` and its submodules."""

import argparse
import sys
from importlib.machinery import ExtensionFileLoader, ModuleSpec
from importlib.util import module_from_spec
from pathlib import Path
from types import ModuleType

from nanobind.stubgen import StubGen

CORE = "treadle.core"


def load_extension(path: str) -> ModuleType:
    """Loads this very file under its real name, whichever Treadle is installed."""
    sys.modules["treadle"] = ModuleType("treadle")
    loader = ExtensionFileLoader(CORE, path)
    core = sys.modules[CORE] = module_from_spec(ModuleSpec(CORE, loader, origin=path))
    loader.exec_module(core)
    return core


def stub_of(module: ModuleType) -> str:
    # Some types call themselves `mlx.core.X` at run time, a name that type checkers cannot follow.
    for value in vars(module).values():
        if isinstance(value, type) and value.__module__.startswith("mlx."):
            value.__module__ = module.__name__
    generator = StubGen(module, include_private=True, quiet=True)
    generator.put(module)
    return generator.get()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("extension", help="the built core.*.so")
    parser.add_argument("output", type=Path, help="the folder to write to")
    args = parser.parse_args()

    core = load_extension(args.extension)
    modules = {name: value for name, value in vars(core).items() if isinstance(value, ModuleType)}
    args.output.mkdir(parents=True, exist_ok=True)
    for name, module in {**modules, "__init__": core}.items():
        (args.output / f"{name}.pyi").write_text(stub_of(module), encoding="utf-8")


if __name__ == "__main__":
    main()
