"""A model's GGUF file or files: metadata whose types are checked, and lazy tensors."""

import math
import os
import reprlib
from pathlib import Path
from typing import Any, TypeVar

import treadle.core as mx
from treadle._convert.tensor import Format, Tensor
from treadle.core import _gguf

T = TypeVar("T", bool, int, float, str)

_KINDS = {bool: "a flag", int: "an integer", float: "a finite number", str: "text"}


class Metadata:
    """A getter with no default refuses a file that lacks the key."""

    def __init__(self, values: dict[str, Any], prefix: str = "") -> None:
        self._values = values
        self.prefix = prefix

    def __contains__(self, key: str) -> bool:
        return self.prefix + key in self._values

    def under(self, section: str) -> "Metadata":
        return Metadata(self._values, f"{self.prefix}{section}.")

    def names(self) -> list[str]:
        return [key[len(self.prefix) :] for key in self._values if key.startswith(self.prefix)]

    def is_list(self, key: str) -> bool:
        return key in self and isinstance(self._plain(key), list)

    def get(self, key: str, kind: type[T], default: T | None = None) -> T:
        if default is not None and key not in self:
            return default
        return self._checked(key, self._plain(key), kind)

    def positive(self, key: str, kind: type[T], default: T | None = None) -> T:
        value = self.get(key, kind, default)
        if float(value) <= 0:
            raise ValueError(f"{self.prefix + key!r} must be positive, got {value}")
        return value

    def list_of(self, key: str, kind: type[T]) -> list[T]:
        values = self._plain(key)
        if not isinstance(values, list):
            raise ValueError(f"{self.prefix + key!r} must be a list, got {reprlib.repr(values)}")
        return [self._checked(key, value, kind) for value in values]

    def require(self, key: str, supported: float) -> None:
        """Refuses a setting that would change the model's results, and that mlx-lm lacks."""
        value = self.get(key, float, float(supported))
        if not math.isclose(value, supported, rel_tol=1e-6):
            raise ValueError(f"{self.prefix + key!r} is {value:g}; only {supported:g} is supported")

    def _plain(self, key: str) -> Any:
        if key not in self:
            raise ValueError(f"the file has no {self.prefix + key!r}")
        value = self._values[self.prefix + key]
        return value.tolist() if isinstance(value, mx.array) else value

    def _checked(self, key: str, value: Any, kind: type[T]) -> T:
        if kind is str:
            # Bytes that are not UTF-8 arrive as surrogates.
            fits = isinstance(value, str) and value.encode(errors="ignore").decode() == value
        elif kind is float:
            fits = isinstance(value, int | float) and math.isfinite(value)
        else:
            fits = isinstance(value, int)
        if not fits:
            raise ValueError(
                f"{self.prefix + key!r} must hold {_KINDS[kind]}, got {reprlib.repr(value)}"
            )
        return kind(value)


def read(path: Path) -> tuple[Metadata, dict[str, Tensor]]:
    """`path` may be any part of a split model, whose others lie beside it."""
    entries, values = _gguf.load_codes(os.fsencode(path))
    tensors = {
        name: Tensor(name, block_type, tuple(shape), parts, form and Format(*form))
        for name, (block_type, shape, parts, form) in entries.items()
    }
    return Metadata(values), tensors
