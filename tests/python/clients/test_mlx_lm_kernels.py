"""mlx-lm's own Metal kernels, unmodified, beside the same mathematics in plain ops."""

import mlx.core as mx
import numpy as np
import pytest

from kernel_support import kernel_cache  # noqa: F401
from support import check, to_numpy

pytest.importorskip("mlx_lm", reason="mlx-lm is not installed; it needs Python 3.11")

from mlx_lm.generate import generate_step
from mlx_lm.models import bitlinear_layers, bitnet, gated_delta, ssm
from mlx_lm.tuner import losses


def install(monkeypatch, module, name, make):
    """mlx-lm makes these kernels only where Metal is available."""
    with monkeypatch.context() as patch:
        patch.setattr(mx.metal, "is_available", lambda: True)
        kernel = make()
    monkeypatch.setattr(module, name, kernel)


def unpacked_product(layer, x, packed):
    weight = mx.concatenate([(packed >> shift & 3).astype(x.dtype) - 1 for shift in (0, 2, 4, 6)])
    return x @ weight.T * layer.weight_scale


def test_bitnet_generates(monkeypatch):
    model = bitnet.Model(bitnet.ModelArgs("bitnet", 128, 2, 128, 4, 4, 1e-5, 96))
    for layer in model.modules():
        if isinstance(layer, bitlinear_layers.BitLinear):
            codes = mx.random.randint(0, 3, (*layer.weight.shape, 4)) << mx.array([0, 2, 4, 6])
            layer.weight = codes.sum(-1).astype(mx.uint8)
            layer.weight_scale = mx.array([0.1])

    def generate():
        steps = generate_step(mx.array([5, 17, 3]), model, max_tokens=8)
        return mx.stack([row for _, row in steps])

    actual = generate()
    monkeypatch.setattr(bitlinear_layers.BitLinear, "execute_matmul_kernel", unpacked_product)
    check(actual, to_numpy(generate()), 1e-4)


@pytest.mark.parametrize("masked", [False, True])
def test_gated_delta_agrees_with_its_fallback(monkeypatch, masked):
    install(
        monkeypatch,
        gated_delta,
        "_gated_delta_kernel_packed",
        gated_delta._make_gated_delta_packed_kernel,
    )
    install(
        monkeypatch,
        gated_delta,
        "_gated_delta_kernel_masked",
        lambda: gated_delta._make_gated_delta_kernel(has_mask=True),
    )
    q, k = mx.random.normal((2, 2, 5, 2, 128)) / 11
    v, state = mx.random.normal((2, 5, 4, 32)), mx.random.normal((2, 4, 32, 128))
    g, beta = mx.random.uniform(shape=(2, 2, 5, 4))
    mask = mx.arange(5) >= mx.array([[0], [2]]) if masked else None
    y, after = gated_delta.gated_delta_kernel(q, k, v, g, beta, state, mask)
    wanted_y, wanted_after = gated_delta.gated_delta_ops(q, k, v, g, beta, state, mask)
    kept = np.array(mask) if masked else ...
    np.testing.assert_allclose(np.array(y)[kept], np.array(wanted_y)[kept], atol=1e-5)
    check(after, to_numpy(wanted_after), 1e-5)


def test_ssm_agrees_with_its_fallback(monkeypatch):
    install(monkeypatch, ssm, "_ssm_kernel", ssm.make_ssm_kernel)
    x, dt = mx.random.normal((2, 1, 4, 16)), mx.random.normal((2, 1, 4))
    a_log, d, dt_bias = mx.random.normal((3, 4))
    b, c = mx.random.normal((2, 2, 1, 2, 64))
    arguments = (x, a_log, b, c, d, dt, dt_bias, mx.random.normal((2, 4, 16, 64)), (0.001, 100.0))
    for actual, wanted in zip(
        ssm.ssm_update_kernel(*arguments), ssm.ssm_attn(*arguments), strict=True
    ):
        check(actual, to_numpy(wanted), 1e-4)


def test_the_kl_loss_which_needs_simd_groups_to_keep_abreast(monkeypatch):
    q, p = mx.random.normal((2, 3, 5000))
    wanted = losses.kl_div_loss(q, p)
    monkeypatch.setattr(losses, "can_run_metal", lambda: True)
    monkeypatch.setattr(losses, "_kl_forward_kernel", losses._make_kl_forward_kernel())
    check(losses.kl_div_loss(q, p), to_numpy(wanted), 1e-4)
