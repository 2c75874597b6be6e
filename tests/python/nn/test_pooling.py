"""The pooling layers that MLX lacks, and `interpolate`, against PyTorch."""

import numpy as np
import pytest

import treadle.core as mx
from support import check, labelled, sample, to_mx
from treadle import nn

torch = pytest.importorskip("torch", reason="compares with PyTorch, which is not installed")
F = torch.nn.functional

SHAPES = {1: (2, 11, 3), 2: (2, 8, 9, 3), 3: (2, 6, 7, 8, 2)}


def channels_first(x):
    return torch.tensor(np.array(x)).movedim(-1, 1)


def channels_last(tensor):
    return tensor.detach().movedim(1, -1).numpy()


def compare(ours, theirs, x):
    """Both the values and the gradient."""
    given = channels_first(x).requires_grad_()
    expected = theirs(given)
    cotangent = sample(*channels_last(expected).shape, dtype=np.float64)
    expected.backward(channels_first(cotangent))
    (y,), (gradient,) = mx.vjp(ours, [to_mx(x)], [to_mx(cotangent)])
    check(y, channels_last(expected), 1e-12)
    check(gradient, channels_last(given.grad), 1e-12)


LAYERS = [
    ("MaxPool", {"kernel_size": 3, "stride": 2, "padding": 1, "dilation": 2}),
    ("AvgPool", {"kernel_size": 3, "stride": 2, "padding": 1, "count_include_pad": False}),
    ("LPPool", {"norm_type": 2, "kernel_size": 3, "stride": 2}),
    ("LPPool", {"norm_type": 1.5, "kernel_size": 2}),
    *(
        (name, {"output_size": n})
        for name in ("AdaptiveAvgPool", "AdaptiveMaxPool")
        for n in (1, 5)
    ),
]


@pytest.mark.parametrize("rank", SHAPES)
@pytest.mark.parametrize(("name", "options"), LAYERS, ids=str)
def test_a_layer_matches_its_namesake(name, options, rank):
    ours, theirs = (getattr(module, f"{name}{rank}d")(**options) for module in (nn, torch.nn))
    compare(ours, theirs, sample(*SHAPES[rank], low=0.1, dtype=np.float64))


@pytest.mark.parametrize("rank", SHAPES)
@pytest.mark.parametrize(("name", "options"), [row for row in LAYERS if "Max" in row[0]], ids=str)
def test_the_first_of_tied_maxima_has_the_index_and_the_gradient(name, options, rank):
    ours = getattr(nn, f"{name}{rank}d")(**options)
    theirs = getattr(torch.nn, f"{name}{rank}d")(**options, return_indices=True)
    x = sample(*SHAPES[rank], dtype=np.float64).round()
    compare(lambda x: ours.with_indices(x)[0], lambda x: theirs(x)[0], x)
    check(ours.with_indices(to_mx(x))[1], channels_last(theirs(channels_first(x))[1]), 0, mx.int64)


def test_dilated_windows_over_many_bands_of_lines():
    options = {"kernel_size": 3, "stride": 1, "padding": 1, "dilation": (5, 2)}
    x = sample(1, 40, 90, 17, dtype=np.float64)
    compare(nn.MaxPool2d(**options), torch.nn.MaxPool2d(**options), x)


def test_tied_maxima_of_a_dilated_window_share_the_gradient():
    gradient = mx.grad(lambda x: nn.MaxPool1d(2, dilation=2)(x).sum())(mx.ones((1, 3, 1)))
    check(gradient.flatten(), [0.5, 0, 0.5])


def test_a_dilated_pool_under_transforms_and_export(tmp_path):
    pool, x = nn.MaxPool2d(2, 1, 1, dilation=3), sample(*SHAPES[2])
    padded = F.pad(channels_first(x), [1] * 4, value=-np.inf)
    expected = channels_last(F.max_pool2d(padded, 2, 1, dilation=3))
    x, path = to_mx(x), str(tmp_path / "pool.mlxfn")
    mx.export_function(path, pool, x)
    check(mx.import_function(path)(x)[0], expected)
    check(mx.vmap(pool)(x[:, None])[:, 0], expected)
    check(mx.jvp(pool, [x], [x])[1][0], expected)
    check(pool((x * 9).astype(mx.int32)), (expected * 9).astype(np.int32))


