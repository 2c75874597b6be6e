"""Layers, against their definitions in float64 and against PyTorch."""

import numpy as np
import pytest

import treadle
import treadle.core as mx
from treadle import nn
from treadle.nn.layers.distributed import shard_inplace, shard_linear, sum_gradients
from treadle.utils import tree_flatten, tree_map


@pytest.fixture(autouse=True)
def seeded():
    mx.random.seed(0)


@pytest.fixture
def torch():
    return pytest.importorskip("torch", reason="compares with PyTorch, which is not installed")


def sample(*shape):
    return np.array(mx.random.normal(shape), np.float64)


def wide(values):
    return mx.array(values, mx.float64)


def scramble(layer):
    """Gives `layer` random float64 parameters, and returns them for NumPy."""
    layer.apply(lambda x: wide(sample(*x.shape) / 2))
    return tree_map(np.array, layer.parameters())


def assert_close(result, expected, atol=1e-11):
    assert result.shape == expected.shape
    np.testing.assert_allclose(np.array(result.astype(mx.float64)), expected, rtol=0, atol=atol)


def affine(x, p):
    return x @ p["weight"].T + p.get("bias", 0)


def standardize(x, axis):
    return (x - x.mean(axis, keepdims=True)) / np.sqrt(x.var(axis, keepdims=True) + 1e-5)


def layer_norm(x, p):
    return standardize(x, -1) * p["weight"] + p.get("bias", 0)


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


# Linear maps


@pytest.mark.parametrize("bias", [True, False])
@pytest.mark.parametrize("batch", [(), (0,), (2, 3)])
def test_linear_and_bilinear(bias, batch):
    x1, x2 = sample(*batch, 4), sample(*batch, 3)
    linear, bilinear = nn.Linear(4, 5, bias), nn.Bilinear(4, 3, 5, bias)
    p, q = scramble(linear), scramble(bilinear)
    assert_close(linear(wide(x1)), affine(x1, p))
    expected = np.einsum("...i,...j,oji->...o", x1, x2, q["weight"]) + q.get("bias", 0)
    assert_close(bilinear(wide(x1), wide(x2)), expected)


def test_embedding():
    layer, ids, x = nn.Embedding(6, 4), [[5, 0], [0, 2]], sample(3, 4)
    p = scramble(layer)
    assert_close(layer(mx.array(ids)), p["weight"][ids])
    assert_close(layer.as_linear(wide(x)), affine(x, p))


# Quantization


def dequantized(layer):
    parts = layer.weight, layer.scales, layer.biases
    return np.array(mx.dequantize(*parts, layer.group_size, layer.bits), np.float64)


@pytest.mark.parametrize("bits", [3, 4, 8])
def test_quantized_layers_use_the_rounded_weights(bits):
    linear, embedding = nn.Linear(64, 5), nn.Embedding(5, 64)
    model = nn.Sequential(linear, embedding)
    nn.quantize(model, 32, bits)
    x = mx.random.normal((3, 64))
    for plain, packed in zip((linear, embedding), model.layers, strict=True):
        assert_close(plain.weight, dequantized(packed), atol=mx.abs(packed.scales).max().item())
    projection, table = map(dequantized, model.layers)
    assert_close(model.layers[0](x), np.array(x) @ projection.T + np.array(linear.bias), 1e-5)
    assert_close(model.layers[1].as_linear(x), np.array(x) @ table.T, 1e-5)
    for ids in (2, [[4, 0]]):
        assert_close(model.layers[1](mx.array(ids)), table[ids], 0)
    assert [path for path, _ in tree_flatten(model.trainable_parameters())] == ["layers.0.bias"]
    assert f"input_dims=64, output_dims=5, bias=True, group_size=32, bits={bits}" in repr(model)


