"""ML Compute's graphs: building, compiling, running in all ways, and what flows between them."""

import gc
import shutil
import subprocess

import numpy as np
import pytest

import MLCompute as mlc
import treadle
from mlc_support import (
    ALL_GRADIENTS,
    CPU,
    NOW,
    Regression,
    adam,
    close,
    data,
    dense,
    execute,
    inference,
    named_data,
    placeholder,
    sgd,
    squared_error,
    strict,
    tensor,
    training,
    values,
)
from support import sample

pytestmark = strict

FOR_INFERENCE = mlc.MLCExecutionOptionsForwardForInference
UNFUSED = mlc.MLCGraphCompilationOptionsDisableLayerFusion
X, T, W1, W2 = Regression.X, Regression.T, Regression.W1, Regression.W2


def floats(raw, like):
    return np.frombuffer(raw, np.float32).reshape(like.shape)


@pytest.mark.parametrize("batch", [0, 4, 3, 1])
def test_a_step_leaves_every_result_and_gradient_readable(batch):
    model, seen = Regression(options=ALL_GRADIENTS), []
    truth, rows = Regression.by_hand(batch or 4), batch or 4

    def handler(result, error, seconds):
        seen.append((values(result)[0], error, seconds > 0, values(model.hidden, (rows, -1))))

    assert model.step(batch=batch, handler=handler)
    assert seen[0][:3] == (pytest.approx(truth["loss"], rel=1e-5), None, True)
    close(seen[0][3], truth["hidden"])
    graph = model.trainer
    close(values(model.first.weights()), W1 - 0.1 * truth["dw1"])
    close(values(model.y, (rows, -1)), truth["y"])  # From before the update.
    close(values(graph.gradientTensorForInput_(model.x), (rows, -1)), truth["dx"])
    close(values(graph.resultGradientTensorsForLayer_(model.last)[0], (rows, -1)), truth["dy"])
    close(values(graph.sourceGradientTensorsForLayer_(model.last)[0], (rows, -1)), truth["dhidden"])
    close(
        floats(graph.gradientDataForParameter_layer_(model.last.weights(), model.last), W2),
        truth["dw2"],
    )


@pytest.mark.parametrize("options", [NOW, 0])
def test_the_three_parts_make_the_same_steps(options):
    whole, parts = Regression(adam()), Regression(adam())
    graph, out = parts.trainer, np.zeros_like(T)
    inputs = {"x": parts.x, "t": parts.t}
    assert graph.addOutputs_({"y": parts.y})
    for batch in (4, 2, 4):
        assert whole.step(batch=batch)
        given = named_data(x=X[:batch], t=T[:batch])
        assert graph.bindAndWriteData_forInputs_toDevice_batchSize_synchronous_(
            given, inputs, CPU, batch, True
        )
        assert graph.executeForwardWithBatchSize_options_outputsData_completionHandler_(
            batch, options, named_data(y=out), None
        )
        for _ in range(2):  # The second replaces the gradients of the first.
            assert graph.executeGradientWithBatchSize_options_completionHandler_(
                batch, options, None
            )
        assert graph.executeOptimizerUpdateWithOptions_completionHandler_(options, None)
        close(values(parts.first.weights()), values(whole.first.weights()))
        close(out[:batch], values(whole.y, (batch, -1)))


def test_weights_are_shared_with_inference_and_return_to_their_buffer():
    memory = np.zeros(1, np.float32)
    weights = mlc.MLCTensor(shape=[1, 1, 1, 1], data=data(memory), dataType=mlc.MLCDataTypeFloat32)
    sizes = dense(np.float32([[0]])).descriptor()
    layer = mlc.MLCFullyConnectedLayer(weights=weights, biases=None, descriptor=sizes)
    graph, x = mlc.MLCGraph(), placeholder(2, 1, 1, 1)
    y = graph.nodeWithLayer_source_(layer, x)
    runner = inference(graph, {"x": x})
    trainer = training(graph, {"x": x}, {"t": placeholder(2, 1)}, squared_error(), sgd())
    assert execute(trainer, {"x": np.float32([1, 2])}, {"t": np.float32([2, 4, 99])})
    assert execute(runner, {"x": np.float32([3, 5])})
    assert (values(y).ravel().tolist(), memory[0]) == ([3, 5], 0)
    trainer.synchronizeUpdates()
    assert memory[0] == 1


def test_queries():
    model = Regression()
    assert model.graph.layers()[::2] == [model.first, model.last]
    assert model.trainer.sourceTensorsForLayer_(model.last) == [model.hidden]
    assert model.trainer.resultTensorsForLayer_(model.last) == [model.y]
    assert (model.graph.device(), model.trainer.device(), model.y.device()) == (None, CPU, CPU)
    assert model.first.deviceType() == mlc.MLCDeviceTypeCPU
    results = 4 * (20 + 20 + 8)
    assert inference(model.graph, {"x": model.x}).deviceMemorySize() == results
    assert model.trainer.deviceMemorySize() == 2 * (results + 4) + 2 * (W1.nbytes + W2.nbytes)


