"""Batches of tiny products, and deep products with small results, against float64."""

import numpy as np
import pytest

import treadle.core as mx
from support import check, check_threads_change_nothing, sample, to_mx, to_numpy

each_dtype = pytest.mark.parametrize(
    ("dtype", "tolerance"), [(mx.float64, 1e-13), (mx.float32, 1e-5), (mx.bfloat16, 8e-3)]
)


def layouts(shape, dtype, seed=0):
    """The same values as float64, and as a row-major, a transposed and a strided array."""
    x = to_mx(sample(*shape, seed=seed, dtype=np.float64)).astype(dtype)
    transposed = mx.contiguous(x.swapaxes(-1, -2)).swapaxes(-1, -2)
    return to_numpy(x).astype(np.float64), [x, transposed, mx.repeat(x, 2, -1)[..., ::2]]


@each_dtype
@pytest.mark.parametrize(
    ("rows", "depth", "columns"),
    [(1, 2, 1), (1, 70, 1), (1, 9, 7), (3, 3, 3), (4, 4, 1), (5, 19, 2), (8, 8, 8), (17, 6, 35)],
)
def test_batches_of_tiny_products(rows, depth, columns, dtype, tolerance):
    a, lefts = layouts((2, 1, 301, rows, depth), dtype)
    b, rights = layouts((3, 301, depth, columns), dtype, seed=1)
    for left, right in zip(lefts, rights[1:] + rights[:1], strict=True):
        check(left @ right, a @ b, tolerance, dtype)
        check(left @ right, to_numpy(lefts[0] @ rights[0]))


@each_dtype
@pytest.mark.parametrize(("depth", "columns"), [(3, 3), (32, 2), (2, 15)])
def test_many_rows_times_one_tiny_matrix(depth, columns, dtype, tolerance):
    a, lefts = layouts((3, 2001, depth), dtype)
    b, rights = layouts((depth, columns), dtype, seed=1)
    for left, right in zip(lefts, rights, strict=True):
        check(left @ right, a @ b, tolerance, dtype)
        check(mx.addmm(right[0], left, right), a @ b + b[0], tolerance, dtype)


def test_tiny_products_take_an_addend_and_an_epilogue():
    a, b, c = (sample(40, 3, 3, seed=seed) for seed in range(3))
    check(mx.addmm(*to_mx([c[0], a, b]), 2, -3), 2 * a @ b - 3 * c[0], 1e-5)
    check(mx.addmm(mx.array(np.nan), *to_mx([a, b]), 2, 0), 2 * a @ b, 1e-5)
    check(mx.maximum(to_mx(a) @ to_mx(b), 0), np.maximum(a @ b, 0), 1e-5)


@pytest.mark.parametrize("rows", [1, 3])
def test_a_nan_stays_in_its_tiny_product(rows):
    a, b = sample(5000, rows, 3), sample(5000, 3, 3)
    a[7::11, 0, 1], b[::13, 2, 0] = np.nan, np.inf
    check(to_mx(a) @ to_mx(b), a @ b, 1e-5)
    check_threads_change_nothing(lambda: to_mx(a) @ to_mx(b))


@each_dtype
@pytest.mark.parametrize(
    ("batch", "rows", "depth", "columns"),
    [(1, 1, 600001, 1), (2, 3, 50003, 5), (1, 70, 6151, 67), (3, 1, 20011, 13)],
)
def test_deep_products(batch, rows, depth, columns, dtype, tolerance):
    a, lefts = layouts((batch, rows, depth), dtype)
    b, rights = layouts((batch, depth, columns), dtype, seed=1)
    scale = np.sqrt(depth)
    for left, right in zip(lefts, rights[1:] + rights[:1], strict=True):
        check(left @ right / scale, a @ b / scale, 2 * tolerance, dtype)
    check_threads_change_nothing(lambda: mx.addmm(mx.ones(columns, dtype), lefts[1], rights[0]))
