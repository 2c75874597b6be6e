"""Layers whose weights are split among the ranks of a group."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any, TypeVar, cast

import treadle.core as mx
from treadle.core import _distributed, _nn
from treadle.nn.layers.base import Module, _is_floating
from treadle.nn.layers.linear import Linear
from treadle.nn.layers.quantized import QuantizedLinear, _QuantizedAffine
from treadle.nn.utils import _or_world
from treadle.utils import _leaves, tree_flatten, tree_map, tree_map_with_path, tree_unflatten

__all__ = [
    "AllToShardedLinear",
    "FullyShardedModule",
    "Linear",
    "QuantizedAllToShardedLinear",
    "QuantizedShardedToAllLinear",
    "ShardedToAllLinear",
    "fully_shard",
    "shard_inplace",
    "shard_linear",
    "sum_gradients",
    "tree_unflatten",
]

_Group = mx.distributed.Group
# The parts of a fused weight, each sharded on its own: their number, or where they meet, as
# indices or as fractions of the length.
_Segments = int | Sequence[int] | Sequence[float]
# Gives the axis along which to shard a parameter, perhaps with its segments; or None.
_Plan = Callable[[str, mx.array], int | tuple[int, _Segments] | None]
_Plain = TypeVar("_Plain", bound="_ShardedLinear")
_Packed = TypeVar("_Packed", bound="_QuantizedShardedLinear")


def sum_gradients(group: _Group | None) -> Callable[[mx.array], mx.array]:
    """Makes the step that sums a gradient over the ranks.

    Args:
        group: The ranks; by default all.

    Returns:
        A function that returns its input, and sums the gradient of it.
    """
    return lambda x: _distributed.sum_gradients(x, group=group)


def _plan_named(module: Module, sharding: str, segments: _Segments) -> _Plan:
    if sharding not in ("all-to-sharded", "sharded-to-all"):
        raise ValueError(f"sharding must be 'all-to-sharded' or 'sharded-to-all', got {sharding!r}")
    owners = dict(module.named_modules())

    def plan(path: str, x: mx.array) -> tuple[int, _Segments] | None:
        is_bias = path.endswith("bias")
        if x.ndim == 0 or (is_bias and sharding == "sharded-to-all"):
            return None
        if sharding == "all-to-sharded":
            return -1 if is_bias else max(x.ndim - 2, 0), segments
        owner = owners.get(path.rpartition(".")[0])
        if owner is None or "scales" not in owner or isinstance(segments, int):
            return -1, segments
        # An index counts inputs, of which a code word or a scale stands for several.
        inputs = owner.scales.shape[-1] * owner.group_size
        return -1, [at if isinstance(at, float) else at / inputs for at in segments]

    return plan


def _own_shard(name: str, x: mx.array, axis: int, segments: _Segments, group: _Group) -> mx.array:
    """This rank's equal part of each segment of `x`, in memory of its own."""
    if not -x.ndim <= axis < x.ndim:
        raise ValueError(f"cannot shard {name}: its shape {x.shape} has no axis {axis}")
    length, ranks = x.shape[axis], group.size()
    if isinstance(segments, int):
        if segments < 1 or length % segments:
            raise ValueError(
                f"cannot shard {name}: axis {axis} of its shape {x.shape} does not divide into "
                f"{segments} equal segments"
            )
        inner = [length * i / segments for i in range(1, segments)]
    else:
        inner = [at * length if isinstance(at, float) else at for at in segments]
    bounds = [0, *map(round, inner), length]
    if any(abs(at - round(at)) > 1e-6 for at in inner) or any(
        stop < start or (stop - start) % ranks for start, stop in pairwise(bounds)
    ):
        raise ValueError(
            f"cannot shard {name}: axis {axis} of its shape {x.shape}, with segments={segments}, "
            f"does not divide among {ranks} ranks"
        )
    if ranks == 1:
        return x
    parts = [mx.split(part, ranks, axis)[group.rank()] for part in mx.split(x, bounds[1:-1], axis)]
    return mx.contiguous(parts[0] if len(parts) == 1 else mx.concatenate(parts, axis))


