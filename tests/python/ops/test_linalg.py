"""`linalg` against NumPy, and against the identities that define each factorization."""

import ctypes.util
import os
from pathlib import Path

import numpy as np
import pytest

import treadle
import treadle.core as mx
from support import (
    check,
    check_engine_works,
    check_threads_change_nothing,
    run_python,
    sample,
    to_mx,
    to_numpy,
)

linalg = mx.linalg
TOLERANCES = {np.float32: 2e-4, np.float64: 1e-12, np.complex64: 2e-4}
SQUARES = [(1, 1), (4, 4), (2, 3, 5, 5), (70, 70), (0, 0), (0, 3, 3), (2, 0, 0)]
RECTANGLES = [*SQUARES, (6, 3), (2, 3, 6), (1, 4), (4, 1), (2, 3, 0), (0, 3)]
each_dtype = pytest.mark.parametrize("dtype", TOLERANCES)
each_square = pytest.mark.parametrize("shape", SQUARES, ids=str)
each_rectangle = pytest.mark.parametrize("shape", RECTANGLES, ids=str)


def matrices(shape, dtype=np.float32, seed=0):
    """Well conditioned, with the large elements off the diagonal so that rows must be swapped."""
    a = sample(*shape, seed=seed, dtype=np.float64)
    if dtype == np.complex64:
        a = a + 1j * sample(*shape, seed=seed + 1)
    if len(shape) > 1:
        a = a / max(shape[-1], 1) + 3 * np.eye(*shape[-2:])[::-1]
    return a.astype(dtype)


def adjoint(a):
    return a.conj().swapaxes(-1, -2)


def definite(shape, dtype):
    a = matrices(shape, dtype)
    return a @ adjoint(a)


def close(actual, expected, dtype):
    assert actual.shape == expected.shape
    np.testing.assert_allclose(actual, expected, rtol=TOLERANCES[dtype], atol=TOLERANCES[dtype])


def results(function, *arguments, **options):
    found = function(*to_mx(list(arguments)), **options)
    return [to_numpy(x) for x in found] if isinstance(found, tuple) else to_numpy(found)


def check_orthonormal_columns(q, dtype):
    gram = adjoint(q) @ q
    close(gram, np.broadcast_to(np.eye(q.shape[-1]), gram.shape), dtype)


def one_triangle(a, upper):
    """NaN stands where nothing may be read."""
    lower = np.tri(a.shape[-1], dtype=bool)
    return np.where(lower.T if upper else lower, a, np.nan).astype(a.dtype)


@each_dtype
@each_square
def test_inv_and_solve(shape, dtype):
    a = matrices(shape, dtype)
    check(linalg.inv(to_mx(a)), np.linalg.inv(a), TOLERANCES[dtype], to_mx(a).dtype)
    n = shape[-1]
    for right in [(n,), (n, 2), (n, 0), (2, 1, 1, n, 3)]:
        b = matrices(right, dtype, seed=5)
        close(results(linalg.solve, a, b), np.linalg.solve(a, b), dtype)


@each_dtype
@each_square
@pytest.mark.parametrize("upper", [False, True])
def test_triangular_ops_read_one_triangle(shape, dtype, upper):
    a = definite(shape, dtype)
    factor = np.linalg.cholesky(a, upper=upper)
    close(results(linalg.cholesky, one_triangle(a, upper), upper=upper), factor, dtype)
    given, b = one_triangle(factor, upper), matrices((shape[-1], 2), dtype)
    close(results(linalg.tri_inv, given, upper=upper), np.linalg.inv(factor), dtype)
    close(results(linalg.cholesky_inv, given, upper=upper), np.linalg.inv(a), dtype)
    solution = results(linalg.solve_triangular, given, b, upper=upper)
    close(solution, np.linalg.solve(factor, b), dtype)


