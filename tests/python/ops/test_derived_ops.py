"""Options and refusals of the ops that are made of others. test_properties.py has their values."""

import numpy as np
import pytest

import treadle.core as mx
from support import check, labelled, sample, to_mx

X = sample(3, 4, 5)


@pytest.mark.parametrize("name", ["bartlett", "blackman", "hamming", "hanning"])
@pytest.mark.parametrize("length", [0, 1, 2, 7, 400])
def test_window(name, length):
    check(getattr(mx, name)(length), getattr(np, name)(length), 1e-7, mx.float32)


@pytest.mark.parametrize("options", [{}, {"sparse": True}, {"indexing": "ij"}])
def test_meshgrid(options):
    axes = [sample(2), sample(3), sample(4)]
    grids = mx.meshgrid(*to_mx(axes), **options)
    assert type(grids) is tuple
    for grid, expected in zip(grids, np.meshgrid(*axes, **options), strict=True):
        check(grid, expected)


def test_atleast_gives_a_list_for_several():
    assert [x.shape for x in mx.atleast_3d(1.5, mx.ones(2))] == [(1, 1, 1), (1, 2, 1)]


def test_correction_is_ddof():
    check(mx.var(mx.array(X), 1, correction=1), X.var(1, ddof=1), 1e-6)
    check(mx.array(X).std(correction=2), X.std(ddof=2), 1e-6)


def test_the_array_api_names():
    for name in ["acos", "acosh", "asin", "asinh", "atan", "atanh", "permute_dims"]:
        x = sample(2, 3, low=0, high=1) + (name == "acosh")
        check(getattr(mx, name)(mx.array(x)), getattr(np, name)(x), 1e-6)
    for name in ["atan2", "pow", "bitwise_left_shift", "bitwise_right_shift"]:
        check(getattr(mx, name)(mx.array([9, 2]), 3), getattr(np, name)([9, 2], 3), 1e-6)
    check(mx.matrix_norm(mx.array(X[0])), np.linalg.matrix_norm(X[0]), 1e-6)
    check(mx.cumulative_sum(mx.array([2, 3])), [2, 5])
    check(mx.cumulative_prod(mx.array([2, 3])), [2, 6])
    assert mx.empty_like(mx.empty((2, 3), mx.int8)).nbytes == 6


def test_arange_names_its_bound_and_needs_a_dtype_when_huge():
    check(mx.arange(stop=5, step=2), [0, 2, 4])
    with pytest.raises(TypeError):
        mx.arange(start=1, step=2)
    assert mx.arange(2**32, dtype=mx.int64).shape == (2**32,)


class TestUnique:
    VALUES = np.array([[4, 1, 4], [9, 1, 4]], np.int32)

    def test_gives_what_numpy_does(self):
        options = {"return_index": True, "return_inverse": True, "return_counts": True}
        found = mx.unique(mx.array(self.VALUES), **options)
        for actual, expected in zip(found, np.unique(self.VALUES, **options), strict=True):
            check(actual, expected)

    def test_a_size_cuts_or_pads_and_lets_it_compile(self):
        padded = mx.compile(lambda x: mx.unique(x, 5, return_counts=True, fill_value=-1))
        values, counts = padded(mx.array(self.VALUES))
        check(values, [1, 4, 9, -1, -1])
        check(counts, [2, 3, 1, 0, 0])
        check(mx.unique(mx.array(self.VALUES), 2), [1, 4])
        check(mx.unique(mx.array(self.VALUES), 4), [1, 4, 9, 1])
        check(mx.unique(mx.zeros(0), 2, fill_value=7), [7, 7])


@pytest.mark.parametrize(
    "subscripts",
    [
        X > 0,
        X > 9,
        X[:, 0, 0] > 0,
        (1, X[0] > 0),
        (..., X[0, 0] > 0, None),
        (np.array([True, False, True]), slice(None), np.array([4, 0])),
        [True, False, True],
        np.array(False),
        (0, np.array(True)),
    ],
)
def test_a_mask_reads_and_adds_as_in_numpy(subscripts):
    x, expected = mx.array(X), X.copy()
    check(x[subscripts], X[subscripts])
    expected[subscripts] += 1
    check(x.at[subscripts].add(1), expected)


class TestDynamicSlice:
    def test_its_start_may_change_under_compile(self):
        read = mx.compile(lambda x, start: mx.slice(x, start, (2, 0), (2, 3, 2)))
        write = mx.compile(lambda x, start: mx.slice_update(x, mx.zeros((2, 3, 2)), start, (2, 0)))
        for column, row in [(0, 1), (3, 0), (-3, -3)]:
            block, start = np.s_[row : row + 2, :3, column : column + 2], mx.array([column, row])
            expected = X.copy()
            expected[block] = 0
            check(read(mx.array(X), start), X[block])
            check(write(mx.array(X), start), expected)

    @pytest.mark.parametrize("start", [4, -1, -6, 2**40])
    def test_a_block_never_wraps_around(self, start):
        with pytest.raises(IndexError):
            mx.eval(mx.slice(mx.arange(5), mx.array([start]), [0], [2]))


A = mx.array(X)
HEADS = mx.ones((1, 2, 2, 3))


REFUSALS = [
    ("hanning", lambda: mx.hanning(-1)),
    ("meshgrid", lambda: mx.meshgrid(A, indexing="yx")),
    ("unstack", lambda: mx.unstack(A, axis=3)),
    ("median", lambda: mx.median(A[:0], 0)),
    ("count_nonzero", lambda: mx.count_nonzero(A, (0, 0))),
    ("trace", lambda: mx.trace(A, 0, 1, 1)),
    ("diff", lambda: mx.diff(A, -1)),
    ("var", lambda: mx.var(A, ddof=1, correction=2)),
    ("arange", lambda: mx.arange(2**31)),
    ("unique", lambda: mx.unique(A, -1)),
    ("nonzero", lambda: mx.nonzero(mx.array(1))),
    ("masked_select", lambda: mx.masked_select(A, A)),
    ("masked_select", lambda: mx.masked_select(A, A[0] > 0)),
    ("getitem", lambda: A[:, A[0].T > 0]),
    ("eval", lambda: mx.compile(lambda x: x[x > 0])(A)),
    ("slice", lambda: mx.slice(A, mx.array([0]), [0], (4, 1, 1))),
    ("slice", lambda: mx.slice(A, mx.array([0.0]), [0], (1, 1, 1))),
    ("slice_update", lambda: mx.slice_update(A, A[0], mx.array([0, 0]), [0])),
    ("searchsorted", lambda: mx.vmap(mx.searchsorted)(A[0], A[0])),
    ("pad", lambda: mx.vmap(lambda x: mx.pad(x, 1, constant_values=x[0]))(A[0])),
    ("take", lambda: mx.take(A[:0], 0, 0)),
    ("gated_delta_update", lambda: mx.fast.gated_delta_update(HEADS, HEADS, HEADS, A, A)),
]


@pytest.mark.parametrize(("op", "action"), labelled((row[0], *row) for row in REFUSALS))
def test_a_refusal_names_the_op(op, action):
    with pytest.raises(ValueError, match=rf"^\[{op}\]"):
        action()


@pytest.mark.parametrize("shape", [(1, 1), (2, 1, 3), (3, 2)], ids=str)
@pytest.mark.parametrize("k", range(-4, 5))
def test_a_triangle_may_hold_all_or_nothing(shape, k):
    x = sample(*shape)
    check(mx.tril(mx.array(x), k), np.tril(x, k), dtype=mx.float32)
    check(mx.triu(mx.array(x), k), np.triu(x, k), dtype=mx.float32)
