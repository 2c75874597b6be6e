"""Convolution and pooling: the bindings, the transforms, the errors and the layers."""

import math

import numpy as np
import pytest

import treadle.core as mx
from support import check, labelled, sample, to_mx
from treadle import nn


def draw(*shape, seed=0):
    return sample(*shape, seed=seed, dtype=np.float64)


def windows(x, window, stride, dilation=1):
    """A view of (batch, positions..., channels, taps...)."""
    rank = x.ndim - 2
    stride, dilation = np.broadcast_to(stride, rank), np.broadcast_to(dilation, rank)
    spans = [(k - 1) * d + 1 for k, d in zip(window, dilation, strict=True)]
    view = np.lib.stride_tricks.sliding_window_view(x, spans, tuple(range(1, rank + 1)))
    return view[tuple(slice(None, None, step) for step in (1, *stride, 1, *dilation))]


def padded(x, padding, value=0):
    widths = [(p, p) for p in np.broadcast_to(padding, x.ndim - 2)]
    return np.pad(x, [(0, 0), *widths, (0, 0)], constant_values=value)


def correlate(x, w, stride=1, padding=0, dilation=1, groups=1):
    parts = zip(np.split(padded(x, padding), groups, -1), np.split(w, groups), strict=True)
    sums = [
        np.tensordot(
            windows(a, b.shape[1:-1], stride, dilation),
            np.moveaxis(b, (0, -1), (-1, 0)),
            x.ndim - 1,
        )
        for a, b in parts
    ]
    return np.concatenate(sums, -1)


def spread(x, w, stride=1, padding=0, dilation=1, output_padding=0, groups=1):
    """The transposed convolution, which adds a copy of the weight for each position."""
    lengths, taps = np.array(x.shape[1:-1]), np.array(w.shape[1:-1])
    whole = (lengths - 1) * stride + (taps - 1) * dilation + 1 + output_padding
    out = np.zeros((len(x), *whole, len(w)))
    for position, tap in ((p, t) for p in np.ndindex(*lengths) for t in np.ndindex(*taps)):
        pixel = x[(slice(None), *position)].reshape(len(x), groups, -1)
        factors = w[(slice(None), *tap)].reshape(groups, -1, w.shape[-1])
        at = np.multiply(position, stride) + np.multiply(tap, dilation)
        out[(slice(None), *at)] += np.einsum("ngc,goc->ngo", pixel, factors).reshape(len(x), -1)
    cuts = np.broadcast_to(padding, len(whole))
    return out[(slice(None), *(slice(p, n - p) for p, n in zip(cuts, whole, strict=True)))]


SHAPES = {1: ((2, 9, 4), (3,)), 2: ((2, 6, 7, 4), (3, 2)), 3: ((1, 5, 4, 6, 4), (2, 2, 3))}


