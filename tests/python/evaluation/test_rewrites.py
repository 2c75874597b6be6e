"""Each rewrite of the planner: that it applies, and that it changes no bit."""

import contextlib

import numpy as np
import pytest

import treadle
import treadle.core as mx
from support import each_named, found_late, sample
from treadle import nn

FLOATS = [mx.float32, mx.bfloat16, mx.float16, mx.float64]


@contextlib.contextmanager
def no_rewrites():
    mx._profile.set_rewrites_enabled(False)
    try:
        yield
    finally:
        mx._profile.set_rewrites_enabled(True)


def ready(*shape, seed=0, dtype=mx.float32):
    x = mx.array(sample(*shape, low=-1, high=1, seed=seed)).astype(dtype)
    mx.eval(x)
    return x


def bits_and_steps(build):
    """The bytes of what `build` returns, and the names of the steps that computed it."""
    outputs = build()
    with treadle.profile() as profile:
        mx.eval(outputs)
    steps = [op.name for op in profile.ops() for _ in range(op.calls) if op.bytes > 0]
    return [bytes(mx.contiguous(output)) for output in outputs], sorted(steps)


def rewritten_steps(build):
    """Also checks the bits against the plain ops, often enough for weights to be packed."""
    with no_rewrites():
        plain, _ = bits_and_steps(build)
    for _ in range(4):
        bits, steps = bits_and_steps(build)
        assert bits == plain
    return steps


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.parametrize("rows", [1, 7, 130])
def test_a_bias_an_activation_and_a_residual_are_a_matmuls_epilogue(rows, dtype):
    x, w, bias = (ready(*shape, dtype=dtype) for shape in [(rows, 300), (300, 300), (300,)])
    steps = rewritten_steps(lambda: [x - mx.tanh(x @ w.T + bias)])
    assert steps == ["Matmul+Add+Tanh+Subtract"]


@pytest.mark.parametrize("dtype", FLOATS[:2], ids=str)
@each_named(
    "convolve",
    pointwise=lambda x, w: mx.conv2d(x, w[:, :1, :1]),
    strided=lambda x, w: mx.conv2d(x, w, stride=2),
    winograd=lambda x, w: mx.conv2d(x, w, padding=1),
    depthwise=lambda x, w: mx.conv2d(x, w[..., :1], padding=1, groups=40),
    grouped=lambda x, w: mx.conv2d(x, w[..., :5], groups=8),
    transposed=lambda x, w: mx.conv_transpose2d(x, w, stride=2),
    gapped=lambda x, w: mx.conv_transpose2d(x, w, stride=4),
)
def test_a_batch_norm_is_a_convolutions_epilogue(convolve, dtype):
    x, w = ready(2, 13, 15, 40, dtype=dtype), ready(40, 3, 3, 40, dtype=dtype)
    mean, gain = (ready(40, seed=seed, dtype=dtype) for seed in range(2))
    steps = rewritten_steps(lambda: [mx.maximum((convolve(x, w) - mean) * gain, 0)])
    assert steps == ["Convolution+Subtract+Multiply+Maximum"]


def test_a_matmul_that_is_wanted_too_survives_its_epilogue():
    x, w = ready(50, 64), ready(64, 64)

    def build():
        y = x @ w
        return [y, mx.exp(y)]

    assert rewritten_steps(build) == ["Matmul+Exp"]


@pytest.mark.parametrize("rows", [1, 4, 40])
def test_matmuls_of_one_input_run_as_one(rows):
    x = ready(rows, 256, dtype=mx.bfloat16)
    weights = [mx.quantize(ready(n, 256, seed=n, dtype=mx.bfloat16)) for n in (256, 64, 96)]
    mx.eval(weights)
    steps = rewritten_steps(lambda: [mx.quantized_matmul(x, *w) for w in weights])
    assert steps == ["+".join(["QuantizedMatmul"] * 3)]


def test_a_gated_layer_is_one_step():
    x, gate, up = ready(20, 64), ready(200, 64), ready(200, 64, seed=1)
    (step,) = rewritten_steps(lambda: [nn.silu(x @ gate.T) * (x @ up.T)])
    assert step.split("+").count("Matmul") == 2


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@each_named(
    "consume",
    total=lambda x: x.sum(),
    rows=lambda x: x.max(-1),
    reshaped=lambda x: x.reshape(-1, 600).sum(-1),
    norm=lambda x: mx.fast.rms_norm(x, None, 1e-5),
    softmax=lambda x: mx.softmax(x, -1),
)
def test_a_program_feeds_the_op_that_reads_it(consume, dtype):
    x, y = ready(40, 300, dtype=dtype), ready(300, dtype=dtype)
    (step,) = rewritten_steps(lambda: [consume(mx.square(x - y))])
    assert step.startswith("Subtract+Square+")


def test_a_sum_over_a_broadcast_takes_no_memory_for_its_terms():
    x, y = ready(200, 1, 256), ready(1, 200, 256)
    mx.reset_peak_memory()
    before = mx.get_active_memory()
    mx.eval(mx.square(x - y).sum(-1))
    assert mx.get_peak_memory() - before < 200 * 200 * 256 * 4 / 10


