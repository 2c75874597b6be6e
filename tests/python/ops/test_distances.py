"""Distances between rows, and norms over several axes, against their definitions."""

import numpy as np
import pytest

import treadle.core as mx
from support import check, check_derivatives, sample, to_mx

linalg = mx.linalg
ORDERS = [0, 0.5, 1, 2, 3, np.inf]
A = sample(2, 1, 5, 3, dtype=np.float64)
B = sample(3, 4, 3, dtype=np.float64)


def distances(a, b, p):
    return np.linalg.norm(a[..., :, None, :] - b[..., None, :, :], p, axis=-1)


@pytest.mark.parametrize("p", [*ORDERS, -1, -np.inf])
def test_vector_norm_takes_any_axes_for_one_vector(p):
    expected = np.linalg.norm(np.moveaxis(B, 1, 0).reshape(4, -1), p, axis=1)
    check(linalg.vector_norm(to_mx(B), p, (0, 2)), expected, 1e-13)
    whole = np.linalg.norm(B.ravel(), p).reshape(1, 1, 1)
    check(linalg.vector_norm(to_mx(B), p, keepdims=True), whole, 1e-13)
    check_derivatives(lambda x: linalg.vector_norm(x, p, (0, 2)), B)


@pytest.mark.parametrize("p", ORDERS)
def test_cdist_broadcasts_and_has_derivatives(p):
    check(linalg.cdist(to_mx(A), to_mx(B), p), distances(A, B, p), 1e-13)
    check_derivatives(lambda a: linalg.cdist(a, to_mx(B), p), A)
    check_derivatives(lambda b: linalg.cdist(to_mx(A), b, p), B)


def test_cdist_by_matmul():
    check(linalg.cdist(to_mx(A), to_mx(B), by_matmul=True), distances(A, B, 2), 1e-12)
    check_derivatives(lambda a: linalg.cdist(a, to_mx(B), by_matmul=True), A)


def test_cdist_takes_many_rows_in_blocks():
    a, b = sample(70, 128, dtype=np.float64), sample(300, 128, dtype=np.float64)
    check(linalg.cdist(to_mx(a), to_mx(b)), distances(a, b, 2), 1e-13)
    check_derivatives(lambda x: linalg.cdist(x, to_mx(b)), a, 1e-5)


def test_cdist_under_transforms(tmp_path):
    def total(a):
        return linalg.cdist(a, to_mx(B[0]), 3).sum()

    mapped = mx.vmap(lambda a: linalg.cdist(a, to_mx(B)))(to_mx(A[:, 0]))
    check(mapped, distances(A, B, 2), 1e-13)
    check_derivatives(mx.grad(total), A)
    path = str(tmp_path / "gradient.mlxfn")
    mx.export_function(path, mx.grad(total), to_mx(A))
    check(mx.import_function(path)(to_mx(A))[0], mx.grad(total)(to_mx(A)))


def test_coinciding_rows_have_no_slope():
    gradient = mx.grad(lambda a: linalg.cdist(a, mx.ones((2, 3))).sum())(mx.ones((1, 3)))
    check(gradient, np.zeros((1, 3)))


def test_half_precision_is_rounded_once():
    a = mx.full((1, 4), 200, mx.float16)
    check(linalg.cdist(a, -a, by_matmul=True), [[800]], dtype=mx.float16)


@pytest.mark.parametrize("count", [0, 1, 2, 7])
def test_pdist_lists_the_upper_triangle(count):
    a = sample(2, count, 3, dtype=np.float64)
    rows, columns = np.triu_indices(count, 1)
    check(linalg.pdist(to_mx(a), 1), distances(a, a, 1)[:, rows, columns], 1e-13)
    check_derivatives(linalg.pdist, a)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: linalg.cdist(mx.ones((2, 3)), mx.ones((2, 4))), "as many columns"),
        (lambda: linalg.pdist(mx.ones(3)), "matrices"),
        (lambda: linalg.pdist(mx.ones((2, 3)), -1), "negative"),
        (lambda: linalg.pdist(mx.ones((2, 3), mx.complex64)), "real"),
        (lambda: linalg.cdist(mx.ones((2, 3)), mx.ones((2, 3)), 1, True), "p = 2"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@pytest.mark.parametrize("p", [1, 2, np.inf])
@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 2e-6), (np.float64, 1e-14)])
@pytest.mark.parametrize(("rows", "columns", "depth"), [(41, 261, 3), (9, 2, 300), (1, 17, 1)])
def test_cdist_of_many_points(rows, columns, depth, dtype, tolerance, p):
    a, b = sample(2, rows, depth, dtype=dtype), sample(depth, columns, seed=1, dtype=dtype)
    a[0, 0], a[1, 0, 0], b[0, 1] = b[:, 0], np.nan, np.inf
    expected = distances(a.astype(np.float64), b.T, p)
    # The squares of the last two are out of range.
    for scale in (1, np.finfo(dtype).max ** 0.8, np.finfo(dtype).tiny ** 0.8):
        power = 2.0 ** round(np.log2(scale))
        found = linalg.cdist(to_mx(a * dtype(power)), to_mx(b * dtype(power)).T, p)
        np.testing.assert_allclose(np.array(found, np.float64) / power, expected, rtol=tolerance)
