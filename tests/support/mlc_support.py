"""NumPy in and out of MLCompute, and the comparison of a layer with PyTorch."""

import contextlib
import re

import numpy as np
import pytest

import MLCompute as mlc
from support import sample

CPU = mlc.MLCDevice.cpuDevice()
NOW = mlc.MLCExecutionOptionsSynchronous
ALL_GRADIENTS = mlc.MLCGraphCompilationOptionsComputeAllGradients
DATA_TYPES = {
    "float32": mlc.MLCDataTypeFloat32,
    "float16": mlc.MLCDataTypeFloat16,
    "bool": mlc.MLCDataTypeBoolean,
    "int64": mlc.MLCDataTypeInt64,
    "int32": mlc.MLCDataTypeInt32,
    "int8": mlc.MLCDataTypeInt8,
    "uint8": mlc.MLCDataTypeUInt8,
}
DTYPES = {number: name for name, number in DATA_TYPES.items()}

# A refusal that a test does not expect fails it.
strict = pytest.mark.filterwarnings("error::RuntimeWarning")


@contextlib.contextmanager
def refusal(reason):
    with pytest.warns(RuntimeWarning, match=re.escape(reason)):
        yield


def data(array):
    array = np.ascontiguousarray(array)
    return mlc.MLCTensorData.dataWithBytesNoCopy_length_(array, array.nbytes)


def named_data(**arrays):
    return {name: data(array) for name, array in arrays.items()}


def placeholder(*shape, dtype="float32"):
    return mlc.MLCTensor.tensorWithShape_dataType_(shape, DATA_TYPES[str(dtype)])


def tensor(array):
    """A tensor of its own with these values."""
    kind = DATA_TYPES[array.dtype.name]
    return mlc.MLCTensor.tensorWithShape_data_dataType_(array.shape, data(array.copy()), kind)


def values(source, shape=None):
    described = source.descriptor()
    flat = np.frombuffer(source.data(), DTYPES[described.dataType()])
    return flat.reshape(described.shape() if shape is None else shape)


def close(actual, expected, tolerance=2e-5):
    expected = np.asarray(expected.detach() if hasattr(expected, "detach") else expected)
    assert actual.shape == expected.shape
    np.testing.assert_allclose(actual, expected, rtol=tolerance, atol=tolerance)


def dense(weights, biases=None):
    """A fully connected layer for weights of (outputs, inputs)."""
    outputs, inputs = weights.shape
    descriptor = mlc.MLCConvolutionDescriptor(
        kernelWidth=1,
        kernelHeight=1,
        inputFeatureChannelCount=inputs,
        outputFeatureChannelCount=outputs,
    )
    return mlc.MLCFullyConnectedLayer.layerWithWeights_biases_descriptor_(
        tensor(weights), None if biases is None else tensor(biases), descriptor
    )


def optimizer_descriptor(rate=0.1):
    return mlc.MLCOptimizerDescriptor(
        learningRate=rate, gradientRescale=1, regularizationType=0, regularizationScale=0
    )


def sgd(rate=0.1):
    return mlc.MLCSGDOptimizer.optimizerWithDescriptor_(optimizer_descriptor(rate))


def adam(rate=0.1):
    return mlc.MLCAdamOptimizer.optimizerWithDescriptor_(optimizer_descriptor(rate))


def squared_error():
    return mlc.MLCLossLayer(reductionType=mlc.MLCReductionTypeMean, weight=1)


def inference(graph, inputs, options=0):
    made = mlc.MLCInferenceGraph.graphWithGraphObjects_([graph])
    assert made.addInputs_(inputs)
    assert made.compileWithOptions_device_(options, CPU)
    return made


def training(graph, inputs, labels=None, loss=None, optimizer=None, options=0, device=CPU):
    made = mlc.MLCTrainingGraph.graphWithGraphObjects_lossLayer_optimizer_([graph], loss, optimizer)
    assert made.addInputs_lossLabels_(inputs, labels)
    assert made.compileWithOptions_device_(options, device)
    return made


def execute(graph, inputs, labels=None, weights=None, batch=0, options=NOW, handler=None):
    """Takes dictionaries of NumPy arrays."""
    given = (None if each is None else named_data(**each) for each in (inputs, labels, weights))
    run = graph.executeWithInputsData_lossLabelsData_lossLabelWeightsData_batchSize_options_completionHandler_  # noqa: E501
    return run(*given, batch, options, handler)


