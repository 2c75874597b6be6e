"""Linear maps."""

from typing import Any

import treadle.core as mx
from treadle.core import _nn
from treadle.nn.layers.base import Module
from treadle.nn.layers.quantized import QQLinear, QuantizedLinear

__all__ = ["Bilinear", "Identity", "Linear"]


class Identity(Module):
    """Returns its input, so that it can stand in for another layer.

    Args:
        *args: Ignored.
        **kwargs: Ignored.
    """

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__()

    def __call__(self, x: mx.array) -> mx.array:
        return x


class Linear(Module):
    """`x @ weight.T + bias`, with a weight of (output_dims, input_dims).

    Both start uniform within `1 / sqrt(input_dims)` of zero.

    Args:
        input_dims: The length of the input's last axis.
        output_dims: That of the result's.
        bias: Whether to add a learned bias.

    Example:
        >>> nn.Linear(4, 2)(mx.ones((5, 4))).shape
        (5, 2)
    """

    def __init__(self, input_dims: int, output_dims: int, bias: bool = True) -> None:
        super().__init__()
        self.weight = _nn.scaled_uniform((output_dims, input_dims), input_dims, mx.float32)
        if bias:
            self.bias = _nn.scaled_uniform((output_dims,), input_dims, mx.float32)

    def _extra_repr(self) -> str:
        outputs, inputs = self.weight.shape
        return f"input_dims={inputs}, output_dims={outputs}, bias={'bias' in self}"

    def __call__(self, x: mx.array) -> mx.array:
        return _nn.linear(x, self["weight"], self.get("bias"))

    def to_quantized(
        self,
        group_size: int | None = None,
        bits: int | None = None,
        mode: str = "affine",
        quantize_input: bool = False,
    ) -> QuantizedLinear | QQLinear:
        """This layer with its weight quantized.

        Args:
            group_size: The values that share a scale; by default the mode's own.
            bits: The width of a code; by default the mode's own.
            mode: A mode of `mx.quantize`.
            quantize_input: Whether to round the input too, in the mode "nvfp4" or "mxfp8".

        Returns:
            A new `QuantizedLinear`, or with `quantize_input` a `QQLinear`.
        """
        if not quantize_input:
            return QuantizedLinear.from_linear(self, group_size, bits, mode)
        if mode not in ("nvfp4", "mxfp8"):
            raise ValueError(
                f"[Linear] quantize_input needs the mode 'nvfp4' or 'mxfp8', got {mode!r}"
            )
        return QQLinear.from_linear(self, group_size, bits, mode)


class Bilinear(Module):
    """Output `i` is `x2 @ weight[i] @ x1 + bias[i]`.

    Both start uniform within `1 / sqrt(input1_dims)` of zero.

    Args:
        input1_dims: The length of the last axis of `x1`.
        input2_dims: That of `x2`.
        output_dims: That of the result.
        bias: Whether to add a learned bias.
    """

    def __init__(
        self, input1_dims: int, input2_dims: int, output_dims: int, bias: bool = True
    ) -> None:
        super().__init__()
        shape = (output_dims, input2_dims, input1_dims)
        self.weight = _nn.scaled_uniform(shape, input1_dims, mx.float32)
        if bias:
            self.bias = _nn.scaled_uniform((output_dims,), input1_dims, mx.float32)

    def _extra_repr(self) -> str:
        outputs, inputs2, inputs1 = self.weight.shape
        return (
            f"input1_dims={inputs1}, input2_dims={inputs2}, output_dims={outputs}, "
            f"bias={'bias' in self}"
        )

    def __call__(self, x1: mx.array, x2: mx.array) -> mx.array:
        """Applies the layer.

        Args:
            x1: Of shape (..., input1_dims).
            x2: Of shape (..., input2_dims).

        Returns:
            An array of shape (..., output_dims).
        """
        return _nn.bilinear(x1, x2, self["weight"], self.get("bias"))
