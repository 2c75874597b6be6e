"""Quantized formats and products."""

import numpy as np
import pytest

import treadle.core as mx
from comparison import IS_STAND_IN, assert_close, results, results_on_gpu
from general_ops import draw

FORMATS = [
    ("affine", 4, 64, "bfloat16"),
    ("affine", 8, 32, "float16"),
    ("affine", 3, 128, "float32"),
    ("mxfp4", 4, 32, "bfloat16"),
    ("nvfp4", 4, 16, "float32"),
    ("mxfp8", 8, 32, "float16"),
]
if not IS_STAND_IN:
    FORMATS += [
        ("affine", bits, size, dtype)
        for bits in (2, 4, 5, 6, 8)
        for size in (32, 64, 128)
        for dtype in ("float16", "bfloat16", "float32")
        if ("affine", bits, size, dtype) not in FORMATS
    ]


def inputs(dtype, *shapes):
    with mx.stream(mx.cpu):
        return [draw(np.random.default_rng(shape), shape, dtype) for shape in shapes]


def exact(x, parts, options):
    """In float32, on the CPU."""
    with mx.stream(mx.cpu):
        wide = [p if p.dtype in (mx.uint8, mx.uint32) else p.astype(mx.float32) for p in parts]
        return x.astype(mx.float32), mx.dequantize(*wide, **options, dtype=mx.float32)


@pytest.mark.parametrize(("mode", "bits", "size", "dtype"), FORMATS)
def test_codes_and_values_are_the_cpus(mode, bits, size, dtype):
    options = {"mode": mode, "bits": bits, "group_size": size}

    def call(w):
        parts = mx.quantize(w, **options)
        return *parts, mx.dequantize(*parts, **options, dtype=w.dtype)

    (w,) = inputs(dtype, (3, 7, 256))
    assert_close(results_on_gpu(call, w), results(mx.cpu, call, w), 0)


def check_product(mode, bits, size, dtype, rows, depth, columns, transpose=True):
    options = {"mode": mode, "bits": bits, "group_size": size}
    x, w = inputs(dtype, (rows, depth), (columns, depth) if transpose else (depth, columns))
    parts = results(mx.cpu, lambda: mx.quantize(w, **options))
    actual = results_on_gpu(lambda: mx.quantized_matmul(x, *parts, transpose=transpose, **options))
    left, right = exact(x, parts, options)
    expected = results(mx.cpu, lambda: (left @ (right.T if transpose else right)).astype(x.dtype))
    assert_close(actual, expected, 4)


@pytest.mark.parametrize(("mode", "bits", "size", "dtype"), FORMATS)
def test_product_with_few_rows(mode, bits, size, dtype):
    for rows in [1] if IS_STAND_IN else [1, 2, 7]:
        check_product(mode, bits, size, dtype, rows, 1152, 37)


@pytest.mark.parametrize(("rows", "transpose"), [(2, True), (7, True), (40, True), (3, False)])
def test_product_of_each_height(rows, transpose):
    check_product("affine", 4, 64, "bfloat16", rows, 192, 64, transpose)


@pytest.mark.parametrize("rows", [1, 40])
def test_product_with_chosen_experts(rows):
    x, w = inputs("bfloat16", (2, rows, 128), (3, 24, 128))
    parts = results(mx.cpu, lambda: mx.quantize(w))
    picks = mx.array([0, 1, 1, 0]), mx.array([2, 0, 2, 1])
    actual = results_on_gpu(lambda: mx.gather_qmm(x, *parts, *picks))
    left, right = exact(x, parts, {})
    expected = results(mx.cpu, lambda: mx.gather_mm(left, right.mT, *picks).astype(x.dtype))
    assert_close(actual, expected, 4)
