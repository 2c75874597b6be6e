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
    """The values of the images `input` at the points of `grid`, as (batch, points..., channels).

    `input` is (batch, positions..., channels), with one to three position axes. `grid` is (batch,
    points..., coordinates), with the coordinate of the last position axis first: (x, y) for a
    picture. -1 and 1 are the outer edges of an image, or with `align_corners` the centres of its
    outermost pixels. `padding_mode` says what lies beyond.
    """
    return _nn.grid_sample(input, grid, mode, padding_mode, bool(align_corners))


def affine_grid(theta: mx.array, size: Sequence[int], align_corners: bool = False) -> mx.array:
    """The grid for `grid_sample` whose points are the pixels of an image under affine maps.

    `size` has the `n` lengths of the position axes alone, such as (height, width), and `theta` is
    (batch, n, n + 1). The result is (batch, *size, n).
    """
    return _nn.affine_grid(theta, size, bool(align_corners))


def gram_matrix(x: mx.array) -> mx.array:
    """The sum over positions of the product of each pair of channels.

    `x` is (batch, positions..., channels), and the result is (batch, channels, channels).
    """
    return _nn.gram_matrix(x)


def standardize(
    x: mx.array,
    axis: int | Sequence[int] = -1,
    weight: mx.array | None = None,
    bias: mx.array | None = None,
    eps: float = 1e-5,
) -> mx.array:
    """`(x - mean) / sqrt(variance + eps) * weight + bias`, with the statistics over `axis`.

    `weight` and `bias` broadcast against `x`. The result is at least float32.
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
    """The weight and bias of the one layer that equals a convolution followed by a batch norm.

    The batch norm has the running mean `bn_rm`, the running variance `bn_rv`, the weight `bn_w` and
    the bias `bn_b`. `conv_w` and `conv_b` may also be those of a linear layer.
    """
    return _nn.fold_batch_norm(conv_w, conv_b, bn_rm, bn_rv, bn_w, bn_b, bn_eps)


def embedding_renorm(
    weight: mx.array, indices: mx.array, max_norm: float, norm_type: float = 2.0
) -> mx.array:
    """The table `weight`, with each row that `indices` names scaled down to at most `max_norm`.

    `norm_type` is the order of the norm.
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

    The inputs and the result are (batch, length, features). `mask` is bool (true to attend) or
    additive. Each probability is dropped with the chance `dropout_p`; unless that is zero, all
    scores are held in memory.
    """
    return _nn.attention_with_dropout(queries, keys, values, num_heads, mask, dropout_p)
