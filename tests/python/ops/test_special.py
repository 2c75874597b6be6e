"""Special functions, against Python's `math`, NumPy and closed forms."""

import io
import math

import numpy as np
import pytest

import treadle.core as mx
from gradient_checks import check_second_derivatives, point, points
from support import INTEGERS, check, labelled, to_mx, to_numpy
from transform_checks import check_transforms, check_vmap

INF, NAN = math.inf, math.nan
PRECISIONS = [(mx.float64, 1e-13), (mx.float32, 1.2e-7), (mx.float16, 1e-3), (mx.bfloat16, 8e-3)]
EDGES = np.array([0.0, -0.0, 1, -1, 2.5, -2.5, 1e-310, 1e-200, 1e200, INF, -INF, NAN])


def doubles(values):
    return mx.array(values, mx.float64)


def zeta_sum(order, x):
    """Polygamma's defining series, with the first terms of Euler and Maclaurin for its tail."""
    terms = 4000
    head = math.fsum((x + j) ** -(order + 1) for j in range(terms))
    w = x + terms
    tail = w**-order / order + w ** -(order + 1) / 2 + (order + 1) * w ** -(order + 2) / 12
    return (-1) ** (order + 1) * math.factorial(order) * (head + tail)


def digamma(x):
    w = x + 4000
    return math.log(w) - 0.5 / w - 1 / (12 * w * w) - math.fsum(1 / (x + j) for j in range(4000))


def multigammaln(x):
    return 1.5 * math.log(math.pi) + sum(math.lgamma(x - j / 2) for j in range(3))


# The function, its reference, and an interval without poles.
UNARY = {
    "lgamma": (mx.lgamma, math.lgamma, (0.1, 30)),
    "lgamma below zero": (mx.lgamma, math.lgamma, (-3.9, -3.1)),
    "digamma": (mx.digamma, digamma, (0.1, 30)),
    "digamma below zero": (mx.digamma, digamma, (-3.9, -3.1)),
    "trigamma": (lambda x: mx.polygamma(1, x), lambda x: zeta_sum(1, x), (0.2, 30)),
    "polygamma below zero": (lambda x: mx.polygamma(2, x), lambda x: zeta_sum(2, x), (-1.8, -1.2)),
    "multigammaln": (lambda x: mx.multigammaln(x, 3), multigammaln, (1.2, 30)),
    "erfc": (mx.erfc, math.erfc, (-4, 4)),
    "i0": (mx.i0, np.i0, (-9, 9)),
}
each_unary = pytest.mark.parametrize(
    ("function", "reference", "interval"), labelled((name, *row) for name, row in UNARY.items())
)


@each_unary
@pytest.mark.parametrize(("dtype", "tolerance"), PRECISIONS)
def test_values(function, reference, interval, dtype, tolerance):
    x = doubles(np.linspace(*interval, 23)).astype(dtype)
    check(function(x), [reference(value) for value in x.tolist()], tolerance, dtype)


@each_unary
def test_transforms(function, reference, interval):
    inputs = [point(4, low=interval[0], high=interval[1])]
    check_transforms(function, inputs)
    check_second_derivatives(function, inputs)
    check_transforms(mx.vmap(function), inputs)
    check_vmap(mx.grad(function), inputs)


@each_unary
def test_integers_give_float32_and_complex_numbers_are_refused(function, reference, interval):
    check(function(mx.array([2, 5])), [reference(2.0), reference(5.0)], 1.2e-7, mx.float32)
    check(function(mx.zeros((0, 2))), np.zeros((0, 2)))
    with pytest.raises(ValueError, match="must be real, got complex64"):
        function(mx.array(1j))


def test_poles_and_limits():
    x = doubles([0.0, -1, -7, INF, NAN])
    check(mx.lgamma(x), [INF, INF, INF, INF, NAN])
    check(mx.lgamma(doubles([1, 2, -INF])), [0, 0, INF])
    check(mx.digamma(x), [-INF, NAN, NAN, INF, NAN])
    check(mx.polygamma(1, x), [INF, INF, INF, 0, NAN])
    check(mx.erfc(doubles([0, INF, -INF, 40, NAN])), [1, 0, 2, 0, NAN])
    check(mx.i0(doubles([0, INF, -INF, 720, NAN])), [1, INF, INF, INF, NAN])
    check(mx.digamma(doubles(1)), -np.euler_gamma, 1e-14)
    check(mx.polygamma(0, doubles(1)), -np.euler_gamma, 1e-14)
    check(mx.polygamma(3, doubles(1)), np.pi**4 / 15, 1e-14)


@pytest.mark.parametrize(
    ("function", "reference", "values"),
    [
        (mx.erfc, math.erfc, [2.1, 5, 12, 26]),
        (mx.i0, np.i0, [19.9, 20.1, -100, 700]),
        (mx.lgamma, math.lgamma, [1e-300, 1e-8, 171.5, 1e15, 1e300, -1e6 - 0.5]),
    ],
)
def test_tails_keep_their_relative_precision(function, reference, values):
    np.testing.assert_allclose(function(doubles(values)), list(map(reference, values)), rtol=1e-13)


