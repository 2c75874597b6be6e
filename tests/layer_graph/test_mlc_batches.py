"""What a batch size means in a graph: a run is right, or is refused."""

import numpy as np
import pytest

import MLCompute as mlc
from mlc_support import (
    CPU,
    NOW,
    close,
    dense,
    execute,
    inference,
    named_data,
    placeholder,
    refusal,
    squared_error,
    strict,
    tensor,
    training,
    values,
)
from support import sample

pytestmark = strict
X, W = sample(4, 3), sample(6, 3)


def add(graph, *sources):
    return graph.nodeWithLayer_sources_(mlc.MLCArithmeticLayer(operation=0), sources)


def product(rows=6):
    """x @ w.T, in which the weight's node comes first."""
    graph, x, w = mlc.MLCGraph(), placeholder(4, 3), placeholder(rows, 3)
    turned = graph.transposeWithDimensions_source_([1, 0], w)
    layer = mlc.MLCMatMulLayer(descriptor=mlc.MLCMatMulDescriptor())
    return graph, {"x": x, "w": w}, graph.nodeWithLayer_sources_(layer, [x, turned])


@pytest.mark.parametrize("batch", [4, 2, 1])
@pytest.mark.parametrize("rows", [6, 4, 2, 1])
def test_a_fed_weight_is_not_the_batch(rows, batch):
    graph, inputs, y = product(rows)
    assert execute(inference(graph, inputs), {"x": X[:batch], "w": W[:rows]}, batch=batch)
    close(values(y, (batch, rows)), X[:batch] @ W[:rows].T)


def test_bound_data_shows_which_axis_is_the_batch():
    graph, inputs, y = product()
    trainer = training(graph, inputs)
    assert trainer.bindAndWriteData_forInputs_toDevice_batchSize_synchronous_(
        named_data(x=X[:2], w=W), inputs, CPU, 2, True
    )
    assert trainer.executeForwardWithBatchSize_options_completionHandler_(2, NOW, None)
    close(values(y, (2, 6)), X[:2] @ W.T)


@pytest.mark.parametrize("batch", [2, 5])
def test_whole_buffers_that_leave_the_batch_open_are_refused(batch):
    graph, inputs, _ = product()
    with refusal("could run along"):
        assert not execute(inference(graph, inputs), {"x": X, "w": W}, batch=batch)


@pytest.mark.parametrize("batch", [3, 1])
@pytest.mark.parametrize("shape", [(3,), (1, 3)], ids=str)
def test_a_whole_buffer_serves_a_smaller_batch_beside_a_fed_bias(shape, batch):
    graph, x, bias = mlc.MLCGraph(), placeholder(4, 3), placeholder(*shape)
    y = add(graph, bias, x)
    assert execute(inference(graph, {"x": x, "b": bias}), {"x": X, "b": W[0]}, batch=batch)
    close(values(y, (batch, 3)), X[:batch] + W[0])


def test_a_layer_s_weights_may_be_fed():
    graph, x, layer = mlc.MLCGraph(), placeholder(4, 3), dense(0 * X)
    y = graph.nodeWithLayer_source_(layer, x)
    runner = inference(graph, {"w": layer.weights(), "x": x})
    assert execute(runner, {"x": X, "w": W[:4]}, batch=2)
    close(values(y, (2, 4)), X[:2] @ W[:4].T)


def test_parts_that_never_meet_share_the_batch():
    graph, inputs = mlc.MLCGraph(), {"a": placeholder(4, 3), "b": placeholder(4, 3)}
    results = [add(graph, x, x) for x in inputs.values()]
    assert execute(inference(graph, inputs), {"a": X, "b": X}, batch=2)
    for y in results:
        close(values(y, (2, 3)), 2 * X[:2])


def test_batches_may_be_stacked():
    graph, inputs = mlc.MLCGraph(), {"a": placeholder(4, 3), "b": placeholder(4, 3)}
    both = graph.concatenateWithSources_dimension_(list(inputs.values()), 0)
    y = graph.reshapeWithShape_source_([2, 4, 3], both)
    assert execute(inference(graph, inputs), {"a": X[:3], "b": W[:3]}, batch=3)
    close(values(y, (2, 3, 3)), np.stack([X[:3], W[:3]]))


NEED_ALL_EXAMPLES = {
    "constant": lambda graph, x: add(graph, x, tensor(X)),
    "reshape": lambda graph, x: graph.reshapeWithShape_source_([3, 4], x),
    "split": lambda graph, x: graph.splitWithSource_splitCount_dimension_(x, 2, 0),
    "gather": lambda g, x: g.gatherWithDimension_source_indices_(0, x, tensor(np.int32([[0]]))),
    "concatenation": lambda graph, x: graph.concatenateWithSources_dimension_([x, tensor(W)], 0),
    "dense": lambda graph, x: graph.nodeWithLayer_source_(
        dense(sample(2, 4)), graph.transposeWithDimensions_source_([1, 0], x)
    ),
}


@pytest.mark.parametrize("build", NEED_ALL_EXAMPLES.values(), ids=NEED_ALL_EXAMPLES)
def test_a_graph_that_needs_all_examples_runs_only_with_them(build):
    graph, x = mlc.MLCGraph(), placeholder(4, 3)
    build(graph, x)
    runner = inference(graph, {"x": x})
    assert execute(runner, {"x": X}, batch=4)
    for given, batch in [(X[:1], 1), (X[:2], 2), (X, 2)]:
        with refusal("only with its declared batch of 4"):
            assert not execute(runner, {"x": given}, batch=batch)


@pytest.mark.parametrize("way", ["fed", "held", "whole buffer"])
def test_time_major_labels(way):
    sequences, targets = sample(4, 5, 3), sample(5, 4, 3)
    graph, x, t = mlc.MLCGraph(), placeholder(4, 5, 3), tensor(targets.reshape(20, 3))
    graph.reshapeWithShape_source_([20, 3], graph.transposeWithDimensions_source_([1, 0, 2], x))
    trainer, seen = training(graph, {"x": x}, {"t": t}, squared_error()), []
    given = {"x": sequences[:2]}
    if way == "whole buffer":
        with refusal("give only the bytes of shape [10, 3]"):
            assert not execute(trainer, given, {"t": targets}, batch=2)
        return
    labels = {"t": targets[:, :2]} if way == "fed" else None
    assert execute(trainer, given, labels, batch=2, handler=lambda y, *_: seen.append(values(y)))
    close(seen[0], [np.mean((sequences[:2].swapaxes(0, 1) - targets[:, :2]) ** 2)])


def test_the_labels_declare_the_batch_of_a_time_major_input():
    sequences, graph, x = sample(5, 4, 3), mlc.MLCGraph(), placeholder(5, 4, 3)
    mean = mlc.MLCReductionLayer(reductionType=mlc.MLCReductionTypeMean, dimension=0)
    y = graph.reshapeWithShape_source_([4, 3], graph.nodeWithLayer_source_(mean, x))
    trainer = training(graph, {"x": x}, {"t": placeholder(4, 3)}, squared_error())
    for batch in (4, 2):
        assert execute(trainer, {"x": sequences[:, :batch]}, {"t": X[:batch]}, batch=batch)
        close(values(y, (batch, 3)), sequences[:, :batch].mean(0))