def _own_shards(module: Module, plan: _Plan, group: _Group | None) -> Any:
    def shard(path: str, parameter: mx.array) -> mx.array:
        choice = plan(path, parameter)
        if choice is None:
            return parameter
        axis, segments = (choice, 1) if isinstance(choice, int) else choice
        return _own_shard(path, parameter, axis, segments, _or_world(group))

    return tree_map_with_path(shard, module.parameters())


def shard_inplace(
    module: Module, sharding: str | _Plan, *, segments: _Segments = 1, group: _Group | None = None
) -> None:
    """Replaces the parameters of `module` by this rank's shards, and adds no communication.

    Args:
        module: It is changed in place.
        sharding: "all-to-sharded", "sharded-to-all", or a function of a parameter's path and value
            that returns its axis, or its axis and segments, or None.
        segments: The parts of a fused weight, each sharded on its own: their number, or where they
            meet, as indices or as fractions of the length.
        group: The ranks; by default all.
    """
    plan = _plan_named(module, sharding, segments) if isinstance(sharding, str) else sharding
    module.update(_own_shards(module, plan, group))


def shard_linear(
    module: Module, sharding: str, *, segments: _Segments = 1, group: _Group | None = None
) -> Module:
    """Makes a sharded layer that stands for a whole one.

    Args:
        module: A `Linear` or a `QuantizedLinear`.
        sharding: "all-to-sharded" to split the outputs, or "sharded-to-all" the inputs.
        segments: The parts of a fused weight, each sharded on its own: their number, or where they
            meet, as indices or as fractions of the length.
        group: The ranks; by default all.

    Returns:
        A new layer with this rank's shard.
    """
    _plan_named(module, sharding, segments)
    by_outputs = sharding == "all-to-sharded"
    if isinstance(module, QuantizedLinear):
        packed = QuantizedAllToShardedLinear if by_outputs else QuantizedShardedToAllLinear
        return packed.from_quantized_linear(module, segments=segments, group=group)
    plain = AllToShardedLinear if by_outputs else ShardedToAllLinear
    return plain.from_linear(module, segments=segments, group=group)


class _Sharded(Module):
    """What the plain and the quantized layers share: the sizes of a shard, and the exchanges."""

    _sharding: str
    group: _Group

    def _own_dims(self, inputs: int, outputs: int, group: _Group) -> tuple[int, int]:
        by_outputs = self._sharding == "all-to-sharded"
        name, length = ("output_dims", outputs) if by_outputs else ("input_dims", inputs)
        if length % group.size():
            raise ValueError(f"{name} must divide among {group.size()} ranks, got {length}")
        share = length // group.size()
        return (inputs, share) if by_outputs else (share, outputs)

    def _dims_repr(self, own_outputs: int, own_inputs: int) -> str:
        by_outputs, ranks = self._sharding == "all-to-sharded", self.group.size()
        inputs = own_inputs if by_outputs else own_inputs * ranks
        outputs = own_outputs * ranks if by_outputs else own_outputs
        return f"input_dims={inputs}, output_dims={outputs}, bias={'bias' in self}"

    def _exchanging(
        self, project: Callable[[mx.array, mx.array | None], mx.array], x: mx.array
    ) -> mx.array:
        bias = self.get("bias")
        if self._sharding == "all-to-sharded" or self.group.size() == 1:
            return project(_distributed.sum_gradients(x, group=self.group), bias)
        total = mx.distributed.all_sum(project(x, None), group=self.group)
        return total if bias is None else mx.add(total, bias)


