"""`Module`, the base class of layers and models."""

from __future__ import annotations

import os
import textwrap
from collections.abc import Callable, Iterable, Mapping
from typing import Any, ClassVar, TypeVar

import treadle.core as mx
from treadle.core import _trees
from treadle.utils import (
    _entries,
    _leaves,
    _Visit,
    _walk,
    tree_flatten,
    tree_map,
    tree_map_with_path,
    tree_unflatten,
)

__all__ = ["Module"]

_Self = TypeVar("_Self", bound="Module")
_Filter = Callable[["Module", str, Any], bool]
_Keys = str | Iterable[str] | None
_Weights = Iterable[tuple[str, mx.array]] | Mapping[str, mx.array]

_ITEM_TYPES = (mx.array, dict, list, tuple)


def _is_floating(dtype: mx.Dtype) -> bool:
    return mx.issubdtype(dtype, mx.floating)


class Module(dict[str, Any]):
    """A layer or a model. A subclass sets its parts in `__init__` and computes in `__call__`.

    Attributes that are arrays, modules, dicts, lists or tuples are also the module's items. Its
    parameters are the arrays among them, inside modules, dicts and lists to any depth, except under
    an attribute whose name starts with an underscore. They are trainable until they are frozen.

    Example:
        >>> class Scale(nn.Module):
        ...     def __init__(self):
        ...         super().__init__()
        ...         self.gain = mx.array(2.0)
        ...     def __call__(self, x):
        ...         return self.gain * x
        >>> Scale().parameters()
        {'gain': array(2, dtype=float32)}
    """

    __call__: Callable[..., Any]
    # Parameters that `unfreeze` leaves frozen.
    _always_frozen: ClassVar[tuple[str, ...]] = ()

    def __init__(self) -> None:
        self._no_grad: set[str] = set(self._always_frozen)
        self._training = True

    @property
    def training(self) -> bool:
        """Whether the module is in training mode."""
        return self._training

    @property
    def state(self) -> dict[str, Any]:
        """All items, live: the module itself. Give it to `eval` or `compile`."""
        return self

    def __getattr__(self, key: str) -> Any:
        if key in self:
            return self[key]
        return object.__getattribute__(self, key)  # Raises, with a failing property's own error.

    def __setattr__(self, key: str, val: Any) -> None:
        if not isinstance(val, _ITEM_TYPES):
            object.__setattr__(self, key, val)
            self.pop(key, None)
        elif key in self:
            self[key] = val
        elif not hasattr(type(self), key):
            self.__dict__.pop(key, None)
            self[key] = val
        elif getattr(getattr(type(self), key), "fset", None) is not None:
            object.__setattr__(self, key, val)
        elif not hasattr(self, key):  # A property that fails lets the item show.
            self[key] = val
        else:
            raise AttributeError(
                f"cannot set '{key}' to a {type(val).__name__}: the class {type(self).__name__} "
                "has an attribute of that name, which would hide it"
            )

    def __delattr__(self, name: str) -> None:
        if name in self:
            del self[name]
        else:
            object.__delattr__(self, name)

    def _extra_repr(self) -> str:
        """The settings to show between the parentheses."""
        return ""

    def __repr__(self) -> str:
        def visit(module: Module) -> _Visit[str]:
            lines = ""
            for name, child in module._named_children():
                text = (yield (child,)) if type(child).__repr__ is Module.__repr__ else repr(child)
                lines += textwrap.indent(f"({name}): {text}\n", "  ")
            body = f"\n{lines}" if lines else ""
            return f"{type(module).__name__}({module._extra_repr()}{body})"

        return _walk(visit, self)

    # Selecting

    @staticmethod
    def is_module(value: Any) -> bool:
        """Serves as the `is_leaf` of a tree of modules.

        Args:
            value: Anything.

        Returns:
            Whether it is a `Module`.
        """
        return isinstance(value, Module)

    @staticmethod
    def valid_child_filter(module: Module, key: str, value: Any) -> bool:
        """Keeps whatever may be or hold a module.

        Args:
            module: The nearest enclosing module.
            key: The path from it.
            value: What lies there.

        Returns:
            Whether to keep it.
        """
        return isinstance(value, (dict, list))

    @staticmethod
    def valid_parameter_filter(module: Module, key: str, value: Any) -> bool:
        """Keeps whatever may be or hold a parameter.

        Args:
            module: The nearest enclosing module.
            key: The path from it.
            value: What lies there.

        Returns:
            Whether to keep it.
        """
        return isinstance(value, (mx.array, dict, list)) and not key.startswith("_")

    @staticmethod
    def trainable_parameter_filter(module: Module, key: str, value: Any) -> bool:
        """Keeps whatever may be or hold a parameter that is not frozen.

        Args:
            module: The nearest enclosing module.
            key: The path from it.
            value: What lies there.

        Returns:
            Whether to keep it.
        """
        return Module.valid_parameter_filter(module, key, value) and key not in module._no_grad

    def filter_and_map(
        self,
        filter_fn: _Filter,
        map_fn: Callable[[Any], Any] | None = None,
        is_leaf_fn: _Filter | None = None,
    ) -> dict[str, Any]:
        """Selects items. What is dropped from a list or a plain dict leaves `{}` in its place.

        Args:
            filter_fn: Whether to keep an item, given the nearest enclosing module, the path from it
                and the value.
            map_fn: What to apply to each leaf that is kept.
            is_leaf_fn: Whether a branch counts as a leaf, given the same.

        Returns:
            A tree of dicts and lists.
        """
        trainable = filter_fn is Module.trainable_parameter_filter
        if (trainable or filter_fn is Module.valid_parameter_filter) and is_leaf_fn is None:
            selected: dict[str, Any] = _trees.select_parameters(self, Module, trainable)
            return selected if map_fn is None else tree_map(map_fn, selected)

        def visit(branch: Any, owner: Module, prefix: str) -> _Visit[Any]:
            is_module = isinstance(branch, Module)
            if is_module:
                owner, prefix = branch, ""
            kept: dict[Any, Any] = {}
            for key, value in _entries(branch):
                path = f"{prefix}{key}"
                if not filter_fn(owner, path, value):
                    if not is_module:
                        kept[key] = {}
                    continue
                is_leaf = is_leaf_fn is not None and is_leaf_fn(owner, path, value)
                if is_leaf or not isinstance(value, (dict, list)):
                    kept[key] = value if map_fn is None else map_fn(value)
                else:
                    kept[key] = yield value, owner, f"{path}."
            return kept if isinstance(branch, dict) else list(kept.values())

        tree: dict[str, Any] = _walk(visit, self, self, "")
        return tree

    def parameters(self) -> dict[str, Any]:
        """Returns all parameters, as a tree."""
        return self.filter_and_map(self.valid_parameter_filter)

    def trainable_parameters(self) -> dict[str, Any]:
        """Returns the parameters that are not frozen, as a tree."""
        return self.filter_and_map(self.trainable_parameter_filter)

    def children(self) -> dict[str, Any]:
        """Returns the modules directly inside this one, as a tree."""
        return self.filter_and_map(
            self.valid_child_filter, is_leaf_fn=lambda _, __, value: isinstance(value, Module)
        )

    def leaf_modules(self) -> dict[str, Any]:
        """Returns a tree of the outermost submodules whose own submodules, if any, hold no data."""

        def is_leaf(owner: Module, key: str, value: Any) -> bool:
            return isinstance(value, Module) and next(_leaves(value.children()), None) is None

        return self.filter_and_map(self.valid_child_filter, is_leaf_fn=is_leaf)

    def _named_children(self) -> list[tuple[str, Module]]:
        return tree_flatten(self.children(), is_leaf=Module.is_module)

    def apply_to_modules(self: _Self, apply_fn: Callable[[str, Module], Any]) -> _Self:
        """Calls a function on this module and on all inside it, parents first.

        Args:
            apply_fn: It takes a path and a module.

        Returns:
            This module.
        """

        def visit(module: Module, path: str) -> _Visit[None]:
            apply_fn(path, module)
            for name, child in reversed(module._named_children()):
                yield child, f"{path}.{name}" if path else name

        _walk(visit, self, "")
        return self

    def named_modules(self) -> list[tuple[str, Module]]:
        """Returns this module and all inside it, each after its path."""
        found: list[tuple[str, Module]] = []
        self.apply_to_modules(lambda path, module: found.append((path, module)))
        return found

    def modules(self) -> list[Module]:
        """Returns this module and all inside it."""
        return [module for _, module in self.named_modules()]

    # Replacing

    def update(self: _Self, parameters: Any, strict: bool = True) -> _Self:  # type: ignore[override]
        """Replaces parameters.

        Args:
            parameters: A tree of the new ones, which may be partial.
            strict: Whether an entry that does not fit is an error. Nothing is replaced then.

        Returns:
            This module.
        """
        _trees.replace(self, parameters, mx.array, bool(strict))
        return self

    def update_modules(self: _Self, modules: Any, strict: bool = True) -> _Self:
        """Replaces submodules.

        Args:
            modules: A tree of the new ones, which may be partial.
            strict: As in `update`.

        Returns:
            This module.
        """
        _trees.replace(self, modules, Module, bool(strict))
        return self

    def apply(
        self: _Self, map_fn: Callable[[mx.array], mx.array], filter_fn: _Filter | None = None
    ) -> _Self:
        """Replaces each parameter by a function of it.

        Args:
            map_fn: From an array to an array.
            filter_fn: What selects the arrays in place of that, as in `filter_and_map`.

        Returns:
            This module.
        """
        return self.update(self.filter_and_map(filter_fn or Module.valid_parameter_filter, map_fn))

    def set_dtype(
        self, dtype: mx.Dtype, predicate: Callable[[mx.Dtype], bool] | None = _is_floating
    ) -> None:
        """Converts the parameters.

        Args:
            dtype: The new dtype.
            predicate: Which dtypes to convert: by default the floating ones, and with None all.
        """
        self.apply(lambda x: x.astype(dtype) if predicate is None or predicate(x.dtype) else x)

    # Files

    def load_weights(
        self: _Self,
        file_or_weights: str | os.PathLike[str] | _Weights,
        strict: bool = True,
    ) -> _Self:
        """Replaces parameters by stored ones.

        Args:
            file_or_weights: A .safetensors or .npz file, or (path, array) pairs.
            strict: Whether the paths and shapes must be exactly the module's. If not, unknown paths
                are ignored and shapes may change.

        Returns:
            This module.
        """
        source: Any = file_or_weights
        if isinstance(source, (str, os.PathLike)):
            source = mx.load(os.fspath(source))
            if not isinstance(source, dict):
                raise ValueError(f"[load_weights] {file_or_weights} holds no named arrays")
        weights = dict(source)
        if not strict:
            return self.update(tree_unflatten(weights), strict=False)
        parameters = self.parameters()
        _check_weights(weights, tree_flatten(parameters, destination={}))
        return self.update(tree_map_with_path(lambda path, _: weights[path], parameters))

    def save_weights(self, file: str | os.PathLike[str]) -> None:
        """Writes the parameters.

        Args:
            file: A path that ends in .safetensors or .npz.
        """
        path = os.fspath(file)
        weights = tree_flatten(self.parameters(), destination={})
        if path.endswith(".safetensors"):
            mx.save_safetensors(path, weights)
        elif path.endswith(".npz"):
            mx.savez(path, **weights)
        else:
            raise ValueError(f"[save_weights] the name must end in .safetensors or .npz: {path}")

    # Training

    def _own_parameter_paths(self) -> list[str]:
        def is_own(module: Module, key: str, value: Any) -> bool:
            return not isinstance(value, Module) and self.valid_parameter_filter(module, key, value)

        return [path for path, _ in tree_flatten(self.filter_and_map(is_own))]

    def _select(
        self, recurse: bool, keys: _Keys, strict: bool
    ) -> tuple[list[Module], list[str] | None]:
        """The modules and the keys that `freeze` and `unfreeze` act on."""
        modules = self.modules() if recurse else [self]
        if keys is None:
            return modules, None
        names = [keys] if isinstance(keys, str) else list(keys)
        for name in names if strict else ():
            if not any(name in m or name in m._own_parameter_paths() for m in modules):
                raise KeyError(f"{type(self).__name__} has no member '{name}'")
        return modules, names

    def freeze(
        self: _Self, *, recurse: bool = True, keys: _Keys = None, strict: bool = False
    ) -> _Self:
        """Takes parameters out of training.

        Args:
            recurse: Whether to act on the submodules too.
            keys: The names of the parameters, such as "bias"; by default all.
            strict: Whether an unknown key is an error.

        Returns:
            This module.

        Example:
            >>> list(nn.Linear(2, 2).freeze(keys="bias").trainable_parameters())
            ['weight']
        """
        modules, names = self._select(recurse, keys, strict)
        for module in modules:
            module._no_grad.update(module._own_parameter_paths() if names is None else names)
        return self

    def unfreeze(
        self: _Self, *, recurse: bool = True, keys: _Keys = None, strict: bool = False
    ) -> _Self:
        """Undoes `freeze`.

        Args:
            recurse: Whether to act on the submodules too.
            keys: The names of the parameters, such as "bias"; by default all.
            strict: Whether an unknown key is an error.

        Returns:
            This module.
        """
        modules, names = self._select(recurse, keys, strict)
        for module in modules:
            module._no_grad.difference_update(list(module._no_grad) if names is None else names)
            module._no_grad.update(module._always_frozen)
        return self

    def _set_training_mode(self, mode: bool) -> None:
        self._training = mode

    def train(self: _Self, mode: bool = True) -> _Self:
        """Turns training mode on or off throughout. Dropout and batch norm depend on it.

        Args:
            mode: Whether it is on.

        Returns:
            This module.
        """
        return self.apply_to_modules(lambda _, module: module._set_training_mode(mode))

    def eval(self: _Self) -> _Self:
        """Turns training mode off throughout, and returns this module."""
        return self.train(False)


def _listed(paths: Iterable[str]) -> str:
    return "\n" + ",\n".join(sorted(paths)) + "."


def _check_weights(weights: dict[str, Any], parameters: dict[str, mx.array]) -> None:
    """Programs search these messages, for MLX's words and for paths, to choose another loader."""
    if unknown := weights.keys() - parameters.keys():
        raise ValueError(f"Received {len(unknown)} parameters not in model: {_listed(unknown)}")
    if missing := parameters.keys() - weights.keys():
        raise ValueError(f"Missing {len(missing)} parameters: {_listed(missing)}")
    for path, parameter in parameters.items():
        weight = weights[path]
        if not isinstance(weight, mx.array):
            raise ValueError(f"Expected mx.array but received {type(weight)} for parameter {path}")
        if weight.shape != parameter.shape:
            raise ValueError(
                f"Expected shape {parameter.shape} but received shape {weight.shape} "
                f"for parameter {path}"
            )