def test_a_predicate_chooses_layers_and_formats():
    model = nn.Sequential(*(nn.Linear(64, 2) for _ in range(3)))
    choices = {"layers.0": False, "layers.1": True, "layers.2": {"bits": 8}}
    nn.quantize(model, class_predicate=lambda path, _: choices[path])
    assert [getattr(layer, "bits", None) for layer in model.layers] == [None, 4, 8]


def test_a_failed_quantization_names_the_layer_and_changes_nothing():
    model = nn.Sequential(nn.Linear(64, 10), nn.Linear(10, 2))
    with pytest.raises(ValueError, match="in the layer layers.1"):
        nn.quantize(model)
    assert type(model.layers[0]) is nn.Linear


def test_qq_linear_rounds_both_factors_and_passes_gradients_through():
    layer, x = nn.QQLinear(64, 3), mx.random.normal((2, 64))
    inputs, weight = (
        np.array(mx.dequantize(*mx.quantize(v, mode="nvfp4"), mode="nvfp4", dtype=mx.float32))
        for v in (x, layer.weight)
    )
    assert_close(layer(x), inputs @ weight.T, 1e-5)
    _, gradients = nn.value_and_grad(layer, lambda: layer(x).sum())()
    assert_close(gradients["weight"], np.tile(inputs.sum(0), (3, 1)), 1e-5)
    assert_close(layer.eval()(x), inputs @ weight.T, 1e-5)
    assert layer.weight.dtype == mx.uint32
    assert list(layer.train()) == ["weight"]
    assert_close(layer.weight, weight, 0)


# Sharding


@pytest.mark.parametrize("sharding", ["all-to-sharded", "sharded-to-all"])
@pytest.mark.parametrize("quantized", [False, True])
def test_the_shard_of_one_process_is_the_whole_layer(sharding, quantized):
    layer = nn.Linear(128, 4).to_quantized() if quantized else nn.Linear(128, 4)
    x = mx.random.normal((3, 128))
    expected = np.array(layer(x))
    sharded = shard_linear(layer, sharding, segments=2)
    assert sharding.title().replace("-", "") in type(sharded).__name__
    assert_close(sharded(x), expected, 0)
    shard_inplace(layer, sharding, segments=[0.5])
    assert_close(layer(sum_gradients(mx.distributed.init())(x)), expected, 0)


def test_a_fully_sharded_module_computes_in_its_own_dtype():
    model = nn.FullyShardedModule(nn.Linear(2, 2), compute_dtype=mx.float16)
    assert model(mx.ones((2,), mx.float16)).dtype == mx.float16
    assert model.module.weight.dtype == mx.float32


# Dropout


@pytest.mark.parametrize(
    ("layer", "shape", "shared"),
    [
        (nn.Dropout, (100, 100), ()),
        (nn.Dropout2d, (100, 2, 3, 100), (1, 2)),
        (nn.Dropout3d, (2, 1, 2, 10_000), (0, 1, 2)),
    ],
)
def test_dropout(layer, shape, shared):
    x = mx.full(shape, 3, mx.bfloat16)
    result = layer(0.25)(x)
    assert result.dtype == mx.bfloat16
    values = np.array(result.astype(mx.float32))
    assert set(np.unique(values)) == {0, 4}
    assert (values.min(shared) == values.max(shared)).all()
    assert (values == 0).mean() == pytest.approx(0.25, abs=0.02)
    assert mx.array_equal(layer(0.25).eval()(x), x)


# Normalization


def test_layer_norm_and_rms_norm():
    x, centred, rms = sample(2, 3, 6), nn.LayerNorm(6), nn.RMSNorm(6)
    p, q = scramble(centred), scramble(rms)
    assert_close(centred(wide(x)), layer_norm(x, p))
    assert_close(nn.LayerNorm(6, affine=False)(wide(x)), standardize(x, -1))
    assert_close(rms(wide(x)), x / np.sqrt((x * x).mean(-1, keepdims=True) + 1e-5) * q["weight"])


