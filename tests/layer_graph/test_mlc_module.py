"""The names of the module MLCompute, its tensors, and what its objects read back."""

import gc
import mmap

import numpy as np
import pytest

import MLCompute as mlc
import treadle.core as mx
from mlc_support import CPU, adam, close, data, dense, placeholder, refusal, strict, tensor, values
from MLCompute._selectors import spellings
from support import sample

pytestmark = strict


def read(source, names):
    return [getattr(source, name)() for name in names.split()]


def test_the_module_has_all_of_ml_compute():
    exported = [getattr(mlc, name) for name in mlc.__all__]
    classes = [value for value in exported if isinstance(value, type)]
    patterns = [pattern for each in classes for pattern in vars(each).get("_factories", {})]
    assert len(classes) == 56
    assert sum(issubclass(each, mlc.MLCLayer) for each in classes) == 31
    assert sum(type(value) is int for value in exported) == 134
    assert sum(name.endswith("DebugDescription") for name in mlc.__all__) == 13
    assert sum("_" in name for pattern in patterns for name in spellings(pattern)) == 155
    assert (mlc.MLCDataTypeUInt8, mlc.MLCPoolingTypeL2Norm, mlc.MLCArithmeticOperationMax) == (
        9,
        3,
        29,
    )
    assert mlc.MLCActivationTypeDebugDescription(mlc.MLCActivationTypeReLUN) == "ReLUN"
    assert mlc.MLCDataType(1) == 1


def test_of_factories_with_the_same_keywords_the_last_in_the_alphabet_wins():
    assert (
        mlc.MLCActivationLayer(a=1).descriptor().activationType() == mlc.MLCActivationTypeSoftShrink
    )
    assert not dense(sample(1, 1)).descriptor().isConvolutionTranspose()
    pool = mlc.MLCPoolingDescriptor(
        kernelSizes=[2], strides=[2], paddingPolicy=0, paddingSizes=None
    )
    assert pool.poolingType() == mlc.MLCPoolingTypeMax
    loss = mlc.MLCLossLayer(reductionType=1, weight=1).descriptor()
    assert loss.lossType() == mlc.MLCLossTypeMeanSquaredError


def test_devices():
    assert read(CPU, "type actualDeviceType gpuDevices") == [0, 0, []]
    assert (mlc.MLCDevice.gpuDevice() is not None) == mx.is_available(mx.gpu)
    assert mlc.MLCDevice.aneDevice() is mlc.MLCDevice(GPUDevices=[]) is None
    best = mlc.MLCDevice(type=mlc.MLCDeviceTypeAny, selectsMultipleComputeDevices=True)
    assert (best, best.type()) == (mlc.MLCDevice.gpuDevice() or CPU, mlc.MLCDeviceTypeAny)
    supports = lambda layer, kind: layer.supportsDataType_onDevice_(kind, CPU)
    assert supports(mlc.MLCConvolutionLayer, 3) and not supports(mlc.MLCConvolutionLayer, 7)
    assert supports(mlc.MLCReshapeLayer, 7) and not supports(mlc.MLCReshapeLayer, 0)


def test_tensor_descriptors():
    image = mlc.MLCTensorDescriptor(
        width=5, height=4, featureChannelCount=3, batchSize=2, dataType=3
    )
    names = "shape dimensionCount stride tensorAllocationSizeInBytes dataType sequenceLengths"
    assert read(image.copy(), names) == [[2, 3, 4, 5], 4, [120, 40, 10, 2], 240, 3, None]
    channels = {"inputFeatureChannelCount": 2, "outputFeatureChannelCount": 3, "dataType": 1}
    assert mlc.MLCTensorDescriptor(width=5, height=4, **channels).shape() == [1, 6, 4, 5]
    assert mlc.MLCTensorDescriptor(**channels).shape() == [1, 6, 1, 1]
    assert mlc.MLCTensorDescriptor(featureChannelCount=7, dataType=1).shape() == [1, 7, 1, 1]
    assert mlc.MLCTensor(
        sequenceLength=9, featureChannelCount=3, batchSize=2
    ).descriptor().shape() == [2, 9, 3]
    ragged = mlc.MLCTensor(
        sequenceLengths=[1, 4, 2],
        sortedSequences=False,
        featureChannelCount=5,
        batchSize=3,
        randomInitializerType=1,
    )
    assert read(ragged.descriptor(), "shape batchSizePerSequenceStep") == [[3, 4, 5], [3, 2, 1, 1]]


