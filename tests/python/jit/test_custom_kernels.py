"""Calling custom kernels: their arguments, transforms, errors and cache."""

import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import treadle.core as mx
from kernel_support import kernel_cache, run  # noqa: F401
from support import check, check_engine_works, labelled, run_python, sample, to_mx

SQUARE = "uint i = thread_position_in_grid.x; out[i] = x[i] * x[i];"
SQUARE_PROGRAM = f"""
kernel = mx.fast.metal_kernel("square", ["x"], ["out"], "{SQUARE}")
(out,) = kernel(inputs=[mx.arange(3.0)], output_shapes=[(3,)], output_dtypes=[mx.float32],
                grid=(3, 1, 1), threadgroup=(256, 1, 1))
print(out.tolist())
"""


def square(x, **changes):
    arguments = {
        "inputs": [x],
        "output_shapes": [x.shape],
        "output_dtypes": [x.dtype],
        "grid": (x.size, 1, 1),
        "threadgroup": (256, 1, 1),
    }
    return mx.fast.metal_kernel("square", ["x"], ["out"], SQUARE)(**arguments | changes)[0]


def test_inputs_of_any_layout_are_made_row_major():
    a = sample(300, 700)
    for view in (lambda x: x, lambda x: x.T, lambda x: x[::-2, 1:], lambda x: x[:0]):
        check(square(view(to_mx(a))), view(a) ** 2)
    check(square(mx.broadcast_to(mx.array(3.0), (5,)), stream=mx.gpu), np.full(5, 9))


def test_strides_describe_an_input_that_keeps_its_layout():
    source = """
        uint i = thread_position_in_grid.x;
        uint at = elem_to_loc(i, x_shape, x_strides, x_ndim);
        out[i] = x[at];
        if (i == 0) out[threads_per_grid.x] = x_strides[0];"""
    a = to_mx(sample(6, 10))
    for view, stride in [(a[::2, 1:], 20), (a.T, 1), (a[::-1], 10)]:
        out = run(source, {"x": view}, (view.size + 1,), view.size, 7, ensure_row_contiguous=False)
        check(out, [*np.array(view).ravel(), stride])


def test_templates_scalars_and_several_outputs(capfd):
    source = """
        if constexpr (negate) first[1] = T(-scale); else first[1] = scale;
        second[0] = count + flags[1] + sizeof(T);"""
    kernel = mx.fast.metal_kernel("mixed", ["scale", "flags"], ["first", "second"], source)
    for negate, dtype, expected in [(True, mx.int16, -2), (False, mx.float64, 2.5)]:
        first, second = kernel(
            inputs=[2.5, np.array([False, True])],
            template=[("negate", negate), ("count", -7), ("T", dtype)],
            output_shapes=[(3,), ()],
            output_dtypes=[mx.bfloat16, mx.int64],
            grid=(np.int64(1), 1, 1),
            threadgroup=(1, 1, 1),
            init_value=4,
            verbose=negate,
        )
        check(first, [4, expected, 4], dtype=mx.bfloat16)
        check(second, dtype.size - 6, dtype=mx.int64)
        assert ("bfloat16_t* first" in capfd.readouterr().out) == negate


def test_transforms():
    a = to_mx(sample(4, 5))
    with pytest.raises(ValueError, match="'square' has no derivative"):
        mx.grad(lambda x: square(x).sum())(a)
    function = mx.custom_function(lambda x: square(x))
    function.vjp(lambda x, cotangent, _: 2 * x * cotangent)
    check(mx.compile(mx.grad(lambda x: (3 * function(x)).sum()))(a), 6 * np.array(a), 1e-6)
    check(mx.vmap(square, 1, 1)(a), np.array(a) ** 2)
    shapeless = mx.compile(lambda x: square(x + 1), shapeless=True)
    for x in (a, a[:2], a):
        check(shapeless(x), (np.array(x) + 1) ** 2)


