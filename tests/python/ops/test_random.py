import math
import threading

import numpy as np
import pytest

import treadle.core as mx
from support import check, to_numpy

random = mx.random
KEY = random.key(2024)
COUNT = 20_000
LOGITS = mx.array([0, 1, 2, 0.5])

# What MLX 0.32.5 gives for KEY.
RECORDED = {
    "split": (lambda: random.split(KEY), [[2144031507, 1159266824], [2801530850, 3394888281]]),
    "uniform": (
        lambda: random.uniform(shape=(5,), key=KEY),
        [0.20300232, 0.88125139, 0.44492644, 0.12449906, 0.21962517],
    ),
    "uniform in a range": (
        lambda: random.uniform(-2, 3, (2, 2), key=KEY),
        [[0.49598122, -0.65043581], [1.26141119, 1.9521699]],
    ),
    "uniform float16": (
        lambda: random.uniform(shape=(3,), dtype=mx.float16, key=KEY),
        [0.499267578125, 0.7412109375, 0.65234375],
    ),
    "uniform bfloat16": (
        lambda: random.uniform(shape=(3,), dtype=mx.bfloat16, key=KEY),
        [0.5, 0.7421875, 0.65234375],
    ),
    "normal": (
        lambda: random.normal((5,), key=KEY),
        [-0.83094501, 1.18126583, -0.13849029, -1.15278614, -0.77345955],
    ),
    "normal bfloat16": (
        lambda: random.normal((3,), mx.bfloat16, key=KEY),
        [-0.00201416015625, 0.64453125, 0.392578125],
    ),
    "truncated_normal": (
        lambda: random.truncated_normal(-1, 2, (4,), key=KEY),
        [0.16949069, -0.30651972, 0.50326216, 0.86216015],
    ),
    "gumbel": (
        lambda: random.gumbel((4,), key=KEY),
        [0.36419454, -0.2697646, 0.85032058, 1.44743347],
    ),
    "laplace": (
        lambda: random.laplace((4,), key=KEY),
        [0.00160877, 0.6165089, -0.36321706, -0.86956954],
    ),
    "randint": (lambda: random.randint(-50, 1000, (6,), key=KEY), [163, 875, 881, 80, 180, 237]),
    "bernoulli": (lambda: random.bernoulli(0.4, (10,), key=KEY), [True] + [False] * 9),
    "permutation": (lambda: random.permutation(8, key=KEY), [3, 4, 7, 6, 5, 0, 2, 1]),
    "categorical of rows": (
        lambda: random.categorical(mx.arange(60).reshape(6, 10) % 7 * 0.5, key=KEY),
        [6, 0, 6, 9, 8, 8],
    ),
    "categorical of one row": (
        lambda: random.categorical(mx.arange(100)[None] % 7 * 0.5, key=KEY),
        [47],
    ),
    "categorical samples": (
        lambda: random.categorical(LOGITS, num_samples=8, key=KEY),
        [3, 3, 3, 0, 0, 3, 2, 1],
    ),
}


@pytest.mark.parametrize("name", RECORDED)
def test_a_key_gives_the_numbers_of_mlx(name):
    draw, expected = RECORDED[name]
    check(draw(), expected, 1e-6 if np.asarray(expected).dtype.kind == "f" else 0)


def test_a_seed_gives_the_numbers_of_mlx():
    random.seed(11)
    check(
        mx.stack([random.uniform() for _ in range(3)]), [0.53632867, 0.60832721, 0.03879955], 1e-7
    )
    assert [key.tolist() for key in random.state] == [[898213529, 3113549360]]


def test_a_key_holds_all_64_bits_of_its_seed():
    check(random.key(2**63 + 5), [2**31, 5], dtype=mx.uint32)
    assert random.split(KEY, num=5).shape == (5, 2)


def test_a_draw_with_a_key_leaves_the_state_alone():
    before = random.state[0].tolist()
    random.normal((3,), key=KEY)
    assert random.state[0].tolist() == before


def test_each_thread_has_its_own_state():
    state, seen = random.state, []

    def reseed():
        random.seed(9)
        seen.append(state[0].tolist())

    random.seed(4)
    thread = threading.Thread(target=reseed)
    thread.start()
    thread.join()
    assert (seen, state[0].tolist(), len(state)) == ([[0, 9]], [0, 4], 1)


