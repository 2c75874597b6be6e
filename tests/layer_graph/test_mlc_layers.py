"""ML Compute's layers for elements, axes and images: values and gradients against PyTorch."""

import math

import numpy as np
import pytest

import MLCompute as mlc
from mlc_support import compare, strict
from support import labelled, sample

torch = pytest.importorskip("torch", reason="compares with PyTorch, which is not installed")
F = torch.nn.functional
pytestmark = strict

IMAGE = sample(3, 4, 5, 6, low=-7, high=7)
SMALL = sample(3, 4, 5, 6)
SAME, VALID, GIVEN = range(3)
Activation = mlc.MLCActivationLayer

# With a = 0.7 and b = 1.3.
ACTIVATIONS = {
    "None": lambda x: x * 1,
    "ReLU": lambda x: F.leaky_relu(x, 0.7),
    "Linear": lambda x: 0.7 * x + 1.3,
    "Sigmoid": torch.sigmoid,
    "HardSigmoid": lambda x: (0.7 * x + 1.3).clamp(0, 1),
    "Tanh": lambda x: 0.7 * torch.tanh(1.3 * x),
    "Absolute": torch.abs,
    "SoftPlus": lambda x: 0.7 * F.softplus(1.3 * x),
    "SoftSign": F.softsign,
    "ELU": lambda x: F.elu(x, 0.7),
    "ReLUN": lambda x: F.leaky_relu(x, 0.7).clamp(max=1.3),
    "LogSigmoid": F.logsigmoid,
    "SELU": F.selu,
    "CELU": lambda x: F.celu(x, 0.7),
    "HardShrink": lambda x: F.hardshrink(x, 0.7),
    "SoftShrink": lambda x: F.softshrink(x, 0.7),
    "TanhShrink": F.tanhshrink,
    "Threshold": lambda x: F.threshold(x, 0.7, 1.3),
    "GELU": lambda x: F.gelu(x, approximate="tanh"),
    "HardSwish": F.hardswish,
    "Clamp": lambda x: x.clamp(0.7, 1.3),
}


@pytest.mark.parametrize("name", ACTIVATIONS)
def test_activation(name):
    kind = getattr(mlc, "MLCActivationType" + name)
    descriptor = mlc.MLCActivationDescriptor.descriptorWithType_a_b_c_(kind, 0.7, 1.3, 9)
    compare(lambda: Activation(descriptor=descriptor), ACTIVATIONS[name], [IMAGE], batched=[0])


SHORTCUTS = [
    ("absoluteLayer", (), torch.abs),
    ("celuLayer", (), F.celu),
    ("celuLayerWithA_", (2,), lambda x: F.celu(x, 2)),
    ("clampLayerWithMinValue_maxValue_", (-2, 3), lambda x: x.clamp(-2, 3)),
    ("clampLayerWithMinValue_maxValue_", (3, -2), lambda x: x.clamp(3, -2)),
    ("eluLayer", (), F.elu),
    ("eluLayerWithA_", (2,), lambda x: F.elu(x, 2)),
    ("geluLayer", (), ACTIVATIONS["GELU"]),
    ("hardShrinkLayer", (), F.hardshrink),
    ("hardShrinkLayerWithA_", (2,), lambda x: F.hardshrink(x, 2)),
    ("hardSigmoidLayer", (), lambda x: (0.2 * x + 0.5).clamp(0, 1)),
    ("hardSwishLayer", (), F.hardswish),
    ("leakyReLULayer", (), F.leaky_relu),
    ("leakyReLULayerWithNegativeSlope_", (2,), lambda x: F.leaky_relu(x, 2)),
    ("linearLayerWithScale_bias_", (2, 3), lambda x: 2 * x + 3),
    ("logSigmoidLayer", (), F.logsigmoid),
    ("relu6Layer", (), F.relu6),
    ("reluLayer", (), F.relu),
    ("relunLayerWithA_b_", (0.1, 2), lambda x: F.leaky_relu(x, 0.1).clamp(max=2)),
    ("seluLayer", (), F.selu),
    ("sigmoidLayer", (), torch.sigmoid),
    ("softPlusLayer", (), F.softplus),
    ("softPlusLayerWithBeta_", (2,), lambda x: F.softplus(x, 2)),
    ("softShrinkLayer", (), F.softshrink),
    ("softShrinkLayerWithA_", (2,), lambda x: F.softshrink(x, 2)),
    ("softSignLayer", (), F.softsign),
    ("tanhLayer", (), torch.tanh),
    ("tanhShrinkLayer", (), F.tanhshrink),
    ("thresholdLayerWithThreshold_replacement_", (1, -3), lambda x: F.threshold(x, 1, -3)),
]


