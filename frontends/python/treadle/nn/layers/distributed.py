"""Layers whose weights are split among the processes of a group.

Every group of Treadle's is one process. Its shard is the whole weight, and it exchanges nothing, so
these layers compute what the plain ones do. They check their arguments as for any group.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import treadle.core as mx
from treadle.core import _nn
from treadle.nn.layers.base import Module
from treadle.nn.layers.quantized import QuantizedLinear, _QuantizedAffine
from treadle.nn.utils import _group_of_one
from treadle.utils import tree_flatten

__all__ = [
    "AllToShardedLinear",
    "FullyShardedModule",
    "QuantizedAllToShardedLinear",
    "QuantizedShardedToAllLinear",
    "ShardedToAllLinear",
    "fully_shard",
    "shard_inplace",
    "shard_linear",
    "sum_gradients",
]

_Group = mx.distributed.Group
# The parts of a fused weight, each sharded on its own: their number, or where they meet.
_Segments = int | Sequence[int] | Sequence[float]
# Gives the axis along which to shard a parameter, perhaps with its segments; or None.
_Plan = Callable[[str, mx.array], int | tuple[int, _Segments] | None]
_Plain = TypeVar("_Plain", bound="_ShardedLinear")
_Packed = TypeVar("_Packed", bound="_QuantizedShardedLinear")


def sum_gradients(group: _Group | None) -> Callable[[mx.array], mx.array]:
    """A function that returns its input, and sums the gradient of it over `group`."""
    _group_of_one(group)
    return lambda x: x


def _plan_named(sharding: str, segments: _Segments) -> _Plan:
    if sharding == "all-to-sharded":
        return lambda path, x: (-1 if path.endswith("bias") else max(x.ndim - 2, 0), segments)
    if sharding == "sharded-to-all":
        return lambda path, x: None if path.endswith("bias") else (-1, segments)
    raise ValueError(f"sharding must be 'all-to-sharded' or 'sharded-to-all', got {sharding!r}")


def _local_shards(module: Module, plan: _Plan, group: _Group | None) -> dict[str, Any]:
    """This process's part of each parameter."""
    _group_of_one(group)
    parameters = module.parameters()
    for path, parameter in tree_flatten(parameters):
        choice = plan(path, parameter)
        if choice is None:
            continue
        axis, segments = (choice, 1) if isinstance(choice, int) else choice
        parts = segments if isinstance(segments, int) else 1
        if (
            not -parameter.ndim <= axis < parameter.ndim
            or parts < 1
            or parameter.shape[axis] % parts
        ):
            raise ValueError(
                f"cannot split axis {axis} of {path}, of shape {parameter.shape}, "
                f"into {parts} equal segments"
            )
    return parameters


def shard_inplace(
    module: Module, sharding: str | _Plan, *, segments: _Segments = 1, group: _Group | None = None
) -> None:
    """Replaces the parameters of `module` by this process's shards, and adds no communication.

    `sharding` is "all-to-sharded", "sharded-to-all", or a function of a parameter's path and value
    that returns its axis, or its axis and segments, or None.
    """
    plan = _plan_named(sharding, segments) if isinstance(sharding, str) else sharding
    module.update(_local_shards(module, plan, group))


def shard_linear(
    module: Module, sharding: str, *, segments: _Segments = 1, group: _Group | None = None
) -> Module:
    """A sharded layer that stands for `module`, which is a `Linear` or a `QuantizedLinear`."""
    _plan_named(sharding, segments)
    by_outputs = sharding == "all-to-sharded"
    if isinstance(module, QuantizedLinear):
        packed = QuantizedAllToShardedLinear if by_outputs else QuantizedShardedToAllLinear
        return packed.from_quantized_linear(module, segments=segments, group=group)
    plain = AllToShardedLinear if by_outputs else ShardedToAllLinear
    return plain.from_linear(module, segments=segments, group=group)


