"""Calls libmlxc through ctypes, with the signatures of its table.

`c.add(x, y)` calls `mlx_add`. NumPy arrays, lists and dicts become handles, a pointer and its
length are one sequence, a missing stream is the GPU's, and result parameters are returned.
"""

import ctypes as ct
import os
import re
from pathlib import Path

import generate
import numpy as np

import treadle.core as mx

LIBDIR = Path(os.environ.get("TREADLE_TEST_LIBDIR") or Path(mx.__file__).parent / "lib")
LIBRARIES = {level: LIBDIR / f"mlxc-{level}/libmlxc.so" for level in generate.LEVELS}
LIBRARIES["0.7"] = LIBDIR / "libmlxc.so"
TABLES = {level: generate.functions(level) for level in LIBRARIES}
DTYPES = ["bool", "uint8", "uint16", "uint32", "uint64", "int8", "int16", "int32", "int64"]
DTYPES += ["float16", "float32", "float64", "bfloat16", "complex64"]
U8, I32, F16, F32, BF16 = map(DTYPES.index, ["uint8", "int32", "float16", "float32", "bfloat16"])
CPU, GPU = 0, 1


def structure(**fields):
    return type("Structure", (ct.Structure,), {"_fields_": list(fields.items())})


SCALARS = {
    "void": None,
    "bool": ct.c_bool,
    "int": ct.c_int,
    "float": ct.c_float,
    "double": ct.c_double,
    "size_t": ct.c_size_t,
    "uintptr_t": ct.c_size_t,
    "char*": ct.c_char_p,
    "float16_t": ct.c_uint16,
    "bfloat16_t": ct.c_uint16,
    "mlx_complex64_t": ct.c_float * 2,
    **{f"{name}_t": getattr(ct, f"c_{name}") for name in DTYPES[1:9]},
    **{f"mlx_{name}": ct.c_int for name in ["dtype", "device_type", "fft_norm", "compile_mode"]},
    "mlx_optional_int": structure(value=ct.c_int, has_value=ct.c_bool),
    "mlx_optional_dtype": structure(value=ct.c_int, has_value=ct.c_bool),
    "mlx_optional_float": structure(value=ct.c_float, has_value=ct.c_bool),
    "mlx_metal_device_info_t": structure(
        architecture=ct.c_char * 256,
        max_buffer_length=ct.c_size_t,
        max_recommended_working_set_size=ct.c_size_t,
        memory_size=ct.c_size_t,
    ),
    "mlx_io_vtable": structure(slots=ct.c_void_p * 9),
    "mlx_map_string_to_array_iterator": structure(ctx=ct.c_void_p, map_ctx=ct.c_void_p),
    "mlx_map_string_to_string_iterator": structure(ctx=ct.c_void_p, map_ctx=ct.c_void_p),
}
FUNCTION_TYPES = {"mlx_error_handler_func": "void (*)(const char*, void*)"}


def bare(type_):
    return FUNCTION_TYPES.get(type_, type_).replace("const ", "")


def ctype(type_):
    """A handle passes as the one pointer that it holds."""
    return SCALARS.get(bare(type_), ct.c_void_p)


def is_handle(type_):
    return type_.startswith("mlx_") and type_ not in SCALARS and not type_.endswith("*")


def needs(name):
    """Marks a check as one for the levels that have the function `mlx_NAME`."""

    def mark(check):
        check.needs = name
        return check

    return mark


class Failure(Exception):
    pass


class NotFound(Exception):
    pass


class Handle(ct.c_void_p):
    kind = ""


