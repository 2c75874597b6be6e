"""What all layers share."""

from __future__ import annotations

import weakref
from typing import Any, ClassVar

from MLCompute import _native
from MLCompute._constants import CASES
from MLCompute._descriptors import LayerDescriptor
from MLCompute._devices import MLCDevice
from MLCompute._options import Configured, Options
from MLCompute._selectors import expect, method, warn
from MLCompute._tensors import DTYPE_NAMES, MLCTensor, MLCTensorParameter


def _wrapped(value: Any) -> Any:
    if isinstance(value, list):
        return [_wrapped(item) for item in value]
    return MLCTensor._of(value) if isinstance(value, _native.Tensor) else value


class MLCLayer(Configured):
    """A step of a graph. A layer that stands in a graph twice shares its weights."""

    # The engine's name for the layer.
    _kind: ClassVar[str]
    _descriptor_class: ClassVar[type[LayerDescriptor] | None] = None
    # The properties that are trained tensors, or lists of them.
    _weights: ClassVar[tuple[str, ...]] = ()
    _weight_lists: ClassVar[tuple[str, ...]] = ()
    # For a list of tensors, the flag of the descriptor that says whether there is one.
    _switches: ClassVar[dict[str, str]] = {}
    _takes_integers: ClassVar[bool] = False

    _classes: ClassVar[dict[str, type[MLCLayer]]] = {}
    _by_id: ClassVar[weakref.WeakValueDictionary[int, MLCLayer]] = weakref.WeakValueDictionary()
    _native: Any

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        if "_kind" not in vars(cls):
            return
        cls._classes[cls._kind] = cls
        if cls._descriptor_class is not None and not hasattr(cls, "descriptor"):
            cls._add_property("descriptor", "descriptor")
        for name in cls._weights + cls._weight_lists:
            cls._add_parameters(name, "Parameter" if name in cls._weights else "Parameters")

    @classmethod
    def _add_parameters(cls, name: str, suffix: str) -> None:
        option = str(cls._properties[name])

        def parameters(options: Options) -> Any:
            tensors = options[option]
            if isinstance(tensors, list):
                return [MLCTensorParameter._make(tensor) for tensor in tensors] or None
            return tensors and MLCTensorParameter._make(tensors)

        cls._add_property(name + suffix, parameters)

    @classmethod
    def _make(cls, **arguments: Any) -> MLCLayer:
        descriptor = None
        if cls._descriptor_class is not None and "descriptor" in arguments:
            given = expect(arguments.pop("descriptor"), cls._descriptor_class, "descriptor")
            descriptor = given.copy()
        options = cls._options_from(arguments, descriptor._options if descriptor else {})
        for option, flag in cls._switches.items():
            if options.get(option) and not options[flag]:
                warn(f"{cls.__name__} ignores its {option}, since {flag} is false")
                del options[option]
        return cls._of(_native.Layer.make(cls._kind, options), descriptor)

    @classmethod
    def _of(cls, native: Any, descriptor: LayerDescriptor | None = None) -> MLCLayer:
        """The one object that stands for a native layer."""
        layer = cls._by_id.get(native.id())
        if layer is not None:
            return layer
        layer = object.__new__(cls._classes[native.kind()])
        options = native.options()
        if descriptor is None and layer._descriptor_class is not None:
            flags = {flag: bool(options[option]) for option, flag in layer._switches.items()}
            descriptor = layer._descriptor_class._of(options | flags)
        layer._native = native
        layer._options = {name: _wrapped(value) for name, value in options.items()}
        layer._options["descriptor"] = descriptor
        return cls._by_id.setdefault(native.id(), layer)

    def _tensors(self) -> list[MLCTensor]:
        lists = (value if isinstance(value, list) else [value] for value in self._options.values())
        return [item for items in lists for item in items if isinstance(item, MLCTensor)]

    @classmethod
    def supportsDataType_onDevice_(cls, dataType: int, device: MLCDevice) -> bool:
        name = DTYPE_NAMES.get(dataType)
        if name is None or not isinstance(device, MLCDevice):
            return False
        return cls._takes_integers or name.startswith("float")

    def layerID(self) -> int:
        return int(self._native.id())

    def label(self) -> str:
        return str(self._native.label())

    @method("setLabel_", None)
    def _set_label(self, label: str) -> None:
        self._native.set_label(expect(label, str, "the label"))

    def isDebuggingEnabled(self) -> bool:
        return bool(self._native.is_debugged())

    def setIsDebuggingEnabled_(self, isEnabled: bool) -> None:
        self._native.set_debugged(bool(isEnabled))

    def deviceType(self) -> int:
        """Any, until a graph is compiled with the layer."""
        number = self._native.device()
        if number is None:
            return CASES["MLCDeviceType"]["Any"]
        return MLCDevice._numbered(number).actualDeviceType()

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.label()!r} ({self.layerID()})>"
