"""TREADLE_CHECK_NAN=1."""

import os
import textwrap

from support import run_python


def reports(tmp_path, source, setting="1"):
    """Evaluates the `cases` of a file, and gives each one's error or "sound"."""
    path = tmp_path / "model.py"
    path.write_text(textwrap.dedent(source).lstrip())
    program = f"""
        import runpy, treadle.nn as nn, treadle.optimizers as optim
        names = runpy.run_path({str(path)!r}, dict(mx=mx, nn=nn, optim=optim))
        for case in names["cases"]:
            try:
                mx.eval(case)
                print("sound")
            except FloatingPointError as error:
                print(error)
    """
    printed = run_python(program, os.environ | {"TREADLE_CHECK_NAN": setting})
    return printed.replace(f"{tmp_path}/", "").splitlines()


FUSIBLE = """
    def block(x):
        y = x - 2
        y = mx.log(y)
        return mx.sqrt(y * 2).sum()
    cases = [block(mx.ones((2, 3))), mx.compile(block)(mx.ones(4)), block(mx.full(3, 5.0))]
"""


def test_the_first_op_is_named_with_its_shapes_and_line(tmp_path):
    assert reports(tmp_path, FUSIBLE) == [
        "[Log] made a NaN: float32(2, 3) -> float32(2, 3), built at model.py:3 in block",
        "[Log] made a NaN: float32(4,) -> float32(4,), built at model.py:3 in block",
        "sound",
    ]


def test_it_is_off_unless_it_is_asked_for(tmp_path):
    assert reports(tmp_path, FUSIBLE, "0") == ["sound"] * 3


def test_a_nan_at_the_end_of_any_inexact_array_is_found(tmp_path):
    source = """
        x = mx.where(mx.arange(3000) == 2999, mx.inf, 1.0)
        dtypes = [mx.float16, mx.bfloat16, mx.float32, mx.float64, mx.complex64]
        cases = [x.astype(dtype) - x.astype(dtype) for dtype in dtypes]
    """
    assert [line[:21] for line in reports(tmp_path, source)] == ["[Subtract] made a NaN"] * 5


def test_a_layer_is_reported_at_the_line_that_calls_it(tmp_path):
    source = """
        norm = nn.LayerNorm(2)
        cases = [norm(mx.array([[mx.inf, 1.0]]))]
    """
    (report,) = reports(tmp_path, source)
    assert report.startswith("[LayerNorm] made a NaN: float32(1, 2), ")
    assert report.endswith("built at model.py:2 in <module>")


def test_a_derivative_is_reported_at_the_line_of_its_op(tmp_path):
    source = """
        def length(x):
            return mx.sqrt(
                (x * mx.ones(3)).sum()
            ) * 0
        cases = [mx.grad(length)(mx.zeros(3)), mx.jvp(length, [mx.zeros(3)], [mx.zeros(3)])]
    """
    for report in reports(tmp_path, source):
        assert report.endswith("in the derivative of Sqrt, built at model.py:2 in length")


def test_a_nan_that_was_given_is_no_fault(tmp_path):
    source = """
        x = mx.array([1.0, mx.nan])
        cases = [mx.nan_to_num(x * 2 + 1), mx.full(3, mx.nan), mx.sort(x), mx.zeros((0, 2)) / 0]
    """
    assert reports(tmp_path, source) == ["sound"] * 4


def test_sound_training_raises_nothing(tmp_path):
    source = """
        model = nn.Sequential(nn.Embedding(9, 16), nn.TransformerEncoder(1, 16, 2, dropout=0.1))
        embed, encode = model.layers
        tokens, optimizer = mx.arange(8).reshape(2, 4), optim.AdamW(1e-3)
        def loss():
            logits = embed.as_linear(nn.gelu(encode(embed(tokens), "causal")))
            return nn.losses.cross_entropy(logits, tokens).mean()
        value, gradients = nn.value_and_grad(model, loss)()
        optimizer.update(model, optim.clip_grad_norm(gradients, 1.0)[0])
        cases = [[value, model.parameters(), optimizer.state], mx.random.normal((999,))]
    """
    assert reports(tmp_path, source) == ["sound"] * 2
