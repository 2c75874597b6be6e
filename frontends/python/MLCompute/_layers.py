"""The layers: for each, its factories and the engine's names for its properties."""

from typing import Any, ClassVar

from MLCompute import _descriptors as descriptors
from MLCompute._constants import CASES
from MLCompute._layer_base import MLCLayer
from MLCompute._options import Options, Properties, as_flag, same
from MLCompute._selectors import expect, expect_each

_ACTIVATION, _LOSS = CASES["MLCActivationType"], CASES["MLCLossType"]
_PADDING = CASES["MLCPaddingType"]


def _activation(case: str, **numbers: float) -> dict[str, Any]:
    return {"type": _ACTIVATION[case], **numbers}


class MLCActivationLayer(MLCLayer):
    """One of 21 functions of each element."""

    _kind = "Activation"
    _descriptor_class = descriptors.MLCActivationDescriptor
    _factories: ClassVar = {
        "layerWithDescriptor_": {},
        "absoluteLayer": _activation("Absolute"),
        "celuLayer[WithA_]": _activation("CELU"),
        "clampLayerWithMinValue_maxValue_": _activation("Clamp"),
        "eluLayer[WithA_]": _activation("ELU"),
        "geluLayer": _activation("GELU"),
        "hardShrinkLayer[WithA_]": _activation("HardShrink"),
        "hardSigmoidLayer": _activation("HardSigmoid"),
        "hardSwishLayer": _activation("HardSwish"),
        "leakyReLULayer": _activation("ReLU", a=0.01),
        "leakyReLULayerWithNegativeSlope_": _activation("ReLU"),
        "linearLayerWithScale_bias_": _activation("Linear"),
        "logSigmoidLayer": _activation("LogSigmoid"),
        "relu6Layer": _activation("ReLUN", a=0, b=6),
        "reluLayer": _activation("ReLU"),
        "relunLayerWithA_b_": _activation("ReLUN"),
        "seluLayer": _activation("SELU"),
        "sigmoidLayer": _activation("Sigmoid"),
        "softPlusLayer[WithBeta_]": _activation("SoftPlus"),
        "softShrinkLayer[WithA_]": _activation("SoftShrink"),
        "softSignLayer": _activation("SoftSign"),
        "tanhLayer": _activation("Tanh"),
        "tanhShrinkLayer": _activation("TanhShrink"),
        "thresholdLayerWithThreshold_replacement_": _activation("Threshold"),
    }
    _aliases: ClassVar = {
        **dict.fromkeys(["minValue", "negativeSlope", "scale", "threshold"], "a"),
        **dict.fromkeys(["maxValue", "bias", "replacement"], "b"),
    }

    @staticmethod
    def _prepare(options: Options) -> None:
        if "beta" in options:
            if not options["beta"]:
                raise ValueError(f"beta must be a number other than zero, got {options['beta']}")
            options.update(a=1 / options["beta"], b=options["beta"])


class MLCArithmeticLayer(MLCLayer):
    """An operation on one source, or on two that broadcast."""

    _kind = "Arithmetic"
    _takes_integers = True
    _factories: ClassVar = {"layerWithOperation_": {}}
    _properties: ClassVar[Properties] = same("operation")


class MLCComparisonLayer(MLCLayer):
    """A comparison or a logical operation, with a Boolean result."""

    _kind = "Comparison"
    _takes_integers = True
    _factories: ClassVar = {"layerWithOperation_": {}}
    _properties: ClassVar[Properties] = same("operation")


class MLCSelectionLayer(MLCLayer):
    """Sources: a condition, the value where it holds, and the value elsewhere."""

    _kind = "Selection"
    _takes_integers = True
    _factories: ClassVar = {"layer": {}}


class MLCDropoutLayer(MLCLayer):
    """Draws a new mask in each training run, and does nothing in inference."""

    _kind = "Dropout"
    _factories: ClassVar = {"layerWithRate_seed_": {}}
    _properties: ClassVar[Properties] = same("rate", "seed")


class MLCSoftmaxLayer(MLCLayer):
    """The softmax, or its logarithm, along one axis."""

    _kind = "Softmax"
    _factories: ClassVar = {"layerWithOperation_[dimension_]": {}}
    _properties: ClassVar[Properties] = {
        "operation": lambda options: int(options["takes_log"]),
        "dimension": "axis",
    }

    @staticmethod
    def _prepare(options: Options) -> None:
        as_flag(options, "operation", "takes_log")


