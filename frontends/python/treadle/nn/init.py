"""Initializers. Each returns a function from an array to new values of the same shape.

`model.apply(initializer)` starts a whole model afresh. A weight is (outputs, window..., inputs);
its fan-in is the size of the window times the inputs, and its fan-out that times the outputs.
"""

from collections.abc import Callable

import treadle.core as mx
from treadle.core import _nn

__all__ = [
    "constant",
    "glorot_normal",
    "glorot_uniform",
    "he_normal",
    "he_uniform",
    "identity",
    "normal",
    "orthogonal",
    "sparse",
    "uniform",
]

_Initializer = Callable[[mx.array], mx.array]


def constant(value: float, dtype: mx.Dtype = mx.float32) -> _Initializer:
    """`value` everywhere."""
    return lambda a: mx.full(a.shape, value, dtype)


def normal(mean: float = 0.0, std: float = 1.0, dtype: mx.Dtype = mx.float32) -> _Initializer:
    """Normal, with the standard deviation `std`."""
    return lambda a: mx.random.normal(a.shape, dtype, loc=mean, scale=std)


def uniform(low: float = 0.0, high: float = 1.0, dtype: mx.Dtype = mx.float32) -> _Initializer:
    """Uniform on [low, high)."""
    return lambda a: mx.random.uniform(low, high, a.shape, dtype)


def identity(dtype: mx.Dtype = mx.float32) -> _Initializer:
    """The identity matrix, for a square array."""
    return lambda arr: _nn.identity(arr.shape, dtype)


def glorot_normal(dtype: mx.Dtype = mx.float32) -> Callable[..., mx.array]:
    """Normal, with variance `gain ** 2` over the mean of both fans. Call it as `f(a, gain=1)`."""
    return lambda a, gain=1.0: _nn.glorot_normal(a.shape, gain, dtype)


def glorot_uniform(dtype: mx.Dtype = mx.float32) -> Callable[..., mx.array]:
    """As `glorot_normal`, but uniform."""
    return lambda a, gain=1.0: _nn.glorot_uniform(a.shape, gain, dtype)


def he_normal(dtype: mx.Dtype = mx.float32) -> Callable[..., mx.array]:
    """Normal, with variance `gain ** 2` over one fan. Call it as `f(a, mode="fan_in", gain=1)`."""
    return lambda a, mode="fan_in", gain=1.0: _nn.he_normal(a.shape, mode, gain, dtype)


def he_uniform(dtype: mx.Dtype = mx.float32) -> Callable[..., mx.array]:
    """As `he_normal`, but uniform."""
    return lambda a, mode="fan_in", gain=1.0: _nn.he_uniform(a.shape, mode, gain, dtype)


def orthogonal(gain: float = 1.0, dtype: mx.Dtype = mx.float32) -> _Initializer:
    """`gain` times a matrix whose rows or columns, whichever are fewer, are orthonormal."""
    return lambda a: _nn.orthogonal(a.shape, gain, dtype)


def sparse(
    sparsity: float, mean: float = 0.0, std: float = 1.0, dtype: mx.Dtype = mx.float32
) -> _Initializer:
    """A normal matrix in which the share `sparsity` of each row, rounded up, is zero."""
    return lambda a: _nn.sparse(a.shape, sparsity, mean, std, dtype)
