"""The descriptors of layers."""

import array
from typing import Any, ClassVar

from MLCompute import _native
from MLCompute._constants import CASES
from MLCompute._data import NSData
from MLCompute._options import Descriptor, Options, Properties, as_flag, same
from MLCompute._selectors import integer, method
from MLCompute._tensors import plain

_CONVOLUTION, _POOLING = CASES["MLCConvolutionType"], CASES["MLCPoolingType"]
_CHANNELS = "inputFeatureChannelCount_outputFeatureChannelCount_"
_PADDING = "paddingPolicy_paddingSizes_"
_GENERAL = f"{_CHANNELS}groupCount_strides_dilationRates_{_PADDING}"
_CONVOLUTIONS = (
    f"With{{KernelWidth_kernelHeight_{_CHANNELS},KernelSizes_{_CHANNELS}strides_{_PADDING},"
    f"KernelSizes_{_GENERAL}}}"
)
_POOLS = f"PoolingDescriptorWithKernelSizes_strides_[dilationRates_]{_PADDING}"
_WINDOW: Properties = {
    "kernelSizes": "size",
    "kernelHeight": ("size", 0),
    "kernelWidth": ("size", 1),
    "strides": "stride",
    "strideInY": ("stride", 0),
    "strideInX": ("stride", 1),
    "dilationRates": "dilation",
    "dilationRateInY": ("dilation", 0),
    "dilationRateInX": ("dilation", 1),
    "paddingPolicy": "policy",
    "paddingSizes": "padding",
    "paddingSizeInY": ("padding", 0),
    "paddingSizeInX": ("padding", 1),
}


class LayerDescriptor(Descriptor):
    _kind: ClassVar[str]

    @classmethod
    def _checked(cls, options: Options) -> Options:
        return dict(_native.layer_settings(cls._kind, options))


class MLCActivationDescriptor(LayerDescriptor):
    """A function, and up to three numbers for it."""

    _kind = "Activation"
    _factories: ClassVar = {"descriptorWithType_[a_[b_[c_]]]": {}}
    _properties: ClassVar[Properties] = {"activationType": "type"} | same("a", "b", "c")
    _defaults: ClassVar = {"c": 1.0}


class MLCConvolutionDescriptor(LayerDescriptor):
    """The geometry of a convolution, or the sizes of a fully connected layer."""

    _kind = "Convolution"
    _factories: ClassVar = {
        f"descriptor{_CONVOLUTIONS}": {},
        f"descriptorWithType_kernelSizes_{_GENERAL}": {},
        f"convolutionTransposeDescriptor{_CONVOLUTIONS}": {"type": _CONVOLUTION["Transposed"]},
        "depthwiseConvolutionDescriptorWith"
        "{KernelWidth_kernelHeight_inputFeatureChannelCount_channelMultiplier_,"
        f"KernelSizes_inputFeatureChannelCount_channelMultiplier_strides_[dilationRates_]{_PADDING}"
        "}": {"type": _CONVOLUTION["Depthwise"]},
    }
    _properties: ClassVar[Properties] = _WINDOW | {
        "convolutionType": "type",
        "inputFeatureChannelCount": "inputs",
        "outputFeatureChannelCount": "outputs",
        "groupCount": "groups",
        "channelMultiplier": lambda options: options["outputs"] // options["inputs"],
        "isConvolutionTranspose": lambda options: options["type"] == _CONVOLUTION["Transposed"],
        "usesDepthwiseConvolution": lambda options: options["type"] == _CONVOLUTION["Depthwise"],
    }

    @staticmethod
    def _prepare(options: Options) -> None:
        if "channelMultiplier" in options:
            inputs = integer(options["inputs"], "inputFeatureChannelCount")
            options["outputs"] = inputs * integer(options["channelMultiplier"], "channelMultiplier")


class MLCPoolingDescriptor(LayerDescriptor):
    """The kind and the geometry of a pooling window."""

    _kind = "Pooling"
    _factories: ClassVar = {
        "poolingDescriptorWithType_kernelSize_stride_": {},
        f"max{_POOLS}": {"type": _POOLING["Max"]},
        f"l2Norm{_POOLS}": {"type": _POOLING["L2Norm"]},
        f"average{_POOLS}countIncludesPadding_": {"type": _POOLING["Average"]},
    }
    _properties: ClassVar[Properties] = _WINDOW | {
        "poolingType": "type",
        "countIncludesPadding": "counts_padding",
    }

    @staticmethod
    def _prepare(options: Options) -> None:
        if "kernelSize" in options:
            options.update(size=[options["kernelSize"]], stride=[options["stride"]])


class MLCMatMulDescriptor(LayerDescriptor):
    """The alpha of a matmul, and which of its operands are transposed."""

    _kind = "MatMul"
    _factories: ClassVar = {"descriptor[WithAlpha_transposesX_transposesY_]": {}}
    _properties: ClassVar[Properties] = {
        "alpha": "alpha",
        "transposesX": "transposes_x",
        "transposesY": "transposes_y",
    }


