"""Tensors, their descriptors and their initializers."""

from __future__ import annotations

import math
import operator
import weakref
from collections.abc import Iterable, Sequence
from typing import Any, ClassVar

from MLCompute import _native
from MLCompute._constants import CASES
from MLCompute._data import MLCTensorData, NSData
from MLCompute._devices import MLCDevice
from MLCompute._selectors import Object, expect, expect_each, integer, integers, method

DTYPE_NAMES = {
    number: "bool" if case == "Boolean" else case.lower()
    for case, number in CASES["MLCDataType"].items()
    if case != "Invalid"
}
_DATA_TYPES = {name: number for number, name in DTYPE_NAMES.items()}
_FLOAT32 = _DATA_TYPES["float32"]


def _dtype_name(data_type: int) -> str:
    if data_type not in DTYPE_NAMES:
        raise ValueError(f"there is no data type {data_type!r}")
    return DTYPE_NAMES[data_type]


def plain(value: Any) -> Any:
    """`value` as the engine takes it: None, a Python number, a native tensor, or a list."""
    if isinstance(value, MLCTensor):
        return value._native
    if isinstance(value, list | tuple | range):
        return [plain(item) for item in value]
    return value.tolist() if hasattr(value, "tolist") else value


class MLCPlatform(Object):
    """Holds the seed of the random initializers."""

    _seed: ClassVar[int | None] = None

    @classmethod
    def setRNGSeedTo_(cls, seed: int) -> None:
        _native.set_seed(operator.index(seed) % 2**64)
        MLCPlatform._seed = seed

    @classmethod
    def getRNGseed(cls) -> int | None:
        return cls._seed


def _shape_from(
    shape: object = None,
    width: int = 1,
    height: int = 1,
    featureChannelCount: int = 1,
    batchSize: int = 1,
    inputFeatureChannelCount: int | None = None,
    outputFeatureChannelCount: int = 1,
    sequenceLength: int | None = None,
) -> list[int]:
    if inputFeatureChannelCount is not None:
        inputs, outputs = integers([inputFeatureChannelCount, outputFeatureChannelCount], "counts")
        featureChannelCount = max(inputs, 0) * outputs
    if sequenceLength is not None:
        shape = [batchSize, sequenceLength, featureChannelCount]
    elif shape is None:
        shape = [batchSize, featureChannelCount, height, width]
    return integers(shape, "the shape")


class MLCTensorDescriptor(Object):
    """A shape and a data type, and for sequences their lengths."""

    _factories: ClassVar = {
        "descriptorWithShape_[sequenceLengths_sortedSequences_]dataType_": {},
        "descriptorWithWidth_height_featureChannelCount_batchSize_[dataType_]": {},
        "convolutionWeightsDescriptorWith{Width_height_input,Input}FeatureChannelCount_"
        "outputFeatureChannelCount_dataType_": {},
        "convolutionBiasesDescriptorWithFeatureChannelCount_dataType_": {},
    }
    _native: Any

    @classmethod
    def _make(
        cls,
        dataType: int = _FLOAT32,
        sequenceLengths: Sequence[int] = (),
        sortedSequences: bool = False,
        **extents: Any,
    ) -> MLCTensorDescriptor:
        if missing := [key for key, value in extents.items() if value is None]:
            raise TypeError(f"{missing[0]} must not be None")
        lengths = integers(sequenceLengths, "sequenceLengths")
        if "shape" not in extents and "width" not in extents and "batchSize" in extents:
            extents.setdefault("sequenceLength", max(lengths, default=0))
        shape, dtype = _shape_from(**extents), _dtype_name(dataType)
        return cls._of(_native.Descriptor.make(shape, dtype, lengths, bool(sortedSequences)))

    @classmethod
    def _of(cls, native: Any) -> MLCTensorDescriptor:
        descriptor = object.__new__(cls)
        descriptor._native = native
        return descriptor

    @classmethod
    def maxTensorDimensions(cls) -> int:
        return int(_native.max_tensor_rank)

    def shape(self) -> list[int]:
        return list(self._native.shape())

    def dimensionCount(self) -> int:
        return len(self.shape())

    def dataType(self) -> int:
        """Invalid for a type that only a graph saved from C++ can have."""
        return _DATA_TYPES.get(self._native.dtype(), 0)

    def stride(self) -> list[int]:
        """In bytes."""
        shape = self.shape()
        return [self._native.itemsize() * math.prod(shape[i + 1 :]) for i in range(len(shape))]

    def tensorAllocationSizeInBytes(self) -> int:
        return self.stride()[0] * self.shape()[0]

    def sequenceLengths(self) -> list[int] | None:
        return self._native.lengths() or None

    def sortedSequences(self) -> bool:
        return bool(self._native.is_sorted())

    def batchSizePerSequenceStep(self) -> list[int] | None:
        """How many sequences are still running at each step."""
        lengths = self._native.lengths()
        steps = range(max(lengths, default=0))
        return [sum(length > step for length in lengths) for step in steps] or None

    def copy(self) -> MLCTensorDescriptor:
        return self._of(self._native)

    def _key(self) -> tuple[object, ...]:
        lengths = tuple(self._native.lengths())
        return tuple(self.shape()), self._native.dtype(), lengths, self.sortedSequences()

    def __eq__(self, other: object) -> bool:
        return isinstance(other, MLCTensorDescriptor) and self._key() == other._key()

    def __hash__(self) -> int:
        return hash(self._key())

    def __repr__(self) -> str:
        return f"<MLCTensorDescriptor {self._native.dtype()} {self.shape()}>"


