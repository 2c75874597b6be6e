"""Losses, against their definitions in float64."""

import numpy as np
import pytest

import treadle.core as mx
from treadle.nn import losses

RNG = np.random.default_rng(0)
A, B, C = RNG.normal(size=(3, 4, 5))
UNIT = RNG.uniform(0.05, 0.95, size=(4, 5))
SHARES = UNIT / UNIT.sum(1, keepdims=True)
SIGNS = np.sign(C)
CLASSES = np.array([4, 0, 2, 2])
ONE_HOT = np.eye(5)[CLASSES]
WEIGHTS = np.array([1.0, 2.0, 0.0, 0.5])


def cross_entropy(x, shares):
    return -(shares * np.log(np.exp(x) / np.exp(x).sum(1, keepdims=True))).sum(1)


def binary(p, target):
    return -target * np.log(p) - (1 - target) * np.log(1 - p)


def distance(v, p):
    return ((abs(v) ** p).sum(1) + 1e-6) ** (1 / p)


def case(name, first, others, definition, **options):
    """`definition` is a function of the first argument."""
    return getattr(losses, name), first, others, options, definition


CASES = [
    case("cross_entropy", A, [CLASSES], lambda x: cross_entropy(x, ONE_HOT)),
    case("cross_entropy", A, [SHARES], lambda x: cross_entropy(x, SHARES)),
    case("cross_entropy", A.T, [CLASSES], lambda x: cross_entropy(x.T, ONE_HOT), axis=0),
    case("cross_entropy", A.T, [SHARES.T], lambda x: cross_entropy(x.T, SHARES), axis=0),
    case(
        "cross_entropy",
        A,
        [CLASSES, WEIGHTS],
        lambda x: WEIGHTS * cross_entropy(x, 0.8 * ONE_HOT + 0.04),
        label_smoothing=0.2,
    ),
    case(
        "cross_entropy",
        A,
        [SHARES, WEIGHTS],
        lambda x: WEIGHTS * cross_entropy(x, 0.8 * SHARES + 0.04),
        label_smoothing=0.2,
    ),
    case("binary_cross_entropy", A, [UNIT], lambda x: binary(1 / (1 + np.exp(-x)), UNIT)),
    case(
        "binary_cross_entropy",
        UNIT,
        [ONE_HOT, SHARES],
        lambda x: SHARES * binary(x, ONE_HOT),
        with_logits=False,
    ),
    case("nll_loss", A, [CLASSES], lambda x: -(x * ONE_HOT).sum(1)),
    case("nll_loss", A.T, [CLASSES], lambda x: -(x.T * ONE_HOT).sum(1), axis=0),
    case("kl_div_loss", A, [np.log(SHARES)], lambda x: (SHARES * (np.log(SHARES) - x)).sum(1)),
    case("hinge_loss", A, [SIGNS], lambda x: (1 - x * SIGNS).clip(0)),
    case("l1_loss", A, [B], lambda x: abs(x - B)),
    case("mse_loss", A, [B], lambda x: (x - B) ** 2),
    case("smooth_l1_loss", A, [B], lambda x: abs(x - B), beta=0.0),
    case(
        "smooth_l1_loss",
        A,
        [B],
        lambda x: np.where(abs(x - B) < 0.5, (x - B) ** 2, abs(x - B) - 0.25),
        beta=0.5,
    ),
    case(
        "huber_loss",
        A,
        [B],
        lambda x: np.where(abs(x - B) < 2, (x - B) ** 2 / 2, 2 * abs(x - B) - 2),
        delta=2.0,
    ),
    case("log_cosh_loss", A, [B], lambda x: np.log(np.cosh(x - B))),
    case("gaussian_nll_loss", A, [B, UNIT], lambda x: (np.log(UNIT) + (x - B) ** 2 / UNIT) / 2),
    case(
        "gaussian_nll_loss",
        A,
        [B, UNIT],
        lambda x: -np.log(np.exp(-((x - B) ** 2) / 2) / np.sqrt(2 * np.pi)),
        full=True,
        eps=1.0,
    ),
    case(
        "cosine_similarity_loss",
        A,
        [B],
        lambda x: (x * B).sum(1) / np.sqrt((x * x).sum(1) * (B * B).sum(1)),
    ),
    case("margin_ranking_loss", A, [B, SIGNS], lambda x: (1 - SIGNS * (x - B)).clip(0), margin=1),
    case(
        "triplet_loss", A, [B, C], lambda x: (1 + distance(x - B, 2) - distance(x - C, 2)).clip(0)
    ),
    case(
        "triplet_loss",
        A,
        [B, C],
        lambda x: (0.5 + distance(x - B, 3) - distance(x - C, 3)).clip(0),
        p=3,
        margin=0.5,
    ),
]
each_loss = pytest.mark.parametrize(("loss", "first", "others", "options", "definition"), CASES)


def convert(values, dtype=mx.float64):
    return [mx.array(v, dtype if v.dtype.kind == "f" else mx.int32) for v in values]


