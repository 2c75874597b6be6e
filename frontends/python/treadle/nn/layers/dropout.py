"""Layers that zero a random part of their input in training mode."""

import treadle.core as mx
from treadle.core import _nn
from treadle.nn.layers.base import Module

__all__ = ["Dropout", "Dropout2d", "Dropout3d"]


class _Dropping(Module):
    def __init__(self, p: float = 0.5) -> None:
        """Outside training mode, the layer returns its input.

        Args:
            p: The probability of a zero, in [0, 1).
        """
        super().__init__()
        if not 0 <= p < 1:
            raise ValueError(f"[{type(self).__name__}] p must be in [0, 1), got {p}")
        self._p_1 = 1 - p

    def _extra_repr(self) -> str:
        return f"p={1 - self._p_1}"

    def _probability(self) -> float:
        return 1 - self._p_1 if self._training else 0.0


class Dropout(_Dropping):
    """Zeroes each element with probability `p`, and divides the others by `1 - p`."""

    def __call__(self, x: mx.array) -> mx.array:
        p = self._probability()
        return _nn.dropout(x, p) if p else x


class Dropout2d(_Dropping):
    """`Dropout` of whole channels of an NHWC or HWC input."""

    def __call__(self, x: mx.array) -> mx.array:
        return _nn.channel_dropout(x, self._probability(), 2)


class Dropout3d(_Dropping):
    """`Dropout` of whole channels of an NDHWC or DHWC input."""

    def __call__(self, x: mx.array) -> mx.array:
        return _nn.channel_dropout(x, self._probability(), 3)
