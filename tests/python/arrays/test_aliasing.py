"""How far a write through another library's view of an array can reach."""

import copy

import numpy as np
import pytest

import treadle.core as mx
from support import check, each_named

each_copy = each_named(
    "make_copy",
    array=mx.array,
    copy=copy.copy,
    deepcopy=copy.deepcopy,
    asarray=lambda x: mx.asarray(x, copy=True),
    dlpack=lambda x: mx.from_dlpack(x, copy=True),
    listed=lambda x: mx.array([x])[0],
)
VIEWS = [np.asarray, np.from_dlpack]


@each_copy
@pytest.mark.parametrize("view", VIEWS)
@each_named(
    "part", whole=lambda x: x, turned=lambda x: x.T, row=lambda x: x[1], one=lambda x: x[1, 2]
)
@pytest.mark.parametrize("when", ["lazy", "evaluated", "viewed", "borrowed"])
def test_a_copy_keeps_its_values(make_copy, view, part, when):
    values = np.arange(6, dtype=np.float32).reshape(2, 3)
    memory = values.copy()
    source = mx.from_dlpack(memory) if when == "borrowed" else mx.array(values) + 0
    if when == "evaluated":
        mx.eval(source)
    if when == "viewed":
        memory = view(source)
    kept = make_copy(part(source))
    if when in ("lazy", "evaluated"):
        memory = view(source)
    memory[...] = -1
    check(kept, part(values))
    check(source, memory)


@each_copy
@pytest.mark.parametrize("shape", [(), (3,)])
def test_writing_to_a_copy_leaves_its_source(make_copy, shape):
    source = mx.ones(shape)
    written = make_copy(source)
    np.asarray(written)[...] = 5
    check(written, np.full(shape, 5))
    check(source, np.ones(shape))


def test_a_copy_takes_no_memory_until_it_must():
    source = mx.ones(1 << 18)
    mx.eval(source)
    before = mx.get_active_memory()
    copies = [copy.deepcopy(source) for _ in range(4)]
    mx.eval(copies)
    assert mx.get_active_memory() == before


def test_a_copy_inside_a_transform_passes_its_gradient():
    def loss(x):
        y = mx.array(x * x)
        assert np.asarray(y).tolist() == [1, 4]
        return y.sum()

    check(mx.grad(loss)(mx.array([1.0, 2.0])), [2, 4])


def imported(function, folder):
    mx.export_function(str(folder / "f.mlxfn"), function, mx.zeros(3))
    return mx.import_function(str(folder / "f.mlxfn"))


@pytest.mark.parametrize("keep", [lambda f, _: mx.compile(f), imported])
@pytest.mark.parametrize("view", VIEWS)
@pytest.mark.parametrize("viewed_first", [False, True])
def test_no_write_reaches_the_constants_of_a_graph(keep, view, viewed_first, tmp_path):
    weight = mx.ones(3)
    early = view(weight) if viewed_first else None
    graph = keep(
        lambda x: (x + weight, weight[:2], x[:1] * 0, mx.zeros(3), mx.array(0.0)), tmp_path
    )
    for result in graph(mx.zeros(3)):
        view(result)[...] = 7
    (early if viewed_first else view(weight))[...] = 9
    assert [y.tolist() for y in graph(mx.zeros(3))] == [[1, 1, 1], [1, 1], [0], [0, 0, 0], 0]


@each_named(
    "overlap",
    broadcast=lambda x: mx.broadcast_to(x, (2, 3)),
    windows=lambda x: mx.as_strided(x, (2, 2), (1, 1)),
)
def test_no_write_reaches_several_elements(overlap):
    x = overlap(mx.arange(3.0))
    before = x.tolist()
    with pytest.raises(ValueError, match="read-only"):
        np.asarray(x)[0, 1] = 7
    np.from_dlpack(x)[0, 1] = 7
    assert x.tolist() == before
