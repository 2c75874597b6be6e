"""Activation functions, and the layers that apply them."""

# ruff: noqa: F403, F405

import treadle.core as mx
from treadle.nn.layers._activation_functions import *
from treadle.nn.layers.base import Module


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
    """Applies `leaky_relu`.

    Args:
        negative_slope: The slope below zero.
    """

    def __init__(self, negative_slope: float = 0.01) -> None:
        super().__init__()
        self._negative_slope = negative_slope

    def __call__(self, x: mx.array) -> mx.array:
        return leaky_relu(x, self._negative_slope)


class ELU(Module):
    """Applies `elu`.

    Args:
        alpha: The result tends to `-alpha` as the input falls.
    """

    def __init__(self, alpha: float = 1.0) -> None:
        super().__init__()
        self._alpha = alpha

    def __call__(self, x: mx.array) -> mx.array:
        return elu(x, self._alpha)


class CELU(Module):
    """Applies `celu`.

    Args:
        alpha: The result tends to `-alpha` as the input falls.
    """

    def __init__(self, alpha: float = 1.0) -> None:
        super().__init__()
        self._alpha = alpha

    def __call__(self, x: mx.array) -> mx.array:
        return celu(x, self._alpha)


class GLU(Module):
    """Applies `glu`.

    Args:
        axis: The axis that is halved.
    """

    def __init__(self, axis: int = -1) -> None:
        super().__init__()
        self.axis = axis

    def __call__(self, x: mx.array) -> mx.array:
        return glu(x, self.axis)


class HardShrink(Module):
    """Applies `hard_shrink`.

    Args:
        lambd: The largest size that becomes zero.
    """

    def __init__(self, lambd: float = 0.5) -> None:
        super().__init__()
        self.lambd = lambd

    def __call__(self, x: mx.array) -> mx.array:
        return hard_shrink(x, self.lambd)


class Softshrink(Module):
    """Applies `softshrink`.

    Args:
        lambd: The largest size that becomes zero.
    """

    def __init__(self, lambd: float = 0.5) -> None:
        super().__init__()
        self.lambd = lambd

    def __call__(self, x: mx.array) -> mx.array:
        return softshrink(x, self.lambd)


class Step(Module):
    """Applies `step`.

    Args:
        threshold: The least value that gives one.
    """

    def __init__(self, threshold: float = 0.0) -> None:
        super().__init__()
        self.threshold = threshold

    def __call__(self, x: mx.array) -> mx.array:
        return step(x, self.threshold)


class PReLU(Module):
    """Applies `prelu` with learned slopes.

    Args:
        num_parameters: One slope for all channels, or the length of the last axis.
        init: The value that the slopes start at.
    """

    def __init__(self, num_parameters: int = 1, init: float = 0.25) -> None:
        super().__init__()
        self.weight = mx.full((num_parameters,), init, mx.float32)

    def __call__(self, x: mx.array) -> mx.array:
        return prelu(x, self["weight"])


_GELU_FORMS = {"none": gelu, "precise": gelu_approx, "tanh": gelu_approx, "fast": gelu_fast_approx}


class GELU(Module):
    """Applies `gelu` or an approximation of it.

    Args:
        approx: "none" for `gelu`, "precise" or "tanh" for `gelu_approx`, or "fast" for
            `gelu_fast_approx`.
    """

    def __init__(self, approx: str = "none") -> None:
        super().__init__()
        if approx not in _GELU_FORMS:
            raise ValueError(f"[GELU] approx must be one of {list(_GELU_FORMS)}, got {approx!r}")
        self._approx = approx

    def __call__(self, x: mx.array) -> mx.array:
        return _GELU_FORMS[self._approx](x)
