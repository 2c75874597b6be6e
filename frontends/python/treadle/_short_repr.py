"""Lets `reprlib`, through which pytest and debuggers print values, print an array.

It chooses a method by the name of the type alone, and so takes ours for `array.array`.
"""

import reprlib
from typing import Any

from treadle.core import array

_of_standard_array = reprlib.Repr.repr_array


def _of_any_array(self: reprlib.Repr, x: Any, level: int) -> str:
    if isinstance(x, array):
        return self.repr_instance(x, level)
    return _of_standard_array(self, x, level)


reprlib.Repr.repr_array = _of_any_array  # type: ignore[method-assign]
