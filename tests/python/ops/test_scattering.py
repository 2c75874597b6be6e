"""Gathers and scatters beyond subscripts, against NumPy."""

import numpy as np
import pytest

import treadle.core as mx
from gradient_checks import point, points
from support import check, to_mx
from transform_checks import check_transforms

UFUNCS = {"sum": np.add, "prod": np.multiply, "amax": np.maximum, "amin": np.minimum}
each_dtype = pytest.mark.parametrize("dtype", [np.float64, np.float16, np.int32])


def whole(dtype, *shape):
    return np.round(2 * point(*shape)).astype(dtype)


@each_dtype
def test_masked_scatter(dtype):
    a, source = whole(dtype, 3, 2), whole(dtype, 4, 2)
    mask = np.array([True, False, True])
    actual = mx.masked_scatter(to_mx(a), mx.array(mask), to_mx(source))
    a[mask] = source[:2]
    check(actual, a, dtype=to_mx(a).dtype)


def test_transforms_of_masked_scatter():
    mask = mx.array([[True, False], [True, True]])
    check_transforms(lambda a, source: mx.masked_scatter(a, mask, source), points((2, 2), (4,)))


INDEX = np.array([[0, 2, 0], [-1, 3, 1]], np.int32)


@each_dtype
@pytest.mark.parametrize("reduce", UFUNCS)
def test_scatter_reduce(dtype, reduce):
    a, source = whole(dtype, 2, 4), whole(dtype, 2, 3)
    actual = mx.scatter_reduce(to_mx(a), 1, mx.array(INDEX), to_mx(source), reduce)
    UFUNCS[reduce].at(a, (np.arange(2)[:, None], INDEX), source)
    check(actual, a, dtype=to_mx(a).dtype)


@pytest.mark.parametrize("reduce", UFUNCS)
def test_transforms_of_scatter_reduce(reduce):
    function = lambda a, source: mx.scatter_reduce(a, -1, mx.array(INDEX), source, reduce)
    check_transforms(function, points((2, 4), (2, 3)))


CORNERS = [(0, 2), (1, 1), (1, 2)]  # The blocks overlap.
STARTS = [mx.array(starts) for starts in zip(*CORNERS, strict=True)]


@each_dtype
@pytest.mark.parametrize("reduce", [None, *UFUNCS])
def test_blocks(dtype, reduce):
    a, updates = whole(dtype, 3, 2, 5), whole(dtype, 3, 2, 1, 3)
    places = [np.s_[i : i + 2, :1, k : k + 3] for i, k in CORNERS]
    check(mx.gather_blocks(to_mx(a), STARTS, (0, 2), (2, 1, 3)), [a[place] for place in places])
    actual = mx.scatter_blocks(to_mx(a), STARTS, to_mx(updates), (0, 2), reduce)
    for place, update in zip(places, updates, strict=True):
        a[place] = UFUNCS[reduce](a[place], update) if reduce else update
    check(actual, a, dtype=to_mx(a).dtype)


@pytest.mark.parametrize("reduce", [None, *UFUNCS])
def test_transforms_of_blocks(reduce):
    def scatter_and_gather(a, updates):
        updated = mx.scatter_blocks(a, STARTS, updates, (0, 1), reduce)
        return [updated, mx.gather_blocks(updated, STARTS, (0, 1), (1, 2))]

    check_transforms(scatter_and_gather, points((3, 4), (3, 2, 2)))


def test_refusals():
    a = mx.ones((2, 4))
    with pytest.raises(ValueError, match=r"\[scatter_reduce\].*'amin'\], got 'mean'"):
        mx.scatter_reduce(a, 1, mx.array(INDEX), mx.ones((2, 3)), "mean")
    with pytest.raises(IndexError):
        mx.eval(mx.gather_blocks(a, [mx.array([3])], [1], (1, 2)))