class _ShardedLinear(_Sharded):
    def __init__(
        self, input_dims: int, output_dims: int, bias: bool = True, group: _Group | None = None
    ) -> None:
        """The sizes are those of the whole layer.

        Args:
            input_dims: The inputs of all ranks together.
            output_dims: Their outputs.
            bias: Whether to add a learned bias.
            group: The ranks; by default all.
        """
        super().__init__()
        self.group = _or_world(group)
        inputs, outputs = self._own_dims(input_dims, output_dims, self.group)
        self.weight = _nn.scaled_uniform((outputs, inputs), input_dims, mx.float32)
        if bias and self._sharding == "all-to-sharded":
            self.bias = _nn.scaled_uniform((outputs,), input_dims, mx.float32)
        elif bias:
            self.bias = mx.zeros((outputs,))  # All ranks must start with the same one.

    def _extra_repr(self) -> str:
        return self._dims_repr(*self.weight.shape)

    def __call__(self, x: mx.array) -> mx.array:
        return self._exchanging(lambda x, bias: _nn.linear(x, self["weight"], bias), x)

    @classmethod
    def from_linear(
        cls: type[_Plain],
        linear_layer: Module,
        *,
        segments: _Segments = 1,
        group: _Group | None = None,
    ) -> _Plain:
        """This rank's shard of a `Linear`.

        Args:
            linear_layer: The whole layer, which stays as it is.
            segments: The parts of a fused weight, each sharded on its own: their number, or where
                they meet, as indices or as fractions of the length.
            group: The ranks; by default all.

        Returns:
            The new layer.
        """
        outputs, inputs = linear_layer.weight.shape
        layer = cls(inputs, outputs, "bias" in linear_layer, group)
        plan = _plan_named(linear_layer, cls._sharding, segments)
        return layer.update(_own_shards(linear_layer, plan, group))


class AllToShardedLinear(_ShardedLinear):
    """A `Linear` of which each rank computes a part of the outputs."""

    _sharding = "all-to-sharded"


class ShardedToAllLinear(_ShardedLinear):
    """A `Linear` of which each rank has a part of the inputs, and gets all the outputs."""

    _sharding = "sharded-to-all"


class _QuantizedShardedLinear(_Sharded, _QuantizedAffine):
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
        """The sizes are those of the whole layer.

        Args:
            input_dims: The inputs of all ranks together.
            output_dims: Their outputs.
            bias: Whether to add a bias.
            group_size: The values that share a scale.
            bits: The width of a code.
            mode: A mode of `mx.quantize`.
            group: The ranks; by default all.
        """
        group = _or_world(group)
        inputs, outputs = self._own_dims(input_dims, output_dims, group)
        if group_size and inputs % group_size:
            raise ValueError(
                f"each of {group.size()} ranks must have whole groups of {group_size} inputs, "
                f"but would have {inputs}"
            )
        super().__init__(inputs, outputs, bias, group_size, bits, mode)
        self.group = group

    def _extra_repr(self) -> str:
        return f"{self._dims_repr(*self._matrix_shape())}, {self._format_repr()}"

    def __call__(self, x: mx.array) -> mx.array:
        return self._exchanging(self._project, x)

    @classmethod
    def from_quantized_linear(
        cls: type[_Packed],
        quantized_linear_layer: QuantizedLinear,
        *,
        segments: _Segments = 1,
        group: _Group | None = None,
    ) -> _Packed:
        """This rank's shard of a `QuantizedLinear`.

        Args:
            quantized_linear_layer: The whole layer, which stays as it is.
            segments: The parts of a fused weight, each sharded on its own: their number, or where
                they meet, as indices or as fractions of the length.
            group: The ranks; by default all.

        Returns:
            The new layer.
        """
        whole = quantized_linear_layer
        outputs, inputs = whole._matrix_shape()
        layer = cls(
            inputs, outputs, "bias" in whole, whole.group_size, whole.bits, whole.mode, group
        )
        plan = _plan_named(whole, cls._sharding, segments)
        return layer.update(_own_shards(whole, plan, group))


