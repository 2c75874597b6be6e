"""Optimizers and schedules, against their definitions in float64 and against PyTorch."""

import math
from collections import defaultdict
from functools import partial

import numpy as np
import pytest

import treadle.core as mx
from treadle import nn
from treadle import optimizers as optim
from treadle.utils import tree_flatten, tree_map, tree_unflatten

RATE = 0.125  # Exact in float32, in which an optimizer keeps it.


# Each definition takes the parameter, its gradient, its state and the step, from 1.


def sgd(w, g, s, t, momentum=0, weight_decay=0, dampening=0, nesterov=False):
    g = g + weight_decay * w
    s["v"] = momentum * s["v"] + (1 - dampening) * g
    return w - RATE * (g + momentum * s["v"] if nesterov else s["v"])


def rmsprop(w, g, s, t, alpha=0.99, eps=1e-8):
    s["v"] += (1 - alpha) * (g * g - s["v"])
    return w - RATE * g / (s["v"] ** 0.5 + eps)


def adagrad(w, g, s, t, eps=1e-8):
    s["v"] += g * g
    return w - RATE * g / (s["v"] ** 0.5 + eps)


def adadelta(w, g, s, t, rho=0.9, eps=1e-6):
    s["v"] += (1 - rho) * (g * g - s["v"])
    delta = (s["u"] + eps) ** 0.5 / (s["v"] + eps) ** 0.5 * g
    s["u"] += (1 - rho) * (delta**2 - s["u"])
    return w - RATE * delta


def adam(w, g, s, t, betas=(0.9, 0.999), eps=1e-8, bias_correction=False, weight_decay=0):
    s["m"] += (1 - betas[0]) * (g - s["m"])
    s["v"] += (1 - betas[1]) * (g * g - s["v"])
    first, second = (1 - beta**t if bias_correction else 1 for beta in betas)
    return w * (1 - RATE * weight_decay) - RATE * s["m"] / first / ((s["v"] / second) ** 0.5 + eps)


def adamax(w, g, s, t, betas=(0.9, 0.999), eps=1e-8):
    s["m"] += (1 - betas[0]) * (g - s["m"])
    s["v"] = np.maximum(betas[1] * s["v"], abs(g))
    return w - RATE * s["m"] / (s["v"] + eps)


def lion(w, g, s, t, betas=(0.9, 0.99), weight_decay=0):
    direction = np.sign(s["m"] + (1 - betas[0]) * (g - s["m"]))
    s["m"] += (1 - betas[1]) * (g - s["m"])
    return w * (1 - RATE * weight_decay) - RATE * direction


def adafactor(w, g, s, t, beta_1=0, weight_decay=0, clip_threshold=1, **flags):
    rms = lambda x: (x * x).mean() ** 0.5
    s["v"] += t**-0.8 * (g * g - s["v"])
    v = s["v"]
    if g.ndim > 1:
        total = partial(np.sum, v, keepdims=True)
        v = total(-1) * total(-2) / total((-1, -2))
    rate = min(1e-6 * t if flags.get("warmup_init") else 0.01, t**-0.5)
    rate = rate if flags.get("relative_step", True) else RATE
    rate *= max(rms(w), 1e-3) if flags.get("scale_parameter", True) else 1
    u = g / v**0.5
    s["m"] += (1 - beta_1) * (rate * u / max(1, rms(u) / clip_threshold) - s["m"])
    return w * (1 - rate * weight_decay) - s["m"]


def muon(w, g, s, t, momentum=0.95, weight_decay=0.01, nesterov=True, ns_steps=5):
    g = g + weight_decay * w
    s["v"] += (1 - momentum) * (g - s["v"])
    u = g + momentum * (s["v"] - g) if nesterov else s["v"]
    if u.ndim < 2:
        return w - RATE * u
    matrix = u.reshape(len(u), -1)
    left, sigma, right = np.linalg.svd(matrix / (np.linalg.norm(u) + 1e-7), full_matrices=False)
    for _ in range(ns_steps):
        sigma = 3.4445 * sigma - 4.7750 * sigma**3 + 2.0315 * sigma**5
    gain = max(1, w.shape[-2] / w.shape[-1]) ** 0.5
    return w - RATE * gain * (left * sigma @ right).reshape(w.shape)