class Client:
    def __init__(self, level="0.7"):
        self.level, self.table = level, TABLES[level]
        self.library = ct.CDLL(str(LIBRARIES[level]))
        self.called, self.owned, self.kept, self.errors = set(), [], [], []
        self.set_error_handler(lambda text, _: self.errors.append(text.decode()), None, None)
        self.stream = self.default_gpu_stream_new()

    def close(self):
        while self.owned:
            self.free(self.owned[-1])
        self.set_error_handler(None, None, None)

    def free(self, handle):
        self.owned = [other for other in self.owned if other is not handle]
        name = f"{handle.kind}_free"
        if name in self.table:
            self.call(name, handle)
        else:  # The older levels cannot free a group.
            ct.CDLL(str(LIBRARIES["0.7"]))[name](handle)

    def has(self, name):
        return f"mlx_{name}" in self.table

    def is_since(self, level):
        return generate.LEVELS.index(self.level) >= generate.LEVELS.index(level)

    def own(self, kind, pointer=None):
        handle = Handle(pointer)
        handle.kind = kind
        self.owned.append(handle)
        return handle

    def array(self, values):
        values = np.asarray(values, np.float32 if isinstance(values, float) else None, order="C")
        return self.array_new_data(
            values.ctypes.data, values.shape, DTYPES.index(values.dtype.name)
        )

    def value(self, handle):
        """The contents of a result, as NumPy arrays, lists and strings."""
        if isinstance(handle, tuple):
            return [self.value(each) for each in handle]
        if not isinstance(handle, Handle):
            return handle
        if handle.kind == "mlx_string":
            return self.string_data(handle)
        if handle.kind.startswith("mlx_vector"):
            size = self.call(f"{handle.kind}_size", handle)
            return [self.value(self.call(f"{handle.kind}_get", handle, i)) for i in range(size)]
        if handle.kind != "mlx_array":
            return handle
        if self.array_dtype(handle) == BF16:
            handle = self.astype(handle, F32)
        dtype = DTYPES[self.array_dtype(handle)]
        shape = (ct.c_int * self.array_ndim(handle)).from_address(self.array_shape(handle))
        data = ct.string_at(self.call(f"mlx_array_data_{dtype}", handle), self.array_nbytes(handle))
        return np.frombuffer(data, dtype).reshape(tuple(shape))

    def callback(self, type_, function):
        returns, listed = re.fullmatch(r"(\w+) \(\*\)\((.*)\)", bare(type_)).groups()
        types = [ctype(each.split()[0]) for each in listed.split(", ")]
        self.kept.append(ct.CFUNCTYPE(ctype(returns), *types)(function))
        return ct.cast(self.kept[-1], ct.c_void_p)

    def argument(self, type_, value):
        type_ = bare(type_)
        if type_.startswith("mlx_optional"):
            return ctype(type_)(value or 0, value is not None)
        if value is None or isinstance(value, Handle):
            return value
        if "(*)" in type_:
            return self.callback(type_, value)
        if type_ == "mlx_array":
            return self.array(value)
        if type_.startswith("mlx_vector"):
            return self.call(f"{type_}_new_data", value)
        if isinstance(value, dict):
            made = self.call(f"{type_}_new")
            for key, item in value.items():
                self.call(f"{type_}_insert", made, key, item)
            return made
        return str(value).encode() if type_ == "char*" else value

    def call(self, name, *values, into=None):
        function, values = self.table[name], list(values)
        results, arguments = [], []
        for result in function.results():
            kind = bare(result.type)[:-1]
            made = self.own(kind) if is_handle(kind) else ctype(kind)()
            results.append(made if into is None else into)
            arguments.append(ct.byref(results[-1]))
        for parameter, length in list(function.groups())[len(results) :]:
            if not values and bare(parameter.type) == "mlx_stream":
                values.append(self.stream)
            value = values.pop(0)
            if length and value is not None:
                item = bare(parameter.type)[:-1]
                items = [self.argument(item, each) for each in value]
                arguments += [(ctype(item) * len(items))(*items), len(items)]
            else:
                arguments += [None, 0] if length else [self.argument(parameter.type, value)]
        assert not values, f"too many arguments for {name}"

        symbol = self.library[name]
        symbol.argtypes = [ctype(parameter.type) for parameter in function.parameters]
        symbol.restype = ctype(function.returns)
        self.called.add(name)
        before = len(self.errors)
        returned = symbol(*arguments)
        gives_status = function.returns == "int" and (results or function.action.startswith("do"))
        if len(self.errors) > before:
            assert returned == 1 if gives_status else not returned
            raise Failure(self.errors[-1])
        if not gives_status:
            if is_handle(function.returns):
                return self.own(function.returns, returned)
            return returned.decode() if isinstance(returned, bytes) else returned
        if returned == 2:
            raise NotFound(name)
        assert returned == 0
        plain = [r if isinstance(r, (Handle, ct.Array)) else r.value for r in results]
        plain = [each.decode() if isinstance(each, bytes) else each for each in plain]
        return plain[0] if len(plain) == 1 else tuple(plain)

    def __getattr__(self, name):
        full = f"_mlx{name}" if name.startswith("_") else f"mlx_{name}"
        return lambda *values, into=None: self.call(full, *values, into=into)

    # For callbacks, whose arguments are raw pointers.

    def items(self, pointer):
        vector = Handle(pointer)
        return [self.vector_array_get(vector, i) for i in range(self.vector_array_size(vector))]

    def give(self, result, arrays):
        self.vector_array_set_data(arrays, into=Handle.from_address(result))
        return 0

    def closure(self, function):
        return self.closure_new_func(
            lambda out, given: self.give(out, function(*self.items(given)))
        )

    def same(self, result, expected, tolerance=1e-5):
        actual = self.value(result)
        if isinstance(actual, list):
            assert len(actual) == len(expected)
            for each, wanted in zip(actual, expected, strict=True):
                self.same(each, wanted, tolerance)
            return
        if isinstance(expected, mx.array):
            expected = np.array(
                expected.astype(mx.float32) if expected.dtype == mx.bfloat16 else expected
            )
            assert actual.dtype == expected.dtype
        assert np.shape(actual) == np.shape(expected)
        np.testing.assert_allclose(actual, expected, rtol=tolerance, atol=tolerance)