class MLCReductionLayer(MLCLayer):
    """Reduces axes to length one."""

    _kind = "Reduction"
    _takes_integers = True
    _factories: ClassVar = {"layerWithReductionType_{dimension_,dimensions_}": {}}
    _properties: ClassVar[Properties] = {
        "reductionType": "type",
        "dimension": lambda options: options["axes"][0],
        "dimensions": "axes",
    }

    @staticmethod
    def _prepare(options: Options) -> None:
        if "dimension" in options:
            options["axes"] = [options["dimension"]]


class MLCConcatenationLayer(MLCLayer):
    """Joins its sources along one axis."""

    _kind = "Concatenation"
    _takes_integers = True
    _factories: ClassVar = {"layer[WithDimension_]": {}}
    _properties: ClassVar[Properties] = {"dimension": "axis"}


class MLCSplitLayer(MLCLayer):
    """Cuts its source along one axis."""

    _kind = "Split"
    _takes_integers = True
    _factories: ClassVar = {"layerWith{SplitCount_,SplitSectionLengths_}dimension_": {}}
    _properties: ClassVar[Properties] = {
        "splitCount": "count",
        "splitSectionLengths": "lengths",
        "dimension": "axis",
    }

    @staticmethod
    def _prepare(options: Options) -> None:
        if isinstance(options.get("lengths"), list):
            options["count"] = len(options["lengths"])


class MLCReshapeLayer(MLCLayer):
    """Gives the same elements another shape."""

    _kind = "Reshape"
    _takes_integers = True
    _factories: ClassVar = {"layerWithShape_": {}}
    _properties: ClassVar[Properties] = same("shape")


class MLCTransposeLayer(MLCLayer):
    """Axis k of the result is axis `dimensions[k]` of the source."""

    _kind = "Transpose"
    _takes_integers = True
    _factories: ClassVar = {"layerWithDimensions_": {}}
    _properties: ClassVar[Properties] = {"dimensions": "axes"}


class MLCSliceLayer(MLCLayer):
    """A range of each axis, whose end is excluded."""

    _kind = "Slice"
    _takes_integers = True
    _factories: ClassVar = {"sliceLayerWithStart_end_stride_": {}}
    _properties: ClassVar[Properties] = same("start", "end", "stride")


class MLCGatherLayer(MLCLayer):
    """PyTorch's `gather`. Sources: data and indices."""

    _kind = "Gather"
    _takes_integers = True
    _factories: ClassVar = {"layerWithDimension_": {}}
    _properties: ClassVar[Properties] = {"dimension": "axis"}


class MLCScatterLayer(MLCLayer):
    """PyTorch's `scatter` or `scatter_add`. Sources: updates, indices, and what to start from."""

    _kind = "Scatter"
    _takes_integers = True
    _factories: ClassVar = {"layerWithDimension_reductionType_": {}}
    _properties: ClassVar[Properties] = {"dimension": "axis", "reductionType": "reduction"}


class MLCMatMulLayer(MLCLayer):
    """The batched matmul of two sources."""

    _kind = "MatMul"
    _descriptor_class = descriptors.MLCMatMulDescriptor
    _factories: ClassVar = {"layerWithDescriptor_": {}}


class MLCFullyConnectedLayer(MLCLayer):
    """A linear map, with weights read as [outputs, inputs]."""

    _kind = "FullyConnected"
    _descriptor_class = descriptors.MLCConvolutionDescriptor
    _factories: ClassVar = {"layerWithWeights_biases_descriptor_": {}}
    _properties: ClassVar[Properties] = same("weights", "biases")
    _weights = ("weights", "biases")


class MLCConvolutionLayer(MLCLayer):
    """A convolution, with weights read in PyTorch's order."""

    _kind = "Convolution"
    _descriptor_class = descriptors.MLCConvolutionDescriptor
    _factories: ClassVar = {"layerWithWeights_biases_descriptor_": {}}
    _properties: ClassVar[Properties] = same("weights", "biases")
    _weights = ("weights", "biases")


class MLCPoolingLayer(MLCLayer):
    """The maximum, the mean or the 2-norm of each window."""

    _kind = "Pooling"
    _descriptor_class = descriptors.MLCPoolingDescriptor
    _factories: ClassVar = {"layerWithDescriptor_": {}}