def test_an_exported_kernel_runs_only_where_it_is_trusted(tmp_path):
    path = str(tmp_path / "square.mlxfn")
    mx.export_function(path, lambda x: square(x, init_value=0), mx.zeros(2))
    check(mx.import_function(path)(mx.array([2.0, 3.0]))[0], [4, 9])
    program = f"""
        try:
            print(mx.import_function({path!r})(mx.array([2.0, 3.0]))[0].tolist())
        except RuntimeError as error:
            print(error)"""
    assert "TREADLE_TRUST_KERNELS" in run_python(program)
    assert run_python(program, os.environ | {"TREADLE_TRUST_KERNELS": "1"}) == "[4.0, 9.0]"


@pytest.mark.parametrize(
    ("changes", "message"),
    labelled(
        [
            ("inputs", {"inputs": []}, "1 input_names, got 0 inputs"),
            ("outputs", {"output_dtypes": []}, "1 output_shapes and 0 output_dtypes"),
            ("shape", {"output_shapes": [(-1,)]}, "negative"),
            ("grid", {"grid": (-1, 1, 1)}, "each length of the grid"),
            ("grid", {"grid": (2**32, 1, 1)}, "each length of the grid"),
            ("grid", {"grid": (2**30, 2**30, 2**30)}, "a grid has at most"),
            ("grid", {"grid": (4, 1)}, "grid must have three lengths"),
            ("grid", {"grid": (0, 1, 1)}, "no threads"),
            ("group", {"threadgroup": (4, 0, 1)}, "must be positive"),
            ("group", {"threadgroup": (32, 32, 2)}, "at most 1024 threads"),
            ("template", {"template": [("T", 1.5)]}, "a bool, a 32-bit int or a Dtype"),
            ("template", {"template": [("x", 1)]}, "two arguments named 'x'"),
            ("template", {"template": [("a b", 1)]}, "must be an identifier"),
        ]
    ),
)
def test_bad_calls(changes, message):
    with pytest.raises(ValueError, match=message):
        square(mx.ones(4), **changes)


def test_bad_definitions():
    with pytest.raises(ValueError, match="at least one output"):
        mx.fast.metal_kernel("k", ["x"], [], "")
    with pytest.raises(ValueError, match="math_mode must be"):
        mx.fast.metal_kernel("k", [], ["out"], "", compile_options={"math_mode": "loose"})
    with pytest.raises(ValueError, match="shared_memory"):
        mx.fast.cuda_kernel("k", [], ["out"], "", shared_memory=-1)


BARRIER = "threadgroup_barrier(mem_flags::mem_none);"


@pytest.mark.parametrize(
    ("source", "header", "message"),
    labelled(
        [
            ("typo", "/* a\nb */\nout[0] = nope;", "", r"line 3 of the source: .*nope.*\n +out\["),
            (
                "header",
                "",
                "#include <metal_stdlib>\nint f() { return x; }",
                "line 2 of the header",
            ),
            ("prelude", "\nout[0] = as_type<short>(1.0);", "", "line 2 of the source: .*one size"),
            ("brace", "", "void f() {", "is the header left open"),
            ("texture", "\ntexture2d<float> t;", "", "line 2 of its source: textures"),
            ("include", "", '#include "mlx/steel/gemm.h"', "line 1 of its header: .*gemm.h"),
            ("stack", "volatile float big[1 << 20]; out[0] = big[zero];", "", "bytes of stack"),
            ("division", "out[0] = int(thread_position_in_grid.x) / zero;", "", "by zero"),
            ("bounds", f"{BARRIER} out[0] = out[(1L << 60) + zero];", "", "out of the bounds"),
            (
                "barriers",
                f"if (thread_position_in_grid.x < 32) {BARRIER}\nelse {BARRIER}",
                "",
                "deadlock.*different barriers, in line 1 of the source and in line 2",
            ),
            (
                "lanes",
                f"if (thread_index_in_simdgroup < 9) {BARRIER}\nout[0] = simd_sum(1);",
                "",
                "deadlock.*barrier in line 1 .*call in line 2",
            ),
            (
                "polling",
                "while (!atomic_load_explicit((device atomic_int*)out, memory_order_relaxed)) {}",
                "",
                "deadlock.*loop in line 1",
            ),
        ]
    ),
)
def test_bad_source(source, header, message):
    with pytest.raises(RuntimeError, match=message) as caught:
        run(source, {"zero": 0}, (1,), 64, 64, header=header, call={"init_value": 0})
    assert len(str(caught.value)) < 600
    check_engine_works()