def test_shortcuts_for_nodes():
    graph, x, at = mlc.MLCGraph.alloc().init(), placeholder(4, 3), tensor(np.int32([[2, 0]]))
    left, right = graph.splitWithSource_splitCount_dimension_(x, 2, 1)
    rolled = graph.concatenateWithSources_dimension_([right, left], 1)
    turned = graph.reshapeWithShape_source_(
        [4, 3], graph.transposeWithDimensions_source_([1, 0], rolled)
    )
    chosen = graph.selectWithSources_condition_([turned, x], tensor(X > 0))
    top, _ = graph.splitWithSource_splitSectionLengths_dimension_(chosen, [1, 3], 0)
    picked = graph.gatherWithDimension_source_indices_(1, top, at)
    y = graph.scatterWithDimension_source_indices_copyFrom_reductionType_(1, picked, at, chosen, 1)
    assert execute(inference(graph, {"x": x}), {"x": X})
    expected = np.where(X > 0, np.roll(X, 1, 1).T.reshape(4, 3), X)
    expected[0, [0, 2]] *= 2
    close(values(y), expected)


def test_a_layer_that_is_used_twice_shares_its_weights():
    w, graph, x = sample(3, 3), mlc.MLCGraph(), placeholder(4, 3)
    layer = dense(w)
    graph.nodeWithLayer_source_(layer, graph.nodeWithLayer_source_(layer, x))
    assert graph.layers() == [layer]
    assert execute(training(graph, {"x": x}, optimizer=sgd()), {"x": X})
    ones = np.ones_like(X)
    close(values(layer.weights()), w - 0.1 * (ones.T @ X @ w.T + (ones @ w).T @ X))


@pytest.mark.parametrize("way", ["disableUpdate", "isUpdatable", "stopGradient"])
def test_ways_to_keep_a_layer_from_training(way):
    model = Regression(adam(), frozen=way == "disableUpdate")
    if way == "isUpdatable":
        model.first.weightsParameter().setIsUpdatable_(False)
    elif way == "stopGradient":
        assert model.trainer.stopGradientForTensors_([model.hidden])
    assert model.step()
    close(values(model.first.weights()), W1, 0)
    close(values(model.last.weights()), W2 - 0.1 * np.sign(Regression.by_hand()["dw2"]))
    gradient = model.trainer.gradientDataForParameter_layer_(model.first.weights(), model.first)
    assert gradient == (bytes(W1.nbytes) if way == "stopGradient" else None)


def test_a_user_gradient_is_added_to_the_graph_s_own():
    model, extra, truth = Regression(), sample(4, 5), Regression.by_hand()
    graph = model.trainer
    user = graph.allocateUserGradientForTensor_(model.hidden)
    inputs = {"x": model.x, "t": model.t}
    assert graph.bindAndWriteData_forInputs_toDevice_synchronous_(
        named_data(x=X, t=T), inputs, CPU, True
    )
    assert graph.executeForwardWithBatchSize_options_completionHandler_(0, NOW, None)
    for scale in (1, 2):
        assert user.bindAndWriteData_toDevice_(data(scale * extra), CPU)
        assert graph.executeGradientWithBatchSize_options_completionHandler_(0, NOW, None)
        found = graph.gradientDataForParameter_layer_(model.first.weights(), model.first)
        close(floats(found, W1), truth["dw1"] + (scale * extra * (1 - truth["hidden"] ** 2)).T @ X)


def test_a_source_can_be_a_parameter():
    shift, graph, x = tensor(np.zeros((1, 2), np.float32)), mlc.MLCGraph(), placeholder(4, 2)
    graph.nodeWithLayer_sources_(mlc.MLCArithmeticLayer(operation=0), [x, shift])
    trainer = training(graph, {"x": x}, {"t": placeholder(4, 2)}, squared_error(), sgd(0.5))
    assert trainer.setTrainingTensorParameters_([mlc.MLCTensorParameter(tensor=shift)])
    for _ in range(30):
        assert execute(trainer, {"x": T}, {"t": T + np.float32([3, -1])})
    close(values(shift), [[3, -1]])


