"""Bad input to MLCompute gives None or False and a warning with the reason, and changes nothing."""

import sys
import warnings

import numpy as np
import pytest

import MLCompute as mlc
from mlc_support import (
    CPU,
    NOW,
    Regression,
    adam,
    close,
    data,
    dense,
    execute,
    named_data,
    optimizer_descriptor,
    placeholder,
    refusal,
    sgd,
    squared_error,
    strict,
    tensor,
    training,
    values,
)
from MLCompute._selectors import spellings
from support import labelled, sample

pytestmark = strict

X, T, W1 = Regression.X, Regression.T, Regression.W1
SIZES = {"inputFeatureChannelCount": 3, "outputFeatureChannelCount": 2}
WINDOW = mlc.MLCConvolutionDescriptor(kernelWidth=3, kernelHeight=3, **SIZES)
FILTER, THREE = tensor(sample(54)), tensor(sample(3))
Data, Tensor = mlc.MLCTensorData, mlc.MLCTensor

FACTORIES = [
    ("positive lengths", lambda: Tensor(shape=[2, 0])),
    ("positive lengths", lambda: Tensor(shape=[])),
    ("at most 2^48 elements", lambda: Tensor(shape=[2**40, 2**40])),
    ("cannot allocate", lambda: Tensor(shape=[2**46], fillWithData=0, dataType=1)),
    ("must be an integer, got float", lambda: Tensor(shape=[2.5])),
    ("no data type 2", lambda: Tensor(shape=[1], dataType=2)),
    ("no initializer 0", lambda: Tensor(shape=[1], randomInitializerType=0)),
    ("need a floating dtype", lambda: Tensor(shape=[1], randomInitializerType=1, dataType=7)),
    ("needs 64 bytes for shape [16], got 48", lambda: Tensor(shape=[16], data=data(X), dataType=1)),
    ("data must be of class MLCTensorData", lambda: Tensor(shape=[1], data=None, dataType=1)),
    (
        "longest first",
        lambda: mlc.MLCTensorDescriptor(
            shape=[2, 3], sequenceLengths=[1, 3], sortedSequences=True, dataType=1
        ),
    ),
    ("the buffer has 48 bytes", lambda: Data(bytesNoCopy=X, length=49)),
    ("must be contiguous", lambda: Data(bytesNoCopy=X.T, length=48)),
    ("int8, uint8 or int32", lambda: THREE.tensorByQuantizingToType_scale_bias_(5, 1.0, 0)),
    ("not zero", lambda: THREE.tensorByQuantizingToType_scale_bias_(8, 0.0, 0)),
    ("only float32", lambda: THREE.tensorByDequantizingToType_scale_bias_(3, THREE, THREE)),
    ("no device type 9", lambda: mlc.MLCDevice(type=9)),
    ("from 0 to 20, got 21", lambda: mlc.MLCActivationDescriptor(type=21)),
    ("from 0 to 29, got -1", lambda: mlc.MLCArithmeticLayer(operation=-1)),
    ("must be 0 or 1", lambda: mlc.MLCSoftmaxLayer(operation=2)),
    ("rate must be below 1", lambda: mlc.MLCDropoutLayer(rate=1.5, seed=0)),
    ("scale must be finite", lambda: mlc.MLCGramMatrixLayer(scale=np.nan)),
    (
        "stride must be an integer from 1",
        lambda: mlc.MLCPoolingDescriptor(type=1, kernelSize=2, stride=0),
    ),
    (
        "3 heads must divide",
        lambda: mlc.MLCMultiheadAttentionDescriptor(modelDimension=8, headCount=3),
    ),
    (
        "weights needs the 54 elements",
        lambda: mlc.MLCConvolutionLayer(weights=THREE, biases=None, descriptor=WINDOW),
    ),
    (
        "biases needs the 2 elements",
        lambda: mlc.MLCConvolutionLayer(weights=FILTER, biases=THREE, descriptor=WINDOW),
    ),
    (
        "weights is missing",
        lambda: mlc.MLCFullyConnectedLayer(weights=None, biases=None, descriptor=WINDOW),
    ),
    ("of class MLCPoolingDescriptor", lambda: mlc.MLCPoolingLayer(descriptor=WINDOW)),
    (
        "input_weights needs 4 tensors, got 1",
        lambda: mlc.MLCLSTMLayer(
            descriptor=mlc.MLCLSTMDescriptor(inputSize=3, hiddenSize=1, layerCount=1),
            inputWeights=[THREE],
            hiddenWeights=[THREE],
            biases=None,
        ),
    ),
    (
        "do not hold 2 anchors",
        lambda: mlc.MLCYOLOLossDescriptor(anchorBoxes=bytes(8), anchorBoxCount=2),
    ),
    (
        "beta1 must be below 1",
        lambda: mlc.MLCAdamOptimizer.optimizerWithDescriptor_beta1_beta2_epsilon_timeStep_(
            optimizer_descriptor(), 1, 0.9, 0.1, 1
        ),
    ),
    (
        "is not a loss",
        lambda: mlc.MLCTrainingGraph(graphObjects=[], lossLayer=dense(W1), optimizer=None),
    ),
]