class MLCTensorOptimizerDeviceData(Object):
    """Stands for a buffer of optimizer state on a device. The engine manages those itself."""

    def copy(self) -> MLCTensorOptimizerDeviceData:
        return object.__new__(MLCTensorOptimizerDeviceData)


class MLCTensor(Object):
    """An input, a weight or a layer's result. Reading one waits for the runs that are queued."""

    _factories: ClassVar = {
        "tensorWithDescriptor_[{data_,fillWithData_,randomInitializerType_}]": {},
        "tensorWithShape_[randomInitializerType_][dataType_]": {},
        "tensorWithShape_{data_,fillWithData_}dataType_": {},
        "tensorWithWidth_height_featureChannelCount_batchSize_"
        "[{data_[dataType_],fillWithData_dataType_,randomInitializerType_}]": {},
        "tensorWithSequenceLength_featureChannelCount_batchSize_"
        "[{data_,randomInitializerType_}]": {},
        "tensorWithSequenceLengths_sortedSequences_featureChannelCount_batchSize_"
        "{data_,randomInitializerType_}": {},
    }
    _by_id: ClassVar[weakref.WeakValueDictionary[int, MLCTensor]] = weakref.WeakValueDictionary()
    _native: Any
    _optimizer_data: list[MLCTensorData]
    # The graph that last ran with this result, and can compute it if the run did not store it.
    _maker: Any

    @classmethod
    def _make(cls, **arguments: Any) -> MLCTensor:
        contents = {
            k: arguments.pop(k)
            for k in ("data", "fillWithData", "randomInitializerType")
            if k in arguments
        }
        if "descriptor" in arguments:
            described = expect(arguments["descriptor"], MLCTensorDescriptor, "descriptor")._native
        else:
            described = MLCTensorDescriptor._make(**arguments)._native
        if "data" in contents:
            borrowed = expect(contents["data"], MLCTensorData, "data")._native
            return cls._of(_native.Tensor.borrowing(described, borrowed))
        if "fillWithData" in contents:
            return cls._of(_native.Tensor.filled(described, plain(contents["fillWithData"])))
        if "randomInitializerType" in contents:
            initializer = contents["randomInitializerType"]
            if initializer not in CASES["MLCRandomInitializerType"].values():
                raise ValueError(f"there is no initializer {initializer!r}")
            return cls._of(_native.Tensor.random(described, int(initializer)))
        return cls._of(_native.Tensor.placeholder(described))

    @classmethod
    def _of(cls, native: Any) -> MLCTensor:
        """The one object that stands for a native tensor."""
        tensor = cls._by_id.get(native.id())
        if tensor is not None:
            return tensor
        tensor = object.__new__(cls)
        tensor._native, tensor._optimizer_data = native, []
        return cls._by_id.setdefault(native.id(), tensor)

    def tensorID(self) -> int:
        return int(self._native.id())

    def descriptor(self) -> MLCTensorDescriptor:
        return MLCTensorDescriptor._of(self._native.descriptor())

    def label(self) -> str:
        return str(self._native.label())

    @method("setLabel_", None)
    def _set_label(self, label: str) -> None:
        self._native.set_label(expect(label, str, "the label"))

    def device(self) -> MLCDevice | None:
        number = self._native.device()
        return None if number is None else MLCDevice._numbered(number)

    @method("data", None)
    def _data(self) -> NSData | None:
        """The present value, or None for a placeholder. A result has its last run's batch size."""
        value = self._native.value()
        return None if value is None else NSData(value)

    @method("hasValidNumerics", False)
    def _has_valid_numerics(self) -> bool:
        return bool(self._native.is_finite())

    @method("copy", None)
    def _copy(self) -> MLCTensor:
        return self._of(self._native.clone())

    @method("synchronizeData", False)
    def _synchronize_data(self) -> bool:
        """Writes the value to the data that the tensor was made with, if that is writable."""
        self._native.synchronize()
        return True

    @method("copyDataFromDeviceMemoryToBytes_length_synchronizeWithDevice_", False)
    def _copy_data(self, buffer: object, length: int, synchronizeWithDevice: bool) -> bool:
        self._native.read(MLCTensorData._make(length, buffer)._native)
        return True

    @method("bindAndWriteData_toDevice_", False)
    def _bind_data(self, data: MLCTensorData, toDevice: MLCDevice) -> bool:
        expect(toDevice, MLCDevice, "the device")
        self._native.bind(expect(data, MLCTensorData, "data")._native)
        return True

    @method("bindOptimizerData_deviceData_", False)
    def _bind_optimizer_data(
        self, data: Iterable[MLCTensorData], deviceData: object = None
    ) -> bool:
        """Copies the state now. That of a float16 tensor may be float16 or float32."""
        buffers = expect_each(data, MLCTensorData, "the optimizer data")
        expect_each(deviceData or [], MLCTensorOptimizerDeviceData, "deviceData")
        described = self._native.descriptor()
        wide_size = 4 * math.prod(described.shape())
        state = []  # Read-only, since `synchronizeOptimizerData` is what writes to them.
        for each in buffers:
            is_wide = described.itemsize() < 4 and each.length() >= wide_size
            view = each._loan._view.toreadonly()
            state.append(_native.Data.borrow(view, view, "float32" if is_wide else None))
        self._native.bind_optimizer_state(state)
        self._optimizer_data = buffers
        return True

    @method("synchronizeOptimizerData", False)
    def _synchronize_optimizer_data(self) -> bool:
        """Writes the state to the buffers of `optimizerData`, or to new ones if need be."""
        buffers = []
        for i, state in enumerate(self._native.optimizer_state()):
            known = self._optimizer_data[i] if i < len(self._optimizer_data) else None
            if known is None or known._loan._view.readonly or known.length() < len(state):
                known = MLCTensorData._make(len(state), bytearray(len(state)))
            known._loan._view[: len(state)] = state
            buffers.append(known)
        self._optimizer_data = buffers
        return True

    def optimizerData(self) -> list[MLCTensorData]:
        """The optimizer's present state. To change it, bind other data."""
        self.synchronizeOptimizerData()
        return list(self._optimizer_data)

    def optimizerDeviceData(self) -> list[MLCTensorOptimizerDeviceData]:
        return [object.__new__(MLCTensorOptimizerDeviceData) for _ in self.optimizerData()]

    @method("tensorByQuantizingToType_scale_bias_[axis_]", None)
    def _quantized(self, target: int, scale: Any, bias: Any, axis: int = 0) -> MLCTensor:
        return self._of(self._native.quantized(_dtype_name(target), *_mapping(scale, bias, axis)))

    @method("tensorByDequantizingToType_scale_bias_[axis_]", None)
    def _dequantized(self, target: int, scale: Any, bias: Any, axis: int = 0) -> MLCTensor:
        if target != _FLOAT32:
            raise ValueError(f"dequantizing gives only float32, not {_dtype_name(target)}")
        return self._of(self._native.dequantized(*_mapping(scale, bias, axis)))

    def __repr__(self) -> str:
        described = self._native.descriptor()
        return f"<MLCTensor {self.label()!r} {described.dtype()} {described.shape()}>"


