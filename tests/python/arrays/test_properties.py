"""What holds for every general op, over dtypes, shapes and layouts. All inputs are seeded."""

import itertools

import numpy as np
import pytest

import treadle
import treadle.core as mx
from general_ops import ELEMENTWISE, LAYOUTS, OPS, draw, kind_of, laid_out
from support import labelled, to_numpy

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")  # NumPy's, about NaN.

TRACEABLE = [op for op in OPS if op.traceable]
DIFFERENTIABLE = [op for op in OPS if "f" in op.kinds and op.result("float64") == "float64"]


def for_each(ops):
    return pytest.mark.parametrize("op", labelled((op.name, op) for op in ops))


def trials(op, shapes_per_dtype):
    """Lists of inputs, in every dtype. Shapes, layouts and extreme values take turns."""
    rng = op.generator()
    shapes = itertools.cycle(op.shapes)
    for dtype in op.dtypes:
        for shape in itertools.islice(shapes, shapes_per_dtype):
            yield dtype, op.inputs(rng, shape, dtype, rng.choice(LAYOUTS), rng.random() < 0.5)


def agrees(actual, expected, ulps):
    values, expected = to_numpy(actual), np.asarray(expected)
    if values.shape != expected.shape:
        return False
    if values.dtype.kind in "biu":
        return np.array_equal(values, expected.astype(values.dtype))  # Integers wrap.
    limits = mx.finfo(mx.float32 if actual.dtype == mx.complex64 else actual.dtype)
    tolerance = ulps * limits.eps
    close = np.isclose(values, expected, tolerance, tolerance, equal_nan=True)
    return np.all(close | (np.isinf(values) & (values == expected.astype(values.dtype))))


def dot(xs, ys):
    """Over the real and imaginary parts, and without the places where an op is not defined."""
    return sum(
        np.nansum(to_numpy((x.conj() * y).real), dtype=float) for x, y in zip(xs, ys, strict=True)
    )


def with_derivatives(op):
    def function(*inputs):
        outputs, changes = mx.jvp(op.run, inputs, inputs[::-1])
        return outputs + changes + mx.vjp(op.run, inputs, outputs)[1]

    return function


def bits(arrays):
    return [(array.dtype, array.shape, bytes(array)) for array in arrays]


def canonical_bits(arrays):
    """The same, but all NaNs are one: which of two an instruction passes on is not defined."""
    return bits(
        mx.where(mx.isnan(x), mx.nan, x) if mx.issubdtype(x.dtype, mx.inexact) else x
        for x in arrays
    )


@for_each(OPS)
def test_equals_numpy(op):
    for dtype, inputs in trials(op, len(op.shapes)):
        for actual, expected in zip(op.run(*inputs), op.expect(*inputs), strict=True):
            assert actual.dtype == getattr(mx, op.result(dtype))
            assert agrees(actual, expected, op.ulps), (inputs, actual, expected)


@for_each(TRACEABLE)
def test_compiled_equals_uncompiled(op):
    compiled = mx.compile(op.run)
    for _, inputs in trials(op, 1):
        for arguments in (inputs, [mx.flip(x) for x in inputs]):  # The second is a replay.
            assert bits(compiled(*arguments)) == bits(op.run(*arguments))


@for_each(op for op in TRACEABLE if op.name != "unflatten")  # That row freezes `len(x)`.
def test_shapeless_equals_uncompiled(op):
    rng, dtype = op.generator(), "float32" if "f" in op.kinds else "int32"
    for shapes in itertools.permutations([(4, 5), (1, 1), (3, 8)]):
        compiled = mx.compile(op.run, shapeless=True)
        for shape in shapes:
            inputs = op.inputs(rng, shape, dtype)
            assert bits(compiled(*inputs)) == bits(op.run(*inputs))


@for_each(TRACEABLE)
def test_imported_equals_original(op, tmp_path):
    rng, path = op.generator(), tmp_path / "op.mlxfn"
    cases = [op.inputs(rng, (3, 4), dtype, "reversed") for dtype in op.dtypes]
    with mx.exporter(path, op.run) as export:
        for inputs in cases:
            export(*map(mx.zeros_like, inputs))
    imported = mx.import_function(path)
    for inputs in cases:
        assert bits(imported(*inputs)) == bits(op.run(*inputs))


