"""Naming inputs at any time, and how long the data that a tensor is given lasts."""

import numpy as np
import pytest

import MLCompute as mlc
from mlc_support import (
    CPU,
    NOW,
    Regression,
    close,
    data,
    dense,
    execute,
    inference,
    placeholder,
    refusal,
    sgd,
    squared_error,
    strict,
    tensor,
    training,
    values,
)

pytestmark = strict
X, T, W1 = Regression.X, Regression.T, Regression.W1
FOR_INFERENCE = NOW | mlc.MLCExecutionOptionsForwardForInference


def bind(graph, **pairs):
    tensors = {name: pair[0] for name, pair in pairs.items()}
    given = {name: data(pair[1]) for name, pair in pairs.items()}
    assert graph.bindAndWriteData_forInputs_toDevice_synchronous_(given, tensors, CPU, True)


def forward(graph, options=NOW, handler=None):
    return graph.executeForwardWithBatchSize_options_completionHandler_(0, options, handler)


def borrowing(array):
    return mlc.MLCTensor(shape=array.shape, data=data(array), dataType=mlc.MLCDataTypeFloat32)


def negation(x):
    graph = mlc.MLCGraph()
    layer = mlc.MLCActivationLayer.linearLayerWithScale_bias_(-1, 0)
    return graph, graph.nodeWithLayer_source_(layer, x)


def test_inputs_and_labels_may_be_named_after_compiling():
    model = Regression()
    trainer = mlc.MLCTrainingGraph(
        graphObjects=[model.graph], lossLayer=squared_error(), optimizer=sgd()
    )
    assert trainer.compileWithOptions_device_(0, mlc.MLCDevice())
    with refusal("has not been named as an input"):
        assert not execute(trainer, {}, options=FOR_INFERENCE)
    assert trainer.addInputs_lossLabels_({"x": model.x}, None)
    with refusal("needs one label, got 0"):
        assert not execute(trainer, {"x": X})
    assert trainer.addInputs_lossLabels_({}, {"t": model.t})
    assert execute(trainer, {"x": X[:3]}, {"t": T[:3]}, batch=3)
    close(values(model.first.weights()), W1 - 0.1 * Regression.by_hand(3)["dw1"])


def test_an_input_that_is_named_late_follows_its_buffer():
    memory = X.copy()
    x = borrowing(memory)
    graph, y = negation(x)
    runner = mlc.MLCInferenceGraph(graphObjects=[graph])
    assert runner.compileWithOptions_device_(0, CPU) and runner.addInputs_({"x": x})
    memory += 1
    assert execute(runner, {})
    close(values(y), -memory)
    assert execute(runner, {"x": 2 * X})
    close(values(y), -2 * X)


@pytest.mark.parametrize("is_same_buffer", [True, False])
def test_inference_leaves_a_trained_input_alone(is_same_buffer):
    memory = np.zeros((1, 2), np.float32)
    x = borrowing(memory)
    graph, _ = negation(x)
    trainer = training(graph, {"x": x}, {"t": placeholder(1, 2)}, squared_error(), sgd(0.5))
    assert trainer.setTrainingTensorParameters_([mlc.MLCTensorParameter(tensor=x)])
    runner, labels = inference(graph, {"x": x}), {"t": np.float32([-8, -8])}
    for given, expected in [({"x": memory}, 4), ({"x": memory}, 6), ({}, 7)]:
        assert execute(trainer, given, labels)
        assert execute(runner, {"x": memory if is_same_buffer else np.float32([50, 60])})
        close(values(x), [[expected] * 2])
    trainer.synchronizeUpdates()
    close(memory, [[7, 7]])


def test_binding_leaves_a_trained_input_alone():
    memory, t = np.zeros((1, 2), np.float32), placeholder(1, 2)
    x = borrowing(memory)
    graph, y = negation(x)
    trainer = training(graph, {"x": x}, {"t": t}, squared_error(), sgd(0.5))
    assert trainer.setTrainingTensorParameters_([mlc.MLCTensorParameter(tensor=x)])
    runner = inference(graph, {"x": x})
    bind(trainer, x=(x, memory), t=(t, np.float32([-8, -8])))
    for expected in (4, 6, 7):
        assert execute(trainer, {})
        bind(runner, x=(x, np.float32([50, 60])))
        assert execute(runner, {})
        close(values(y), [[-50, -60]])
        bind(trainer, x=(x, memory))
        close(values(x), [[expected] * 2])