@each_dtype
@each_rectangle
def test_lu(shape, dtype):
    a = matrices(shape, dtype)
    rows, lower, upper = results(linalg.lu, a)
    close(np.take_along_axis(lower @ upper, rows[..., None].astype(int), -2), a, dtype)
    assert (lower == np.tril(lower, -1) + np.eye(*lower.shape[-2:])).all()
    assert (upper == np.triu(upper)).all()
    packed, pivots = results(linalg.lu_factor, a)
    assert rows.dtype == pivots.dtype == np.uint32
    assert (np.triu(packed)[..., : min(shape[-2:]), :] == upper).all()
    for place in np.ndindex(pivots.shape):
        matrix, step = a[place[:-1]], place[-1]
        matrix[[step, pivots[place]]] = matrix[[pivots[place], step]]
    close(lower @ upper, a, dtype)


@each_dtype
def test_lu_with_subnormal_pivots(dtype):
    a = matrices((5, 5), dtype)
    scale = np.ones(5, a.real.dtype)
    scale[1] = np.finfo(dtype).tiny / 8
    for actual, expected, factor in zip(
        results(linalg.lu, a * scale), results(linalg.lu, a), (1, 1, scale), strict=True
    ):
        np.testing.assert_allclose(actual, expected * factor, atol=TOLERANCES[dtype])


@each_dtype
@each_rectangle
def test_qr(shape, dtype):
    a = matrices(shape, dtype)
    q, r = results(linalg.qr, a)
    assert q.shape[-1] == min(shape[-2:])
    assert (r == np.triu(r)).all()
    check_orthonormal_columns(q, dtype)
    close(q @ r, a, dtype)


@each_dtype
@each_rectangle
def test_svd_and_pinv(shape, dtype):
    a, k = matrices(shape, dtype), min(shape[-2:])
    u, s, vh = results(linalg.svd, a)
    assert (u.shape[-1], vh.shape[-2]) == shape[-2:]
    check_orthonormal_columns(u, dtype)
    check_orthonormal_columns(vh, dtype)
    close(u[..., :k] * s[..., None, :] @ vh[..., :k, :], a, dtype)
    for values in (s, results(linalg.svd, a, compute_uv=False)):
        assert values.dtype == a.real.dtype
        close(values, np.linalg.svdvals(a), dtype)
    close(results(linalg.pinv, a), np.linalg.pinv(a), dtype)


def test_pinv_drops_rounding_but_keeps_small_values_of_a_long_matrix():
    a = sample(6, 2) @ sample(2, 5)
    check(linalg.pinv(mx.array(a)), np.linalg.pinv(a, 1e-5), 1e-5)
    long = np.eye(100_000, 2, dtype=np.float32) * np.float32([1, 0.01])
    check(linalg.pinv(mx.array(long))[:, :2], [[1, 0], [0, 100]], 1e-5)


@each_dtype
@each_square
@pytest.mark.parametrize("triangle", "LU")
def test_eigh(shape, dtype, triangle):
    a = definite(shape, dtype)
    given = one_triangle(a, triangle == "U")
    w, v = results(linalg.eigh, given, UPLO=triangle)
    check_orthonormal_columns(v, dtype)
    close(a @ v, v * w[..., None, :], dtype)
    for values in (w, results(linalg.eigvalsh, given, UPLO=triangle)):
        close(values, np.linalg.eigvalsh(a), dtype)


@each_dtype
@each_square
def test_eig(shape, dtype):
    a = matrices(shape, dtype) - matrices(shape, dtype, seed=7)
    w, v = results(linalg.eig, a)
    assert w.dtype == v.dtype == np.complex64
    close(a @ v, v * w[..., None, :], np.complex64)
    close(np.linalg.norm(v, axis=-2), np.ones(w.shape), np.complex64)
    close(np.sort(abs(w)), np.sort(abs(np.linalg.eigvals(a))), np.complex64)
    assert (results(linalg.eigvals, a) == w).all()


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("shape", [*SQUARES, (9, 2, 2), (9, 3, 3)], ids=str)
def test_det(shape, dtype):
    a = matrices(shape, dtype)
    check(linalg.det(to_mx(a)), np.linalg.det(a), TOLERANCES[dtype], to_mx(a).dtype)
    for actual, expected in zip(results(linalg.slogdet, a), np.linalg.slogdet(a), strict=True):
        close(actual, expected, dtype)


