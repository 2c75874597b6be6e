"""Loss functions.

Each gives one value for each element or example, or with `reduction` their "mean" or "sum".
"""

from collections.abc import Sequence
from typing import Literal, cast

import treadle.core as mx
from treadle.core import _nn

Reduction = Literal["none", "mean", "sum"]
_Axes = int | Sequence[int] | None


def _as_vectors(axis: _Axes, *arrays: mx.array) -> tuple[Sequence[mx.array], int]:
    """The arrays and their one axis. Several axes, or with None all, become a last one."""
    if axis is not None and not isinstance(axis, Sequence):
        return arrays, axis
    arrays = mx.broadcast_arrays(*arrays)
    every = range(-arrays[0].ndim, 0)
    merged = every if axis is None else axis
    kept = [i for i in every if i not in merged and i + len(every) not in merged]
    return [x.transpose([*kept, *merged])[..., None].flatten(len(kept)) for x in arrays], -1


def cross_entropy(
    logits: mx.array,
    targets: mx.array,
    weights: mx.array | None = None,
    axis: int = -1,
    label_smoothing: float = 0.0,
    reduction: Reduction = "none",
) -> mx.array:
    """The cross-entropy of `softmax(logits)`.

    Args:
        logits: The scores of the classes.
        targets: Probabilities, shaped as `logits`, or class numbers, shaped as `logits` without
            `axis`.
        weights: One factor for each example.
        axis: The axis of the classes.
        label_smoothing: The share of each target that is spread evenly over all classes.
        reduction: "none", "mean" or "sum".

    Returns:
        The loss of each example, or their reduction.

    Example:
        >>> loss = nn.losses.cross_entropy(mx.zeros((3, 2)), mx.array([0, 1, 1]), reduction="mean")
        >>> round(loss.item(), 4)
        0.6931
    """
    return _nn.reduce(_nn.cross_entropy(logits, targets, weights, axis, label_smoothing), reduction)


def binary_cross_entropy(
    inputs: mx.array,
    targets: mx.array,
    weights: mx.array | None = None,
    with_logits: bool = True,
    reduction: Reduction = "mean",
) -> mx.array:
    """The cross-entropy of yes-or-no predictions.

    Args:
        inputs: Logits or probabilities.
        targets: The probabilities of yes, in the same shape.
        weights: One factor for each element.
        with_logits: If False, `inputs` are probabilities, whose logarithms are kept above -100.
        reduction: "none", "mean" or "sum".

    Returns:
        The loss of each element, or their reduction.
    """
    losses = _nn.binary_cross_entropy(inputs, targets, weights, bool(with_logits))
    return _nn.reduce(losses, reduction)


def nll_loss(
    inputs: mx.array, targets: mx.array, axis: int = -1, reduction: Reduction = "none"
) -> mx.array:
    """Minus the log-probability of each target's class.

    Args:
        inputs: Log-probabilities.
        targets: Class numbers, shaped as `inputs` without `axis`.
        axis: The axis of the classes.
        reduction: "none", "mean" or "sum".

    Returns:
        The loss of each example, or their reduction.
    """
    return _nn.reduce(_nn.nll_loss(inputs, targets, axis), reduction)


def kl_div_loss(
    inputs: mx.array, targets: mx.array, axis: _Axes = -1, reduction: Reduction = "none"
) -> mx.array:
    """The divergence KL(targets || inputs).

    Args:
        inputs: The predicted log-probabilities.
        targets: The right log-probabilities.
        axis: The axis or axes of the classes; with None, all.
        reduction: "none", "mean" or "sum".

    Returns:
        The loss of each example, or their reduction.
    """
    (inputs, targets), axis = _as_vectors(axis, inputs, targets)
    return _nn.reduce(_nn.kl_div_loss(inputs, targets, axis), reduction)


def hinge_loss(inputs: mx.array, targets: mx.array, reduction: Reduction = "none") -> mx.array:
    """`max(0, 1 - inputs * targets)`.

    Args:
        inputs: The model's outputs.
        targets: 1 or -1 for each.
        reduction: "none", "mean" or "sum".

    Returns:
        The loss of each element, or their reduction.
    """
    return _nn.reduce(_nn.hinge_loss(inputs, targets), reduction)


