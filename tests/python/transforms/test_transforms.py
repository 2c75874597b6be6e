"""What grad, vmap, checkpoint and compile do with Python's arguments, results and state."""

import collections
import functools
import gc
import inspect
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import treadle.core as mx
from support import check, sample, to_numpy
from treadle import nn

X = mx.array([1.0, 2.0])
Y = mx.array([3.0, -1.0])


def counted(function):
    @functools.wraps(function)
    def wrapper(*args, **kwargs):
        wrapper.calls += 1
        return function(*args, **kwargs)

    wrapper.calls = 0
    return wrapper


def weighted(x, y, scale=1.0):
    return (x * x * y * scale).sum()


class TestGrad:
    def test_gives_a_tree_like_the_argument(self):
        def loss(tree):
            return (tree["a"] * tree["b"][0]).sum() + tree["b"][1][0] ** 2

        tree = {"a": X, "b": [Y, (mx.array(4.0),)], "unused": mx.ones((2, 1)), "empty": {}}
        value, gradient = mx.value_and_grad(loss)(tree)
        check(value, 17)
        assert list(gradient) == list(tree)
        assert (type(gradient["b"]), type(gradient["b"][1]), gradient["empty"]) == (list, tuple, {})
        check(gradient["a"], [3, -1])
        check(gradient["b"][0], [1, 2])
        check(gradient["b"][1][0], 8)
        check(gradient["unused"], [[0], [0]])
        assert tree["a"] is X

    def test_argnums_pick_positions(self):
        check(mx.grad(weighted)(X, Y), [6, -4])
        check(mx.grad(weighted, argnums=1)(X, Y, scale=2), [2, 8])
        dx, dy = mx.grad(weighted, argnums=(0, 1))(X, Y)
        check(dx, [6, -4])
        check(dy, [1, 4])

    def test_argnames_pick_keywords(self):
        positional, named = mx.grad(weighted, argnames="y")(X, y=Y)
        assert positional is None
        check(named["y"], [1, 4])
        dx, named = mx.grad(weighted, 0, ["scale", "y"])(X, y=Y, scale=mx.array(2.0))
        check(dx, [12, -8])
        check(named["scale"], -1)

    def test_one_array_in_two_places_has_two_gradients(self):
        dx, dy = mx.grad(weighted, argnums=(0, 1))(X, X)
        check(dx, [2, 8])
        check(dy, [1, 4])
        check(mx.grad(lambda x: (x * X).sum())(X), [1, 2])

    def test_further_results_pass_through(self):
        (value, extra), gradient = mx.value_and_grad(lambda x: (x @ x, {"n": 2, "x": x + 1}))(X)
        check(value, 5)
        check(extra["x"], [2, 3])
        check(gradient, [2, 4])
        assert extra["n"] == 2

    def test_nests_without_confusing_the_levels(self):
        check(mx.grad(mx.grad(mx.grad(lambda x: x**4)))(mx.array(2.0)), 48, 1e-6)
        check(mx.grad(lambda x: x * mx.grad(lambda y: x + y)(x))(mx.array(3.0)), 1)

    def test_a_function_may_read_values(self):
        def loss(x):
            doubled = x * 2
            mx.eval(doubled)
            return (doubled * doubled).sum() if doubled[0].item() > 0 else doubled.sum()

        check(mx.grad(loss)(X), [8, 16])
        check(mx.grad(loss)(-X), [2, 2])

    def test_a_function_may_assign_to_its_argument(self):
        def loss(x):
            x[0] = 5.0
            x *= 3
            return x.sum()

        x = mx.array([1.0, 2.0])
        check(mx.grad(loss)(x), [0, 3])
        check(x, [1, 2])

    def test_several_gradients_are_a_tuple(self):
        assert type(mx.grad(weighted, (0, 1))(X, Y)) is tuple

    def test_a_module_arrives_as_itself_and_keeps_its_arrays(self):
        model = nn.Sequential(nn.Linear(2, 1))
        weight, layers = model.layers[0].weight, model.layers
        gradient = mx.grad(lambda m: m(X).sum())(model)
        assert type(gradient) is dict
        check(gradient["layers"][0]["weight"], [[1, 2]])
        with pytest.raises(ZeroDivisionError):
            mx.grad(lambda m: 1 / 0)(model)
        assert model.layers is layers
        assert model.layers[0].weight is weight

    @pytest.mark.parametrize("kind", [dict, collections.OrderedDict])
    def test_changes_to_containers_reach_the_caller(self, kind):
        def loss(tree):
            tree["scaled"] *= 2
            tree["added"] = tree.pop("removed") + 1
            tree["log"][0].append("called")
            return tree["kept"].sum()

        scaled, log = mx.array(3.0), [Y]
        tree = kind(kept=X, scaled=scaled, removed=Y, log=(log,))
        mx.grad(loss)(tree)
        assert list(tree) == ["kept", "scaled", "log", "added"]
        assert tree["kept"] is X
        assert tree["log"][0] is log
        assert (log[0] is Y, log[1]) == (True, "called")
        check(tree["scaled"], 6)
        check(tree["added"], [4, 0])
        check(scaled, 3)

    def test_other_threads_never_see_the_tracers_in_a_plain_tree(self):
        tree = {"w": [X]}

        def loss(traced):
            with ThreadPoolExecutor(1) as pool:
                assert pool.submit(lambda: tree["w"][0] is X).result()
            return traced["w"][0].sum()

        check(mx.grad(loss)(tree)["w"][0], [1, 1])

    def test_vjp_sums_over_outputs(self):
        outputs, (gradient,) = mx.vjp(lambda x: (x, x, x * 3), [X], [Y, Y, X])
        check(outputs[2], [3, 6])
        check(gradient, [9, 4])

    @pytest.mark.parametrize(
        "misuse",
        [
            lambda: mx.grad(lambda x: x)(X),
            lambda: mx.grad(lambda x: 1.0)(X),
            lambda: mx.grad(lambda x: ())(X),
            lambda: mx.grad(weighted, argnums=2)(X, Y),
            lambda: mx.grad(weighted, argnums=(0, 0))(X, Y),
            lambda: mx.grad(weighted, argnames="z")(X, Y),
            lambda: mx.grad(weighted)("text", Y),
            lambda: mx.vjp(mx.exp, [X], []),
            lambda: mx.vjp(mx.exp, [X], [mx.ones(3)]),
        ],
        ids=["vector", "float", "nothing", "past", "twice", "name", "text", "count", "shape"],
    )
    def test_refuses_misuse(self, misuse):
        with pytest.raises(ValueError, match=r"^\[(grad|value_and_grad|vjp)\]"):
            misuse()
        check(mx.grad(weighted)(X, Y), [6, -4])


