"""Inputs and comparisons that the engine's tests share."""

import collections
import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np
import pytest

import treadle
import treadle.core as mx

INTEGERS = ["uint8", "uint16", "uint32", "uint64", "int8", "int16", "int32", "int64"]
NUMPY_DTYPES = ["bool_", *INTEGERS, "float16", "float32", "float64", "complex64"]
DTYPES = [*NUMPY_DTYPES, "bfloat16"]


def sample(*shape, low=-2.0, high=2.0, seed=0, dtype=np.float32):
    """Repeatable uniform values."""
    return np.random.default_rng([seed, *shape]).uniform(low, high, shape).astype(dtype)


def to_mx(value):
    """Converts NumPy arrays, in lists too, and keeps float64, which `mx.array` would narrow."""
    if isinstance(value, list):
        return [to_mx(item) for item in value]
    if isinstance(value, np.ndarray):
        return mx.array(value, mx.float64 if value.dtype == np.float64 else None)
    return value


def to_numpy(array):
    assert isinstance(array, mx.array)
    return np.array(array.astype(mx.float32) if array.dtype == mx.bfloat16 else array)


def check(actual, expected, tolerance=0.0, dtype=None):
    """Asserts the shape and the values, and the dtype if one is given. NaN matches NaN."""
    values, expected = to_numpy(actual), np.asarray(expected)
    assert values.shape == expected.shape
    assert dtype is None or actual.dtype == dtype
    if tolerance:
        np.testing.assert_allclose(values, expected, rtol=tolerance, atol=tolerance)
    else:
        np.testing.assert_array_equal(values, expected)


def check_derivatives(function, x, tolerance=1e-6):
    """Compares the jvp and the vjp at the float64 `x` with a central difference."""
    step = sample(*x.shape, seed=7, dtype=np.float64)
    above, below = (to_numpy(function(to_mx(x + h * step))) for h in (1e-6, -1e-6))
    slope = (above - below) / 2e-6
    check(mx.jvp(function, [to_mx(x)], [to_mx(step)])[1][0], slope, tolerance)
    weights = sample(*slope.shape, seed=8, dtype=np.float64)
    gradient = mx.vjp(function, [to_mx(x)], [to_mx(weights)])[1][0]
    check((gradient * to_mx(step)).sum(), (slope * weights).sum(), tolerance)


def found_late(indices):
    """The same integers, which are not known before they are evaluated."""
    twice = mx.repeat(indices.astype(mx.float32)[..., None], 2, -1)
    return (twice @ mx.full(2, 0.5)).astype(indices.dtype)


def labelled(cases):
    """Turns rows of (label, *values) into pytest's parameters, and numbers labels that repeat."""
    seen = collections.Counter()
    parameters = []
    for label, *values in cases:
        seen[label] += 1
        suffix = f" #{seen[label]}" if seen[label] > 1 else ""
        parameters.append(pytest.param(*values, id=label + suffix))
    return parameters


def each_named(argument, **values):
    """Parametrizes `argument` over `values`, whose keywords name them."""
    return pytest.mark.parametrize(argument, labelled(values.items()))


def native_program(name):
    """The path of a program that is built with the native tests. Without it, the test skips."""
    path = Path(__file__).parents[2] / "build/dev" / name
    if not path.exists():
        pytest.skip(f"{name} is not built; ./dev test without arguments builds it")
    return path


def check_engine_works():
    check(mx.ones((40, 3)) @ mx.arange(3.0), np.full(40, 3))


def run_python(program, environment=None):
    """Runs a program that finds `mx` imported in a new interpreter, and gives what it printed."""
    source = "import treadle.core as mx\n" + textwrap.dedent(program)
    done = subprocess.run(
        [sys.executable, "-c", source], env=environment, capture_output=True, text=True, timeout=120
    )
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout.strip()


def check_threads_change_nothing(compute):
    """`compute()` gives an array."""
    before = treadle.thread_count()
    try:
        treadle.set_thread_count(1)
        alone = to_numpy(compute())
        treadle.set_thread_count(5)
        check(compute(), alone)
    finally:
        treadle.set_thread_count(before)
