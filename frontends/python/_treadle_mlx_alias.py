"""Makes `mlx` and `mlx.X` other names for `treadle` and `treadle.X`.

`mlx` stays a namespace: what other packages install in a folder `mlx`, such as `mlx.data`, imports.

`treadle_mlx_alias.pth` calls `install` whenever Python starts, so this module stands outside the
package and imports nothing that is not already loaded. `TREADLE_MLX_ALIAS=0` turns it off.
"""

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator, Sequence
    from importlib.machinery import ModuleSpec
    from importlib.metadata import Distribution, DistributionFinder
    from types import CodeType, ModuleType

SWITCH = "TREADLE_MLX_ALIAS"


class AliasLoader:
    """Hands the import system the real module, never a second copy of it."""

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


def _alias(name: str, real: "ModuleSpec") -> "ModuleSpec":
    from importlib.machinery import ModuleSpec

    spec = ModuleSpec(name, AliasLoader(real), origin=real.origin)  # type: ignore[arg-type]
    spec.submodule_search_locations = real.submodule_search_locations
    return spec


def _find_elsewhere(name: str, path: "Sequence[str] | None") -> "ModuleSpec | None":
    """What the other finders make of `name`."""
    specs = (finder.find_spec(name, path) for finder in sys.meta_path if finder is not AliasFinder)
    return next(filter(None, specs), None)


def _find_in_namespace(child: str) -> "ModuleSpec | None":
    """Another package's `mlx.child`."""
    folders = (os.path.abspath(os.path.join(entry, "mlx")) for entry in sys.path)
    return _find_elsewhere(f"mlx.{child}", list(filter(os.path.isdir, folders)))


class AliasFinder:
    """Stands first on `sys.meta_path`, and answers for `mlx`: its modules and its version."""

    @staticmethod
    def find_spec(
        name: str, path: "Sequence[str] | None" = None, target: "ModuleType | None" = None
    ) -> "ModuleSpec | None":
        parent, _, child = name.rpartition(".")
        if parent == "treadle" and "mlx" in sys.modules:
            # `from mlx import data` asks for `treadle.data`, after the package's own name.
            other = None if _find_elsewhere(name, path) else _find_in_namespace(child)
            return other and _alias(name, other)
        if name.partition(".")[0] != "mlx":
            return None
        if parent and not sys.modules[parent].__name__.startswith("treadle"):
            return None  # It is inside another package of the namespace.

        real = _find_elsewhere("treadle" + name.removeprefix("mlx"), path)
        if real is not None:
            return _alias(name, real)
        if parent == "mlx":
            return _find_in_namespace(child)
        # None lets `find_spec` probes say no, but also gives the later finders their turn.
        if _find_elsewhere(name, path):
            raise ModuleNotFoundError(f"No module named {name!r} in Treadle", name=name)
        return None

    @staticmethod
    def find_distributions(
        context: "DistributionFinder.Context | None" = None,
    ) -> "Iterator[Distribution]":
        """Answers only a search of `sys.path` by name, so that pip does not list it."""
        if not context or (context.name or "").lower() != "mlx" or context.path is not sys.path:
            return
        from treadle._distribution import MlxDistribution, upstream_version

        if upstream_version() is None:
            yield MlxDistribution()


def install() -> None:
    if os.environ.get(SWITCH) != "0" and AliasFinder not in sys.meta_path:
        sys.meta_path.insert(0, AliasFinder)