class TestVmap:
    def test_axes_follow_the_trees_by_key(self):
        def function(tree, shared):
            return {"sum": tree["a"] + tree["b"][0], "shared": shared * 2}

        a, b = sample(3, 2), sample(2, 3)
        mapped = mx.vmap(function, ({"b": 1, "a": 0}, None), {"shared": None, "sum": -1})
        result = mapped({"a": mx.array(a), "b": [mx.array(b)]}, X)
        check(result["sum"], a.T + b)
        check(result["shared"], [2, 4])

    @pytest.mark.parametrize("axes", [{"b": 0}, {"a": (0, 0)}, {"a": "0"}, {"a": 2**40}, (0, 0), 1])
    def test_refuses_axes_that_do_not_fit(self, axes):
        with pytest.raises(ValueError, match=r"^\[vmap\]"):
            mx.vmap(lambda tree: tree, in_axes=axes)({"a": X})


class Couple(tuple):
    pass


@pytest.mark.parametrize("transform", [mx.vmap, mx.compile, mx.checkpoint])
def test_a_tuple_keeps_its_class(transform):
    def swap(couple):
        assert type(couple) is Couple
        return Couple(couple[::-1])

    swapped = transform(swap)(Couple([X, Y]))
    assert type(swapped) is Couple
    check(swapped[0], Y)