class Regression:
    """y = tanh(x W1') W2', compiled to train on the mean squared error."""

    X, T, W1, W2 = sample(4, 3), sample(4, 2), sample(5, 3) / 2, sample(2, 5)

    def __init__(self, optimizer=None, options=0, frozen=False, device=CPU):
        self.graph = graph = mlc.MLCGraph()
        self.x, self.t = placeholder(4, 3), placeholder(4, 2)
        self.first, self.last = dense(self.W1), dense(self.W2)
        sums = graph.nodeWithLayer_sources_disableUpdate_(self.first, [self.x], frozen)
        self.hidden = graph.nodeWithLayer_source_(mlc.MLCActivationLayer.tanhLayer(), sums)
        self.y = graph.nodeWithLayer_source_(self.last, self.hidden)
        names = {"x": self.x}, {"t": self.t}
        self.trainer = training(graph, *names, squared_error(), optimizer or sgd(), options, device)

    def step(self, batch=0, **keywords):
        x, t = self.X[: batch or 4], self.T[: batch or 4]
        return execute(self.trainer, {"x": x}, {"t": t}, batch=batch, **keywords)

    @classmethod
    def by_hand(cls, batch=4):
        """The results and the gradients of the first step."""
        x, t = cls.X[:batch].astype(np.float64), cls.T[:batch]
        hidden = np.tanh(x @ cls.W1.T)
        y = hidden @ cls.W2.T
        dy = 2 * (y - t) / y.size
        dsums = dy @ cls.W2 * (1 - hidden**2)
        return {
            "hidden": hidden,
            "y": y,
            "loss": np.mean((y - t) ** 2),
            "dy": dy,
            "dhidden": dy @ cls.W2,
            "dw2": dy.T @ hidden,
            "dw1": dsums.T @ x,
            "dx": dsums @ cls.W1,
        }


def channels_last(graph, source):
    """The same values, as a layer for images leaves them."""
    described = source.descriptor()
    if described.dimensionCount() != 4 or described.dataType() != mlc.MLCDataTypeFloat32:
        return source
    window = mlc.MLCPoolingDescriptor(type=mlc.MLCPoolingTypeMax, kernelSize=1, stride=1)
    return graph.nodeWithLayer_source_(mlc.MLCPoolingLayer(descriptor=window), source)


def compare(make, reference, sources, weights=(), tolerance=2e-5, batched=(), infers_alike=True):
    """Compares `make(*weights)` with `reference(*sources, *weights)` in float64.

    That covers the results, and the gradients of all that is floating, for both arrangements of
    images. If `batched` lists the sources that have a batch axis, it covers a smaller batch too.
    """
    has_images = any(source.ndim == 4 for source in sources)
    for follows_image_layer in [False, True][: 1 + has_images]:
        graph = mlc.MLCGraph()
        held = [tensor(weight.reshape(1, -1)) for weight in weights]
        layer = make(*held)
        inputs = {f"x{i}": placeholder(*x.shape, dtype=x.dtype) for i, x in enumerate(sources)}
        fed = [channels_last(graph, x) if follows_image_layer else x for x in inputs.values()]
        graph.nodeWithLayer_sources_(layer, fed)
        results = graph.resultTensorsForLayer_(layer)
        trainer = training(graph, inputs, options=ALL_GRADIENTS)
        runner = inference(graph, inputs)
        for batch in [0, sources[0].shape[0] - 1] if batched else [0]:
            cut = [x[:batch] if batch and i in batched else x for i, x in enumerate(sources)]
            expected, seeds, gradients = _derivatives(reference, [*cut, *weights])
            assert len(results) == len(expected)
            for result, seed, value in zip(results, seeds, expected, strict=True):
                assert batch or result.descriptor().shape() == list(value.shape)
                if seed is not None:
                    whole = np.zeros(result.descriptor().shape(), np.float32)
                    own = 1 if isinstance(layer, mlc.MLCLossLayer) else 0  # Ours is added to it.
                    whole[tuple(map(slice, seed.shape))] = seed - own
                    user = trainer.allocateUserGradientForTensor_(result)
                    assert user.bindAndWriteData_toDevice_(data(whole), CPU)
            for each in [runner, trainer] if infers_alike else [trainer]:
                assert execute(each, dict(zip(inputs, cut, strict=True)), batch=batch)
                for result, value in zip(results, expected, strict=True):
                    close(values(result, value.shape), value, tolerance)
            for given, gradient in zip([*inputs.values(), *held], gradients, strict=True):
                if gradient is None:
                    continue
                if given in held:
                    found = trainer.gradientDataForParameter_layer_(given, layer)
                else:
                    found = trainer.gradientTensorForInput_(given).data()
                close(np.frombuffer(found, np.float32).reshape(gradient.shape), gradient, tolerance)


def _derivatives(function, arrays):
    """The results, a random gradient for each floating one, and those that follow for `arrays`."""
    import torch

    arguments = [
        torch.tensor(a, dtype=torch.float64, requires_grad=True)
        if a.dtype == np.float32
        else torch.tensor(a, dtype=torch.bool if a.dtype == bool else torch.int64)
        for a in arrays
    ]
    results = function(*arguments)
    results = [results] if torch.is_tensor(results) else list(results)
    random = np.random.default_rng(1)
    seeds = [
        random.normal(size=y.shape).astype(np.float32) if y.requires_grad else None for y in results
    ]
    for result, seed in zip(results, seeds, strict=True):
        if seed is not None:
            result.backward(torch.tensor(seed, dtype=torch.float64), retain_graph=True)
    return results, seeds, [argument.grad for argument in arguments]
