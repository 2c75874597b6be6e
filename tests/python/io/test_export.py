"""Functions as files and graphs as pictures. test_properties.py exports each general op."""

import io
import re
import struct

import numpy as np
import pytest

import treadle.core as mx
from support import check, check_engine_works, run_python, sample
from treadle import nn

X = mx.array([1.0, 2.0])
Y = mx.array([3.0, -1.0])


@pytest.fixture
def path(tmp_path):
    return tmp_path / "größe.mlxfn"


def test_a_file_holds_the_graph_and_its_constants(path):
    table = mx.array([10.0, 20.0]) * 2
    mx.export_function(path, lambda x, *, by: (x * by + table, table), X, by=Y, metadata="模型\n")
    program = f"""
        function, metadata = mx.import_function({str(path)!r}, return_metadata=True)
        results = function(mx.array([1.0, 0.0]), by=mx.array([5.0, 5.0]))
        print(type(results).__name__, [x.tolist() for x in results], ascii(metadata))
    """
    assert run_python(program) == r"tuple [[25.0, 40.0], [20.0, 40.0]] '\u6a21\u578b\n'"


def test_arguments_may_come_in_a_sequence_and_a_dict(path):
    mx.export_function(path, lambda x, b, a: x + 10 * a + 100 * b, (X,), {"b": X, "a": X})
    imported = mx.import_function(path)
    for (result,) in (
        imported([X], {"a": X, "b": Y}),
        imported(X, b=Y, a=X),
        imported([X], a=X, b=Y),
    ):
        check(result, [311, -78])


@pytest.mark.parametrize(
    "call",
    [
        lambda f: f(X),
        lambda f: f(X, Y),
        lambda f: f(X, z=Y),
        lambda f: f(X[:1], y=Y),
        lambda f: f(X, y=1.0),
    ],
    ids=["few", "position", "name", "shape", "number"],
)
def test_refuses_arguments_that_were_not_exported(path, call):
    mx.export_function(path, lambda x, y: x + y, X, y=Y)
    with pytest.raises(ValueError, match=r"^\[import_function\]"):
        call(mx.import_function(path))


@pytest.mark.parametrize(
    "function",
    [lambda x: None, lambda x: {"x": x}, lambda x: x * x.sum().item()],
    ids=["none", "dict", "reads"],
)
def test_a_failed_export_leaves_the_old_file(path, function):
    mx.export_function(path, mx.negative, X)
    with pytest.raises(ValueError, match=r"^\[(export_function|eval)\]"):
        mx.export_function(path, function, X)
    with (
        pytest.raises(ValueError, match=r"^\[(exporter|eval)\]"),
        mx.exporter(path, function) as export,
    ):
        export(X)
    check(mx.import_function(path)(X)[0], [-1, -2])


def test_traces_share_a_weight_and_store_no_zeros(path):
    weight = mx.array(sample(25_000, 2))

    def function(*xs):
        return sum(xs) @ (1 + weight.T) + mx.zeros(25_000), weight.T

    with mx.exporter(path, function) as export:
        for count in range(1, 4):
            export(*[X] * count)
    assert weight.nbytes < path.stat().st_size < 1.1 * weight.nbytes
    for actual, expected in zip(mx.import_function(path)(X, Y), function(X, Y), strict=True):
        check(actual, expected)
    with pytest.raises(RuntimeError, match="closed"):
        export(X)


def test_an_exporter_outside_a_block_writes_at_once(path):
    mx.exporter(path, mx.square)(X)
    check(mx.import_function(path)(Y)[0], [9, 1])


def test_a_shapeless_file_serves_other_lengths(path):
    norm, linear = nn.RMSNorm(4), nn.Linear(4, 3)

    def function(x):
        x = (x - x.mean(0)) / (x.var(0, ddof=1) + mx.ones_like(x))
        return mx.softmax(linear(norm(x)), -1).flatten()

    mx.export_function(path, function, mx.ones((1, 4)), shapeless=True)
    for rows in (2, 7):
        x = mx.array(sample(rows, 4))
        check(mx.import_function(path)(x)[0], function(x))


def test_a_graph_with_a_fixed_length_refuses_others(path):
    mx.export_function(path, lambda x: x[::-1], X, shapeless=True)
    with pytest.raises(ValueError, match=r"float32\(3,\)"):
        mx.import_function(path)(mx.ones(3))