@pytest.mark.parametrize(
    ("name", "arguments", "reference"), labelled((row[0], *row) for row in SHORTCUTS)
)
def test_activation_shortcut(name, arguments, reference):
    extremes = np.append(IMAGE, np.float32([-200, 200])).reshape(2, -1)
    compare(lambda: getattr(Activation, name)(*arguments), reference, [extremes])


def test_relu_has_no_gradient_at_zero():
    compare(Activation.reluLayer, F.relu, [np.float32([[-1, 0, 1]])])


def arithmetic(name):
    return lambda: mlc.MLCArithmeticLayer(operation=getattr(mlc, "MLCArithmeticOperation" + name))


UNARY = {
    (-3, 3): "Floor Round Ceil Sin Cos Atan Sinh Cosh Tanh Asinh Exp Exp2",
    (-0.9, 0.9): "Tan Asin Acos Atanh",
    (1.1, 5): "Sqrt Rsqrt Acosh Log Log2",
}


@pytest.mark.parametrize(
    ("name", "bounds"), [(name, bounds) for bounds in UNARY for name in UNARY[bounds].split()]
)
def test_arithmetic_of_one_source(name, bounds):
    x = sample(2, 3, 4, 5, low=bounds[0], high=bounds[1])
    compare(arithmetic(name), getattr(torch, name.lower()), [x])


def test_rounding_takes_halves_to_even():
    compare(arithmetic("Round"), torch.round, [np.float32([0.5, 1.5, 2.5, -0.5, -1.5])])


BINARY = {
    "Add": torch.add,
    "Subtract": torch.sub,
    "Multiply": torch.mul,
    "Divide": torch.div,
    "Pow": torch.pow,
    "Min": torch.minimum,
    "Max": torch.maximum,
    "MultiplyNoNaN": torch.mul,
    "DivideNoNaN": torch.div,
}


@pytest.mark.parametrize("shape", [(2, 3, 4, 5), (1, 3, 1, 1), (4, 1), (5,)])
@pytest.mark.parametrize("name", BINARY)
def test_arithmetic_of_two_sources(name, shape):
    x, y = sample(2, 3, 4, 5, low=0.5), sample(*shape, low=0.5, seed=1)
    compare(arithmetic(name), BINARY[name], [x, y])


@pytest.mark.parametrize("name", ["MultiplyNoNaN", "DivideNoNaN"])
def test_a_zero_hides_nan_and_infinity(name):
    def reference(x, y):
        return BINARY[name](torch.where(y == 0, 0, x), torch.where(y == 0, 1, y))

    x, y = np.float32([np.nan, np.inf, 3, 4]), np.float32([0, 0, 0, 2])
    compare(arithmetic(name), reference, [x, y])


def test_integer_arithmetic():
    x, y = np.int32([[1, -2, 3]]), np.int32([[4], [5]])
    compare(arithmetic("Multiply"), torch.mul, [x, y])


COMPARISONS = {
    "Equal": torch.eq,
    "NotEqual": torch.ne,
    "Less": torch.lt,
    "Greater": torch.gt,
    "LessOrEqual": torch.le,
    "GreaterOrEqual": torch.ge,
    "LogicalAND": torch.logical_and,
    "LogicalOR": torch.logical_or,
    "LogicalNOT": torch.logical_not,
    "LogicalNAND": lambda x, y: ~torch.logical_and(x, y),
    "LogicalNOR": lambda x, y: ~torch.logical_or(x, y),
    "LogicalXOR": torch.logical_xor,
}


