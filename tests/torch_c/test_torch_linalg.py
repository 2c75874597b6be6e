"""Factorizations whose vectors have free signs, and the limits of the transforms."""

import numpy as np
import pytest
from torch_client import Failure, atg, gradients, tensor

RANDOM = np.random.RandomState(3)
WIDE, SQUARE, WEIGHTS = RANDOM.randn(2, 3, 4), RANDOM.randn(3, 3), RANDOM.randn(4, 4)
REAL_SPECTRUM = SQUARE * 0.3 + np.diag([1.0, 3.0, 6.0])


def close(found, wanted, tolerance=1e-12):
    np.testing.assert_allclose(found, wanted, tolerance, tolerance)


def turned(a):
    return a.conj().swapaxes(-1, -2)


@pytest.mark.parametrize("some", [False, True])
@pytest.mark.parametrize("a", [WIDE, turned(WIDE), (WIDE + 1j * WIDE[::-1]).astype("complex64")])
def test_svd_rebuilds_the_matrix(a, some):
    u, s, v = (part.numpy() for part in atg.svd(tensor(a), some, True))
    tolerance = 1e-12 if a.dtype == float else 1e-5
    close(s, np.linalg.svd(a)[1], tolerance)
    close(u[..., :3] * s[:, None] @ turned(v[..., :3]), a, tolerance)
    for side in (u, v):
        close(turned(side) @ side - np.eye(side.shape[-1]), 0, tolerance)


@pytest.mark.parametrize("upper", [False, True])
def test_symeig_reads_one_triangle(upper):
    values, vectors = (part.numpy() for part in atg.symeig(tensor(SQUARE), True, upper))
    half = np.triu(SQUARE, 1) if upper else np.tril(SQUARE, -1)
    close(vectors * values @ vectors.T, half + half.T + np.diag(np.diag(SQUARE)))


def test_eig_packs_conjugate_vectors_in_float64():
    a = np.array([[0.0, 1, 0.5], [-2, 1, 0], [0.25, 0, 4]])
    values, packed = (part.numpy() for part in atg.eig(tensor(a), True))
    vectors = packed.astype(complex)
    (first,) = np.flatnonzero(values[:, 1] > 0)
    vectors[:, first] += 1j * packed[:, first + 1]
    vectors[:, first + 1] = vectors[:, first].conj()
    close(a @ vectors, vectors * (values @ [1, 1j]))
    close(np.linalg.norm(vectors, axis=0), 1)


def loss(results):
    """It does not depend on the vectors' signs."""
    total = tensor(np.zeros(()))
    for result in results:
        weights = np.resize(WEIGHTS, result.shape)
        weighted = atg.mul(atg.mul(result, result), tensor(weights))
        total = atg.add(total, atg.sum(weighted, "float64"))
    return total


FACTORIZATIONS = {
    "svd": (lambda a: atg.svd(a, True, True), WIDE[0]),
    "singular values": (lambda a: atg.svd(a, True, False)[1:2], WIDE[0]),
    "symeig": (lambda a: atg.symeig(atg.add(a, atg.t(a)), True, False), SQUARE),
    "eig": (lambda a: atg.eig(a, True), REAL_SPECTRUM),
}


@pytest.mark.parametrize("name", FACTORIZATIONS)
def test_two_derivatives_match_differences(name):
    factorize, a = FACTORIZATIONS[name]
    step = tensor(np.resize(WEIGHTS.T, a.shape))

    def slope(value, x):
        (gradient,) = gradients([value], [x], create_graph=True)
        return atg.sum(atg.mul(gradient, step), "float64")

    def derivatives(distance):
        x = tensor(a + distance * step.numpy(), requires_grad=True)
        value = loss(factorize(x))
        first = slope(value, x)
        return np.array([value.numpy(), first.numpy(), slope(first, x).numpy()])

    close(derivatives(0)[1:], (derivatives(1e-6) - derivatives(-1e-6))[:2] / 2e-6, 1e-6)


def test_symeig_gives_a_symmetric_gradient():
    x = tensor(SQUARE, requires_grad=True)
    found = gradients([loss(atg.symeig(x, True, True))], [x])[0].numpy()
    close(found, found.T)


@pytest.mark.parametrize(
    ("factorize", "a", "message"),
    [
        (atg.geqrf, SQUARE, "no derivative"),
        (lambda a: atg.qr(a, False), WIDE[0].T, "no derivative"),
        (lambda a: atg.eig(a, True), np.array([[0.0, 1], [-1, 0]]), "eigenvalue is complex"),
    ],
)
def test_a_missing_derivative_is_an_error(factorize, a, message):
    x = tensor(a, requires_grad=True)
    value = loss(factorize(x))
    with pytest.raises(Failure, match=message):
        gradients([value], [x])


def test_bad_numbers_are_refused():
    with pytest.raises(Failure, match="NaN"):
        atg.eig(tensor([[np.nan]]), True)
    with pytest.raises(Failure, match="outside"):
        atg.lu_solve(tensor(SQUARE), tensor(SQUARE), tensor([1, 2, 4], "int32"))
    with pytest.raises(Failure, match="complex128"):
        atg.fft_fft(tensor(SQUARE), 3, 0, "backward")
