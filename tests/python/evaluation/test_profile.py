import json
import os
import subprocess
import sys

import pytest

import treadle
import treadle.core as mx


def ready(*shape):
    x = mx.random.normal(shape)
    mx.eval(x)
    return x


def totals(profile):
    return {op.name: op for op in profile.ops()}


def test_counts_calls_arithmetic_and_bytes():
    a, b, c = ready(30, 20), ready(20, 10), ready(30, 20)
    with treadle.profile() as profile:
        mx.eval(a @ b, c @ b, a.T, mx.exp(a * a))
    ops = totals(profile)
    assert set(ops) == {"Matmul", "Transpose", "Multiply+Exp"}
    assert (ops["Matmul"].calls, ops["Matmul"].operations) == (2, 2 * 2 * 30 * 20 * 10)
    assert ops["Matmul"].bytes == 2 * 4 * (600 + 200 + 300)
    assert ops["Matmul"].peak_memory >= 4 * (600 + 200 + 600)
    assert (ops["Multiply+Exp"].operations, ops["Transpose"].bytes) == (1200, 0)
    seconds = [op.seconds for op in profile.ops()]
    assert seconds == sorted(seconds, reverse=True) and seconds[-1] > 0


def test_counts_only_the_work_that_an_op_needs():
    table, q, experts, x = ready(1000, 8), ready(1, 2, 4, 8), ready(10, 8, 8), ready(1, 8)
    picked = mx.array([3])
    with treadle.profile() as profile:
        attended = mx.fast.scaled_dot_product_attention(q, q, q, scale=1, mask="causal")
        mx.eval(table[picked], attended, mx.gather_mm(x, experts, picked * 0, picked))
    ops = totals(profile)
    assert ops["Gather"].bytes == 2 * 4 * 8
    assert ops["ScaledDotProductAttention"].operations == 2 * 2 * (1 + 2 + 3 + 4) * 16
    assert ops["GatherMM"].bytes == pytest.approx(4 * (8 + 64 + 8 + 2))


def test_covers_background_work_and_nothing_after_its_block():
    a = ready(64, 64)
    with treadle.profile() as outer:
        with treadle.profile() as inner:
            mx.async_eval(a @ a)
        mx.eval(a.sum())
    mx.eval(mx.exp(a))
    assert set(totals(inner)) == {"Matmul"}
    assert {"Matmul", "Sum"} <= set(totals(outer)) and "Exp" not in totals(outer)


def test_table_and_trace(tmp_path):
    a = ready(8, 8)
    with treadle.profile() as profile:
        mx.eval(a @ a)
    header, row, total = (line.split() for line in str(profile).splitlines())
    assert header[:5] == ["op", "calls", "ms", "%", "GFLOP/s"]
    assert (row[:2], row[3], total[:2]) == (["Matmul", "1"], "100.0", ["total", "1"])

    profile.save_trace(tmp_path / "trace.json")
    _, event = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    assert (event["name"], event["ph"], event["args"]["operations"]) == ("Matmul", "X", 1024)
    assert event["args"]["operands"] == "float32(8, 8), float32(8, 8) -> float32(8, 8)"
    with pytest.raises(OSError, match="missing"):
        profile.save_trace(tmp_path / "missing" / "trace.json")


@pytest.mark.parametrize("name", ["trace.json", "missing/trace.json"])
def test_the_environment_profiles_a_whole_program(tmp_path, name):
    program = "import os, treadle.core as mx; os.chdir('/'); mx.eval(mx.eye(3) @ mx.eye(3))"
    done = subprocess.run(
        [sys.executable, "-c", program],
        cwd=tmp_path,
        env={**os.environ, "TREADLE_PROFILE": name},
        capture_output=True,
        text=True,
        check=True,
    )
    assert "Matmul" in done.stderr
    if name.startswith("missing"):
        assert "cannot write" in done.stderr
    else:
        events = json.loads((tmp_path / name).read_text())["traceEvents"]
        assert "Matmul" in {event["name"] for event in events}