class _ShardedLinear(Module):
    _sharding: str

    def __init__(
        self, input_dims: int, output_dims: int, bias: bool = True, group: _Group | None = None
    ) -> None:
        super().__init__()
        self.group = _group_of_one(group)
        self.weight = _nn.scaled_uniform((output_dims, input_dims), input_dims, mx.float32)
        if bias and self._sharding == "all-to-sharded":
            self.bias = _nn.scaled_uniform((output_dims,), input_dims, mx.float32)
        elif bias:
            self.bias = mx.zeros((output_dims,))  # All processes must start with the same one.

    def _extra_repr(self) -> str:
        outputs, inputs = self.weight.shape
        return f"input_dims={inputs}, output_dims={outputs}, bias={'bias' in self}"

    def __call__(self, x: mx.array) -> mx.array:
        return _nn.linear(x, self["weight"], self.get("bias"))

    @classmethod
    def from_linear(
        cls: type[_Plain],
        linear_layer: Module,
        *,
        segments: _Segments = 1,
        group: _Group | None = None,
    ) -> _Plain:
        """This process's shard of a `Linear`."""
        outputs, inputs = linear_layer.weight.shape
        layer = cls(inputs, outputs, "bias" in linear_layer, group)
        plan = _plan_named(cls._sharding, segments)
        return layer.update(_local_shards(linear_layer, plan, group))


class AllToShardedLinear(_ShardedLinear):
    """A `Linear` of which each process computes a part of the outputs."""

    _sharding = "all-to-sharded"


class ShardedToAllLinear(_ShardedLinear):
    """A `Linear` of which each process has a part of the inputs, and gets all the outputs."""

    _sharding = "sharded-to-all"


class _QuantizedShardedLinear(_QuantizedAffine):
    _sharding: str
    _always_frozen = ("weight", "scales", "biases", "bias")

    def __init__(
        self,
        input_dims: int,
        output_dims: int,
        bias: bool = True,
        group_size: int = 64,
        bits: int = 4,
        mode: str = "affine",
        group: _Group | None = None,
    ) -> None:
        super().__init__(input_dims, output_dims, bias, group_size, bits, mode)
        self.group = _group_of_one(group)

    @classmethod
    def from_quantized_linear(
        cls: type[_Packed],
        quantized_linear_layer: QuantizedLinear,
        *,
        segments: _Segments = 1,
        group: _Group | None = None,
    ) -> _Packed:
        """This process's shard of a `QuantizedLinear`."""
        whole = quantized_linear_layer
        outputs, inputs = whole._matrix_shape()
        layer = cls(
            inputs, outputs, "bias" in whole, whole.group_size, whole.bits, whole.mode, group
        )
        return layer.update(_local_shards(whole, _plan_named(cls._sharding, segments), group))


class QuantizedAllToShardedLinear(_QuantizedShardedLinear):
    """`AllToShardedLinear` with a quantized weight. Its parameters are never trainable."""

    _sharding = "all-to-sharded"


class QuantizedShardedToAllLinear(_QuantizedShardedLinear):
    """`ShardedToAllLinear` with a quantized weight. Its parameters are never trainable."""

    _sharding = "sharded-to-all"


class FullyShardedModule(Module):
    """Keeps a shard of each parameter of `module`, and joins them for each call.

    The joined parameters are converted to `compute_dtype`, if it is given.
    """

    def __init__(
        self, module: Module, group: _Group | None = None, compute_dtype: mx.Dtype | None = None
    ) -> None:
        super().__init__()
        _group_of_one(group)
        self.module = module
        self._compute_dtype = compute_dtype

    def _extra_repr(self) -> str:
        return f"num_sharded_params={len(tree_flatten(self.module.parameters()))}"

    def _call_joined(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        if self._compute_dtype is None:
            return function(*args, **kwargs)
        shards = self.module.parameters()
        self.module.set_dtype(self._compute_dtype)
        try:
            return function(*args, **kwargs)
        finally:
            self.module.update(shards)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self._call_joined(self.module, *args, **kwargs)

    def as_linear(self, *args: Any, **kwargs: Any) -> Any:
        """The `as_linear` of a wrapped embedding."""
        return self._call_joined(self.module.as_linear, *args, **kwargs)


def fully_shard(
    module: Module, *, group: _Group | None = None, compute_dtype: mx.Dtype | None = None
) -> Module:
    """`module` in a `FullyShardedModule`; but for a group of one process, `module` itself."""
    _group_of_one(group)
    return module