@pytest.mark.parametrize(("reason", "make"), labelled((row[0], *row) for row in FACTORIES))
def test_a_factory_gives_none(reason, make):
    with refusal(reason):
        assert make() is None


NODES = [
    ("must hold 3 elements; the sources are float32 [4, 2]", dense(W1), [(4, 2)]),
    (
        "[Convolution] the source must have 3 channels",
        mlc.MLCConvolutionLayer(weights=FILTER, biases=None, descriptor=WINDOW),
        [(1, 4, 5, 5)],
    ),
    ("float32 [2, 3], float32 [4]", mlc.MLCArithmeticLayer(operation=0), [(2, 3), (4,)]),
    ("it takes 2 sources", mlc.MLCArithmeticLayer(operation=0), [(2, 3)]),
    ("it takes 1 source; the sources are none", mlc.MLCActivationLayer.reluLayer(), []),
    ("[Reshape]", mlc.MLCReshapeLayer(shape=[5]), [(2, 3)]),
    ("[Transpose]", mlc.MLCTransposeLayer(dimensions=[0, 0]), [(2, 3)]),
    ("there is no axis 2", mlc.MLCSoftmaxLayer(operation=0, dimension=2), [(2, 3)]),
    ("must agree except along axis 1", mlc.MLCConcatenationLayer.layer(), [(2, 3), (3, 3)]),
    ("must add up", mlc.MLCSplitLayer(splitSectionLengths=[1, 1], dimension=1), [(2, 3)]),
    ("out of bounds", mlc.MLCSliceLayer(start=[0, 0], end=[2, 4], stride=None), [(2, 3)]),
    ("must hold integers", mlc.MLCGatherLayer(dimension=0), [(2, 3), (2, 3)]),
    (
        "[MatMul]",
        mlc.MLCMatMulLayer(descriptor=mlc.MLCMatMulDescriptor.descriptor()),
        [(2, 3), (2, 3)],
    ),
    ("as many elements as the predictions", squared_error(), [(2, 3), (2, 2)]),
]


@pytest.mark.parametrize(("reason", "layer", "shapes"), labelled((row[0], *row) for row in NODES))
def test_shapes_are_checked_when_a_node_is_added(reason, layer, shapes):
    graph = mlc.MLCGraph()
    with refusal(reason):
        assert graph.nodeWithLayer_sources_(layer, [placeholder(*s) for s in shapes]) is None
    assert graph.layers() == []


@pytest.mark.parametrize("junk", [None, "text", -1, 2**70, 1e300, [None], [[1]], {1: 2}], ids=str)
def test_no_factory_raises_for_an_argument_of_the_wrong_kind(junk, recwarn):
    warnings.simplefilter("always")
    classes = [value for value in vars(mlc).values() if isinstance(value, type)]
    for owner in classes:
        for pattern in vars(owner).get("_factories", {}):
            for selector in filter(lambda name: "_" in name, spellings(pattern)):
                recwarn.clear()
                made = getattr(owner, selector)(*[junk] * selector.count("_"))
                assert isinstance(made, owner) or len(recwarn) == 1 or owner is mlc.MLCDevice


def test_calls_that_python_itself_would_refuse_raise():
    with pytest.raises(TypeError, match="takes 2 arguments, got 1"):
        mlc.MLCGraph().nodeWithLayer_source_(None)
    for keywords in ({}, {"dataType": 1, "shape": [1]}, {"size": 1}):
        with pytest.raises(TypeError, match="no constructor with the keywords"):
            Tensor(**keywords)


def test_what_cannot_be_compiled_or_changed():
    model = Regression()
    graph = mlc.MLCTrainingGraph(graphObjects=[model.graph], lossLayer=None, optimizer=None)
    two_labels = mlc.MLCTrainingGraph(
        graphObjects=[model.graph], lossLayer=squared_error(), optimizer=None
    )
    assert two_labels.addInputs_lossLabels_({}, {"t": model.t, "u": placeholder(4, 2)})
    for reason, call in [
        ("of class MLCDevice", lambda: graph.compileWithOptions_device_(0, None)),
        ("not a combination", lambda: graph.compileWithOptions_device_(64, CPU)),
        ("needs one label, got 2", lambda: two_labels.compileWithOptions_device_(0, CPU)),
        ("no node to run", lambda: mlc.MLCInferenceGraph().compileWithOptions_device_(0, CPU)),
        ("another tensor", lambda: model.trainer.addInputs_lossLabels_({"x": model.t}, None)),
        ("is compiled", lambda: model.trainer.reshapeWithShape_source_([8], model.y)),
        ("option to link graphs", lambda: model.trainer.linkWithGraphs_([graph])),
        ("not part of this graph", lambda: model.trainer.stopGradientForTensors_([THREE])),
        ("ComputeAllGradients", lambda: model.trainer.gradientTensorForInput_(model.x)),
        ("has not been compiled", lambda: execute(graph, {"x": X})),
        (
            "has no value",
            lambda: model.y.copyDataFromDeviceMemoryToBytes_length_synchronizeWithDevice_(
                T.copy(), 32, True
            ),
        ),
        ("needs 60 bytes", lambda: model.first.weights().bindAndWriteData_toDevice_(data(T), CPU)),
        (
            "needs 60 bytes",
            lambda: model.first.weights().bindOptimizerData_deviceData_([data(T)], None),
        ),
    ]:
        with refusal(reason):
            assert not call()
    assert model.step()
    close(values(model.first.weights()), W1 - 0.1 * Regression.by_hand()["dw1"])


