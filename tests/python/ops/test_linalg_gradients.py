"""The derivatives of `linalg`: tangents against finite differences, cotangents against tangents."""

import numpy as np
import pytest

import treadle.core as mx
from support import check, sample, to_mx, to_numpy

linalg = mx.linalg
# The step, and the error that curvature and rounding leave.
PRECISION = {np.float64: (1e-6, 1e-7), np.complex64: (4e-3, 4e-3)}
SQUARE, TALL, WIDE = (2, 4, 4), (2, 5, 3), (3, 5)


def direction(shape, dtype, seed):
    x = sample(*shape, low=-1, high=1, seed=seed, dtype=np.float64)
    if np.issubdtype(dtype, np.complexfloating):
        x = x + 1j * sample(*shape, low=-1, high=1, seed=seed + 50)
    return np.asarray(x, dtype)


def point(shape, dtype, seed=0):
    """Definite, with eigenvalues and singular values well apart."""
    steps = 2.0 + 1.5 * np.arange(shape[-1])
    return (direction(shape, dtype, seed) / 2 + np.eye(*shape[-2:]) * steps).astype(dtype)


def adjoint(a):
    return mx.conjugate(a).swapaxes(-1, -2)


def projectors(vectors):
    """What is left of columns without their phases."""
    return vectors[..., :, None, :] * mx.conjugate(vectors)[..., None, :, :]


def svd_invariants(a):
    u, s, vh = linalg.svd(a)
    k = s.shape[-1]
    rests = [x[..., k:] @ adjoint(x[..., k:]) for x in (u, adjoint(vh)) if x.shape[-1] > k]
    return [projectors(u[..., :k]), s, u[..., :k] @ vh[..., :k, :], *rests]


def eigen_invariants(function, **options):
    def invariants(a):
        values, vectors = function(a, **options)
        return [values, projectors(vectors)]

    return invariants


def recombined(a):
    rows, lower, upper = linalg.lu(mx.roll(a, 1, -2))
    return mx.take_along_axis(lower, rows[..., None], -2) @ upper


def sampled(a):
    return mx.random.multivariate_normal(a[0], a, (3,), a.dtype, mx.random.key(0))


ANY_SHAPE = {
    "pinv": linalg.pinv,
    "lu": lambda a: linalg.lu(a[..., ::-1, :])[1:],
    "lu of rolled rows": lambda a: linalg.lu_factor(mx.roll(a, 1, -2))[0],
    "lu put together": recombined,
    "qr": linalg.qr,
    "r": lambda a: linalg.qr(a)[1],
    "svd": svd_invariants,
    "values of svd": lambda a: linalg.svd(a)[1],
    "singular values": lambda a: linalg.svd(a, compute_uv=False),
    "norms": lambda a: [linalg.norm(a, order, (-2, -1)) for order in ("nuc", 2, -2)],
}
CASES = {
    **{f"{name} {s}": (f, s) for name, f in ANY_SHAPE.items() for s in (SQUARE, TALL, WIDE)},
    "inv": (linalg.inv, SQUARE),
    "solve": (linalg.solve, SQUARE, (4, 3)),
    "solve with one matrix": (linalg.solve, (4, 4), (2, 4, 3)),
    "solve for a vector": (lambda a, b: linalg.solve(a, b[0]), SQUARE, (1, 4)),
    "solve lower": (linalg.solve_triangular, SQUARE, (2, 4, 3)),
    "solve upper": (lambda a, b: linalg.solve_triangular(a, b, upper=True), (4, 4), (4, 3)),
    **{
        name: (lambda a, name=name: [getattr(linalg, name)(a, up) for up in (False, True)], SQUARE)
        for name in ("tri_inv", "cholesky", "cholesky_inv")
    },
    "eigh": (eigen_invariants(linalg.eigh), SQUARE),
    "eigh upper": (eigen_invariants(linalg.eigh, UPLO="U"), SQUARE),
    "eigvalsh": (linalg.eigvalsh, SQUARE),
    "cross": (linalg.cross, (2, 3), (1, 3)),
}
REAL_CASES = {
    "det": (lambda a: linalg.det(a[::-1] / 4), (4, 4)),
    "slogdet": (linalg.slogdet, SQUARE),
    "multivariate_normal": (sampled, (4, 4)),
}


def listing(function):
    def listed(*arrays):
        result = function(*arrays)
        return list(result) if isinstance(result, list | tuple) else [result]

    return listed


def inner(xs, ys):
    return sum(np.vdot(to_numpy(x), to_numpy(y)).real for x, y in zip(xs, ys, strict=True))


def cotangents_for(outputs):
    return [to_mx(direction(y.shape, to_numpy(y).dtype, 20 + i)) for i, y in enumerate(outputs)]


def check_derivatives(function, inputs, precision):
    step, tolerance = precision
    function = listing(function)
    moves = [direction(x.shape, x.dtype, 10 + i) for i, x in enumerate(inputs)]
    outputs, tangents = mx.jvp(function, to_mx(inputs), to_mx(moves))
    ahead, behind = (
        function(*(to_mx(x + by * move) for x, move in zip(inputs, moves, strict=True)))
        for by in (step, -step)
    )
    for tangent, high, low in zip(tangents, ahead, behind, strict=True):
        check(tangent, (to_numpy(high) - to_numpy(low)) / (2 * step), tolerance)
    cotangents = cotangents_for(outputs)
    _, gradients = mx.vjp(function, to_mx(inputs), cotangents)
    expected = pytest.approx(inner(tangents, cotangents), rel=tolerance / 50, abs=tolerance / 50)
    assert inner(gradients, to_mx(moves)) == expected


