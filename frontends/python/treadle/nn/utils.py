"""Transforms that know about a module's parameters."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import treadle.core as mx
from treadle.optimizers import clip_grad_norm

if TYPE_CHECKING:
    from treadle.nn.layers.base import Module

__all__ = ["average_gradients", "checkpoint", "clip_grad_norm_sharded", "value_and_grad"]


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


def _group_of_one(group: mx.distributed.Group | None) -> mx.distributed.Group:
    """`group`, or the global one. Code that is right only for a single process goes through it."""
    if group is None:
        group = mx.distributed.init()
    if group.size() != 1:
        raise NotImplementedError(f"Treadle runs on one process, but the group has {group.size()}")
    return group


def average_gradients(
    gradients: Any,
    group: mx.distributed.Group | None = None,
    all_reduce_size: int = 32 * 1024**2,
    communication_stream: mx.Stream | None = None,
) -> Any:
    """The mean of a tree of gradients over the processes of `group`: for one, the tree itself."""
    _group_of_one(group)
    return gradients


def clip_grad_norm_sharded(
    gradients: Any, max_norm: float, group: mx.distributed.Group | None = None
) -> tuple[Any, mx.array]:
    """`optimizers.clip_grad_norm`, for gradients of which each process of `group` has a shard."""
    _group_of_one(group)
    return clip_grad_norm(gradients, max_norm)
