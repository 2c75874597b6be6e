"""The formulas of `nn` that have no layer, against PyTorch and NumPy."""

import numpy as np
import pytest

import treadle.core as mx
from gradient_checks import point, points
from support import check, check_threads_change_nothing, sample, to_mx, to_numpy
from transform_checks import check_derivatives, check_transforms
from treadle import nn

torch = pytest.importorskip("torch", reason="compares with PyTorch, which is not installed")
F = torch.nn.functional

each_padding = pytest.mark.parametrize("padding_mode", ["zeros", "border", "reflection"])
each_alignment = pytest.mark.parametrize("align_corners", [False, True])


def torch_grid_sample(x, grid, *options):
    return F.grid_sample(torch.tensor(x).movedim(-1, 1), torch.tensor(grid), *options).movedim(
        1, -1
    )


@each_padding
@each_alignment
@pytest.mark.parametrize("mode", ["bilinear", "nearest"])
@pytest.mark.parametrize("lengths", [(4, 5), (1, 3), (3, 2, 4)])
def test_grid_sample(lengths, mode, padding_mode, align_corners):
    x, grid = points((2, *lengths, 3), (2, *[3] * len(lengths), len(lengths)))
    grid[0, 0, 0], grid[0, 0, 1], grid[0, 0, 2] = -1, 1, 7.3
    options = mode, padding_mode, align_corners
    expected = torch_grid_sample(x, grid, *options)
    check(nn.grid_sample(to_mx(x), to_mx(grid), *options), expected, 1e-13, mx.float64)


@pytest.mark.parametrize(
    ("dtype", "tolerance"), [(mx.float32, 2e-6), (mx.float16, 1e-3), (mx.bfloat16, 8e-3)]
)
def test_dtypes_and_defaults_of_grid_sample(dtype, tolerance):
    x, grid = (to_mx(a).astype(dtype) for a in (point(2, 4, 5, 3), point(2, 3, 3, 2) / 2))
    exact = (to_numpy(a).astype(np.float64) for a in (x, grid))
    expected = torch_grid_sample(*exact, "bilinear", "zeros", False)
    check(nn.grid_sample(x, grid), expected, tolerance, dtype)


def test_grid_sample_of_a_line_interpolates():
    line, places = point(5), np.array([-1, -0.3, 0.8, 1])
    actual = nn.grid_sample(
        to_mx(line.reshape(1, 5, 1)), to_mx(places.reshape(1, 4, 1)), align_corners=True
    )
    check(actual.squeeze(), np.interp(places, np.linspace(-1, 1, 5), line), 1e-14)


@each_padding
def test_transforms_of_grid_sample(padding_mode):
    function = lambda x, grid: nn.grid_sample(x, grid, padding_mode=padding_mode)
    check_transforms(function, [point(1, 3, 4, 2), 0.7 * point(1, 2, 3, 2)])


@each_alignment
@pytest.mark.parametrize("size", [(3, 4), (2, 3, 4)])
def test_affine_grid(size, align_corners):
    theta = point(2, len(size), len(size) + 1)
    function = lambda theta: nn.affine_grid(theta, size, align_corners)
    expected = F.affine_grid(torch.tensor(theta), (2, 1, *size), align_corners)
    check(function(to_mx(theta)), expected, 1e-14, mx.float64)
    check_transforms(function, [theta])


def test_gram_matrix():
    x = point(2, 3, 2, 4)
    check(nn.gram_matrix(to_mx(x)), np.einsum("bhwi,bhwj->bij", x, x), 1e-14)
    check_transforms(nn.gram_matrix, [x])


@pytest.mark.parametrize("axis", [-1, (0, 2)])
def test_standardize(axis):
    x, weight, bias = inputs = points((2, 3, 4), (4,), (3, 1))
    plain = (x - x.mean(axis, keepdims=True)) / np.sqrt(x.var(axis, keepdims=True) + 1e-5)
    function = lambda x, weight, bias: nn.standardize(x, axis, weight, bias)
    check(nn.standardize(to_mx(x), axis), plain, 1e-13)
    check(nn.standardize(to_mx(x).astype(mx.float16), axis), plain, 4e-3, mx.float32)
    check(function(*to_mx(inputs)), plain * weight + bias, 1e-13)
    check_transforms(function, inputs)


@pytest.mark.parametrize("optional", [True, False])
def test_fuse_conv_bn_weights(optional):
    weight, bias, mean, gain, shift = points((3, 2, 2, 4), *[(3,)] * 4)
    inputs = [weight, bias, mean, point(3, low=0.5), gain, shift]

    def call(function, weight, bias, mean, variance, gain, shift):
        bias, gain, shift = (bias, gain, shift) if optional else (None, None, None)
        return function(weight, bias, mean, variance, 1e-3, gain, shift)

    expected = call(torch.nn.utils.fuse_conv_bn_weights, *map(torch.tensor, inputs))
    function = lambda *arrays: call(nn.fuse_conv_bn_weights, *arrays)
    for actual, wanted in zip(function(*to_mx(inputs)), expected, strict=True):
        check(actual, wanted.detach(), 1e-13, mx.float64)
    check_transforms(function, inputs)


