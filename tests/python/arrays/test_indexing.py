"""Reading, assignment and `.at`, against NumPy."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp

import treadle.core as mx
from support import check, to_mx

S = np.s_
ROWS = np.array([2, 0, 2, -1], np.int32)
GRID = np.array([[0], [3], [1]], np.uint8)
NONE = np.array([], np.int32)

SUBSCRIPTS = [
    *[0, -4, S[1, 2], S[1, -2, 3], (), S[...], S[None], S[..., 0], S[1, ..., None, 2]],
    *[S[:], S[1:3], S[-99:99], S[3:1], S[::-1], S[:, 4:0:-2], S[..., -2::-3], S[::99], S[-99::-1]],
    *[
        S[None, :, None, 1:, None],
        S[2**40 :],
        S[:: -(2**40)],
        np.int64(2),
        S[np.int8(1) : np.uint8(3)],
    ],
    *[ROWS, GRID, NONE, np.array(1), [3, 1], [[0], [2]], S[:, ROWS], S[..., GRID], S[:, NONE]],
    *[S[ROWS, ROWS], S[GRID, ROWS, ROWS], S[:, GRID, ROWS], S[ROWS, :, GRID], S[ROWS, ..., ROWS]],
    *[
        S[1, ROWS],
        S[1, :, ROWS],
        S[:, 1, ROWS],
        S[ROWS, 1:99, -1],
        S[::-2, ROWS, ::2],
        S[ROWS, 3:1],
    ],
    *[
        S[None, ROWS],
        S[ROWS, None, ROWS],
        S[:, ROWS, None],
        S[:, ROWS, ..., ROWS],
        S[[1, 2], [0, 4]],
    ],
]


def translated(subscripts):
    return tuple(map(to_mx, subscripts)) if isinstance(subscripts, tuple) else to_mx(subscripts)


def numbered(shape, start=0):
    return np.arange(start, start + np.prod(shape, dtype=int), dtype=np.int32).reshape(shape)


def label(subscripts):
    return "".join(repr(subscripts).split())


def check_reading(source, subscripts):
    check(mx.array(source)[translated(subscripts)], source[subscripts], dtype=mx.int32)


def check_assignment(source, subscripts):
    shape = source[subscripts].shape
    for value in (-1, numbered(shape, 1000), numbered(shape[-1:], 1000)):
        x, expected = mx.array(source), source.copy()
        x[translated(subscripts)] = to_mx(value)
        expected[subscripts] = value
        check(x, expected, dtype=mx.int32)


@pytest.mark.parametrize("subscripts", SUBSCRIPTS, ids=label)
def test_reading(subscripts):
    source = numbered((4, 5, 6))
    check_reading(source, subscripts)
    backwards = mx.array(source.T.copy()).T[::-1, :, ::-1]
    check(backwards[translated(subscripts)], source[::-1, :, ::-1][subscripts])


@pytest.mark.parametrize("subscripts", SUBSCRIPTS, ids=label)
def test_assignment(subscripts):
    check_assignment(numbered((4, 5, 6)), subscripts)


@pytest.mark.parametrize("subscripts", SUBSCRIPTS, ids=label)
def test_at(subscripts):
    source = numbered((4, 5, 6)).astype(np.float32) - 60
    value = 2.0 ** (numbered(source[subscripts].shape) % 5)
    value = np.array(value, np.float32)
    x = mx.array(source)
    for mode in ["add", "subtract", "multiply", "divide", "maximum", "minimum"]:
        expected = source.copy()
        getattr(np, mode).at(expected.reshape(-1), numbered(source.shape)[subscripts], value)
        check(getattr(x.at[translated(subscripts)], mode)(mx.array(value)), expected)
    check(x, source)


@st.composite
def arrays_with_subscripts(draw):
    shape = draw(hnp.array_shapes(min_dims=0, max_dims=5, min_side=0, max_side=4))
    if 0 in shape or draw(st.booleans()):
        return numbered(shape), draw(hnp.basic_indices(shape, allow_newaxis=True))
    subscripts = []
    for length in shape:
        places = st.integers(-length, length - 1)
        index_arrays = hnp.arrays(np.int32, st.sampled_from([(), (2,), (3, 1)]), elements=places)
        subscripts += [None] * (draw(st.integers(0, 4)) == 4)
        subscripts.append(draw(places | st.slices(length) | index_arrays))
    return numbered(shape), tuple(subscripts)


@settings(max_examples=400, deadline=None, derandomize=True, database=None)
@given(arrays_with_subscripts())
def test_any_subscripts(case):
    check_reading(*case)
    check_assignment(*case)


def test_numpy_arrays_index_too():
    source = numbered((4, 5))
    check(mx.array(source)[GRID, ROWS], source[GRID, ROWS])


def test_slice_bounds_may_be_arrays():
    check(mx.arange(9)[mx.array(2) : mx.array(8, mx.uint8) : mx.array(3)], [2, 5])


def test_assignment_converts_the_value():
    x = mx.zeros((3, 2), mx.int16)
    x[0] = mx.array([1.9, -2.9])
    x[1] = [3, 4]
    x[2] = mx.array([[[True, False]]])
    check(x, [[1, -2], [3, 4], [1, 0]], dtype=mx.int16)


def test_assignment_may_read_its_own_target():
    x = mx.arange(6)
    x[1:] = x[:-1]
    x[::-1] = x
    x[mx.array([0, 1])] += x[2:4]
    check(x, [6, 4, 2, 1, 0, 0])


def test_assignment_changes_every_name_for_the_array_and_no_result_of_it():
    x = mx.arange(4)
    alias, view, pending = x, x[1:], x * 2
    mx.eval(view)
    x[2] = 9
    check(alias, [0, 1, 9, 3])
    check(view, [1, 2, 3])
    check(pending, [0, 2, 4, 6])


def test_a_refused_assignment_changes_nothing():
    x = mx.arange(4)
    with pytest.raises(IndexError):
        x[4] = 1
    with pytest.raises(ValueError):
        x[:2] = mx.ones(3)
    check(x, [0, 1, 2, 3])


def test_a_position_beyond_32_bits_needs_an_axis_that_long():
    assert mx.broadcast_to(mx.array(7), (2**33,))[: 2**32][2**31].item() == 7
    with pytest.raises(ValueError, match=r"4294967296 is far beyond shape \(3,\)"):
        mx.arange(3)[: 2**32]


@pytest.mark.parametrize("mode", ["edge", "reflect", "symmetric"])
@pytest.mark.parametrize(
    ("shape", "widths"),
    [
        ((3, 4, 9, 21), [(0, 0), (0, 0), (1, 2), (3, 0)]),
        ((2, 5, 6, 8), [(0, 0), (7, 1), (0, 13), (0, 0)]),
        ((4, 3, 300), [(1, 1), (0, 0), (0, 400)]),
        ((700,), [(5, 9)]),
    ],
)
def test_padding_with_copies_and_its_gradient(mode, shape, widths):
    sources = np.pad(numbered(shape), widths, mode)
    x = mx.array(numbered(shape), mx.float32)
    check(mx.pad(x, widths, mode), sources)
    copies = np.bincount(sources.ravel()).reshape(shape)
    check(mx.grad(lambda y: mx.pad(y, widths, mode).sum())(x), copies)


def test_a_range_of_indices_is_checked_as_it_is_used():
    x = mx.zeros((5, 2))
    for indices in mx.arange(6), mx.arange(1, 6), mx.arange(0, 6, 5), mx.argsort(mx.arange(6))[3:]:
        with pytest.raises(IndexError, match="index 5 is out of bounds"):
            x[indices]


@pytest.mark.parametrize("mode", ["add", "multiply", "maximum"])
@pytest.mark.parametrize(
    "subscripts", [np.array(7), GRID % 2, S[:, ROWS], S[ROWS, ROWS]], ids=label
)
def test_a_few_half_precision_rows_are_combined_in_float32(subscripts, mode):
    rng = np.random.default_rng(0)
    source = rng.standard_normal((64, 128, 32)).astype(np.float16)
    updates = rng.standard_normal(source[subscripts].shape).astype(np.float16)
    expected = source.astype(np.float32)
    getattr(np, mode).at(expected, subscripts, updates.astype(np.float32))
    found = getattr(mx.array(source).at[translated(subscripts)], mode)(mx.array(updates))
    np.testing.assert_array_equal(np.array(found), expected.astype(np.float16))


@pytest.mark.parametrize("dtype", [np.uint8, np.int16, np.float32, np.int64])
def test_short_rows_are_copied_backwards(dtype):
    whole = np.arange(7 * 140).reshape(7, 140).astype(dtype)
    for width in range(1, 134):
        view = S[:, width:0:-1]
        assert np.array_equal(mx.contiguous(mx.array(whole)[view]), whole[view])