def delta_rule(state, keys, values, decays):
    outputs = []
    for t in range(len(keys)):
        key = keys[t][:, None]
        state = state * decays[t][:, None, None]
        state = state + key * (values[t] - (state * key).sum(-1))[..., None]
        outputs.append((state * key).sum(-1))
    return [mx.stack(outputs), state]


def delta_rule_operands(steps, heads, rows, columns, dtype=mx.float32):
    shapes = [(heads, rows, columns), (steps, heads, columns), (steps, heads, rows), (steps, heads)]
    state, keys, values, decays = (ready(*shape, dtype=dtype) for shape in shapes)
    keys = keys / columns**0.5
    mx.eval(keys)
    return state, keys, values, decays


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.parametrize("shape", [(8, 128, 128), (23, 75, 83), (160, 32, 32)], ids=str)
def test_a_recurrence_over_heads_is_one_step(shape, dtype):
    operands = delta_rule_operands(5, *shape, dtype)
    steps = rewritten_steps(lambda: delta_rule(*operands))
    assert len([step for step in steps if "Sum" in step]) == 1


def test_a_recurrence_keeps_no_states_if_the_last_is_asked_for_first():
    operands = delta_rule_operands(40, 8, 128, 128)
    rewritten_steps(lambda: delta_rule(*operands)[::-1])
    mx.reset_peak_memory()
    before = mx.get_active_memory()
    mx.eval(delta_rule(*operands)[::-1])
    assert mx.get_peak_memory() - before < 8 * operands[0].nbytes


def test_a_chain_without_independent_slices_keeps_its_prologues():
    x = ready(512, 256)
    steps = rewritten_steps(lambda: [x * x + mx.exp(x).sum()])
    assert steps == ["Exp+Sum", "Multiply+Add"]


def test_a_failed_input_of_a_chain_spoils_only_what_reads_it():
    state, keys, values, decays = delta_rule_operands(2, 8, 128, 128)
    sound = delta_rule(state, keys, values, decays)[1]
    spoiled = delta_rule(sound, keys, values[found_late(mx.array([0, 9]))], decays)[1]
    with pytest.raises(IndexError):
        mx.eval(spoiled)
    assert bytes(sound) == bytes(delta_rule(state, keys, values, decays)[1])


@pytest.mark.parametrize("compiled", [False, True])
def test_the_gradient_of_a_long_recurrence_keeps_few_states(compiled):
    steps = 200
    operands = delta_rule_operands(steps, 8, 128, 128)
    gradient = mx.grad(lambda *all: mx.square(delta_rule(*all)[0]).sum(), argnums=(0, 1, 2, 3))
    mx.reset_peak_memory()
    before = mx.get_active_memory()
    mx.eval((mx.compile(gradient) if compiled else gradient)(*operands))
    assert mx.get_peak_memory() - before < steps / 3 * operands[0].nbytes


@pytest.mark.parametrize("dtype", FLOATS[:2], ids=str)
@pytest.mark.parametrize("shape", [(8, 128, 128), (23, 75, 83), (40, 64, 64)], ids=str)
def test_states_that_are_computed_again_keep_the_gradients_bits(shape, dtype):
    operands = delta_rule_operands(30, *shape, dtype)

    def gradients(keeps_states):
        def loss(*all):
            outputs, state = delta_rule(*all)
            if keeps_states:  # What has been evaluated is not computed again.
                mx.eval(outputs)
            return mx.square(outputs).sum() + state.sum()

        return mx.grad(loss, argnums=(0, 1, 2, 3))(*operands)

    rewritten_steps(lambda: gradients(False))
    assert list(map(bytes, gradients(False))) == list(map(bytes, gradients(True)))


def test_a_view_of_a_weight_does_not_part_two_matmuls():
    x, both = ready(9, 32), ready(64, 32)
    assert rewritten_steps(lambda: [x @ both[:32].T, x @ both[32:].T]) == ["Matmul+Matmul"]


def test_compile_merges_equal_steps_and_computes_constants_once():
    x, w, variance = ready(9, 32), ready(32, 32), mx.abs(ready(32))
    compiled = mx.compile(lambda x: (x @ w).sum(0) * mx.rsqrt(variance) + (x @ w).sum(0))
    mx.eval(compiled(x))
    _, steps = bits_and_steps(lambda: [compiled(x)])
    ops = "+".join(steps).split("+")
    assert (ops.count("Matmul"), ops.count("Sum"), ops.count("Rsqrt")) == (1, 1, 0)


def test_decoding_with_a_growing_cache_is_planned_once():
    w, cache = ready(32, 32), ready(100, 32)

    def decode(length):
        mx.eval(mx.softmax(cache[length : length + 1] @ w @ cache[:length].T) @ cache[:length])

    decode(2)
    planned = mx._profile.plans_made()
    for length in range(3, 90):
        decode(length)
    assert mx._profile.plans_made() == planned
    mx.eval(mx.erfinv(w @ w @ w @ w).T.prod())
    assert mx._profile.plans_made() == planned + 1


