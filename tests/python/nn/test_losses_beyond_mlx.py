"""The losses that MLX lacks, against PyTorch and their definitions."""

import numpy as np
import pytest

import treadle.core as mx
from gradient_checks import point, points
from support import check, to_mx, to_numpy
from transform_checks import check_transforms
from treadle import nn
from treadle.nn import losses

torch = pytest.importorskip("torch", reason="compares with PyTorch, which is not installed")
F = torch.nn.functional

each_reduction = pytest.mark.parametrize(
    "options", [{}, {"reduction": "none"}, {"reduction": "sum"}], ids=str
)
each_dtype = pytest.mark.parametrize(
    ("dtype", "tolerance"),
    [(mx.float64, 1e-13), (mx.float32, 1e-6), (mx.float16, 2e-3), (mx.bfloat16, 2e-2)],
)


def rounded(x, dtype):
    """An array of `dtype`, and a float64 tensor of the same values."""
    array = to_mx(x).astype(dtype)
    return array, torch.tensor(to_numpy(array), dtype=torch.float64)


# A repeated label, an empty target, and padding that is no class.
LABELS = [[1, 1, 2], [3, 2, -1], [9, 9, 9]]
LENGTHS = [6, 4, 2], [3, 2, 0]


def log_probabilities(*shape):
    return to_numpy(nn.log_softmax(to_mx(point(*shape))))


@each_dtype
@each_reduction
@pytest.mark.parametrize("blank", [0, 4])
def test_ctc_loss(dtype, tolerance, options, blank):
    x, exact = rounded(log_probabilities(6, 3, 5), dtype)
    expected = F.ctc_loss(exact, torch.tensor(LABELS), *LENGTHS, blank, **options)
    for lengths in (LENGTHS, map(mx.array, LENGTHS)):
        actual = losses.ctc_loss(x, mx.array(LABELS), *lengths, blank, **options)
        check(actual, expected, tolerance, dtype)


def test_transforms_of_ctc_loss():
    function = lambda x: losses.ctc_loss(x, mx.array(LABELS), *LENGTHS)
    check_transforms(function, [log_probabilities(6, 3, 4)])


@pytest.mark.parametrize("zero_infinity", [False, True])
def test_a_target_that_no_path_spells_has_no_gradient(zero_infinity):
    logits, lengths = point(6, 3, 4), ([3, 4, 2], LENGTHS[1])
    tensor = torch.tensor(logits, requires_grad=True)
    expected = F.ctc_loss(tensor.log_softmax(2), torch.tensor(LABELS), *lengths, zero_infinity=True)
    expected.backward()

    def function(x):
        labels = mx.array(LABELS)
        return losses.ctc_loss(nn.log_softmax(x), labels, *lengths, zero_infinity=zero_infinity)

    loss, gradient = mx.value_and_grad(function)(to_mx(logits))
    check(loss, expected.item() if zero_infinity else np.inf, 1e-13)
    check(gradient, tensor.grad, 1e-13)


@each_dtype
@each_reduction
def test_margin_losses(dtype, tolerance, options):
    x, exact = rounded(point(3, 4), dtype)
    weight, exact_weight = rounded(point(4, low=0.5), dtype)
    one, several = [3, 0, 1], [[3, 0, -1, 1], [-1, 0, 0, 0], [0, 1, 2, 3]]
    actual = losses.multi_margin_loss(x, mx.array(one), **options)
    check(actual, F.multi_margin_loss(exact, torch.tensor(one), **options), tolerance, dtype)
    actual = losses.multi_margin_loss(x, mx.array(one), 2, 0.5, weight, **options)
    expected = F.multi_margin_loss(exact, torch.tensor(one), 2, 0.5, exact_weight, **options)
    check(actual, expected, tolerance, dtype)
    expected = F.multilabel_margin_loss(exact, torch.tensor(several), **options)
    check(
        losses.multilabel_margin_loss(x, mx.array(several), **options), expected, tolerance, dtype
    )


def test_transforms_of_margin_losses():
    one, several = mx.array([3, 0]), mx.array([[3, 0, -1], [1, -1, 2]])
    function = lambda x, weight: losses.multi_margin_loss(x, one, 2, weight=weight)
    check_transforms(function, points((2, 4), (4,)))
    check_transforms(lambda x: losses.multilabel_margin_loss(x, several), points((2, 4)))


@pytest.mark.parametrize("axis", [0, 1])
def test_categorical_cross_entropy(axis):
    logits, targets = (torch.tensor(x) for x in points((3, 4), (3, 4)))
    inputs = [logits.softmax(axis).numpy(), targets.softmax(axis).numpy()]
    pair = logits.movedim(axis, 1), targets.softmax(axis).movedim(axis, 1)
    function = lambda p, targets: losses.categorical_cross_entropy(p, targets, axis, 0.2)
    expected = F.cross_entropy(*pair, reduction="none", label_smoothing=0.2)
    check(function(*to_mx(inputs)), expected, 1e-13)
    check_transforms(function, inputs)


