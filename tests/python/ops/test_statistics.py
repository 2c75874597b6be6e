"""Order statistics and counting, against NumPy and plain loops."""

import collections
import itertools

import numpy as np
import pytest

import treadle.core as mx
from gradient_checks import point, points
from support import INTEGERS, check, sample, to_mx, to_numpy
from transform_checks import check_transforms, check_vmap


def whole(*shape, high=3):
    return sample(*shape, low=0, high=high).astype(np.int32)


@pytest.mark.parametrize("name", ["quantile", "nanquantile"])
@pytest.mark.parametrize("axis", [None, 0, -1, (2, 0), (-2,), ()])
@pytest.mark.parametrize("keepdims", [False, True])
def test_quantiles_over_any_axes(name, axis, keepdims):
    x = point(3, 4, 5)
    if axis != ():
        x[1, 2, 3] = np.nan
    for q in (0, 0.1, 1, [0.25, 0.9], np.array([[0.3], [0.7]])):
        each = getattr(np, name)(x, np.ravel(q), axis, keepdims=keepdims)
        expected = each.reshape(np.shape(q) + each.shape[1:])
        check(getattr(mx, name)(to_mx(x), q, axis, keepdims), expected, 1e-14, mx.float64)


@pytest.mark.parametrize(
    ("dtype", "result", "tolerance"),
    [
        (mx.float32, mx.float32, 2e-7),
        (mx.float16, mx.float16, 1e-3),
        (mx.bfloat16, mx.bfloat16, 8e-3),
        (mx.uint8, mx.float32, 2e-7),
    ],
)
def test_dtypes_of_quantiles(dtype, result, tolerance):
    x = mx.array(sample(3, 41, low=0, high=200)).astype(dtype)
    expected = np.quantile(to_numpy(x).astype(np.float64), [0.13, 0.77], 1)
    check(mx.quantile(x, [0.13, 0.77], 1), expected, tolerance, result)


def test_quantiles_at_the_edges():
    x = mx.array([-mx.inf, 1, 2, mx.inf])
    check(mx.quantile(x, [0, 0.2, 0.5, 0.8, 1]), [-np.inf, -np.inf, 1.5, np.inf, np.inf])
    check(mx.quantile(x, mx.array([-0.1, 0.5, mx.nan])), [np.nan, 1.5, np.nan])
    check(mx.nanquantile(mx.full(3, mx.nan), 0.5), np.nan)
    check(mx.quantile(mx.array(4.0), 0.3), 4)
    check(mx.quantile(mx.zeros((0, 3)), 0.5, 1), np.zeros(0))


@pytest.mark.parametrize("function", [mx.quantile, mx.nanquantile])
def test_transforms_of_quantiles(function):
    check_transforms(lambda x, q: function(x, q, 0), [point(6, 2), np.array([0.13, 0.77])])


def test_a_skipped_nan_has_no_gradient():
    gradient = mx.grad(lambda x: mx.nanquantile(x, 0.75))(mx.array([3, mx.nan, 1]))
    check(gradient, [0.75, 0, 0.25])


@pytest.mark.parametrize("dtype", [np.int8, np.bool_, np.float16, np.float64])
@pytest.mark.parametrize("axis", [0, -1])
def test_mode(dtype, axis):
    def place_of_mode(lane):
        counts = collections.Counter(lane)
        return np.flatnonzero(lane == min(counts, key=lambda value: (-counts[value], value)))[-1]

    x = whole(6, 7).astype(dtype)
    places = np.expand_dims(np.apply_along_axis(place_of_mode, axis, x), axis)
    values, found = mx.mode(to_mx(x), axis, keepdims=True)
    check(found, places, dtype=mx.int64)
    check(values, np.take_along_axis(x, places, axis), dtype=to_mx(x).dtype)
    check(mx.mode(to_mx(x), axis)[1], places.squeeze(axis))


def test_transforms_of_mode():
    check(mx.grad(lambda x: mx.mode(x)[0])(mx.array([2.0, 1, 2, 3])), [0, 0, 1, 0])
    check_transforms(lambda x: mx.mode(x)[0], points((2, 4)))


@pytest.mark.parametrize("dtype", INTEGERS)
def test_bincount(dtype):
    x, weights = whole(50, high=128).astype(dtype), point(50)
    check(mx.bincount(mx.array(x)), np.bincount(x.astype(int)), dtype=mx.int64)
    expected = np.bincount(x.astype(int), weights, 300)
    check(mx.bincount(mx.array(x), to_mx(weights), 300), expected, 1e-15, mx.float64)
    check(mx.bincount(mx.array(x[:0]), minlength=2), [0, 0])


def test_narrow_weights_are_summed_as_sum_does():
    x = mx.zeros(3000, mx.int32)
    for dtype in (mx.bool_, mx.uint8, mx.float16):
        weights = mx.ones(3000, dtype)
        check(mx.bincount(x, weights), [3000], dtype=weights.sum().dtype)