CASES = [
    ("SGD", sgd, {}),
    ("SGD", sgd, {"momentum": 0.8, "dampening": 0.3, "weight_decay": 0.1}),
    ("SGD", sgd, {"momentum": 0.8, "nesterov": True}),
    ("RMSprop", rmsprop, {}),
    ("Adagrad", adagrad, {"eps": 0.1}),
    ("AdaDelta", adadelta, {}),
    ("Adam", adam, {}),
    ("Adam", adam, {"betas": (0.0, 0.9), "eps": 0.1, "bias_correction": True}),
    ("AdamW", adam, {"weight_decay": 0.1, "bias_correction": True}),
    ("Adamax", adamax, {}),
    ("Lion", lion, {"weight_decay": 0.1}),
    ("Adafactor", adafactor, {}),
    ("Adafactor", adafactor, {"warmup_init": True, "scale_parameter": False}),
    ("Adafactor", adafactor, {"relative_step": False, "beta_1": 0.8, "weight_decay": 0.1}),
    ("Adafactor", adafactor, {"clip_threshold": 0.5}),
    ("Muon", muon, {}),
    ("Muon", muon, {"nesterov": False, "ns_steps": 2}),
]
NAMES = list(dict.fromkeys(name for name, _, _ in CASES))


def problem(shape):
    """A parameter and four gradients."""
    start, *gradients = np.random.default_rng(0).normal(size=(5, *shape))
    return start, gradients


def descend(optimizer, start, gradients, dtype=mx.float64):
    parameters = {"w": mx.array(start, dtype)}
    for gradient in gradients:
        parameters = optimizer.apply_gradients({"w": mx.array(gradient, dtype)}, parameters)
    return parameters["w"]


def values(tree):
    return tree_map(lambda x: x.tolist(), tree)


@pytest.mark.parametrize(("name", "definition", "options"), CASES)
@pytest.mark.parametrize("shape", [(5,), (6, 3), (2, 3, 4), (7, 3, 2)])
def test_updates_follow_the_definition(name, definition, options, shape):
    start, gradients = problem(shape)
    expected, state = start, defaultdict(float)
    for step, gradient in enumerate(gradients, 1):
        expected = definition(expected, gradient, state, step, **options)
    for dtype, atol in [(mx.float64, 1e-12), (mx.float32, 5e-6)]:
        result = descend(getattr(optim, name)(RATE, **options), start, gradients, dtype)
        np.testing.assert_allclose(np.array(result), expected, rtol=0, atol=atol)


@pytest.mark.parametrize(
    ("name", "theirs", "options"),
    [
        ("SGD", "SGD", {"momentum": 0.9, "nesterov": True, "weight_decay": 0.1}),
        ("RMSprop", "RMSprop", {}),
        ("Adagrad", "Adagrad", {"eps": 1e-8}),
        ("AdaDelta", "Adadelta", {}),
        ("AdamW", "AdamW", {}),
        ("AdamW", "AdamW", {"betas": (0.8, 0.3), "amsgrad": True}),
        ("Adam", "Adam", {"betas": (0.8, 0.3), "amsgrad": True}),
        ("RMSprop", "RMSprop", {"momentum": 0.5}),
        ("RMSprop", "RMSprop", {"alpha": 0.9, "centered": True}),
        ("RMSprop", "RMSprop", {"momentum": 0.5, "centered": True}),
    ],
)
def test_updates_match_pytorch(name, theirs, options):
    torch = pytest.importorskip("torch", reason="compares with PyTorch, which is not installed")
    start, gradients = problem((3, 4))
    expected = torch.tensor(start)
    reference = getattr(torch.optim, theirs)([expected], RATE, **options)
    for gradient in gradients:
        expected.grad = torch.tensor(gradient)
        reference.step()
    extra = {"bias_correction": True} if name.startswith("Adam") else {}
    result = descend(getattr(optim, name)(RATE, **options, **extra), start, gradients)
    np.testing.assert_allclose(np.array(result), expected.numpy(), rtol=0, atol=1e-12)


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("dtype", [mx.float16, mx.bfloat16], ids=["float16", "bfloat16"])
def test_half_precision_keeps_its_dtype_and_survives_a_zero_gradient(name, dtype):
    optimizer = getattr(optim, name)(RATE)
    result = descend(optimizer, np.ones((2, 3)), [np.zeros((2, 3))] * 2, dtype)
    assert result.dtype == dtype
    assert mx.isfinite(result).all().item()


