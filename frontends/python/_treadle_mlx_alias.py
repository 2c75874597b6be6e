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


def _real_name(alias: str) -> str:
    return "treadle" + alias.removeprefix("mlx")


class AliasLoader:
    """Hands the import system Treadle's own module, never a second copy of it."""

    def __init__(self, real: "ModuleSpec") -> None:
        self._real = real

    def create_module(self, spec: "ModuleSpec") -> None:
        """Asks for a placeholder: the real module would have its `__spec__` overwritten."""

    def exec_module(self, module: "ModuleType") -> None:
        """Swaps the placeholder out. An import returns what it finds in `sys.modules`."""
        from importlib import import_module

        alias = module.__name__
        # Other threads wait on the alias's import lock while it is absent, but would keep hold
        # of a placeholder that they found there.
        sys.modules.pop(alias, None)
        sys.modules[alias] = import_module(self._real.name)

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

        real_name = _real_name(name)
        if real_name in sys.modules:  # The extension's submodules are there with no spec.
            real = sys.modules[real_name].__spec__ or ModuleSpec(real_name, None)
        elif found := find_spec(real_name):
            real = found
        else:
            # The other finders search the parent's path, which is Treadle's, and fail there too.
            return None
        spec = ModuleSpec(name, AliasLoader(real), origin=real.origin)  # type: ignore[arg-type]
        spec.submodule_search_locations = real.submodule_search_locations
        return spec


def install() -> None:
    if os.environ.get(SWITCH) != "0" and AliasFinder not in sys.meta_path:
        sys.meta_path.insert(0, AliasFinder)
