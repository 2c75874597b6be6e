"""Printed programs against the CPU's loops."""

import functools

import numpy as np
import pytest

import treadle.core as mx
from comparison import IS_STAND_IN, REALS, WHOLES, assert_close, results, results_on_gpu
from general_ops import LAYOUTS, draw, kind_of, laid_out

# A name, or a name and the number of operands.
ANY = "abs sign square add:2 multiply:2 maximum:2 minimum:2 equal:2 not_equal:2 less:2 "
ANY += "less_equal:2 greater:2 greater_equal:2 logical_and:2 logical_or:2 logical_not where:3 "
NUMBERS = "negative subtract:2 floor_divide:2 remainder:2 power:2 "
BITS = "bitwise_invert bitwise_and:2 bitwise_or:2 bitwise_xor:2 "
SHIFTS = "left_shift:2 right_shift:2 "
SMOOTH = "sqrt rsqrt exp expm1 log log2 log10 log1p sigmoid erf erfinv sin cos tan arcsin arccos "
SMOOTH += "arctan sinh cosh tanh arcsinh arccosh arctanh floor ceil round divide:2 logaddexp:2 "
SMOOTH += "arctan2:2 "
FUNCTIONS = {"b": ANY + BITS, "f": ANY + NUMBERS + SMOOTH}
DTYPES = f"{REALS} {WHOLES}".split()


def in_few_programs(outputs):
    """One more result, which needs all the others, draws them into its program."""
    return [*outputs, functools.reduce(mx.logical_or, outputs)]


def on_host(shape, dtype, seed=0, layout="dense"):
    with mx.stream(mx.cpu):
        return laid_out(draw(np.random.default_rng(seed), shape, dtype, extremes=True), layout)


@pytest.mark.parametrize(
    "dtype",
    ["float32", "bfloat16", "float64", "int8", "uint64", "bool_"] if IS_STAND_IN else DTYPES,
)
def test_each_function(dtype):
    names = FUNCTIONS.get(kind_of(dtype), ANY + NUMBERS + BITS + SHIFTS).split()

    def call(*xs):
        parts = [name.partition(":") for name in names]
        return in_few_programs([getattr(mx, f)(*xs[: int(count or 1)]) for f, _, count in parts])

    inputs = [on_host((500,), dtype, seed) for seed in range(3)]
    actual, expected = results_on_gpu(call, *inputs), results(mx.cpu, call, *inputs)
    for name, got, wanted in zip(names, actual, expected, strict=False):
        print(name)
        assert_close([got], [wanted], 4 if got.itemsize == 2 else 1, each_apart=True)


@pytest.mark.parametrize("dtype", ["float32", "int64"] if IS_STAND_IN else DTYPES)
def test_each_conversion(dtype):
    def call(x):
        return in_few_programs([(x * 77).astype(getattr(mx, name)) for name in DTYPES])

    x = on_host((500,), dtype)
    assert_close(results_on_gpu(call, x), results(mx.cpu, call, x), 0)


def test_eight_bit_floats():
    def call(x, codes):
        return mx.to_fp8(x * 100), mx.from_fp8(codes, mx.float32)

    inputs = on_host((256,), "float32"), mx.array(np.arange(256, dtype=np.uint8))
    assert_close(results_on_gpu(call, *inputs), results(mx.cpu, call, *inputs), 0)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("shape", [(40003,), (130, 256), (5, 3, 7)][: 2 if IS_STAND_IN else 3])
def test_layouts_wide_loads_and_tails(shape, layout):
    def call(x, row, column):
        return x * row + column.astype(mx.float32)

    inputs = [on_host(shape, "bfloat16", 0, layout), on_host(shape[-1:], "bfloat16", 1)]
    inputs.append(on_host((*shape[:-1], 1), "int8"))
    assert_close(results_on_gpu(call, *inputs), results(mx.cpu, call, *inputs), 0)
