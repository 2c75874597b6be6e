"""Activation functions, and the layers that apply them."""

from collections.abc import Sequence

import treadle.core as mx
from treadle.core import _nn
from treadle.nn.layers.base import Module

_Axes = int | Sequence[int] | None


def sigmoid(x: mx.array) -> mx.array:
    """`1 / (1 + exp(-x))`."""
    return mx.sigmoid(x)


def tanh(x: mx.array) -> mx.array:
    """The hyperbolic tangent."""
    return mx.tanh(x)


def relu(x: mx.array) -> mx.array:
    """`max(x, 0)`."""
    return _nn.relu(x)


def relu2(x: mx.array) -> mx.array:
    """`max(x, 0) ** 2`."""
    return _nn.relu2(x)


def relu6(x: mx.array) -> mx.array:
    """`x` limited to [0, 6]."""
    return _nn.relu6(x)


def leaky_relu(x: mx.array, negative_slope: float = 0.01) -> mx.array:
    """`max(x, negative_slope * x)`."""
    return _nn.leaky_relu(x, negative_slope)


def prelu(x: mx.array, alpha: mx.array) -> mx.array:
    """`x` where it is positive, else `alpha * x`."""
    return _nn.prelu(x, alpha)


def elu(x: mx.array, alpha: float = 1.0) -> mx.array:
    """`x` where it is positive, else `alpha * (exp(x) - 1)`."""
    return _nn.elu(x, alpha)


def celu(x: mx.array, alpha: float = 1.0) -> mx.array:
    """`x` where it is positive, else `alpha * (exp(x / alpha) - 1)`."""
    return _nn.celu(x, alpha)


def selu(x: mx.array) -> mx.array:
    """`elu`, with the alpha and the scale that preserve zero mean and unit variance."""
    return _nn.selu(x)


def silu(x: mx.array) -> mx.array:
    """`x * sigmoid(x)`, also called swish."""
    return _nn.silu(x)


def gelu(x: mx.array) -> mx.array:
    """`x` times the standard normal distribution function of `x`."""
    return _nn.gelu(x)


def gelu_approx(x: mx.array) -> mx.array:
    """The tanh form of `gelu`, within 0.0005 of it."""
    return _nn.gelu_approx(x)


def gelu_fast_approx(x: mx.array) -> mx.array:
    """`x * sigmoid(1.702 * x)`, within 0.021 of `gelu`."""
    return _nn.gelu_fast_approx(x)


def mish(x: mx.array) -> mx.array:
    """`x * tanh(softplus(x))`."""
    return _nn.mish(x)


def hardswish(x: mx.array) -> mx.array:
    """`x * relu6(x + 3) / 6`."""
    return _nn.hardswish(x)


def glu(x: mx.array, axis: int = -1) -> mx.array:
    """The first half of `x` along `axis`, times the sigmoid of the second."""
    return _nn.glu(x, axis)


def softplus(x: mx.array) -> mx.array:
    """`log(1 + exp(x))`, without overflow."""
    return _nn.softplus(x)


def log_sigmoid(x: mx.array) -> mx.array:
    """`log(sigmoid(x))`, without underflow."""
    return _nn.log_sigmoid(x)


def softsign(x: mx.array) -> mx.array:
    """`x / (1 + abs(x))`."""
    return _nn.softsign(x)


def hard_tanh(x: mx.array, min_val: float = -1.0, max_val: float = 1.0) -> mx.array:
    """`x` limited to [min_val, max_val]."""
    return _nn.hard_tanh(x, min_val, max_val)


def hard_shrink(x: mx.array, lambd: float = 0.5) -> mx.array:
    """Zero where `abs(x) <= lambd`, else `x`."""
    return _nn.hard_shrink(x, lambd)


def softshrink(x: mx.array, lambd: float = 0.5) -> mx.array:
    """Zero where `abs(x) <= lambd`, else `x` moved towards zero by `lambd`."""
    return _nn.softshrink(x, lambd)


def step(x: mx.array, threshold: float = 0.0) -> mx.array:
    """An int32 one where `x >= threshold`, else zero."""
    return _nn.step(x, threshold)


def softmax(x: mx.array, axis: _Axes = -1) -> mx.array:
    """`exp(x)`, scaled so that it sums to one along `axis`."""
    return mx.softmax(x, axis)


def softmin(x: mx.array, axis: _Axes = -1) -> mx.array:
    """`softmax(-x)`."""
    return _nn.softmin(x, axis)


def log_softmax(x: mx.array, axis: _Axes = -1) -> mx.array:
    """`log(softmax(x))`, without underflow."""
    return _nn.log_softmax(x, axis)


class Sigmoid(Module):
    """Applies `sigmoid`."""

    def __call__(self, x: mx.array) -> mx.array:
        return sigmoid(x)


class Tanh(Module):
    """Applies `tanh`."""

    def __call__(self, x: mx.array) -> mx.array:
        return tanh(x)


