"""Segments, embedding bags and sparse products against plain loops and dense matrices."""

import numpy as np
import pytest

import treadle.core as mx
from support import check, check_derivatives, sample, to_mx, to_numpy
from transform_checks import check_transforms, check_vmap

MODES = ["sum", "mean", "max"]
DATA = sample(7, 2, 3, dtype=np.float64)
IDS = np.array([3, 0, 3, 1, 0, 3, 3])
TABLE = sample(6, 4, dtype=np.float64)


def pooled(groups, mode):
    return np.stack([getattr(np, mode)(g, 0) if len(g) else np.zeros(g.shape[1:]) for g in groups])


@pytest.mark.parametrize("mode", MODES)
def test_segment_reduce(mode):
    def reduce(data):
        return mx.segment_reduce(data, to_mx(IDS), 5, mode)

    for data in (DATA, (10 * DATA).astype(np.int32)):
        check(reduce(to_mx(data)), pooled([data[i == IDS] for i in range(5)], mode), 1e-6)
    check_derivatives(reduce, DATA)


def test_segment_argmax_finds_the_first_maximum_or_nan():
    data = mx.array([1, 5, 5, np.nan, 9, -np.inf])
    check(mx.segment_argmax(data, mx.array([0, 0, 0, 1, 1, 3]), 4), [1, 3, 6, 5], dtype=mx.int64)


def test_a_mean_of_halves_does_not_overflow():
    data = mx.full((4,), 60000, mx.float16)
    check(mx.segment_reduce(data, mx.zeros(4, mx.int32), 1, "mean"), [60000], dtype=mx.float16)


def test_segment_ids_skip_empty_segments():
    check(mx.segment_ids(mx.array([0, 0, 2, 2, 5, 5]), 5), [1, 1, 3, 3, 3], dtype=mx.int64)


@pytest.mark.parametrize("mode", MODES)
def test_embedding_bag(mode):
    indices, offsets = np.array([5, 1, 1, 0, 2, 4]), np.array([0, 3, 3, 5])
    weights = sample(6, dtype=np.float64)

    def bags(table, scales):
        return mx.embedding_bag(to_mx(indices), table, to_mx(offsets), mode, scales)

    expected = pooled(np.split(TABLE[indices] * weights[:, None], offsets[1:]), mode)
    check(bags(to_mx(TABLE), to_mx(weights)), expected, 1e-13)
    check_derivatives(lambda table: bags(table, None), TABLE)
    check_derivatives(lambda scales: bags(to_mx(TABLE), scales), weights)
    matrix = indices.reshape(2, 3)
    check(
        mx.embedding_bag(to_mx(matrix), to_mx(TABLE), mode=mode), pooled(TABLE[matrix], mode), 1e-13
    )


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("width", [1, 3, 8, 125, 2100])
@pytest.mark.parametrize(
    ("dtype", "tolerance"), [(mx.float64, 1e-12), (mx.float32, 1e-4), (mx.bfloat16, 8e-3)]
)
def test_bags_of_any_width_and_length(mode, width, dtype, tolerance):
    table = to_mx(sample(50, width + 1)).astype(dtype)[:, 1:]
    table[49, 0], table[48, -1] = np.nan, -np.inf
    indices = np.random.default_rng(0).integers(-50, -2, 900)
    indices[[4, 7]] = 49, 48
    offsets = np.array([0, 0, 3, 6, 7, 8, 700, *range(701, 900, 3), 900])
    rows = to_numpy(table).astype(np.float64)[indices]
    found = mx.embedding_bag(to_mx(indices), table, to_mx(offsets), mode)
    check(found, pooled(np.split(rows, offsets[1:]), mode), tolerance, dtype)


def test_a_long_bag_does_not_drift():
    total = mx.embedding_bag(mx.zeros((1, 2**21), mx.int32), mx.full((1, 2), 0.1), mode="sum")
    check(total, np.full((1, 2), 0.1 * 2**21), 4e-6)


def test_transforms_of_bags():
    indices, offsets = np.array([5, -5, 1, 0, 2, 4]), mx.array([0, 3, 3, 5])
    scales = sample(6, dtype=np.float64)

    def bags(table, weights, rows=indices):
        return mx.embedding_bag(to_mx(rows), table, offsets, "sum", weights)

    check_transforms(bags, [TABLE, scales])
    check_transforms(mx.grad(lambda t: bags(t, to_mx(scales)).square().sum()), [TABLE])
    check_vmap(lambda rows: bags(to_mx(TABLE), None, rows), [np.stack([indices, indices[::-1]])])


@pytest.mark.parametrize("dense", [TABLE, TABLE[:, 0]])
def test_sparse_matmul_adds_up_repeated_places(dense):
    values, columns = sample(7, dtype=np.float64), np.array([2, 0, 2, 5, 1, 4, 3])
    matrix = np.zeros((5, 6))
    np.add.at(matrix, (IDS, columns), values)

    def product(entries, right):
        return mx.sparse_matmul(entries, to_mx(IDS), to_mx(columns), 5, right)

    check(product(to_mx(values), to_mx(dense)), matrix @ dense, 1e-13)
    check_derivatives(lambda entries: product(entries, to_mx(dense)), values)
    check_derivatives(lambda right: product(to_mx(values), right), dense)


PAIR = mx.array([0, 1])


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: mx.segment_reduce(mx.ones(3), PAIR, 2), ValueError, "one id"),
        (lambda: mx.segment_reduce(mx.ones(2), PAIR, 2, "min"), ValueError, "mode"),
        (lambda: mx.segment_reduce(mx.ones(2), mx.ones(2), 2), ValueError, "integers"),
        (lambda: mx.segment_reduce(mx.ones(2), PAIR, 1), IndexError, "segment_reduce"),
        (lambda: mx.segment_ids(mx.array([0, 3, 2]), 2), ValueError, "ascend"),
        (lambda: mx.embedding_bag(PAIR, mx.ones((2, 2))), ValueError, "offsets"),
        (lambda: mx.embedding_bag(PAIR, mx.ones((2, 2)), PAIR + 1), ValueError, "from 0"),
        (lambda: mx.embedding_bag(PAIR[None], mx.ones((1, 2))), IndexError, "embedding_bag"),
        (lambda: mx.sparse_matmul(mx.ones(3), PAIR, PAIR, 2, mx.ones(2)), ValueError, "equally"),
        (lambda: mx.sparse_matmul(mx.ones(2), PAIR, PAIR, 2, mx.ones(1)), IndexError, "sparse"),
    ],
)
def test_refusals(call, error, message):
    with pytest.raises(error, match=message):
        mx.eval(call())