# Each keeps the shape (images, pixels, channels).
LAYERS = [
    lambda x, other, w: x @ w["dense"].T,
    lambda x, other, w: mx.addmm(other, x, w["dense"], alpha=0.5),
    lambda x, other, w: mx.quantized_matmul(x, *w["quantized"], group_size=32),
    lambda x, other, w: mx.conv1d(x, w["filter"], padding=1),
    lambda x, other, w: mx.conv1d(x, w["filter"][..., :1], padding=1, groups=x.shape[-1]),
    lambda x, other, w: x + other,
    lambda x, other, w: mx.sigmoid(x) * other,
    lambda x, other, w: mx.tanh(x * w["row"]),
    lambda x, other, w: mx.where(x > other, x, w["row"]),
    lambda x, other, w: (x.astype(mx.float32) - 0.1).astype(x.dtype),
    lambda x, other, w: mx.fast.layer_norm(x, w["row"], None, 1e-3),
    lambda x, other, w: mx.softmax(x, -1),
    lambda x, other, w: other - x.mean(-1, keepdims=True),
    lambda x, other, w: other - x.max(1, keepdims=True),
    lambda x, other, w: x[:, ::-1],
]


@pytest.mark.parametrize("seed", range(150))
def test_a_random_graph_keeps_its_bits(seed):
    dtype, width = FLOATS[seed % 3], [32, 160, 192, 288][seed % 4]
    first = ready(1 + seed % 2, [1, 3, 10, 37, 75][seed % 5], width, dtype=dtype)
    w = {
        "dense": ready(width, width, dtype=dtype) / 8,
        "filter": ready(width, 3, width, dtype=dtype) / 16,
        "row": ready(width, dtype=dtype),
    }
    w["quantized"] = mx.quantize(w["dense"], group_size=32)
    mx.eval(w)

    def build():
        rng = np.random.default_rng(seed)
        values = [first]
        for _ in range(20):
            x, other = (values[-rng.integers(1, min(len(values), most) + 1)] for most in (2, 6))
            values.append(LAYERS[rng.integers(len(LAYERS))](x, other, w))
        return [values[-1], values[-2], values[rng.integers(len(values))]]

    rewritten_steps(build)


# Each keeps the shape (heads, rows, columns).
SLICE_OPS = [
    lambda x, other, w: x * w["head"],
    lambda x, other, w: w["column"] * w["row"] + x,
    lambda x, other, w: w["column"] - x * other,
    lambda x, other, w: mx.tanh(x) / (2 + w["column"]),
    lambda x, other, w: mx.where(w["column"] > 0, x, other),
    lambda x, other, w: mx.maximum(x, w["transposed"].swapaxes(1, 2)),
    lambda x, other, w: (x.astype(mx.float32) * 0.3).astype(x.dtype),
    lambda x, other, w: other + mx.tanh((x * w["row"]).sum(-1))[..., None] * w["row"],
    lambda x, other, w: other - (x * w["column"]).mean(1, keepdims=True),
    lambda x, other, w: other * mx.rsqrt(mx.square(x).mean(-1, keepdims=True) + 1),
    lambda x, other, w: x - (x * other).mean((1, 2), keepdims=True),
    lambda x, other, w: x - mx.broadcast_to(other.max(-1, keepdims=True), x.shape),
    lambda x, other, w: x * ((other > 0).sum(-1, keepdims=True) % 2).astype(x.dtype),
    lambda x, other, w: x + mx.abs(other).reshape(len(x), -1).min(-1).reshape(-1, 1, 1),
    lambda x, other, w: x + mx.sin(other).mean(-1, keepdims=True)[:, ::-1],
    lambda x, other, w: x - mx.cos(other).mean(0),
]
SLICE_SHAPES = [(8, 128, 128), (23, 75, 83), (160, 32, 32), (3, 300, 150), (37, 3, 1200)]


@pytest.mark.parametrize("seed", range(100))
def test_a_random_chain_keeps_its_bits(seed):
    dtype, (heads, rows, columns) = FLOATS[seed % 4], SLICE_SHAPES[seed % 5]
    first = ready(heads, rows, columns, dtype=dtype)
    w = {
        "head": ready(heads, 1, 1, dtype=dtype),
        "row": ready(heads, 1, columns, dtype=dtype),
        "column": ready(heads, rows, 1, dtype=dtype),
        "transposed": ready(heads, columns, rows, dtype=dtype),
    }

    def build():
        rng = np.random.default_rng(seed)
        values = [first]
        for _ in range(10):
            x, other = (values[-rng.integers(1, min(len(values), most) + 1)] for most in (2, 4))
            values.append(SLICE_OPS[rng.integers(len(SLICE_OPS))](x, other, w))
        return [values[-1], values[-2].sum(-1), values[rng.integers(len(values))]]

    rewritten_steps(build)
