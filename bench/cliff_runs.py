"""Generates cases from tables of ops, dtypes, layouts and values, and times them."""

import itertools
import timeit
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

import treadle.core as mx

Call = Callable[..., mx.array]
ROWS, COLUMNS = 1024, 768
SIZE = ROWS * COLUMNS
SHORT = (2, 3, 8, 12, 24)
FLOATS = ("float16", "bfloat16", "float64")
INTEGERS = ("uint8", "int32", "int64")

UNARY = """abs negative sign square sqrt rsqrt exp expm1 log log2 log10 log1p sigmoid erf erfinv sin
cos tan arcsin arccos arctan sinh cosh tanh arcsinh arccosh arctanh floor ceil round"""
BINARY = "add multiply divide floor_divide remainder power maximum logaddexp arctan2 less equal"
ON_INTEGERS = "abs negative sign square add multiply floor_divide remainder maximum less equal"
# Each takes numbers from 0 to 1.
VALUES: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "negative": np.negative,
    "large": lambda x: (x - 0.5) * 2e4,
    "tiny": lambda x: x * 1e-20,
    "half zeros": lambda x: x * (x > 0.5),
}
# Each keeps the shape.
LAYOUTS: dict[str, Call] = {
    "transposed": lambda x: mx.contiguous(x.T).T,
    "reversed": lambda x: x[:, ::-1],
    "every other": lambda x: mx.repeat(x, 2, axis=1)[:, ::2],
    "padded rows": lambda x: mx.pad(x, [(0, 0), (0, 5)])[:, :-5],
}


def along(name: str) -> Call:
    return lambda x, axis: getattr(mx, name)(x, axis=axis)


ALONG_AN_AXIS: dict[str, Call] = {
    **{name: along(name) for name in ("sum", "prod", "max", "argmax", "var", "logsumexp")},
    **{name: along(name) for name in ("softmax", "cumsum", "cummax", "sort", "argsort")},
    "concatenate": lambda x, axis: mx.concatenate([x, x], axis),
    "roll": lambda x, axis: mx.roll(x, 1, axis),
    "flip": lambda x, axis: mx.contiguous(mx.flip(x, axis)),
    "take": lambda x, axis: mx.take(x, mx.arange(x.shape[axis])[::-1], axis),
    "broadcast": lambda x, axis: x * (x[:1] if axis == 0 else x[:, :1]),
}
NEEDS_FLOATS = ("var", "logsumexp", "softmax")


class Case(NamedTuple):
    op: str
    variant: str
    call: Call
    inputs: list[Any]


def sample(dtype: str = "float32", values: str = "", seed: int = 0) -> mx.array:
    x = np.random.default_rng(seed).uniform(0.05, 0.95, (ROWS, COLUMNS))
    x = x * 100 if dtype in INTEGERS else VALUES.get(values, np.positive)(x)
    return mx.array(x, getattr(mx, dtype))


def elementwise_cases() -> Iterator[Case]:
    for name in (UNARY + " " + BINARY).split():
        call, arity = getattr(mx, name), 2 if name in BINARY.split() else 1
        x, *rest = plain = [sample(seed=seed) + (name == "arccosh") for seed in range(arity)]
        yield Case(name, "", call, plain)
        for dtype in FLOATS + INTEGERS * (name in ON_INTEGERS.split()):
            yield Case(name, dtype, call, [sample(dtype, seed=seed) for seed in range(arity)])
        for values in VALUES:
            yield Case(name, values, call, [sample(values=values), *rest])
        for number in (2, 3, 0.5) * (arity == 2):
            yield Case(name, f"with {number}", call, [x - 0.5, number])
        if name in ("abs", "exp", "add"):  # The others read their operands in the same way.
            for layout, lay_out in LAYOUTS.items():
                yield Case(name, layout, call, [lay_out(x), *rest])


def axis_cases() -> Iterator[Case]:
    x = sample()
    for name, call in ALONG_AN_AXIS.items():
        yield Case(name, "", call, [x, 1])
        yield Case(name, "down the columns", call, [x, 0])
        yield Case(name, "one row", call, [x.reshape(1, -1), 1])
        for dtype in FLOATS + INTEGERS * (name not in NEEDS_FLOATS):
            yield Case(name, dtype, call, [sample(dtype), 1])
        for layout, lay_out in LAYOUTS.items():
            yield Case(name, layout, call, [lay_out(x), 1])
        for length, axis in itertools.product(SHORT, (1, 0)):
            variant = f"{'along' if axis else 'down'} rows of {length}"
            yield Case(name, variant, call, [x.reshape(-1, length), axis])


def seconds_of(case: Case) -> float:
    mx.eval(case.inputs)
    return min(timeit.repeat(lambda: mx.eval(case.call(*case.inputs)), number=1, repeat=6))


def measure(ops: list[str]) -> list[tuple[str, str, float, int]]:
    """For each case: its op, its variant, its seconds, and the bytes of an element."""
    return [
        (case.op, case.variant, seconds_of(case), case.inputs[0].itemsize)
        for case in itertools.chain(elementwise_cases(), axis_cases())
        if not ops or case.op in ops
    ]
