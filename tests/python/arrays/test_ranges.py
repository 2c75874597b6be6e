"""Derivatives, norms and losses in half precision, at singular points and far from one."""

import math

import numpy as np
import pytest

import treadle.core as mx
from general_ops import OPS, draw
from support import check, each_named, labelled, sample, to_numpy
from treadle import nn
from treadle.nn import losses

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

INF = math.inf
HALVES = [mx.float16, mx.bfloat16]
UNARY = [
    "square", "sqrt", "rsqrt", "exp", "expm1", "log", "log2", "log10", "log1p", "sigmoid", "erf",
    "erfinv", "sin", "cos", "tan", "arcsin", "arccos", "arctan", "sinh", "cosh", "tanh", "arcsinh",
    "arccosh", "arctanh", "reciprocal",
]  # fmt: skip
BINARY = ["multiply", "divide", "power", "logaddexp", "arctan2"]
ACTIVATIONS = [
    "silu", "gelu_approx", "gelu_fast_approx", "mish", "softplus", "log_sigmoid", "softsign", "elu",
    "selu", "celu", "hardswish",
]  # fmt: skip


def slopes(function, *inputs):
    numbers = tuple(range(len(inputs)))
    found = mx.grad(lambda *xs: function(*xs).sum(), numbers)(*inputs)
    return list(found) if len(inputs) > 1 else [found]


def doubles(array):
    return to_numpy(array).astype(np.float64)


def widened(arrays):
    return [x.astype(mx.float64) for x in arrays]


def whole_range(dtype, seed):
    """Every magnitude of the dtype, and more of those near one."""
    rng, limits = np.random.default_rng(seed), mx.finfo(dtype)
    top = math.log2(limits.max) - 0.01
    exponents = rng.permutation([*rng.uniform(2 - top, top, 300), *rng.uniform(-4, 5, 700)])
    return mx.array(rng.choice([-1, 1], 1000) * 2**exponents, mx.float64).astype(dtype)


def check_slopes(function, inputs, ulps, floor=0.0):
    """Against float64, wherever the dtype holds the value and the slope."""
    limits = mx.finfo(inputs[0].dtype)
    value = np.abs(doubles(function(*widened(inputs))))
    tiny = max(4 / limits.max, floor)
    pairs = zip(slopes(function, *inputs), slopes(function, *widened(inputs)), strict=True)
    for found, wanted in pairs:
        expected = doubles(wanted)
        counts = (value < limits.max) & (np.abs(expected) < limits.max / 2)
        assert counts.sum() > 50
        np.testing.assert_allclose(
            doubles(found)[counts], expected[counts], ulps * limits.eps, tiny
        )


@pytest.mark.parametrize("dtype", HALVES)
@pytest.mark.parametrize("name", UNARY + BINARY)
def test_a_half_precision_slope_is_rounded_once(name, dtype):
    inputs = [whole_range(dtype, seed) for seed in range(1 + (name in BINARY))]
    if name == "power":
        inputs = [mx.abs(inputs[0]) ** 0.1, mx.clip(inputs[1], -6, 6)]
    check_slopes(getattr(mx, name), inputs, 1, 1e-12 if name in ("tanh", "sigmoid") else 0)


@pytest.mark.parametrize(
    "name", ["arcsinh", "arccosh", "arctan", "arctan2", "sqrt", "log", "rsqrt"]
)
def test_a_float32_slope_holds_over_the_whole_range(name):
    inputs = [whole_range(mx.float32, seed) for seed in range(1 + (name in BINARY))]
    check_slopes(getattr(mx, name), inputs, 200)


@pytest.mark.parametrize("dtype", [*HALVES, mx.float32])
@pytest.mark.parametrize("name", ACTIVATIONS)
def test_an_activation_has_its_slope_over_the_whole_range(name, dtype):
    check_slopes(getattr(nn, name), [whole_range(dtype, 0)], 2, 1e-5)