def test_linked_graphs_train_as_one():
    whole, optimizer, link = Regression(adam()), adam(), mlc.MLCGraphCompilationOptionsLinkGraphs
    front, back, x, t = mlc.MLCGraph(), mlc.MLCGraph(), placeholder(4, 3), placeholder(4, 2)
    first, last = dense(W1), dense(W2)
    shared = front.nodeWithLayer_source_(
        mlc.MLCActivationLayer.tanhLayer(), front.nodeWithLayer_source_(first, x)
    )
    back.nodeWithLayer_source_(last, shared)
    graphs = [
        training(front, {"x": x}, None, None, optimizer, link),
        training(back, {"shared": shared}, {"t": t}, squared_error(), optimizer, link),
    ]
    assert graphs[0].linkWithGraphs_(graphs[1:])
    assert x.bindAndWriteData_toDevice_(data(X), CPU) and t.bindAndWriteData_toDevice_(data(T), CPU)
    for _ in range(3):
        assert whole.step()
        for graph in graphs:
            assert graph.executeForwardWithBatchSize_options_completionHandler_(0, NOW, None)
        for graph in reversed(graphs):
            assert graph.executeGradientWithBatchSize_options_completionHandler_(0, NOW, None)
        for graph in graphs:
            assert graph.executeOptimizerUpdateWithOptions_completionHandler_(NOW, None)
        close(values(first.weights()), values(whole.first.weights()))
        close(values(last.weights()), values(whole.last.weights()))
    assert optimizer.timeStep() == 4


def test_constant_inputs_and_reused_inputs():
    graph, x, y = mlc.MLCInferenceGraph(graphObjects=[]), placeholder(4, 3), placeholder(4, 3)
    total = graph.nodeWithLayer_sources_(mlc.MLCArithmeticLayer(operation=0), [x, y])
    assert graph.addInputs_({"x": x, "y": y})
    assert graph.compileWithOptions_device_inputTensors_inputTensorsData_(
        0, CPU, {"y": y}, named_data(y=2 * X)
    )
    assert execute(graph, {"x": X})
    close(values(total), 3 * X)
    skip = mlc.MLCExecutionOptionsSkipWritingInputDataToDevice
    assert execute(graph, {"x": 0 * X}, options=NOW | skip)
    close(values(total), 3 * X)


def test_a_result_outlives_the_graph_that_ran():
    model = Regression()
    assert execute(inference(model.graph, {"x": model.x}), {"x": X})
    gc.collect()
    close(values(model.hidden), Regression.by_hand()["hidden"])


@pytest.mark.parametrize("labels", [{"t": T}, None])
def test_a_forward_pass_for_inference_trains_nothing(labels):
    model, results, truth = Regression(), [], Regression.by_hand()
    handler = lambda result, *_: results.append(values(result).ravel())
    assert execute(model.trainer, {"x": X}, labels, options=NOW | FOR_INFERENCE, handler=handler)
    close(results[0], np.ravel(truth["loss" if labels else "y"]))
    close(values(model.hidden), truth["hidden"])
    close(values(model.first.weights()), W1, 0)


def test_dropout():
    def masks(seed):
        graph, x = mlc.MLCGraph(), placeholder(100, 100)
        dropped = graph.nodeWithLayer_source_(mlc.MLCDropoutLayer(rate=0.25, seed=seed), x)
        y = graph.nodeWithLayer_source_(mlc.MLCActivationLayer.absoluteLayer(), dropped)
        trainer, ones = training(graph, {"x": x}, options=ALL_GRADIENTS), np.ones(10000, np.float32)
        assert execute(trainer, {"x": ones}, options=NOW | FOR_INFERENCE)
        assert (values(y) == 1).all()
        for _ in range(2):
            assert execute(trainer, {"x": ones})
            for same in (dropped, trainer.gradientTensorForInput_(x)):
                close(values(same), values(y))
            yield values(y)

    first, second = masks(1)
    close(np.unique(first), [0, 4 / 3])
    assert np.mean(first == 0) == pytest.approx(0.25, abs=0.02)
    assert np.mean((first == 0) & (second == 0)) == pytest.approx(0.25**2, abs=0.02)
    assert (next(masks(1)) == first).all() and (next(masks(2)) != first).any()


def normalization(kind):
    mean, variance, beta, gamma = (tensor(sample(4, low=0.5, seed=seed)) for seed in range(4))
    return kind(
        featureChannelCount=4,
        mean=mean,
        variance=variance,
        beta=beta,
        gamma=gamma,
        varianceEpsilon=1e-3,
        momentum=0.9,
    )


@pytest.mark.parametrize(
    ("kind", "axes"),
    [(mlc.MLCBatchNormalizationLayer, (0, 2, 3)), (mlc.MLCInstanceNormalizationLayer, (2, 3))],
)
def test_running_statistics(kind, axes):
    layer, graph, x, image = (
        normalization(kind),
        mlc.MLCGraph(),
        placeholder(3, 4, 2, 5),
        sample(3, 4, 2, 5),
    )
    y = graph.nodeWithLayer_source_(layer, x)
    mean = 0.9 * values(layer.mean()) + 0.1 * image.mean((0, 2, 3))
    variance = 0.9 * values(layer.variance()) + 0.1 * image.var(axes).reshape(-1, 4).mean(0)
    assert execute(training(graph, {"x": x}), {"x": image})
    assert execute(inference(graph, {"x": x}), {"x": image})
    close(values(layer.mean()), mean)
    close(values(layer.variance()), variance)
    normal = (image.transpose(0, 2, 3, 1) - mean) / np.sqrt(variance + 1e-3)
    close(values(y).transpose(0, 2, 3, 1), normal * values(layer.gamma()) + values(layer.beta()))


