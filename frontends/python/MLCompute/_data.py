"""Bytes on their way into and out of tensors."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, ClassVar

from MLCompute import _native
from MLCompute._selectors import Object, integer


class NSData(bytes):
    """A copy of a tensor's bytes."""

    def length(self) -> int:
        return len(self)

    def bytes(self) -> memoryview:
        return memoryview(self)


class _Loan:
    """A caller's memory. As the pointer that `MLCTensorData.bytes` gives, it has no length."""

    _deallocator: Callable[[object, int], object] | None = None

    def __init__(self, buffer: Any, length: int, is_immutable: bool) -> None:
        view = memoryview(buffer)
        if not view.c_contiguous:
            raise ValueError("the buffer must be contiguous and row-major")
        if not 0 <= integer(length, "length") <= view.nbytes:
            raise ValueError(f"the length is {length}, and the buffer has {view.nbytes} bytes")
        view = view.cast("B")[:length]
        self._buffer = buffer
        self._view = view.toreadonly() if is_immutable else view

    def as_buffer(self, length: int) -> memoryview:
        if not 0 <= length <= len(self._view):
            raise ValueError(f"cannot read {length} bytes of data that has {len(self._view)}")
        return self._view[:length]

    def __del__(self) -> None:
        if self._deallocator is not None:
            length = len(self._view)
            del self._view  # Lets the deallocator close the buffer.
            self._deallocator(self._buffer, length)


class MLCTensorData(Object):
    """Borrows any contiguous buffer, and keeps it alive."""

    _factories: ClassVar = {
        "dataWithBytesNoCopy_length_[deallocator_]": {},
        "dataWithImmutableBytesNoCopy_length_": {},
    }
    _loan: _Loan
    _native: Any

    @classmethod
    def _make(
        cls,
        length: int,
        bytesNoCopy: object = None,
        immutableBytesNoCopy: object = None,
        deallocator: Callable[[object, int], object] | None = None,
    ) -> MLCTensorData:
        if deallocator is not None and not callable(deallocator):
            raise TypeError("the deallocator must be callable")
        is_immutable = bytesNoCopy is None
        data = object.__new__(cls)
        data._loan = _Loan(
            immutableBytesNoCopy if is_immutable else bytesNoCopy, length, is_immutable
        )
        data._loan._deallocator = deallocator
        data._native = _native.Data.borrow(data._loan._view, data._loan, None)
        return data

    def length(self) -> int:
        return len(self._loan._view)

    def bytes(self) -> _Loan:
        """A pointer, which is read with `as_buffer(length)`."""
        return self._loan