class ReLU(Module):
    """Applies `relu`."""

    def __call__(self, x: mx.array) -> mx.array:
        return relu(x)


class ReLU2(Module):
    """Applies `relu2`."""

    def __call__(self, x: mx.array) -> mx.array:
        return relu2(x)


class ReLU6(Module):
    """Applies `relu6`."""

    def __call__(self, x: mx.array) -> mx.array:
        return relu6(x)


class SELU(Module):
    """Applies `selu`."""

    def __call__(self, x: mx.array) -> mx.array:
        return selu(x)


class SiLU(Module):
    """Applies `silu`."""

    def __call__(self, x: mx.array) -> mx.array:
        return silu(x)


class Mish(Module):
    """Applies `mish`."""

    def __call__(self, x: mx.array) -> mx.array:
        return mish(x)


class Hardswish(Module):
    """Applies `hardswish`."""

    def __call__(self, x: mx.array) -> mx.array:
        return hardswish(x)


class Softplus(Module):
    """Applies `softplus`."""

    def __call__(self, x: mx.array) -> mx.array:
        return softplus(x)


class LogSigmoid(Module):
    """Applies `log_sigmoid`."""

    def __call__(self, x: mx.array) -> mx.array:
        return log_sigmoid(x)


class Softsign(Module):
    """Applies `softsign`."""

    def __call__(self, x: mx.array) -> mx.array:
        return softsign(x)


class HardTanh(Module):
    """Applies `hard_tanh`."""

    def __call__(self, x: mx.array) -> mx.array:
        return hard_tanh(x)


class Softmax(Module):
    """Applies `softmax` along the last axis."""

    def __call__(self, x: mx.array) -> mx.array:
        return softmax(x)


class Softmin(Module):
    """Applies `softmin` along the last axis."""

    def __call__(self, x: mx.array) -> mx.array:
        return softmin(x)


class LogSoftmax(Module):
    """Applies `log_softmax` along the last axis."""

    def __call__(self, x: mx.array) -> mx.array:
        return log_softmax(x)


class LeakyReLU(Module):
    """Applies `leaky_relu`."""

    def __init__(self, negative_slope: float = 0.01) -> None:
        super().__init__()
        self._negative_slope = negative_slope

    def __call__(self, x: mx.array) -> mx.array:
        return leaky_relu(x, self._negative_slope)


class ELU(Module):
    """Applies `elu`."""

    def __init__(self, alpha: float = 1.0) -> None:
        super().__init__()
        self._alpha = alpha

    def __call__(self, x: mx.array) -> mx.array:
        return elu(x, self._alpha)


class CELU(Module):
    """Applies `celu`."""

    def __init__(self, alpha: float = 1.0) -> None:
        super().__init__()
        self._alpha = alpha

    def __call__(self, x: mx.array) -> mx.array:
        return celu(x, self._alpha)


class GLU(Module):
    """Applies `glu`."""

    def __init__(self, axis: int = -1) -> None:
        super().__init__()
        self.axis = axis

    def __call__(self, x: mx.array) -> mx.array:
        return glu(x, self.axis)


class HardShrink(Module):
    """Applies `hard_shrink`."""

    def __init__(self, lambd: float = 0.5) -> None:
        super().__init__()
        self.lambd = lambd

    def __call__(self, x: mx.array) -> mx.array:
        return hard_shrink(x, self.lambd)


class Softshrink(Module):
    """Applies `softshrink`."""

    def __init__(self, lambd: float = 0.5) -> None:
        super().__init__()
        self.lambd = lambd

    def __call__(self, x: mx.array) -> mx.array:
        return softshrink(x, self.lambd)


class Step(Module):
    """Applies `step`."""

    def __init__(self, threshold: float = 0.0) -> None:
        super().__init__()
        self.threshold = threshold

    def __call__(self, x: mx.array) -> mx.array:
        return step(x, self.threshold)


class PReLU(Module):
    """Applies `prelu` with learned slopes: one for all channels, or one for each."""

    def __init__(self, num_parameters: int = 1, init: float = 0.25) -> None:
        super().__init__()
        self.weight = mx.full((num_parameters,), init, mx.float32)

    def __call__(self, x: mx.array) -> mx.array:
        return prelu(x, self["weight"])


_GELU_FORMS = {"none": gelu, "precise": gelu_approx, "tanh": gelu_approx, "fast": gelu_fast_approx}


class GELU(Module):
    """Applies `gelu`; `gelu_approx` for "precise" or "tanh"; or `gelu_fast_approx` for "fast"."""

    def __init__(self, approx: str = "none") -> None:
        super().__init__()
        if approx not in _GELU_FORMS:
            raise ValueError(f"[GELU] approx must be one of {list(_GELU_FORMS)}, got {approx!r}")
        self._approx = approx

    def __call__(self, x: mx.array) -> mx.array:
        return _GELU_FORMS[self._approx](x)
