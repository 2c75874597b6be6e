"""A shapeless function never keeps a length that it was traced with."""

import numpy as np
import pytest

import treadle.core as mx
from general_ops import OPS, draw
from support import check, each_named, labelled, to_numpy
from treadle import nn
from treadle.nn import losses

SHAPES = [(2, 4, 6), (2, 6, 6), (1, 1, 6), (3, 8, 6), (6, 6, 6), (2, 4, 8)]


def tracked_batch_norm(x):
    layer = nn.BatchNorm(6)
    return layer(x) + layer.running_var


def image(x):
    return mx.expand_dims(x, 1) * mx.expand_dims(x, 2)


CALLS = {
    **{
        f"upsample {m} {s}": nn.Upsample(s, m)
        for m in ("nearest", "linear", "cubic")
        for s in (2, 1.5, 0.2)
    },
    "batch norm": nn.BatchNorm(6, track_running_stats=False),
    "running statistics": tracked_batch_norm,
    "group norm": nn.GroupNorm(2, 6),
    "consecutive groups": nn.GroupNorm(2, 6, pytorch_compatible=True),
    "instance norm": nn.InstanceNorm(6),
    "max pool": nn.MaxPool1d(3, 2, 1),
    "average pool": nn.AvgPool1d(3, 2, 1),
    "convolution": nn.Conv1d(6, 2, 3, 2, 1),
    "transposed convolution": nn.ConvTranspose1d(6, 2, 3, 2, 1, output_padding=1),
    "lstm": lambda x, layer=nn.LSTM(6, 3): layer(x)[0],  # noqa: B008
    "gru": nn.GRU(6, 3),
    "attention": lambda x, layer=nn.MultiHeadAttention(6, 2): layer(x, x, x),  # noqa: B008
    "rope": nn.RoPE(4),
    "alibi": lambda x: nn.ALiBi()(image(x)),
    "sinusoids": nn.SinusoidalPositionalEncoding(4),
    "glu": nn.glu,
    "log softmax": nn.log_softmax,
    "dropout": lambda x: mx.random.seed(0) or nn.Dropout(0.5)(x),
    "dropout 2d": lambda x: mx.random.seed(0) or nn.Dropout2d(0.5)(image(x)),
    "smoothed labels": lambda x: losses.cross_entropy(x, x.argmax(-1), label_smoothing=0.2),
    "soft labels": lambda x: losses.cross_entropy(x, mx.softmax(x), axis=1, reduction="mean"),
    "nll": lambda x: losses.nll_loss(x, x.argmax(-1)),
    "cosine": lambda x: losses.cosine_similarity_loss(x, x + 1),
    "triplet": lambda x: losses.triplet_loss(x, x + 1, 2 * x),
    "norm": lambda x: mx.linalg.norm(x, 3, 1),
    "matrix norm": lambda x: mx.linalg.norm(x, "nuc", (1, 2)),
    "cross": lambda x: mx.linalg.cross(x[..., :3], x[..., 3:6]),
    "median": lambda x: mx.median(x, 1),
    "topk": lambda x: mx.sort(mx.topk(x, 1, 1), 1),
    "hadamard": lambda x: mx.hadamard_transform(mx.swapaxes(x, 1, 2)),
    "fft": lambda x: mx.fft.fftshift(mx.abs(mx.fft.fft(x, axis=1)), 1),
    "convolve": lambda x: mx.convolve(mx.flatten(x), mx.ones(3), "same"),
    "edge": lambda x: mx.pad(x, 1, "edge"),
    "kron": lambda x: mx.kron(x, x),
    "outer": lambda x: mx.outer(x, x),
    "inner": lambda x: mx.inner(x, x),
    "tensordot": lambda x: mx.tensordot(x, x, [[1], [1]]),
    "integers": lambda x: mx.einsum("bij,bkj->bik", *[x.astype(mx.int32)] * 2),
    "causal": lambda x: mx.fast.scaled_dot_product_attention(
        *[image(x)] * 3, scale=1, mask="causal"
    ),
    "gather mm": lambda x: mx.gather_mm(x, mx.swapaxes(x, 1, 2)),
    "meshgrid": lambda x: mx.meshgrid(mx.flatten(x), mx.flatten(x))[0],
    "categorical": lambda x: mx.random.categorical(x, key=mx.random.key(0)),
    "one categorical": lambda x: mx.random.categorical(
        mx.flatten(x), num_samples=9, key=mx.random.key(0)
    ),
    "permutation": lambda x: mx.random.permutation(x, 1, key=mx.random.key(0)),
    "uniform": lambda x: mx.random.bernoulli(mx.sigmoid(x), key=mx.random.key(0)),
    "truncated": lambda x: mx.random.truncated_normal(x, x + 1, key=mx.random.key(0)),
}  # fmt: skip
FUNCTIONS = [(name, lambda x, call=call: [call(x)]) for name, call in CALLS.items()] + [
    (op.name, lambda x, op=op: op.run(*[x + i for i in range(op.arity)]))
    for op in OPS
    if op.traceable and "f" in op.kinds
]


def outcomes(function, candidate):
    """For each shape that `function` takes, its results and `candidate`'s, or its refusal."""
    for shape in SHAPES:
        x = draw(np.random.default_rng(0), shape, "float32")
        try:
            expected = function(x)
        except (ValueError, IndexError):
            continue
        try:
            yield expected, candidate(x)
        except (ValueError, IndexError) as error:
            yield expected, error


def check_right_or_refused(function, candidate):
    answered = 0
    for expected, found in outcomes(function, candidate):
        if not isinstance(found, Exception):
            answered += 1
            for actual, wanted in zip(found, expected, strict=True):
                check(actual, to_numpy(wanted), 1e-5)
    assert answered > 0


@pytest.mark.parametrize("function", labelled(FUNCTIONS))
def test_a_compiled_function_keeps_no_length(function):
    check_right_or_refused(function, mx.compile(function, shapeless=True))


@pytest.mark.parametrize("function", labelled(FUNCTIONS[: len(CALLS)]))
def test_an_exported_function_keeps_no_length(function, tmp_path):
    path = str(tmp_path / "f.mlxfn")
    mx.export_function(path, function, mx.zeros(SHAPES[0]), shapeless=True)
    check_right_or_refused(function, mx.import_function(path))


@each_named("length", len=len, shape=lambda x: x.shape[0], size=lambda x: x.size)
def test_a_length_that_python_reads_is_not_kept(length):
    traces = []
    average = mx.compile(lambda x: traces.append(1) or x.sum() / length(x), shapeless=True)
    assert [average(mx.ones(n)).item() for n in (2, 5, 2, 5)] == [1] * 4
    assert len(traces) == 2


def test_an_export_whose_function_read_a_length_refuses_others(tmp_path):
    path = str(tmp_path / "f.mlxfn")
    mx.export_function(path, lambda x: x.sum() / len(x), mx.ones(2), shapeless=True)
    with pytest.raises(ValueError, match="not exported for"):
        mx.import_function(path)(mx.ones(5))