def test_det_at_the_extremes():
    check(linalg.det(mx.arange(9).reshape(3, 3)), 0, dtype=mx.float32)
    check(linalg.det(mx.diag(to_mx(np.array([1e300, 1e300, 1e-300, -1e-300])))), -1, 1e-14)
    check(mx.stack(linalg.slogdet(mx.ones((4, 4)))), [0, -np.inf])
    check(mx.stack(linalg.slogdet(1e30 * mx.eye(50))), [1, 1500 * np.log(10)], 1e-6)


@pytest.mark.parametrize("order", ["fro", "nuc", 2, -2])
@pytest.mark.parametrize("axes", [(0, 2), (-1, 1)])
@pytest.mark.parametrize("keepdims", [False, True])
@each_dtype
def test_matrix_norms(order, axes, keepdims, dtype):
    a = matrices((3, 4, 5), dtype)
    expected = np.linalg.norm(a, order, axes, keepdims)
    close(results(linalg.norm, a, order, axes, keepdims), expected, dtype)


@pytest.mark.parametrize("order", [None, "nuc", 1, 2, np.inf])
def test_the_norm_of_an_empty_matrix_is_zero(order):
    check(linalg.norm(mx.zeros((0, 3)), order), 0)


def test_cross():
    a, b = sample(3, 4), sample(3, 1)
    check(linalg.cross(mx.array(a), mx.array(b), axis=0), np.cross(a, b, axis=0), 1e-6)
    check(linalg.cross(mx.array([1, 2]), mx.array([3, 5])), [0, 0, -1], dtype=mx.int32)
    check(linalg.cross(mx.array([1, 2]), mx.array([3.0, 5, 1])), [2, -1, -1], dtype=mx.float32)


UNARY = (
    "inv tri_inv pinv cholesky cholesky_inv lu lu_factor det slogdet qr svd eig eigvals eigh "
    "eigvalsh"
)
FUNCTIONS = {
    **{name: getattr(linalg, name) for name in UNARY.split()},
    "solve": lambda a: linalg.solve(a, mx.ones((a.shape[-1], 2), a.dtype)),
    "solve_triangular": lambda a: linalg.solve_triangular(a, a),
}
each_function = pytest.mark.parametrize("function", FUNCTIONS.values(), ids=FUNCTIONS)


def listed(result):
    return list(result) if isinstance(result, list | tuple) else [result]


def check_same(actual, expected, tolerance=0.0):
    for x, y in zip(listed(actual), listed(expected), strict=True):
        check(x, to_numpy(y), tolerance, y.dtype)


@each_function
def test_layouts_and_transforms_change_nothing(function):
    a = mx.array(definite((3, 4, 4), np.float32))
    expected = function(a)
    check_same(function(mx.contiguous(a[::-1, ::-1].T).T[::-1, ::-1]), expected)
    check_same(function(mx.broadcast_to(a, (2, 3, 4, 4))), function(mx.stack([a, a])))
    check_same(mx.vmap(function, in_axes=1)(a.swapaxes(0, 1)), expected, 1e-6)
    check_same(mx.compile(function)(a), expected)


@each_function
def test_an_exported_function_gives_the_same(function, tmp_path):
    a, path = mx.array(definite((3, 4, 4), np.float32)), str(tmp_path / "f.mlxfn")
    mx.export_function(path, function, a)
    check_same(mx.import_function(path)(a), function(a))


@each_function
def test_half_precision_is_computed_in_float32(function):
    a = mx.array(definite((4, 4), np.float32)).astype(mx.bfloat16)
    wide = listed(function(a.astype(mx.float32)))
    check_same(function(a), [x.astype(a.dtype) if x.dtype == mx.float32 else x for x in wide])


@each_function
@pytest.mark.parametrize("spoiler", [np.nan, np.inf])
def test_a_matrix_that_is_not_finite_spoils_only_itself(function, spoiler, capfd):
    a = definite((2, 5, 5), np.float32)
    a[0, 3, 1] = spoiler
    outputs = listed(function(mx.array(a)))
    check_same([x[1] for x in outputs], function(mx.array(a[1])), 1e-6)
    assert all(mx.isnan(x[0]).any() for x in outputs if x.dtype != mx.uint32)
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("name", ["inv", "tri_inv", "cholesky_inv", "solve", "solve_triangular"])
def test_a_singular_matrix_is_an_error(name):
    a = mx.stack([mx.eye(3), mx.diag(mx.array([2.0, 0, 1]))])
    with pytest.raises(RuntimeError, match=rf"\[{name}\] matrix 1 .* is singular"):
        mx.eval(FUNCTIONS[name](a))
    check_engine_works()