class MLCEmbeddingDescriptor(LayerDescriptor):
    """The size of a table, and PyTorch's options for it."""

    _kind = "Embedding"
    _factories: ClassVar = {
        "descriptorWithEmbeddingCount_embeddingDimension_"
        "[paddingIndex_maximumNorm_pNorm_scalesGradientByFrequency_]": {}
    }
    _properties: ClassVar[Properties] = {
        "embeddingCount": "count",
        "embeddingDimension": "dimension",
        "paddingIndex": "padding_index",
        "maximumNorm": "max_norm",
        "pNorm": "p",
        "scalesGradientByFrequency": "scales_by_frequency",
    }


class MLCLSTMDescriptor(LayerDescriptor):
    """The sizes of a stack of LSTMs, and what it gives."""

    _kind = "LSTM"
    _factories: ClassVar = {
        "descriptorWithInputSize_hiddenSize_layerCount_[usesBiases_"
        "{[batchFirst_]isBidirectional_dropout_,"
        "batchFirst_isBidirectional_returnsSequences_dropout_[resultMode_]}]": {}
    }
    _properties: ClassVar[Properties] = {
        "inputSize": "inputs",
        "hiddenSize": "hidden",
        "layerCount": "layers",
        "usesBiases": lambda options: bool(options["usesBiases"]),
        "batchFirst": lambda options: bool(options["batchFirst"]),
        "isBidirectional": "is_bidirectional",
        "returnsSequences": "returns_sequences",
        "dropout": "dropout",
        "resultMode": lambda options: int(options["returns_states"]),
    }
    _defaults: ClassVar = {"usesBiases": True, "batchFirst": True}

    @staticmethod
    def _prepare(options: Options) -> None:
        as_flag(options, "resultMode", "returns_states")


class MLCMultiheadAttentionDescriptor(LayerDescriptor):
    """The sizes of an attention layer, and PyTorch's options for it."""

    _kind = "MultiheadAttention"
    _factories: ClassVar = {
        "descriptorWithModelDimension_{headCount_,keyDimension_valueDimension_headCount_dropout_"
        "hasBiases_hasAttentionBiases_addsZeroAttention_}": {}
    }
    _properties: ClassVar[Properties] = {
        "modelDimension": "dimension",
        "keyDimension": "key_dimension",
        "valueDimension": "value_dimension",
        "headCount": "heads",
        "dropout": "dropout",
        "hasBiases": lambda options: bool(options["hasBiases"]),
        "hasAttentionBiases": lambda options: bool(options["hasAttentionBiases"]),
        "addsZeroAttention": "adds_zero_attention",
    }
    _defaults: ClassVar = {"hasBiases": True, "hasAttentionBiases": False}


class MLCLossDescriptor(LayerDescriptor):
    """The kind of a loss, its reduction and its numbers."""

    _kind = "Loss"
    _factories: ClassVar = {
        "descriptorWithType_reductionType_[weight_[labelSmoothing_classCount_[epsilon_delta_]]]": {}
    }
    _properties: ClassVar[Properties] = same("weight", "epsilon", "delta") | {
        "lossType": "type",
        "reductionType": "reduction",
        "labelSmoothing": "label_smoothing",
        "classCount": "classes",
    }


_YOLO_SETTINGS = {
    "scaleSpatialPositionLoss": "position_scale",
    "scaleSpatialSizeLoss": "size_scale",
    "scaleObjectConfidenceLoss": "object_scale",
    "scaleNoObjectConfidenceLoss": "no_object_scale",
    "scaleClassLoss": "class_scale",
    "minimumIOUForObjectPresence": "presence_overlap",
    "maximumIOUForObjectAbsence": "absence_overlap",
    "shouldRescore": "rescores",
}


class MLCYOLOLossDescriptor(LayerDescriptor):
    """The anchors and the scales of a detector's loss. A layer keeps a copy of them."""

    _kind = "YOLOLoss"
    _factories: ClassVar = {"descriptorWithAnchorBoxes_anchorBoxCount_": {}}
    _properties: ClassVar[Properties] = {
        **_YOLO_SETTINGS,
        "anchorBoxes": lambda options: NSData(array.array("f", options["anchors"])),
        "anchorBoxCount": lambda options: len(options["anchors"]) // 2,
    }

    @classmethod
    def _make(cls, **arguments: Any) -> "MLCYOLOLossDescriptor":
        given = memoryview(arguments["anchorBoxes"]).tobytes()
        count = integer(arguments["anchorBoxCount"], "anchorBoxCount")
        if not 0 < 8 * count <= len(given):
            raise ValueError(f"{len(given)} bytes do not hold {count} anchors of two float32 each")
        return cls._of({"anchors": array.array("f", given[: 8 * count]).tolist()})


def _add_yolo_setter(name: str, option: str) -> None:
    def change(self: MLCYOLOLossDescriptor, value: object) -> None:
        if value is None:
            raise TypeError(f"{name} must not be None")
        self._options = self._checked(self._options | {option: plain(value)})

    setter: Any = method(f"set{name[0].upper()}{name[1:]}_", None)(change)
    setter.__set_name__(MLCYOLOLossDescriptor, f"_set_{option}")


for _name, _option in _YOLO_SETTINGS.items():
    _add_yolo_setter(_name, _option)
