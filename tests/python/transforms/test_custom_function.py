"""Functions with their own rules for the transforms."""

import gc
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import treadle.core as mx
from support import check, check_engine_works, each_named, sample

X = mx.array([1.0, 2.0])
Y = mx.array([3.0, -1.0])


def product():
    return mx.custom_function(lambda x, y: x * y)


def gradients(function, *arguments):
    return mx.grad(lambda *xs: function(*xs).sum(), range(len(arguments)))(*arguments)


def test_without_rules_it_is_the_function():
    function = product()
    check(function(X, Y), [3, -2])
    check(gradients(function, X, Y)[0], Y)
    check(mx.jvp(function, [X, Y], [Y, X])[1][0], [10, 5])
    check(mx.vmap(function)(X, Y), [3, -2])
    assert mx.custom_function(gradients).__name__ == "gradients"


def test_each_rule_replaces_only_its_own_transform():
    function = product()
    function.vjp(lambda primals, cotangent, output: (output * cotangent, None))
    dx, dy = gradients(function, X, Y)
    check(dx, [3, -2])
    check(dy, [0, 0])
    check(mx.jvp(function, [X, Y], [Y, X])[1][0], [10, 5])

    function.jvp(lambda primals, tangents: tangents[0] * 7 + (tangents[1] is None))
    check(mx.jvp(function, [X, Y], [X, X])[1][0], [7, 14])
    check(mx.jvp(lambda x: function(x, Y), [X], [X])[1][0], [8, 15])

    @function.vmap
    def outer_sum(inputs, axes):
        assert axes == (0, None)
        return inputs[1][:, None] + inputs[0], 1

    check(mx.vmap(function, (0, None))(X, Y), [[4, 0], [5, 1]])


def test_rules_get_trees_constants_and_keywords():
    @mx.custom_function
    def function(tree, power, *, shift):
        return {"y": tree["a"] ** power + tree["b"] + shift, "unused": tree["a"], "label": "kept"}

    @function.vjp
    def pull(primals, cotangents, outputs, *, shift):
        assert (primals[1], outputs["label"], shift) == (2, "kept", 5)
        check(cotangents["unused"], [0, 0])
        return {"b": cotangents["y"] * 20, "a": cotangents["y"] * 10}, None

    gradient = mx.grad(lambda tree: function(tree, 2, shift=5)["y"].sum())({"a": X, "b": Y})
    check(gradient["a"], [10, 10])
    check(gradient["b"], [20, 20])


def test_a_vjp_rule_may_leave_out_the_constants():
    function = mx.custom_function(lambda x, scale, y: x * scale + y)
    function.vjp(lambda primals, cotangent, output: (cotangent * 2, cotangent * 3))
    check(gradients(lambda x, y: function(x, 9, y), X, Y)[1], [3, 3])


def test_function_and_rule_may_compute_elsewhere():
    function = mx.custom_function(lambda x: mx.array(np.sin(np.array(x))))
    function.vjp(lambda x, cotangent, y: cotangent * mx.array(np.cos(np.array(x))))
    check(gradients(lambda x: function(2 * x), X), 2 * np.cos([2, 4]), 1e-6)


@pytest.mark.parametrize("wrap", [mx.vmap, mx.compile, mx.checkpoint, mx.custom_function])
def test_a_rule_holds_through_other_transforms(wrap):
    rounded = mx.custom_function(mx.round)
    rounded.vjp(lambda x, cotangent, y: cotangent * x)
    check(gradients(wrap(lambda x: rounded(x)), X), X)
    check(wrap(mx.grad(lambda x: rounded(x).sum()))(X), X)


def test_a_second_derivative_meets_the_rule_again():
    function = mx.custom_function(mx.exp)
    function.vjp(lambda x, cotangent, y: 3 * cotangent * y)
    check(mx.grad(mx.grad(function))(mx.array(0.0)), 9)


@pytest.mark.parametrize("result", [X, (X, Y, X), (X, "text"), (X, mx.ones(3)), {"x": X, "y": Y}])
def test_refuses_a_vjp_of_the_wrong_form(result):
    function = product().vjp(lambda *_: result)
    with pytest.raises(ValueError, match=r"^\[custom_function\].*vjp rule"):
        gradients(function, X, Y)
    check_engine_works()


@pytest.mark.parametrize("result", [X, (X, "0"), (X, (0, 0)), (mx.ones(3), 0), (None, 0)])
def test_refuses_a_vmap_of_the_wrong_form(result):
    with pytest.raises(ValueError, match=r"^\[custom_function\]"):
        mx.vmap(product().vmap(lambda *_: result))(X, Y)


