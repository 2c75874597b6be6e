"""Pooling of channels-last inputs.

The stride is by default the kernel's size. A last window that does not fit is dropped. An index
of a maximum is an int64 that counts the positions of one example in row-major order. It is that of
the first, if several tie.
"""

from typing import ClassVar

import treadle.core as mx
from treadle.core import _nn
from treadle.nn.layers._windows import Lengths, for_each_axis
from treadle.nn.layers.base import Module

__all__ = [
    "AdaptiveAvgPool1d",
    "AdaptiveAvgPool2d",
    "AdaptiveAvgPool3d",
    "AdaptiveMaxPool1d",
    "AdaptiveMaxPool2d",
    "AdaptiveMaxPool3d",
    "AvgPool1d",
    "AvgPool2d",
    "AvgPool3d",
    "FractionalMaxPool2d",
    "FractionalMaxPool3d",
    "LPPool1d",
    "LPPool2d",
    "LPPool3d",
    "MaxPool1d",
    "MaxPool2d",
    "MaxPool3d",
    "MaxUnpool1d",
    "MaxUnpool2d",
    "MaxUnpool3d",
]


class _Pool(Module):
    _rank: ClassVar[int]

    def __init__(
        self, kernel_size: Lengths, stride: Lengths | None = None, padding: Lengths | None = 0
    ) -> None:
        """A size is one integer, or one for each spatial axis.

        Args:
            kernel_size: The window's length.
            stride: The step between windows; by default `kernel_size`.
            padding: What is added at both ends.
        """
        super().__init__()
        stride = kernel_size if stride is None else stride
        padding = 0 if padding is None else padding
        self._kernel_size = for_each_axis(self, "kernel_size", kernel_size, self._rank)
        self._stride = for_each_axis(self, "stride", stride, self._rank)
        self._padding = for_each_axis(self, "padding", padding, self._rank)

    def _extra_repr(self) -> str:
        return f"kernel_size={self._kernel_size}, stride={self._stride}, padding={self._padding}"


class _MaxPool(_Pool):
    def __init__(
        self,
        kernel_size: Lengths,
        stride: Lengths | None = None,
        padding: Lengths | None = 0,
        dilation: Lengths = 1,
    ) -> None:
        """A size is one integer, or one for each spatial axis.

        Args:
            kernel_size: The window's length.
            stride: The step between windows; by default `kernel_size`.
            padding: What is added at both ends. It is never the maximum.
            dilation: The step between a window's elements.
        """
        super().__init__(kernel_size, stride, padding)
        self._dilation = for_each_axis(self, "dilation", dilation, self._rank)

    def _extra_repr(self) -> str:
        dilation = f", dilation={self._dilation}" if max(self._dilation) > 1 else ""
        return super()._extra_repr() + dilation

    def __call__(self, x: mx.array) -> mx.array:
        return _nn.max_pool(
            x, self._kernel_size, self._stride, self._padding, self._dilation, False
        )

    def with_indices(self, x: mx.array) -> tuple[mx.array, mx.array]:
        """Pools, and says where each maximum was. Those places take the whole gradient.

        Args:
            x: Of shape (batch, positions..., channels).

        Returns:
            The maxima, and their int64 indices among one example's positions.
        """
        windows = self._kernel_size, self._stride, self._padding, self._dilation
        return _nn.max_pool(x, *windows, True), _nn.argmax_pool(x, *windows)


class _AvgPool(_Pool):
    def __init__(
        self,
        kernel_size: Lengths,
        stride: Lengths | None = None,
        padding: Lengths | None = 0,
        count_include_pad: bool = True,
    ) -> None:
        """A size is one integer, or one for each spatial axis.

        Args:
            kernel_size: The window's length.
            stride: The step between windows; by default `kernel_size`.
            padding: What is added at both ends.
            count_include_pad: If False, a mean leaves the padding out.
        """
        super().__init__(kernel_size, stride, padding)
        self._counts_padding = bool(count_include_pad)

    def _extra_repr(self) -> str:
        return super()._extra_repr() + ("" if self._counts_padding else ", count_include_pad=False")

    def __call__(self, x: mx.array) -> mx.array:
        return _nn.avg_pool(x, self._kernel_size, self._stride, self._padding, self._counts_padding)


class _LPPool(_Pool):
    def __init__(
        self, norm_type: float, kernel_size: Lengths, stride: Lengths | None = None
    ) -> None:
        """A result of zero has no gradient.

        Args:
            norm_type: The power `p`.
            kernel_size: The window's length: one integer, or one for each spatial axis.
            stride: The step between windows; by default `kernel_size`.
        """
        super().__init__(kernel_size, stride)
        self._norm_type = norm_type

    def _extra_repr(self) -> str:
        return (
            f"norm_type={self._norm_type}, kernel_size={self._kernel_size}, stride={self._stride}"
        )

    def __call__(self, x: mx.array) -> mx.array:
        return _nn.lp_pool(x, self._norm_type, self._kernel_size, self._stride, self._padding)


