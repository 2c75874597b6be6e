"""Uses of libmlxc's closures, transforms and custom kernels. Each `check_` takes a client."""

import ctypes as ct

import numpy as np
import pytest

from mlxc_client import F32, I32, Failure, Handle
from mlxc_ops import CUBE, ROW, X, Y


def ints(pointer, count):
    return list((ct.c_int * count).from_address(pointer))


def check_each_kind_of_closure(c, folder):
    def keywords(out, args, named, *_):
        return c.give(out, [*c.items(args), c.map_string_to_array_get(Handle(named), "y")])

    def gradient(values, gradients, args, *_):
        return c.give(values, c.items(args)) + c.give(gradients, [Y])

    def backward(out, *lists):
        return c.give(out, [c.items(each)[0] for each in lists[:3]])

    def forward(out, args, tangents, moving, count, *_):
        return c.give(out, [*c.items(args), *c.items(tangents), np.int32(ints(moving, count))])

    def batched(out, out_axes, args, axes, count, *_):
        c.vector_int_append_data(Handle.from_address(out_axes), ints(axes, count))
        return c.give(out, c.items(args))

    for kind, function, arguments, expected in [
        ("", lambda out, args, *_: c.give(out, c.items(args)[::-1]), ([X, Y],), [Y, X]),
        ("_kwargs", keywords, ([X], {"y": Y}), [X, Y]),
        ("_value_and_grad", gradient, ([X],), [[X], [Y]]),
        ("_custom", backward, ([X], [Y], [ROW]), [X, Y, ROW]),
        ("_custom_jvp", forward, ([X], [Y], [0, 2]), [X, Y, [0, 2]]),
        ("_custom_vmap", batched, ([X], [1, -1]), [[X], [1, -1]]),
    ]:
        name, events = f"mlx_closure{kind}", []
        c.same(c.call(f"{name}_apply", c.call(f"{name}_new_func", function), *arguments), expected)
        first = c.call(
            f"{name}_new_func_payload",
            lambda *given: events.append(given[-1]) or function(*given),
            9,
            lambda payload: events.append(-payload),
        )
        second = c.call(f"{name}_set", first, into=c.call(f"{name}_new"))
        c.free(first)
        c.same(c.call(f"{name}_apply", second, *arguments), expected)
        c.free(second)
        assert events == [9, -9]
        with pytest.raises(Failure, match="a callback returned 3"):
            c.call(f"{name}_apply", c.call(f"{name}_new_func", lambda *_: 3), *arguments)

    unary = c.closure_new_unary(
        lambda out, x: c.exp(Handle(x), into=Handle.from_address(out)) and 0
    )
    c.same(c.closure_apply(unary, [X]), [np.exp(X)])
    with pytest.raises(Failure, match="result must not be empty"):
        c.closure_apply(c.closure_new_unary(lambda *_: 0), [X])


def check_derivatives(c, folder):
    product = c.closure(lambda x, y: [c.multiply(x, y)])
    c.same(c.vjp(c.checkpoint(product), [X, Y], [X]), [[X * Y], [X * Y, X * X]])
    c.same(c.jvp(product, [X, Y], [Y, Y]), [[X * Y], [Y * Y + X * Y]])
    loss = c.closure(lambda x, y: [c.sum(c.multiply(x, y), False)])
    both = c.closure_value_and_grad_apply(c.value_and_grad(loss, [1]), [X, Y])
    c.same(both, [[(X * Y).sum()], [X]])
    blocks = c.closure(lambda x: [c.gather(x, [np.int32([0, 1])], [0], [2])])
    c.same(c.vjp(blocks, [ROW], [np.ones((2, 2), np.float32)])[1], [[1, 2, 1, 0]])
    with pytest.raises(Failure, match="a callback returned 1"):
        c.vjp(c.closure_new_func(lambda *_: 1), [X], [X])


def check_custom_rules(c, folder):
    def batched(out, out_axes, args, axes, count):
        c.vector_int_append_data(Handle.from_address(out_axes), ints(axes, count))
        return c.give(out, [c.negative(c.items(args)[0])])

    function = c.closure(lambda x: [c.exp(x)])
    backward = c.closure_custom_new_func(
        lambda out, args, cotangents, _: c.give(out, c.items(args))
    )
    forward = c.closure_custom_jvp_new_func(lambda out, _, moved, *__: c.give(out, c.items(moved)))
    c.same(c.vjp(c.custom_vjp(function, backward), [X], [Y]), [[np.exp(X)], [X]])
    custom = c.custom_function(function, None, forward, c.closure_custom_vmap_new_func(batched))
    c.same(c.jvp(custom, [X], [Y])[1], [Y])
    c.same(c.detail_vmap_replace([X], *c.detail_vmap_trace(custom, [X], [0]), [0], [0]), [-X])