class MLCPaddingLayer(MLCLayer):
    """Pads the last two axes: top, bottom, left and right."""

    _kind = "Padding"
    _takes_integers = True
    _factories: ClassVar = {
        "layerWithZeroPadding_": {"type": _PADDING["Zero"]},
        "layerWithReflectionPadding_": {"type": _PADDING["Reflect"]},
        "layerWithSymmetricPadding_": {"type": _PADDING["Symmetric"]},
        "layerWithConstantPadding_constantValue_": {"type": _PADDING["Constant"]},
    }
    _aliases: ClassVar = {
        f"{kind}Padding": "sizes" for kind in ("zero", "reflection", "symmetric", "constant")
    }
    _properties: ClassVar[Properties] = {
        "paddingType": "type",
        "paddingTop": ("sizes", 0),
        "paddingBottom": ("sizes", 1),
        "paddingLeft": ("sizes", 2),
        "paddingRight": ("sizes", 3),
        "constantValue": "value",
    }


class MLCUpsampleLayer(MLCLayer):
    """PyTorch's `interpolate`, to a width, or to a height and a width."""

    _kind = "Upsample"
    _factories: ClassVar = {"layerWithShape_[sampleMode_alignsCorners_]": {}}
    _properties: ClassVar[Properties] = {
        "shape": "size",
        "sampleMode": "mode",
        "alignsCorners": "aligns_corners",
    }


class MLCGramMatrixLayer(MLCLayer):
    """The products of all pairs of channels, as [batch, channels, 1, channels]."""

    _kind = "GramMatrix"
    _factories: ClassVar = {"layerWithScale_": {}}
    _properties: ClassVar[Properties] = same("scale")


_AFFINE: Properties = same("beta", "gamma") | {"varianceEpsilon": "epsilon"}
_TRACKED: Properties = same("mean", "variance", "momentum") | {"featureChannelCount": "channels"}


class MLCBatchNormalizationLayer(MLCLayer):
    """Normalizes each channel over the batch. The momentum is the share of the old statistics."""

    _kind = "BatchNormalization"
    _factories: ClassVar = {
        "layerWithFeatureChannelCount_mean_variance_beta_gamma_varianceEpsilon_[momentum_]": {}
    }
    _properties: ClassVar[Properties] = _AFFINE | _TRACKED
    _weights = ("beta", "gamma")


class MLCInstanceNormalizationLayer(MLCLayer):
    """Normalizes each channel of each example."""

    _kind = "InstanceNormalization"
    _factories: ClassVar = {
        "layerWithFeatureChannelCount_beta_gamma_varianceEpsilon_[momentum_]": {},
        "layerWithFeatureChannelCount_mean_variance_beta_gamma_varianceEpsilon_momentum_": {},
    }
    _properties: ClassVar[Properties] = _AFFINE | _TRACKED
    _weights = ("beta", "gamma")


class MLCGroupNormalizationLayer(MLCLayer):
    """Normalizes each run of adjacent channels of each example."""

    _kind = "GroupNormalization"
    _factories: ClassVar = {
        "layerWithFeatureChannelCount_groupCount_beta_gamma_varianceEpsilon_": {}
    }
    _properties: ClassVar[Properties] = _AFFINE | {
        "featureChannelCount": "channels",
        "groupCount": "groups",
    }
    _weights = ("beta", "gamma")


class MLCLayerNormalizationLayer(MLCLayer):
    """Normalizes over the last axes."""

    _kind = "LayerNormalization"
    _factories: ClassVar = {"layerWithNormalizedShape_beta_gamma_varianceEpsilon_": {}}
    _properties: ClassVar[Properties] = _AFFINE | {"normalizedShape": "shape"}
    _weights = ("beta", "gamma")


class MLCEmbeddingLayer(MLCLayer):
    """Looks integers up in a table."""

    _kind = "Embedding"
    _takes_integers = True
    _descriptor_class = descriptors.MLCEmbeddingDescriptor
    _factories: ClassVar = {"layerWithDescriptor_weights_": {}}
    _properties: ClassVar[Properties] = same("weights")
    _weights = ("weights",)


_GATES = ["gate0_", "gate1_", "gate2_", "gate3_"]
_ACTIVATION_OPTIONS = ("type", "a", "b")


def _activation_at(options: Options, prefix: str) -> descriptors.MLCActivationDescriptor:
    chosen = {name: options[prefix + name] for name in _ACTIVATION_OPTIONS}
    return descriptors.MLCActivationDescriptor._of(chosen)