@pytest.mark.parametrize(
    ("layer", "groups"),
    [
        (nn.InstanceNorm(6, affine=True), [[0], [1], [2], [3], [4], [5]]),
        (nn.GroupNorm(2, 6), [[0, 2, 4], [1, 3, 5]]),
        (nn.GroupNorm(2, 6, pytorch_compatible=True), [[0, 1, 2], [3, 4, 5]]),
    ],
)
def test_instance_norm_and_group_norm(layer, groups):
    x, p = sample(2, 3, 4, 6), scramble(layer)
    expected = np.empty_like(x)
    for channels in groups:
        expected[..., channels] = standardize(x[..., channels], (1, 2, 3))
    assert_close(layer(wide(x)), expected * p["weight"] + p["bias"])


@pytest.mark.parametrize("shape", [(5, 3), (2, 4, 2, 3)])
def test_batch_norm_tracks_statistics_in_training_and_uses_them_after(shape):
    layer, x = nn.BatchNorm(3, momentum=0.25), 2 + sample(*shape)
    p, rows = scramble(layer), x.reshape(-1, 3)
    layer.running_var = wide(np.ones(3))
    expected = standardize(rows, 0).reshape(shape) * p["weight"] + p["bias"]
    assert_close(layer(wide(x)), expected)
    mean, variance = 0.75 * p["running_mean"] + rows.mean(0) / 4, 0.75 + rows.var(0, ddof=1) / 4
    expected = (x - mean) / np.sqrt(variance + 1e-5) * p["weight"] + p["bias"]
    assert_close(layer.eval()(wide(x)), expected)
    assert_close(layer.running_mean, mean)
    assert_close(layer.running_var, variance)


@pytest.mark.parametrize(
    "layer",
    [
        nn.InstanceNorm(1),
        nn.GroupNorm(1, 1, affine=False),
        nn.BatchNorm(1, 1e-5, 0.1, False, False),
    ],
)
def test_half_precision_statistics_do_not_overflow(layer):
    result = layer(mx.array([[[-6e4], [6e4]]], mx.float16))
    assert (result.dtype, result.tolist()) == (mx.float16, [[[-1], [1]]])


# Attention


def attention(queries, memory, p, mask=0, heads=2):
    sources = {"query_proj": queries, "key_proj": memory, "value_proj": memory}
    parts = (np.split(affine(x, p[name]), heads, -1) for name, x in sources.items())
    results = []
    for q, k, v in zip(*parts, strict=True):
        weights = np.exp(q @ k.swapaxes(1, 2) / np.sqrt(q.shape[-1]) + mask)
        results.append(weights / weights.sum(-1, keepdims=True) @ v)
    return affine(np.concatenate(results, -1), p["out_proj"])


CAUSAL = np.where(np.tri(3), 0, -np.inf)


def test_attention_with_different_sizes():
    layer = nn.MultiHeadAttention(4, 2, 3, 5, value_dims=6, value_output_dims=7, bias=True)
    queries, memory, p = sample(2, 3, 3), sample(2, 8, 5), scramble(layer)
    assert_close(layer(wide(queries), wide(memory), wide(memory)), attention(queries, memory, p))


def test_all_spellings_of_the_causal_mask_agree():
    layer, x = nn.MultiHeadAttention(4, 2), sample(2, 3, 4)
    expected = attention(x, x, scramble(layer), CAUSAL)
    for mask in ("causal", mx.array(CAUSAL == 0), layer.create_additive_causal_mask(3)):
        assert_close(layer(wide(x), wide(x), wide(x), mask), expected)


