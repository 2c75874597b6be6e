"""Functions of matrices and packed factorizations, against NumPy and closed forms."""

import numpy as np
import pytest

import treadle.core as mx
from gradient_checks import point, points
from support import check, to_mx, to_numpy
from transform_checks import check_derivatives, check_transforms, check_vmap

linalg = mx.linalg
each_dtype = pytest.mark.parametrize(
    ("dtype", "tolerance"),
    [(mx.float64, 1e-12), (mx.float32, 1e-5), (mx.complex64, 1e-5), (mx.float16, 4e-3)],
)


def matrices(dtype, *shape, diagonal=0.0):
    """An array of `dtype`, and the same values in double precision."""
    x = point(*shape) / 2 + diagonal * np.eye(*shape[-2:])
    if dtype == mx.complex64:
        x = (x + 0.5j * point(*shape, seed=1)).astype(np.complex64)
    array = to_mx(x).astype(dtype)
    return array, to_numpy(array).astype(np.result_type(x, np.float64))


@each_dtype
def test_expm_exponentiates_the_eigenvalues(dtype, tolerance):
    a, exact = matrices(dtype, 3, 4, 4)
    values, vectors = np.linalg.eig(exact)
    expected = vectors * np.exp(values)[:, None] @ np.linalg.inv(vectors)
    check(linalg.expm(a), expected if dtype == mx.complex64 else expected.real, tolerance, dtype)


def test_expm_of_a_batch_whose_norms_differ():
    angles = np.array([0, 1e-9, 1, 100, np.nan])
    cos, sin = np.cos(angles), np.sin(angles)
    generators = angles[:, None, None] * np.array([[0, -1], [1, 0]])
    check(linalg.expm(to_mx(generators)), np.moveaxis([[cos, -sin], [sin, cos]], 2, 0), 1e-13)
    check(linalg.expm(mx.array([[0, 1e20], [0, 0]])), [[1, 1e20], [0, 1]], 1e-7)
    check(linalg.expm(mx.zeros((2, 0, 0))), np.zeros((2, 0, 0)))


def test_derivatives_of_expm():
    check_derivatives(linalg.expm, [point(2, 3, 3) * np.array([0.01, 1])[:, None, None]])
    check(mx.grad(lambda a: mx.trace(linalg.expm(a)))(mx.zeros((2, 2))), np.eye(2))


@each_dtype
@pytest.mark.parametrize("n", [0, 1, 2, 5, -1, -3])
def test_matrix_power(dtype, tolerance, n):
    a, exact = matrices(dtype, 2, 3, 3, diagonal=2)
    expected = np.linalg.matrix_power(exact, n)
    scale = np.abs(expected).max()
    assert linalg.matrix_power(a, n).dtype == dtype
    check(linalg.matrix_power(a, n) / float(scale), expected / scale, tolerance)


@pytest.mark.parametrize("n", [0, 3, -2])
def test_transforms_of_matrix_power(n):
    check_transforms(lambda a: linalg.matrix_power(a, n), [point(3, 3) + 4 * np.eye(3)])


@each_dtype
@pytest.mark.parametrize("shape", [(2, 5, 3), (3, 5), (0, 3)])
def test_svd_without_full_matrices(dtype, tolerance, shape):
    a, exact = matrices(dtype, *shape)
    u, s, vh = linalg.svd(a, full_matrices=False)
    expected = np.linalg.svd(exact, full_matrices=False)
    assert (u.shape, vh.shape, u.dtype) == (expected.U.shape, expected.Vh.shape, dtype)
    check(s, expected.S, tolerance)
    check(u * s[..., None, :] @ vh, exact, tolerance)


@pytest.mark.parametrize("shape", [(4, 2), (2, 4)])
def test_transforms_of_the_thin_svd(shape):
    def polar_factor_and_values(a):
        u, s, vh = linalg.svd(a, full_matrices=False)
        return [u @ vh, s]

    check_transforms(polar_factor_and_values, points(shape))


@each_dtype
def test_lu_solve(dtype, tolerance):
    a, exact = matrices(dtype, 2, 4, 4, diagonal=4)
    factors = linalg.lu_factor(a[:, ::-1])  # So that rows are swapped.
    b, exact_b = matrices(dtype, 3, 1, 4, 2)
    expected = np.linalg.solve(exact[:, ::-1], exact_b)
    check(linalg.lu_solve(factors, b), expected, tolerance, dtype)
    check(linalg.lu_solve(factors, b[0, 0, :, 0]), expected[0, :, :, 0], tolerance, dtype)


def test_transforms_of_lu_solve():
    a, b = points((3, 3), (3, 2))
    check_derivatives(lambda a, b: linalg.lu_solve(linalg.lu_factor(a), b), [a, b])
    check_vmap(lambda vector: linalg.lu_solve(linalg.lu_factor(to_mx(a)), vector), [b.T])


@pytest.mark.parametrize("shape", [(5, 3), (3, 5)])
def test_geqrf_and_ormqr(shape):
    a, b = points(shape, (shape[0], 2))
    packed, tau = linalg.geqrf(to_mx(a))
    expected_packed, expected_tau = np.linalg.qr(a, "raw")
    check(packed, expected_packed.T, 1e-13)
    check(tau, expected_tau, 1e-13)
    q = np.linalg.qr(a, "complete").Q
    for transpose, factor in [(False, q), (True, q.T)]:
        check(linalg.ormqr(packed, tau, to_mx(b), transpose=transpose), factor @ b, 1e-13)
        check(linalg.ormqr(packed, tau, to_mx(b.T), False, transpose), b.T @ factor, 1e-13)


@pytest.mark.parametrize("left", [True, False])
def test_transforms_of_ormqr(left):
    a, other = points((2, 3, 2), (2, 3, 3))
    packed, tau = map(to_numpy, linalg.geqrf(to_mx(a)))
    q = np.linalg.qr(a, "complete").Q
    function = lambda *arrays: linalg.ormqr(*arrays, left)
    check(function(*to_mx([packed, tau, other])), q @ other if left else other @ q, 1e-13)
    check_transforms(function, [packed, tau, other])


EYE = mx.eye(2)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: linalg.expm(mx.ones((2, 3))), r"\[expm\].*\(2, 3\)"),
        (lambda: mx.vmap(linalg.expm)(EYE[None]), "Attempting to eval"),
        (lambda: linalg.matrix_power(mx.ones(3), 2), r"\[matrix_power\]"),
        (lambda: linalg.lu_solve((EYE, mx.array([0, 2])), EYE), r"\[lu_solve\].*pivot"),
        (lambda: linalg.lu_solve(linalg.lu_factor(EYE), mx.ones(3)), r"\[lu_solve\].*right side"),
        (lambda: mx.grad(lambda a: linalg.geqrf(a)[0].sum())(EYE), "derivative"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(ValueError, match=message):
        call()
