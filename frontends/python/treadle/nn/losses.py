"""Loss functions.

Each gives one value for each element or example, or with `reduction` their "mean" or "sum".
"""

from typing import Literal

import treadle.core as mx
from treadle.core import _nn

Reduction = Literal["none", "mean", "sum"]


def cross_entropy(
    logits: mx.array,
    targets: mx.array,
    weights: mx.array | None = None,
    axis: int = -1,
    label_smoothing: float = 0.0,
    reduction: Reduction = "none",
) -> mx.array:
    """The cross-entropy of `softmax(logits)` along `axis`.

    `targets` holds probabilities, shaped as `logits`, or class numbers, shaped as `logits` without
    `axis`. `label_smoothing` is the share of each target that is spread evenly over all classes.
    `weights` has one factor for each example.
    """
    return _nn.reduce(_nn.cross_entropy(logits, targets, weights, axis, label_smoothing), reduction)


def binary_cross_entropy(
    inputs: mx.array,
    targets: mx.array,
    weights: mx.array | None = None,
    with_logits: bool = True,
    reduction: Reduction = "mean",
) -> mx.array:
    """The cross-entropy of yes-or-no predictions, times `weights`.

    `inputs` holds logits, or probabilities, whose logarithms are then kept above -100.
    """
    losses = _nn.binary_cross_entropy(inputs, targets, weights, bool(with_logits))
    return _nn.reduce(losses, reduction)


def nll_loss(
    inputs: mx.array, targets: mx.array, axis: int = -1, reduction: Reduction = "none"
) -> mx.array:
    """Minus the log-probability that each class number in `targets` picks along `axis`."""
    return _nn.reduce(_nn.nll_loss(inputs, targets, axis), reduction)


def kl_div_loss(
    inputs: mx.array, targets: mx.array, axis: int = -1, reduction: Reduction = "none"
) -> mx.array:
    """The divergence KL(targets || inputs) along `axis`. Both hold log-probabilities."""
    return _nn.reduce(_nn.kl_div_loss(inputs, targets, axis), reduction)


def hinge_loss(inputs: mx.array, targets: mx.array, reduction: Reduction = "none") -> mx.array:
    """`max(0, 1 - inputs * targets)`, for targets of 1 or -1."""
    return _nn.reduce(_nn.hinge_loss(inputs, targets), reduction)


def l1_loss(predictions: mx.array, targets: mx.array, reduction: Reduction = "mean") -> mx.array:
    """The absolute error."""
    return _nn.reduce(_nn.l1_loss(predictions, targets), reduction)


def mse_loss(predictions: mx.array, targets: mx.array, reduction: Reduction = "mean") -> mx.array:
    """The squared error."""
    return _nn.reduce(_nn.mse_loss(predictions, targets), reduction)


def smooth_l1_loss(
    predictions: mx.array, targets: mx.array, beta: float = 1.0, reduction: Reduction = "mean"
) -> mx.array:
    """The absolute error less `beta / 2`, rounded off to a parabola below `beta`."""
    return _nn.reduce(_nn.smooth_l1_loss(predictions, targets, beta), reduction)


def huber_loss(
    inputs: mx.array, targets: mx.array, delta: float = 1.0, reduction: Reduction = "none"
) -> mx.array:
    """Half the squared error up to `delta`, and from there on its tangent."""
    return _nn.reduce(_nn.huber_loss(inputs, targets, delta), reduction)


def log_cosh_loss(inputs: mx.array, targets: mx.array, reduction: Reduction = "none") -> mx.array:
    """`log(cosh(inputs - targets))`, without overflow."""
    return _nn.reduce(_nn.log_cosh_loss(inputs, targets), reduction)


def gaussian_nll_loss(
    inputs: mx.array,
    targets: mx.array,
    vars: mx.array,
    full: bool = False,
    eps: float = 1e-6,
    reduction: Reduction = "mean",
) -> mx.array:
    """Minus the log-density of `targets` under normal distributions with the means `inputs`.

    The variances `vars` count as at least `eps`. The constant term is included only if `full`.
    """
    return _nn.reduce(_nn.gaussian_nll_loss(inputs, targets, vars, bool(full), eps), reduction)


def cosine_similarity_loss(
    x1: mx.array, x2: mx.array, axis: int = 1, eps: float = 1e-8, reduction: Reduction = "none"
) -> mx.array:
    """The cosine of the angle between the vectors along `axis`; the divisor is at least `eps`."""
    return _nn.reduce(_nn.cosine_similarity_loss(x1, x2, axis, eps), reduction)


def margin_ranking_loss(
    inputs1: mx.array,
    inputs2: mx.array,
    targets: mx.array,
    margin: float = 0.0,
    reduction: Reduction = "none",
) -> mx.array:
    """`max(0, margin - targets * (inputs1 - inputs2))`, for targets of 1 or -1."""
    return _nn.reduce(_nn.margin_ranking_loss(inputs1, inputs2, targets, margin), reduction)


def triplet_loss(
    anchors: mx.array,
    positives: mx.array,
    negatives: mx.array,
    axis: int = -1,
    p: float = 2,
    margin: float = 1.0,
    eps: float = 1e-6,
    reduction: Reduction = "none",
) -> mx.array:
    """`max(0, margin + d(anchors, positives) - d(anchors, negatives))`.

    `d` is the `p`-norm of the difference along `axis`, with `eps` added under the root.
    """
    losses = _nn.triplet_loss(anchors, positives, negatives, axis, p, margin, eps)
    return _nn.reduce(losses, reduction)