def test_tensors():
    empty, full = (
        placeholder(2),
        mlc.MLCTensor(shape=np.array([2]), fillWithData=np.int8(7), dataType=7),
    )
    assert read(empty, "data device optimizerData label") == [
        None,
        None,
        [],
        f"data{empty.tensorID()}",
    ]
    twin, out = full.copy(), np.zeros(3, np.int32)
    assert full.bindAndWriteData_toDevice_(data(np.int32([1, 2])), CPU)
    assert twin.copyDataFromDeviceMemoryToBytes_length_synchronizeWithDevice_(out, 12, False)
    assert (out.tolist(), values(full).tolist()) == ([7, 7, 0], [1, 2])
    assert twin.tensorID() != full.tensorID()
    assert (full.data().length(), bytes(full.data().bytes())) == (8, np.int32([1, 2]).tobytes())
    assert full.hasValidNumerics() and not tensor(np.float16([1, np.inf])).hasValidNumerics()


def test_data_borrows_its_buffer_until_its_last_tensor_has_gone():
    memory, released = mmap.mmap(-1, 16), []

    def deallocator(buffer, length):
        buffer.close()
        released.append(length)

    borrowed = mlc.MLCTensorData(bytesNoCopy=memory, length=8, deallocator=deallocator)
    holder = mlc.MLCTensor(shape=[2], data=borrowed, dataType=mlc.MLCDataTypeUInt8)
    memory[:2] = b"ab"
    assert borrowed.bytes().as_buffer(2) == holder.data() == b"ab"
    del borrowed
    gc.collect()
    assert released == []
    del holder
    assert released == [8]


@pytest.mark.parametrize(
    ("kind", "mean", "variance", "bound"),
    [(1, 0.5, 1 / 12, 1), (2, 0, 2 / 900, (6 / 900) ** 0.5), (3, 0, 2 / 900, 1)],
)
def test_initializers(kind, mean, variance, bound):
    draw = lambda: values(mlc.MLCTensor(shape=[60, 40, 3, 3], randomInitializerType=kind))
    mlc.MLCPlatform.setRNGSeedTo_(5)
    first, second = draw(), draw()
    mlc.MLCPlatform.setRNGSeedTo_(mlc.MLCPlatform.getRNGseed())
    assert (draw() == first).all() and (first != second).any()
    assert first.mean() == pytest.approx(mean, abs=0.03 * variance**0.5)
    assert first.var() == pytest.approx(variance, rel=0.05) and abs(first).max() <= bound


@pytest.mark.parametrize(("kind", "dtype"), [(8, np.int8), (9, np.uint8), (7, np.int32)])
def test_quantization(kind, dtype):
    x, limits = np.float32([[0.25, 0.75, -1.25], [1e12, -1e12, 3]]), np.iinfo(dtype)
    codes = lambda scale, bias: (np.round(x / scale).astype(float) + bias).clip(
        limits.min, limits.max
    )
    whole = tensor(x).tensorByQuantizingToType_scale_bias_(kind, 0.5, 3)
    assert values(whole).dtype == dtype
    close(values(whole), codes(0.5, 3), 0)
    scale, bias = np.float32([0.5, 0.25, 2]), np.int32([0, 1, 2])
    mapping = tensor(scale), tensor(bias), 1
    by_column = tensor(x).tensorByQuantizingToType_scale_bias_axis_(kind, *mapping)
    close(values(by_column), codes(scale, bias), 0)
    restored = by_column.tensorByDequantizingToType_scale_bias_axis_(1, *mapping)
    close(values(restored), (codes(scale, bias) - bias) * scale)


