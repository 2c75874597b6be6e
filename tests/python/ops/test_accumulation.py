"""Long sums are as good as `sum`, however they are formed."""

import math

import numpy as np
import pytest

import treadle
import treadle.core as mx
from support import labelled, sample, to_mx, to_numpy
from treadle import nn

COUNT = 1 << 21
TENTH = float(np.float32(0.1))


def tenths(*shape):
    return mx.full(shape, 0.1)


def slope_at(function, x):
    return mx.grad(lambda v: (function(v) * 0.1).sum())(x)


@pytest.mark.parametrize(
    "total",
    labelled(
        [
            ("cumsum", lambda: mx.cumsum(tenths(COUNT))[-1]),
            ("cumsum", lambda: mx.cumsum(tenths(COUNT, 2), 0)[-1]),
            ("cumsum", lambda: mx.cumsum(tenths(2, COUNT, 3), 1, reverse=True)[:, 0]),
            ("complex", lambda: mx.cumsum(tenths(COUNT, 2) * 1j, 0)[-1].imag),
            ("logcumsumexp", lambda: mx.exp(mx.logcumsumexp(mx.log(tenths(COUNT)))[-1])),
            ("logcumsumexp", lambda: mx.exp(mx.logcumsumexp(mx.log(tenths(COUNT, 2)), 0)[-1])),
            ("complex", lambda: mx.exp(mx.logcumsumexp(mx.log(tenths(COUNT)) + 0j)[-1]).real),
            ("scatter", lambda: mx.zeros(1).at[mx.zeros(COUNT, mx.int32)].add(0.1)),
            ("scatter", lambda: mx.zeros((9, 3)).at[mx.full(COUNT, 4)].add(0.1)[4]),
            ("scatter", lambda: mx.zeros((2, 9)).at[:, mx.full(COUNT, 4)].add(0.1)[:, 4]),
            ("lookup", lambda: slope_at(lambda w: w[mx.zeros(COUNT, mx.int32)], mx.ones((1, 2)))),
            ("broadcast", lambda: slope_at(lambda w: w + mx.zeros((COUNT, 1)), mx.ones(2))),
            ("dot", lambda: tenths(COUNT) @ mx.ones(COUNT)),
            ("matmul", lambda: tenths(1, COUNT) @ mx.ones((COUNT, 3))),
            ("matmul", lambda: tenths(9, COUNT) @ mx.ones((COUNT, 3))),
            (
                "norm",
                lambda: slope_at(lambda w: mx.fast.rms_norm(mx.ones((COUNT, 2)), w, 0), mx.ones(2)),
            ),
            (
                "conv",
                lambda: slope_at(
                    lambda w: mx.conv1d(mx.ones((1, COUNT, 2)), w), mx.ones((2, 1, 2))
                ),
            ),
            ("pool", lambda: nn.AvgPool1d(COUNT)(tenths(1, COUNT, 2)) * COUNT),
        ]
    ),
)
def test_a_sum_of_millions_of_equal_terms_does_not_drift(total):
    np.testing.assert_allclose(to_numpy(total()), TENTH * COUNT, 1e-4)


@pytest.mark.parametrize("shape", [(COUNT,), (COUNT, 2)])
def test_float64_sums_do_not_drift(shape):
    x = mx.full(shape, 0.1, mx.float64)
    scattered = mx.zeros_like(x[:1]).at[mx.zeros(COUNT, mx.int32)].add(x)
    for total in mx.cumsum(x, 0)[-1], scattered:
        np.testing.assert_allclose(to_numpy(total), 0.1 * COUNT, 1e-15)


def test_a_long_running_product_does_not_drift():
    factor = float(np.float32(1 + 2e-7))
    found = mx.cumprod(mx.full((COUNT, 2), factor), 0)[-1]
    np.testing.assert_allclose(to_numpy(found), math.pow(factor, COUNT), 1e-6)


@pytest.mark.parametrize("seed", range(12))
def test_a_scatter_with_crowded_and_rare_places_equals_numpy(seed):
    rng = np.random.default_rng(seed)
    shape = [(700,), (700, 3), (2, 700), (2, 700, 520)][seed % 4]
    where = (slice(None),) * (shape[0] == 2)
    indices = np.minimum(rng.zipf(1.3, 2500), 700) - 1
    expected = sample(*shape, dtype=np.float64)
    target = to_mx(expected.T.astype(np.float32)).T if seed % 3 else mx.array(expected)
    updates = sample(*expected[(*where, indices)].shape, seed=1)
    found = target.at[(*where, mx.array(indices))].add(mx.array(updates))
    np.add.at(expected, (*where, indices), updates)
    np.testing.assert_allclose(to_numpy(found), expected, 1e-5, 2e-5)


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.complex64])
@pytest.mark.parametrize("row", [(), (3,)])
def test_a_histogram_that_threads_share_equals_numpy_and_keeps_its_bits(dtype, row):
    indices = np.random.default_rng(0).integers(1, 50, 150_001)
    updates = sample(len(indices), *row, dtype=dtype)
    start = sample(50, *row, dtype=dtype, seed=1)
    start[0] = -0.0
    expected = start.astype(np.promote_types(dtype, np.longdouble))
    np.add.at(expected, indices, updates)

    def found_on(threads):
        treadle.set_thread_count(threads)
        return to_numpy(to_mx(start).at[mx.array(indices)].add(to_mx(updates)))

    usual = treadle.thread_count()
    try:
        one, three = found_on(1), found_on(3)
    finally:
        treadle.set_thread_count(usual)
    np.testing.assert_allclose(one, expected.astype(dtype), 2 * np.finfo(dtype).eps, 1e-14)
    assert one.tobytes() == three.tobytes()
    assert np.signbit(one[0].real).all()