def test_refuses_a_tangent_that_the_rule_cannot_be_told_of():
    function = product().jvp(lambda primals, tangents, y: tangents * y)
    check(mx.jvp(lambda x: function(x, y=Y), [X], [X])[1][0], [3, -2])
    with pytest.raises(ValueError, match="keyword"):
        mx.jvp(lambda y: function(X, y=y), [Y], [X])


def test_an_error_in_a_rule_reaches_the_caller():
    with pytest.raises(ZeroDivisionError):
        gradients(product().vjp(lambda *_: 1 / 0), X, Y)
    check(gradients(product(), X, Y)[1], X)


def test_a_lazy_result_does_not_keep_the_rules_alive():
    class Rule:
        def __call__(self, x, cotangent, y):
            return cotangent * y

    rule = Rule()
    watcher = weakref.ref(rule)
    rule.result = mx.vjp(mx.custom_function(mx.exp).vjp(rule), [X], [Y])
    result = rule.result
    del rule
    gc.collect()
    assert watcher() is None
    mx.async_eval(result)
    check(result[1][0], np.exp([1, 2]) * [3, -1], 1e-6)


def test_threads_keep_their_rules_apart():
    x, found = mx.array(sample(50)), {}

    def work(scale):
        function = mx.custom_function(lambda a: a * 1).vjp(
            lambda a, cotangent, y: cotangent * scale
        )
        found[scale] = {gradients(function, x).sum().item() for _ in range(100)}

    threads = [threading.Thread(target=work, args=(scale,)) for scale in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert found == {scale: {50 * scale} for scale in range(4)}


def straight_through():
    rounded = mx.custom_function(lambda x, scale=1: mx.round(x) * scale)
    return rounded.vjp(lambda primal, cotangent, output, scale=1: cotangent * scale)


def on_worker(function, *args):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(function, *args).result()


@pytest.mark.parametrize("wrap", [lambda f: f, mx.compile, mx.checkpoint, mx.vmap])
def test_a_rule_holds_in_a_branch_that_a_worker_builds(wrap):
    branch = wrap(straight_through())
    for _ in range(2):
        check(mx.grad(lambda x: on_worker(branch, x).sum())(mx.array([0.2, 1.7])), [1, 1])


def test_a_function_compiled_on_a_worker_keeps_no_tracer():
    held = []
    scaled = mx.compile(lambda x: x * held[-1])

    def loss(w):
        held.append(w)
        return on_worker(scaled, mx.array(3.0))

    assert [mx.grad(loss)(mx.array(w)).item() for w in (1.0, 2.0)] == [3, 3]


@pytest.mark.parametrize("inner_on_worker", [False, True])
@each_named(
    "square",
    plain=mx.square,
    checkpoint=mx.checkpoint(mx.square),
    grad=mx.grad(lambda x: (x**3).sum() / 3),
    jvp=lambda x: mx.jvp(lambda v: v**3 / 3, [x], [mx.ones(3)])[1][0],
    vmap=mx.vmap(mx.square),
)
def test_reading_a_value_on_another_thread_keeps_its_gradient(square, inner_on_worker):
    def loss(x):
        y = on_worker(square, x) if inner_on_worker else square(x)
        on_worker((y + 1).tolist)
        return y.sum()

    check(mx.grad(loss)(mx.array([1.0, 2.0, 3.0])), [2, 4, 6], 1e-6)


def test_a_keyword_array_that_needs_a_gradient_is_refused():
    rounded, x = straight_through(), mx.array(1.2)
    assert mx.grad(lambda x: rounded(x, scale=mx.stop_gradient(x * 0 + 2)))(x).item() == 2
    with pytest.raises(ValueError, match="passed by keyword needs a gradient"):
        mx.grad(lambda scale: rounded(x, scale=scale))(x)


def test_an_exported_rule_is_not_replaced_by_another(tmp_path):
    path = str(tmp_path / "f.mlxfn")
    mx.export_function(path, straight_through(), mx.zeros(2), shapeless=True)
    imported = mx.import_function(path)
    check(imported(mx.array([0.2, 1.7, 3.0]))[0], [0, 2, 3])
    with pytest.raises(ValueError, match="custom vjp rule, which export does not keep"):
        mx.grad(lambda x: imported(x)[0].sum())(mx.zeros(2))