@pytest.mark.parametrize("dtype", HALVES)
@pytest.mark.parametrize(
    "op",
    labelled((op.name, op) for op in OPS if "f" in op.kinds and op.result("float64") == "float64"),
)
def test_every_half_precision_gradient_is_close_to_that_of_float64(op, dtype):
    rng = op.generator()
    shape = max(op.shapes, key=math.prod)
    inputs = [draw(rng, shape, "float32", op.bounds).astype(dtype) for _ in range(op.arity)]
    if op.name == "topk":  # It may take any of equal values, so each row gets distinct ones.
        ranks = mx.argsort(mx.argsort(inputs[0])).astype(mx.uint16)
        inputs = [(mx.array(1, dtype).view(mx.uint16) + ranks).view(dtype)]
    seeds = [draw(rng, y.shape, "float32").astype(dtype) for y in op.run(*inputs)]
    found = mx.vjp(op.run, inputs, seeds)[1]
    for actual, wanted in zip(
        found, mx.vjp(op.run, widened(inputs), widened(seeds))[1], strict=True
    ):
        expected = doubles(wanted)
        counts = np.abs(expected) < mx.finfo(dtype).max
        scale = np.abs(expected[counts]).mean() if counts.any() else 0
        tolerance = 8 * mx.finfo(dtype).eps
        np.testing.assert_allclose(
            doubles(actual)[counts], expected[counts], tolerance, max(tolerance * scale, 2**-25)
        )


def test_a_half_precision_value_with_many_uses_gets_their_whole_gradient():
    slope = mx.grad(lambda w: sum((w * 1).astype(mx.float32) for _ in range(1024)))
    check(slope(mx.array(1, mx.bfloat16)), 1024, dtype=mx.bfloat16)


def test_a_saturated_softmax_keeps_its_slope_in_half_precision():
    x = mx.array([8.0, 0.0])
    check(slopes(lambda x: mx.softmax(x)[0] * 1e3, x.astype(mx.bfloat16))[0], [0.335, -0.335], 0.01)


@pytest.mark.parametrize(
    ("function", "point", "expected"),
    labelled(
        [
            ("logaddexp", lambda x: mx.logaddexp(x[0], x[1]), [-INF, -INF], [0.5, 0.5]),
            ("logaddexp", lambda x: mx.logaddexp(x[0], x[1]), [INF, INF], [0.5, 0.5]),
            ("logaddexp", lambda x: mx.logaddexp(x[0], x[1]), [-INF, -3e38], [0, 1]),
            ("logsumexp", mx.logsumexp, [INF, 0, INF], [0.5, 0, 0.5]),
            (
                "logsumexp",
                lambda x: mx.logaddexp(mx.logsumexp(x[:2]), x[2]),
                [-INF, -INF, 1],
                [0, 0, 1],
            ),
            (
                "logcumsumexp",
                lambda x: mx.logcumsumexp(x)[2:],
                [-INF, -INF, 0, 0],
                [0, 0, 1.5, 0.5],
            ),
            ("logcumsumexp", lambda x: mx.logcumsumexp(x)[1], [-1e30, -1e30], [0.5, 0.5]),
            (
                "logcumsumexp",
                lambda x: mx.logcumsumexp(x) * mx.array([1, mx.nan, 1]),
                [0, 0, 0],
                [np.nan, np.nan, 1 / 3],
            ),
            ("arctan2", lambda x: mx.arctan2(x[0], x[1]), [0, 0], [0, 0]),
            ("arctan2", lambda x: mx.arctan2(x[0], x[1]), [1, INF], [0, 0]),
            ("arcsinh", mx.arcsinh, [INF, -INF], [0, 0]),
            ("power", lambda x: x[0] ** x[1], [INF, -1], [0, 0]),
            ("std", mx.std, [3, 3, 3], [0, 0, 0]),
            ("std", mx.std, [-1e30, 1e30], [-0.5, 0.5]),
            ("std", mx.std, [-1e-30, 1e-30], [-0.5, 0.5]),
            ("softplus", nn.softplus, [INF, -INF], [1, 0]),
            ("huber", lambda x: losses.huber_loss(x, mx.zeros(2)), [INF, -3e38], [1, -1]),
        ]
    ),
)
def test_the_slope_at_a_singular_point(function, point, expected):
    x = mx.array(point, mx.float32)
    check(slopes(function, x)[0], expected, 1e-6)


@pytest.mark.parametrize("reverse", [False, True])
def test_logcumsumexp_has_the_curvature_of_its_definition(reverse):
    x, v = (mx.array(sample(6, seed=seed), mx.float64) for seed in range(2))

    def curvature(scan):
        slope = mx.grad(lambda y: mx.square(scan(y) - scan(x)).sum())
        return mx.grad(lambda y: (slope(y) * v).sum())(x), mx.jvp(slope, [x], [v])[1][0]

    expected = curvature(lambda y: mx.log(mx.cumsum(mx.exp(y), reverse=reverse)))
    for found in curvature(lambda y: mx.logcumsumexp(y, reverse=reverse)):
        check(found, to_numpy(expected[0]), 1e-10)