@pytest.mark.parametrize("norm_first", [True, False])
@pytest.mark.parametrize("checkpoint", [False, True])
def test_transformer(norm_first, checkpoint):
    model = nn.Transformer(4, 2, 2, 2, norm_first=norm_first, checkpoint=checkpoint)
    source, target, p = sample(2, 5, 4), sample(2, 3, 4), scramble(model)

    def add(x, norm, branch):
        return x + branch(layer_norm(x, norm)) if norm_first else layer_norm(x + branch(x), norm)

    def perceptron(q):
        return lambda y: affine(affine(y, q["linear1"]).clip(0), q["linear2"])

    memory, x = source, target
    for q in p["encoder"]["layers"]:
        memory = add(memory, q["ln1"], lambda y: attention(y, y, q["attention"]))
        memory = add(memory, q["ln2"], perceptron(q))
    memory = layer_norm(memory, p["encoder"]["ln"])
    for q in p["decoder"]["layers"]:
        x = add(x, q["ln1"], lambda y: attention(y, y, q["self_attention"], CAUSAL))
        x = add(x, q["ln2"], lambda y: attention(y, memory, q["cross_attention"]))
        x = add(x, q["ln3"], perceptron(q))
    result = model(wide(source), wide(target), None, wide(CAUSAL), None)
    assert_close(result, layer_norm(x, p["decoder"]["ln"]))


# Positions


@pytest.mark.parametrize(
    ("options", "speeds"),
    [
        ({"base": 100}, [1, 0.1]),
        ({"freqs": mx.array([2.0, 8.0]), "scale": 2.0}, [1, 0.25]),
        ({"partial_rotary_factor": 0.5}, [1, 0]),
    ],
)
def test_rope(options, speeds):
    x = sample(2, 3, 4)
    turned = (x[..., :2] + 1j * x[..., 2:]) * np.exp(1j * np.outer([5, 6, 7], speeds))
    expected = np.concatenate([turned.real, turned.imag], -1)
    assert_close(nn.RoPE(4, **options)(mx.array(x, mx.float32), offset=5), expected, 1e-5)


def test_sinusoidal_encoding():
    angles = np.outer(range(4), [1, 0.1, 0.01])
    plain = nn.SinusoidalPositionalEncoding(6, min_freq=0.01)
    assert_close(plain(mx.arange(4)), np.hstack([np.sin(angles), np.cos(angles)]) / 3**0.5, 1e-6)
    turns = nn.SinusoidalPositionalEncoding(6, 0.01, scale=1, cos_first=True, full_turns=True)
    angles *= 2 * np.pi
    assert_close(turns(mx.arange(4)), np.hstack([np.cos(angles), np.sin(angles)]), 1e-5)


def test_alibi():
    slopes = 2.0 ** -np.array([2, 4, 6, 8, 1, 3]).reshape(6, 1, 1)
    bias = -slopes * np.array([[1, 0, 1], [2, 1, 0]])
    scores, mask = sample(2, 6, 2, 3), sample(2, 3)
    assert_close(nn.ALiBi.create_alibi_slope(6), slopes)
    assert_close(nn.ALiBi.create_alibi_matrix(3, 3, 6, offset=1), bias[None])
    assert_close(nn.ALiBi()(wide(scores), 1, wide(mask)), scores + bias + mask)


# Recurrent layers


def rnn_step(p, x, h):
    return (np.sin(x @ p["Wxh"].T + h @ p["Whh"].T + p.get("bias", 0)),)


def gru_step(p, x, h):
    xr, xz, xn = np.split(x @ p["Wx"].T + p.get("b", 0), 3, -1)
    hr, hz, hn = np.split(h @ p["Wh"].T, 3, -1)
    candidate = np.tanh(xn + sigmoid(xr + hr) * (hn + p.get("bhn", 0)))
    return (candidate + sigmoid(xz + hz) * (h - candidate),)


def lstm_step(p, x, h, c):
    i, f, g, o = np.split(x @ p["Wx"].T + h @ p["Wh"].T + p.get("bias", 0), 4, -1)
    c = sigmoid(f) * c + sigmoid(i) * np.tanh(g)
    return sigmoid(o) * np.tanh(c), c


