"""The distributions that MLX lacks, against NumPy's generator and closed forms."""

import numpy as np
import pytest

import treadle
import treadle.core as mx
from support import check, to_numpy

COUNT = 100_000
KEY = mx.random.key(3)

# Small and large parameters take different methods.
CASES = [
    ("exponential", (2.5,)),
    ("standard_cauchy", ()),
    *(("gamma", (a,)) for a in (0.2, 1, 40)),
    *(("poisson", (rate,)) for rate in (0, 0.7, 9, 300)),
    *(("geometric", (p,)) for p in (0.05, 1)),
    *(("binomial", pair) for pair in [(12, 0.3), (1000, 0.2), (1000, 0.9), (5, 1), (0, 0.5)]),
]


def check_alike(ours, theirs):
    """Kolmogorov and Smirnov's test, which samples of one distribution fail once in a million."""
    both = np.concatenate([ours, theirs])
    first, second = (np.searchsorted(np.sort(x), both, "right") / COUNT for x in (ours, theirs))
    assert np.abs(first - second).max() < 2.7 * np.sqrt(2 / COUNT)


@pytest.mark.parametrize(("name", "parameters"), CASES)
def test_draws_follow_their_distribution(name, parameters):
    ours = getattr(mx.random, name)(*parameters, shape=(COUNT,), key=KEY)
    theirs = getattr(np.random.default_rng(0), name)(*parameters, size=COUNT)
    assert ours.dtype == (mx.int32 if theirs.dtype.kind == "i" else mx.float32)
    check_alike(to_numpy(ours), theirs)


def test_dirichlet():
    alpha = [0.3, 2, 5]
    ours = to_numpy(mx.random.dirichlet(mx.array(alpha), (COUNT,), key=KEY))
    theirs = np.random.default_rng(0).dirichlet(alpha, COUNT)
    for i in range(3):
        check_alike(ours[:, i], theirs[:, i])


def test_tiny_concentrations_give_corners():
    draws = mx.random.dirichlet(mx.full((1000, 3), 1e-7), key=KEY)
    check(draws.max(-1), np.ones(1000), 1e-6)


def test_draws_depend_only_on_the_key():
    def draw(key):
        return mx.random.gamma(mx.array([[0.5], [3]]), (2, 5000), key=key)

    keys = mx.random.split(KEY)
    expected = np.stack([to_numpy(draw(key)) for key in keys])
    assert not np.array_equal(*expected)
    check(mx.vmap(draw)(keys), expected)
    check(mx.compile(draw)(keys[1]), expected[1])
    threads = treadle.thread_count()
    treadle.set_thread_count(threads + 2)
    try:
        check(draw(keys[0]), expected[0])
    finally:
        treadle.set_thread_count(threads)


@pytest.mark.parametrize(
    ("draw", "slope"),
    [
        (lambda a: mx.random.exponential(a, (COUNT,), key=KEY), lambda a: 1),
        (lambda a: mx.random.gamma(a, (COUNT,), key=KEY) ** 2, lambda a: 2 * a + 1),
        (
            lambda a: mx.random.dirichlet(mx.stack([a, mx.array(2.0)]), (COUNT,), key=KEY)[:, 0],
            lambda a: 2 / (a + 2) ** 2,
        ),
        (lambda a: mx.random.poisson(a, (COUNT,), mx.float32, KEY), lambda a: 0),
    ],
    ids=["exponential", "gamma", "dirichlet", "poisson"],
)
@pytest.mark.parametrize("a", [0.4, 6.0])
def test_derivatives_are_those_of_the_means(draw, slope, a):
    def mean(parameter):
        return draw(parameter).mean()

    gradient = mx.grad(mean)(mx.array(a))
    assert gradient.item() == pytest.approx(slope(a), rel=0.04)
    check(mx.jvp(mean, [mx.array(a)], [mx.array(1.0)])[1][0], gradient, 1e-4)


def test_export_keeps_a_draw_and_its_gradient(tmp_path):
    function = mx.value_and_grad(lambda a, key: mx.random.gamma(a, key=key).sum())
    arguments = mx.array([0.5, 4.0]), KEY
    path = str(tmp_path / "gamma.mlxfn")
    mx.export_function(path, function, *arguments)
    for found, expected in zip(
        mx.import_function(path)(*arguments), function(*arguments), strict=True
    ):
        check(found, expected)


def test_bits():
    words = to_numpy(mx.random.bits((3, 2), key=KEY))
    check(mx.random.split(KEY, 3), words, dtype=mx.uint32)
    check(mx.random.bits((23,), mx.uint8, KEY), words.view(np.uint8).ravel()[:23], dtype=mx.uint8)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: mx.random.poisson(-1), r"\[poisson\].*negative, got -1"),
        (lambda: mx.eval(mx.random.gamma(mx.array([1, np.nan]))), "finite"),
        (lambda: mx.eval(mx.random.dirichlet(mx.array([1, -0.5]))), "got -0.5"),
        (lambda: mx.random.binomial(2.5, 0.5), "whole"),
        (lambda: mx.random.binomial(2, 1.5), "from 0 to 1"),
        (lambda: mx.random.geometric(0), "above 0"),
        (lambda: mx.random.gamma(1, dtype=mx.int32), "floating"),
        (lambda: mx.random.gamma(mx.ones(3), (2,)), "broadcast"),
        (lambda: mx.grad(mx.grad(mx.random.gamma))(mx.array(2.0)), "second derivative"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(ValueError, match=message):
        call()