def with_output(graph, buffer, options, handler):
    name = (
        "executeWithInputsData_lossLabelsData_lossLabelWeightsData_outputsData_batchSize_options_"
    )
    given = (
        named_data(x=X),
        named_data(t=T),
        None,
        {"y": Data(bytesNoCopy=buffer, length=len(buffer))},
    )
    return getattr(graph, name + "completionHandler_")(*given, 0, options, handler)


RUNS = [
    ("the input 'x': [Data]", lambda g, **k: execute(g, {"x": X[:3]}, {"t": T}, **k)),
    ("needs 32 bytes", lambda g, **k: execute(g, {"x": X}, {"t": T[:3]}, **k)),
    ("no input 'z'; the graph has 'x'", lambda g, **k: execute(g, {"x": X, "z": X}, {"t": T}, **k)),
    ("no data for the input 'x'", lambda g, **k: execute(g, {}, {"t": T}, **k)),
    ("no data for the labels 't'", lambda g, **k: execute(g, {"x": X}, **k)),
    ("declared 4, got 5", lambda g, **k: execute(g, {"x": X}, {"t": T}, batch=5, **k)),
    ("declared 4, got -1", lambda g, **k: execute(g, {"x": X}, {"t": T}, batch=-1, **k)),
    ("needs 32 bytes", lambda g, **k: with_output(g, bytearray(31), **k)),
    ("is read-only", lambda g, **k: with_output(g, bytes(32), **k)),
]


@pytest.mark.parametrize("options", [NOW, 0])
@pytest.mark.parametrize(("reason", "run"), labelled((row[0], *row) for row in RUNS))
def test_a_run_that_fails_tells_its_handler_and_changes_nothing(reason, run, options):
    model, peer, calls = Regression(adam()), Regression(adam()), []
    assert model.trainer.addOutputs_({"y": model.y}) and model.step() and peer.step()
    with refusal(reason):
        started = run(model.trainer, options=options, handler=lambda *given: calls.append(given))
        assert model.step() and peer.step()
    assert started == (options != NOW and "no data" in reason)  # That shows only in its turn.
    [(result, error, _)] = calls
    assert result is None and reason in error.localizedDescription()
    assert model.first.weights().data() == peer.first.weights().data()


@pytest.mark.parametrize("index", [5, -1])
def test_a_failure_in_the_middle_of_a_step_updates_no_weight(index):
    table, last, optimizer = tensor(W1), dense(W1), adam()
    lookup = mlc.MLCEmbeddingDescriptor(embeddingCount=5, embeddingDimension=3)
    graph, x = mlc.MLCGraph(), placeholder(2, dtype="int32")
    rows = graph.nodeWithLayer_source_(mlc.MLCEmbeddingLayer(descriptor=lookup, weights=table), x)
    graph.nodeWithLayer_source_(last, rows)
    trainer = training(graph, {"x": x}, optimizer=optimizer)
    with refusal("out of bounds"):
        assert not execute(trainer, {"x": np.int32([0, index])})
    assert table.data() == last.weights().data() == W1.tobytes() and optimizer.timeStep() == 1
    assert execute(trainer, {"x": np.int32([0, 4])})


def test_the_parts_of_a_step_have_an_order():
    model = Regression()
    graph = model.trainer
    with refusal("a forward pass in training mode must come first"):
        assert not graph.executeGradientWithBatchSize_options_completionHandler_(0, NOW, None)
    with refusal("no data for the input 'x'"):
        assert not graph.executeForwardWithBatchSize_options_completionHandler_(0, NOW, None)
    assert model.step()
    assert graph.executeForwardWithBatchSize_options_completionHandler_(0, NOW, None)
    with refusal("a gradient pass must come before the update"):
        assert not graph.executeOptimizerUpdateWithOptions_completionHandler_(NOW, None)
    with refusal("was 4 in the forward pass"):
        assert not graph.executeGradientWithBatchSize_options_completionHandler_(2, NOW, None)


def test_a_handler_that_raises_leaves_a_whole_step(monkeypatch):
    model, peer, unraisable = Regression(sgd()), Regression(sgd()), []
    monkeypatch.setattr(sys, "unraisablehook", lambda report: unraisable.append(report.exc_value))

    def handler(*_):
        raise ValueError("mine")

    with pytest.raises(ValueError, match="mine"):
        model.step(handler=handler)
    assert model.step(options=0, handler=handler)
    assert peer.step() and peer.step()
    assert [str(error) for error in unraisable] == ["mine"]
    for layer in ("first", "last"):
        assert getattr(model, layer).weights().data() == getattr(peer, layer).weights().data()