def test_a_read_before_an_input_that_is_discarded_does_no_harm():
    source = "float early = *(volatile float*)(x - x_shape[0]); out[0] = x[0] > 0 ? x[1] : early;"
    check(run(source, {"x": mx.ones(1 << 24)}, (1,), 1, 1), [1])


def test_a_missing_compiler_is_named(monkeypatch, tmp_path):
    monkeypatch.setenv("TREADLE_CXX", "no-such-compiler")
    with pytest.raises(RuntimeError, match="C\\+\\+ compiler.*TREADLE_CXX.*no-such-compiler"):
        square(mx.ones(2))
    monkeypatch.delenv("TREADLE_CXX")
    monkeypatch.delenv("CXX", raising=False)
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(RuntimeError, match="C\\+\\+ compiler.*PATH"):
        square(mx.ones(2))


def test_a_cache_that_others_can_write_is_refused(monkeypatch, tmp_path):
    tmp_path.chmod(0o777)
    monkeypatch.setenv("TREADLE_KERNEL_CACHE", str(tmp_path))
    with pytest.raises(OSError, match="is not private"):
        square(mx.ones(2))


def test_processes_share_a_private_cache_and_mend_it(tmp_path):
    folder = tmp_path / "a b; $(c)" / "cache"
    environment = os.environ | {"TREADLE_KERNEL_CACHE": str(folder)}

    def succeeds(_=None):
        return run_python(SQUARE_PROGRAM, environment) == "[0.0, 1.0, 4.0]"

    with ThreadPoolExecutor(3) as pool:
        assert all(pool.map(succeeds, range(3)))
    (entry,) = folder.iterdir()
    assert folder.stat().st_mode & 0o777 == 0o700
    first = entry.stat()
    assert succeeds() and entry.stat().st_mtime_ns == first.st_mtime_ns
    entry.write_bytes(entry.read_bytes()[:2000])
    assert succeeds() and entry.stat().st_size == first.st_size


def test_a_fault_outside_a_kernel_still_ends_the_process():
    program = f"import ctypes, treadle.core as mx\n{SQUARE_PROGRAM}\nctypes.string_at(1)"
    assert subprocess.run([sys.executable, "-c", program], capture_output=True).returncode == -11


def test_a_capture_writes_the_trace(tmp_path):
    path = tmp_path / "run.gputrace"
    with pytest.raises(OSError):
        mx.metal.start_capture(str(tmp_path / "missing" / "run"))
    mx.metal.start_capture(str(path))
    with pytest.raises(RuntimeError, match="already running"):
        mx.metal.start_capture(str(path))
    mx.eval(square(mx.ones(8)))
    mx.metal.stop_capture()
    mx.metal.stop_capture()
    assert "CustomKernel" in {
        event["name"] for event in json.loads(path.read_text())["traceEvents"]
    }
    assert not mx.metal.is_available()


@pytest.mark.parametrize(
    ("changes", "error", "message"),
    [
        ({"stream": mx.cpu}, RuntimeError, "'copy' is code for an NVIDIA GPU.*cuda_kernel runs"),
        ({"compiled_source": b""}, ValueError, "'copy' has no code"),
        ({"output_dtypes": []}, ValueError, "got 1 output_shapes and 0 output_dtypes"),
        ({"scalars": [1j]}, ValueError, "a scalar must be a bool, an integer or a real number"),
        ({"threadgroup": (2048, 1, 1)}, ValueError, "at most 1024 threads"),
    ],
)
def test_compiled_cuda_code_is_checked_and_needs_a_gpu(changes, error, message):
    arguments = {
        "name": "copy",
        "compiled_source": b".version 8.0",
        "inputs": [mx.ones(2)],
        "output_shapes": [(2,)],
        "output_dtypes": [mx.float32],
        "scalars": [2],
        "grid": (2, 1, 1),
        "threadgroup": (2, 1, 1),
    }
    with pytest.raises(error, match=message):
        mx.fast.precompiled_cuda_kernel(**arguments | changes)