def test_transforms_of_bincount():
    x = whole(2, 7)
    check_transforms(lambda weights: mx.bincount(mx.array(x[0]), weights), points((7,)))
    check_vmap(lambda numbers: mx.bincount(numbers, length=4), [x])
    with pytest.raises(IndexError, match="bincount"):
        mx.eval(mx.bincount(mx.array([4]), length=4))


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int32])
@pytest.mark.parametrize("limits", [None, (-30, 45.5)])
def test_histogram(dtype, limits):
    x = (50 * point(20, 30)).astype(dtype)
    counts, edges = mx.histogram(to_mx(x), 7, limits)
    expected_counts, expected_edges = np.histogram(x, 7, limits)
    check(counts, expected_counts, dtype=mx.int64)
    check(edges, expected_edges, 1e-5, mx.float64 if dtype == np.float64 else mx.float32)


@pytest.mark.parametrize("dtype", [mx.float16, mx.float32, mx.float64, mx.int32])
def test_an_integer_on_an_edge_counts_in_the_bin_that_it_starts(dtype):
    for bins in range(1, 120):
        check(mx.histogram(mx.arange(bins).astype(dtype), bins, (0, bins))[0], np.ones(bins))


def test_histograms_at_the_edges():
    for x in (np.zeros(0), np.full(3, 2.0), np.array([0, 4e37, 9e37, 2e38], np.float32)):
        for actual, expected in zip(mx.histogram(to_mx(x), 7), np.histogram(x, 7), strict=True):
            check(actual, expected, 1e-6)
    check(mx.histogram(mx.array([mx.nan, -mx.inf, 0, 1, 2, 3]), 2, (0, 2))[0], [1, 2])
    check_vmap(lambda x: mx.histogram(x, 3, (-1, 1))[0], points((2, 9)))


@pytest.mark.parametrize("side", ["left", "right"])
def test_searchsorted_along_an_axis(side):
    lanes, values = np.sort(whole(3, 9, high=6)).astype(np.float32), whole(3, 5, high=8) - 1.0
    lanes[1, -2:] = values[1, 0] = np.nan
    expected = np.array([np.searchsorted(*pair, side) for pair in zip(lanes, values, strict=True)])
    check(mx.searchsorted(to_mx(lanes), to_mx(values), side, -1), expected, dtype=mx.uint32)
    check(mx.searchsorted(to_mx(lanes.T), to_mx(values.T), side, 0), expected.T)
    check_vmap(lambda a, b: mx.searchsorted(a, b, side, axis=0), [lanes, values])


@pytest.mark.parametrize("axis", [0, 1, -1])
def test_unique_along_an_axis(axis):
    x = np.moveaxis(whole(12, 1, 2), 0, axis)
    flags = {"return_index": True, "return_inverse": True, "return_counts": True}
    results = mx.unique(mx.array(x), axis=axis, **flags)
    expected = np.unique(x, axis=axis, **flags)
    plain = mx.unique(mx.array(x), **flags)
    for result, wanted, like in zip(results, expected, plain, strict=True):
        check(result, wanted, dtype=like.dtype)


def test_unique_consecutive():
    x = whole(4, 5, high=2)
    runs = [(value, len(list(run))) for value, run in itertools.groupby(x.flat)]
    values, inverse, counts = mx.unique_consecutive(mx.array(x), True, True)
    assert list(zip(values.tolist(), counts.tolist(), strict=True)) == runs
    check(inverse, np.repeat(range(len(runs)), counts.tolist()).reshape(x.shape))
    check(mx.unique_consecutive(mx.array([[1, 1, 1], [2, 2, 3]]), axis=1), [[1, 1], [2, 3]])
    check(mx.unique_consecutive(mx.zeros(0)), np.zeros(0))
    check(mx.grad(lambda a: mx.unique_consecutive(a).sum())(mx.array([5.0, 5, 1])), [1, 0, 1])


X = mx.ones((2, 3))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: mx.quantile(X, [0.5, 50]), r"\[quantile\].*\[0, 1\], got 50"),
        (lambda: mx.nanquantile(X, 0.5, 2), r"\[nanquantile\].*axis 2 in shape \(2, 3\)"),
        (lambda: mx.quantile(X, 0.5, (1, -1)), r"\[quantile\] axis -1 is given twice"),
        (lambda: mx.quantile(X[:0], 0.5), r"\[quantile\].*empty"),
        (lambda: mx.quantile(X * 1j, 0.5), r"\[quantile\].*complex64"),
        (lambda: mx.mode(X, -3), r"\[mode\].*axis -3"),
        (lambda: mx.bincount(mx.array([1, -2])), r"\[bincount\].*got -2"),
        (lambda: mx.bincount(X), r"\[bincount\].*float32"),
        (lambda: mx.bincount(mx.array([1]), minlength=-1), r"\[bincount\].*got -1"),
        (lambda: mx.bincount(mx.array([1]), X), r"\[bincount\].*weights"),
        (lambda: mx.histogram(X, 0), r"\[histogram\].*0 bins"),
        (lambda: mx.histogram(X * mx.nan), r"\[histogram\].*finite range"),
        (lambda: mx.histogram(X * 1j), r"\[histogram\].*complex64"),
        (lambda: mx.searchsorted(X, X[:1], axis=1), r"\(2, 3\) and \(1, 3\)"),
        (lambda: mx.unique(X, 2, axis=0), r"\[unique\].*size or an axis"),
        (lambda: mx.unique_consecutive(X, axis=2), r"\[unique_consecutive\].*axis 2"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(ValueError, match=message):
        call()