@pytest.mark.parametrize("order", [None, 0.5, 1, 2, 3, 40, 300, -1, -2.5, -40, INF, -INF])
@pytest.mark.parametrize(
    ("dtype", "exponents"),
    [
        (mx.float32, [-120, -70, 0, 70, 120]),
        (mx.float64, [-1000, 0, 1000]),
        (mx.float16, [-12, 11]),
    ],
)
def test_a_norm_scales_with_its_vector(order, dtype, exponents):
    data = np.array([0.5, -1.25, 1.5, 0.75])
    norm = mx.value_and_grad(lambda x: mx.linalg.norm(x, order))
    length, slope = np.linalg.norm(data, order), doubles(norm(mx.array(data, mx.float64))[1])
    tolerance = 400 * mx.finfo(dtype).eps if dtype != mx.float16 else 2e-3
    for exponent in exponents:
        found = norm(mx.array(data * 2.0**exponent, mx.float64).astype(dtype))
        assert found[0].item() * 2.0**-exponent == pytest.approx(length, rel=tolerance)
        check(found[1], slope, tolerance)


@pytest.mark.parametrize("order", [None, 0.5, 1, 3, -2])
def test_a_norm_has_a_finite_slope_at_zeros(order):
    x = mx.array([[0.0, 0.0], [0.0, 2.0], [INF, 1.0]])
    check(mx.linalg.norm(x, order, 1), np.linalg.norm(to_numpy(x), order, 1), 1e-6)
    slope = slopes(lambda x: mx.linalg.norm(x, order, 1), x[:2])[0]
    check(slope, [[0, 0], [0, order is None or order > 0]], 1e-6)


@pytest.mark.parametrize("scale", [2.0**-100, 2.0**100])
@each_named(
    "function",
    rms=lambda x: mx.fast.rms_norm(x, None, 0),
    layer=lambda x: mx.fast.layer_norm(x, None, None, 0),
    std=lambda x: x / mx.std(x, -1, keepdims=True),
    cosine=lambda x: losses.cosine_similarity_loss(x, mx.ones((3, 40)), eps=0),
)
def test_normalizing_ignores_the_scale(function, scale):
    x = mx.array(sample(3, 40))
    check(function(x * scale), to_numpy(function(x)), 1e-5)


MASKED, PROBABILITIES = mx.array([[0.0, -INF, 0.0]]), mx.array([[0.5, 0.0, 0.5]])


@pytest.mark.parametrize(
    ("loss", "arguments", "expected"),
    labelled(
        [
            ("kl", losses.kl_div_loss, [MASKED - math.log(2), mx.log(PROBABILITIES)], [0]),
            ("cross entropy", losses.cross_entropy, [MASKED, PROBABILITIES], [math.log(2)]),
            (
                "weight",
                lambda x: losses.cross_entropy(x, mx.array([1]), mx.zeros(1)),
                [MASKED],
                [0],
            ),
            (
                "binary",
                lambda x: losses.binary_cross_entropy(x, mx.array([1, 0])),
                [mx.array([INF, -INF])],
                0,
            ),
            (
                "binary",
                lambda x: losses.binary_cross_entropy(x, mx.array([1, 0]), with_logits=False),
                [mx.array([1.0, 0.0])],
                0,
            ),
            ("cosine", losses.cosine_similarity_loss, [mx.zeros((1, 3)), mx.ones((1, 3))], [0]),
            ("cosine", losses.cosine_similarity_loss, [mx.zeros((1, 3)), mx.zeros((1, 3))], [0]),
            ("triplet", lambda *x: losses.triplet_loss(*x, eps=0), [mx.ones((1, 3))] * 3, [1]),
            ("triplet", lambda *x: losses.triplet_loss(*x, p=0.5), [mx.ones((1, 3))] * 3, [1]),
            ("triplet", losses.triplet_loss, [mx.array([[x]]) for x in (0.0, 3e30, 1e30)], [2e30]),
            (
                "gaussian",
                losses.gaussian_nll_loss,
                [mx.array([x]) for x in (0.0, 1e25, 1e30)],
                5e19,
            ),
            ("log cosh", losses.log_cosh_loss, [mx.array([1e-5]), mx.zeros(1)], [5e-11]),
            (
                "binary",
                lambda x: losses.binary_cross_entropy(x, mx.ones(1)),
                [mx.array([20.0])],
                math.exp(-20),
            ),
        ]
    ),
)
def test_a_loss_at_a_singular_point(loss, arguments, expected):
    np.testing.assert_allclose(to_numpy(loss(*arguments)), expected, 1e-5)
    assert mx.isfinite(slopes(loss, *arguments)[0]).all().item()
