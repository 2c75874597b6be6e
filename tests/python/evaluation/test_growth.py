"""Memory follows the size of the job, and not the product of its sides."""

import numpy as np
import pytest

import treadle.core as mx
from support import INTEGERS, check, labelled, sample, to_numpy

MIB = 1 << 20


def peak_of(action):
    mx.reset_peak_memory()
    before = mx.get_active_memory()
    mx.eval(action())
    return mx.get_peak_memory() - before


def slope(function, *shape):
    return lambda: mx.grad(lambda w: function(w).sum())(mx.ones(shape))


ROWS, CHOSEN = mx.ones((1000, 1, 128)), mx.arange(1000) % 4
WHOLE = mx.ones((300, 300), mx.int32)


def scales_gradient():
    codes, scales, biases = mx.quantize(mx.ones((4, 128, 128)))
    return mx.grad(lambda s: mx.gather_qmm(ROWS, codes, s, biases, None, CHOSEN).sum())(scales)


@pytest.mark.parametrize(
    "action",
    labelled(
        [
            ("experts", slope(lambda w: mx.gather_mm(ROWS, w, None, CHOSEN), 4, 128, 128)),
            ("experts", slope(lambda w: mx.gather_mm(w, ROWS.mT, CHOSEN), 4, 128, 128)),
            ("quantized experts", scales_gradient),
            ("lookup", slope(lambda w: mx.vmap(lambda i: w[i])(mx.arange(1000)), 1000, 16)),
            ("mapped matmul", slope(lambda w: mx.vmap(lambda x: w @ x)(ROWS[:, 0]), 128, 128)),
            ("broadcast matmul", slope(lambda w: ROWS[:, None] @ w, 2, 128, 128)),
            ("einsum", lambda: mx.einsum("ij,jk->ik", WHOLE, WHOLE)),
            ("tensordot", lambda: mx.tensordot(WHOLE, WHOLE, 1)),
            ("inner", lambda: mx.inner(WHOLE, WHOLE)),
            (
                "stride",
                lambda: mx.conv_transpose2d(
                    mx.ones((1, 2, 2, 1)), WHOLE[None, ..., None] * 1.0, 300
                ),
            ),
        ]
    ),
)
def test_a_small_job_takes_little_memory(action):
    assert peak_of(action) < 8 * MIB


@pytest.mark.parametrize("write", ["row", "indices", "whole"])
@pytest.mark.parametrize("evaluated", ["each row", "at the end"])
def test_rows_read_between_writes_keep_no_copies(write, evaluated):
    def run():
        buffer, rows = mx.zeros((200, 1024)), []
        for i in range(200):
            if write == "whole":
                buffer = buffer + 1
            else:
                buffer[i if write == "row" else mx.array([i])] = i + 1
            rows.append(buffer[i])
            if evaluated == "each row":
                mx.eval(rows[-1])
        check(mx.stack(rows)[:, 5], np.arange(1, 201))
        return rows

    assert peak_of(run) < 8 * MIB


def test_a_small_part_of_a_temporary_does_not_keep_it():
    before = mx.get_active_memory()
    last = mx.ones((256, 1024)).cumsum(0)[-1]
    check(last, np.full(1024, 256))
    assert mx.get_active_memory() - before < MIB // 16


@pytest.mark.parametrize("seed", range(8))
def test_the_gradients_of_picked_matrices_equal_those_of_gathered_ones(seed):
    rng = np.random.default_rng(seed)
    rows, depth, columns = [(1, 9, 7), (9, 7, 1), (2, 11, 12), (5, 4, 3)][seed % 4]
    a, b = mx.array(sample(6, rows, depth)), mx.array(sample(5, depth, columns))
    left, right = mx.array(rng.integers(-6, 6, (7, 1))), mx.array(rng.integers(-3, 3, (7, 3)))
    seeds = [mx.array(sample(7, 3, rows, columns))]
    found = mx.vjp(lambda a, b: mx.gather_mm(a, b, left, right), [a, b], seeds)[1]
    expected = mx.vjp(lambda a, b: a[left] @ b[right], [a, b], seeds)[1]
    for actual, wanted in zip(found, expected, strict=True):
        check(actual, to_numpy(wanted), 1e-4)


@pytest.mark.parametrize("shapes", [[(3, 4, 1, 6), (4, 6, 5)], [(2, 1, 6, 5), (3, 5, 1)]])
def test_the_gradients_of_a_broadcast_matmul_equal_their_definition(shapes):
    inputs = [mx.array(sample(*shape)) for shape in shapes]
    seeds = [mx.array(sample(*mx.matmul(*inputs).shape))]
    expected = mx.vjp(lambda a, b: (a[..., None] * b[..., None, :, :]).sum(-2), inputs, seeds)[1]
    for actual, wanted in zip(mx.vjp(mx.matmul, inputs, seeds)[1], expected, strict=True):
        check(actual, to_numpy(wanted), 1e-5)


@pytest.mark.parametrize("dtype", INTEGERS)
def test_an_integer_matmul_wraps_as_numpy_does(dtype):
    rng, limits = np.random.default_rng(0), np.iinfo(dtype)
    a, b = (rng.integers(limits.min, limits.max, s, dtype) for s in [(2, 5, 33), (2, 300, 33)])
    found = to_numpy(mx.einsum("bij,bkj->bik", mx.array(a), mx.array(b)))
    assert np.array_equal(found, a.astype(found.dtype) @ b.astype(found.dtype).swapaxes(1, 2))