class _MaxUnpool(_Pool):
    def __call__(
        self, x: mx.array, indices: mx.array, output_size: Lengths | None = None
    ) -> mx.array:
        """Puts each maximum at its index.

        Args:
            x: The maxima that `with_indices` gave.
            indices: The indices that it gave.
            output_size: The lengths of the position axes; by default the least that pool to `x`.

        Returns:
            An array of shape (batch, *output_size, channels).
        """
        if x.ndim != self._rank + 2:
            raise ValueError(
                f"[{type(self).__name__}] needs {self._rank + 2} axes, got shape {x.shape}"
            )
        if output_size is None:
            axes = zip(x.shape[1:-1], self._kernel_size, self._stride, self._padding, strict=True)
            output_size = [(n - 1) * stride + size - 2 * pad for n, size, stride, pad in axes]
        return _nn.max_unpool(
            x, indices, for_each_axis(self, "output_size", output_size, self._rank)
        )


class _SizedPool(Module):
    _rank: ClassVar[int]

    def __init__(self, output_size: Lengths) -> None:
        """Of `n` inputs and `m` outputs, window `i` is `floor(i n / m) : ceil((i + 1) n / m)`.

        Args:
            output_size: The result's length: one integer, or one for each spatial axis.
        """
        super().__init__()
        self._output_size = for_each_axis(self, "output_size", output_size, self._rank)

    def _extra_repr(self) -> str:
        return f"output_size={self._output_size}"


class _AdaptiveAvgPool(_SizedPool):
    def __call__(self, x: mx.array) -> mx.array:
        return _nn.adaptive_avg_pool(x, self._output_size)


class _AdaptiveMaxPool(_SizedPool):
    def __call__(self, x: mx.array) -> mx.array:
        return self.with_indices(x)[0]

    def with_indices(self, x: mx.array) -> tuple[mx.array, mx.array]:
        """Pools, and says where each maximum was. Those places take the whole gradient.

        Args:
            x: Of shape (batch, positions..., channels).

        Returns:
            The maxima, and their int64 indices among one example's positions.
        """
        return _nn.adaptive_max_pool(x, self._output_size)


class _FractionalMaxPool(_SizedPool):
    def __init__(self, kernel_size: Lengths, output_size: Lengths) -> None:
        """The windows are spread from end to end, anew for each call, example and channel.

        Args:
            kernel_size: The window's length: one integer, or one for each spatial axis.
            output_size: The result's length, likewise.
        """
        super().__init__(output_size)
        self._kernel_size = for_each_axis(self, "kernel_size", kernel_size, self._rank)

    def _extra_repr(self) -> str:
        return f"kernel_size={self._kernel_size}, {super()._extra_repr()}"

    def __call__(self, x: mx.array) -> mx.array:
        return self.with_indices(x)[0]

    def with_indices(self, x: mx.array) -> tuple[mx.array, mx.array]:
        """Pools, and says where each maximum was. Those places take the whole gradient.

        Args:
            x: Of shape (batch, positions..., channels).

        Returns:
            The maxima, and their int64 indices among one example's positions.
        """
        phases = mx.random.uniform(shape=(*x.shape[:1], self._rank, *x.shape[-1:]))
        return _nn.fractional_max_pool(x, self._kernel_size, self._output_size, phases)


class MaxPool1d(_MaxPool):
    """The largest value in each window of (batch, length, channels).

    Example:
        >>> nn.MaxPool1d(2)(mx.array([1, 5, 3, 2]).reshape(1, 4, 1)).tolist()
        [[[5], [3]]]
    """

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


class LPPool1d(_LPPool):
    """`sum(x ** p) ** (1 / p)` of each window of (batch, length, channels)."""

    _rank = 1


class LPPool2d(_LPPool):
    """`sum(x ** p) ** (1 / p)` of each window of (batch, height, width, channels)."""

    _rank = 2


class LPPool3d(_LPPool):
    """`sum(x ** p) ** (1 / p)` of each window of (batch, depth, height, width, channels)."""

    _rank = 3


class AdaptiveAvgPool1d(_AdaptiveAvgPool):
    """Means of (batch, length, channels), in `output_size` windows."""

    _rank = 1


class AdaptiveAvgPool2d(_AdaptiveAvgPool):
    """Means of (batch, height, width, channels), in `output_size` windows."""

    _rank = 2


class AdaptiveAvgPool3d(_AdaptiveAvgPool):
    """Means of (batch, depth, height, width, channels), in `output_size` windows."""

    _rank = 3


class AdaptiveMaxPool1d(_AdaptiveMaxPool):
    """Maxima of (batch, length, channels), in `output_size` windows."""

    _rank = 1


class AdaptiveMaxPool2d(_AdaptiveMaxPool):
    """Maxima of (batch, height, width, channels), in `output_size` windows."""

    _rank = 2


class AdaptiveMaxPool3d(_AdaptiveMaxPool):
    """Maxima of (batch, depth, height, width, channels), in `output_size` windows."""

    _rank = 3


class FractionalMaxPool2d(_FractionalMaxPool):
    """Maxima of (batch, height, width, channels), in windows at a random stride."""

    _rank = 2


class FractionalMaxPool3d(_FractionalMaxPool):
    """Maxima of (batch, depth, height, width, channels), in windows at a random stride."""

    _rank = 3


class MaxUnpool1d(_MaxUnpool):
    """Puts maxima back into zeros of (batch, length, channels)."""

    _rank = 1


class MaxUnpool2d(_MaxUnpool):
    """Puts maxima back into zeros of (batch, height, width, channels)."""

    _rank = 2


class MaxUnpool3d(_MaxUnpool):
    """Puts maxima back into zeros of (batch, depth, height, width, channels)."""

    _rank = 3
