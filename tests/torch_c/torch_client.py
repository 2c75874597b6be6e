"""Calls libtreadle_torch through ctypes, with the signatures of its table.

`at.dim(t)` calls `at_dim`, and likewise `ato`, `ati`, `atm` and `atc`. `atg.add1(t, 2.5)` takes a
row's destinations and inputs as Python values, and returns its results. An error raises `Failure`.
"""

import ctypes as ct
import functools
import os
import re
from pathlib import Path

import numpy as np
import torch_table

ROOT = Path(__file__).resolve().parents[2]
BUILT = ROOT / "build/dev/frontends/torch_c/libtreadle_torch.so"
LIBRARY = Path(os.environ.get("TREADLE_TEST_LIBTORCH") or BUILT)
DTYPES = ["uint8", "int8", "int16", "int32", "int64", "float16", "float32", "float64"]
DTYPES += ["complex32", "complex64", "complex128", "bool", "qint8", "quint8", "qint32", "bfloat16"]
NUMBERS = {"void": None, "int": ct.c_int, "int64_t": ct.c_int64, "double": ct.c_double}
ROWS = {row.symbol: row for row in torch_table.rows() if row.symbol}
PROTOTYPES = {prototype.symbol: prototype for prototype in torch_table.prototypes()}

library = ct.CDLL(str(LIBRARY))
library.treadle_torch_last_error.restype = ct.c_char_p
free = ct.CDLL(None).free
free.argtypes = [ct.c_void_p]


class Failure(Exception):
    pass


class Handle:
    def __init__(self, pointer, kind):
        self._as_parameter_ = ct.c_void_p(pointer)
        self._free = raw(FREES[kind])

    def __del__(self):
        self._free(self._as_parameter_)


class Tensor(Handle):
    def __init__(self, pointer):
        super().__init__(pointer, "tensor")

    @property
    def shape(self):
        sizes = (ct.c_int * at.dim(self))()
        at.shape(self, sizes)
        return tuple(sizes)

    @property
    def dtype(self):
        return DTYPES[at.scalar_type(self)]

    def numpy(self):
        if self.dtype == "bfloat16":
            return atg.totype(self, "float32").numpy()
        values = np.empty(self.shape, self.dtype)
        at.copy_data(self, values.ctypes.data, values.size, values.itemsize)
        return values

    def tolist(self):
        return self.numpy().tolist()


FREES = {"tensor": "at_free", "scalar": "ats_free", "optimizer": "ato_free"}
FREES |= {"ivalue": "ati_free", "module": "atm_free"}


@functools.cache
def raw(symbol):
    """The C function itself. Everything but a number is a `void*`."""
    prototype, function = PROTOTYPES[symbol], getattr(library, symbol)
    listed = re.sub(r"\w+ \(\*\w+\)\(.*\)", "void* callback", prototype.parameters)
    types = [part.split()[0] for part in listed.split(", ") if part != "void"]
    function.argtypes = [NUMBERS.get(name, ct.c_void_p) for name in types]
    function.restype = NUMBERS.get(prototype.result, ct.c_void_p)
    return function


def call(symbol, *arguments):
    result = raw(symbol)(*(a.encode() if isinstance(a, str) else a for a in arguments))
    if error := library.treadle_torch_last_error():
        raise Failure(error.decode(errors="replace"))
    kind = PROTOTYPES[symbol].result
    if kind == "char*":
        text = ct.string_at(result).decode()
        free(result)
        return text
    if kind in FREES:
        return Tensor(result) if kind == "tensor" else Handle(result, kind)
    return result


def handles(items):
    """A C array of handles, and its length."""
    pointers = [item and item._as_parameter_ for item in items]
    return (ct.c_void_p * len(items))(*pointers), len(items)


def integers(items, kind=ct.c_int64):
    return (kind * len(items))(*items), len(items)


def words(parameter, value):
    if parameter.is_list and parameter.type == "Tensor":
        return handles(value)
    if parameter.is_list:
        return integers([value] * parameter.length if isinstance(value, int) else value)
    if parameter.type == "Scalar":
        return [call("ats_int" if isinstance(value, int) else "ats_float", value)]
    if parameter.type == "ScalarType" and isinstance(value, str):
        return [DTYPES.index(value)]
    return [value]


def call_operator(symbol, *values):
    row = ROWS[symbol]
    parameters = row.outs + row.inputs
    assert len(values) == len(parameters), f"{symbol} takes {[p.name for p in parameters]}"
    arguments = [word for pair in zip(parameters, values) for word in words(*pair)]
    if row.returns_list:
        listed = ct.cast(call(symbol, *arguments), ct.POINTER(ct.c_void_p))
        results = []
        while pointer := listed[len(results)]:
            results.append(Tensor(pointer))
        free(listed)
        return results
    pointers = (ct.c_void_p * len(row.results))()
    call(symbol, pointers, *arguments)
    results = [Tensor(pointer) for pointer in pointers]
    return results[0] if len(results) == 1 else results


class Prefix:
    def __init__(self, prefix, caller=call):
        self.prefix, self.caller = prefix, caller

    def __getattr__(self, name):
        return functools.partial(self.caller, self.prefix + name)


at, atc, ati, atm, ato = map(Prefix, ["at_", "atc_", "ati_", "atm_", "ato_"])
atg = Prefix("atg_", call_operator)


def tensor(values, dtype=None, requires_grad=False):
    """From an array, or from lists, whose floats are float32."""
    if dtype == "bfloat16":
        return atg.set_requires_grad(atg.totype(tensor(values, "float32"), dtype), requires_grad)
    if dtype is None and not isinstance(values, np.ndarray) and np.asarray(values).dtype == float:
        dtype = "float32"
    data = np.array(values, dtype, order="C")
    code = DTYPES.index(data.dtype.name)
    made = at.tensor_of_data(data.ctypes.data, *integers(data.shape), data.itemsize, code)
    return atg.set_requires_grad(made, True) if requires_grad else made


def gradients(roots, inputs, keep_graph=True, create_graph=False):
    """`at_run_backward`, with None for an input that is not used."""
    pointers = (ct.c_void_p * len(inputs))()
    at.run_backward(*handles(roots), *handles(inputs), pointers, keep_graph, create_graph)
    return [t if at.defined(t) else None for t in map(Tensor, pointers)]


def peak_memory_of(action):
    """By the counter of the engine, which C reaches only through its C++ names."""
    reset_peak, peak, active = (
        library[f"_ZN7treadle{len(name)}{name}Ev"]
        for name in ("reset_peak_memory", "get_peak_memory", "get_active_memory")
    )
    peak.restype = active.restype = ct.c_size_t
    before = active()
    reset_peak()
    action()
    return peak() - before