class TestCheckpoint:
    def test_takes_trees_keywords_and_constants(self):
        @mx.checkpoint
        def block(tree, power, *, shift):
            return {"out": tree["w"] ** power + shift, "label": "kept"}

        def loss(w, shift):
            result = block({"w": w}, 3, shift=shift)
            assert result["label"] == "kept"
            return result["out"].sum()

        dw, dshift = mx.grad(loss, (0, 1))(X, Y)
        check(dw, [3, 12], 1e-6)
        check(dshift, [1, 1])

    def test_repeats_random_draws(self):
        noisy = mx.checkpoint(lambda x: x * mx.random.normal(x.shape))
        (value,), (gradient,) = mx.vjp(noisy, [mx.ones(5)], [mx.ones(5)])
        following = mx.random.normal((5,))
        mx.random.seed(0)
        check(value, mx.random.normal((5,)))
        check(gradient, value)
        check(following, mx.random.normal((5,)))

    def test_lowers_the_peak_of_memory(self):
        def block(x):
            for _ in range(8):
                x = mx.softmax(x, -1) * 100
            return x

        def peak(layer):
            x = mx.array(sample(256, 256))
            slope = mx.grad(lambda a: functools.reduce(lambda h, _: layer(h), range(8), a).max())(x)
            mx.reset_peak_memory()
            before = mx.get_active_memory()
            mx.eval(slope)
            return mx.get_peak_memory() - before

        assert peak(mx.checkpoint(block)) < peak(block) / 2