def normal_cdf(x):
    return (1 + np.vectorize(math.erf)(x / math.sqrt(2))) / 2


# A draw, and the distribution function that it should follow.
CONTINUOUS = {
    "uniform": (lambda **how: random.uniform(-1, 3, **how), lambda x: (x + 1) / 4),
    "normal": (
        lambda **how: random.normal(loc=1, scale=2, **how),
        lambda x: normal_cdf((x - 1) / 2),
    ),
    "truncated_normal": (
        lambda **how: random.truncated_normal(-0.5, 2, **how),
        lambda x: (normal_cdf(x) - normal_cdf(-0.5)) / (normal_cdf(2) - normal_cdf(-0.5)),
    ),
    "gumbel": (random.gumbel, lambda x: np.exp(-np.exp(-x))),
    "laplace": (
        lambda **how: random.laplace(loc=1, scale=2, **how),
        lambda x: 0.5 + np.sign(x - 1) * (1 - np.exp(-np.abs(x - 1) / 2)) / 2,
    ),
}


@pytest.mark.parametrize("name", CONTINUOUS)
@pytest.mark.parametrize("dtype", [mx.float32, mx.float16, mx.bfloat16, mx.float64], ids=str)
def test_continuous_distribution(name, dtype):
    draw, cdf = CONTINUOUS[name]
    result = draw(shape=(COUNT,), dtype=dtype, key=KEY)
    assert result.dtype == dtype
    values = np.sort(to_numpy(result).astype(np.float64))
    assert np.isfinite(values).all()
    # Kolmogorov's distance passes 2 / sqrt(n) once in 1,500 samples. Rounding adds an epsilon.
    distance = np.abs(cdf(values) - (np.arange(COUNT) + 0.5) / COUNT).max()
    assert distance < 2 / math.sqrt(COUNT) + mx.finfo(dtype).eps


def check_frequencies(draws, probabilities):
    """Each count is within four standard deviations of its expectation."""
    values, p = to_numpy(draws).astype(np.int64).ravel(), np.array(probabilities)
    counts = np.bincount(values, minlength=len(p))
    assert (np.abs(counts - values.size * p) <= 4 * np.sqrt(values.size * p * (1 - p))).all()


def test_randint_is_even_and_stays_in_bounds():
    check_frequencies(random.randint(-2, 3, (COUNT,), mx.int8) + 2, [0.2] * 5)
    check_frequencies(random.randint(2**30, 2**30 + 4, (COUNT,)) - 2**30, [0.25] * 4)
    check_frequencies(random.randint(0, 2**40, (COUNT,), mx.int64) >> 38, [0.25] * 4)


def test_bernoulli_follows_each_probability():
    draws = random.bernoulli(mx.array([0, 0.3, 1]), (COUNT, 3))
    assert draws.dtype == mx.bool_
    for column, p in enumerate([0, 0.3, 1]):
        check_frequencies(draws[:, column], [1 - p, p])


@pytest.mark.parametrize("dtype", [mx.float32, mx.bfloat16], ids=str)
def test_categorical_follows_the_softmax(dtype):
    logits = mx.array([-mx.inf, 100, 101, -mx.inf, 102, -mx.inf], dtype)
    p = np.array([0, 1, math.e, 0, math.e**2, 0]) / (1 + math.e + math.e**2)
    check_frequencies(random.categorical(logits, num_samples=COUNT), p)
    check_frequencies(random.categorical(logits, shape=(100, 200)), p)
    check_frequencies(random.categorical(mx.broadcast_to(logits[:, None], (6, COUNT)), axis=0), p)


def test_shapes():
    logits, bounds = mx.zeros((2, 5, 3)), mx.array([1.0, 2.0])
    assert random.categorical(logits, 1).shape == (2, 3)
    assert random.categorical(logits, 1, num_samples=4).shape == (2, 3, 4)
    assert random.categorical(logits, shape=(7, 2, 5)).shape == (7, 2, 5)
    assert random.categorical(logits).dtype == mx.uint32
    assert random.truncated_normal(-bounds, 3).shape == random.bernoulli(bounds / 2).shape == (2,)
    assert random.normal().shape == random.bernoulli().shape == ()
    check(random.normal((0, 3)), np.zeros((0, 3)))
    check(mx.floor(random.uniform(bounds, bounds + 1, (3, 2))), [[1, 2]] * 3)


