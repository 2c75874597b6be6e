"""Write type stubs for the built extension `treadle.core` and its submodules."""

import argparse
import re
import sys
from importlib.machinery import ExtensionFileLoader, ModuleSpec
from importlib.util import module_from_spec
from pathlib import Path
from types import ModuleType
from typing import Any

from nanobind.stubgen import StubGen

CORE = "treadle.core"
# nanobind writes `*args` and the like without annotations.
PREAMBLE = '# mypy: disable-error-code="no-untyped-def, override, type-arg"\n'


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


class Generator(StubGen):
    def put_function(self, fn: Any, name: str | None = None, parent: object = None) -> None:
        # A method remembers its type's `mlx.core`, and would be left out as another package's.
        if getattr(fn, "__module__", None) == "mlx.core":
            self.put_nb_func(fn, name)
        else:
            super().put_function(fn, name, parent)


def stub_of(module: ModuleType) -> str:
    generator = Generator(module, include_private=True, quiet=True)
    generator.put(module)
    stub = generator.get()
    # A signature does not show that `mx.cpu` converts to a `Device`.
    stub = re.sub(r"(?<=\w: )((?:treadle\.core\.)?Device)\b", r"\1 | \1Type", stub)
    # The text signature of a plain C function cannot hold annotations.
    stub = re.sub(r"(def savez\w*\(.*\)):", r"\1 -> None:", stub)
    return PREAMBLE + stub + ("\n__version__: str\n" if hasattr(module, "__version__") else "")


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
