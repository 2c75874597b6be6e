"""The C++ modules and optimizers against the Python ones, through each other's files.

tests/native/peer/modules.cpp has a twin of each case.
"""

import subprocess

import pytest

import treadle.core as mx
from support import check, native_program, sample, to_numpy
from treadle import nn
from treadle import optimizers as optim
from treadle.utils import tree_flatten, tree_unflatten

SIGNAL, IMAGE, VOLUME, WIDE = (2, 5, 4), (2, 5, 6, 4), (2, 3, 4, 5, 4), (3, 64)
ACTIVATIONS = (
    "ReLU ReLU2 ReLU6 SELU SiLU Mish Hardswish Softplus LogSigmoid Softsign HardTanh Softmin "
    "LogSoftmax Sigmoid Tanh Softmax LeakyReLU ELU CELU HardShrink Softshrink Step GLU GELU PReLU"
)


def quantized():
    model = nn.Sequential(nn.Linear(64, 64), nn.Linear(64, 2))
    nn.quantize(model)
    return model


def nested():
    first = nn.Linear(4, 5)
    return nn.Sequential(first, nn.relu, nn.Sequential(nn.PReLU(5), nn.Linear(5, 2, False)))


LAYERS = {
    **{name: (getattr(nn, name), SIGNAL) for name in ACTIVATIONS.split()},
    "FastGELU": (lambda: nn.GELU("fast"), SIGNAL),
    "TanhGELU": (lambda: nn.GELU("tanh"), SIGNAL),
    "SteepELU": (lambda: nn.ELU(2), SIGNAL),
    "Identity": (nn.Identity, SIGNAL),
    "Linear": (lambda: nn.Linear(4, 3), SIGNAL),
    "QuantizedLinear": (lambda: nn.QuantizedLinear(64, 3, True, 32, 8), WIDE),
    "MxLinear": (lambda: nn.QuantizedLinear(64, 3, False, mode="mxfp4"), WIDE),
    "QQLinear": (lambda: nn.QQLinear(64, 3), WIDE),
    "Dropout": (lambda: nn.Dropout(0.3), SIGNAL),
    "Dropout2d": (lambda: nn.Dropout2d(0.3), IMAGE),
    "Dropout3d": (lambda: nn.Dropout3d(0.3), VOLUME),
    "RMSNorm": (lambda: nn.RMSNorm(4, 0.1), SIGNAL),
    "LayerNorm": (lambda: nn.LayerNorm(4, 0.1, bias=False), SIGNAL),
    "InstanceNorm": (lambda: nn.InstanceNorm(4, affine=True), IMAGE),
    "GroupNorm": (lambda: nn.GroupNorm(2, 4, pytorch_compatible=True), IMAGE),
    "BatchNorm": (lambda: nn.BatchNorm(4, momentum=0.3), IMAGE),
    "RNN": (lambda: nn.RNN(4, 3, True, nn.relu), SIGNAL),
    "GRU": (lambda: nn.GRU(4, 3), SIGNAL),
    "LSTM": (lambda: nn.LSTM(4, 3), SIGNAL),
    "RoPE": (lambda: nn.RoPE(4, True, 100, 2), SIGNAL),
    "Sinusoidal": (
        lambda: nn.SinusoidalPositionalEncoding(6, cos_first=True, full_turns=True),
        SIGNAL,
    ),
    "ALiBi": (nn.ALiBi, IMAGE),
    "Upsample": (lambda: nn.Upsample(2, "cubic", True), IMAGE),
    "UpsampleEach": (lambda: nn.Upsample((2, 1.5)), IMAGE),
    "Sequential": (nested, SIGNAL),
    "Conv1d": (lambda: nn.Conv1d(4, 6, 2, 2, 1, groups=2), SIGNAL),
    "Conv2d": (lambda: nn.Conv2d(4, 3, (3, 2), 1, (1, 0), 2, bias=False), IMAGE),
    "Conv3d": (lambda: nn.Conv3d(4, 3, 2, (1, 2, 1)), VOLUME),
    "ConvTranspose1d": (lambda: nn.ConvTranspose1d(4, 3, 3, 2, output_padding=1), SIGNAL),
    "ConvTranspose2d": (lambda: nn.ConvTranspose2d(4, 3, (3, 2), 2, (1, 0)), IMAGE),
    "ConvTranspose3d": (lambda: nn.ConvTranspose3d(4, 3, 2, dilation=2), VOLUME),
    "MaxPool1d": (lambda: nn.MaxPool1d(2), SIGNAL),
    "MaxPool2d": (lambda: nn.MaxPool2d(3, 2, 1), IMAGE),
    "MaxPool3d": (lambda: nn.MaxPool3d((1, 2, 2)), VOLUME),
    "AvgPool1d": (lambda: nn.AvgPool1d(2, 1), SIGNAL),
    "AvgPool2d": (lambda: nn.AvgPool2d((2, 3), padding=(0, 1)), IMAGE),
    "AvgPool3d": (lambda: nn.AvgPool3d(2), VOLUME),
    "Bilinear": (lambda: nn.Bilinear(4, 4, 3), SIGNAL),
    "Embedding": (lambda: nn.Embedding(4, 64), SIGNAL),
    "QuantizedEmbedding": (lambda: nn.QuantizedEmbedding(4, 64), SIGNAL),
    "Attention": (
        lambda: nn.MultiHeadAttention(4, 2, value_dims=6, value_output_dims=3, bias=True),
        SIGNAL,
    ),
    "Encoder": (lambda: nn.TransformerEncoder(2, 4, 2, 6, norm_first=False), SIGNAL),
    "Transformer": (lambda: nn.Transformer(4, 2, 1, 2, dropout=0.2, activation=nn.gelu), SIGNAL),
    "Quantized": (quantized, WIDE),
}
CALLS = {
    "Bilinear": lambda layer, x: layer(x, -x),
    "Embedding": lambda layer, x: layer.as_linear(layer(x.argmax(-1))),
    "QuantizedEmbedding": lambda layer, x: layer(x.argmax(-1)),
    "LSTM": lambda layer, x: mx.stack(layer(x)),
    "Attention": lambda layer, x: layer(x, -x, x, "causal"),
    "Encoder": lambda layer, x: layer(x, None),
    "Transformer": lambda layer, x: layer(x, -x, None, "causal", None),
}
OPTIMIZERS = {
    "SGD": lambda: optim.SGD(0.1, 0.9, nesterov=True),
    "RMSprop": lambda: optim.RMSprop(optim.exponential_decay(0.01, 0.9)),
    "Adagrad": lambda: optim.Adagrad(optim.step_decay(0.1, 0.5, 3)),
    "AdaDelta": lambda: optim.AdaDelta(optim.linear_schedule(1, 0.5, 5)),
    "Adam": lambda: optim.Adam(optim.cosine_decay(0.1, 5), bias_correction=True),
    "AdamW": lambda: optim.AdamW(0.01),
    "Adamax": lambda: optim.Adamax(0.01),
    "Lion": lambda: optim.Lion(0.01),
    "Adafactor": optim.Adafactor,
    "Multi": lambda: optim.MultiOptimizer(
        [optim.Muon(0.01), optim.Adam(0.02)], [lambda _, a: a.ndim == 2]
    ),
}


