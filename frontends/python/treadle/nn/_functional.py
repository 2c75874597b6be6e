"""Formulas that have no layer. Images are (batch, positions..., channels)."""

from collections.abc import Sequence
from typing import Literal

import treadle.core as mx
from treadle.core import _nn

__all__ = [
    "affine_grid",
    "embedding_renorm",
    "fuse_conv_bn_weights",
    "gram_matrix",
    "grid_sample",
    "multi_head_attention",
    "standardize",
]


def grid_sample(
    input: mx.array,
    grid: mx.array,
    mode: Literal["bilinear", "nearest"] = "bilinear",
    padding_mode: Literal["zeros", "border", "reflection"] = "zeros",
    align_corners: bool = False,
) -> mx.array:
    """Reads images at arbitrary points.

    Args:
        input: Of shape (batch, positions..., channels), with one to three position axes.
        grid: Of shape (batch, points..., coordinates), with the coordinate of the last position
            axis first: (x, y) for a picture.
        mode: How to read between pixels.
        padding_mode: What lies beyond an image.
        align_corners: Whether -1 and 1 are the centres of the outermost pixels, and not the image's
            outer edges.

    Returns:
        An array of shape (batch, points..., channels).

    Example:
        >>> row = mx.array([[[[10.0], [20.0]]]])
        >>> nn.grid_sample(row, mx.zeros((1, 1, 1, 2))).item()
        15.0
    """
    return _nn.grid_sample(input, grid, mode, padding_mode, bool(align_corners))


def affine_grid(theta: mx.array, size: Sequence[int], align_corners: bool = False) -> mx.array:
    """The grid for `grid_sample` whose points are the pixels of an image under affine maps.

    Args:
        theta: The maps, as (batch, n, n + 1).
        size: The `n` lengths of the position axes alone, such as (height, width).
        align_corners: As in `grid_sample`.

    Returns:
        An array of shape (batch, *size, n).
    """
    return _nn.affine_grid(theta, size, bool(align_corners))


def gram_matrix(x: mx.array) -> mx.array:
    """The sum over positions of the product of each pair of channels.

    Args:
        x: Of shape (batch, positions..., channels).

    Returns:
        An array of shape (batch, channels, channels).
    """
    return _nn.gram_matrix(x)


def standardize(
    x: mx.array,
    axis: int | Sequence[int] = -1,
    weight: mx.array | None = None,
    bias: mx.array | None = None,
    eps: float = 1e-5,
) -> mx.array:
    """`(x - mean) / sqrt(variance + eps) * weight + bias`.

    Args:
        x: The input.
        axis: The axis or axes of the statistics.
        weight: It broadcasts against `x`.
        bias: Likewise.
        eps: What is added to the variance.

    Returns:
        An array of the shape of `x`, in at least float32.
    """
    return _nn.standardize(x, axis, weight, bias, eps)


def fuse_conv_bn_weights(
    conv_w: mx.array,
    conv_b: mx.array | None,
    bn_rm: mx.array,
    bn_rv: mx.array,
    bn_eps: float,
    bn_w: mx.array | None,
    bn_b: mx.array | None,
) -> tuple[mx.array, mx.array]:
    """Folds a batch norm into the convolution or linear layer before it.

    Args:
        conv_w: The layer's weight.
        conv_b: Its bias, or None.
        bn_rm: The batch norm's running mean.
        bn_rv: Its running variance.
        bn_eps: What it adds to the variance.
        bn_w: Its weight, or None.
        bn_b: Its bias, or None.

    Returns:
        The weight and the bias of the one layer that equals both.
    """
    return _nn.fold_batch_norm(conv_w, conv_b, bn_rm, bn_rv, bn_w, bn_b, bn_eps)


def embedding_renorm(
    weight: mx.array, indices: mx.array, max_norm: float, norm_type: float = 2.0
) -> mx.array:
    """Limits the norms of some rows of a table.

    Args:
        weight: The table.
        indices: The rows to look at.
        max_norm: A row with a larger norm is scaled down to this.
        norm_type: The order of the norm.

    Returns:
        The new table.
    """
    return _nn.limit_row_norms(weight, indices, max_norm, norm_type)


def multi_head_attention(
    queries: mx.array,
    keys: mx.array,
    values: mx.array,
    num_heads: int,
    mask: mx.array | None = None,
    dropout_p: float = 0.0,
) -> mx.array:
    """What `MultiHeadAttention` computes between its projections, with dropout.

    Args:
        queries: Of shape (batch, queries, features).
        keys: Of shape (batch, keys, features).
        values: Of shape (batch, keys, value features).
        num_heads: It must divide both numbers of features.
        mask: Bool (true to attend) or additive.
        dropout_p: The chance that a probability is dropped. Unless it is zero, all scores are held
            in memory.

    Returns:
        An array of shape (batch, queries, value features).
    """
    return _nn.attention_with_dropout(queries, keys, values, num_heads, mask, dropout_p)