def check_vmap_in_two_halves(c, folder):
    function = c.closure(lambda x, row: [c.add(x, row), c.linalg_qr(x)[1]])
    row = c.array(ROW)
    traced = c.detail_vmap_trace(function, [CUBE, row], [1, -1])
    other = CUBE[:, :2] * 2
    sums, triangles = c.value(c.detail_vmap_replace([other, row], *traced, [1, -1], [1, 0]))
    c.same(sums, other + ROW)
    c.same(abs(triangles), abs(np.linalg.qr(other.swapaxes(0, 1))[1]))
    with pytest.raises(Failure, match="must be the array that was traced"):
        c.detail_vmap_replace([CUBE, ROW], *traced, [1, -1], [1, 0])


def check_compiling(c, folder):
    traces = []

    def runs(closure, x=X):
        before = len(traces)
        c.same(c.closure_apply(closure, [x]), [x * x.size])
        return len(traces) - before

    def scaled(x):
        traces.append(x)
        return [c.multiply(x, c.number_of_elements(x, [], True, F32))]

    function = c.closure(scaled)
    compiled = c.compile(function, True)
    assert [runs(compiled), runs(compiled), runs(compiled, X[:2])] == [1, 0, 1]
    c.disable_compile()
    assert runs(compiled) == 1
    c.enable_compile()
    assert runs(compiled) == 0
    for mode, expected in [(0, 1), (3, 0)]:
        c.set_compile_mode(mode)
        assert runs(compiled) == expected

    def numbered(number, *constants):
        return runs(c.detail_compile(function, number, False, constants))

    cache = [c.detail_compile_cache(into=c.compile_cache_new())] if c.is_since("0.7") else []
    assert [numbered(1), numbered(1), numbered(1, 5), numbered(2)] == [1, 0, 1, 1]
    c.detail_compile_erase(*cache, 1)
    assert [numbered(1, 5), numbered(2)] == [1, 0]
    c.detail_compile_clear_cache(*cache)
    assert numbered(2) == 1
    c.detail_compile_clear_cache(*cache)


def check_exporting(c, folder):
    def named(out, args, kwargs):
        return c.give(
            out, [c.add(c.items(args)[0], c.map_string_to_array_get(Handle(kwargs), "y"))]
        )

    path, difference = folder / "f.mlxfn", c.closure(lambda x, y: [c.subtract(x, y)])
    c.export_function(path, difference, [X, Y], False)
    c.same(c.imported_function_apply(c.imported_function_new(path), [Y, X]), [Y - X])
    c.same(c.imported_function_apply_kwargs(c.imported_function_new(path), [Y], {"x": X}), [Y - X])
    c.export_function_kwargs(path, c.closure_kwargs_new_func(named), [X], {"y": Y}, False)
    c.same(c.imported_function_apply_kwargs(c.imported_function_new(path), [X], {"y": X}), [2 * X])
    exporter = c.function_exporter_new(path, difference, False)
    c.function_exporter_apply(exporter, [ROW, ROW])
    c.function_exporter_apply_kwargs(exporter, [X], {"y": ROW})
    imported = c.imported_function_new(path)
    c.same(c.imported_function_apply(imported, [ROW, Y[0]]), [ROW - Y[0]])
    c.same(c.imported_function_apply_kwargs(imported, [Y], {"y": ROW}), [Y - ROW])


def check_custom_kernels(c, folder):
    for language, position, last in [
        ("metal", "thread_position_in_grid.x", False),
        ("cuda", "blockIdx.x * blockDim.x + threadIdx.x", 0),
    ]:
        if not c.has(f"fast_{language}_kernel_new"):
            continue
        name = f"mlx_fast_{language}_kernel"
        source = f"int i = {position}; out[i] = T(DOUBLE ? twice(x[i]) : x[i]) + SHIFT;"
        header = "#define twice(v) (2 * (v))\n"
        kernel = c.call(f"{name}_new", "shift", ["x"], ["out"], source, header, True, last)
        config = c.call(f"{name}_config_new")
        for setting, *values in [
            ("add_output_arg", [6], I32),
            ("add_template_arg_bool", "DOUBLE", True),
            ("add_template_arg_dtype", "T", I32),
            ("add_template_arg_int", "SHIFT", 10),
            ("set_grid", 4, 1, 1),
            ("set_thread_group", 2, 1, 1),
            ("set_init_value", 7),
            ("set_verbose", False),
        ]:
            c.call(f"{name}_config_{setting}", config, *values)
        outputs = c.call(f"{name}_apply", kernel, [np.float32([1, 2, 3, 4])], config)
        c.same(outputs, [[12, 14, 16, 18, 7, 7]])
