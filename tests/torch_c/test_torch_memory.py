"""A copy holds nothing of its source, and an indexed write moves only what it writes."""

import numpy as np
import pytest
from torch_client import Failure, at, atg, gradients, peak_memory_of, tensor

ROWS, WIDTH = 2048, 64
BUFFER_BYTES = ROWS * WIDTH * 4


def numbered(*shape):
    return np.arange(np.prod(shape), dtype="float32").reshape(shape)


def copied(source, *leading):
    target = atg.zeros([*leading, *source.shape], "float32", -1)
    at.copy_(target, source)
    return target


COPIES = {
    "copy_": copied,
    "broadcasting copy_": lambda x: copied(x, 3),
    "clone": atg.clone,
    "to": lambda x: atg.to2(x, "float32", False, True),
    "flip": lambda x: atg.flip(x, [0]),
    "repeat": lambda x: atg.repeat(x, [2, 1]),
    "cat": lambda x: atg.cat([x], 0),
    "stack": lambda x: atg.stack([x], 0),
    "roll": lambda x: atg.roll(x, [0], [0]),
    "pad": lambda x: atg.constant_pad_nd(x, [0, 0]),
    "sum": lambda x: atg.sum1(atg.unsqueeze(x, 0), [0], False, "float32"),
    "cat_out": lambda x: atg.cat_out(tensor([0.0]), [x], 0),
    "add": lambda x: atg.add(tensor([0.0], requires_grad=True), x),
}


@pytest.mark.parametrize("requires_grad", [False, True])
@pytest.mark.parametrize("name", COPIES)
def test_copied_rows_do_not_hold_their_buffer(name, requires_grad):
    values, kept = numbered(ROWS, WIDTH), []
    # One has no derivative, and the other saves its input.
    buffer = tensor(values, requires_grad=requires_grad and name not in ("cat_out", "stack"))
    ones = tensor(np.ones(WIDTH, "float32"))

    def copy_and_overwrite_rows():
        for row in range(4):
            kept.append(COPIES[name](at.get(buffer, row)))
            at.copy_(at.get(atg.data(buffer), row), ones)

    assert peak_memory_of(copy_and_overwrite_rows) < BUFFER_BYTES / 8
    assert [np.unique(copy.numpy()).tolist() for copy in kept] == values[:4].tolist()


def index_of(*positions):
    return tensor(np.array(positions))


def everywhere(row, source):
    return tensor(np.full(source.shape, row))


# Each puts the one row of `source` in row 5, or adds it there.
WRITES = {
    "index_copy_": (lambda x, source: atg.index_copy_(x, 0, index_of(5), source), False),
    "index_add_": (lambda x, source: atg.index_add_(x, 0, index_of(5), source), True),
    "index_put_": (lambda x, source: atg.index_put_(x, [index_of(5)], source, False), False),
    "index_put_ from the end": (
        lambda x, source: atg.index_put_(x, [index_of(5 - x.shape[0])], source, True),
        True,
    ),
    "scatter_": (lambda x, source: atg.scatter_(x, 0, everywhere(5, source), source), False),
    "scatter_add_": (lambda x, source: atg.scatter_add_(x, 0, everywhere(5, source), source), True),
    "put_": (
        lambda x, source: atg.put_(
            x, tensor(np.arange(x.shape[1]) + (5 - x.shape[0]) * x.shape[1]), source, False
        ),
        False,
    ),
}
# As views of a tensor, and of an array.
TARGETS = {
    "whole": (lambda x: x, lambda a: a),
    "reshaped": (lambda x: atg.view(x, [-1, 32]), lambda a: a.reshape(-1, 32)),
    "rows": (lambda x: atg.narrow(x, 0, 3, 1500), lambda a: a[3:1503]),
    "columns": (lambda x: atg.slice(x, 1, 1, WIDTH, 2), lambda a: a[:, 1::2]),
}


@pytest.mark.parametrize("requires_grad", [False, True])
@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("name", WRITES)
def test_an_indexed_write_copies_nothing_else(name, target, requires_grad):
    (write, adds), (view, array_view) = WRITES[name], TARGETS[target]
    expected, weights = numbered(ROWS, WIDTH), numbered(ROWS, WIDTH)
    buffer = tensor(expected)
    row = -numbered(1, array_view(expected).shape[1])
    source = tensor(row, requires_grad=requires_grad)
    assert peak_memory_of(lambda: write(view(buffer), source)) < BUFFER_BYTES / 8
    array_view(expected)[5] = row + adds * array_view(expected)[5]
    np.testing.assert_array_equal(buffer.numpy(), expected)
    if requires_grad:
        (found,) = gradients([atg.mul(buffer, tensor(weights))], [source])
        np.testing.assert_array_equal(found.numpy(), array_view(weights)[5:6])


def test_writes_of_numbers_and_of_the_tensors_own_rows_copy_nothing_else():
    expected = numbered(ROWS, WIDTH)
    buffer = tensor(expected)

    def write():
        atg.index_fill_(buffer, 0, index_of(1, 3), 7)
        atg.index_fill_(atg.t(buffer), 1, index_of(4), 8)
        atg.index_copy_(buffer, 0, index_of(6), atg.narrow(buffer, 0, 9, 1))
        atg.fill_diagonal_(buffer, -1, False)

    assert peak_memory_of(write) < BUFFER_BYTES / 8
    expected[[1, 3]], expected[4], expected[6] = 7, 8, expected[9]
    np.fill_diagonal(expected, -1)
    np.testing.assert_array_equal(buffer.numpy(), expected)


@pytest.mark.parametrize("axes", [(0,), (1,), (3,), (1, 2), (0, 2), (1, 3)], ids=str)
def test_a_write_to_a_permuted_view_follows_numpys_order(axes):
    expected = numbered(20, 21, 22, 23)
    buffer = tensor(expected)
    view, array_view = atg.permute(buffer, [2, 0, 3, 1]), expected.transpose(2, 0, 3, 1)
    positions = dict(zip(axes, [np.array([[-1], [2]]), np.array([3, -4, 5])]))
    subscript = tuple(positions.get(axis, slice(None)) for axis in range(4))
    values = -numbered(*array_view[subscript].shape)
    indices = [tensor(positions[axis]) if axis in axes else None for axis in range(4)]
    atg.index_put_(view, indices, tensor(values), False)
    array_view[subscript] = values
    np.testing.assert_array_equal(buffer.numpy(), expected)


def test_an_indexed_write_spares_earlier_copies_and_a_refused_one_changes_nothing():
    values = numbered(ROWS, WIDTH)
    buffer = tensor(values)
    copy, functional = atg.clone(buffer), atg.index_fill(atg.t(buffer), 1, index_of(0), 0)
    with pytest.raises(Failure, match="out of bounds"):
        atg.index_fill_(buffer, 0, index_of(0, ROWS), 7)
    np.testing.assert_array_equal(buffer.numpy(), values)
    atg.index_fill_(buffer, 0, index_of(1), 7)
    np.testing.assert_array_equal(copy.numpy(), values)
    np.testing.assert_array_equal(functional.numpy().T[1:], values[1:])
