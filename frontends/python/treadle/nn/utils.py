"""Transforms that know about a module's parameters."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable
from typing import Any

import treadle.core as mx
from treadle.core import _distributed, _optim
from treadle.nn.layers.base import Module
from treadle.utils import _leaves, tree_flatten, tree_map, tree_reduce, tree_unflatten

# Programs for MLX also reach `Module` and the functions on trees through this module.
__all__ = [
    "Module",
    "average_gradients",
    "checkpoint",
    "clip_grad_norm_sharded",
    "tree_flatten",
    "tree_map",
    "tree_reduce",
    "tree_unflatten",
    "value_and_grad",
]


def _with_parameters(
    transform: Callable[[Callable[..., Any]], Callable[..., Any]],
    module: Module,
    fn: Callable[..., Any],
) -> Callable[..., Any]:
    """Transforms `fn` as if the trainable parameters of `module` were its first argument."""

    def explicit(parameters: Any, /, *args: Any, **kwargs: Any) -> Any:
        module.update(parameters)
        return fn(*args, **kwargs)

    transformed = transform(explicit)

    @functools.wraps(fn, updated=())
    def implicit(*args: Any, **kwargs: Any) -> Any:
        return transformed(module.trainable_parameters(), *args, **kwargs)

    return implicit


def value_and_grad(model: Module, fn: Callable[..., Any]) -> Callable[..., Any]:
    """A function that gives the result of `fn`, and its gradients for the trainable parameters."""
    return _with_parameters(mx.value_and_grad, model, fn)


def checkpoint(module: Module, fn: Callable[..., Any] | None = None) -> Callable[..., Any]:
    """`fn`, or else `module`, made to compute its values again in the backward pass."""
    return _with_parameters(mx.checkpoint, module, module if fn is None else fn)


def _or_world(group: mx.distributed.Group | None) -> mx.distributed.Group:
    return mx.distributed.init() if group is None else group


def _with_leaves(tree: Any, leaves: Iterable[mx.array]) -> Any:
    remaining = iter(leaves)
    return tree_map(lambda _: next(remaining), tree)


def average_gradients(
    gradients: Any,
    group: mx.distributed.Group | None = None,
    all_reduce_size: int = 32 * 1024**2,
    communication_stream: mx.Stream | None = None,
) -> Any:
    """The mean of a tree of gradients over the ranks of `group`.

    Small arrays of one dtype travel together, in buckets of about `all_reduce_size` bytes.
    """
    group = _or_world(group)
    if group.size() == 1:
        return gradients
    sums = _distributed.map_in_buckets(
        lambda x: mx.distributed.all_sum(x, group=group, stream=communication_stream),
        [leaf for _, leaf in _leaves(gradients)],
        all_reduce_size,
    )
    return _with_leaves(gradients, (total / group.size() for total in sums))


def clip_grad_norm_sharded(
    gradients: Any, max_norm: float, group: mx.distributed.Group | None = None
) -> tuple[Any, mx.array]:
    """`optimizers.clip_grad_norm`, for gradients of which each rank of `group` has a shard."""
    shards = [leaf for _, leaf in _leaves(gradients)]
    clipped, norm = _optim.clip_grad_norm(shards, max_norm, _or_world(group))
    return _with_leaves(gradients, clipped), norm