def test_the_graph_of_a_vmap_does_not_grow_with_the_batch():
    def graph_size(batch):
        text = io.StringIO()
        mx.export_to_dot(text, mx.grad(lambda x: mx.vmap(mx.lgamma)(x).sum())(mx.ones(batch)))
        return text.getvalue().count("->")

    assert graph_size(2) == graph_size(9)


@pytest.mark.parametrize("name", ["hypot", "nextafter"])
@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.float16])
def test_pairs_of_edge_values(name, dtype):
    with np.errstate(all="ignore"):
        x = EDGES.astype(dtype)
        expected = getattr(np, name)(x[:, None], x)
    actual = to_numpy(getattr(mx, name)(to_mx(x[:, None]), to_mx(x)))
    assert actual.dtype == dtype
    ulps = np.finfo(dtype).eps if name == "hypot" else 0
    np.testing.assert_allclose(actual, expected, rtol=ulps)


def test_xlogy_is_zero_where_its_weight_is():
    x, y = np.array([[0.0], [2], [-1], [NAN]]), np.array([0, 0.5, -1, INF, NAN])
    with np.errstate(all="ignore"):
        expected = np.where((x == 0) & ~np.isnan(y), 0, x * np.log(y))
    check(mx.xlogy(to_mx(x), to_mx(y)), expected, 1e-15)
    check(mx.grad(mx.xlogy, 1)(mx.array(0.0), mx.array(0.0)), 0)
    check(mx.grad(mx.xlogy, 0)(mx.array(0.0), mx.array(2.0)), math.log(2), 1e-7)


def test_transforms_of_pairs():
    check_transforms(mx.hypot, points((2, 1), (3,)))
    check_transforms(mx.xlogy, [point(2, 1), point(3, low=0.2)])
    check_vmap(mx.nextafter, points((2, 3), (2, 1)))
    check(mx.grad(mx.nextafter)(mx.array(1.0), mx.array(2.0)), 0)


def test_a_number_takes_the_dtype_of_the_array_beside_it():
    half = mx.array(3, mx.float16)
    check(mx.hypot(half, 4.0), 5, dtype=mx.float16)
    check(mx.nextafter(1, half), 1 + 2**-10, dtype=mx.float16)
    check(mx.xlogy(doubles(2), 0.1), 2 * math.log(0.1), 1e-15, mx.float64)
    check(mx.hypot(3, 4), 5, dtype=mx.float32)
    check(mx.gcd(mx.array(12, mx.uint8), 18), 6, dtype=mx.uint8)


@pytest.mark.parametrize("name", ["gcd", "lcm"])
@pytest.mark.parametrize("dtype", INTEGERS)
def test_divisors_and_multiples(name, dtype):
    x = np.array([0, 1, 6, 10, 11, *([-4, -9] if dtype[0] == "i" else [])], dtype)
    actual = getattr(mx, name)(mx.array(x[:, None]), mx.array(x))
    check(actual, getattr(np, name)(x[:, None], x), dtype=getattr(mx, dtype))


def test_gcd_of_the_largest_integers():
    a, b = 7540113804746346429, 4660046610375530309  # Fibonacci's, which take the most steps.
    check(mx.gcd(mx.array([a, 2**62], mx.int64), mx.array([b, -(2**63)], mx.int64)), [1, 2**62])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: mx.polygamma(-1, mx.ones(2)), r"\[polygamma\].*got -1"),
        (lambda: mx.multigammaln(mx.ones(2), 0), "dimension must be positive, got 0"),
        (lambda: mx.gcd(mx.ones(2), 2), r"\[gcd\].*integers, got float32"),
        (lambda: mx.nextafter(1, 2), r"\[nextafter\].*floating, got int32"),
        (lambda: mx.vmap(mx.lcm)(mx.arange(2), mx.arange(2)), "Attempting to eval"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@pytest.mark.parametrize(
    ("function", "reference", "values"),
    [
        (mx.erfc, math.erfc, np.linspace(-6, 26, 4001)),
        (mx.lgamma, math.lgamma, np.linspace(-30.3, 30, 4001)),
        (mx.lgamma, math.lgamma, np.geomspace(1e-44, 1e35, 401)),
        (mx.lgamma, math.lgamma, -np.geomspace(1e-44, 0.9, 401)),
        (mx.digamma, digamma, np.linspace(-12.3, 14, 201)),
    ],
)
def test_whole_ranges_are_rounded_once(function, reference, values):
    x = values.astype(np.float32)
    x = x[x != np.floor(np.minimum(x, 0))]
    expected = np.array([reference(value) for value in x.tolist()])
    floor = 0 if function is mx.erfc else 1e-13
    np.testing.assert_allclose(function(doubles(x)), expected, rtol=1e-13, atol=floor)
    np.testing.assert_allclose(function(mx.array(x)), expected, rtol=6.1e-8, atol=floor + 1e-45)
    check(function(mx.array(x)[::-3]), to_numpy(function(mx.array(x)))[::-3])
