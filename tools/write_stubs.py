"""Write type stubs for the built extension `treadle.core` and its submodules."""

import argparse
import sys
from importlib.machinery import ExtensionFileLoader, ModuleSpec
from importlib.util import module_from_spec
from pathlib import Path
from types import ModuleType

from nanobind.stubgen import StubGen  # type: ignore[import-untyped]

CORE = "treadle.core"


def load_extension(path: str) -> ModuleType:
    """Loads this very file under its real name, whichever Treadle is installed."""
    sys.modules["treadle"] = ModuleType("treadle")
    loader = ExtensionFileLoader(CORE, path)
    core = sys.modules[CORE] = module_from_spec(ModuleSpec(CORE, loader, origin=path))
    loader.exec_module(core)
    return core


def restore_type_names(module: ModuleType) -> None:
    """Some types call themselves `mlx.core.X`, a name that type checkers cannot follow."""
    for value in vars(module).values():
        if isinstance(value, type) and value.__module__.startswith("mlx."):
            value.__module__ = module.__name__


def stub_of(module: ModuleType) -> str:
    generator = StubGen(module, include_private=True, quiet=True)
    generator.put(module)
    return str(generator.get())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("extension", help="the built core.*.so")
    parser.add_argument("output", type=Path, help="the folder to write to")
    args = parser.parse_args()

    core = load_extension(args.extension)
    modules = {name: value for name, value in vars(core).items() if isinstance(value, ModuleType)}
    modules["__init__"] = core  # Last, since the build takes its stub as the sign of success.
    for module in modules.values():
        restore_type_names(module)
    args.output.mkdir(parents=True, exist_ok=True)
    for name, module in modules.items():
        (args.output / f"{name}.pyi").write_text(stub_of(module), encoding="utf-8")


if __name__ == "__main__":
    main()
