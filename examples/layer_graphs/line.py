"""Fits y = 2x + 5 with one dense layer, and then predicts with what it has learnt."""

from array import array
from typing import Any

import MLCompute as mlc


def data(*numbers: float) -> Any:
    return mlc.MLCTensorData.dataWithBytesNoCopy_length_(array("f", numbers), 4 * len(numbers))


def first(tensor: Any) -> float:
    return float(array("f", tensor.data())[0])


device = mlc.MLCDevice.deviceWithType_(mlc.MLCDeviceTypeAny)
x, y = mlc.MLCTensor.tensorWithShape_([4, 1]), mlc.MLCTensor.tensorWithShape_([4, 1])
slope = mlc.MLCTensor(shape=[1], fillWithData=0, dataType=mlc.MLCDataTypeFloat32)
intercept = slope.copy()
sizes = mlc.MLCConvolutionDescriptor(
    kernelWidth=1, kernelHeight=1, inputFeatureChannelCount=1, outputFeatureChannelCount=1
)
line = mlc.MLCGraph.graph()
dense = mlc.MLCFullyConnectedLayer(weights=slope, biases=intercept, descriptor=sizes)
prediction = line.nodeWithLayer_source_(dense, x)

settings = mlc.MLCOptimizerDescriptor(
    learningRate=0.3,
    gradientRescale=1,
    regularizationType=mlc.MLCRegularizationTypeNone,
    regularizationScale=0,
)
training = mlc.MLCTrainingGraph(
    graphObjects=[line],
    lossLayer=mlc.MLCLossLayer.meanSquaredErrorLossWithReductionType_weight_(
        mlc.MLCReductionTypeMean, 1
    ),
    optimizer=mlc.MLCAdamOptimizer(descriptor=settings),
)
training.addInputs_lossLabels_({"x": x}, {"y": y})
training.compileWithOptions_device_(mlc.MLCGraphCompilationOptionsNone, device)
step = training.executeWithInputsData_lossLabelsData_lossLabelWeightsData_batchSize_options_completionHandler_  # noqa: E501
for _ in range(500):  # The steps are queued, and reading a tensor waits for them.
    step({"x": data(0, 1, 2, 3)}, {"y": data(5, 7, 9, 11)}, None, 4, 0, None)
print(f"y = {first(slope):.3f} x + {first(intercept):.3f}")

inference = mlc.MLCInferenceGraph(graphObjects=[line])
inference.addInputs_({"x": x})
inference.compileWithOptions_device_(mlc.MLCGraphCompilationOptionsNone, device)
inference.executeWithInputsData_batchSize_options_completionHandler_(
    {"x": data(10)}, 1, mlc.MLCExecutionOptionsSynchronous, None
)
print(f"y(10) = {first(prediction):.2f}")