@pytest.mark.parametrize("dtype", [mx.float16, mx.bfloat16])
@pytest.mark.parametrize("name", NAMES)
def test_half_precision_has_the_moments_of_float32(name, dtype):
    settings = {"SGD": {"momentum": 0.999}, "Muon": {"weight_decay": 0}}.get(name, {})
    half, single = (getattr(optim, name)(RATE, **settings) for _ in range(2))
    weights = {"w": mx.full((2, 3), 0.5, dtype)}
    for step in range(300):
        gradient = mx.full((2, 3), 2**-12 if step % 50 else 0, dtype)
        half.apply_gradients({"w": gradient}, weights)
        single.apply_gradients({"w": gradient.astype(mx.float32)}, weights)
        mx.eval(half.state, single.state)
    assert values(half.state) == values(single.state)


def test_a_state_saved_in_float16_goes_on_safely():
    optimizer, half = optim.Adam(1e-3), partial(mx.array, dtype=mx.float16)
    moments = {"m": half([1e-4]), "v": half([0])}
    optimizer.state = {**optimizer.state, "step": mx.array(1, mx.uint64), "w": moments}
    result = optimizer.apply_gradients({"w": half([0])}, {"w": half([0.5])})
    assert result["w"].item() == pytest.approx(0.499, abs=5e-4)
    assert optimizer.state["w"]["v"].dtype == mx.float32


@pytest.mark.parametrize(
    ("dtype", "value"), [(mx.float16, 2**10), (mx.bfloat16, 2.0**100), (mx.float32, 2.0**-100)]
)
def test_clipping_reports_any_norm_that_float32_holds(dtype, value):
    gradients = [mx.full(count, value, dtype) for count in (3600, 6400)]
    clipped, norm = optim.clip_grad_norm(gradients, 1.0)
    assert norm.item() == pytest.approx(100 * value, rel=1e-6, abs=0)
    assert clipped[0][0].item() == pytest.approx(min(0.01, value), rel=0.01, abs=0)


@pytest.mark.parametrize("several", [False, True])
def test_a_refused_step_leaves_the_state(several):
    optimizer = optim.Adam(RATE)
    if several:
        optimizer = optim.MultiOptimizer([optimizer, optim.Lion(RATE)], [lambda p, _: p == "a"])
    good = {"a": mx.ones(2), "b": mx.ones(2)}
    optimizer.apply_gradients(good, good)
    before = values(optimizer.state)
    with pytest.raises(ValueError, match="shape"):
        optimizer.apply_gradients({**good, "b": mx.ones(3)}, good)
    assert values(optimizer.state) == before


@pytest.mark.parametrize("name", NAMES)
def test_a_saved_state_resumes_exactly(name, tmp_path):
    make = partial(getattr(optim, name), optim.cosine_decay(RATE, 10))
    start = {"layers": [{}, {"w": mx.ones((2, 2))}, {}], "by_name": {"1": mx.ones((2,))}}
    gradients = tree_map(lambda x: mx.random.normal(x.shape), start)
    first, second = make(), make()
    halfway = first.apply_gradients(gradients, start)
    path = str(tmp_path / "state.safetensors")
    mx.save_safetensors(path, dict(tree_flatten(first.state)))
    second.state = tree_unflatten(mx.load(path))
    results = [values(o.apply_gradients(gradients, halfway)) for o in (first, second)]
    assert results[0] == results[1]
    assert second.step.item() == 2


def test_a_parameter_may_join_later():
    optimizer, one = optim.SGD(1.0, momentum=0.5), mx.array(1.0)
    optimizer.apply_gradients({"a": one}, {"a": one})
    both = {"a": one, "b": [one]}
    assert values(optimizer.apply_gradients(both, both)) == {"a": -0.5, "b": [0]}


def test_a_subclass_needs_only_the_two_hooks():
    class Counting(optim.Optimizer):
        def init_single(self, parameter, state):
            state["calls"] = 0

        def apply_single(self, gradient, parameter, state):
            state["calls"] += 1
            return parameter - state["calls"] * gradient

    assert descend(Counting(), 10.0, [1.0, 1.0, 1.0]).item() == 4


def test_a_subclass_may_wrap_a_built_in_rule():
    class Doubled(optim.SGD):
        def apply_single(self, gradient, parameter, state):
            return super().apply_single(2 * gradient, parameter, state)

    assert descend(Doubled(1.0, momentum=0.5), 10.0, [1.0, 1.0]).item() == 5


def test_settings_may_change_between_updates():
    optimizer = optim.SGD(1.0)
    optimizer.learning_rate, optimizer.weight_decay = 0.5, 1.0
    assert descend(optimizer, 4.0, [2.0]).item() == 1


