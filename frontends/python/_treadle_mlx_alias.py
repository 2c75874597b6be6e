"""Makes `mlx` and `mlx.X` other names for `treadle` and `treadle.X`.

`treadle_mlx_alias.pth` calls `install` whenever Python starts, so this module stands outside the
package and imports nothing that is not already loaded. `TREADLE_MLX_ALIAS=0` turns it off.
"""

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from importlib.machinery import ModuleSpec
    from types import CodeType, ModuleType

SWITCH = "TREADLE_MLX_ALIAS"


class AliasLoader:
    """Hands the import system Treadle's own module, never a second copy of it."""

    def __init__(self, real: "ModuleSpec") -> None:
        self._real = real
        self._own_spec: ModuleSpec | None = None

    def create_module(self, spec: "ModuleSpec") -> "ModuleType":
        from importlib import import_module

        module = import_module(self._real.name)
        self._own_spec = module.__spec__
        return module

    def exec_module(self, module: "ModuleType") -> None:
        module.__spec__ = self._own_spec  # The import system has just put the alias's there.
        if not hasattr(module, "__path__"):
            # An extension is no package, so no finder is ever asked for its submodules.
            for name, submodule in sys.modules.copy().items():
                if name.startswith(self._real.name + "."):
                    sys.modules["mlx" + name.removeprefix("treadle")] = submodule

    def get_code(self, alias: str) -> "CodeType | None":
        """Serves `python -m`."""
        get_code = getattr(self._real.loader, "get_code", None)
        return get_code(self._real.name) if get_code else None


class AliasFinder:
    """Stands first on `sys.meta_path` and answers for every name under `mlx`."""

    @staticmethod
    def find_spec(
        name: str, path: "Sequence[str] | None" = None, target: "ModuleType | None" = None
    ) -> "ModuleSpec | None":
        if name != "mlx" and not name.startswith("mlx."):
            return None
        from importlib.machinery import ModuleSpec
        from importlib.util import find_spec

        real = find_spec("treadle" + name.removeprefix("mlx"))
        if real is None:
            # None lets `find_spec` probes say no, but also gives the later finders their turn.
            others = (finder for finder in sys.meta_path if finder is not AliasFinder)
            if any(finder.find_spec(name, path) for finder in others):
                raise ModuleNotFoundError(f"No module named {name!r} in Treadle", name=name)
            return None
        spec = ModuleSpec(name, AliasLoader(real), origin=real.origin)  # type: ignore[arg-type]
        spec.submodule_search_locations = real.submodule_search_locations
        return spec


def install() -> None:
    if os.environ.get(SWITCH) != "0" and AliasFinder not in sys.meta_path:
        sys.meta_path.insert(0, AliasFinder)
