"""Resizing of signals and images."""

from collections.abc import Sequence

import treadle.core as mx
from treadle.core import _nn
from treadle.nn.layers.base import Module

__all__ = ["Upsample"]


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
        _nn.validate_upsample(mode, bool(align_corners), bool(antialias))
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
        factor = self.scale_factor
        scales = factor if isinstance(factor, Sequence) else (factor,) * (x.ndim - 2)
        return _nn.upsample(x, scales, self.mode, bool(self.align_corners), bool(self.antialias))