def l1_loss(predictions: mx.array, targets: mx.array, reduction: Reduction = "mean") -> mx.array:
    """The absolute error.

    Args:
        predictions: The model's outputs.
        targets: The right values, in the same shape.
        reduction: "none", "mean" or "sum".

    Returns:
        The loss of each element, or their reduction.
    """
    return _nn.reduce(_nn.l1_loss(predictions, targets), reduction)


def mse_loss(predictions: mx.array, targets: mx.array, reduction: Reduction = "mean") -> mx.array:
    """The squared error.

    Args:
        predictions: The model's outputs.
        targets: The right values, in the same shape.
        reduction: "none", "mean" or "sum".

    Returns:
        The loss of each element, or their reduction.

    Example:
        >>> nn.losses.mse_loss(mx.array([1.0, 2.0]), mx.array([1.0, 5.0]))
        array(4.5, dtype=float32)
    """
    return _nn.reduce(_nn.mse_loss(predictions, targets), reduction)


def smooth_l1_loss(
    predictions: mx.array, targets: mx.array, beta: float = 1.0, reduction: Reduction = "mean"
) -> mx.array:
    """The absolute error less `beta / 2`, rounded off to a parabola below `beta`.

    Args:
        predictions: The model's outputs.
        targets: The right values, in the same shape.
        beta: The error at which the parabola ends.
        reduction: "none", "mean" or "sum".

    Returns:
        The loss of each element, or their reduction.
    """
    return _nn.reduce(_nn.smooth_l1_loss(predictions, targets, beta), reduction)


def huber_loss(
    inputs: mx.array, targets: mx.array, delta: float = 1.0, reduction: Reduction = "none"
) -> mx.array:
    """Half the squared error up to `delta`, and from there on its tangent.

    Args:
        inputs: The model's outputs.
        targets: The right values, in the same shape.
        delta: The error at which the parabola ends.
        reduction: "none", "mean" or "sum".

    Returns:
        The loss of each element, or their reduction.
    """
    return _nn.reduce(_nn.huber_loss(inputs, targets, delta), reduction)


def log_cosh_loss(inputs: mx.array, targets: mx.array, reduction: Reduction = "none") -> mx.array:
    """`log(cosh(inputs - targets))`, without overflow.

    Args:
        inputs: The model's outputs.
        targets: The right values, in the same shape.
        reduction: "none", "mean" or "sum".

    Returns:
        The loss of each element, or their reduction.
    """
    return _nn.reduce(_nn.log_cosh_loss(inputs, targets), reduction)


def gaussian_nll_loss(
    inputs: mx.array,
    targets: mx.array,
    vars: mx.array,
    full: bool = False,
    eps: float = 1e-6,
    reduction: Reduction = "mean",
) -> mx.array:
    """Minus the log-density of the targets under normal distributions.

    Args:
        inputs: The means.
        targets: The right values, in the same shape.
        vars: The variances, in the same shape.
        full: Whether to include the constant term.
        eps: The least that a variance counts as.
        reduction: "none", "mean" or "sum".

    Returns:
        The loss of each element, or their reduction.
    """
    return _nn.reduce(_nn.gaussian_nll_loss(inputs, targets, vars, bool(full), eps), reduction)


def cosine_similarity_loss(
    x1: mx.array, x2: mx.array, axis: _Axes = 1, eps: float = 1e-8, reduction: Reduction = "none"
) -> mx.array:
    """The cosine of the angle between vectors.

    Args:
        x1: The first vectors.
        x2: The second.
        axis: The axis or axes that they lie along; with None, all.
        eps: The least that the product of their norms counts as.
        reduction: "none", "mean" or "sum".

    Returns:
        The cosine of each pair, or their reduction.
    """
    (x1, x2), axis = _as_vectors(axis, x1, x2)
    return _nn.reduce(_nn.cosine_similarity_loss(x1, x2, axis, eps), reduction)


def margin_ranking_loss(
    inputs1: mx.array,
    inputs2: mx.array,
    targets: mx.array,
    margin: float = 0.0,
    reduction: Reduction = "none",
) -> mx.array:
    """`max(0, margin - targets * (inputs1 - inputs2))`.

    Args:
        inputs1: The first scores.
        inputs2: The second, in the same shape.
        targets: 1 where the first should be larger, and -1 where the second should.
        margin: By how much.
        reduction: "none", "mean" or "sum".

    Returns:
        The loss of each element, or their reduction.
    """
    return _nn.reduce(_nn.margin_ranking_loss(inputs1, inputs2, targets, margin), reduction)


