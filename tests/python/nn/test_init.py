"""Initializers, and the weights that layers start with."""

import numpy as np
import pytest

import treadle.core as mx
from treadle import nn
from treadle.nn import init
from treadle.utils import tree_flatten

WEIGHT = (40, 3, 5, 60)
FAN_IN, FAN_OUT = 15 * 60, 15 * 40
NORMAL, UNIFORM = 3.0, 1.8  # Their kurtoses.


@pytest.mark.parametrize(
    ("initializer", "options", "mean", "variance", "kurtosis"),
    [
        (init.normal(2, 3), {}, 2, 9, NORMAL),
        (init.uniform(-1, 5), {}, 2, 3, UNIFORM),
        (init.glorot_normal(), {}, 0, 2 / (FAN_IN + FAN_OUT), NORMAL),
        (init.glorot_uniform(), {"gain": 3}, 0, 18 / (FAN_IN + FAN_OUT), UNIFORM),
        (init.he_normal(), {"mode": "fan_out", "gain": 2}, 0, 4 / FAN_OUT, NORMAL),
        (init.he_uniform(), {}, 0, 1 / FAN_IN, UNIFORM),
    ],
)
def test_distributions(initializer, options, mean, variance, kurtosis):
    mx.random.seed(0)
    values = np.array(initializer(mx.zeros(WEIGHT), **options), np.float64)
    assert values.shape == WEIGHT
    standard = (values - mean) / np.sqrt(variance)
    # Each bound is about four standard errors of 36,000 normal samples.
    assert standard.mean() == pytest.approx(0, abs=0.02)
    assert (standard**2).mean() == pytest.approx(1, abs=0.03)
    assert (standard**4).mean() == pytest.approx(kurtosis, abs=0.2)


@pytest.mark.parametrize("name", init.__all__)
def test_the_dtype_is_the_initializers_own(name):
    required = [0.5] if name in ("constant", "sparse") else []
    initializer = getattr(init, name)(*required, dtype=mx.bfloat16)
    assert initializer(mx.zeros((3, 3), mx.int32)).dtype == mx.bfloat16


def test_constant_and_identity():
    assert init.constant(2)(mx.zeros((1, 2))).tolist() == [[2, 2]]
    assert init.identity()(mx.zeros((2, 2))).tolist() == [[1, 0], [0, 1]]


@pytest.mark.parametrize(("sparsity", "zeros"), [(0, 0), (0.25, 3), (1, 10)])
def test_sparse_zeroes_a_fixed_number_in_each_row(sparsity, zeros):
    dropped = np.array(init.sparse(sparsity, mean=9)(mx.zeros((50, 10)))) == 0
    assert (dropped.sum(1) == zeros).all()
    assert (len(np.unique(dropped, axis=0)) > 1) == (0 < zeros < 10)


@pytest.mark.parametrize("shape", [(5, 5), (7, 3), (3, 7), (5000, 2), (2, 5000), (0, 3)])
def test_orthogonal_is_orthonormal_times_the_gain(shape):
    weight = np.array(init.orthogonal(2.0)(mx.zeros(shape)))
    assert weight.shape == shape
    rows = weight if shape[0] < shape[1] else weight.T
    np.testing.assert_allclose(rows @ rows.T, 4 * np.eye(min(shape)), atol=1e-5)


@pytest.mark.parametrize("shape", [(3, 2), (2, 3)])
def test_orthogonal_is_a_corner_of_the_factor_of_a_square_draw(shape):
    mx.random.seed(0)
    q, r = np.linalg.qr(np.array(mx.random.normal((3, 3))))
    mx.random.seed(0)
    weight = init.orthogonal(dtype=mx.float16)(mx.zeros(shape))
    assert weight.dtype == mx.float16
    expected = (q * np.sign(np.diag(r)))[: shape[0], : shape[1]]
    np.testing.assert_allclose(np.array(weight), expected, atol=5e-4)


@pytest.mark.parametrize(
    ("make", "fan"),
    [
        (lambda: nn.Linear(5, 3), 5),
        (lambda: nn.Bilinear(2, 3, 4), 2),
        (lambda: nn.RNN(2, 3), 3),
        (lambda: nn.GRU(2, 3), 3),
        (lambda: nn.LSTM(2, 3), 3),
        (lambda: nn.MultiHeadAttention(4, 2, bias=True), 4),
    ],
    ids=["linear", "bilinear", "rnn", "gru", "lstm", "attention"],
)
def test_a_layer_makes_one_uniform_draw_for_each_parameter(make, fan):
    mx.random.seed(3)
    parameters = tree_flatten(make().parameters())
    mx.random.seed(3)
    for _, parameter in parameters:
        expected = np.array(mx.random.uniform(-1, 1, parameter.shape)) / np.sqrt(fan)
        np.testing.assert_allclose(np.array(parameter), expected, atol=2e-7)


def test_an_embedding_starts_normal():
    mx.random.seed(3)
    weight = nn.Embedding(5, 16).weight
    mx.random.seed(3)
    np.testing.assert_allclose(np.array(weight), np.array(mx.random.normal((5, 16))) / 4, rtol=1e-6)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: init.identity()(mx.zeros((2, 3))), r"square matrix, got shape \(2, 3\)"),
        (lambda: init.glorot_normal()(mx.zeros((2,))), "at least two axes"),
        (lambda: init.he_uniform()(mx.zeros((2, 2)), "fan"), "got 'fan'"),
        (lambda: init.sparse(0.5)(mx.zeros((2,))), "needs a matrix"),
        (lambda: init.orthogonal()(mx.zeros((2, 2, 2))), "got a 3D array"),
        (lambda: init.sparse(2)(mx.zeros((2, 2))), r"in \[0, 1\]"),
        (lambda: nn.Linear(0, 2), "at least one feature"),
    ],
)
def test_bad_arguments(call, message):
    with pytest.raises(ValueError, match=message):
        call()