def test_permutation_is_even_and_keeps_slices_whole():
    check_frequencies(mx.stack([random.permutation(4)[0] for _ in range(800)]), [0.25] * 4)
    shuffled = random.permutation(mx.arange(60).reshape(2, 30), axis=1)
    check(mx.sort(shuffled[0]), np.arange(30))
    check(shuffled[1], shuffled[0] + 30)
    assert shuffled[0].tolist() != list(range(30))


def test_multivariate_normal_gives_the_numbers_of_mlx():
    mean, cov = mx.array([1, 2]), mx.array([[2, 0.5], [0.5, 1]])
    drawn = random.multivariate_normal(mean, cov, (2,), key=random.key(0))
    check(drawn, [[3.38089, 1.64418], [1.36278, 1.54866]], 1e-5, mx.float32)


def test_multivariate_normal_has_each_mean_and_covariance():
    means = np.array([[0.0, 5.0], [-3.0, 1.0]])
    covs = np.array([[[2, -1], [-1, 1]], [[1, 1], [1, 1.0]]])
    drawn = random.multivariate_normal(mx.array(means), mx.array(covs), (COUNT, 1), key=KEY)
    assert drawn.shape == (COUNT, 2, 2)
    for i in range(2):
        np.testing.assert_allclose(to_numpy(drawn)[:, i].mean(0), means[i], atol=0.05)
        np.testing.assert_allclose(np.cov(to_numpy(drawn)[:, i].T), covs[i], atol=0.1)


def test_multivariate_normal_of_an_indefinite_covariance_is_nan():
    check(random.multivariate_normal(mx.zeros(2), mx.array([[1, 2], [2, 1]])), [np.nan] * 2)


@pytest.mark.parametrize(
    ("low", "high", "dtype"),
    [
        (-128, 128, mx.int8),
        (2**24 - 12, 2**24, mx.int32),
        (0, 3 * 2**22, mx.int32),
        (-(2**31), 2**31, mx.int32),
        (0, 3 * 2**30, mx.uint32),
        (-(2**63), 2**62, mx.int64),
        (2**60, 2**60 + 12, mx.int64),
        (0, 3 * 2**62, mx.uint64),
    ],
)
@pytest.mark.parametrize("as_arrays", [False, True])
def test_integers_are_uniform_in_their_high_and_low_digits(low, high, dtype, as_arrays):
    wide = mx.uint64 if dtype == mx.uint64 else mx.int64
    bounds = [mx.array(bound, wide) if as_arrays else bound for bound in (low, high)]
    offsets = [x - low for x in random.randint(*bounds, (COUNT,), dtype, key=KEY).tolist()]
    assert 0 <= min(offsets) <= max(offsets) < high - low
    for digit in lambda x: 4 * x // (high - low), lambda x: x % 4:
        np.testing.assert_allclose(np.bincount([*map(digit, offsets)]) / COUNT, 0.25, atol=0.015)
    thirds = np.bincount([x % 3 for x in offsets]) / COUNT
    np.testing.assert_allclose(thirds, 1 / 3, atol=0.015)


@pytest.mark.parametrize(("low", "high", "dtype"), [(0, 257, mx.uint8), (-1, 2, mx.uint32)])
def test_a_range_that_would_wrap_is_refused(low, high, dtype):
    with pytest.raises(ValueError, match=r"^\[randint\].*wider dtype"):
        random.randint(low, high, (1,), dtype)


@pytest.mark.parametrize("side", [1, -1])
@pytest.mark.parametrize(
    ("near", "far"), [(2.9, 9), (3, 3.01), (3, math.inf), (6, 7), (12, 12.1), (30, math.inf)]
)
def test_a_truncated_normal_is_right_in_its_tails(near, far, side):
    low, high = sorted([side * near, side * far])
    drawn = to_numpy(random.truncated_normal(low, high, (2000,), key=KEY)).astype(float)
    beyond = np.vectorize(lambda x: math.erfc(side * x / math.sqrt(2)))
    shares = (beyond(drawn) - beyond(low)) / (beyond(high) - beyond(low))
    check(random.uniform(shape=(2000,), key=KEY), shares, 1e-4)
