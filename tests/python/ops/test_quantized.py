import numpy as np
import pytest

import treadle.core as mx
from support import check

MODES = ["mxfp4", "mxfp8", "nvfp4"]


def rounded(x, mode, **scale):
    parts = mx.quantize(x, mode=mode, **scale)
    return np.array(mx.dequantize(*parts, mode=mode, dtype=mx.float32, **scale))


def test_the_bytes_of_mxfp4():
    w = mx.array([[0.5, 1.5, 2.5, 3.5, 5, 7, 10, -12] + [0] * 24])  # Ties, under a scale of two.
    codes, scales = mx.quantize(w, mode="mxfp4")
    assert (codes.tolist(), scales.tolist()) == ([[0xF6644220, 0, 0, 0]], [[128]])


def test_one_bit_chooses_between_the_extremes():
    w = mx.arange(-10.0, 22.0)[None]
    assert mx.dequantize(*mx.quantize(w, 32, 1), 32, 1).tolist() == [[-10] * 16 + [21] * 16]


def test_a_global_scale_brings_nvfp4_to_any_range():
    w = mx.random.normal((4, 64)) * 1e-6
    scale = mx.abs(w).max()
    assert not rounded(w, "nvfp4").any()
    values = rounded(w, "nvfp4", global_scale=scale)
    assert np.abs(values - np.array(w)).max() < 0.2 * scale.item()

    x, parts = mx.random.normal((3, 64)), mx.quantize(w, mode="nvfp4", global_scale=scale)
    product = mx.gather_qmm(x, *parts, mode="nvfp4", global_scale=scale)
    check(product * 1e6, np.array(x) @ values.T * 1e6, 1e-5)
    assert not rounded(w * 0, "nvfp4", global_scale=scale * 0).any()


@pytest.mark.parametrize("shape", [(64,), (3, 64), (3, 5, 64)])
def test_each_expert_may_have_its_own_global_scale(shape):
    x, parts = mx.random.normal(shape), mx.quantize(mx.random.normal((3, 4, 64)), mode="nvfp4")
    gains = np.float32([1, 0.25, 3])
    values = np.array(mx.dequantize(*parts, mode="nvfp4", dtype=mx.float32)) * gains[:, None, None]
    options = {"mode": "nvfp4", "global_scale": mx.array(gains * 2688)}
    for picks in (None, [2, 2, 1]):
        product = mx.gather_qmm(x, *parts, rhs_indices=picks and mx.array(picks), **options)
        check(product, np.array(x) @ values[picks or slice(None)].swapaxes(1, 2), 1e-5)
    with pytest.raises(ValueError, match="one for each matrix"):
        mx.gather_qmm(x, *parts, mode="nvfp4", global_scale=mx.ones(2))


@pytest.mark.parametrize("mode", MODES)
def test_qqmm_rounds_both_factors(mode):
    x, w = mx.random.normal((2, 3, 64)), mx.random.normal((4, 5, 64))
    left, right = rounded(x, mode), rounded(w, mode).swapaxes(1, 2)
    picks = {"lhs_indices": mx.array([1, 0, 1]), "rhs_indices": mx.array([3, 3, 0])}
    for weight in ([w], mx.quantize(w, mode=mode)):
        check(mx.qqmm(x, *(part[0] for part in weight), mode=mode), left @ right[0], 1e-5)
        product = mx.gather_qqmm(x, *weight, mode=mode, **picks)
        check(product, left[[1, 0, 1]] @ right[[3, 3, 0]], 1e-5)


@pytest.mark.parametrize("mode", ["affine", *MODES])
def test_products_under_the_transforms(mode, tmp_path):
    x, w = mx.random.normal((3, 64)), mx.random.normal((5, 64))
    matrix = rounded(w, mode)

    def product(x, w):
        return mx.quantized_matmul(x, *mx.quantize(w, mode=mode), mode=mode)

    expected = np.array(x) @ matrix.T
    check(mx.grad(lambda x: product(x, w).sum())(x), np.tile(matrix.sum(0), (3, 1)), 1e-5)
    check(mx.jvp(lambda x: product(x, w), [x], [x])[1][0], expected, 1e-5)
    check(mx.vmap(product, (0, None))(x, w), expected, 1e-5)
    path = str(tmp_path / "product.mlxfn")
    mx.export_function(path, product, x, w)
    check(mx.import_function(path)(x, w)[0], expected, 1e-5)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda w: mx.quantize(w, mode="fp4"), "got 'fp4'"),
        (lambda w: mx.quantize(w, 64, mode="mxfp4"), "groups of 32, got 4 bits in groups of 64"),
        (lambda w: mx.quantize(w, global_scale=mx.array(1.0)), "only nvfp4"),
        (lambda w: mx.quantize(w, mode="nvfp4", global_scale=w), r"one float32.*\(2, 64\)"),
        (lambda w: mx.dequantize(*mx.quantize(w, 32), mode="mxfp4"), "others take none"),
        (lambda w: mx.dequantize(*mx.quantize(w, 32)[:2], mode="mxfp4"), "must be uint8"),
        (lambda w: mx.qqmm(w, mx.quantize(w, mode="nvfp4")[0]), "has no scales"),
        (lambda w: mx.from_fp8(w), "got float32"),
    ],
)
def test_bad_formats(call, message):
    with pytest.raises(ValueError, match=message):
        call(mx.ones((2, 64)))