def test_a_parameter_that_is_fed_trains_from_there():
    x = placeholder(1, 2)
    graph, _ = negation(x)
    trainer = training(graph, {"x": x}, {"t": placeholder(1, 2)}, squared_error(), sgd(0.5))
    assert trainer.setTrainingTensorParameters_([mlc.MLCTensorParameter(tensor=x)])
    for given, expected in [({"x": np.float32([4, 8])}, [2, 4]), ({}, [1, 2])] * 2:
        assert execute(trainer, given, {"t": np.float32([0, 0])})
        close(values(x), [expected])


def test_feeding_one_graph_leaves_another_its_weights_and_constants():
    graph, x, layer = mlc.MLCGraph(), tensor(X), dense(W1)
    y = graph.nodeWithLayer_source_(layer, x)
    plain, fed = inference(graph, {}), inference(graph, {"x": x, "w": layer.weights()})
    assert execute(fed, {"x": 2 * X, "w": 3 * W1})
    close(values(y), 6 * X @ W1.T)
    assert execute(plain, {})
    close(values(y), X @ W1.T)


def test_bound_data_survives_the_run_of_another_graph():
    model = Regression()
    bind(model.trainer, x=(model.x, X), t=(model.t, T))
    assert execute(inference(model.graph, {"x": model.x}), {"x": 0 * X})
    assert forward(model.trainer)
    close(values(model.y), Regression.by_hand()["y"])


@pytest.mark.parametrize("come", ["bound together", "bound apart", "with a run"])
def test_inference_on_new_inputs_ignores_earlier_labels(come):
    model, seen = Regression(sgd(0)), []
    if come == "bound together":
        bind(model.trainer, x=(model.x, 0 * X), t=(model.t, T))
    elif come == "bound apart":
        assert model.t.bindAndWriteData_toDevice_(data(T), CPU)
    else:
        assert model.step()
    handler = lambda result, *_: seen.append(values(result))
    assert execute(model.trainer, {"x": X}, options=FOR_INFERENCE, handler=handler)
    close(seen[0], Regression.by_hand()["y"])


@pytest.mark.parametrize("are_bound", [True, False])
def test_labels_end_with_the_inputs_that_they_came_with(are_bound):
    model, seen = Regression(sgd(0)), []
    handler = lambda result, *_: seen.append(values(result))
    if are_bound:
        bind(model.trainer, x=(model.x, X), t=(model.t, T))
    else:
        assert model.step()
    assert forward(model.trainer, FOR_INFERENCE, handler)
    with refusal("no data for the labels 't'"):
        assert not execute(model.trainer, {"x": X})
    bind(model.trainer, x=(model.x, X))
    with refusal("came with earlier inputs"):
        assert not forward(model.trainer)
    assert forward(model.trainer, FOR_INFERENCE, handler)
    close(seen[0], [Regression.by_hand()["loss"]])
    close(seen[1], Regression.by_hand()["y"])


def test_labels_that_are_bound_alone_serve_every_step():
    model, peer = Regression(), Regression()
    bind(model.trainer, t=(model.t, T))
    for _ in range(2):
        assert execute(model.trainer, {"x": X}) and peer.step()
    close(values(model.first.weights()), values(peer.first.weights()))


def test_an_inference_graph_does_not_take_a_trainer_s_labels():
    x, t, seen = placeholder(4, 3), placeholder(4, 3), []
    graph, y = negation(x)
    graph.nodeWithLayer_sources_lossLabels_(squared_error(), [y], [t])
    bind(training(graph, {"x": x}, {"t": t}), x=(x, X), t=(t, X))
    handler = lambda result, *_: seen.append(values(result))
    assert execute(inference(graph, {"x": x}), {"x": X}, handler=handler)
    close(seen[0], -X)
