"""Pooling of channels-last inputs.

The stride is by default the kernel's size. A last window that does not fit is dropped.
"""

from typing import ClassVar

import treadle.core as mx
from treadle.core import _nn
from treadle.nn.layers._windows import Lengths, for_each_axis
from treadle.nn.layers.base import Module

__all__ = ["AvgPool1d", "AvgPool2d", "AvgPool3d", "MaxPool1d", "MaxPool2d", "MaxPool3d"]


class _Pool(Module):
    _rank: ClassVar[int]

    def __init__(
        self, kernel_size: Lengths, stride: Lengths | None = None, padding: Lengths | None = 0
    ) -> None:
        super().__init__()
        stride = kernel_size if stride is None else stride
        padding = 0 if padding is None else padding
        self._kernel_size = for_each_axis(self, "kernel_size", kernel_size, self._rank)
        self._stride = for_each_axis(self, "stride", stride, self._rank)
        self._padding = for_each_axis(self, "padding", padding, self._rank)

    def _extra_repr(self) -> str:
        return f"kernel_size={self._kernel_size}, stride={self._stride}, padding={self._padding}"


class _MaxPool(_Pool):
    def __call__(self, x: mx.array) -> mx.array:
        return _nn.max_pool(x, self._kernel_size, self._stride, self._padding)


class _AvgPool(_Pool):
    def __call__(self, x: mx.array) -> mx.array:
        return _nn.avg_pool(x, self._kernel_size, self._stride, self._padding)


class MaxPool1d(_MaxPool):
    """The largest value in each window of (batch, length, channels)."""

    _rank = 1


class MaxPool2d(_MaxPool):
    """The largest value in each window of (batch, height, width, channels)."""

    _rank = 2


class MaxPool3d(_MaxPool):
    """The largest value in each window of (batch, depth, height, width, channels)."""

    _rank = 3


class AvgPool1d(_AvgPool):
    """The mean of each window of (batch, length, channels). Padding counts as 0."""

    _rank = 1


class AvgPool2d(_AvgPool):
    """The mean of each window of (batch, height, width, channels). Padding counts as 0."""

    _rank = 2


class AvgPool3d(_AvgPool):
    """The mean of each window of (batch, depth, height, width, channels). Padding counts as 0."""

    _rank = 3
