"""What programs that were written for MLX take for granted."""

import array
import operator
import reprlib
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import treadle.core as mx
import treadle.nn as nn


def draw():
    return mx.random.uniform(shape=(3,)).tolist()


class TestRandomState:
    def test_a_write_to_the_key_restores_the_generator(self):
        saved = mx.array(mx.random.state[0])
        first = draw()
        mx.random.state[0][:] = saved
        assert draw() == first
        for key in mx.random.state:
            key *= 0
            key += saved
        assert draw() == first

    def test_a_key_that_was_read_keeps_its_value_and_then_stands_apart(self):
        mx.random.seed(1)
        earlier = mx.random.state[0]
        assert earlier is mx.random.state[0]
        draw()
        assert earlier.tolist() == [0, 1]
        now = mx.random.state[0].tolist()
        earlier[0] = 5
        mx.array(mx.random.state[0])[0] = 5
        assert mx.random.state[0].tolist() == now

    def test_each_thread_writes_its_own_key(self):
        def restore():
            mx.random.state[0][:] = mx.random.key(3)
            return draw()

        mx.random.seed(1)
        with ThreadPoolExecutor(1) as pool:
            drawn = pool.submit(restore).result()
        assert mx.random.state[0].tolist() == [0, 1]
        mx.random.seed(3)
        assert draw() == drawn


def test_a_scalar_is_formatted_as_its_number():
    assert f"{mx.array(2.5)} {mx.array(True)} {mx.array(3):02}" == "2.5 True 03"
    assert f"{mx.array([2.5])}" == repr(mx.array([2.5]))


def test_reprlib_prints_both_kinds_of_array():
    both = [mx.arange(3), array.array("i", [1])]
    assert reprlib.repr(both) == repr(both)
    assert len(reprlib.repr(mx.ones((9, 9)))) == reprlib.aRepr.maxother


def test_limits_of_an_array():
    assert mx.finfo(mx.ones(1, mx.float16)).max == 65504
    assert mx.iinfo(mx.ones(1, mx.int8)).min == -128


@pytest.mark.parametrize(
    ("own", "other", "common"),
    [
        (mx.bfloat16, np.float32(0.1), mx.bfloat16),
        (mx.bfloat16, np.float16(3), mx.bfloat16),
        (mx.float16, np.array(2.0), mx.float16),
        (mx.float16, np.array([0.5, np.inf], np.float32), mx.float16),
        (mx.float16, np.float32(1e6), mx.float32),
        (mx.float16, np.float32(1e-9), mx.float32),
        (mx.float64, np.array(0.1), mx.float64),
        (mx.int32, np.int64(2), mx.int32),
        (mx.uint8, np.int64(200), mx.uint8),
        (mx.int8, np.int32(1000), mx.int32),
        (mx.uint32, np.int32(-1), mx.int64),
        (mx.int32, np.float32(2.5), mx.float32),
        (mx.bool_, np.int64(2), mx.int64),
    ],
)
def test_a_numpy_operand_keeps_the_dtype_unless_a_value_is_lost(own, other, common):
    expected = mx.broadcast_to(mx.array(other, common), (2,))
    for combine in (
        operator.mul,
        operator.imul,
        mx.multiply,
        lambda x, y: mx.multiply(y, x),
        lambda x, y: mx.where(False, x, y),
        lambda x, y: mx.clip(x, y, y),
    ):
        result = combine(mx.ones(2, own), other)
        assert (result.dtype, result.tolist()) == (common, expected.tolist())


def test_bytes_serve_as_an_array():
    assert bytes(mx.distributed.all_sum(b"ab")) == b"ab"


def load(**weights):
    nn.Linear(1, 1, bias=False).load_weights(list(weights.items()))


@pytest.mark.parametrize(
    ("action", "words"),
    [
        (lambda x: mx.grad(mx.async_eval)(x), "Not allowed inside a graph transformation"),
        (lambda x: mx.vmap(mx.eval)(x), "Attempting to eval an array during function transform"),
        (lambda x: mx.compile(len)(object()), "Function arguments must be trees of arrays"),
        (lambda x: x + mx.ones(3), "cannot be broadcast.*broadcast_shapes"),
        (lambda x: load(a=x, b=x), "^Received 2 parameters not in model: \na,\nb.$"),
        (lambda x: load(**{f"w{i:02}": x for i in range(99)}), "w98"),
        (lambda x: load(), "^Missing 1 parameters: \nweight.$"),
        (lambda x: load(weight=x), r"^Expected shape \(1, 1\) but received shape \(2,\) for"),
        (lambda x: nn.ReLU().update({"a": x}), 'Module does not have parameter named "a"'),
        (lambda x: nn.ReLU().update_modules({"a": x}), 'does not have sub-module named "a"'),
    ],
)
def test_a_message_has_the_words_that_clients_look_for(action, words):
    with pytest.raises(ValueError, match=words):
        action(mx.ones(2))


@pytest.mark.parametrize(
    ("action", "cause"),
    [
        (lambda: mx.result_type(1.5), "got float"),
        (lambda: mx.grad(len, argnames=3), "argnames must be"),
        (lambda: mx.depends("x", []), "expected arrays, got str"),
    ],
)
def test_a_wrong_type_is_named(action, cause):
    with pytest.raises((TypeError, ValueError), match=cause):
        action()