@pytest.mark.parametrize("side", [4, 40, 300])
@pytest.mark.parametrize(
    ("dtype", "cause"),
    [(mx.bfloat16, "rounding to bfloat16"), (mx.float32, "in half precision"), (mx.float64, "$")],
)
def test_cholesky_names_the_pivot_that_fails(side, dtype, cause):
    matrix = mx.eye(side, dtype=dtype)
    matrix[-2, 0] = 2
    with pytest.raises(RuntimeError, match=f"pivot {side - 2} is -[23].*{cause}"):
        mx.eval(mx.linalg.cholesky(matrix))


def test_cholesky_takes_a_semidefinite_matrix_but_no_indefinite_one():
    for root in (sample(40, 7), np.zeros((3, 3), np.float32), np.ones((2, 1), np.float32)):
        factor = results(linalg.cholesky, root @ root.T)
        close(factor @ factor.T, root @ root.T, np.float32)
    with pytest.raises(RuntimeError, match="not positive semidefinite"):
        mx.eval(linalg.cholesky(mx.array([[1, 1.001], [1.001, 1]])))


def huge(*shape):
    return mx.broadcast_to(mx.array(1.0), shape)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: linalg.inv(mx.ones((2, 3))), r"\[inv\] .* square, got shape \(2, 3\)"),
        (lambda: linalg.qr(mx.ones(3)), r"\[qr\] .* two axes"),
        (lambda: linalg.cholesky(mx.ones(3), upper=True), r"\[cholesky\] .* two axes"),
        (lambda: linalg.svd(mx.ones((2, 2), mx.int32)), "floating or complex, got int32"),
        (lambda: linalg.det(mx.ones((2, 2), mx.complex64)), "must be real"),
        (lambda: linalg.eigh(mx.eye(2), "x"), "'L' or 'U', got 'x'"),
        (lambda: linalg.solve(mx.eye(2), mx.ones(3)), r"a row for each .* and \(3, 1\)"),
        (lambda: linalg.solve(mx.eye(2), mx.array(1.0)), "a row for each"),
        (lambda: linalg.solve(mx.ones((2, 1, 1)), mx.ones((3, 1, 1))), r"\[solve\] .*broadcast"),
        (lambda: linalg.norm(mx.eye(2), "max"), "'fro' or 'nuc', got 'max'"),
        (lambda: linalg.norm(mx.ones(2), "fro"), "needs two axes"),
        (lambda: linalg.norm(mx.eye(2), 3), "got 3"),
        (lambda: linalg.cross(mx.ones(4), mx.ones(4)), "2 or 3 elements"),
        (lambda: linalg.inv(huge(50_000, 50_000)), "50000 by 50000 are too large"),
        (lambda: linalg.svd(huge(50_000, 2)), "50000 by 2 are too large"),
        (lambda: linalg.eigh(huge(33_000, 33_000)), "33000 by 33000 are too large"),
        (lambda: linalg.qr(huge(2**31, 1)), "32-bit"),
    ],
)
def test_bad_arguments(call, message):
    with pytest.raises(ValueError, match=message):
        call()


DIGEST = """
    import hashlib, os
    def digest():
        mx.random.seed(1)
        found = []
        for shape in [(300, 300), (40, 20, 20)]:
            a = mx.random.normal(shape)
            found += [mx.linalg.inv(a), *mx.linalg.qr(a), *mx.linalg.svd(a), *mx.linalg.eigh(a)]
        return hashlib.sha256(b"".join(memoryview(x).tobytes() for x in found)).hexdigest()
"""


