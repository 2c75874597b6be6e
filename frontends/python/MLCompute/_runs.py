"""Starting a run, and reporting its end to the handler."""

import atexit
import threading
from collections.abc import Callable
from typing import Any

from MLCompute import _native
from MLCompute._constants import CASES
from MLCompute._data import MLCTensorData
from MLCompute._selectors import REFUSALS, expect_named, integer, warn
from MLCompute._tensors import MLCTensor

Handler = Callable[[MLCTensor | None, "NSError | None", float], object]

_exiting = threading.Event()


@atexit.register
def _finish_queued_runs() -> None:
    """Their handlers need the interpreter."""
    _exiting.set()
    _native.wait_for_runs()


class NSError(Exception):
    """Why a run failed."""

    def localizedDescription(self) -> str:
        return str(self)

    def domain(self) -> str:
        return "MLCompute"

    def code(self) -> int:
        return -1


def flags_in(mask: int, enumeration: str) -> set[str]:
    cases = CASES[enumeration]
    if integer(mask, "options") & ~sum(cases.values()):
        raise ValueError(f"{mask} is not a combination of {enumeration}")
    return {case for case, bit in cases.items() if mask & bit}


def native_data(data: object, name: str) -> dict[str, Any]:
    return {key: each._native for key, each in expect_named(data, MLCTensorData, name).items()}


class Run:
    """One call of an `execute` method. Its handler is called exactly once."""

    def __init__(self, completionHandler: Handler | None) -> None:
        self._handler = completionHandler
        self._is_queued = False
        self._is_complete = False
        self._raised: BaseException | None = None

    def submit(
        self,
        start: Callable[[Any], None],
        options: int,
        batchSize: int = 0,
        outputsData: object = None,
        reuses_inputs: bool = False,
    ) -> bool:
        """Calls `start` with the native options. Raises what a synchronous handler has raised."""
        if self._handler is not None and not callable(self._handler):
            warn("the completion handler must be callable, or None")
            return False
        reason = None
        try:
            flags = flags_in(options, "MLCExecutionOptions")
            self._is_queued = "Synchronous" not in flags
            if self._is_queued and _exiting.is_set():
                raise RuntimeError("no run can be queued while Python exits")
            native_options = _native.RunOptions.make(
                integer(batchSize, "batchSize"),
                native_data(outputsData, "outputsData"),
                reuses_inputs or "SkipWritingInputDataToDevice" in flags,
                "ForwardForInference" in flags,
                "PerLayerProfiling" in flags,
                self._is_queued,
                self._complete,
            )
            start(native_options)
        except REFUSALS as error:
            reason = str(error)
        if reason is not None:
            if not self._is_complete:
                self._call_handler(None, reason, 0.0)
            warn(reason)
        if self._raised is not None:
            raised, self._raised = self._raised, None
            raise raised
        return reason is None

    def _call_handler(self, result: Any, reason: str | None, seconds: float) -> None:
        if self._handler is not None:
            tensor = None if result is None else MLCTensor._of(result)
            self._handler(tensor, None if reason is None else NSError(reason), seconds)

    def _complete(self, result: Any, error: bytes | None, seconds: float) -> None:
        """What this raises in the background goes to `sys.unraisablehook`."""
        self._is_complete = True
        reason = None if error is None else error.decode(errors="replace")
        try:
            self._call_handler(result, reason, seconds)
        except BaseException as raised:
            if self._is_queued:
                raise
            self._raised = raised
        if self._is_queued and reason is not None:
            warn(reason)
