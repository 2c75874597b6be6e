"""A step that fails leaves the model, and all that it was computed from, usable."""

import numpy as np
import pytest

import treadle.core as mx
from support import check, labelled, run_python, to_numpy
from treadle import nn, optimizers

LITTLE_MEMORY = """
        import contextlib, resource, threading

        @contextlib.contextmanager
        def little_memory():
            mx.async_eval(mx.ones((512, 512)) @ mx.ones((512, 512)))  # Starts the threads.
            mx.synchronize()
            mx.clear_cache()
            used = int(open("/proc/self/status").read().split("VmData:")[1].split()[0]) << 10
            old = resource.getrlimit(resource.RLIMIT_DATA)
            resource.setrlimit(resource.RLIMIT_DATA, (used + (32 << 20), old[1]))
            try:
                yield
            except MemoryError:
                print("refused")
            resource.setrlimit(resource.RLIMIT_DATA, old)
"""


@pytest.mark.parametrize(
    "start",
    [
        "mx.eval(state)",
        "mx.async_eval(state); mx.synchronize()",
        "mx.async_eval(state); mx.eval(state)",
    ],
)
@pytest.mark.parametrize("compiled", [False, True])
def test_a_step_that_ran_out_of_memory_is_finished_later(start, compiled):
    printed = run_python(f"""{LITTLE_MEMORY}
        from treadle import nn, optimizers

        def train(surroundings):
            mx.random.seed(0)
            model, adam, batch = nn.Linear(4, 4), optimizers.Adam(0.1), mx.ones((4_000_000, 4))
            adam.init(model.parameters())
            state = [model.state, adam.state]
            mx.eval(state, batch)
            slope = nn.value_and_grad(model, lambda x: mx.tanh(model(x)).mean())
            step = lambda x: adam.update(model, slope(x)[1])
            (mx.compile(step, state, state) if {compiled} else step)(batch)
            with surroundings:
                {start}
            return model.weight.tolist(), adam.state["bias"]["v"].tolist()

        print(train(little_memory()) == train(contextlib.nullcontext()))
        mx.synchronize()
    """)
    assert printed.split() == ["refused", "True"]


def test_work_behind_a_background_step_that_ran_out_of_memory_goes_on():
    printed = run_python(f"""{LITTLE_MEMORY}
        import os
        large = mx.ones(20_000_000).cumsum()
        with little_memory():
            mx.async_eval(large)
            print((mx.array(1) + 1).item())
            mx.async_eval(large)
            if os.fork() == 0:
                os._exit((mx.array(1) - 1).item())
            print(os.wait()[1])
        print(int(large[-1].item()))
    """)
    assert printed.split() == ["2", "0", "20000000"]


TOKENS = mx.array([[1, 2, 10, 3], [4, 5, 6, 7]])


@pytest.mark.parametrize("compiled", [False, True])
@pytest.mark.parametrize("as_labels", [False, True])
@pytest.mark.parametrize(
    "batch",
    labelled(
        [
            ("plain", lambda: TOKENS),
            ("slice", lambda: TOKENS[:, :-1]),
            ("picked", lambda: TOKENS[mx.array([1, 0])].T),
            ("computed", lambda: mx.where(TOKENS > 2, TOKENS.astype(mx.uint8), 0)),
            ("stacked", lambda: mx.stack([mx.arange(4), mx.arange(4) - 11])),
        ]
    ),
)
def test_a_bad_token_raises_before_the_model_is_replaced(batch, as_labels, compiled):
    model, optimizer = nn.Embedding(10, 10), optimizers.SGD(0.1)

    def loss(ids):
        if as_labels:
            return nn.losses.cross_entropy(model(mx.zeros_like(ids)), ids).mean()
        return model(ids).mean()

    def step(ids):
        optimizer.update(model, nn.value_and_grad(model, loss)(ids)[1])

    state = [model.state, optimizer.state]
    run = mx.compile(step, state, state) if compiled else step
    for _ in range(2):
        run(mx.zeros_like(batch()))
    before = to_numpy(model.weight)
    with pytest.raises(IndexError, match=r"index (10|-11) is out of bounds"):
        run(batch())
    check(model.weight, before)
    assert optimizer.step.item() == 2


def test_a_bad_index_raises_before_an_assignment_replaces_its_array():
    x = mx.arange(3)
    with pytest.raises(IndexError, match="index 3"):
        x[mx.array([0, 3])] = 9
    check(x, np.arange(3))


def test_a_bad_expert_raises_when_the_op_is_built():
    x, w, chosen = mx.ones((2, 1, 64)), mx.ones((3, 64, 64)), mx.array([0, 3])
    with pytest.raises(IndexError, match=r"gather_mm.*index 3"):
        mx.gather_mm(x, w, rhs_indices=chosen)
    with pytest.raises(IndexError, match=r"gather_qmm.*index 3"):
        mx.gather_qmm(x, *mx.quantize(w), rhs_indices=chosen)