@pytest.mark.parametrize("norm_type", [1.0, 2.0, np.inf])
def test_embedding_renorm(norm_type):
    table, indices = point(5, 3), [[3, 0], [3, 1], [4, 4]]
    table[1] /= 10
    function = lambda table: nn.embedding_renorm(table, mx.array(indices), 0.8, norm_type)
    check_transforms(function, [table])
    table[4] = 0
    expected = torch.embedding_renorm_(torch.tensor(table), torch.tensor(indices), 0.8, norm_type)
    check(function(to_mx(table)), expected, 1e-6)  # PyTorch adds 1e-7 to the norm.
    check(mx.grad(lambda table: function(table).sum())(to_mx(table))[4], np.ones(3))


SEEN = np.array([[True, False, True, True], [False, True, True, False], [True] * 4])


@pytest.mark.parametrize("mask", [None, SEEN, np.where(SEEN, 0.5, -np.inf)])
def test_attention_drops_probabilities_and_scales_the_others(mask):
    queries, keys = points((50, 3, 8), (50, 4, 8))
    values = np.tile(np.eye(4), (50, 1, 2))  # So each head gives its probabilities.
    heads = (torch.tensor(x).unflatten(2, (2, 4)).transpose(1, 2) for x in (queries, keys, values))
    attended = F.scaled_dot_product_attention(*heads, None if mask is None else torch.tensor(mask))
    expected = attended.transpose(1, 2).flatten(2).numpy()
    arguments = *to_mx([queries, keys, values]), 2, to_mx(mask)
    check(nn.multi_head_attention(*arguments), expected, 1e-13)
    dropped = nn.multi_head_attention(*arguments, dropout_p=0.25)
    is_kept = to_numpy(dropped) != 0
    check(dropped, is_kept * expected / 0.75, 1e-13)
    assert is_kept[expected > 0].mean() == pytest.approx(0.75, abs=0.05)


def test_derivatives_of_attention_with_dropout():
    def attend(*arrays):
        mx.random.seed(1)
        return nn.multi_head_attention(*arrays, 2, mx.array(SEEN), 0.25)

    check_derivatives(attend, points((1, 3, 4), (1, 4, 4), (1, 4, 4)))


IMAGES, GRID = mx.ones((1, 3, 3, 2)), mx.zeros((1, 2, 2, 2))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: nn.grid_sample(IMAGES, GRID, "bicubic"), r"\[grid_sample\] mode.*got 'bicubic'"),
        (lambda: nn.grid_sample(IMAGES, GRID, padding_mode="wrap"), "padding_mode.*'border'"),
        (lambda: nn.grid_sample(IMAGES, GRID[..., :1]), r"\[grid_sample\].*\(1, 2, 2, 1\)"),
        (lambda: nn.affine_grid(mx.ones((1, 2, 3)), (1, 2, 3, 3)), r"\[affine_grid\].*lengths"),
        (lambda: nn.gram_matrix(mx.ones((2, 2))), r"\[gram_matrix\].*\(2, 2\)"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@pytest.mark.parametrize("shape", [(2, 1500, 46), (3, 37, 8), (2, 40001, 1)], ids=str)
@pytest.mark.parametrize(
    ("dtype", "offset", "tolerance"),
    [(mx.float64, 1e6, 1e-9), (mx.float32, 100, 3e-5), (mx.bfloat16, 1, 8e-3)],
)
def test_norms_of_many_positions(shape, dtype, offset, tolerance):
    x = to_mx(offset + sample(*shape, dtype=np.float64)).astype(dtype)
    x[0, 5, 0], x[0, 0, -1] = np.nan, offset + 500
    exact, channels = to_numpy(x).astype(np.float64) - offset, shape[-1]

    def standardized(values, axes):
        deviations = values - values.mean(axes, keepdims=True)
        return (deviations / np.sqrt(values.var(axes, keepdims=True) + 1e-5)).reshape(shape)

    groups = (channels + 1) // 2
    by_group = nn.GroupNorm(groups, channels, affine=False, pytorch_compatible=True)
    by_batch = nn.BatchNorm(channels, affine=False, track_running_stats=False)
    check(by_group(x), standardized(exact.reshape(*shape[:2], groups, -1), (1, 3)), tolerance)
    check(by_batch(x), standardized(exact, (0, 1)), tolerance)
    check(nn.InstanceNorm(channels)(x), standardized(exact, 1), tolerance, dtype)
    check_threads_change_nothing(lambda: by_batch(x))


def test_transforms_of_norms_of_many_positions():
    norm = nn.GroupNorm(2, 8, affine=False, pytorch_compatible=True)
    x = sample(1, 33, 8, dtype=np.float64)
    check_transforms(norm, [x])
    check_transforms(mx.grad(lambda a: mx.sin(nn.InstanceNorm(8)(a)).sum()), [x])