class TestCompile:
    def test_traces_once_for_each_shape_and_dtype(self):
        function = counted(lambda x: x * 2 + x.size)
        compiled = mx.compile(function)
        for x, calls in [(X, 1), (Y, 1), (Y[::-1], 1), (X[:1], 2), (X.astype(mx.int8), 3), (X, 3)]:
            check(compiled(x), np.array(x) * 2 + x.size, dtype=x.dtype)
            assert function.calls == calls

    def test_keys_constants_by_value_and_type(self):
        compiled = mx.compile(lambda x, c: x * c)
        x = mx.array([1, 2], mx.int8)
        for constant in [1, 1.0, True, -1, -2, 0.1, 0.1 + 1e-7, 0.0, -0.0, 1]:
            assert bytes(memoryview(compiled(x, constant))) == bytes(memoryview(x * constant))
        pick = mx.compile(lambda x, name=None, **rest: x + len(name or "") + 10 * len(rest))
        check(pick(X), [1, 2])
        check(pick(X, "ab"), [3, 4])
        check(pick(X, name="abc"), [4, 5])
        check(pick(X, other="abc"), [11, 12])

    def test_keys_the_structure_of_trees(self):
        compiled = mx.compile(lambda tree: tree["a"] - tree["b"])
        check(compiled({"a": X, "b": Y}), [-2, 3])
        check(compiled({"b": X, "a": Y}), [2, -3])
        first = mx.compile(lambda groups: sum(groups[0]))
        check(first([[X], [Y, Y]]), [1, 2])
        check(first([[X, Y], [Y]]), [4, 1])

    def test_one_array_in_two_places_does_not_stick(self):
        compiled = mx.compile(lambda a, b: a - b)
        check(compiled(X, X), [0, 0])
        check(compiled(Y, X), [2, -3])

    def test_refuses_to_freeze_its_own_argument(self):
        with pytest.raises(ValueError, match=r"^\[compile\].*from outside"):
            mx.compile(lambda a: a + X)(X)

    def test_returns_trees_inputs_and_constants(self):
        Pair = collections.namedtuple("Pair", "left right")
        compiled = mx.compile(lambda x: {"pair": Pair(x, mx.ones(1)), "rest": [None, 3, x + 1]})
        for x in (X, Y):
            result = compiled(x)
            check(result["pair"].left, x)
            check(result["pair"].right, [1])
            check(result["rest"][2], x + 1)
            assert result["rest"][:2] == [None, 3]

    def test_does_not_merge_ops_that_differ_only_in_an_argument(self):
        def function(x):
            return [
                *(x.sum(axis) for axis in (0, 1, 0)),
                *(x[start : start + 2] for start in (0, 1)),
                *(mx.cumsum(x, 0, reverse=reverse) for reverse in (False, True)),
                *(mx.fast.rms_norm(x, None, eps) for eps in (0.1, 0.2)),
                *(1 / (x * zero) for zero in (0.0, -0.0)),
                *(x.astype(dtype) for dtype in (mx.float16, mx.bfloat16)),
            ]

        x = mx.array(sample(3, 3))
        for compiled, plain in zip(mx.compile(function)(x), function(x), strict=True):
            check(compiled.astype(mx.float32), plain.astype(mx.float32))

    def test_captured_arrays_are_frozen_unless_they_are_inputs(self):
        state = {"shift": mx.array(1.0)}
        frozen = mx.compile(lambda x: x + state["shift"])
        tracking = mx.compile(lambda x: x + state["shift"], inputs=state)
        check(frozen(X), [2, 3])
        check(tracking(X), [2, 3])
        state["shift"] = mx.array(10.0)
        check(frozen(X), [2, 3])
        check(tracking(X), [11, 12])

    def test_updates_captured_outputs(self):
        state = [{"total": mx.zeros(2)}, mx.array(0)]

        @counted
        def step(x):
            state[0]["total"] = state[0]["total"] + x
            state[1] += 1

        compiled = mx.compile(step, inputs=state, outputs=state)
        for _ in range(3):
            assert compiled(X) is None
        check(state[0]["total"], [3, 6])
        check(state[1], 3)
        assert step.calls == 1

    @pytest.mark.parametrize(
        "state", [mx.random.state, [{}, [mx.random.state]]], ids=["bare", "nested"]
    )
    def test_follows_the_random_state(self, state):
        draw = mx.compile(lambda: mx.random.uniform(shape=(3,)), inputs=state, outputs=state)
        for seed in (5, 6):
            mx.random.seed(seed)
            expected = [mx.random.uniform(shape=(3,)).tolist() for _ in range(3)]
            mx.random.seed(seed)
            assert [
                draw().tolist(),
                draw().tolist(),
                mx.random.uniform(shape=(3,)).tolist(),
            ] == expected

    def test_shapeless_serves_every_shape_of_a_rank(self):
        function = counted(lambda x, y: mx.sigmoid(x) * y + 1)
        compiled = mx.compile(function, shapeless=True)
        for left, right in [((2, 3), (2, 3)), ((4, 1), (1, 5)), ((1, 1), (7, 2)), ((0, 2), (1, 2))]:
            x, y = sample(*left), sample(*right, seed=1)
            check(compiled(mx.array(x), mx.array(y)), y / (1 + np.exp(-x)) + 1, 1e-6)
        assert function.calls == 1

    def test_shapeless_holds_through_vmap_or_traces_again(self):
        product = counted(lambda x, y: mx.tanh(x @ y).sum(0, keepdims=True))
        kept = mx.compile(mx.vmap(product, (0, None)), shapeless=True)
        retraced = mx.compile(mx.vmap(lambda x: x.reshape(-1).mean(0) + x.max(0)), shapeless=True)
        for shape in [(2, 1, 3), (4, 5, 2), (1, 2, 2)]:
            x, y = sample(*shape), sample(shape[-1], 2)
            check(kept(mx.array(x), mx.array(y)), np.tanh(x @ y).sum(1, keepdims=True), 1e-5)
            check(retraced(mx.array(x)), x.mean((1, 2))[:, None] + x.max(1), 1e-5)
        assert product.calls == 1

    def test_shapeless_is_right_for_other_ops(self):
        compiled = mx.compile(lambda x: (x - x.max(-1, keepdims=True)) @ x.T, shapeless=True)
        for shape in [(2, 3), (4, 5), (1, 2)]:
            x = sample(*shape)
            check(compiled(mx.array(x)), (x - x.max(-1, keepdims=True)) @ x.T, 1e-5)

    def test_a_failed_trace_keeps_nothing_and_restores_the_state(self):
        state = {"count": mx.array(1)}
        failures = [KeyError("once")]

        def step(x):
            state["count"] = state["count"] + 1
            if failures:
                raise failures.pop()
            return x * state["count"]

        compiled = mx.compile(step, inputs=state, outputs=state)
        with pytest.raises(KeyError, match="once"):
            compiled(X)
        check(state["count"], 1)
        check(compiled(X), [2, 4])

    def test_a_failure_in_one_call_spares_the_next(self):
        compiled = mx.compile(lambda index: X[index] * 2)
        with pytest.raises(IndexError):
            mx.eval(compiled(mx.array([2])))
        check(compiled(mx.array([1])), [4])

    def test_refuses_to_read_an_argument(self):
        with pytest.raises(ValueError, match="compile"):
            mx.compile(lambda x: x * x.sum().item())(X)

    def test_refuses_an_argument_that_it_cannot_key(self):
        with pytest.raises(ValueError, match=r"^\[compile\]"):
            mx.compile(lambda x, other: x)(X, object())

    def test_composes_with_itself_and_with_grad(self):
        inner = mx.compile(lambda x: x * x)
        outer = mx.compile(mx.value_and_grad(lambda x: (inner(x) * x).sum()))
        for x in (X, Y):
            value, gradient = outer(x)
            check(value, (x * x * x).sum())
            check(gradient, 3 * x * x)

    def test_can_be_turned_off(self):
        function = counted(lambda x: x * x.sum().item())
        compiled = mx.compile(function)
        mx.disable_compile()
        try:
            check(compiled(X), [3, 6])
            check(compiled(Y), [6, -2])
        finally:
            mx.enable_compile()
        assert function.calls == 2

    def test_keeps_the_name_and_signature(self):
        compiled = mx.compile(weighted)
        assert compiled.__name__ == "weighted"
        assert inspect.signature(compiled) == inspect.signature(weighted)


