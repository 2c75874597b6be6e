"""Activation functions. `activations` has them too, with their layers."""

from collections.abc import Sequence

import treadle.core as mx
from treadle.core import _nn

_Axes = int | Sequence[int] | None


def sigmoid(x: mx.array) -> mx.array:
    """`1 / (1 + exp(-x))`.

    Args:
        x: The input.

    Returns:
        An array of the same shape.
    """
    return mx.sigmoid(x)


def tanh(x: mx.array) -> mx.array:
    """The hyperbolic tangent.

    Args:
        x: The input.

    Returns:
        An array of the same shape.
    """
    return mx.tanh(x)


def relu(x: mx.array) -> mx.array:
    """`max(x, 0)`.

    Args:
        x: The input.

    Returns:
        An array of the same shape.

    Example:
        >>> nn.relu(mx.array([-1.0, 2.0]))
        array([0, 2], dtype=float32)
    """
    return _nn.relu(x)


def relu2(x: mx.array) -> mx.array:
    """`max(x, 0) ** 2`.

    Args:
        x: The input.

    Returns:
        An array of the same shape.
    """
    return _nn.relu2(x)


def relu6(x: mx.array) -> mx.array:
    """`x` limited to [0, 6].

    Args:
        x: The input.

    Returns:
        An array of the same shape.
    """
    return _nn.relu6(x)


def leaky_relu(x: mx.array, negative_slope: float = 0.01) -> mx.array:
    """`max(x, negative_slope * x)`.

    Args:
        x: The input.
        negative_slope: The slope below zero.

    Returns:
        An array of the same shape.
    """
    return _nn.leaky_relu(x, negative_slope)


def prelu(x: mx.array, alpha: mx.array) -> mx.array:
    """`x` where it is positive, else `alpha * x`.

    Args:
        x: The input.
        alpha: The slopes below zero. They broadcast against `x`.

    Returns:
        An array of their common shape.
    """
    return _nn.prelu(x, alpha)


def elu(x: mx.array, alpha: float = 1.0) -> mx.array:
    """`x` where it is positive, else `alpha * (exp(x) - 1)`.

    Args:
        x: The input.
        alpha: The result tends to `-alpha` as `x` falls.

    Returns:
        An array of the same shape.
    """
    return _nn.elu(x, alpha)


def celu(x: mx.array, alpha: float = 1.0) -> mx.array:
    """`x` where it is positive, else `alpha * (exp(x / alpha) - 1)`.

    Args:
        x: The input.
        alpha: The result tends to `-alpha` as `x` falls.

    Returns:
        An array of the same shape.
    """
    return _nn.celu(x, alpha)


def selu(x: mx.array) -> mx.array:
    """`elu`, with the alpha and the scale that preserve zero mean and unit variance.

    Args:
        x: The input.

    Returns:
        An array of the same shape.
    """
    return _nn.selu(x)


def silu(x: mx.array) -> mx.array:
    """`x * sigmoid(x)`, also called swish.

    Args:
        x: The input.

    Returns:
        An array of the same shape.
    """
    return _nn.silu(x)


def gelu(x: mx.array) -> mx.array:
    """`x` times the standard normal distribution function of `x`.

    Args:
        x: The input.

    Returns:
        An array of the same shape.
    """
    return _nn.gelu(x)


def gelu_approx(x: mx.array) -> mx.array:
    """The tanh form of `gelu`, within 0.0005 of it.

    Args:
        x: The input.

    Returns:
        An array of the same shape.
    """
    return _nn.gelu_approx(x)


def gelu_fast_approx(x: mx.array) -> mx.array:
    """`x * sigmoid(1.702 * x)`, within 0.021 of `gelu`.

    Args:
        x: The input.

    Returns:
        An array of the same shape.
    """
    return _nn.gelu_fast_approx(x)


def mish(x: mx.array) -> mx.array:
    """`x * tanh(softplus(x))`.

    Args:
        x: The input.

    Returns:
        An array of the same shape.
    """
    return _nn.mish(x)


def hardswish(x: mx.array) -> mx.array:
    """`x * relu6(x + 3) / 6`.

    Args:
        x: The input.

    Returns:
        An array of the same shape.
    """
    return _nn.hardswish(x)


def glu(x: mx.array, axis: int = -1) -> mx.array:
    """The first half of `x` along `axis`, times the sigmoid of the second.

    Args:
        x: The input.
        axis: An axis of even length.

    Returns:
        An array that is half as long along `axis`.

    Example:
        >>> nn.glu(mx.array([2.0, 6.0, 0.0, 0.0]))
        array([1, 3], dtype=float32)
    """
    return _nn.glu(x, axis)


def softplus(x: mx.array) -> mx.array:
    """`log(1 + exp(x))`, without overflow.

    Args:
        x: The input.

    Returns:
        An array of the same shape.
    """
    return _nn.softplus(x)


def log_sigmoid(x: mx.array) -> mx.array:
    """`log(sigmoid(x))`, without underflow.

    Args:
        x: The input.

    Returns:
        An array of the same shape.
    """
    return _nn.log_sigmoid(x)


def softsign(x: mx.array) -> mx.array:
    """`x / (1 + abs(x))`.

    Args:
        x: The input.

    Returns:
        An array of the same shape.
    """
    return _nn.softsign(x)


def hard_tanh(x: mx.array, min_val: float = -1.0, max_val: float = 1.0) -> mx.array:
    """`x` limited to [min_val, max_val].

    Args:
        x: The input.
        min_val: The lower bound.
        max_val: The upper bound.

    Returns:
        An array of the same shape.
    """
    return _nn.hard_tanh(x, min_val, max_val)


def hard_shrink(x: mx.array, lambd: float = 0.5) -> mx.array:
    """Zero where `abs(x) <= lambd`, else `x`.

    Args:
        x: The input.
        lambd: The largest size that becomes zero.

    Returns:
        An array of the same shape.
    """
    return _nn.hard_shrink(x, lambd)


def softshrink(x: mx.array, lambd: float = 0.5) -> mx.array:
    """Zero where `abs(x) <= lambd`, else `x` moved towards zero by `lambd`.

    Args:
        x: The input.
        lambd: The largest size that becomes zero.

    Returns:
        An array of the same shape.
    """
    return _nn.softshrink(x, lambd)


def step(x: mx.array, threshold: float = 0.0) -> mx.array:
    """An int32 one where `x >= threshold`, else zero.

    Args:
        x: The input.
        threshold: The least value that gives one.

    Returns:
        An array of the same shape.
    """
    return _nn.step(x, threshold)


def softmax(x: mx.array, axis: _Axes = -1) -> mx.array:
    """`exp(x)`, scaled so that it sums to one along `axis`.

    Args:
        x: The input.
        axis: The axis or axes to normalize over; with None, all.

    Returns:
        An array of the same shape.
    """
    return mx.softmax(x, axis)


def softmin(x: mx.array, axis: _Axes = -1) -> mx.array:
    """`softmax(-x)`.

    Args:
        x: The input.
        axis: The axis or axes to normalize over; with None, all.

    Returns:
        An array of the same shape.
    """
    return _nn.softmin(x, axis)


def log_softmax(x: mx.array, axis: _Axes = -1) -> mx.array:
    """`log(softmax(x))`, without underflow.

    Args:
        x: The input.
        axis: The axis or axes to normalize over; with None, all.

    Returns:
        An array of the same shape.
    """
    return _nn.log_softmax(x, axis)