@pytest.mark.parametrize("rank", SHAPES)
@pytest.mark.parametrize("gives_size", [False, True])
def test_unpooling(gives_size, rank):
    size = SHAPES[rank][1:-1] if gives_size else None
    pool, unpool = (getattr(nn, f"{name}{rank}d")(2) for name in ("MaxPool", "MaxUnpool"))
    x = sample(*SHAPES[rank], dtype=np.float64)
    values, indices = pool.with_indices(to_mx(x))
    theirs = getattr(F, f"max_unpool{rank}d")
    if not gives_size:
        least = (slice(None), *(slice(n // 2 * 2) for n in x.shape[1:-1]))
        values, indices = pool.with_indices(to_mx(x)[least])
    compare(
        lambda y: unpool(y, indices, size),
        lambda y: theirs(y, channels_first(indices), 2, output_size=size),
        np.array(values),
    )


@pytest.mark.parametrize("rank", [2, 3])
def test_fractional_pooling(rank):
    x = sample(*SHAPES[rank], dtype=np.float64)
    mx.random.seed(3)
    phases = channels_first(mx.random.uniform(shape=(2, rank, x.shape[-1]))).double()
    phases = phases.flip(2) if rank == 2 else phases  # There, PyTorch takes the width first.
    theirs = getattr(torch.nn, f"FractionalMaxPool{rank}d")(
        2, 4, _random_samples=phases.contiguous()
    )
    mx.random.seed(3)
    compare(getattr(nn, f"FractionalMaxPool{rank}d")(2, 4), theirs, x)


@pytest.mark.parametrize("target", [{"size": 5}, {"size": 13}, {"scale_factor": 1.7}], ids=str)
@pytest.mark.parametrize(
    ("rank", "options"),
    [
        (1, {"mode": "linear"}),
        (2, {"mode": "nearest"}),
        (2, {"mode": "bilinear", "align_corners": True}),
        (2, {"mode": "bilinear", "antialias": True}),
        (2, {"mode": "bicubic"}),
        (2, {"mode": "bicubic", "antialias": True}),
        (3, {"mode": "trilinear"}),
    ],
    ids=str,
)
def test_interpolate(rank, options, target):
    compare(
        lambda x: nn.interpolate(x, **target, **options),
        lambda x: F.interpolate(x, **target, **options),
        sample(*SHAPES[rank], dtype=np.float64),
    )


@pytest.mark.parametrize(
    "layer",
    [nn.AdaptiveAvgPool1d(2), nn.AdaptiveMaxPool1d(2), nn.AvgPool1d(3, 1, 1, False)],
    ids=str,
)
def test_a_shapeless_function_follows_the_length(layer):
    compiled = mx.compile(layer, shapeless=True)
    for length in (4, 6, 7):
        x = to_mx(sample(1, length, 2))
        check(compiled(x), layer(x))


X = mx.ones((1, 4, 4, 2))
ERRORS = [
    ("dilation must be at least 1", lambda: nn.MaxPool2d(2, dilation=0)(X)),
    ("window must fit", lambda: nn.MaxPool2d(2, dilation=9)(X)),
    ("p must be positive", lambda: nn.LPPool2d(0, 2)(X)),
    ("a length for each position axis", lambda: nn.AdaptiveAvgPool1d(2)(X)),
    ("must be floating", lambda: nn.AdaptiveMaxPool2d(2)(X.astype(mx.int32))),
    ("do not fit", lambda: nn.FractionalMaxPool2d(3, 3)(X)),
    ("needs 3 axes", lambda: nn.MaxUnpool1d(2)(X, X)),
    ("either a size or", lambda: nn.interpolate(X)),
    ("either a size or", lambda: nn.interpolate(X, 2, 2)),
    ("a length for each spatial axis", lambda: nn.interpolate(X, (2, 2, 2))),
    ("cannot resize", lambda: nn.interpolate(X, 0)),
]


@pytest.mark.parametrize(("message", "call"), labelled((m, m, call) for m, call in ERRORS))
def test_bad_arguments_are_named(message, call):
    with pytest.raises(ValueError, match=message):
        call()
