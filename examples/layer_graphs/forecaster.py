"""Trains two stacked LSTMs to see five steps ahead in a noisy series, and tests them on its future.

It needs NumPy.
"""

from typing import Any

import numpy as np

import MLCompute as mlc

BATCH, WINDOW, HORIZON, HIDDEN, KNOWN, LENGTH = 64, 32, 5, 24, 3000, 4000
NOW = mlc.MLCExecutionOptionsSynchronous

mlc.MLCPlatform.setRNGSeedTo_(0)
random = np.random.default_rng(0)
time = np.arange(LENGTH)
series = (np.sin(time / 4) + 0.5 * np.sin(time / 1.7) + random.normal(0, 0.05, LENGTH)).astype(
    np.float32
)


def data(array: np.ndarray) -> Any:
    return mlc.MLCTensorData.dataWithBytesNoCopy_length_(array, array.nbytes)


def windows(ends: np.ndarray) -> Any:
    return data(series[ends[:, None] + np.arange(1 - WINDOW, 1)])


def weights(*shape: int) -> Any:
    return mlc.MLCTensor(
        shape=shape, randomInitializerType=mlc.MLCRandomInitializerTypeGlorotUniform
    )


def gates(*widths: int) -> list[Any]:
    """The four gates of each layer."""
    return [weights(HIDDEN, width) for width in widths for _ in range(4)]


stack = mlc.MLCLSTMDescriptor(
    inputSize=1,
    hiddenSize=HIDDEN,
    layerCount=2,
    usesBiases=True,
    batchFirst=True,
    isBidirectional=False,
    returnsSequences=False,
    dropout=0,
)
lstm = mlc.MLCLSTMLayer(
    descriptor=stack,
    inputWeights=gates(1, HIDDEN),
    hiddenWeights=gates(HIDDEN, HIDDEN),
    biases=gates(1, 1),
)
sizes = mlc.MLCConvolutionDescriptor(
    kernelWidth=1, kernelHeight=1, inputFeatureChannelCount=HIDDEN, outputFeatureChannelCount=1
)
dense = mlc.MLCFullyConnectedLayer(weights=weights(1, HIDDEN), biases=weights(1), descriptor=sizes)
network, past = mlc.MLCGraph.graph(), mlc.MLCTensor(shape=[BATCH, WINDOW, 1])
forecasts = network.nodeWithLayer_source_(dense, network.nodeWithLayer_source_(lstm, past))

settings = mlc.MLCOptimizerDescriptor(
    learningRate=0.01,
    gradientRescale=1,
    regularizationType=mlc.MLCRegularizationTypeNone,
    regularizationScale=0,
)
training = mlc.MLCTrainingGraph(
    graphObjects=[network],
    lossLayer=mlc.MLCLossLayer(reductionType=mlc.MLCReductionTypeMean, delta=1, weight=1),
    optimizer=mlc.MLCAdamOptimizer(descriptor=settings),
)
training.addInputs_lossLabels_({"past": past}, {"future": mlc.MLCTensor(shape=[BATCH, 1])})
inference = mlc.MLCInferenceGraph(graphObjects=[network])
inference.addInputs_({"past": past})
for graph in (training, inference):
    graph.compileWithOptions_device_(0, mlc.MLCDevice(type=mlc.MLCDeviceTypeAny))

step = training.executeWithInputsData_lossLabelsData_lossLabelWeightsData_batchSize_options_completionHandler_  # noqa: E501
for _ in range(300):
    ends = random.integers(WINDOW, KNOWN - HORIZON, BATCH)
    step({"past": windows(ends)}, {"future": data(series[ends + HORIZON])}, None, 0, NOW, None)

ends = KNOWN + WINDOW + 15 * np.arange(BATCH)
inference.executeWithInputsData_batchSize_options_completionHandler_(
    {"past": windows(ends)}, 0, NOW, None
)
for name, guesses in [
    ("the forecast", np.frombuffer(forecasts.data(), np.float32)),
    ("repeating the last value", series[ends]),
]:
    print(f"Error of {name}: {np.sqrt(np.mean((guesses - series[ends + HORIZON]) ** 2)):.3f}")
