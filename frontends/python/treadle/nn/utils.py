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
    """Differentiates a function by the trainable parameters of a model.

    Args:
        model: The module that `fn` uses.
        fn: It returns a scalar, or a tuple that starts with one.

    Returns:
        A function with the arguments of `fn`. It gives the result of `fn`, and the gradients as a
        tree like `model.trainable_parameters()`.

    Example:
        >>> model = nn.Linear(2, 1)
        >>> loss, gradients = nn.value_and_grad(model, lambda x: model(x).sum())(mx.ones((3, 2)))
        >>> gradients["weight"].tolist()
        [[3.0, 3.0]]
    """
    return _with_parameters(mx.value_and_grad, model, fn)


def checkpoint(module: Module, fn: Callable[..., Any] | None = None) -> Callable[..., Any]:
    """Saves memory in training, by computing values again in the backward pass.

    Args:
        module: The owner of the parameters that `fn` uses.
        fn: The function; by default `module` itself.

    Returns:
        A function with the arguments and results of `fn`.
    """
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
    """Averages gradients over the ranks.

    Args:
        gradients: A tree of arrays, with the same form on each rank.
        group: The ranks; by default all.
        all_reduce_size: Small arrays of one dtype travel together, in buckets of about this many
            bytes.
        communication_stream: The stream of the exchanges.

    Returns:
        A tree of the means.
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
    """`optimizers.clip_grad_norm`, for gradients of which each rank has a shard.

    Args:
        gradients: A tree of this rank's shards.
        max_norm: The largest 2-norm of the whole gradients.
        group: The ranks; by default all.

    Returns:
        The scaled tree, and the norm that the whole gradients had.
    """
    shards = [leaf for _, leaf in _leaves(gradients)]
    clipped, norm = _optim.clip_grad_norm(shards, max_norm, _or_world(group))
    return _with_leaves(gradients, clipped), norm
