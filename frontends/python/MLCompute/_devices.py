"""Devices."""

from __future__ import annotations

from collections.abc import Sequence
from typing import ClassVar

from MLCompute import _native
from MLCompute._constants import CASES
from MLCompute._selectors import Object, integers

_DEVICE = CASES["MLCDeviceType"]


class MLCDevice(Object):
    """The CPU or a GPU. A factory gives None for a device that the machine lacks."""

    _factories: ClassVar = {
        "cpuDevice": {"type": _DEVICE["CPU"]},
        "gpuDevice": {"type": _DEVICE["GPU"]},
        "aneDevice": {"type": _DEVICE["ANE"]},
        "deviceWithType_[selectsMultipleComputeDevices_]": {},
        "deviceWithGPUDevices_": {"type": _DEVICE["GPU"]},
    }
    _type: int
    _number: int  # Of the GPU, or -1 for the CPU.

    @classmethod
    def _make(
        cls,
        type: int,
        selectsMultipleComputeDevices: bool = False,
        GPUDevices: Sequence[int] = (0,),
    ) -> MLCDevice | None:
        if type not in _DEVICE.values():
            raise ValueError(f"there is no device type {type!r}")
        gpus = [] if type == _DEVICE["CPU"] else range(_native.gpu_count())
        usable = [number for number in integers(GPUDevices, "GPUDevices") if number in gpus]
        if type == _DEVICE["ANE"] or (type == _DEVICE["GPU"] and not usable):
            return None
        return cls._numbered(usable[0] if usable else -1, type)

    @classmethod
    def _numbered(cls, number: int, requested: int | None = None) -> MLCDevice:
        device = object.__new__(cls)
        device._number = number
        device._type = device.actualDeviceType() if requested is None else requested
        return device

    @classmethod
    def new(cls) -> MLCDevice:
        """The CPU, as is `MLCDevice()`."""
        return cls._numbered(-1)

    alloc = new

    def init(self) -> MLCDevice:
        return self

    def copy(self) -> MLCDevice:
        return self._numbered(self._number, self._type)

    def type(self) -> int:
        return self._type

    def actualDeviceType(self) -> int:
        return _DEVICE["CPU" if self._number < 0 else "GPU"]

    def gpuDevices(self) -> list[int]:
        """The numbers of the GPUs in use."""
        return [] if self._number < 0 else [self._number]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, MLCDevice) and self._number == other._number

    def __hash__(self) -> int:
        return self._number