@pytest.mark.parametrize("dtype", ["float32", "int32", "bool"])
@pytest.mark.parametrize("name", COMPARISONS)
def test_comparison(name, dtype):
    operation = getattr(mlc, "MLCComparisonOperation" + name)
    sources = [x.round().astype(dtype) for x in (SMALL, sample(4, 1, 6))]
    count = 1 if name == "LogicalNOT" else 2
    compare(lambda: mlc.MLCComparisonLayer(operation=operation), COMPARISONS[name], sources[:count])


def test_selection():
    compare(mlc.MLCSelectionLayer.layer, torch.where, [sample(4, 1, 6) > 0, SMALL, sample(5, 6)])


@pytest.mark.parametrize(("flips_x", "flips_y"), [(0, 0), (0, 1), (1, 0), (1, 1)])
def test_matmul(flips_x, flips_y):
    descriptor = mlc.MLCMatMulDescriptor(alpha=0.5, transposesX=flips_x, transposesY=flips_y)
    x, y = sample(3, 2, *(4, 5)[:: 1 - 2 * flips_x]), sample(1, 2, *(5, 6)[:: 1 - 2 * flips_y])
    compare(
        lambda: mlc.MLCMatMulLayer(descriptor=descriptor),
        lambda x, y: 0.5 * (x.mT if flips_x else x) @ (y.mT if flips_y else y),
        [x, y],
        batched=[0],
    )


@pytest.mark.parametrize("axis", range(4))
@pytest.mark.parametrize("operation", range(2))
def test_softmax(operation, axis):
    reference = lambda x: [F.softmax, F.log_softmax][operation](x, axis)
    layer = lambda: mlc.MLCSoftmaxLayer(operation=operation, dimension=axis)
    compare(layer, reference, [IMAGE], batched=[0])


REDUCTIONS = {
    "None": lambda x, axes: x * 1,
    "Sum": lambda x, axes: x.sum(axes, keepdim=True),
    "Mean": lambda x, axes: x.mean(axes, keepdim=True),
    "Max": lambda x, axes: x.amax(axes, keepdim=True),
    "Min": lambda x, axes: x.amin(axes, keepdim=True),
    "L1Norm": lambda x, axes: x.abs().sum(axes, keepdim=True),
    "Any": lambda x, axes: x.any(axes, keepdim=True),
    "All": lambda x, axes: x.all(axes, keepdim=True),
}


def reduction(name, axes):
    kind = getattr(mlc, "MLCReductionType" + name)
    return lambda: mlc.MLCReductionLayer(reductionType=kind, dimensions=axes)


@pytest.mark.parametrize("axes", [[0], [1], [2, 3], [3, 1], [0, 1, 2, 3]], ids=str)
@pytest.mark.parametrize("name", REDUCTIONS)
def test_reduction(name, axes):
    x = {"Any": SMALL > 1.5, "All": SMALL < 1.5}.get(name, SMALL)
    compare(reduction(name, axes), lambda x: REDUCTIONS[name](x, axes), [x], batched=[0])


@pytest.mark.parametrize("name", ["ArgMax", "ArgMin"])
def test_the_first_position_of_an_extreme(name):
    find, x = getattr(torch, name.lower()), SMALL.round()
    compare(reduction(name, [1]), lambda x: find(x, 1, keepdim=True), [x])
    compare(reduction(name, [2, 3]), lambda x: find(x.flatten(2), 2)[..., None, None], [x])


@pytest.mark.parametrize("axis", range(4))
def test_concatenation_and_split(axis):
    other = np.take(IMAGE, [0, 1], axis)
    joined = lambda *parts: torch.cat(parts, axis)
    compare(lambda: mlc.MLCConcatenationLayer(dimension=axis), joined, [SMALL, other, SMALL])
    for count in (2, 4):
        layer = lambda: mlc.MLCSplitLayer(splitCount=count, dimension=axis)
        compare(layer, lambda x: x.chunk(count, axis), [SMALL])
    lengths = [1, SMALL.shape[axis] - 1]
    layer = lambda: mlc.MLCSplitLayer(splitSectionLengths=lengths, dimension=axis)
    compare(layer, lambda x: x.split(lengths, axis), [SMALL])


