"""Block-masked and segmented products against dense ones in NumPy."""

import itertools

import numpy as np
import pytest

import treadle.core as mx
from gradient_checks import check_gradients, check_second_derivatives, point, points
from support import check, check_engine_works, sample, to_mx, to_numpy

PRECISIONS = [(mx.float64, 1e-12), (mx.float32, 2e-5), (mx.float16, 1e-3), (mx.bfloat16, 8e-3)]


def rounded(x, dtype):
    """The array in `dtype`, and its values."""
    array = to_mx(x).astype(dtype)
    return array, to_numpy(array).astype(np.float64)


def masked(x, mask, side):
    if mask is None:
        return x
    return x * mask.repeat(side, -2).repeat(side, -1)[..., : x.shape[-2], : x.shape[-1]]


def masked_product(a, b, side, out, lhs, rhs):
    return masked(masked(a, lhs, side) @ masked(b, rhs, side), out, side)


def masks_for(rows, depth, columns, side):
    sides = [(rows, columns), (rows, depth), (depth, columns)]
    shapes = [(-(-height // side), -(-width // side)) for height, width in sides]
    return [point(*shape, seed=i).clip(0, 1.5).round(1) for i, shape in enumerate(shapes)]


@pytest.mark.parametrize(("dtype", "tolerance"), PRECISIONS)
@pytest.mark.parametrize("sizes", [(1, 70, 33), (100, 130, 1), (270, 97, 300)])
@pytest.mark.parametrize("side", [32, 64])
def test_block_masks(dtype, tolerance, sizes, side):
    rows, depth, columns = sizes
    a, a_values = rounded(point(depth, rows) / 2, dtype)
    b, b_values = rounded(point(2, depth, columns) / 2, dtype)
    choices = [(None, mask, mask > 0) for mask in masks_for(*sizes, side)]
    for masks in list(itertools.product(*choices))[::2]:
        actual = mx.block_masked_mm(a.T, b, side, *to_mx(list(masks)))
        check(actual, masked_product(a_values.T, b_values, side, *masks), tolerance, dtype)


def test_a_skipped_block_is_never_read():
    a = np.ones((64, 64), np.float32)
    a[:32, 32:] = np.nan
    mask = mx.array([[1.0, 0.0], [1.0, 1.0]])
    product = mx.block_masked_mm(mx.array(a), mx.ones((64, 2)), 32, mask_lhs=mask)
    check(product[::32], [[32, 32], [64, 64]])
    product = mx.block_masked_mm(mx.array(a), mx.ones((64, 2)), 32, mx.array([[False], [True]]))
    check(product[::32], [[0, 0], [64, 64]])


def test_block_masks_with_vectors_and_empty_axes():
    mask = mx.array([[True, False]])
    check(mx.block_masked_mm(mx.ones(40), mx.ones(40), 32, mask_lhs=mask), 32)
    check(mx.block_masked_mm(mx.ones((3, 0)), mx.ones((0, 40)), 32, mask), np.zeros((3, 40)))
    check(mx.block_masked_mm(mx.ones((0, 3)), mx.ones((3, 40)), 32, mask), np.zeros((0, 40)))


def test_block_masked_derivatives_and_vmap():
    def function(a, b, *masks):
        return mx.block_masked_mm(a, b, 32, *masks)

    inputs = points((2, 34, 40), (40, 66)) + masks_for(34, 40, 66, 32)
    cotangent = point(2, 34, 66)
    _, gradients = mx.vjp(function, to_mx(inputs), [to_mx(cotangent)])
    for i, gradient in enumerate(gradients):
        # The product is linear in each input.
        tangents = [point(*x.shape, seed=9) * (j == i) for j, x in enumerate(inputs)]
        a, b, *masks = [*inputs[:i], tangents[i], *inputs[i + 1 :]]
        change = masked_product(a, b, 32, *masks)
        check(mx.jvp(function, to_mx(inputs), to_mx(tangents))[1][0], change, 1e-12)
        check((gradient * to_mx(tangents[i])).sum(), np.vdot(change, cotangent), 1e-11)

        arrays = to_mx([*inputs[:i], np.stack([tangents[i], -tangents[i]]), *inputs[i + 1 :]])
        axes = tuple(0 if j == i else None for j in range(5))
        check(mx.vmap(function, axes)(*arrays), [change, -change], 1e-12)


def segmented_product(a, b, segments):
    products = [a[:, start:stop] @ b[start:stop] for start, stop in segments.reshape(-1, 2)]
    return np.reshape(products, segments.shape[:-1] + (len(a), b.shape[1]))


@pytest.mark.parametrize(("dtype", "tolerance"), PRECISIONS)
@pytest.mark.parametrize("sizes", [(1, 5), (260, 3), (9, 270)])
def test_segments(dtype, tolerance, sizes):
    segments = np.array([[[0, 300], [7, 8]], [[5, 5], [9, 2]], [[100, 290], [300, 300]]])
    a, a_values = rounded(point(300, sizes[0]) / 2, dtype)
    b, b_values = rounded(point(300, sizes[1]) / 2, dtype)
    actual = mx.segmented_mm(a.T, b[::-1], mx.array(segments))
    check(actual, segmented_product(a_values.T, b_values[::-1], segments), tolerance, dtype)


@pytest.mark.parametrize("segments", [[[0, 2], [1, 4], [3, 3], [5, 2]], [2, 5], np.zeros((0, 2))])
def test_segmented_derivatives(segments):
    bounds = np.array(segments, np.uint32)

    def function(a, b):
        return mx.segmented_mm(a, b, mx.array(bounds))

    a, b = inputs = points((2, 6), (6, 3))
    check_gradients(function, inputs)
    check_second_derivatives(function, inputs)
    change = mx.jvp(function, to_mx(inputs), to_mx([a, 2 * b]))[1][0]
    check(change, 3 * segmented_product(a, b, bounds), 1e-13)


def test_segmented_gradient_across_tiles():
    a, b = points((3, 600), (600, 2))
    segments = mx.array([[0, 250], [250, 520], [500, 590]])
    gradient = mx.grad(lambda v: mx.segmented_mm(v, to_mx(b), segments).sum())(to_mx(a))
    uses = np.repeat([1, 2, 1, 0], [500, 20, 70, 10])
    check(gradient, np.tile(uses * b.sum(1), (3, 1)), 1e-13)


def test_segments_under_vmap():
    a, b, segments = sample(2, 6), sample(6, 3), np.array([[0, 2], [1, 6]])
    batched = mx.vmap(lambda s: mx.segmented_mm(mx.array(a), mx.array(b), s))
    check(batched(mx.array(segments)), segmented_product(a, b, segments), 1e-6)


def test_gather_mm_refuses_a_gradient_for_its_indices():
    x = mx.ones((2, 3, 3))
    with pytest.raises(ValueError, match=r"\[gather_mm\].*stop_gradient"):
        mx.vjp(lambda picks: mx.gather_mm(x, x, picks), [mx.array([1, 0])], [x])


@pytest.mark.parametrize(("bound", "dtype"), [(5, mx.uint8), (-1, mx.int32), (2**62, mx.uint64)])
def test_a_bound_outside_the_axis_raises(bound, dtype):
    with pytest.raises(IndexError, match=f"from 0 to 4, got {bound}"):
        mx.eval(mx.segmented_mm(mx.ones((2, 4)), mx.ones((4, 2)), mx.array([0, bound], dtype)))
    check_engine_works()


@pytest.mark.parametrize(
    ("action", "message"),
    [
        (lambda x: mx.block_masked_mm(x, x.T, 16, x[:1, :1]), "32 or 64, got 16"),
        (lambda x: mx.block_masked_mm(x, x, 32, x[:1, :1]), "must match"),
        (lambda x: mx.block_masked_mm(x, x.T, 32, mask_rhs=x), "mask_rhs must have an entry"),
        (lambda x: mx.block_masked_mm(x * 1j, x.T, 32, x[:1, :1]), "real and floating"),
        (lambda x: mx.segmented_mm(x[None], x.T, mx.array([0, 1])), "must be matrices"),
        (lambda x: mx.segmented_mm(x, x.T, mx.array([0.0, 1.0])), "must be integers"),
        (lambda x: mx.segmented_mm(x, x.T, mx.array([0, 1, 2])), "a start and a stop"),
    ],
)
def test_refusals(action, message):
    with pytest.raises(ValueError, match=message):
        action(mx.ones((2, 3)))