@pytest.mark.parametrize(
    ("make", "step", "count"),
    [
        (lambda *args: nn.RNN(*args, nonlinearity=mx.sin), rnn_step, 1),
        (nn.GRU, gru_step, 1),
        (nn.LSTM, lstm_step, 2),
    ],
)
@pytest.mark.parametrize(("batch", "bias", "resumed"), [((), True, False), ((2,), False, True)])
def test_recurrent_layers(make, step, count, batch, bias, resumed):
    layer, x = make(3, 4, bias), sample(*batch, 5, 3)
    p, states = scramble(layer), resumed * sample(count, *batch, 4)
    results = layer(wide(x), *map(wide, states if resumed else ()))
    for t in range(5):
        states = step(p, x[..., t, :], *states)
        for result, state in zip(results if count > 1 else [results], states, strict=True):
            assert_close(result[..., t, :], state)


@pytest.mark.parametrize("make", [nn.RNN, nn.GRU, nn.LSTM])
@pytest.mark.parametrize("dtype", [mx.float32, mx.bfloat16, mx.float64], ids=str)
@pytest.mark.parametrize(
    ("batch", "width"), [((), 1), ((3,), 200), ((2, 5), 70), ((30,), 300), ((270,), 20)], ids=str
)
def test_a_recurrence_is_one_op_with_the_bits_of_its_steps(make, dtype, batch, width):
    layer = make(3, width)
    layer.set_dtype(dtype)
    x = mx.array(sample(*batch, 6, 3)).astype(dtype)
    first = mx.array(sample(2 * width)).astype(dtype)[::2]

    def states(x):
        return mx.stack(layer(x, first)) if make is nn.LSTM else layer(x, first)

    with treadle.profile() as profile:
        whole = bytes(states(x))
    assert "Recurrence" in {op.name for op in profile.ops()}
    (stepwise,), _ = mx.vjp(states, [x], [mx.ones_like(states(x))])
    assert whole == bytes(stepwise)


# Upsampling


@pytest.mark.parametrize(
    ("scale", "picked"),
    [(2, [0, 0, 1, 1, 2, 2, 3, 3]), (1.5, [0, 0, 1, 2, 2, 3]), (0.5, [0, 2]), (0.1, [])],
)
def test_nearest_upsampling(scale, picked):
    result = nn.Upsample(scale)(mx.arange(4).reshape(1, 4, 1))
    assert (result.dtype, result.flatten().tolist()) == (mx.int32, picked)


@pytest.mark.parametrize(
    ("align_corners", "positions"),
    [(True, np.linspace(0, 4, 7)), (False, 2 + np.arange(-3, 4) / 1.4)],
)
def test_linear_upsampling(align_corners, positions):
    x = sample(5)
    result = nn.Upsample(1.4, "linear", align_corners)(wide(x).reshape(1, 5, 1))
    assert_close(result.flatten(), np.interp(positions, range(5), x))


@pytest.mark.parametrize("mode", ["linear", "cubic"])
@pytest.mark.parametrize("scales", [(2.0, 1.5), (0.5, 0.25), (1.0, 3.0)])
@pytest.mark.parametrize(("corners", "antialias"), [(False, False), (True, False), (False, True)])
def test_interpolation_matches_pytorch(torch, mode, scales, corners, antialias):
    x = sample(2, 6, 8, 3)
    expected = torch.nn.functional.interpolate(
        torch.tensor(x).permute(0, 3, 1, 2), None, scales, f"bi{mode}", corners, None, antialias
    )
    result = nn.Upsample(scales, mode, corners, antialias)(wide(x))
    assert_close(result, expected.permute(0, 2, 3, 1).numpy())


# All layers


