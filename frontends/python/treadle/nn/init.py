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
    """`value` everywhere.

    Args:
        value: The number.
        dtype: That of the values.

    Returns:
        A function from an array to new values of its shape.

    Example:
        >>> nn.init.constant(0.5)(mx.zeros(2))
        array([0.5, 0.5], dtype=float32)
    """
    return lambda a: mx.full(a.shape, value, dtype)


def normal(mean: float = 0.0, std: float = 1.0, dtype: mx.Dtype = mx.float32) -> _Initializer:
    """Normally distributed values.

    Args:
        mean: Their mean.
        std: Their standard deviation.
        dtype: That of the values.

    Returns:
        A function from an array to new values of its shape.
    """
    return lambda a: mx.random.normal(a.shape, dtype, loc=mean, scale=std)


def uniform(low: float = 0.0, high: float = 1.0, dtype: mx.Dtype = mx.float32) -> _Initializer:
    """Uniformly distributed values.

    Args:
        low: The least value.
        high: The bound that they stay below.
        dtype: That of the values.

    Returns:
        A function from an array to new values of its shape.
    """
    return lambda a: mx.random.uniform(low, high, a.shape, dtype)


def identity(dtype: mx.Dtype = mx.float32) -> _Initializer:
    """The identity matrix.

    Args:
        dtype: That of the values.

    Returns:
        A function from a square matrix to new values of its shape.
    """
    return lambda arr: _nn.identity(arr.shape, dtype)


def glorot_normal(dtype: mx.Dtype = mx.float32) -> Callable[..., mx.array]:
    """Normal, with variance `gain ** 2` over the mean of both fans.

    Args:
        dtype: That of the values.

    Returns:
        A function `f(a, gain=1.0)` from a weight to new values of its shape.
    """
    return lambda a, gain=1.0: _nn.glorot_normal(a.shape, gain, dtype)


def glorot_uniform(dtype: mx.Dtype = mx.float32) -> Callable[..., mx.array]:
    """As `glorot_normal`, but uniform.

    Args:
        dtype: That of the values.

    Returns:
        A function `f(a, gain=1.0)` from a weight to new values of its shape.
    """
    return lambda a, gain=1.0: _nn.glorot_uniform(a.shape, gain, dtype)


def he_normal(dtype: mx.Dtype = mx.float32) -> Callable[..., mx.array]:
    """Normal, with variance `gain ** 2` over one fan.

    Args:
        dtype: That of the values.

    Returns:
        A function `f(a, mode="fan_in", gain=1.0)` from a weight to new values of its shape. The
        other mode is "fan_out".

    Example:
        >>> layer = nn.Linear(4, 8)
        >>> layer.weight = nn.init.he_normal()(layer.weight, gain=2**0.5)
    """
    return lambda a, mode="fan_in", gain=1.0: _nn.he_normal(a.shape, mode, gain, dtype)


def he_uniform(dtype: mx.Dtype = mx.float32) -> Callable[..., mx.array]:
    """As `he_normal`, but uniform.

    Args:
        dtype: That of the values.

    Returns:
        A function `f(a, mode="fan_in", gain=1.0)` from a weight to new values of its shape.
    """
    return lambda a, mode="fan_in", gain=1.0: _nn.he_uniform(a.shape, mode, gain, dtype)


def orthogonal(gain: float = 1.0, dtype: mx.Dtype = mx.float32) -> _Initializer:
    """A random matrix whose rows or columns, whichever are fewer, are orthogonal.

    Args:
        gain: The length of each.
        dtype: That of the values.

    Returns:
        A function from a matrix to new values of its shape.
    """
    return lambda a: _nn.orthogonal(a.shape, gain, dtype)


def sparse(
    sparsity: float, mean: float = 0.0, std: float = 1.0, dtype: mx.Dtype = mx.float32
) -> _Initializer:
    """A normal matrix with zeros at random places of each row.

    Args:
        sparsity: The share of a row that is zero. Their number is rounded up.
        mean: That of the other values.
        std: Their standard deviation.
        dtype: That of the values.

    Returns:
        A function from a matrix to new values of its shape.
    """
    return lambda a: _nn.sparse(a.shape, sparsity, mean, std, dtype)
