"""What the planner fuses and computes again. Neither changes a bit."""

import numpy as np
import pytest

import treadle
import treadle.core as mx
from support import check, sample
from treadle import nn, optimizers

LARGE = (256, 512)
STEPS = [
    lambda x, other, dtype: mx.sin(x),
    lambda x, other, dtype: x + other,
    lambda x, other, dtype: x * other,
    lambda x, other, dtype: x.astype(mx.float32),
    lambda x, other, dtype: x.astype(dtype),
    lambda x, other, dtype: x[::-1],
]


def kernels_of(arrays):
    """Those that move at least a row's worth of bytes."""
    with treadle.profile() as profile:
        mx.eval(arrays)
    return [op for op in profile.ops() if op.bytes > 512]


@pytest.mark.parametrize("dtype", [mx.float32, mx.bfloat16])
def test_an_adam_update_is_one_pass(dtype):
    weights, gradients = ({"w": mx.array(sample(64, 64, seed=i), dtype)} for i in range(2))
    adam = optimizers.Adam(0.1)
    weights = adam.apply_gradients(gradients, weights)
    mx.eval(weights, adam.state)
    (kernel,) = kernels_of([adam.apply_gradients(gradients, weights), adam.state])
    assert kernel.calls == 1
    moments = 4 * adam.state["w"]["m"].nbytes
    assert kernel.bytes == pytest.approx(3 * gradients["w"].nbytes + moments, abs=64)


def test_an_activation_keeps_only_its_input_for_its_gradient():
    x = mx.array(sample(*LARGE), mx.bfloat16)
    gradient = mx.grad(lambda x: mx.cumsum(mx.cumsum(nn.gelu(x), 1) ** 2, 1)[0, -1])(x)
    moved = sum(op.bytes for op in kernels_of(gradient) if "Erf" in op.name)
    assert moved <= 5.1 * x.nbytes  # In and out; then in, the cotangent and out.


@pytest.mark.parametrize("seed", range(40))
def test_values_that_cross_other_ops_are_unchanged(seed):
    """Few sources and long chains, on large arrays, make many values worth computing again."""

    def run(settle):
        rng = np.random.default_rng(seed)
        dtype = [mx.float32, mx.bfloat16][seed % 2]
        values = [mx.array(sample(*LARGE), dtype)]
        for _ in range(24):
            step = STEPS[rng.integers(len(STEPS))]
            values.append(settle(step(values[-1], values[rng.integers(len(values))], dtype)))
        outputs = [values[-1], values[rng.integers(len(values))].astype(mx.float16)]
        del values
        mx.eval(outputs)
        return [bytes(output) for output in outputs]

    assert run(lambda x: x) == run(lambda x: mx.eval(x) or x)


@pytest.mark.parametrize("bound", [0.0, -0.0, 1.5, -np.inf, np.nan], ids=str)
@pytest.mark.parametrize("clip", [mx.maximum, mx.minimum], ids=["maximum", "minimum"])
@pytest.mark.parametrize("order", [1, -1])
def test_a_fused_bound_keeps_nan_and_the_sign_of_zero(clip, bound, order):
    x = mx.array([0.0, -0.0, 1.5, -2.0, 3.0, np.nan, np.inf, -np.inf] * 19)
    alone = clip(*[x, mx.array(bound)][::order])
    mx.eval(alone)
    assert bytes(clip(*[x * 1, mx.array(bound)][::order])) == bytes(alone)


def test_the_gradient_through_many_slices_costs_one_array():
    x = mx.array(sample(50, 1000))
    gradient = mx.grad(lambda x: sum((row * i).sum() for i, row in enumerate(x)) + x[2:4].sum())(x)
    assert sum(op.bytes for op in kernels_of(gradient)) < 12 * x.nbytes
    expected = np.arange(50.0) + np.isin(np.arange(50), [2, 3])
    check(gradient, np.broadcast_to(expected[:, None], x.shape))
