"""Saved layer graphs.

tests/data/layer_graph_1.safetensors is `everything()` after one step, in version 1 of the format.
It must keep opening, so it is never written again.
"""

import json
from pathlib import Path

import numpy as np
import pytest

import MLCompute as mlc
import treadle.core as mx
from mlc_support import (
    CPU,
    NOW,
    Regression,
    adam,
    close,
    dense,
    execute,
    inference,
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

STORED = Path(__file__).parents[1] / "data/layer_graph_1.safetensors"
DESCRIPTION = "treadle.graph.description"
BATCH = {"tokens": np.int32([[0, 3, 1, 2], [2, 2, 4, 1]])}, {"t": np.float32([[1, 0], [0, 1]])}


def everything():
    """A training graph with every kind of layer."""
    seeds = iter(range(100))
    held = lambda size: tensor(
        np.sin(np.arange(size) * 1.7 + next(seeds), dtype=np.float32) / 2 + 0.6
    )
    four = lambda size: [held(size) for _ in range(4)]
    graph, tokens = mlc.MLCGraph(), placeholder(2, 4, dtype="int32")
    node = lambda layer, *sources: graph.nodeWithLayer_sources_(layer, sources)

    table = mlc.MLCEmbeddingDescriptor(
        embeddingCount=5,
        embeddingDimension=2,
        paddingIndex=0,
        maximumNorm=0.9,
        pNorm=np.inf,
        scalesGradientByFrequency=True,
    )
    x = node(mlc.MLCEmbeddingLayer(descriptor=table, weights=held(10)), tokens)
    stack = mlc.MLCLSTMDescriptor(inputSize=2, hiddenSize=2, layerCount=1)
    x = node(
        mlc.MLCLSTMLayer(
            descriptor=stack, inputWeights=four(4), hiddenWeights=four(4), biases=None
        ),
        x,
    )
    heads = mlc.MLCMultiheadAttentionDescriptor(modelDimension=2, headCount=2)
    attended = node(
        mlc.MLCMultiheadAttentionLayer(
            descriptor=heads, weights=four(4), biases=four(2), attentionBiases=None
        ),
        x,
        x,
        x,
    )
    x = graph.reshapeWithShape_source_(
        [2, 2, 2, 4], graph.concatenateWithSources_dimension_([x, attended], 2)
    )
    window = mlc.MLCConvolutionDescriptor(
        kernelWidth=2, kernelHeight=1, inputFeatureChannelCount=2, outputFeatureChannelCount=2
    )
    affine = lambda size: {"beta": held(size), "gamma": held(size), "varianceEpsilon": 0.01}
    for layer in [
        mlc.MLCConvolutionLayer(weights=held(8), biases=None, descriptor=window),
        mlc.MLCBatchNormalizationLayer(
            featureChannelCount=2, mean=held(2), variance=held(2), **affine(2)
        ),
        mlc.MLCActivationLayer(minValue=-np.inf, maxValue=1.5),
        mlc.MLCDropoutLayer(rate=0.2, seed=3),
        mlc.MLCPaddingLayer(symmetricPadding=[1, 0, 0, 1]),
        mlc.MLCUpsampleLayer(shape=[4, 6], sampleMode=1, alignsCorners=True),
        mlc.MLCPoolingLayer(descriptor=mlc.MLCPoolingDescriptor(type=3, kernelSize=2, stride=2)),
        mlc.MLCInstanceNormalizationLayer(featureChannelCount=2, **affine(2)),
        mlc.MLCGroupNormalizationLayer(featureChannelCount=2, groupCount=1, **affine(2)),
        mlc.MLCLayerNormalizationLayer(normalizedShape=[3], **affine(3)),
        mlc.MLCSoftmaxLayer(operation=0, dimension=3),
        mlc.MLCGramMatrixLayer(scale=0.5),
        mlc.MLCTransposeLayer(dimensions=[0, 2, 1, 3]),
    ]:
        x = node(layer, x)
    x = node(
        mlc.MLCMatMulLayer(
            descriptor=mlc.MLCMatMulDescriptor(alpha=2, transposesX=0, transposesY=1)
        ),
        x,
        x,
    )
    left, right = graph.splitWithSource_splitCount_dimension_(x, 2, 3)
    x = graph.selectWithSources_condition_(
        [left, right], node(mlc.MLCComparisonLayer(operation=2), left, right)
    )
    at = node(mlc.MLCReductionLayer(reductionType=mlc.MLCReductionTypeArgMax, dimension=2), x)
    picked = graph.gatherWithDimension_source_indices_(2, x, at)
    x = graph.scatterWithDimension_source_indices_copyFrom_reductionType_(2, picked, at, x, 1)
    x = node(mlc.MLCSliceLayer(start=[0, 0, 0, 0], end=[2, 1, 2, 1], stride=None), x)
    x = node(dense(values(held(10)).reshape(5, 2)), x)
    anchors = mlc.MLCYOLOLossDescriptor(anchorBoxes=np.float32([1, 2]), anchorBoxCount=1)
    boxes = graph.reshapeWithShape_source_([2, 5, 1, 1], held(10))
    detection = node(mlc.MLCYOLOLossLayer(descriptor=anchors), x, boxes)
    node(
        dense(values(held(10)).reshape(2, 5)),
        node(mlc.MLCArithmeticLayer(operation=3), x, detection),
    )
    return training(
        graph, {"tokens": tokens}, {"t": placeholder(2, 2)}, squared_error(), adam(0.01)
    )


def losses(graph, steps):
    seen = []
    for _ in range(steps):
        assert execute(graph, *BATCH, handler=lambda loss, *_: seen.append(float(values(loss)[0])))
    return seen


def load(path, kind=mlc.MLCTrainingGraph):
    graph = kind.graphWithContentsOfFile_(path)
    assert graph.compileWithOptions_device_(0, CPU)
    return graph


def test_every_kind_of_layer_resumes_training_exactly(tmp_path):
    graph, path = everything(), tmp_path / "graph.safetensors"
    assert len({type(layer) for layer in graph.layers()}) == 30
    graph.layers()[0].setLabel_('"é"\n')
    losses(graph, 2)
    assert graph.writeToFile_(path)
    loaded = load(path)
    for a, b in zip(graph.layers(), loaded.layers(), strict=True):
        assert (type(a), a.label()) == (type(b), b.label())
    assert loaded.layers()[0].descriptor() == graph.layers()[0].descriptor()
    assert type(loaded.optimizer()) is mlc.MLCAdamOptimizer and loaded.optimizer().timeStep() == 3
    assert losses(loaded, 3) == losses(graph, 3)


def test_the_stored_file_of_version_1_opens():
    close(np.array(losses(load(STORED), 3)), losses(everything(), 4)[1:], 1e-3)


def test_a_training_graph_loads_for_inference_or_as_plain_nodes(tmp_path):
    model, path = Regression(frozen=True), tmp_path / "graph.safetensors"
    assert model.trainer.addOutputs_({"y": model.y}) and model.step()
    assert model.trainer.writeToFile_(path)
    runner = load(path, mlc.MLCInferenceGraph)
    for graph in (runner, inference(model.graph, {"x": model.x})):
        assert execute(graph, {"x": sample(4, 3, seed=1)}, options=NOW)
    assert runner.outputTensors()["y"].data() == model.y.data()
    assert list(runner.inputTensors()) == ["x"] and runner.lossLabelTensors() == {}
    assert len(mlc.MLCGraph.graphWithContentsOfFile_(path).layers()) == 4
    trainer = load(path)
    assert execute(trainer, {"x": Regression.X}, {"t": Regression.T})
    close(values(trainer.layers()[0].weights()), Regression.W1, 0)


def rewritten(change):
    def spoil(arrays, metadata):
        entries = json.loads(metadata[DESCRIPTION])
        change(entries)
        metadata[DESCRIPTION] = json.dumps(entries)

    return spoil


def first(entries, kind):
    return next(entry[kind] for entry in entries if kind in entry)


@pytest.mark.parametrize(
    ("reason", "spoil"),
    [
        ("holds no layer graph", lambda arrays, metadata: metadata.clear()),
        (
            "its version is 2",
            lambda arrays, metadata: metadata.update({"treadle.graph.version": "2"}),
        ),
        ("lacks the array", lambda arrays, metadata: arrays.popitem()),
        ("malformed", lambda arrays, metadata: metadata.update({DESCRIPTION: "[{"})),
        (
            "is malformed",
            lambda arrays, metadata: metadata.update({DESCRIPTION: "[" * 10**5 + "]" * 10**5}),
        ),
        ("has no end", rewritten(list.pop)),
        ("no tensor 999", rewritten(lambda e: first(e, "node").update(sources=[{"tensor": 999}]))),
        ("no layer 999", rewritten(lambda e: first(e, "node").update(layer=999))),
        ("no kind 'Magic'", rewritten(lambda e: first(e, "layer").update(kind="Magic"))),
        ("needs the 12 elements", rewritten(lambda e: first(e, "layer").update(count=6))),
        ("must be a number", rewritten(lambda e: first(e, "optimizer").update(beta1="high"))),
    ],
)
def test_a_damaged_file_is_refused(tmp_path, reason, spoil):
    arrays, metadata = mx.load(str(STORED), return_metadata=True)
    spoil(arrays, metadata)
    path = tmp_path / "damaged.safetensors"
    mx.save_safetensors(str(path), arrays, metadata)
    with refusal(reason):
        assert mlc.MLCTrainingGraph.graphWithContentsOfFile_(path) is None


def test_paths_that_cannot_be_used_are_named(tmp_path):
    with refusal("absent"):
        assert not Regression().trainer.writeToFile_(tmp_path / "absent/graph.safetensors")
    path = tmp_path / "short.safetensors"
    path.write_bytes(STORED.read_bytes()[:-1])
    with refusal(str(path)):
        assert mlc.MLCGraph.graphWithContentsOfFile_(path) is None