@pytest.mark.parametrize("name", CASES | REAL_CASES)
def test_first_and_second_derivatives(name):
    function, *shapes = (CASES | REAL_CASES)[name]
    inputs = [point(shape, np.float64, seed) for seed, shape in enumerate(shapes)]
    check_derivatives(function, inputs, PRECISION[np.float64])
    cotangents = cotangents_for(listing(function)(*to_mx(inputs)))
    backward = lambda *arrays: mx.vjp(listing(function), list(arrays), cotangents)[1]
    check_derivatives(backward, inputs, PRECISION[np.float64])


@pytest.mark.parametrize("name", CASES)
def test_complex_derivatives(name):
    function, *shapes = CASES[name]
    inputs = [point(shape, np.complex64, seed) for seed, shape in enumerate(shapes)]
    check_derivatives(function, inputs, PRECISION[np.complex64])


@pytest.mark.parametrize("dtype", [np.float64, np.complex64])
def test_eig(dtype):
    a = point((4, 4), dtype)
    a[0, 1], a[1, 0] = 3, -3  # A real matrix then has a complex pair.
    for function in (eigen_invariants(linalg.eig), linalg.eigvals):
        check_derivatives(function, [a], PRECISION[np.complex64])


def test_pinv_of_deficient_rank():
    factors = [point((4, 2), np.float64), point((2, 5), np.float64)]
    check_derivatives(lambda x, y: linalg.pinv(x @ y), factors, PRECISION[np.float64])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("n", [3, 4])
def test_the_gradient_of_det_is_the_cofactors_even_if_it_is_zero(n, dtype):
    a = np.stack([point((n, n), dtype), point((n, n), dtype, 1), np.ones((n, n), dtype)])
    a[1, :, 1] = 0
    expected = np.zeros(a.shape)
    for b, i, j in np.ndindex(a.shape):
        expected[b, i, j] = (-1) ** (i + j) * np.linalg.det(np.delete(np.delete(a[b], i, 0), j, 1))
    check(mx.grad(lambda x: linalg.det(x).sum())(to_mx(a)), expected, 1e-4)


def test_equal_values_spoil_only_the_derivatives_of_their_own_vectors():
    eye = mx.eye(4)
    check(mx.grad(lambda a: linalg.norm(a, "nuc"))(eye), np.eye(4), 1e-6)
    check(mx.grad(lambda a: linalg.eigh(a)[0].sum())(eye), np.eye(4), 1e-6)
    check(mx.grad(lambda a: linalg.pinv(a).sum())(eye), -np.ones((4, 4)), 1e-6)
    assert mx.isfinite(mx.grad(lambda a: sampled(a).sum())(eye)).all()
    a = mx.diag(mx.array([1.0, 1, 3]))
    last = mx.grad(lambda x: linalg.eigh(x)[1][:, 2].sum() ** 2)(a)
    check(last, [[0, 0, 0], [0, 0, 0], [1, 1, 0]], 1e-6)
    assert not mx.isfinite(mx.grad(lambda x: linalg.eigh(x)[1][:, 0].sum())(a)).all()


@pytest.mark.parametrize("name", ["inv", "cholesky", "eigh", f"qr {SQUARE}", f"svd {SQUARE}"])
def test_gradients_under_vmap_and_after_evaluation(name):
    def loss(a):
        return sum((y**3).sum() for y in listing(CASES[name][0])(a))

    def evaluated_loss(a):
        value = loss(a)
        mx.eval(value)
        return value

    a = to_mx(point(SQUARE, np.float64))
    expected = to_numpy(mx.grad(loss)(a))
    check(mx.vmap(mx.grad(loss))(a), expected, 1e-10)
    check(mx.grad(lambda x: mx.vmap(loss)(x).sum())(a), expected, 1e-10)
    check(mx.compile(mx.grad(loss))(a), expected)
    check(mx.grad(evaluated_loss)(a), expected)


@pytest.mark.parametrize("axes", [(0, None), (None, 0), (0, 0)])
def test_vmap_of_solve(axes):
    a, b = point((3, 4, 4), np.float64), point((3, 2, 4, 5), np.float64)
    a, b = (x if axis == 0 else x[0] for x, axis in zip((a, b), axes, strict=True))
    expected = np.linalg.solve(a[..., None, :, :], b)
    check(mx.vmap(linalg.solve, axes)(to_mx(a), to_mx(b)), expected, 1e-12)


@pytest.mark.parametrize("function", [linalg.det, linalg.inv, linalg.qr, linalg.svd, linalg.eigh])
def test_derivatives_of_empty_matrices(function):
    a = mx.zeros((2, 0, 0))
    outputs, tangents = mx.jvp(listing(function), [a], [a])
    for output, tangent in zip(outputs, tangents, strict=True):
        check(tangent, np.zeros(output.shape))
    assert mx.vjp(listing(function), [a], outputs)[1][0].shape == a.shape