ONE = tensor(sample(1))
DEFAULTS = [
    (lambda: mlc.MLCActivationDescriptor(type=1), "a b c", [0, 1, 1]),
    (lambda: mlc.MLCActivationLayer.hardSigmoidLayer().descriptor(), "a b", [0.2, 0.5]),
    (lambda: mlc.MLCActivationLayer(beta=4).descriptor(), "activationType a b", [7, 0.25, 4]),
    (
        lambda: mlc.MLCConvolutionDescriptor(
            kernelWidth=3, kernelHeight=2, inputFeatureChannelCount=4, channelMultiplier=2
        ),
        "kernelWidth kernelHeight outputFeatureChannelCount usesDepthwiseConvolution "
        "strideInX dilationRateInY paddingPolicy paddingSizeInX",
        [3, 2, 8, True, 1, 1, 0, 0],
    ),
    (
        lambda: mlc.MLCPoolingDescriptor(
            kernelSizes=[3], strides=(1, 2), paddingPolicy=2, paddingSizes=[0, 1]
        ),
        "kernelWidth strideInY strideInX paddingSizeInX countIncludesPadding",
        [3, 1, 2, 1, False],
    ),
    (mlc.MLCMatMulDescriptor.descriptor, "alpha transposesX transposesY", [1, False, False]),
    (
        lambda: mlc.MLCEmbeddingDescriptor(embeddingCount=3, embeddingDimension=2),
        "paddingIndex maximumNorm pNorm scalesGradientByFrequency",
        [None, None, 2, False],
    ),
    (
        lambda: mlc.MLCLSTMDescriptor(inputSize=1, hiddenSize=2, layerCount=3).copy(),
        "usesBiases batchFirst isBidirectional returnsSequences dropout resultMode",
        [True, True, False, True, 0, 0],
    ),
    (
        lambda: mlc.MLCMultiheadAttentionDescriptor(modelDimension=8, headCount=2),
        "keyDimension valueDimension dropout hasBiases hasAttentionBiases addsZeroAttention",
        [8, 8, 0, True, False, False],
    ),
    (
        lambda: mlc.MLCLossDescriptor(type=6, reductionType=2),
        "weight labelSmoothing classCount epsilon delta",
        [1, 0, 1, 1e-7, 1],
    ),
    (
        lambda: mlc.MLCYOLOLossLayer(
            descriptor=mlc.MLCYOLOLossDescriptor(anchorBoxes=np.float32([1, 2]), anchorBoxCount=1)
        ).yoloLossDescriptor(),
        "anchorBoxes scaleObjectConfidenceLoss maximumIOUForObjectAbsence shouldRescore",
        [np.float32([1, 2]).tobytes(), 100, 0.3, True],
    ),
    (
        adam,
        "beta1 beta2 epsilon timeStep gradientClipMax gradientClipMin customGlobalNorm",
        [0.9, 0.999, 1e-8, 1, 1, -1, 1],
    ),
    (
        lambda: mlc.MLCSoftmaxLayer(operation=1),
        "operation dimension label isDebuggingEnabled",
        [1, 1, "Softmax", False],
    ),
    (
        lambda: mlc.MLCPaddingLayer(reflectionPadding=[1, 2]),
        "paddingType paddingBottom paddingLeft",
        [1, 1, 2],
    ),
    (
        lambda: mlc.MLCSplitLayer(splitCount=2, dimension=3),
        "splitCount splitSectionLengths",
        [2, None],
    ),
    (
        lambda: mlc.MLCInstanceNormalizationLayer(
            featureChannelCount=1, beta=ONE, gamma=None, varianceEpsilon=0.1
        ),
        "momentum mean beta betaParameter gammaParameter",
        [0.99, None, ONE, mlc.MLCTensorParameter(tensor=ONE), None],
    ),
]


@pytest.mark.parametrize(("make", "names", "expected"), DEFAULTS)
def test_properties_and_their_defaults(make, names, expected):
    assert read(make(), names) == expected


def test_lists_of_weights_are_parameters_too():
    descriptor = mlc.MLCLSTMDescriptor(
        inputSize=1, hiddenSize=1, layerCount=1, usesBiases=False, isBidirectional=False, dropout=0
    )
    gates = [ONE] * 4
    with refusal("ignores its biases, since usesBiases is false"):
        layer = mlc.MLCLSTMLayer(
            descriptor=descriptor, inputWeights=gates, hiddenWeights=gates, biases=gates
        )
    assert [each.tensor() for each in layer.hiddenWeightsParameters()] == gates
    assert read(layer, "biases peepholeWeightsParameters descriptor") == [None, None, descriptor]
    assert [each.activationType() for each in layer.gateActivations()] == [3, 3, 5, 3]


def test_classes_that_are_called_without_arguments():
    for device in (mlc.MLCDevice(), mlc.MLCDevice.new(), mlc.MLCDevice.alloc().init()):
        assert device.type() == mlc.MLCDeviceTypeCPU
    assert mlc.MLCMatMulDescriptor() == mlc.MLCMatMulDescriptor.descriptor()
    assert mlc.MLCConcatenationLayer().dimension() == 1
    assert isinstance(mlc.MLCSelectionLayer(), mlc.MLCSelectionLayer)
    with pytest.raises(TypeError, match="no constructor"):
        mlc.MLCActivationLayer()


def test_what_can_be_copied():
    device = mlc.MLCDevice(type=mlc.MLCDeviceTypeAny)
    assert device.copy() == device and device.copy().type() == mlc.MLCDeviceTypeAny
    weights = mlc.MLCTensor(shape=[1])
    state = mlc.MLCTensorData(bytesNoCopy=bytearray(4), length=4)
    assert weights.bindOptimizerData_deviceData_([state], None)
    [held] = weights.optimizerDeviceData()
    assert weights.bindOptimizerData_deviceData_([state], [held.copy()])
