"""Packed copies of weights are counted, bounded and never stale."""

import numpy as np
import pytest

import treadle.core as mx
from support import check, each_named, run_python

WIDTH = 64
each_layer = each_named(
    "layer",
    matmul=lambda w: mx.ones((20, 9 * WIDTH)) @ w.reshape(WIDTH, -1).T,
    strided=lambda w: mx.conv2d(mx.ones((1, 9, 9, WIDTH)), w, stride=2),
    winograd=lambda w: mx.conv2d(mx.ones((1, 10, 10, WIDTH)), w),
    depthwise=lambda w: WIDTH * mx.conv2d(mx.ones((1, 5, 5, WIDTH)), w[..., :1], groups=WIDTH),
)


def weight(value):
    return mx.array(np.full((WIDTH, 3, 3, WIDTH), value, np.float32))


def check_repeatedly(layer, w, value):
    for _ in range(5):
        y = layer(w)
        check(y, np.full(y.shape, 9 * WIDTH * value))


@each_layer
def test_a_write_through_numpy_is_seen(layer):
    w = weight(1)
    check_repeatedly(layer, w, 1)
    view = np.asarray(w)
    for value in (2, 3):
        view[...] = value
        check_repeatedly(layer, w, value)
    view[...] = 4
    del view
    check_repeatedly(layer, w, 4)


@each_layer
def test_an_update_in_place_is_seen(layer):
    w = weight(1)
    check_repeatedly(layer, w, 1)
    w += 1
    check_repeatedly(layer, w, 2)
    w[...] = 3
    check_repeatedly(layer, w, 3)


@each_layer
def test_a_new_weight_in_the_memory_of_an_old_one_is_seen(layer):
    for value in range(4):
        check_repeatedly(layer, weight(value), value)


@pytest.mark.parametrize(("limit", "kept"), [(1 << 30, 3), (10 << 20, 2), (0, 0)])
def test_they_count_as_cache_and_keep_its_limit(limit, kept):
    printed = run_python(f"""
        mx.set_cache_limit({limit})
        x, weights = mx.ones((12, 1024)), [mx.ones((1024, 1024)) + i for i in range(3)]
        mx.eval(x, weights)
        mx.clear_cache()
        active = mx.get_active_memory()
        for _ in range(5):
            mx.eval([x @ w for w in weights])
        print(mx.get_cache_memory() >> 22, mx.get_active_memory() - active)
        mx.clear_cache()
        print(mx.get_cache_memory())
    """)
    assert printed.split() == [str(kept), "0", "0"]