class MLCLSTMLayer(MLCLayer):
    """Sources: [batch, steps, inputs]; perhaps the first state and cell; perhaps the lengths."""

    _kind = "LSTM"
    _descriptor_class = descriptors.MLCLSTMDescriptor
    _factories: ClassVar = {
        "layerWithDescriptor_inputWeights_hiddenWeights_"
        "{biases_,peepholeWeights_biases_[gateActivations_outputResultActivation_]}": {}
    }
    _properties: ClassVar[Properties] = {
        "inputWeights": "input_weights",
        "hiddenWeights": "hidden_weights",
        "peepholeWeights": "peephole_weights",
        "biases": "biases",
        "gateActivations": lambda options: [_activation_at(options, gate) for gate in _GATES],
        "outputResultActivation": lambda options: _activation_at(options, "output_"),
    }
    _weight_lists = ("inputWeights", "hiddenWeights", "peepholeWeights", "biases")
    _switches: ClassVar = {"biases": "usesBiases"}

    @staticmethod
    def _prepare(options: Options) -> None:
        if not options["batchFirst"]:
            raise ValueError("an LSTM takes its sequences only batch first")
        if "gateActivations" not in options:
            return
        kind = descriptors.MLCActivationDescriptor
        gates = expect_each(options.pop("gateActivations"), kind, "gateActivations")
        output = expect(options.pop("outputResultActivation"), kind, "outputResultActivation")
        if len(gates) != len(_GATES):
            raise ValueError(f"gateActivations needs {len(_GATES)} entries, got {len(gates)}")
        for prefix, chosen in zip([*_GATES, "output_"], [*gates, output], strict=True):
            options.update({prefix + name: chosen._options[name] for name in _ACTIVATION_OPTIONS})


class MLCMultiheadAttentionLayer(MLCLayer):
    """Sources: queries, keys and values; perhaps a mask of keys; perhaps a mask of scores."""

    _kind = "MultiheadAttention"
    _descriptor_class = descriptors.MLCMultiheadAttentionDescriptor
    _factories: ClassVar = {"layerWithDescriptor_weights_biases_attentionBiases_": {}}
    _properties: ClassVar[Properties] = same("weights", "biases") | {
        "attentionBiases": "attention_biases"
    }
    _weight_lists = ("weights", "biases", "attentionBiases")
    _switches: ClassVar = {"biases": "hasBiases", "attention_biases": "hasAttentionBiases"}


def _loss(name: str, arguments: str = "") -> dict[str, dict[str, Any]]:
    selector = f"{name[0].lower()}{name[1:]}LossWithReductionType_{arguments}{{weight_,weights_}}"
    return {selector: {"type": _LOSS[name]}}


class MLCLossLayer(MLCLayer):
    """Sources: predictions, and labels with as many elements."""

    _kind = "Loss"
    _descriptor_class: ClassVar[type[descriptors.LayerDescriptor]] = descriptors.MLCLossDescriptor
    _factories: ClassVar = {
        "layerWithDescriptor_[weights_]": {},
        **_loss("MeanAbsoluteError"),
        **_loss("MeanSquaredError"),
        **_loss("SoftmaxCrossEntropy", "labelSmoothing_classCount_"),
        **_loss("CategoricalCrossEntropy", "labelSmoothing_classCount_"),
        **_loss("SigmoidCrossEntropy", "labelSmoothing_"),
        **_loss("Hinge"),
        **_loss("Huber", "delta_"),
        **_loss("CosineDistance"),
        **_loss("Log", "epsilon_"),
    }
    _aliases: ClassVar = {
        "reductionType": "reduction",
        "labelSmoothing": "label_smoothing",
        "classCount": "classes",
    }
    _properties: ClassVar[Properties] = {"weights": lambda options: options.get("weights")}


class MLCYOLOLossLayer(MLCLossLayer):
    """The loss of a single-shot detector, on [batch, anchors * (5 + classes), height, width]."""

    _kind = "YOLOLoss"
    _descriptor_class = descriptors.MLCYOLOLossDescriptor
    _factories: ClassVar = {"layerWithDescriptor_": {}}
    _properties: ClassVar[Properties] = dict.fromkeys(
        ["descriptor", "yoloLossDescriptor"], lambda options: options["descriptor"].copy()
    )