def flat(tree):
    return tree_flatten(tree, destination={})


def check_all(actual, expected, tolerance=0.0):
    assert actual.keys() == expected.keys()
    for name, array in expected.items():
        check(actual[name], to_numpy(array), tolerance, array.dtype)


def shift(a):
    return a + (mx.random.uniform(0, 1, a.shape) if a.dtype == mx.float32 else 1)


def make_layer(name, shifted=False):
    mx.random.seed(0)
    layer = LAYERS[name][0]()
    if shifted:
        layer.apply(shift)
    return layer


def make_model():
    return nn.Sequential(nn.Linear(4, 5, False), nn.BatchNorm(5), nn.Dropout(0.2), nn.Linear(5, 2))


def train(model, optimizer, steps):
    """Gives what a checkpoint would hold after those steps."""
    x = mx.sin(mx.arange(24).reshape(6, 4))
    for _ in range(steps):
        _, gradients = nn.value_and_grad(model, lambda: model(x).square().mean())()
        optimizer.update(model, optim.clip_grad_norm(gradients, 0.5)[0])
    key = mx.random.state[0]
    return flat({"model": model.parameters(), "optimizer": optimizer.state, "random_key": key})


@pytest.fixture(scope="module", params=[".safetensors", ".npz"])
def exchange(request, tmp_path_factory):
    """The folder in which both sides have left their files, and the extension of the weights."""
    peer, folder = native_program("tests/native/peer/module_peer"), tmp_path_factory.mktemp("peer")
    for name, (_, shape) in LAYERS.items():
        make_layer(name, shifted=True).save_weights(folder / f"{name}.python{request.param}")
        x = mx.array(sample(*shape, low=-8, high=8))
        mx.save_safetensors(folder / f"{name}.input.safetensors", {"x": x})
    for name, make in OPTIMIZERS.items():
        mx.random.seed(0)
        mx.save_safetensors(folder / f"{name}.python.safetensors", train(make_model(), make(), 2))
    done = subprocess.run([peer, folder, request.param], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    return folder, request.param


@pytest.mark.parametrize("name", LAYERS)
def test_a_layer_starts_and_computes_as_in_python(exchange, name):
    folder, extension = exchange
    layer = make_layer(name, shifted=True)
    x = mx.load(folder / f"{name}.input.safetensors")["x"]
    call = CALLS.get(name, lambda layer, x: layer(x))
    mx.random.seed(1)
    expected = {"training": call(layer, x), "evaluation": call(layer.eval(), x)}
    expected |= flat(layer.train().trainable_parameters())
    check_all(mx.load(folder / f"{name}.output.safetensors"), expected)

    layer.load_weights(folder / f"{name}.native{extension}")
    check_all(flat(layer.parameters()), flat(make_layer(name).parameters()))


@pytest.mark.parametrize("name", OPTIMIZERS)
def test_training_passes_from_python_to_native_and_back(exchange, name):
    saved = mx.load(exchange[0] / f"{name}.native.safetensors")
    model, optimizer = make_model(), OPTIMIZERS[name]()
    check_all(saved, train(model, optimizer, 4), 1e-6)

    resumed_model, resumed, tree = make_model(), OPTIMIZERS[name](), tree_unflatten(saved)
    resumed_model.update(tree["model"])
    resumed.state = tree["optimizer"]
    mx.random.seed(1)
    expected = train(model, optimizer, 1)
    mx.random.seed(1)
    check_all(train(resumed_model, resumed, 1), expected, 1e-6)