def test_results_do_not_depend_on_threads_and_survive_fork():
    program = f"""{DIGEST}
    first = digest()
    if os.fork() == 0:
        os._exit(digest() != first)
    print(first, os.wait()[1])
    """
    printed = {
        run_python(program, os.environ | {"TREADLE_THREADS": n, "OPENBLAS_NUM_THREADS": n})
        for n in ("1", "3")
    }
    assert len(printed) == 1
    assert printed.pop().endswith(" 0")


def test_the_bundled_lapack_is_loaded_on_first_use_and_starts_no_threads():
    program = """
    import os
    def state():
        loaded = "treadle/lib/libscipy_openblas" in open("/proc/self/maps").read()
        print(loaded, len(os.listdir("/proc/self/task")), len(os.sched_getaffinity(0)))
    state()
    mx.eval(mx.linalg.inv(mx.eye(2)))
    state()
    """
    cpus = len(os.sched_getaffinity(0))
    assert run_python(program) == f"False 1 {cpus}\nTrue 1 {cpus}"
    assert "OpenBLAS" in (Path(treadle.__file__).parent / "lib/LICENSE.openblas.txt").read_text()


@pytest.mark.skipif(not ctypes.util.find_library("lapack"), reason="the system has no LAPACK")
def test_the_systems_lapack_serves_too():
    program = """
    a = mx.array([[2.0, 1], [1, 3]])
    u, s, vh = mx.linalg.svd(a)
    print(mx.allclose(u * s @ vh @ mx.linalg.inv(a), mx.eye(2), atol=1e-6).item())
    print(mx.isnan(mx.linalg.eigvals(a * mx.nan)).all().item())
    """
    chosen = {"TREADLE_LAPACK": ctypes.util.find_library("lapack")}
    assert run_python(program, os.environ | chosen) == "True\nTrue"


@pytest.mark.parametrize("library", ["missing.so", "libm.so.6"])
def test_without_lapack_the_error_says_what_to_install(library):
    program = """
    try:
        mx.linalg.qr(mx.eye(2))
    except RuntimeError as error:
        print(error, mx.linalg.norm(mx.ones(4)).item())
    """
    printed = run_python(program, os.environ | {"TREADLE_LAPACK": library})
    assert printed.startswith("[qr] this op needs LAPACK")
    assert "libopenblas0" in printed
    assert printed.endswith(" 2.0")


@each_dtype
@pytest.mark.parametrize("n", [2, 3, 16, 17, 256, 331])
def test_sides_around_the_limits_of_the_plain_and_the_blocked_methods(n, dtype):
    shuffled = np.random.default_rng(n).permutation(n)
    a, b, positive = (
        matrices((n, n), dtype)[shuffled],
        matrices((n, 200), dtype),
        definite((n, n), dtype),
    )
    close(a @ results(linalg.solve, a, b), b, dtype)
    lower = results(linalg.cholesky, one_triangle(positive, False))
    close(lower, np.linalg.cholesky(positive), dtype)
    close(lower @ results(linalg.solve_triangular, lower, b), b, dtype)
    close(lower.T @ results(linalg.solve_triangular, lower.T, b, upper=True), b, dtype)
    positive[-1, -1] = -1
    with pytest.raises(RuntimeError, match="not positive semidefinite"):
        results(linalg.cholesky, positive)
    a[:, n // 2] = 0
    with pytest.raises(RuntimeError, match="singular"):
        results(linalg.inv, a)


@each_dtype
@pytest.mark.parametrize("shape", [(257, 257), (400, 270), (270, 400)], ids=str)
def test_large_factorizations_do_not_depend_on_the_threads(shape, dtype):
    a = matrices(shape, dtype)
    rows, lower, upper = results(linalg.lu, a)
    close(lower[rows] @ upper, a, dtype)
    q, r = results(linalg.qr, a)
    close(q @ r, a, dtype)
    close(r, np.triu(r), dtype)
    check_orthonormal_columns(q, dtype)
    check_threads_change_nothing(lambda: linalg.lu_factor(to_mx(a))[0])
    check_threads_change_nothing(lambda: linalg.qr(to_mx(a))[0])
    check_threads_change_nothing(
        lambda: linalg.cholesky(to_mx(a @ adjoint(a) + np.eye(len(a), dtype=dtype)))
    )