@each_loss
def test_values_and_reductions(loss, first, others, options, definition):
    expected = definition(first)
    for reduction, reduced in [
        ("none", expected),
        ("sum", expected.sum()),
        ("mean", expected.mean()),
    ]:
        result = np.array(loss(*convert([first, *others]), **options, reduction=reduction))
        np.testing.assert_allclose(result, reduced, rtol=1e-12, atol=1e-14, strict=True)


@each_loss
@pytest.mark.parametrize(
    ("dtype", "rtol"), [(mx.float32, 1e-6), (mx.bfloat16, 2**-6)], ids=["float32", "bfloat16"]
)
def test_lower_precision_keeps_its_dtype(loss, first, others, options, definition, dtype, rtol):
    result = loss(*convert([first, *others], dtype), **options, reduction="sum")
    assert result.dtype == dtype
    expected = definition(first)
    assert result.item() == pytest.approx(expected.sum(), abs=rtol * abs(expected).sum())


@each_loss
def test_gradients_match_finite_differences(loss, first, others, options, definition):
    direction = np.random.default_rng(1).normal(size=first.shape)
    gradient = mx.grad(lambda *args: loss(*args, **options, reduction="sum"))
    slope = (np.array(gradient(*convert([first, *others]))) * direction).sum()
    difference = definition(first + 1e-6 * direction) - definition(first - 1e-6 * direction)
    assert slope == pytest.approx(difference.sum() / 2e-6, rel=1e-6)


def test_extreme_inputs_stay_finite():
    zero = mx.array([0])
    assert losses.cross_entropy(mx.array([[0.0, -mx.inf]]), zero).item() == 0
    assert losses.cross_entropy(mx.array([[1e30, 1e30]]), zero).item() == pytest.approx(np.log(2))
    assert losses.log_cosh_loss(mx.array([1e4]), zero).item() == pytest.approx(1e4 - np.log(2))
    assert losses.binary_cross_entropy(mx.array([1e4]), zero).item() == 1e4
    assert losses.cosine_similarity_loss(mx.zeros((1, 2)), mx.ones((1, 2))).item() == 0


def test_certain_probabilities_have_a_bounded_loss_and_a_finite_gradient():
    targets = mx.array([0, 1, 0, 1])
    total = lambda p: losses.binary_cross_entropy(p, targets, with_logits=False, reduction="sum")
    value, gradient = mx.value_and_grad(total)(mx.array([0.0, 0.0, 1.0, 1.0]))
    assert value.item() == 200
    assert gradient.tolist() == [1, 0, 0, -1]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x, ids: losses.mse_loss(x, x[:1]), r"\[mse_loss\].*\(2, 3\) and \(1, 3\)"),
        (lambda x, ids: losses.l1_loss(x, x, "median"), "got 'median'"),
        (lambda x, ids: losses.smooth_l1_loss(x, x, -1), "beta must not be negative"),
        (lambda x, ids: losses.cross_entropy(x, ids[:1]), "class numbers of shape"),
        (lambda x, ids: losses.cross_entropy(x, x[:, 0]), "must be integers, got float32"),
        (lambda x, ids: losses.cross_entropy(x, ids, x), "weights and losses"),
        (lambda x, ids: losses.cross_entropy(x, ids, axis=2), "class axis 2"),
        (lambda x, ids: losses.cross_entropy(x, ids, label_smoothing=1), r"in \[0, 1\)"),
        (lambda x, ids: losses.nll_loss(x, ids[None]), "one axis fewer"),
        (lambda x, ids: losses.gaussian_nll_loss(x, x, x[0]), "inputs and variances"),
        (lambda x, ids: losses.triplet_loss(x, x, x, p=0), "p must be positive"),
    ],
)
def test_bad_arguments(call, message):
    with pytest.raises(ValueError, match=message):
        call(mx.zeros((2, 3)), mx.array([0, 1]))


@pytest.mark.parametrize("axis", [(0, 2), [-1, 0], (1,), None])
def test_a_loss_of_vectors_takes_several_axes(axis):
    x, y, z = np.random.default_rng(0).normal(size=(3, 2, 3, 4)).astype(np.float32)

    def total(terms):
        return terms.sum(axis and tuple(axis))

    def distance(a, b):
        return np.sqrt(total((a - b) ** 2) + 1e-6)

    expected = {
        losses.kl_div_loss: total(np.exp(y) * (y - x)),
        losses.cosine_similarity_loss: total(x * y) / np.sqrt(total(x * x) * total(y * y)),
        losses.triplet_loss: np.maximum(distance(x, y) - distance(x, z) + 1, 0),
    }
    for loss, values in expected.items():
        arrays = (x, y, z) if loss is losses.triplet_loss else (x, y)
        result = loss(*map(mx.array, arrays), axis=axis)
        np.testing.assert_allclose(result, values, rtol=1e-5, atol=1e-6, strict=True)
