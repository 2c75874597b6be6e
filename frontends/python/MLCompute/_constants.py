"""The enumerations. The engine's own have the same numbers."""

from collections.abc import Callable
from typing import Any, NewType

# A case has the number after that of the one before, unless it gives its own.
_DESCRIBED = {
    "MLCActivationType": """None ReLU Linear Sigmoid HardSigmoid Tanh Absolute SoftPlus SoftSign ELU
        ReLUN LogSigmoid SELU CELU HardShrink SoftShrink TanhShrink Threshold GELU HardSwish
        Clamp""",
    "MLCArithmeticOperation": """Add Subtract Multiply Divide Floor Round Ceil Sqrt Rsqrt Sin Cos
        Tan Asin Acos Atan Sinh Cosh Tanh Asinh Acosh Atanh Pow Exp Exp2 Log Log2 MultiplyNoNaN
        DivideNoNaN Min Max""",
    "MLCComparisonOperation": """Equal NotEqual Less Greater LessOrEqual GreaterOrEqual LogicalAND
        LogicalOR LogicalNOT LogicalNAND LogicalNOR LogicalXOR""",
    "MLCConvolutionType": "Standard Transposed Depthwise",
    "MLCGradientClippingType": "ByValue ByNorm ByGlobalNorm",
    "MLCLSTMResultMode": "Output OutputAndStates",
    "MLCLossType": """MeanAbsoluteError MeanSquaredError SoftmaxCrossEntropy SigmoidCrossEntropy
        CategoricalCrossEntropy Hinge Huber CosineDistance Log""",
    "MLCPaddingPolicy": "Same Valid UsePaddingSize",
    "MLCPaddingType": "Zero Reflect Symmetric Constant",
    "MLCPoolingType": "Max=1 Average L2Norm",
    "MLCReductionType": "None Sum Mean Max Min ArgMax ArgMin L1Norm Any All",
    "MLCSampleMode": "Nearest Linear",
    "MLCSoftmaxOperation": "Softmax LogSoftmax",
}
_UNDESCRIBED = {
    "MLCDataType": "Invalid Float32 Float16=3 Boolean Int64 Int32=7 Int8 UInt8",
    "MLCDeviceType": "CPU GPU Any ANE",
    "MLCExecutionOptions": """None SkipWritingInputDataToDevice Synchronous Profiling=4
        ForwardForInference=8 PerLayerProfiling=16""",
    "MLCGraphCompilationOptions": """None DebugLayers DisableLayerFusion LinkGraphs=4
        ComputeAllGradients=8""",
    "MLCRandomInitializerType": "Invalid Uniform GlorotUniform Xavier",
    "MLCRegularizationType": "None L1 L2",
}


def _numbered(listing: str) -> dict[str, int]:
    numbers = {}
    number = -1
    for word in listing.split():
        case, _, given = word.partition("=")
        number = numbers[case] = int(given) if given else number + 1
    return numbers


def _describer(enumeration: str) -> Callable[[int], str]:
    names = {number: case for case, number in CASES[enumeration].items()}

    def describe(value: int, /) -> str:
        """The name of the case."""
        return names.get(value, f"Unknown ({value})")

    describe.__name__ = describe.__qualname__ = f"{enumeration}DebugDescription"
    describe.__module__ = "MLCompute"
    return describe


def _exported() -> dict[str, Any]:
    new_type: Any = NewType  # Type checkers take only literal names.
    names: dict[str, Any] = {}
    for enumeration, cases in CASES.items():
        names[enumeration] = new_type(enumeration, int)
        names.update({enumeration + case: number for case, number in cases.items()})
    return names | {f"{name}DebugDescription": _describer(name) for name in _DESCRIBED}


CASES = {name: _numbered(listing) for name, listing in (_DESCRIBED | _UNDESCRIBED).items()}
EXPORTED = _exported()