def test_log_loss():
    p, targets = inputs = [point(5, low=0.1, high=0.9, seed=seed) for seed in (0, 1)]
    expected = F.binary_cross_entropy(torch.tensor(p), torch.tensor(targets))
    check(losses.log_loss(*to_mx(inputs), eps=0, reduction="mean"), expected, 1e-13)
    check_transforms(losses.log_loss, inputs)


def test_certain_predictions_have_finite_losses():
    p, worst = mx.array([0.0, 1.0]), -np.log(1e-7)
    check(losses.log_loss(p, 1 - p), [worst, worst], 1e-6)
    check(losses.log_loss(p, p, eps=0), [0, 0])
    check(losses.categorical_cross_entropy(p, 1 - p), worst, 1e-6)


@pytest.mark.parametrize("rescore", [False, True])
def test_each_term_and_threshold_of_yolo_loss(rescore):
    """All boxes share a centre, so an overlap is a ratio of areas. Only the first has a label."""
    anchors = np.array([[1, 1], [1, 1.9], [1, 1.2], [1, 0.5]])
    predictions, targets = np.zeros((2, 4, 7))
    predictions[:, 4:] = 1, 2, 0
    targets[0] = 0.5, 0.5, 0, np.log(2), 1, 0, 1
    confidence = 1 / (1 + np.exp(-1))

    def entropy(aim):
        return -aim * np.log(confidence) - (1 - aim) * np.log(1 - confidence)

    def function(predictions):
        scales = {"size_scale": 3, "object_scale": 5, "no_object_scale": 7, "class_scale": 11}
        return losses.yolo_loss(
            predictions, to_mx(targets), to_mx(anchors), position_scale=2, rescore=rescore, **scales
        )

    labelled = 3 * np.log(2) ** 2 / 2 + 11 * np.log(1 + np.exp(2))
    objects = [5 * entropy(overlap if rescore else 1) for overlap in (0.5, 0.95)]
    expected = [labelled + objects[0], objects[1], 0, 7 * entropy(0)]
    check(function(to_mx(predictions)), expected, 1e-7, mx.float64)
    if not rescore:  # The overlap that the confidence aims at is constant to derivatives.
        check_transforms(function, [predictions + point(4, 7) / 100])
        predictions[0, 0] = 1
        check(function(to_mx(predictions))[0], expected[0] + 2 * (confidence - 0.5) ** 2, 1e-7)


SCORES = mx.zeros((2, 1, 3))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: losses.ctc_loss(SCORES, mx.array([[1]]), [3], [1]), r"\[ctc_loss\].*got 3"),
        (lambda: losses.ctc_loss(SCORES, mx.array([1]), [2], [1]), r"\[ctc_loss\].*2 axes"),
        (lambda: losses.ctc_loss(SCORES, mx.array([[1]]), [2], [1], 3), r"\[ctc_loss\].*blank"),
        (lambda: losses.multi_margin_loss(SCORES[0], mx.array([1.0])), "integers, got float32"),
        (lambda: losses.multi_margin_loss(SCORES[0], mx.array([1]), weight=SCORES), "each class"),
        (lambda: losses.categorical_cross_entropy(mx.eye(3), mx.arange(3)), "one shape"),
        (lambda: losses.categorical_cross_entropy(SCORES, SCORES, 3), "an axis 3"),
        (lambda: losses.yolo_loss(SCORES, SCORES, mx.ones((1, 2))), r"\[yolo_loss\]"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@pytest.mark.parametrize(("dtype", "tolerance"), [(mx.float64, 1e-12), (mx.float32, 1e-4)])
def test_ctc_loss_of_long_targets(dtype, tolerance):
    labels = np.random.default_rng(0).integers(1, 5, (4, 21))
    lengths = [60, 47, 1, 0], [21, 9, 1, 0]
    x, exact = rounded(3 * point(60, 4, 5), dtype)
    expected = F.ctc_loss(exact.requires_grad_().log_softmax(2), torch.tensor(labels), *lengths)
    expected.backward()
    loss, gradient = mx.value_and_grad(
        lambda logits: losses.ctc_loss(nn.log_softmax(logits), mx.array(labels), *lengths)
    )(x)
    check(loss, expected.item(), tolerance)
    check(gradient, exact.grad, tolerance)


def test_second_derivatives_of_ctc_loss():
    gradient = mx.grad(lambda x: losses.ctc_loss(x, mx.array(LABELS), *LENGTHS))
    check_transforms(gradient, [log_probabilities(6, 3, 4)])
