"""Files that Treadle 0.1 wrote, in tests/data. They must keep opening, so none is written again.

A new version of a format gets a new file. test_mlc_files.py reads the layer graph, and
tests/native/io/stored_files_test.cpp the checkpoint.
"""

import pickle
from pathlib import Path

import numpy as np
import pytest

import treadle.core as mx
from support import DTYPES, check, to_numpy
from treadle import nn

DATA = Path(__file__).parents[2] / "data"
VALUES = np.array([[0, 1, 2], [3, 50, 100]])
GGUF_DTYPES = ["int8", "int16", "int32", "int64", "float16", "bfloat16", "float32", "float64"]
UNARY = (
    "abs negative sign square sqrt rsqrt exp expm1 log log2 log10 log1p sigmoid erf erfinv sin cos "
    "tan arcsin arccos arctan sinh cosh tanh arcsinh arctanh floor ceil round logical_not "
    "flatten transpose contiguous stop_gradient hadamard_transform"
)
BINARY = (
    "add subtract multiply divide floor_divide remainder power maximum minimum logaddexp arctan2 "
    "equal not_equal less less_equal greater greater_equal logical_and logical_or"
)
BITWISE = "bitwise_and bitwise_or bitwise_xor left_shift right_shift"
ALONG_AN_AXIS = (
    "sum prod max min mean argmax argmin cumsum cumprod cummax cummin logcumsumexp sort argsort "
    "softmax logsumexp expand_dims"
)


def many_ops(x, *, rows):
    """What function_1.mlxfn computes, for float32 (4, 4) in (0, 1) and three int32 below 4."""
    image, heads = x.reshape(1, 4, 4, 1), x.reshape(1, 2, 2, 4)
    kernel, square = x[:2, :2].reshape(1, 2, 2, 1), x @ x.T + mx.eye(4)
    wide = mx.tile(x, (1, 8))
    packed = mx.quantize(wide, 32, 8)
    attend = lambda q: mx.fast.scaled_dot_product_attention(q, q, q, scale=0.5, mask="causal")
    return [
        *(getattr(mx, name)(x) for name in UNARY.split()),
        *(getattr(mx, name)(x, x.T) for name in BINARY.split()),
        *(getattr(mx, name)(rows, 2) for name in BITWISE.split()),
        *(getattr(mx, name)(x, 1) for name in ALONG_AN_AXIS.split()),
        mx.arccosh(x + 1),
        mx.where(x > 0.5, x, mx.array([1.0, 2.0, 3.0, 4.0])).astype(mx.float16),
        mx.from_fp8(mx.to_fp8(x)),
        ~rows,
        x[rows],
        x.at[rows].add(2.0),
        x[::-1, 1:3],
        mx.pad(x, (1, 2)),
        mx.concatenate([x, x.T], 1),
        mx.as_strided(x, (2, 3), (5, 2), 1),
        mx.unflatten(x, 1, (1, 4)).squeeze(1).view(mx.int32),
        mx.depends(x, rows),
        mx.searchsorted(mx.sort(x[0]), x[1], side="right"),
        mx.addmm(x, x, x.T, 0.5, 2.0),
        mx.gather_mm(heads[0], heads[0].swapaxes(1, 2), rows % 2, rows // 2),
        mx.block_masked_mm(x, x, 32, x[:1, :1]),
        mx.segmented_mm(x, x, mx.array([[0, 1], [1, 4]], mx.uint32)),
        mx.conv2d(image, kernel, (2, 1), (1, 0)),
        mx.grad(lambda w: mx.conv2d(image, w).square().sum())(kernel),
        nn.MaxPool2d(3, 2, 1)(image),
        nn.AvgPool2d(2)(image),
        mx.fft.rfft(x).conj().imag,
        mx.linalg.cholesky(square),
        mx.linalg.solve(square, x),
        mx.random.uniform(shape=(3,), key=rows[:2].astype(mx.uint32)),
        mx.fast.rms_norm(x, x[0], 0.1),
        mx.fast.layer_norm(x, x[0], x[1], 0.1),
        mx.fast.rope(heads, 4, traditional=True, base=100.0, scale=0.5, offset=3),
        mx.fast.cross_entropy(x[:3], rows),
        attend(heads),
        mx.dequantize(*packed, 32, 8),
        mx.quantized_matmul(wide, *packed, group_size=32, bits=8),
    ]


def for_any_rows(x):
    """What shapeless_function_1.mlxfn computes, for float32 rows of four."""
    return mx.expand_dims(mx.unflatten(x - x.mean(0), 1, (2, 2)), 0).squeeze(0).flatten()


def function_inputs():
    return mx.array(np.float32(np.arange(16).reshape(4, 4) * 7 % 16 + 1) / 17), mx.array([3, 0, 2])


def check_arrays(arrays, dtypes):
    assert sorted(arrays) == sorted(dtypes)
    for name, array in arrays.items():
        check(array, VALUES > 0 if name == "bool_" else VALUES, dtype=getattr(mx, name))


def test_npy():
    check_arrays({"bfloat16": mx.load(DATA / "array_1.npy")}, ["bfloat16"])


@pytest.mark.parametrize("name", ["arrays_1.npz", "arrays_compressed_1.npz"])
def test_npz(name):
    check_arrays(mx.load(DATA / name), DTYPES)


def test_safetensors():
    arrays, metadata = mx.load(DATA / "arrays_1.safetensors", return_metadata=True)
    check_arrays(arrays, DTYPES)
    assert metadata == {"name": "größe"}


def test_gguf():
    arrays, metadata = mx.load(DATA / "arrays_1.gguf", return_metadata=True)
    check_arrays(arrays, GGUF_DTYPES)
    assert (metadata["name"], metadata["tokens"]) == ("größe", ["a", ""])
    check(metadata["count"], 7, dtype=mx.uint32)
    check(metadata["scores"], [0.5, -2], dtype=mx.float32)


def test_pickle():
    arrays, dtype = pickle.loads((DATA / "arrays_1.pickle").read_bytes())
    check_arrays(arrays, DTYPES)
    assert dtype == mx.bfloat16


def test_exported_function():
    function, metadata = mx.import_function(DATA / "function_1.mlxfn", return_metadata=True)
    assert metadata == "größe"
    x, rows = function_inputs()
    for actual, expected in zip(function(x, rows=rows), many_ops(x, rows=rows), strict=True):
        check(actual, to_numpy(expected), 1e-6, expected.dtype)


def test_exported_shapeless_function():
    x = mx.arange(20.0).reshape(5, 4)
    (actual,) = mx.import_function(DATA / "shapeless_function_1.mlxfn")(x)
    check(actual, to_numpy(for_any_rows(x)), 1e-6)