@pytest.mark.parametrize("compiled", [False, True])
def test_training_fits_a_line(compiled):
    mx.random.seed(0)
    model, x = nn.Linear(1, 1), mx.linspace(-1, 1, 16)[:, None]
    optimizer = optim.Adam(optim.cosine_decay(0.3, 150), bias_correction=True)
    gradient_of = nn.value_and_grad(model, lambda x: nn.losses.mse_loss(model(x), 3 * x - 1))
    state = [model.state, optimizer.state]

    def step(x):
        loss, gradients = gradient_of(x)
        optimizer.update(model, gradients)
        return loss

    if compiled:
        step = mx.compile(step, inputs=state, outputs=state)
    for _ in range(150):
        mx.eval(step(x), state)
    assert [model.weight.item(), model.bias.item()] == pytest.approx([3, -1], abs=0.01)
    assert optimizer.step.item() == 150


def test_multi_optimizer_routes_by_path():
    tree = {"layers": [{"weight": mx.array(1.0), "bias": mx.array(1.0)}, {}]}
    parts = [optim.SGD(0.5), optim.SGD(9.0), optim.SGD(0.25)]
    optimizer = optim.MultiOptimizer(parts, [lambda path, _: "bias" in path, lambda *_: False])
    result = values(optimizer.apply_gradients(tree, tree))
    assert result == {"layers": [{"weight": 0.75, "bias": 0.5}, {}]}
    assert [len(tree_flatten(state)) for state in optimizer.state["states"]] == [3, 2, 3]


@pytest.mark.parametrize(
    ("schedule", "definition"),
    [
        (optim.exponential_decay(2, 0.9), lambda t: 2 * 0.9**t),
        (optim.step_decay(2, 0.5, 3), lambda t: 2 * 0.5 ** (t // 3)),
        (optim.cosine_decay(3, 8, 1), lambda t: 2 + math.cos(math.pi * min(t, 8) / 8)),
        (optim.linear_schedule(1, 5, 8), lambda t: 1 + min(t, 8) / 2),
        (
            optim.join_schedules(
                [lambda _: 7, optim.linear_schedule(0, 9, 9), lambda t: t], [2, 6]
            ),
            lambda t: 7 if t < 2 else t - 2 if t < 6 else t - 6,
        ),
    ],
    ids=["exponential", "step", "cosine", "linear", "joined"],
)
def test_schedules(schedule, definition):
    optimizer = optim.SGD(schedule)
    for step in range(12):
        optimizer.apply_gradients({}, {})
        assert optimizer.learning_rate.item() == pytest.approx(definition(step), rel=1e-6)
        assert float(schedule(step)) == pytest.approx(definition(step), rel=1e-6)


def test_clipping_scales_all_gradients_alike():
    gradients = {"a": mx.array([3e3], mx.float16), "b": [mx.array([4e3])]}  # 9e6 exceeds float16.
    clipped, norm = optim.clip_grad_norm(gradients, 5.0)
    assert (norm.item(), clipped["a"].dtype) == (5e3, mx.float16)
    assert [clipped["a"].item(), clipped["b"][0].item()] == pytest.approx([3, 4])
    assert values(optim.clip_grad_norm(gradients, 1e4)[0]) == values(gradients)


def with_state_of(other, optimizer):
    other.init({"w": mx.zeros((2,))})
    optimizer.state = other.state
    return optimizer


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: optim.SGD(1, nesterov=True), "nesterov needs momentum"),
        (lambda x: optim.RMSprop(1, eps=0), r"\[RMSprop\] eps must be >0"),
        (lambda x: optim.Adam(1, betas=(0.9, 1)), r"betas must be in \[0, 1\)"),
        (lambda x: optim.SGD(1).apply_gradients({"w": x}, {"w": x[:1]}), "shape of its parameter"),
        (lambda x: optim.SGD(1).init({"step": x}), "name 'step' is taken"),
        (lambda x: descend(optim.Adafactor(relative_step=False), x, [x]), "needs a learning_rate"),
        (lambda x: descend(with_state_of(optim.SGD(1), optim.Adam(1)), x, [x]), "lacks 'm'"),
        (lambda x: descend(with_state_of(optim.Adam(1), optim.Adam(1)), 0, [0]), "does not belong"),
        (lambda x: optim.MultiOptimizer([optim.SGD(1)], [max]), "one optimizer more"),
        (lambda x: optim.linear_schedule(0, 1, 0), "steps must be positive"),
        (lambda x: optim.join_schedules([abs], [1]), "one schedule more"),
        (lambda x: optim.clip_grad_norm([x], -1), "must not be negative"),
    ],
)
def test_bad_arguments(call, message):
    with pytest.raises(ValueError, match=message):
        call(mx.zeros((2,)))