def triplet_loss(
    anchors: mx.array,
    positives: mx.array,
    negatives: mx.array,
    axis: _Axes = -1,
    p: float = 2,
    margin: float = 1.0,
    eps: float = 1e-6,
    reduction: Reduction = "none",
) -> mx.array:
    """`max(0, margin + d(anchors, positives) - d(anchors, negatives))`.

    Args:
        anchors: The vectors to measure from.
        positives: Those that should be near them.
        negatives: Those that should be far.
        axis: The axis or axes that the vectors lie along; with None, all.
        p: `d` is this norm of the difference.
        margin: How much farther a negative should be.
        eps: What is added under the norm's root.
        reduction: "none", "mean" or "sum".

    Returns:
        The loss of each triplet, or their reduction.
    """
    (anchors, positives, negatives), axis = _as_vectors(axis, anchors, positives, negatives)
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
    """`cross_entropy` for predictions that are probabilities.

    Args:
        probabilities: The predictions.
        targets: The right probabilities, in the same shape.
        axis: The axis of the classes.
        label_smoothing: The share of each target that is spread evenly over all classes.
        eps: The least that a prediction counts as.
        reduction: "none", "mean" or "sum".

    Returns:
        The loss of each example, or their reduction.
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
    """`-targets * log(probabilities + eps) - (1 - targets) * log(1 - probabilities + eps)`.

    Args:
        probabilities: The predicted probabilities of yes.
        targets: The right ones.
        eps: What keeps the logarithms finite.
        reduction: "none", "mean" or "sum".

    Returns:
        The loss of each element, or their reduction.
    """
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

    It is divided by the number of classes.

    Args:
        input: Scores, as (examples, classes).
        target: A class number for each example.
        p: The power of each term.
        margin: How far the target's score should lead.
        weight: A factor for each class. An example takes that of its target.
        reduction: "none", "mean" or "sum".

    Returns:
        The loss of each example, or their reduction.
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

    It is divided by the number of classes.

    Args:
        input: Scores, as (examples, classes).
        target: Of the same shape. Each row lists class numbers, and ends at a negative one.
        reduction: "none", "mean" or "sum".

    Returns:
        The loss of each example, or their reduction.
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

    What lies past an example's lengths is ignored. Lengths that are arrays are evaluated.

    Args:
        log_probs: Of shape (steps, examples, classes).
        targets: Class numbers, as (examples, labels).
        input_lengths: The steps of each example.
        target_lengths: The labels of each.
        blank: The class that spells nothing.
        reduction: "none", "sum", or the "mean" of each loss divided by its target's length.
        zero_infinity: Whether a target that no path spells has a loss of zero, and not an infinite
            one. It has no gradient either way.

    Returns:
        The loss of each example, or their reduction.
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

    Args:
        predictions: Of shape (cells..., anchors, 5 + classes). Each is the logits of x and y within
            the cell, the logarithms of width and height over the anchor's, and the logits of the
            confidence and of the classes.
        targets: Of the same shape. Each is x and y themselves, the same logarithms, one for an
            object or else zero, and the classes' probabilities.
        anchors: A width and a height for each anchor, in cells.
        position_scale: The factor of the term of x and y.
        size_scale: That of width and height.
        object_scale: That of an object's confidence.
        no_object_scale: That of the confidence where there is none.
        class_scale: That of the classes.
        presence_overlap: A box counts as an object if its intersection over union with a labelled
            box of its cell is above this.
        absence_overlap: It counts as none below this.
        rescore: Whether an object's confidence aims at that overlap, and not at one.
        reduction: "none", "mean" or "sum".

    Returns:
        The loss of each box, or their reduction.
    """
    scales = position_scale, size_scale, object_scale, no_object_scale, class_scale
    losses = _nn.yolo_loss(
        predictions, targets, anchors, *scales, presence_overlap, absence_overlap, bool(rescore)
    )
    return _nn.reduce(losses, reduction)
