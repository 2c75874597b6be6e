"""Convolutions of channels-last inputs.

A weight is (out_channels, kernel..., in_channels / groups). It starts uniform within one over the
root of an output's number of terms, and a bias starts at zero.
"""

import math

import treadle.core as mx
from treadle.core import _nn
from treadle.nn.layers._windows import Lengths, for_each_axis
from treadle.nn.layers.base import Module

__all__ = ["Conv1d", "Conv2d", "Conv3d"]


class _Convolution(Module):
    """The parameters of a convolution, transposed or not."""

    def __init__(
        self, in_channels: int, out_channels: int, kernel: tuple[int, ...], groups: int, bias: bool
    ) -> None:
        super().__init__()
        if groups < 1 or in_channels % groups or out_channels % groups:
            raise ValueError(
                f"[{type(self).__name__}] groups must be positive and divide both numbers of "
                f"channels, got {groups} for {in_channels} and {out_channels}"
            )
        shape = (out_channels, *kernel, in_channels // groups)
        self.weight = _nn.scaled_uniform(shape, math.prod(shape[1:]), mx.float32)
        if bias:
            self.bias = mx.zeros((out_channels,))

    def _extra_repr(self) -> str:
        outputs, *kernel, channels = self.weight.shape
        names = ("stride", "padding", "dilation", "output_padding", "groups")
        options = "".join(f"{n}={getattr(self, n)}, " for n in names if hasattr(self, n))
        return (
            f"{channels * getattr(self, 'groups', 1)}, {outputs}, "
            f"kernel_size={kernel[0] if len(kernel) == 1 else tuple(kernel)}, "
            f"{options}bias={'bias' in self}"
        )

    def _add_bias(self, y: mx.array) -> mx.array:
        return y + self.bias if "bias" in self else y


class Conv1d(_Convolution):
    """`mx.conv1d` of (batch, length, in_channels), plus a bias.

    Args:
        in_channels: The length of the input's last axis.
        out_channels: That of the result's.
        kernel_size: The window's length.
        stride: The step between windows.
        padding: The zeros to add at both ends.
        dilation: The step between a window's elements.
        groups: The parts that the channels are cut into. An output sees only the inputs of its
            part.
        bias: Whether to add a learned bias.
    """

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: int,
        stride: int = 1,
        padding: int = 0,
        dilation: int = 1,
        groups: int = 1,
        bias: bool = True,
    ) -> None:
        kernel = for_each_axis(self, "kernel_size", kernel_size, 1)
        super().__init__(in_channels, out_channels, kernel, groups, bias)
        self.stride = stride
        self.padding = padding
        self.dilation = dilation
        self.groups = groups

    def __call__(self, x: mx.array) -> mx.array:
        y = mx.conv1d(x, self.weight, self.stride, self.padding, self.dilation, self.groups)
        return self._add_bias(y)


class Conv2d(_Convolution):
    """`mx.conv2d` of (batch, height, width, in_channels), plus a bias.

    A size is one integer, or one for each spatial axis.

    Args:
        in_channels: The length of the input's last axis.
        out_channels: That of the result's.
        kernel_size: The window's length.
        stride: The step between windows.
        padding: The zeros to add at both ends.
        dilation: The step between a window's elements.
        groups: The parts that the channels are cut into. An output sees only the inputs of its
            part.
        bias: Whether to add a learned bias.

    Example:
        >>> nn.Conv2d(3, 16, kernel_size=3, stride=2, padding=1)(mx.ones((1, 32, 32, 3))).shape
        (1, 16, 16, 16)
    """

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Lengths,
        stride: Lengths = 1,
        padding: Lengths = 0,
        dilation: Lengths = 1,
        groups: int = 1,
        bias: bool = True,
    ) -> None:
        kernel = for_each_axis(self, "kernel_size", kernel_size, 2)
        super().__init__(in_channels, out_channels, kernel, groups, bias)
        self.stride = for_each_axis(self, "stride", stride, 2)
        self.padding = for_each_axis(self, "padding", padding, 2)
        self.dilation = dilation
        self.groups = groups

    def __call__(self, x: mx.array) -> mx.array:
        y = mx.conv2d(x, self.weight, self.stride, self.padding, self.dilation, self.groups)
        return self._add_bias(y)


class Conv3d(_Convolution):
    """`mx.conv3d` of (batch, depth, height, width, in_channels), plus a bias.

    A size is one integer, or one for each spatial axis.

    Args:
        in_channels: The length of the input's last axis.
        out_channels: That of the result's.
        kernel_size: The window's length.
        stride: The step between windows.
        padding: The zeros to add at both ends.
        dilation: The step between a window's elements.
        bias: Whether to add a learned bias.
    """

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Lengths,
        stride: Lengths = 1,
        padding: Lengths = 0,
        dilation: Lengths = 1,
        bias: bool = True,
    ) -> None:
        kernel = for_each_axis(self, "kernel_size", kernel_size, 3)
        super().__init__(in_channels, out_channels, kernel, 1, bias)
        self.stride = for_each_axis(self, "stride", stride, 3)
        self.padding = for_each_axis(self, "padding", padding, 3)
        self.dilation = dilation

    def __call__(self, x: mx.array) -> mx.array:
        y = mx.conv3d(x, self.weight, self.stride, self.padding, self.dilation)
        return self._add_bias(y)
