"""Treadle: an array and neural-network engine that runs MLX programs.

Arrays and ops are in `treadle.core`, layers in `treadle.nn`, and optimizers in
`treadle.optimizers`. This module says how the engine runs on this machine, and profiles it.
"""

from treadle import _short_repr  # noqa: F401
from treadle.core import _profile, _runtime

__all__ = [
    "instruction_set",
    "processor_name",
    "profile",
    "set_thread_count",
    "supported_instruction_sets",
    "thread_count",
    "version",
]

instruction_set = _runtime.instruction_set
processor_name = _runtime.processor_name
profile = _profile.profile
set_thread_count = _runtime.set_thread_count
supported_instruction_sets = _runtime.supported_instruction_sets
thread_count = _runtime.thread_count
version = _runtime.version

__version__ = version()