class Block:
    """A convolution, batch normalization, ReLU and pooling."""

    IMAGE = sample(3, 2, 6, 6).round()  # Many values tie.

    def __init__(self, options):
        sizes = mlc.MLCConvolutionDescriptor(
            kernelWidth=3, kernelHeight=3, inputFeatureChannelCount=2, outputFeatureChannelCount=4
        )
        self.weights = tensor(sample(4, 2, 3, 3).round())
        layers = [
            mlc.MLCConvolutionLayer(
                weights=self.weights, biases=tensor(sample(4)), descriptor=sizes
            ),
            normalization(mlc.MLCBatchNormalizationLayer),
            mlc.MLCActivationLayer.reluLayer(),
            mlc.MLCPoolingLayer(
                descriptor=mlc.MLCPoolingDescriptor(type=1, kernelSize=3, stride=2)
            ),
        ]
        graph, self.results = mlc.MLCGraph(), [placeholder(3, 2, 6, 6)]
        for layer in layers:
            self.results.append(graph.nodeWithLayer_source_(layer, self.results[-1]))
        self.trainer = training(graph, {"x": self.results[0]}, optimizer=sgd(), options=options)
        self.runner = inference(graph, {"x": self.results[0]}, options)


@pytest.mark.parametrize("options", [UNFUSED, mlc.MLCGraphCompilationOptionsDebugLayers])
def test_fusion_changes_no_result(options):
    fused, plain = Block(0), Block(options)
    for read in (1, 1, 2, 4, 4):  # What has been read is stored from then on, and so not fused.
        for graph in ("trainer", "runner"):
            for block in (fused, plain):
                assert execute(getattr(block, graph), {"x": Block.IMAGE})
            for a, b in zip(fused.results[-read:], plain.results[-read:], strict=True):
                np.testing.assert_array_equal(values(a), values(b))
        np.testing.assert_array_equal(values(fused.weights), values(plain.weights))


def test_inference_normalizes_inside_the_convolution():
    block = Block(0)
    assert execute(block.runner, {"x": Block.IMAGE})
    with treadle.profile() as profile:
        assert execute(block.runner, {"x": Block.IMAGE})
    (fused,) = [op.name.split("+") for op in profile.ops() if "Convolution" in op.name]
    assert {"Subtract", "Multiply", "Maximum"} <= set(fused)


def test_profiling_gives_an_event_for_each_layer_and_the_same_step():
    model = Regression()
    assert model.step(options=NOW | mlc.MLCExecutionOptionsPerLayerProfiling)
    layers, events = model.trainer.layers(), model.trainer.layerTimings()
    assert [event.layer for event in events] == layers + layers[::-1]
    assert [event.isGradient for event in events] == [False] * 4 + [True] * 4
    assert all(event.seconds > 0 for event in events)
    close(values(model.first.weights()), W1 - 0.1 * Regression.by_hand()["dw1"])


def test_half_precision_trains_with_float32_state():
    layer, graph, x = (
        dense(W1.astype(np.float16)),
        mlc.MLCGraph(),
        placeholder(4, 3, dtype="float16"),
    )
    y = graph.nodeWithLayer_source_(layer, x)
    assert execute(training(graph, {"x": x}, optimizer=adam()), {"x": X.astype(np.float16)})
    assert values(y).dtype == np.float16
    close(values(y), X @ W1.T, 5e-3)
    close(values(layer.weights()), W1 - 0.1 * np.sign(X.sum(0)), 2e-3)
    assert [each.length() for each in layer.weights().optimizerData()] == [W1.nbytes] * 2


def test_the_dot_description_keeps_labels_as_text():
    model = Regression()
    model.first.setLabel_('a "b" \\ }\né')
    assert model.trainer.stopGradientForTensors_([model.hidden])
    text = model.trainer.summarizedDOTDescription()
    assert text.startswith("digraph MLCGraph {")
    last = model.last.layerID()
    assert f'-> layer{last} [label=" [4, 5]", style=dashed]' in text and text.count("dashed") == 1
    assert f'[label="a \\"b\\" \\\\ }}\\né ({model.first.layerID()})"]' in text
    if shutil.which("dot"):
        drawn = subprocess.run(
            ["dot", "-Tsvg"], input=text.encode(), capture_output=True, check=True
        )
        assert b"a &quot;b&quot; \\ }" in drawn.stdout