@pytest.mark.parametrize(
    ("make", "call"),
    [
        (lambda: nn.Bilinear(4, 4, 2), lambda layer, x: layer(x, x)),
        (lambda: nn.BatchNorm(4, track_running_stats=False), lambda layer, x: layer(x)),
        (lambda: nn.GroupNorm(2, 4), lambda layer, x: layer(x)),
        (lambda: nn.PReLU(4), lambda layer, x: layer(x)),
        (lambda: nn.GRU(4, 3), lambda layer, x: layer(x)),
        (lambda: nn.LSTM(4, 3), lambda layer, x: layer(x)[0]),
        (lambda: nn.Upsample(1.5, "cubic"), lambda layer, x: layer(x)),
        (lambda: nn.TransformerEncoder(2, 4, 2, checkpoint=True), lambda m, x: m(x, "causal")),
    ],
    ids=["bilinear", "batch_norm", "group_norm", "prelu", "gru", "lstm", "upsample", "encoder"],
)
def test_gradients_match_finite_differences(make, call):
    model = nn.Module()
    model.layer, model.x = make(), mx.zeros((2, 3, 4))
    direction, start = scramble(model), scramble(model)
    loss = lambda: mx.sin(call(model.layer, model.x)).sum()
    _, gradients = nn.value_and_grad(model, loss)()
    products = tree_map(lambda g, d: (np.array(g) * d).sum(), gradients, direction)

    def loss_at(distance):
        model.update(tree_map(lambda p, d: wide(p + distance * d), start, direction))
        return loss().item()

    slope = (loss_at(1e-6) - loss_at(-1e-6)) / 2e-6
    assert sum(product for _, product in tree_flatten(products)) == pytest.approx(slope, rel=1e-6)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: nn.Linear(3, 2)(x), r"\[linear\].*\(1, 4\) and \(2, 3\)"),
        (lambda x: nn.Bilinear(4, 3, 2)(x, x), r"\[bilinear\].*\(2, 3, 4\)"),
        (lambda x: nn.Dropout(1), r"p must be in \[0, 1\)"),
        (lambda x: nn.Dropout2d()(x), "2 spatial axes"),
        (lambda x: nn.RMSNorm(4, eps=0), "eps must be positive"),
        (lambda x: nn.BatchNorm(4)(x), "more than one value"),
        (lambda x: nn.BatchNorm(3)(x), "one element for each channel"),
        (lambda x: nn.InstanceNorm(4)(x), "at least 3 axes"),
        (lambda x: nn.GroupNorm(3, 4), "4 channels into 3 groups"),
        (lambda x: nn.MultiHeadAttention(4, 3), "4 features among 3 heads"),
        (lambda x: nn.MultiHeadAttention(4, 2)(x, x, x), r"queries must be \(batch"),
        (lambda x: nn.RoPE(4, freqs=x), r"shape \(2,\)"),
        (lambda x: nn.RoPE(4, partial_rotary_factor=0), r"in \(0, 1\]"),
        (lambda x: nn.SinusoidalPositionalEncoding(3), "positive and even"),
        (lambda x: nn.GRU(4, 2)(x[:0]), "at least one step"),
        (lambda x: nn.LSTM(4, 2)(x, cell=x), r"\[lstm\] the initial state"),
        (lambda x: nn.Upsample(2, "area"), "got 'area'"),
        (lambda x: nn.Upsample(2, antialias=True), "antialias needs"),
        (lambda x: nn.Upsample((2, 2))(x[None]), "2 scales for the 1 spatial"),
        (lambda x: nn.Upsample(-1)(x[None]), "must be positive"),
        (lambda x: nn.QQLinear(64, 2, mode="affine")(x), "nvfp4"),
        (lambda x: shard_linear(nn.Linear(2, 4), "rows"), "got 'rows'"),
        (lambda x: shard_inplace(nn.Linear(2, 4), "all-to-sharded", segments=3), "3 equal"),
    ],
)
def test_bad_arguments(call, message):
    with pytest.raises(ValueError, match=message):
        call(mx.zeros((1, 4)))
