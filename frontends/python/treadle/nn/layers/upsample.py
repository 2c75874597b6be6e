"""Resizing of signals and images."""

from collections.abc import Sequence

import treadle.core as mx
from treadle.core import _nn
from treadle.nn.layers.base import Module

__all__ = ["Upsample", "interpolate", "upsample_cubic", "upsample_linear", "upsample_nearest"]

_MODES = {"bilinear": "linear", "trilinear": "linear", "bicubic": "cubic"}


def interpolate(
    input: mx.array,
    size: int | Sequence[int] | None = None,
    scale_factor: float | Sequence[float] | None = None,
    mode: str = "nearest",
    align_corners: bool = False,
    antialias: bool = False,
) -> mx.array:
    """Resizes the position axes of (batch, positions..., channels) as PyTorch does.

    Here the two grids meet at their first edges, and in `Upsample` at their centres. So the results
    differ where a scaled length is not whole, and for "nearest" where a factor is not.

    Args:
        input: The signals or images.
        size: The new lengths: one for all position axes, or one for each.
        scale_factor: Their factors, in place of `size`.
        mode: A mode of `Upsample`, or "bilinear", "trilinear" or "bicubic".
        align_corners: Whether the outermost outputs lie on the outermost inputs.
        antialias: Whether to widen the filter when shrinking. It excludes `align_corners`.

    Returns:
        An array of shape (batch, new lengths..., channels).

    Example:
        >>> nn.interpolate(mx.ones((1, 4, 6, 3)), size=(8, 5), mode="bilinear").shape
        (1, 8, 5, 3)
    """
    if (size is None) == (scale_factor is None):
        raise ValueError("[interpolate] needs either a size or a scale_factor")
    rank = input.ndim - 2
    lengths = () if size is None else size if isinstance(size, Sequence) else (size,) * rank
    scales = () if scale_factor is None else _scales(scale_factor, rank)
    mode = _MODES.get(mode, mode)
    return _nn.resize(input, lengths, scales, mode, bool(align_corners), bool(antialias), False)


def _scales(factor: float | Sequence[float], rank: int) -> Sequence[float]:
    return factor if isinstance(factor, Sequence) else (factor,) * rank


def _upsample(
    x: mx.array, factor: float | Sequence[float], mode: str, align_corners: bool, antialias: bool
) -> mx.array:
    scales = _scales(factor, x.ndim - 2)
    return _nn.resize(x, (), scales, mode, bool(align_corners), bool(antialias), True)


def upsample_nearest(x: mx.array, scale_factor: float | Sequence[float]) -> mx.array:
    """What `Upsample` computes in the mode "nearest".

    Args:
        x: Of shape (batch, positions..., channels).
        scale_factor: The factor of the lengths: one for all position axes, or one for each.

    Returns:
        The resized array, in the dtype of `x`.
    """
    return _upsample(x, scale_factor, "nearest", False, False)


def upsample_linear(
    x: mx.array,
    scale_factor: float | Sequence[float],
    align_corners: bool = False,
    antialias: bool = False,
) -> mx.array:
    """What `Upsample` computes in the mode "linear".

    Args:
        x: Of shape (batch, positions..., channels).
        scale_factor: The factor of the lengths: one for all position axes, or one for each.
        align_corners: Whether the outermost outputs lie on the outermost inputs.
        antialias: Whether to widen the filter when shrinking. It excludes `align_corners`.

    Returns:
        The resized array, in at least float32.
    """
    return _upsample(x, scale_factor, "linear", align_corners, antialias)


def upsample_cubic(
    x: mx.array,
    scale_factor: float | Sequence[float],
    align_corners: bool = False,
    antialias: bool = False,
) -> mx.array:
    """What `Upsample` computes in the mode "cubic".

    Args:
        x: Of shape (batch, positions..., channels).
        scale_factor: The factor of the lengths: one for all position axes, or one for each.
        align_corners: Whether the outermost outputs lie on the outermost inputs.
        antialias: Whether to widen the filter when shrinking. It excludes `align_corners`.

    Returns:
        The resized array, in at least float32.
    """
    return _upsample(x, scale_factor, "cubic", align_corners, antialias)


class Upsample(Module):
    """Resizes the position axes of (batch, positions..., channels).

    Args:
        scale_factor: The factor of the lengths: one for all position axes, or one for each.
        mode: "nearest", "linear" or "cubic".
        align_corners: Whether the outermost outputs lie on the outermost inputs. "nearest" ignores
            it.
        antialias: Whether to widen the filter when shrinking, and take the cubic with a = -0.5
            instead of -0.75. It excludes `align_corners` and "nearest".

    Example:
        >>> nn.Upsample(2)(mx.array([[[1], [2]]])).tolist()
        [[[1], [1], [2], [2]]]
    """

    def __init__(
        self,
        scale_factor: float | Sequence[float],
        mode: str = "nearest",
        align_corners: bool = False,
        antialias: bool = False,
    ) -> None:
        super().__init__()
        _nn.validate_resize(mode, bool(align_corners), bool(antialias))
        self.scale_factor = (
            tuple(map(float, scale_factor))
            if isinstance(scale_factor, Sequence)
            else float(scale_factor)
        )
        self.mode = mode
        self.align_corners = align_corners
        self.antialias = antialias

    def _extra_repr(self) -> str:
        return (
            f"scale_factor={self.scale_factor}, mode={self.mode!r}, "
            f"align_corners={self.align_corners}{', antialias=True' if self.antialias else ''}"
        )

    def __call__(self, x: mx.array) -> mx.array:
        return _upsample(x, self.scale_factor, self.mode, self.align_corners, self.antialias)