def _mapping(scale: object, bias: object, axis: int) -> tuple[Any, Any, int]:
    """The scale and the zero point of a quantization as native tensors, and its axis."""
    if not isinstance(scale, MLCTensor):
        scale = MLCTensor._make(shape=[1], fillWithData=scale)
    if not isinstance(bias, MLCTensor):
        zero_point = integer(bias, "bias")
        bias = MLCTensor._make(shape=[1], fillWithData=zero_point, dataType=_DATA_TYPES["int64"])
    return scale._native, bias._native, integer(axis, "axis", 32)


class MLCTensorParameter(Object):
    """A tensor that training may change."""

    _factories: ClassVar = {"parameterWithTensor_[optimizerData_]": {}}
    _tensor: MLCTensor

    @classmethod
    def _make(cls, tensor: MLCTensor, optimizerData: Any = None) -> MLCTensorParameter:
        parameter = object.__new__(cls)
        parameter._tensor = expect(tensor, MLCTensor, "tensor")
        if optimizerData is not None:
            tensor._bind_optimizer_data(optimizerData)
        return parameter

    def tensor(self) -> MLCTensor:
        return self._tensor

    def optimizerData(self) -> list[MLCTensorData]:
        return self._tensor.optimizerData()

    def isUpdatable(self) -> bool:
        return bool(self._tensor._native.is_updatable())

    def setIsUpdatable_(self, isUpdatable: bool) -> None:
        self._tensor._native.set_updatable(bool(isUpdatable))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, MLCTensorParameter) and self._tensor is other._tensor

    def __hash__(self) -> int:
        return hash(self._tensor)