def test_a_training_step_exports_and_an_import_can_be_transformed(path):
    block = nn.TransformerEncoderLayer(8, 2)

    def loss(x):
        rotated = mx.fast.rope(x, 4, traditional=False, base=100.0, scale=1.0, offset=2)
        return mx.fast.cross_entropy(
            mx.checkpoint(block)(rotated, None), mx.array([[1, 2, 3]])
        ).sum()

    x = mx.array(sample(1, 3, 8))
    mx.export_function(path, mx.grad(loss), x)
    check(mx.import_function(path)(x)[0], mx.grad(loss)(x), 1e-5)
    mx.export_function(path, loss, x)
    imported = mx.import_function(path)
    check(mx.grad(lambda a: imported(a)[0])(x), mx.grad(loss)(x), 1e-5)


class TestOtherFiles:
    def test_one_from_mlx_says_so(self, path):
        path.write_bytes(struct.pack("<Q", 6) + b"0.32.2" + bytes(40))
        with pytest.raises(mx.FileError, match="exported by MLX"):
            mx.import_function(path)

    def test_weights_are_no_function(self, tmp_path):
        mx.save_safetensors(tmp_path / "weights.safetensors", {"x": X})
        with pytest.raises(mx.FileError, match="no exported function"):
            mx.import_function(tmp_path / "weights.safetensors")

    def test_a_later_version_is_named(self, path):
        mx.export_function(path, mx.exp, X)
        path.write_bytes(re.sub(rb'(version": ?")1', rb"\g<1>7", path.read_bytes()))
        with pytest.raises(mx.FileError, match="version 7"):
            mx.import_function(path)

    def test_a_damaged_graph_raises_or_runs(self, path):
        def function(x):
            rows = mx.stack([x[::-1], mx.cumsum(x)]).T[mx.array([1, 0])]
            return mx.depends(mx.sort(rows.at[mx.array(0)].add(x)).sum(0), [x])

        mx.export_function(path, function, X)
        whole, refusals = path.read_bytes(), 0
        start, end = re.search(rb'traces": ?"([^"]*)', whole).span(1)
        digits = [i for i in range(start, end) if whole[i : i + 1].isdigit()]
        for i, digit in zip(
            digits, np.random.default_rng(0).choice(list("0129"), len(digits)), strict=True
        ):
            path.write_bytes(whole[:i] + digit.encode() + whole[i + 1 :])
            try:
                mx.eval(mx.import_function(path)(X))
            except (mx.FileError, ValueError, IndexError):
                refusals += 1
        assert refusals > len(digits) / 3
        check_engine_works()


def test_a_callback_gets_a_connected_graph():
    entries = []
    mx.export_function(
        entries.append, lambda x, y: mx.log2(x * 2).sum(0, keepdims=True) + y, X, y=Y
    )
    inputs, keywords, outputs, constants, *steps = entries
    assert inputs == {
        "type": "inputs",
        "inputs": [("A", (2,), mx.float32), ("B", (2,), mx.float32)],
    }
    assert keywords == {"type": "keyword_inputs", "keywords": [("y", "B")]}
    assert [step["name"] for step in steps] == ["Multiply", "Log", "Sum", "Add"]
    ((constant, value),) = constants["constants"]
    check(value, 2)
    known = {"A", "B", constant}
    for step in steps:
        assert {name for name, _, _ in step["inputs"]} <= known
        known |= {name for name, _, _ in step["outputs"]}
    assert outputs["outputs"] == steps[-1]["outputs"]


class TestDot:
    def dot(self, *args, **kwargs):
        text = io.StringIO()
        mx.export_to_dot(text, *args, **kwargs)
        return text.getvalue()

    def test_shows_what_is_still_to_compute(self, tmp_path):
        y = mx.sort(X)
        text = self.dot(**{'say "x"': X, "1": y})
        assert r'"say \"x\"" -> 2' in text
        assert '2 [label ="Sort"' in text
        assert '2 -> "1"' in text
        mx.export_to_dot(tmp_path / "graph.dot", [y])
        assert (tmp_path / "graph.dot").read_text() == self.dot(y)
        mx.eval(y)
        assert "label" not in self.dot(y)

    def test_frames_the_ops_that_run_as_one_loop(self):
        y = mx.tanh(mx.sort(mx.exp(X * Y)))
        assert re.findall(r'cluster_\d+ { label="(\w+)"', self.dot(y)) == ["CompiledMultiplyExp"]
        check(y, np.tanh(np.exp([-2, 3])), 1e-6)

    def test_works_inside_a_transform(self):
        texts = []
        mx.vmap(lambda x: texts.append(self.dot(mx.exp(-x))) or x)(X)
        assert "Placeholder" in texts[0]
