"""A tensor of a GGUF file, whose rows and columns move without a change to its codes."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import treadle.core as mx

KEPT_TYPES = {"Q4_0", "Q4_1", "Q5_0", "Q5_1", "Q8_0", "MXFP4"} | {f"Q{n}_K" for n in range(2, 7)}


class Format(NamedTuple):
    group_size: int
    bits: int
    mode: str


@dataclass(frozen=True)
class Tensor:
    """Its arrays are lazy: nothing is read before `stored`."""

    name: str
    block_type: str  # Empty if it is not quantized.
    shape: tuple[int, ...]
    # With a format, codes, scales and any biases. Without, the elements.
    parts: list[mx.array]
    format: Format | None
    # The order to give to equal runs of columns.
    column_order: Sequence[int] | None = None
    # For a tensor that does not take the model's dtype.
    dtype: mx.Dtype | None = None

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def rows(self, indices: Sequence[int]) -> "Tensor":
        parts = [part[mx.array(list(indices))] for part in self.parts]
        return replace(self, shape=(len(indices), *self.shape[1:]), parts=parts)

    def values(self) -> mx.array:
        """The elements in float32, of a tensor that is never quantized."""
        if self.block_type:
            raise ValueError(f"tensor {self.name!r} must be floating, but is {self.block_type}")
        return self.parts[0].astype(mx.float32)

    def with_values(self, values: mx.array) -> "Tensor":
        return replace(self, shape=values.shape, parts=[values])

    def stored(self, model_dtype: mx.Dtype) -> "Tensor":
        """The evaluated tensor, as the folder holds it."""
        tensor = self if self.column_order is None else self._with_columns(self.column_order)
        dtype = self.dtype or model_dtype
        parts = [part.astype(dtype) if is_floating(part) else part for part in tensor.parts]
        mx.eval(parts)
        if not all(mx.isfinite(part).all() for part in parts if is_floating(part)):
            if all(mx.isfinite(part).all() for part in tensor.parts if is_floating(part)):
                raise ValueError(
                    f"tensor {self.name!r} has values beyond the range of {dtype_name(dtype)}; "
                    "pass --dtype bfloat16"
                )
            raise ValueError(f"tensor {self.name!r} is damaged: it has NaN or infinite values")
        return replace(tensor, parts=parts)

    def _with_columns(self, order: Sequence[int]) -> "Tensor":
        rows, run = self.shape[0], self.shape[1] // len(order)

        def moved(part: mx.array) -> mx.array:
            return part.reshape(rows, len(order), -1)[:, mx.array(list(order))].reshape(rows, -1)

        if self.format is None:
            return replace(self, parts=[moved(self.parts[0])])
        codes, *groups = self.parts
        form = self.format
        if run % form.group_size != 0:
            if form.mode != "affine" or run % 16 != 0:
                raise ValueError(
                    f"the heads of tensor {self.name!r} have {run} columns, "
                    f"which cuts the groups of {self.block_type}"
                )
            groups = [mx.repeat(part, form.group_size // 16, axis=1) for part in groups]
            form = form._replace(group_size=16)
        parts = [moved(codes.view(mx.uint8)).view(mx.uint32), *map(moved, groups)]
        return replace(self, parts=parts, format=form)


def is_floating(array: mx.array) -> bool:
    return mx.issubdtype(array.dtype, mx.floating)


def dtype_name(dtype: mx.Dtype) -> str:
    return str(dtype).rpartition(".")[2]
