"""Whole models through each front end's GPU device."""

import numpy as np
import pytest
from torch_client import at, atc, atg, ato, handles, tensor

import MLCompute as mlc
import tiny_llama
import treadle
import treadle.core as mx
from comparison import assert_close, left_to_cpu, logged, needs_stand_in, results, results_on_gpu
from mlc_support import Regression, close, values
from mlxc_client import CPU, GPU, Client
from support import sample
from treadle import nn
from treadle.utils import tree_flatten

WEIGHTS = tiny_llama.random_weights()
PROMPT = [5, 17, 99, 3, 42, 8, 61]


@pytest.mark.parametrize("bits", [None, 4])
def test_mlx_lm_generates_the_same_tokens(tmp_path, bits):
    mlx_lm = pytest.importorskip("mlx_lm")
    from mlx_lm.generate import generate_step

    tiny_llama.write(tmp_path, WEIGHTS)
    model, weights = mlx_lm.load(str(tmp_path))[0], WEIGHTS
    if bits:
        nn.quantize(model, bits=bits)
        stored = {name: np.array(part) for name, part in tree_flatten(model.parameters())}
        weights = tiny_llama.dequantized(stored, bits)

    def generate():
        return mx.array([t for t, _ in generate_step(mx.array(PROMPT), model, max_tokens=8)])

    expected = tiny_llama.greedy(weights, PROMPT, 8)
    assert results_on_gpu(generate)[0].tolist() == expected
    assert generate().tolist() == expected  # With no profiler, kernels overlap and replay.


def test_a_training_step_gives_the_same_gradients():
    model = nn.Sequential(
        nn.Conv2d(4, 8, 3, padding=1),
        nn.ReLU(),
        nn.MaxPool2d(2),
        lambda x: x.reshape(4, 16, 8),
        lambda x: block(x, None).mean(1),
        nn.Linear(8, 5),
    )
    model.block = block = nn.TransformerEncoderLayer(8, 2)
    x, y = mx.array(sample(4, 8, 8, 4)), mx.array([0, 3, 4, 1])
    mx.eval(model.parameters())

    def step():
        loss, gradients = nn.value_and_grad(
            model, lambda: nn.losses.cross_entropy(model(x), y).sum()
        )()
        return [loss, *dict(tree_flatten(gradients)).values()]

    expected = results(mx.cpu, step)
    assert_close(results_on_gpu(step), expected, 16)
    for _ in range(5):
        assert_close(results(mx.gpu, step), expected, 16)


def gradients_through_c(kind):
    c = Client()
    c.stream = c.get_default_stream(c.device_new_type(kind, 0))
    assert ("gpu" in c.value(c.stream_tostring(c.stream))) == (kind == GPU)

    def loss(w):
        return [c.sum(c.square(c.softmax(c.matmul(sample(6, 9), w), True)), False)]

    step = c.value_and_grad(c.closure(loss), [0])
    (value,), (gradient,) = c.value(c.closure_value_and_grad_apply(step, [sample(9, 9)]))
    c.close()
    return mx.array(value), mx.array(gradient)


def test_libmlxc_gives_the_same_gradients():
    assert_close(results_on_gpu(gradients_through_c, GPU), gradients_through_c(CPU), 8)


def test_a_layer_graph_takes_the_same_step():
    model, expected = Regression(device=mlc.MLCDevice.gpuDevice()), Regression.by_hand()
    with mx.stream(mx.cpu), treadle.profile() as profile:
        assert model.step()
    assert not left_to_cpu(profile)
    assert model.first.deviceType() == mlc.MLCDeviceTypeGPU
    close(values(model.first.weights()), Regression.W1 - 0.1 * expected["dw1"])
    close(values(model.last.weights()), Regression.W2 - 0.1 * expected["dw2"])


def step_through_torch(device):
    images, start = (atg.to(tensor(sample(2, 4, n, n) / 4), device) for n in (6, 3))
    weight = atg.set_requires_grad(start, True)
    optimizer = ato.adam(0.1, 0.9, 0.99, 0)
    ato.add_parameters(optimizer, *handles([weight]))
    features = atg.conv2d(images, weight, None, 1, 0, 1, 1)
    tied = atg.add(atg.sub(features, atg.detach(features)), atg.round(atg.detach(features)))
    y = atg.sin(atg.max_pool2d(tied, 3, 1, 1, 1, False))  # The first of equal maxima wins.
    at.backward(atg.sum(y, "float32"), False, False)
    ato.step(optimizer)
    tensors = y, atg.grad(weight), weight
    assert [at.device(each) for each in tensors] == [device] * 3
    return [mx.array(each.numpy()) for each in tensors]


def test_the_torch_interface_gives_the_same_gradients():
    assert (atc.cuda_is_available(), atc.cuda_device_count()) == (1, 1)
    assert_close(results_on_gpu(step_through_torch, 0), step_through_torch(-1), 8)


@needs_stand_in
@pytest.mark.parametrize(
    "use",
    [
        lambda: gradients_through_c(GPU),
        lambda: Regression(device=mlc.MLCDevice.gpuDevice()).step(),
        lambda: step_through_torch(0),
    ],
    ids=["libmlxc", "layer graph", "torch"],
)
def test_a_front_ends_gpu_is_the_gpu_whatever_the_default(use):
    mx.set_default_device(mx.cpu)
    before = logged("product")
    use()
    assert logged("product") > before
