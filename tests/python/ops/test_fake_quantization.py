"""Rounding to a quantized format, and to plain integers."""

import numpy as np
import pytest

import treadle.core as mx
from support import check, sample, to_numpy
from transform_checks import check_vmap


@pytest.mark.parametrize("mode", ["affine", "mxfp4", "mxfp8", "nvfp4"])
@pytest.mark.parametrize("dtype", [mx.float32, mx.bfloat16])
def test_fake_quantize_rounds_and_passes_derivatives_through(mode, dtype):
    w, direction = (mx.array(sample(3, 64, seed=seed), dtype) for seed in (0, 1))
    function = lambda w: mx.fake_quantize(w, mode=mode)
    expected = to_numpy(mx.dequantize(*mx.quantize(w, mode=mode), mode=mode, dtype=dtype))
    check(function(w), expected, dtype=dtype)
    check(mx.vmap(function)(w), expected)
    for transform in (mx.vjp, mx.jvp):
        check(transform(function, [w], [direction])[1][0], to_numpy(direction))


def test_fake_quantize_leaves_as_many_levels_as_the_bits_count():
    w = sample(32)
    rounded = to_numpy(mx.fake_quantize(mx.array(w), group_size=32, bits=2))
    assert len(set(rounded)) == 4
    assert np.abs(rounded - w).max() < np.ptp(w) / 3


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int16", "int32"])
def test_plain_integers(dtype):
    x = np.array([[0.25, 0.75, -0.25, 3.1, -70, 1e10, -np.inf]] * 2, np.float32)
    scale, zero_point = np.array([[0.5], [2]], np.float32), np.array([[3], [0]], np.int32)
    limits = np.iinfo(dtype)
    expected = np.clip(np.rint(x / scale.astype(float)) + zero_point, limits.min, limits.max)
    arguments = mx.array(scale), mx.array(zero_point)
    codes = mx.quantize_per_tensor(mx.array(x), *arguments, getattr(mx, dtype))
    check(codes, expected, dtype=getattr(mx, dtype))
    check(mx.dequantize_per_tensor(codes, *arguments), (expected - zero_point) * scale, 1e-7)
    check_vmap(lambda *row: mx.quantize_per_tensor(*row, mx.int8), [x, scale, zero_point])


def test_the_scale_of_plain_integers_has_a_gradient():
    codes = mx.quantize_per_tensor(mx.array([1.0, 2.5]), 0.5, 1, mx.int8)
    check(mx.grad(lambda scale: mx.dequantize_per_tensor(codes, scale, 1).sum())(mx.array(0.5)), 7)
    with pytest.raises(ValueError, match="integer of up to 32 bits, got float16"):
        mx.quantize_per_tensor(mx.ones(2), 1.0, 0, mx.float16)
