"""TREADLE_INDICES is read once, so the checks of clamping run in a new process."""

import os
import subprocess
import sys

import numpy as np
import pytest

import treadle.core as mx
import treadle.nn as nn

TABLE = np.arange(24.0).reshape(2, 4, 3) + 1
STRAY = [[1, 9, 1, -100, -1, 4], [7, -5], [0, 2]]
UPDATES = {
    "add": np.add,
    "multiply": np.multiply,
    "maximum": np.maximum,
    "minimum": np.minimum,
    "assign": lambda old, new: new,
}


def nearest(indices, length):
    return np.clip(indices, -length, length - 1) % length


def written(table, indices, values, mode):
    if mode != "assign":
        return getattr(table.at[:, indices], mode)(values)
    table = mx.array(table)
    table[:, indices] = values
    return table


def check_reads():
    table = mx.array(TABLE)
    for indices in STRAY:
        expected = TABLE[:, nearest(indices, 4)]
        for read in (lambda i: table[:, i], mx.compile(lambda i: mx.take(table, i, 1))):
            assert np.array_equal(read(mx.array(indices)), expected)
    assert np.array_equal(table[5, -9], TABLE[1, 0])
    assert np.array_equal(table[mx.array([2**64 - 1], mx.uint64)], TABLE[1:])
    assert np.array_equal(mx.vmap(mx.take)(table, mx.array([99, -99])), [12, 13])
    shapeless = mx.compile(mx.take, shapeless=True)
    assert [shapeless(mx.arange(n), mx.array(5)).item() for n in (3, 9)] == [2, 5]
    picked = mx.gather_mm(mx.eye(4)[None], table, rhs_indices=mx.array([7]))
    assert np.array_equal(picked, TABLE[1:])
    bag = mx.embedding_bag(mx.array([9, 0]), table[0], mx.array([0]), mode="sum")
    assert np.array_equal(bag, [TABLE[0, 3] + TABLE[0, 0]])


def check_writes():
    for indices in STRAY:
        values = np.arange(len(indices) * 3.0).reshape(-1, 3) * 2
        for mode, combine in UPDATES.items():
            expected = TABLE.copy()
            for index, value in zip(indices, values, strict=True):
                if -4 <= index < 4:
                    expected[:, index] = combine(expected[:, index], value)
            for write in (written, mx.compile(written)):
                result = write(mx.array(TABLE), mx.array(indices), mx.array(values), mode)
                assert np.array_equal(result, expected), (indices, mode)
    x = mx.zeros((2, 2))
    x[2] = 1
    x[mx.array([0, 1, 2]), mx.array([[2], [1]], mx.uint64)] = 3
    assert x.tolist() == [[0, 3], [0, 3]]


def check_gradients():
    def masked_loss(logits, labels):
        return (nn.losses.cross_entropy(logits, labels) * (labels >= 0)).sum()

    gradient = mx.grad(masked_loss)(mx.zeros((2, 2)), mx.array([1, -100]))
    assert gradient.tolist() == [[0.5, -0.5], [0, 0]]
    indices = mx.array([9, 1, 9])
    assert mx.grad(lambda x: x[indices].sum())(mx.ones(3)).tolist() == [0, 1, 2]
    for mode, kept in (("assign", 0), ("add", 1)):
        total = lambda x, values: written(x, indices, values, mode).sum()
        by_target, by_values = mx.grad(total, (0, 1))(mx.ones((1, 3)), mx.ones(3))
        assert (by_target.tolist(), by_values.tolist()) == ([[1, kept, 1]], [0, 1, 0])


def run_checks(policy):
    environment = os.environ | {"TREADLE_INDICES": policy}
    command = [sys.executable, __file__]
    return subprocess.run(command, env=environment, capture_output=True, text=True, timeout=120)


def test_reads_are_clamped_and_writes_are_dropped():
    done = run_checks("clamp")
    assert (done.returncode, done.stderr) == (0, "")


def test_an_unknown_policy_is_refused():
    assert "TREADLE_INDICES must be 'check' or 'clamp', got 'wrap'" in run_checks("wrap").stderr


@pytest.mark.parametrize("index", [2, [2]])
def test_the_default_error_names_the_switch(index):
    with pytest.raises(IndexError, match="index 2 is out of bounds.*TREADLE_INDICES=clamp"):
        mx.ones(2)[index]


if __name__ == "__main__":
    check_reads()
    check_writes()
    check_gradients()