@pytest.mark.parametrize("shape", [[3, 120], [3, 6, 5, 4], [12, 30], [3, -1, 1, 1]], ids=str)
def test_reshape(shape):
    reference = lambda x: x.reshape(shape[0] * len(x) // 3, *shape[1:])
    compare(lambda: mlc.MLCReshapeLayer(shape=shape), reference, [SMALL], batched=[0])


@pytest.mark.parametrize("axes", [[0, 2, 3, 1], [3, 1, 0, 2]], ids=str)
def test_transpose(axes):
    layer = lambda: mlc.MLCTransposeLayer(dimensions=axes)
    compare(layer, lambda x: x.permute(axes), [SMALL], batched=[0])


def test_slice():
    layer = lambda stride: mlc.MLCSliceLayer(start=[0, 1, 0, 2], end=[3, 4, 5, 5], stride=stride)
    compare(lambda: layer([1, 2, 3, 1]), lambda x: x[:, 1::2, ::3, 2:5], [SMALL], batched=[0])
    compare(lambda: layer(None), lambda x: x[:, 1:, :, 2:5], [SMALL])


@pytest.mark.parametrize("dtype", ["int32", "int64"])
@pytest.mark.parametrize("axis", range(4))
def test_gather_and_scatter(axis, dtype):
    repeated = sample(2, 3, 3, 3, low=0, high=3).astype(dtype)
    distinct = sample(2, 3, 3, 3).argsort(axis).astype(dtype)
    updates = sample(2, 3, 3, 3, seed=1)
    layer = lambda: mlc.MLCGatherLayer(dimension=axis)
    compare(layer, lambda x, at: x.gather(axis, at), [SMALL, repeated])
    for kind, function, indices in [(0, torch.scatter, distinct), (1, torch.scatter_add, repeated)]:
        layer = lambda: mlc.MLCScatterLayer(dimension=axis, reductionType=kind)
        compare(layer, lambda new, at, x: function(x, axis, at, new), [updates, indices, SMALL])


def symmetric(x):
    rows, columns = (
        np.pad(np.arange(5), (1, 2), "symmetric"),
        np.pad(np.arange(6), (3, 0), "symmetric"),
    )
    return x[:, :, rows][..., columns]


@pytest.mark.parametrize(
    ("keywords", "reference"),
    [
        ({"zeroPadding": [1, 2, 3, 0]}, lambda x: F.pad(x, (3, 0, 1, 2))),
        ({"zeroPadding": [1, 2]}, lambda x: F.pad(x, (2, 2, 1, 1))),
        ({"reflectionPadding": [1, 2, 3, 0]}, lambda x: F.pad(x, (3, 0, 1, 2), "reflect")),
        ({"symmetricPadding": [1, 2, 3, 0]}, symmetric),
        ({"constantPadding": [1], "constantValue": 7}, lambda x: F.pad(x, (1,) * 4, value=7)),
    ],
)
def test_padding(keywords, reference):
    compare(lambda: mlc.MLCPaddingLayer(**keywords), reference, [SMALL], batched=[0])


@pytest.mark.parametrize("size", [[10, 12], [7, 13], [3, 4], [1, 1], [11]], ids=str)
@pytest.mark.parametrize(("mode", "aligns"), [(0, False), (1, False), (1, True)])
def test_upsample(mode, aligns, size):
    name = ["nearest", "bilinear" if len(size) == 2 else "linear"][mode]
    compare(
        lambda: mlc.MLCUpsampleLayer(shape=size, sampleMode=mode, alignsCorners=aligns),
        lambda x: F.interpolate(x, size, mode=name, align_corners=aligns if mode else None),
        [SMALL if len(size) == 2 else SMALL[0]],
        batched=[0],
    )


def test_gram_matrix():
    reference = lambda x: 0.1 * torch.einsum("nfhw,nchw->nfc", x, x)[:, :, None]
    compare(lambda: mlc.MLCGramMatrixLayer(scale=0.1), reference, [SMALL], batched=[0])


@pytest.mark.parametrize(
    ("shape", "arrange"),
    [
        ((3, 24, 1, 1), lambda f, x: f(x.flatten(1))[..., None, None]),
        ((3, 24), lambda f, x: f(x)),
        ((3, 2, 24), lambda f, x: f(x)),
        ((3, 2, 5, 24), lambda f, x: f(x)),
        ((3, 2, 3, 4), lambda f, x: f(x.flatten(1))[..., None, None]),
    ],
)
def test_fully_connected(shape, arrange):
    descriptor = mlc.MLCConvolutionDescriptor(
        kernelWidth=24, kernelHeight=7, inputFeatureChannelCount=24, outputFeatureChannelCount=7
    )
    compare(
        lambda w, b: mlc.MLCFullyConnectedLayer(weights=w, biases=b, descriptor=descriptor),
        lambda x, w, b: arrange(lambda rows: F.linear(rows, w, b), x),
        [sample(*shape)],
        [sample(7, 24), sample(7)],
        batched=[0],
    )


def margins(x, size, stride, dilation, policy, padding):
    """For `F.pad`, by TensorFlow's rule."""
    sides = []
    for axis in (1, 0):
        length, span = x.shape[2 + axis], dilation[axis] * (size[axis] - 1) + 1
        same = max((math.ceil(length / stride[axis]) - 1) * stride[axis] + span - length, 0)
        total = {SAME: same, VALID: 0, GIVEN: 2 * padding[axis]}[policy]
        sides += [total // 2, total - total // 2]
    return sides


# Size, stride, dilation, policy and padding.
WINDOWS = [
    ([3, 3], [1, 1], [1, 1], SAME, [0, 0]),
    ([2, 3], [2, 2], [1, 1], SAME, [0, 0]),
    ([2, 2], [1, 3], [2, 1], SAME, [0, 0]),
    ([3, 2], [2, 1], [1, 2], VALID, [1, 1]),
    ([3, 3], [2, 1], [1, 1], GIVEN, [1, 0]),
    ([2, 3], [1, 2], [3, 2], GIVEN, [1, 2]),
]


def convolution(kind, outputs, groups, window):
    size, stride, dilation, policy, padding = window
    descriptor = mlc.MLCConvolutionDescriptor(
        type=kind,
        kernelSizes=size,
        inputFeatureChannelCount=4,
        outputFeatureChannelCount=outputs,
        groupCount=groups,
        strides=stride,
        dilationRates=dilation,
        paddingPolicy=policy,
        paddingSizes=padding,
    )
    return lambda w, b=None: mlc.MLCConvolutionLayer(weights=w, biases=b, descriptor=descriptor)


@pytest.mark.parametrize("window", WINDOWS, ids=str)
@pytest.mark.parametrize(("kind", "groups"), [(0, 1), (0, 2), (mlc.MLCConvolutionTypeDepthwise, 4)])
def test_convolution(kind, groups, window):
    size, stride, dilation, _, _ = window

    def reference(x, w, b=None):
        return F.conv2d(F.pad(x, margins(x, *window)), w, b, stride, 0, dilation, groups)

    layer = convolution(kind, 8, 1 if kind else groups, window)
    weights = [sample(8, 4 // groups, *size), sample(8)][:: 1 if groups == 1 else 2]
    compare(layer, reference, [SMALL], weights, batched=[0])


@pytest.mark.parametrize("window", WINDOWS, ids=str)
@pytest.mark.parametrize("groups", [1, 2])
def test_transposed_convolution(groups, window):
    size, stride, dilation, policy, padding = window

    def reference(x, w, b):
        cut = padding if policy == GIVEN else 0
        y = F.conv_transpose2d(x, w, None, stride, cut, 0, groups, dilation)
        if policy == SAME:
            rows, columns = (y.shape[2 + i] - x.shape[2 + i] * stride[i] for i in range(2))
            top, left = max(rows, 0) // 2, max(columns, 0) // 2
            y = F.pad(y, (-left, left - columns, -top, top - rows))
        return y + b[:, None, None]

    layer = convolution(mlc.MLCConvolutionTypeTransposed, 6, groups, window)
    compare(layer, reference, [SMALL], [sample(4, 6 // groups, *size), sample(6)], batched=[0])


@pytest.mark.parametrize("window", WINDOWS, ids=str)
@pytest.mark.parametrize("kind", ["max", "average", "average with padding", "l2Norm"])
def test_pooling(kind, window):
    size, stride, dilation, _, _ = window
    selector = f"{kind.split()[0]}PoolingDescriptorWithKernelSizes_strides_dilationRates_"
    selector += "paddingPolicy_paddingSizes_" + "countIncludesPadding_" * ("average" in kind)
    counts = [kind != "average"] * ("average" in kind)
    descriptor = getattr(mlc.MLCPoolingDescriptor, selector)(*window, *counts)

    def sums(x):
        ones = torch.ones(4, 1, *size, dtype=x.dtype)
        return F.conv2d(F.pad(x, margins(x, *window)), ones, None, stride, 0, dilation, 4)

    def reference(x):
        if kind == "max":
            padded = F.pad(x, margins(x, *window), value=-math.inf)
            return F.max_pool2d(padded, size, stride, 0, dilation)
        if kind == "l2Norm":
            return sums(x * x).sqrt()
        return sums(x) / (sums(torch.ones_like(x)) if kind == "average" else math.prod(size))

    compare(lambda: mlc.MLCPoolingLayer(descriptor=descriptor), reference, [SMALL], batched=[0])


AFFINE = [sample(4, seed=1), sample(4, seed=2)]


@pytest.mark.parametrize("shape", [(3, 4, 5, 6), (5, 4, 3), (6, 4)], ids=str)
def test_batch_normalization_in_training(shape):
    def layer(beta=None, gamma=None):
        mean, variance = (
            mlc.MLCTensor(shape=[1, 4, 1, 1], fillWithData=v, dataType=1) for v in (0, 1)
        )
        make = mlc.MLCBatchNormalizationLayer.layerWithFeatureChannelCount_mean_variance_beta_gamma_varianceEpsilon_  # noqa: E501
        return make(4, mean, variance, beta, gamma, 1e-3)

    def reference(x, beta=None, gamma=None):
        return F.batch_norm(x, None, None, gamma, beta, True, eps=1e-3)

    for weights in (AFFINE, []):
        compare(layer, reference, [sample(*shape)], weights, batched=[0], infers_alike=False)


def test_instance_normalization():
    make = (
        mlc.MLCInstanceNormalizationLayer.layerWithFeatureChannelCount_beta_gamma_varianceEpsilon_
    )
    reference = lambda x, beta, gamma: F.instance_norm(x, weight=gamma, bias=beta, eps=1e-3)
    compare(lambda *affine: make(4, *affine, 1e-3), reference, [SMALL], AFFINE, batched=[0])


@pytest.mark.parametrize("groups", [1, 2, 4])
def test_group_normalization(groups):
    make = mlc.MLCGroupNormalizationLayer.layerWithFeatureChannelCount_groupCount_beta_gamma_varianceEpsilon_  # noqa: E501
    reference = lambda x, beta, gamma: F.group_norm(x, groups, gamma, beta, 1e-3)
    compare(lambda *affine: make(4, groups, *affine, 1e-3), reference, [SMALL], AFFINE, batched=[0])


@pytest.mark.parametrize("shape", [[6], [5, 6], [4, 5, 6]], ids=str)
def test_layer_normalization(shape):
    make = mlc.MLCLayerNormalizationLayer.layerWithNormalizedShape_beta_gamma_varianceEpsilon_
    reference = lambda x, beta, gamma: F.layer_norm(x, shape, gamma, beta, 1e-3)
    weights = [sample(*shape, seed=1), sample(*shape, seed=2)]
    compare(lambda *affine: make(shape, *affine, 1e-3), reference, [SMALL], weights, batched=[0])