@for_each(TRACEABLE)
def test_vectorized_equals_a_loop(op):
    """With the op's derivatives, where it has them, so that the transforms nest."""
    rng, dtype = op.generator(), "float64" if "f" in op.kinds else "int32"
    function = with_derivatives(op) if op in DIFFERENTIABLE else op.run
    batches = op.inputs(rng, (3, 3, 3), dtype)
    for axes in itertools.product([0, 2, None], repeat=op.arity):
        if set(axes) == {None} or (op.name == "searchsorted" and axes[0] is not None):
            continue
        inputs = [x[0] if axis is None else x for x, axis in zip(batches, axes, strict=True)]

        def entries(i):
            return [x if a is None else mx.take(x, i, a) for x, a in zip(inputs, axes, strict=True)]

        mapped = mx.vmap(function, axes)(*inputs)
        for i in range(3):
            for batch, expected in zip(mapped, function(*entries(i)), strict=True):
                assert batch.dtype == expected.dtype
                assert agrees(batch[i], to_numpy(expected), op.ulps), axes
        for batch, empty in zip(
            mapped, mx.vmap(function, axes)(*entries(mx.arange(0))), strict=True
        ):
            assert to_numpy(empty).shape == (0, *batch.shape[1:])


@for_each(op for op in DIFFERENTIABLE if op.traceable)
def test_imported_derivatives_equal_the_original(op, tmp_path):
    inputs, function = op.inputs(op.generator(), (3, 4), "float64"), with_derivatives(op)
    mx.export_function(tmp_path / "op.mlxfn", function, inputs)
    imported = mx.import_function(tmp_path / "op.mlxfn")
    for actual, expected in zip(imported(inputs), function(*inputs), strict=True):
        assert agrees(actual, to_numpy(expected), op.ulps)


@for_each(op for op in DIFFERENTIABLE if "c" in op.kinds)
def test_complex_derivatives_are_adjoint(op):
    rng = op.generator()
    primals, tangents = (op.inputs(rng, (3, 4), "complex64") for _ in range(2))
    outputs, changes = mx.jvp(op.run, primals, tangents)
    cotangents = [draw(rng, y.shape, "complex64").astype(y.dtype) for y in outputs]
    gradients = mx.vjp(op.run, primals, cotangents)[1]
    assert dot(gradients, tangents) == pytest.approx(dot(cotangents, changes), rel=1e-4, abs=1e-4)


@for_each(DIFFERENTIABLE)
def test_both_derivatives_equal_finite_differences(op):
    rng, step = op.generator(), 1e-6
    primals = [draw(rng, (3, 4), "float64", op.bounds) for _ in range(op.arity)]
    tangents = [draw(rng, (3, 4), "float64") for _ in primals]
    moved = lambda by: op.run(*(x + by * t for x, t in zip(primals, tangents, strict=True)))
    outputs, changes = mx.jvp(op.run, primals, tangents)
    for y, change, above, below in zip(outputs, changes, moved(step), moved(-step), strict=True):
        is_defined = to_numpy(mx.isfinite(y))
        slope = to_numpy((above - below) / (2 * step))
        np.testing.assert_allclose(to_numpy(change)[is_defined], slope[is_defined], 1e-5, 1e-6)

    cotangents = [draw(rng, y.shape, "float64") for y in outputs]
    gradients = mx.vjp(op.run, primals, cotangents)[1]
    assert dot(gradients, tangents) == pytest.approx(dot(cotangents, changes), rel=1e-10, abs=1e-10)


@for_each(op for op in OPS if op.name not in {"broadcast", "broadcast_arrays"})  # Too large.
def test_one_thread_equals_many(op):
    rng, usual = op.generator(), treadle.thread_count()
    dtype = rng.choice([dtype for dtype in op.dtypes if kind_of(dtype) == "f"] or op.dtypes)
    shape = (11, 9_001) if rng.random() < 0.5 else (1_531, 67)
    inputs = op.inputs(rng, shape, str(dtype), rng.choice(LAYOUTS))
    results = []
    try:
        for count in (1, 3):
            treadle.set_thread_count(count)
            results.append(bits(op.run(*inputs)))
    finally:
        treadle.set_thread_count(usual)
    assert results[0] == results[1]


@pytest.mark.parametrize("seed", range(60))
def test_fused_equals_unfused(seed):
    """A random program of elementwise ops, once as one graph and once with each op evaluated."""

    def run(settle):
        rng = np.random.default_rng(seed)
        dtype = ["float32", "float16", "bfloat16", "float64", "int32", "uint8"][seed % 6]
        ops = [op for op in ELEMENTWISE if kind_of(dtype) in op.kinds and op.rank == 0]
        width = int(rng.choice([5, 67, 1_500]))
        shapes = [(3, width), (3, width), (width,), (3, 1), ()]
        values = [laid_out(draw(rng, s, dtype, extremes=True), rng.choice(LAYOUTS)) for s in shapes]
        for _ in range(40):
            op = ops[rng.integers(len(ops))]
            operands = [
                values[-rng.integers(1, 6) if rng.random() < 0.7 else rng.integers(5)]
                for _ in range(op.arity)
            ]
            values.append(settle(settle(op.run(*operands)[0]).astype(getattr(mx, dtype))))
        outputs = values[-1::-7]
        del values, operands  # A value that nothing holds is never stored.
        mx.eval(outputs)
        return canonical_bits(outputs)

    def evaluated(x):
        mx.eval(x)
        return x

    assert run(lambda x: x) == run(evaluated)
