"""Run on every rank by test_distributed.py. Each rank also computes what one process would."""

import copy

import numpy as np
import pytest

import treadle.core as mx
import treadle.nn as nn
import treadle.optimizers as optim
from mpi_jobs import run_checks
from support import check, sample
from treadle.nn.layers.distributed import shard_inplace, shard_linear
from treadle.nn.utils import clip_grad_norm_sharded
from treadle.utils import tree_flatten

world = mx.distributed.init()
RANK, SIZE = world.rank(), world.size()
INPUTS = mx.array(sample(64, 8))
TARGETS = mx.sin(INPUTS[:, :4] * INPUTS[:, 4:])


def own(x, axis=0):
    return mx.split(x, SIZE, axis)[RANK]


def network():
    mx.random.seed(0)
    return nn.Sequential(
        nn.Linear(8, 32), nn.GELU(), nn.Linear(32, 32), nn.GELU(), nn.Linear(32, 4)
    )


def losses_of(model, x, y, prepare):
    optimizer = optim.Adam(1e-2)
    optimizer.init(model.trainable_parameters())
    state = [model.state, optimizer.state]

    def step():
        loss, gradients = nn.value_and_grad(model, lambda: nn.losses.mse_loss(model(x), y))()
        optimizer.update(model, prepare(gradients))
        return loss

    compiled, losses = mx.compile(step, inputs=state, outputs=state), []
    for _ in range(20):
        losses.append(compiled())
        mx.eval(losses[-1], state)
    return mx.stack(losses)


def clipped(gradients):
    return optim.clip_grad_norm(gradients, 0.2)[0]


ALONE = losses_of(network(), INPUTS, TARGETS, clipped)
assert ALONE[-1] < 0.7 * ALONE[0]


def check_data_parallel_training_follows_one_process():
    def prepare(gradients):
        return clipped(nn.average_gradients(gradients, all_reduce_size=1200))

    losses = losses_of(network(), own(INPUTS), own(TARGETS), prepare)
    check(mx.distributed.all_sum(losses) / SIZE, ALONE, 1e-5)


def check_fully_sharded_training_follows_one_process():
    model = network()
    model.layers[2] = nn.fully_shard(model.layers[2])
    model = nn.fully_shard(model)
    assert nn.fully_shard(model) is model
    losses = losses_of(
        model,
        own(INPUTS),
        own(TARGETS),
        lambda gradients: clip_grad_norm_sharded(gradients, 0.2)[0],
    )
    check(mx.distributed.all_sum(losses) / SIZE, ALONE, 1e-5)
    assert model.module.layers[0].weight.shape == (32 // SIZE, 8)
    assert model.module.layers[2].module.weight.shape == (32 // SIZE, 32)


def check_fully_sharded_layers_keep_their_state():
    whole = nn.BatchNorm(8)
    sharded = nn.fully_shard(copy.deepcopy(whole))
    check(sharded(INPUTS), whole(INPUTS))
    check(sharded.module.running_mean, own(whole.running_mean))
    table = nn.Embedding(8, 64).to_quantized()
    halved = nn.fully_shard(copy.deepcopy(table), compute_dtype=mx.float16)
    x = mx.array(sample(2, 64), mx.float16)
    check(halved.as_linear(x), table.as_linear(x), 2e-2, mx.float16)
    assert halved.module.scales.dtype == mx.float32


def check_tensor_parallel_gradients():
    whole, sharded = network(), network()
    sharded.layers[2] = shard_linear(whole.layers[2], "all-to-sharded")
    sharded.layers[4] = shard_linear(whole.layers[4], "sharded-to-all")
    expected, actual = (
        dict(tree_flatten(mx.grad(lambda m: nn.losses.mse_loss(m(INPUTS), TARGETS))(model)))
        for model in (whole, sharded)
    )
    axes = {"layers.2.weight": 0, "layers.2.bias": 0, "layers.4.weight": 1}
    for name, gradient in expected.items():
        check(actual[name], own(gradient, axes[name]) if name in axes else gradient, 1e-6)


def check_segments_and_quantized_layers():
    mx.random.seed(0)
    plain, x = nn.Linear(384, 384), mx.array(sample(2, 384))
    layers = [plain, plain.to_quantized(32, 3), plain.to_quantized(32, 4, "mxfp4")]
    for layer in layers:
        for segments, cuts in [(1, []), (3, [128, 256]), ([128], [128]), ([2 / 3], [256])]:

            def part(y):
                return mx.concatenate([own(piece, 1) for piece in mx.split(y, cuts, 1)], 1)

            by_outputs = shard_linear(layer, "all-to-sharded", segments=segments)
            check(by_outputs(x), part(layer(x)), 1e-5)
            by_inputs = shard_linear(layer, "sharded-to-all", segments=segments)
            check(by_inputs(part(x)), layer(x), 1e-5)
            assert "input_dims=384, output_dims=384" in repr(by_inputs)
            changed = copy.deepcopy(layer)
            shard_inplace(changed, "sharded-to-all", segments=segments)
            check(changed.weight, by_inputs.weight)


def check_buckets_keep_shapes_and_dtypes():
    shapes = [(3, 2), (), (0,), (50,), (4,)]
    dtypes = [mx.float32, mx.bfloat16] * len(shapes)
    tree = [
        mx.full(s, i + 2 * RANK, d) for i, (s, d) in enumerate(zip(shapes * 2, dtypes, strict=True))
    ]
    for size in (0, 30, 1 << 20):
        for i, mean in enumerate(nn.average_gradients(tree, all_reduce_size=size)):
            check(mean, np.full(tree[i].shape, i + SIZE - 1), dtype=dtypes[i])


def check_what_does_not_divide_is_refused():
    for attempt in (
        lambda: nn.AllToShardedLinear(4, 5),
        lambda: shard_linear(nn.Linear(5, 4), "sharded-to-all"),
        lambda: shard_linear(nn.Linear(8, 8), "all-to-sharded", segments=[3]),
        lambda: shard_linear(nn.Linear(64, 8).to_quantized(), "sharded-to-all"),
        lambda: nn.fully_shard(nn.Linear(4, 5)),
    ):
        with pytest.raises(ValueError, match=f"{SIZE} ranks"):
            attempt()


run_checks(globals())