@pytest.mark.parametrize("rank", SHAPES)
@pytest.mark.parametrize(
    "options", [{}, {"stride": 2, "padding": 1}, {"dilation": 2, "padding": 1, "groups": 2}]
)
def test_convolutions_match_numpy(rank, options):
    shape, taps = SHAPES[rank]
    x, w = draw(*shape), draw(6, *taps, 4 // options.get("groups", 1))
    plain, transposed = getattr(mx, f"conv{rank}d"), getattr(mx, f"conv_transpose{rank}d")
    check(plain(*to_mx([x, w]), **options), correlate(x, w, **options), 1e-12, mx.float64)
    options = {**options, "output_padding": 1}
    check(transposed(*to_mx([x, w]), **options), spread(x, w, **options), 1e-12, mx.float64)


def test_general_convolution_takes_every_form_of_padding():
    x, w = draw(2, 6, 7, 3), draw(4, 3, 2, 3)
    a, b = to_mx([x, w])
    check(mx.conv_general(a, b, (2, 1), (1, 2)), correlate(x, w, (2, 1), (1, 2)), 1e-12)
    uneven = np.pad(x[:, :, :-1], [(0, 0), (1, 0), (2, 0), (0, 0)])
    check(mx.conv_general(a, b, padding=([1, 2], [0, -1])), correlate(uneven, w), 1e-12)
    flipped = mx.conv_general(a, b, padding=[2, 1], input_dilation=2, flip=True)
    check(flipped, spread(x, w, stride=2), 1e-12)


@pytest.mark.parametrize("mode", ["full", "same", "valid"])
@pytest.mark.parametrize("lengths", [(1, 1), (200, 5), (24, 4), (4, 24), (6, 6)])
def test_convolve_matches_numpy(mode, lengths):
    a, v = draw(lengths[0]), draw(lengths[1], seed=1)
    check(mx.convolve(*to_mx([a, v]), mode=mode), np.convolve(a, v, mode), 1e-12)


def test_dtypes_are_promoted_and_half_precision_accumulates_in_float32():
    x, w = mx.ones((1, 4096, 2), mx.bfloat16), mx.ones((1, 4096, 2), mx.bfloat16)
    check(mx.conv1d(x, w), [[[8192]]], dtype=mx.bfloat16)
    check(mx.conv1d(x, w.astype(mx.float32)), [[[8192]]], dtype=mx.float32)
    check(nn.AvgPool1d(4096)(x), [[[1, 1]]], dtype=mx.bfloat16)


@pytest.mark.parametrize(
    ("shape", "weight", "result"),
    [
        ((0, 4, 2), (3, 2, 2), (0, 5, 3)),
        ((1, 0, 2), (3, 2, 2), (1, 1, 3)),
        ((1, 4, 0), (3, 2, 0), (1, 5, 3)),
        ((1, 4, 2), (0, 2, 2), (1, 5, 0)),
    ],
)
def test_empty_operands_give_zeros(shape, weight, result):
    (y,), gradients = mx.vjp(
        lambda x, w: mx.conv1d(x, w, padding=1),
        [mx.ones(shape), mx.ones(weight)],
        [mx.ones(result)],
    )
    for array, expected in zip([y, *gradients], [result, shape, weight], strict=True):
        check(array, np.zeros(expected))


def test_huge_steps_cost_no_memory():
    x, w, far = mx.array([[[1.0, 2], [3, 4]]]), mx.ones((1, 3, 2)), 2**40
    check(mx.conv1d(x, w, padding=far, dilation=far), [[[3], [7]]])
    check(mx.conv1d(x, w[:, :1], stride=far, padding=far), [[[0], [3], [0]]])
    check(mx.conv_general(x, w[:, :1], stride=far, input_dilation=far), [[[3], [7]]])
    check(nn.MaxPool1d(2 * far, far, far)(x), [[[3, 4]]])


POOLS = [((2,), None, 0), ((3,), 1, 1), ((2, 3), (2, 1), (1, 0)), ((2, 2, 3), 2, 1)]


@pytest.mark.parametrize(("window", "stride", "padding"), POOLS)
@pytest.mark.parametrize("dtype", [np.float32, np.int16])
def test_pooling_matches_numpy(window, stride, padding, dtype):
    rank = len(window)
    x = sample(*SHAPES[rank][0], low=-90, high=9, dtype=dtype)
    taps = tuple(range(-rank, 0))
    largest = windows(padded(x, padding, -100), window, stride or window).max(taps)
    mean = windows(padded(x, padding), window, stride or window).mean(taps)
    a = to_mx(x)
    check(getattr(nn, f"MaxPool{rank}d")(window, stride, padding)(a), largest, dtype=a.dtype)
    check(getattr(nn, f"AvgPool{rank}d")(window, stride, padding)(a), mean, 1e-5, mx.float32)


def test_a_window_that_does_not_fit_is_dropped():
    (y,), (gradient,) = mx.vjp(nn.MaxPool1d(3), [mx.ones((1, 2, 4))], [mx.ones((1, 0, 4))])
    assert y.shape == (1, 0, 4)
    check(gradient, np.zeros((1, 2, 4)))


IMAGE, WEIGHT = (2, 5, 6, 4), (6, 3, 2, 2)
FUNCTIONS = labelled(
    [
        ("conv2d", lambda x, w: mx.conv2d(x, w, (2, 1), 1, (1, 2), 2)),
        ("transposed", lambda x, w: mx.conv_transpose2d(x, w, 2, 1, 1, 1, 2)),
        ("general", lambda x, w: mx.conv_general(x, w, 3, ([2, -1], [0, 3]), 2, 2, 2, True)),
        ("max", lambda x, w: nn.MaxPool2d(3, 2, 1)(x) * w.sum()),
        ("average", lambda x, w: nn.AvgPool2d((2, 3), 1, 1)(x) * w.sum()),
    ]
)


def gradient_of(function):
    """Both gradients of a loss, as one vector."""
    gradients = mx.grad(lambda x, w: mx.sin(function(x, w)).sum(), (0, 1))
    return lambda x, w: mx.concatenate([g.flatten() for g in gradients(x, w)])


@pytest.mark.parametrize("function", FUNCTIONS)
@pytest.mark.parametrize("order", [1, 2])
def test_derivatives_match_finite_differences(function, order):
    function = function if order == 1 else gradient_of(function)
    primals = to_mx([draw(*IMAGE), draw(*WEIGHT)])
    tangents = to_mx([draw(*IMAGE, seed=1), draw(*WEIGHT, seed=1)])

    def moved(step):
        return np.array(function(*(p + step * t for p, t in zip(primals, tangents, strict=True))))

    slope = (moved(1e-6) - moved(-1e-6)) / 2e-6
    check(mx.jvp(function, primals, tangents)[1][0], slope, 1e-5)
    cotangent = draw(*slope.shape, seed=2)
    gradients = mx.vjp(function, primals, [to_mx(cotangent)])[1]
    along = sum((g * t).sum() for g, t in zip(gradients, tangents, strict=True))
    check(along, (slope * cotangent).sum(), 1e-5)


@pytest.mark.parametrize("function", FUNCTIONS)
@pytest.mark.parametrize("axes", [(0, None), (None, 0), (0, 0)])
def test_vmap_matches_a_loop(function, axes):
    batches = list(zip(to_mx([draw(3, *IMAGE), draw(3, *WEIGHT)]), axes, strict=True))
    for f in (function, gradient_of(function)):
        expected = [f(*(a[0 if axis is None else i] for a, axis in batches)) for i in range(3)]
        mapped = mx.vmap(f, axes)(*(a[0] if axis is None else a for a, axis in batches))
        check(mapped, np.stack(expected), 1e-10)


@pytest.mark.parametrize("function", FUNCTIONS)
def test_results_and_gradients_are_exported(function, tmp_path):
    arguments = to_mx([draw(*IMAGE), draw(*WEIGHT)])
    path = str(tmp_path / "function")
    for f in (function, gradient_of(function)):
        mx.export_function(path, f, *arguments)
        check(mx.import_function(path)(*arguments)[0], np.array(f(*arguments)), 1e-10)


def test_a_shapeless_function_follows_the_shapes():
    def function(x, w):
        return nn.MaxPool1d(2)(mx.conv_transpose1d(mx.conv1d(x, w), w, 2))

    compiled = mx.compile(function, shapeless=True)
    for length, taps in [(8, 2), (11, 3)]:
        arguments = to_mx([draw(1, length, 2), draw(2, taps, 2)])
        check(compiled(*arguments), np.array(function(*arguments)))


X, W = mx.ones((1, 5, 5, 4)), mx.ones((6, 3, 3, 4))
ERRORS = [
    (r"\[conv3d\] the input must have 5 axes", lambda: mx.conv3d(X, W)),
    ("one to three spatial axes", lambda: mx.conv_general(X[0, 0], W[0, 0])),
    ("as many axes", lambda: mx.conv_transpose2d(X, W[0])),
    ("Channels come last", lambda: mx.conv2d(mx.moveaxis(X, -1, 1), W)),
    ("groups must be positive", lambda: mx.conv2d(X, W, groups=0)),
    ("groups must divide", lambda: mx.conv2d(X, W[..., :1], groups=4)),
    ("stride must be at least 1", lambda: mx.conv2d(X, W, stride=(1, 0))),
    (r"transpose2d\] the stride must", lambda: mx.conv_transpose2d(X, W, stride=-1)),
    ("dilation must be at least 1", lambda: mx.conv2d(X, W, dilation=0)),
    ("one for each of 2", lambda: mx.conv2d(X, W, padding=(1, 1, 1))),
    ("padding must be at most", lambda: mx.conv2d(X, W, padding=2**62)),
    ("must fit in the padded input", lambda: mx.conv2d(X, W, dilation=3)),
    ("must not be empty", lambda: mx.conv2d(X, W[:, :0])),
    ("must be floating", lambda: mx.conv2d(X.astype(mx.int32), W.astype(mx.int32))),
    ("must be vectors", lambda: mx.convolve(mx.ones(3), mx.ones(0))),
    ("the mode must be", lambda: mx.convolve(mx.ones(3), mx.ones(2), "circular")),
    ("a spatial axis for each", lambda: nn.MaxPool1d(2)(X)),
    ("window must be at least 1", lambda: nn.AvgPool2d(0)(X)),
    ("padding must be at least 0", lambda: nn.AvgPool2d(2, 2, -1)(X)),
    ("window must fit", lambda: nn.MaxPool2d(8, 1)(X)),
    ("must be real", lambda: nn.MaxPool2d(2)(X.astype(mx.complex64))),
    ("one integer or 2", lambda: nn.MaxPool2d((2, 2, 2))),
    ("divide both", lambda: nn.Conv2d(4, 6, 3, groups=4)),
]


@pytest.mark.parametrize(("pattern", "call"), ERRORS)
def test_bad_arguments_are_refused(pattern, call):
    with pytest.raises(ValueError, match=pattern):
        call()


@pytest.mark.parametrize("rank", SHAPES)
@pytest.mark.parametrize(("kind", "reference"), [("Conv", correlate), ("ConvTranspose", spread)])
def test_layers_convolve_and_add_their_bias(rank, kind, reference):
    options = {"stride": 2, "padding": 1, "dilation": 2}
    layer = getattr(nn, f"{kind}{rank}d")(4, 6, 2, **options)
    weight = np.array(layer.weight)
    assert weight.shape == (6, *[2] * rank, 4)
    assert 0.5 < np.abs(weight).max() * math.sqrt(4 * 2**rank) <= 1
    check(layer.bias, np.zeros(6))
    layer.bias = mx.arange(6.0)
    x = sample(*SHAPES[rank][0])
    check(layer(to_mx(x)), reference(x, weight, **options) + np.arange(6), 1e-5)


def test_layers_describe_themselves():
    assert str(nn.Conv1d(4, 6, 3, groups=2, bias=False)) == (
        "Conv1d(4, 6, kernel_size=3, stride=1, padding=0, dilation=1, groups=2, bias=False)"
    )
    assert str(nn.ConvTranspose2d(4, 6, (3, 2), 2)) == (
        "ConvTranspose2d(4, 6, kernel_size=(3, 2), stride=(2, 2), padding=(0, 0), dilation=1, "
        "output_padding=(0, 0), bias=True)"
    )
    assert str(nn.AvgPool1d(3)) == "AvgPool1d(kernel_size=(3,), stride=(3,), padding=(0,))"


@pytest.mark.parametrize("size", range(2, 9))
@pytest.mark.parametrize(("dtype", "tolerance"), [(mx.float64, 1e-11), (mx.float32, 1e-4)])
@pytest.mark.parametrize(
    "options", [{"padding": 1}, {"stride": 2, "padding": 4}, {"dilation": 2}], ids=str
)
def test_small_groups(size, dtype, tolerance, options):
    options = {**options, "groups": 11}
    x, w = draw(2, 7, 17, 11 * size), draw(11 * size, 3, 3, size)
    operands = [array.astype(dtype) for array in to_mx([x, w])]
    expected = correlate(x, w, **options)
    cotangent = draw(*expected.shape, seed=1)
    (y,), gradients = mx.vjp(
        lambda a, b: mx.conv2d(a, b, **options), operands, [to_mx(cotangent).astype(dtype)]
    )
    check(y, expected, tolerance, dtype)
    dx, dw = draw(*x.shape, seed=2), draw(*w.shape, seed=2)
    for gradient, step, moved in zip(gradients, (dx, dw), ((dx, w), (x, dw)), strict=True):
        change = (correlate(*moved, **options) * cotangent).sum()
        assert (np.array(gradient) * step).sum() == pytest.approx(change, abs=100 * tolerance)
    x[0, 2, 4, size] = np.nan
    spoiled = mx.conv2d(to_mx(x).astype(dtype), operands[1], **options)
    check(spoiled, correlate(x, w, **options), tolerance)
