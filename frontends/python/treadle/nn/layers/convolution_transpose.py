"""Transposed convolutions of channels-last inputs, with the parameters of the plain ones."""

import treadle.core as mx
from treadle.nn.layers._windows import Lengths, for_each_axis
from treadle.nn.layers.base import Module
from treadle.nn.layers.convolution import _Convolution

__all__ = ["ConvTranspose1d", "ConvTranspose2d", "ConvTranspose3d", "Module"]


class ConvTranspose1d(_Convolution):
    """`mx.conv_transpose1d` of (batch, length, in_channels), plus a bias.

    Args:
        in_channels: The length of the input's last axis.
        out_channels: That of the result's.
        kernel_size: The window's length.
        stride: The step between the windows of neighbouring inputs.
        padding: What to cut from both ends of the result.
        dilation: The step between a window's elements.
        output_padding: What to give back at the far end.
        bias: Whether to add a learned bias.

    Example:
        >>> nn.ConvTranspose1d(8, 2, kernel_size=4, stride=2, padding=1)(mx.ones((1, 10, 8))).shape
        (1, 20, 2)
    """

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: int,
        stride: int = 1,
        padding: int = 0,
        dilation: int = 1,
        output_padding: int = 0,
        bias: bool = True,
    ) -> None:
        kernel = for_each_axis(self, "kernel_size", kernel_size, 1)
        super().__init__(in_channels, out_channels, kernel, 1, bias)
        self.stride = stride
        self.padding = padding
        self.dilation = dilation
        self.output_padding = output_padding

    def __call__(self, x: mx.array) -> mx.array:
        y = mx.conv_transpose1d(
            x, self.weight, self.stride, self.padding, self.dilation, self.output_padding
        )
        return self._add_bias(y)


class _TransposedOnSeveralAxes(_Convolution):
    _rank: int

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Lengths,
        stride: Lengths = 1,
        padding: Lengths = 0,
        dilation: Lengths = 1,
        output_padding: Lengths = 0,
        bias: bool = True,
    ) -> None:
        """A size is one integer, or one for each spatial axis.

        Args:
            in_channels: The length of the input's last axis.
            out_channels: That of the result's.
            kernel_size: The window's length.
            stride: The step between the windows of neighbouring inputs.
            padding: What to cut from both ends of the result.
            dilation: The step between a window's elements.
            output_padding: What to give back at the far end.
            bias: Whether to add a learned bias.
        """
        kernel = for_each_axis(self, "kernel_size", kernel_size, self._rank)
        super().__init__(in_channels, out_channels, kernel, 1, bias)
        self.stride = for_each_axis(self, "stride", stride, self._rank)
        self.padding = for_each_axis(self, "padding", padding, self._rank)
        self.dilation = dilation
        self.output_padding = for_each_axis(self, "output_padding", output_padding, self._rank)


class ConvTranspose2d(_TransposedOnSeveralAxes):
    """`mx.conv_transpose2d` of (batch, height, width, in_channels), plus a bias."""

    _rank = 2

    def __call__(self, x: mx.array) -> mx.array:
        y = mx.conv_transpose2d(
            x, self.weight, self.stride, self.padding, self.dilation, self.output_padding
        )
        return self._add_bias(y)


class ConvTranspose3d(_TransposedOnSeveralAxes):
    """`mx.conv_transpose3d` of (batch, depth, height, width, in_channels), plus a bias."""

    _rank = 3

    def __call__(self, x: mx.array) -> mx.array:
        y = mx.conv_transpose3d(
            x, self.weight, self.stride, self.padding, self.dilation, self.output_padding
        )
        return self._add_bias(y)