class QuantizedAllToShardedLinear(_QuantizedShardedLinear):
    """`AllToShardedLinear` with a quantized weight. Its parameters are never trainable."""

    _sharding = "all-to-sharded"


class QuantizedShardedToAllLinear(_QuantizedShardedLinear):
    """`ShardedToAllLinear` with a quantized weight. Its parameters are never trainable."""

    _sharding = "sharded-to-all"


def _unwrapped_parameters(module: Module) -> dict[str, Any]:
    """The parameters that no `FullyShardedModule` inside `module` looks after."""
    return module.filter_and_map(
        lambda owner, key, value: (
            Module.valid_parameter_filter(owner, key, value)
            and not isinstance(value, FullyShardedModule)
        )
    )


class FullyShardedModule(Module):
    """Keeps a shard, along the first axis, of each parameter of `module`, and joins them per call.

    A shard's gradient is its part of the mean over the ranks.

    Args:
        module: It is changed in place. Parts that are wrapped already stay as they are.
        group: The ranks; by default all.
        compute_dtype: The dtype of the joined floating parameters; by default their own.
    """

    def __init__(
        self, module: Module, group: _Group | None = None, compute_dtype: mx.Dtype | None = None
    ) -> None:
        super().__init__()
        self._group = _or_world(group)
        self._compute_dtype = compute_dtype
        self.module = module.update(tree_map_with_path(self._shard, _unwrapped_parameters(module)))

    def _extra_repr(self) -> str:
        return f"num_sharded_params={len(tree_flatten(_unwrapped_parameters(self.module)))}"

    def _shard(self, path: str, whole: mx.array) -> mx.array:
        return _own_shard(path, whole, 0, 1, self._group)

    def _call_joined(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        inputs = [
            mx.stop_gradient(x) for _, x in _leaves((args, kwargs)) if isinstance(x, mx.array)
        ]

        def join(shard: mx.array) -> mx.array:
            # Joined no sooner than the inputs are there, or the whole model would be at once.
            shard = cast(mx.array, mx.depends(shard, inputs))
            if self._compute_dtype is not None and _is_floating(shard.dtype):
                shard = shard.astype(self._compute_dtype)
            return _distributed.gather_parameter(shard, group=self._group)

        def restore(path: str, shard: mx.array, before: mx.array, after: mx.array) -> mx.array:
            # The call may have replaced a parameter, such as a running mean.
            return shard if after is before else self._shard(path, after).astype(shard.dtype)

        shards = _unwrapped_parameters(self.module)
        joined = tree_map(join, shards)
        self.module.update(joined)
        try:
            result = function(*args, **kwargs)
            shards = tree_map_with_path(restore, shards, joined, _unwrapped_parameters(self.module))
        finally:
            self.module.update(shards)
        return result

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self._call_joined(self.module, *args, **kwargs)

    def as_linear(self, *args: Any, **kwargs: Any) -> Any:
        """The `as_linear` of a wrapped embedding.

        Args:
            *args: They are passed on.
            **kwargs: Likewise.

        Returns:
            Its result.
        """
        return self._call_joined(self.module.as_linear, *args, **kwargs)


def fully_shard(
    module: Module, *, group: _Group | None = None, compute_dtype: mx.Dtype | None = None
) -> Module:
    """Spreads the parameters of a module over the ranks.

    Args:
        module: It is changed in place.
        group: The ranks; by default all.
        compute_dtype: The dtype of the joined floating parameters; by default their own.

    Returns:
        `module` in a `FullyShardedModule`; or `module` itself, if there is nothing to shard.
    """
    group = _or_world(group)
    is_done = isinstance(module, FullyShardedModule) or group.size() == 1
    if is_done or not tree_flatten(_unwrapped_parameters(module)):
        return module
    return FullyShardedModule(module, group, compute_dtype)