@pytest.mark.parametrize(
    "transform", [mx.compile, mx.checkpoint, mx.grad, mx.value_and_grad, mx.custom_function]
)
def test_a_transformed_function_in_a_cycle_is_collected(transform):
    def use():
        holder = {"table": mx.array(sample(100_000))}
        holder["function"] = transform(lambda x: (holder["table"] * x).sum())
        mx.eval(holder["function"](mx.array(1.0)))

    gc.collect()
    before = mx.get_active_memory()
    use()
    gc.collect()
    assert mx.get_active_memory() - before < 100_000


@pytest.mark.parametrize("role", ["inputs", "outputs"])
def test_captured_state_is_matched_by_key(role):
    state = {"w": mx.array(10.0), "inner": {"b": mx.array(1.0), "c": mx.array(2.0)}}

    def step(x):
        if role == "outputs":
            state["w"], state["inner"]["b"], state["inner"]["c"] = 10 * x, x, 2 * x
        return state["w"] * x + state["inner"]["b"]

    compiled = mx.compile(step, **{role: state})
    for reordered in state, state["inner"], state:
        assert compiled(mx.array(1.0)).item() == 11
        assert [state["w"].item(), state["inner"]["b"].item()] == [10, 1]
        first = next(iter(reordered))
        reordered[first] = reordered.pop(first)


@pytest.mark.parametrize(
    "inner", [mx.diagonal, mx.sort, mx.cummax, mx.tril, lambda x: x[mx.array([1, 1])]]
)
def test_a_checkpoint_has_second_derivatives(inner):
    def curvature(function):
        slope = mx.grad(lambda x: mx.square(function(x)).sum())
        return mx.grad(lambda x: slope(x).sum())(mx.array(sample(3, 3)))

    cubed = lambda x: inner(x) ** 3
    check(curvature(mx.checkpoint(cubed)), to_numpy(curvature(cubed)), 1e-5)
