"""Activations, against their definitions in float64."""

import math

import numpy as np
import pytest

import treadle.core as mx
from treadle import nn

# No point lies on a kink.
X = np.linspace(-7.03, 7.03, 48).reshape(6, 8)


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def softmax(x, axis=-1):
    return np.exp(x) / np.exp(x).sum(axis, keepdims=True)


def gelu(x):
    return x * (1 + np.vectorize(math.erf)(x / math.sqrt(2))) / 2


def gelu_tanh(x):
    return x * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3))) / 2


# The function with its default arguments, its layer, and their definition.
CASES = {
    "sigmoid": (nn.Sigmoid(), sigmoid),
    "tanh": (nn.Tanh(), np.tanh),
    "relu": (nn.ReLU(), lambda x: x * (x > 0)),
    "relu2": (nn.ReLU2(), lambda x: x * x * (x > 0)),
    "relu6": (nn.ReLU6(), lambda x: x.clip(0, 6)),
    "leaky_relu": (nn.LeakyReLU(), lambda x: np.where(x > 0, x, x / 100)),
    "elu": (nn.ELU(), lambda x: np.where(x > 0, x, np.exp(x) - 1)),
    "celu": (nn.CELU(), lambda x: np.where(x > 0, x, np.exp(x) - 1)),
    "selu": (
        nn.SELU(),
        lambda x: np.where(x > 0, 1.0507009873554805 * x, 1.7580993408473766 * (np.exp(x) - 1)),
    ),
    "silu": (nn.SiLU(), lambda x: x * sigmoid(x)),
    "gelu": (nn.GELU(), gelu),
    "gelu_approx": (nn.GELU("tanh"), gelu_tanh),
    "gelu_fast_approx": (nn.GELU("fast"), lambda x: x * sigmoid(1.702 * x)),
    "mish": (nn.Mish(), lambda x: x * np.tanh(np.log(1 + np.exp(x)))),
    "hardswish": (nn.Hardswish(), lambda x: x * (x + 3).clip(0, 6) / 6),
    "glu": (nn.GLU(), lambda x: x[:, :4] * sigmoid(x[:, 4:])),
    "softplus": (nn.Softplus(), lambda x: np.log(1 + np.exp(x))),
    "log_sigmoid": (nn.LogSigmoid(), lambda x: np.log(sigmoid(x))),
    "softsign": (nn.Softsign(), lambda x: x / (1 + abs(x))),
    "hard_tanh": (nn.HardTanh(), lambda x: x.clip(-1, 1)),
    "hard_shrink": (nn.HardShrink(), lambda x: x * (abs(x) > 0.5)),
    "softshrink": (nn.Softshrink(), lambda x: x - x.clip(-0.5, 0.5)),
    "softmax": (nn.Softmax(), softmax),
    "softmin": (nn.Softmin(), lambda x: softmax(-x)),
    "log_softmax": (nn.LogSoftmax(), lambda x: np.log(softmax(x))),
}


def as_numpy(x):
    return np.array(x.astype(mx.float64))


@pytest.mark.parametrize("name", CASES)
@pytest.mark.parametrize(
    ("dtype", "rtol", "atol"),
    [
        (mx.float64, 1e-12, 1e-14),
        (mx.float32, 2e-6, 5e-7),
        (mx.float16, 2**-9, 1e-6),
        (mx.bfloat16, 2**-6, 1e-6),
    ],
    ids=["float64", "float32", "float16", "bfloat16"],
)
def test_values(name, dtype, rtol, atol):
    layer, definition = CASES[name]
    x = mx.array(X, mx.float64).astype(dtype)
    for result in (getattr(nn, name)(x), layer(x)):
        assert result.dtype == dtype
        np.testing.assert_allclose(as_numpy(result), definition(as_numpy(x)), rtol=rtol, atol=atol)


@pytest.mark.parametrize("name", CASES)
def test_gradients_match_finite_differences(name):
    layer, definition = CASES[name]
    rng = np.random.default_rng(0)
    direction, weights = rng.normal(size=X.shape), rng.normal(size=definition(X).shape)
    gradient = mx.grad(lambda x: (layer(x) * mx.array(weights, mx.float64)).sum())
    difference = definition(X + 1e-6 * direction) - definition(X - 1e-6 * direction)
    slope = (np.array(gradient(mx.array(X, mx.float64))) * direction).sum()
    assert slope == pytest.approx((difference * weights).sum() / 2e-6, rel=1e-6)


@pytest.mark.parametrize("name", CASES)
def test_large_inputs_give_finite_values_and_gradients(name):
    layer, _ = CASES[name]
    value, gradient = mx.value_and_grad(lambda x: layer(x).sum())(mx.array([-1e4, -200, 200, 1e4]))
    assert math.isfinite(value.item())
    assert np.isfinite(np.array(gradient)).all()


@pytest.mark.parametrize("name", CASES)
def test_empty_input(name):
    layer, definition = CASES[name]
    assert np.array(layer(mx.zeros((0, 8)))).shape == (0, definition(X).shape[1])


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        (nn.LeakyReLU(0.3), np.where(X > 0, X, 0.3 * X)),
        (nn.PReLU(8, 0.5), np.where(X > 0, X, 0.5 * X)),
        (nn.ELU(2.0), np.where(X > 0, X, 2 * np.expm1(X))),
        (nn.CELU(2.0), np.where(X > 0, X, 2 * np.expm1(X / 2))),
        (nn.GLU(0), X[:3] * sigmoid(X[3:])),
        (nn.HardShrink(2.0), X * (abs(X) > 2)),
        (nn.Softshrink(2.0), X - X.clip(-2, 2)),
        (nn.Step(2.0), X >= 2),
        (lambda x: nn.hard_tanh(x, -2, 3), X.clip(-2, 3)),
        (lambda x: nn.softmin(x, 0), softmax(-X, 0)),
        (lambda x: nn.log_softmax(x, None), np.log(softmax(X, None))),
    ],
)
def test_arguments(function, expected):
    np.testing.assert_allclose(np.array(function(mx.array(X, mx.float64))), expected, atol=1e-12)


def test_step_gives_integers_and_includes_the_threshold():
    result = nn.step(mx.array([-1.0, 0.0, 1.0]))
    assert (result.dtype, result.tolist()) == (mx.int32, [0, 1, 1])


def test_log_softmax_ignores_a_huge_offset():
    assert nn.log_softmax(mx.array([1e30, 1e30])).tolist() == pytest.approx([-math.log(2)] * 2)


def test_the_approximations_of_gelu_keep_their_stated_bounds():
    x = mx.linspace(-8, 8, 4001)
    assert mx.abs(nn.gelu_approx(x) - nn.gelu(x)).max().item() < 0.0005
    assert mx.abs(nn.gelu_fast_approx(x) - nn.gelu(x)).max().item() < 0.021


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: nn.glu(mx.zeros((2, 3))), r"\[glu\].*even length.*\(2, 3\)"),
        (lambda: nn.glu(mx.zeros((2,)), 1), r"\[glu\].*axis 1"),
        (lambda: nn.celu(mx.zeros((2,)), 0.0), "alpha must not be zero"),
        (lambda: nn.GELU("rough"), "got 'rough'"),
    ],
)
def test_bad_arguments(call, message):
    with pytest.raises(ValueError, match=message):
        call()
