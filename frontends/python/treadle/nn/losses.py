"""Loss functions.

Each gives one value for each element or example, or with `reduction` their "mean" or "sum".
"""

from collections.abc import Sequence
from typing import Literal, cast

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


def categorical_cross_entropy(
    probabilities: mx.array,
    targets: mx.array,
    axis: int = -1,
    label_smoothing: float = 0.0,
    eps: float = 1e-7,
    reduction: Reduction = "none",
) -> mx.array:
    """`cross_entropy` for predictions that are `probabilities`, which count as at least `eps`.

    `targets` holds probabilities too, along `axis`, and has the same shape.
    """
    if targets.shape != probabilities.shape or not -targets.ndim <= axis < targets.ndim:
        raise ValueError(
            f"[categorical_cross_entropy] needs two arrays of one shape with an axis {axis}, "
            f"got {probabilities.shape} and {targets.shape}"
        )
    targets = _nn.smoothed_targets(targets, label_smoothing, probabilities.shape[axis])
    terms = _nn.categorical_cross_entropy_terms(probabilities, targets, eps)
    return _nn.reduce(terms.sum(axis), reduction)


def log_loss(
    probabilities: mx.array, targets: mx.array, eps: float = 1e-7, reduction: Reduction = "none"
) -> mx.array:
    """`-targets * log(probabilities + eps) - (1 - targets) * log(1 - probabilities + eps)`."""
    return _nn.reduce(_nn.log_loss(probabilities, targets, eps), reduction)


def multi_margin_loss(
    input: mx.array,
    target: mx.array,
    p: float = 1,
    margin: float = 1.0,
    weight: mx.array | None = None,
    reduction: Reduction = "mean",
) -> mx.array:
    """The sum of `max(0, margin - input[target] + input[other]) ** p` over the other classes.

    `input` is (examples, classes), and `target` has a class number for each example. The sum is
    divided by the number of classes, and multiplied by the `weight` of the target's class.
    """
    losses = _nn.multi_margin_loss(input, target, p, margin)
    if weight is not None and weight.shape != input.shape[1:]:
        raise ValueError(
            f"[multi_margin_loss] scores of shape {input.shape} need a weight for each class, "
            f"got shape {weight.shape}"
        )
    return _nn.reduce(losses if weight is None else losses * weight[target], reduction)


def multilabel_margin_loss(
    input: mx.array, target: mx.array, reduction: Reduction = "mean"
) -> mx.array:
    """The sum of `max(0, 1 - input[target] + input[other])` over targets and other classes.

    `input` is (examples, classes). Each row of `target` lists class numbers, and ends at a negative
    one. The sum is divided by the number of classes.
    """
    return _nn.reduce(_nn.multilabel_margin_loss(input, target), reduction)


def ctc_loss(
    log_probs: mx.array,
    targets: mx.array,
    input_lengths: Sequence[int] | mx.array,
    target_lengths: Sequence[int] | mx.array,
    blank: int = 0,
    reduction: Reduction = "mean",
    zero_infinity: bool = False,
) -> mx.array:
    """Connectionist temporal classification: minus the log-probability of spelling each target.

    `log_probs` is (steps, examples, classes), and `targets` is (examples, labels). What lies past
    an example's lengths is ignored. Lengths that are arrays are evaluated.

    A target that no path spells has no gradient, and an infinite loss, or zero with
    `zero_infinity`. The "mean" is that of each loss divided by its target's length.
    """
    steps, labels = (
        cast(Sequence[int], lengths.tolist()) if isinstance(lengths, mx.array) else lengths
        for lengths in (input_lengths, target_lengths)
    )
    losses = _nn.ctc_loss(log_probs, targets, steps, labels, blank)
    if zero_infinity:
        losses = mx.where(mx.isinf(losses), 0, losses)
    if reduction == "mean":
        losses = losses / mx.maximum(mx.array(labels, mx.int32), 1)
    return _nn.reduce(losses, reduction)


def yolo_loss(
    predictions: mx.array,
    targets: mx.array,
    anchors: mx.array,
    *,
    position_scale: float = 10.0,
    size_scale: float = 10.0,
    object_scale: float = 100.0,
    no_object_scale: float = 5.0,
    class_scale: float = 2.0,
    presence_overlap: float = 0.7,
    absence_overlap: float = 0.3,
    rescore: bool = True,
    reduction: Reduction = "none",
) -> mx.array:
    """The loss of each box of a single-shot detector: its five terms, each times its scale.

    `predictions` and `targets` are (cells..., anchors, 5 + classes), and `anchors` has a width and
    a height for each anchor, in cells. A prediction is the logits of x and y within the cell, the
    logarithms of width and height over the anchor's, and the logits of the confidence and of the
    classes. A target has x and y themselves, the same logarithms, one for an object or else zero,
    and the classes' probabilities.

    A box counts as an object if its intersection over union with a labelled box of its cell is
    above `presence_overlap`, and as none below `absence_overlap`. With `rescore`, an object's
    confidence aims at that overlap, and not at one.
    """
    scales = position_scale, size_scale, object_scale, no_object_scale, class_scale
    losses = _nn.yolo_loss(
        predictions, targets, anchors, *scales, presence_overlap, absence_overlap, bool(rescore)
    )
    return _nn.reduce(losses, reduction)
