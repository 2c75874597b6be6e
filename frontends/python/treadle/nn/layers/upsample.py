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

    Give the new lengths as `size`, or a `scale_factor`: one number for all axes, or one for each.
    The other arguments are those of `Upsample`, and `mode` may also be "bilinear", "trilinear" or
    "bicubic". Here the two grids meet at their first edges, and there at their centres, so the
    results differ where a scaled length is not whole, and for "nearest" where a factor is not.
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
    """What `Upsample` computes in the mode "nearest"."""
    return _upsample(x, scale_factor, "nearest", False, False)


def upsample_linear(
    x: mx.array,
    scale_factor: float | Sequence[float],
    align_corners: bool = False,
    antialias: bool = False,
) -> mx.array:
    """What `Upsample` computes in the mode "linear"."""
    return _upsample(x, scale_factor, "linear", align_corners, antialias)


def upsample_cubic(
    x: mx.array,
    scale_factor: float | Sequence[float],
    align_corners: bool = False,
    antialias: bool = False,
) -> mx.array:
    """What `Upsample` computes in the mode "cubic"."""
    return _upsample(x, scale_factor, "cubic", align_corners, antialias)


class Upsample(Module):
    """Resizes the position axes of (batch, positions..., channels), by one factor or one each.

    `mode` is "nearest", "linear" or "cubic". For the last two, `align_corners` puts the outermost
    outputs on the outermost inputs. `antialias`, which excludes it, widens the filter when
    shrinking, and takes the cubic with a = -0.5 instead of -0.75.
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
