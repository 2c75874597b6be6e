import zlib

import numpy as np
import pytest

import treadle.core as mx
from gradient_checks import check_gradients, check_second_derivatives, points
from support import check, sample, to_mx, to_numpy


def matrix_of(length):
    return to_numpy(mx.hadamard_transform(mx.eye(length), 1.0)).T.astype(np.float64)


@pytest.mark.parametrize("order", [1, 12, 20, 28])
def test_the_matrices_are_hadamard_and_double_as_sylvesters_do(order):
    matrix = matrix_of(order)
    assert (np.abs(matrix) == 1).all()
    assert (matrix @ matrix.T == order * np.eye(order)).all()
    for _ in range(5):
        matrix = np.kron(matrix, [[1, 1], [1, -1]])
        assert (matrix_of(len(matrix)) == matrix).all()


@pytest.mark.parametrize(
    ("order", "checksum"), [(12, 587766850), (20, 575189671), (28, 3597023286)]
)
def test_the_matrices_are_those_of_mlx(order, checksum):
    """Weights that were rotated with MLX need the same ones. The checksums are of its output."""
    assert zlib.crc32(matrix_of(order).astype(np.int8).tobytes()) == checksum


@pytest.mark.parametrize(
    ("dtype", "tolerance"),
    [(mx.float64, 1e-13), (mx.float32, 2e-6), (mx.float16, 1e-3), (mx.bfloat16, 8e-3)],
)
@pytest.mark.parametrize("length", [1, 8, 24, 80, 28 * 16, 512])
def test_dtypes_and_views(dtype, tolerance, length):
    x = to_mx(sample(70, 2 * length, dtype=np.float64)).astype(dtype)[::-1, ::2]
    expected = to_numpy(x).astype(np.float64) @ matrix_of(length).T / np.sqrt(length)
    check(mx.hadamard_transform(x), expected, tolerance, dtype)


def test_integers_complex_numbers_and_small_shapes():
    check(mx.hadamard_transform(mx.array([1, 2]), 0.5), [1.5, -0.5], dtype=mx.float32)
    check(mx.hadamard_transform(mx.array([1 + 2j, 3j]), 1), [1 + 5j, 1 - 1j], dtype=mx.complex64)
    check(mx.hadamard_transform(mx.array(3.0), 2), 6)
    check(mx.hadamard_transform(mx.zeros((0, 4))), np.zeros((0, 4)))


@pytest.mark.parametrize("length", [4, 12, 20, 28])
def test_transforms(length):
    (x,) = inputs = points((2, length))
    check_gradients(mx.hadamard_transform, inputs)
    check_second_derivatives(mx.hadamard_transform, inputs)
    expected = x @ matrix_of(length).T / np.sqrt(length)
    check(mx.jvp(mx.hadamard_transform, [to_mx(-x)], [to_mx(x)])[1][0], expected, 1e-13)
    check(mx.vmap(mx.hadamard_transform, 1)(to_mx(x.T)), expected, 1e-13)


@pytest.mark.parametrize("length", [0, 3, 6, 36, 100])
def test_other_lengths_are_refused(length):
    with pytest.raises(ValueError, match=rf"\[hadamard_transform\].*\(2, {length}\)"):
        mx.hadamard_transform(mx.zeros((2, length)))
