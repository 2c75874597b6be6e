"""Ctrl-C during an evaluation. Each vast one would run for longer than `run_python` waits."""

import os
import textwrap

import pytest

from support import run_python

PRELUDE = """
import os, signal, threading
signal.signal(signal.SIGINT, signal.default_int_handler)  # A job in the background ignores it.

def press(after=0.2):
    threading.Timer(after, os.kill, (os.getpid(), signal.SIGINT)).start()

def is_interrupted(work, after=0.2):
    try:
        press(after)
        work()
    except KeyboardInterrupt:
        return True
    return False

def chain(x, count):
    w = mx.eye(len(x))
    for _ in range(count):
        x = x @ w + 1
    return x

def overlapping(rows, columns):
    return mx.as_strided(mx.ones(rows + columns), (rows, columns), (1, 1))

attend = lambda x: mx.fast.scaled_dot_product_attention(x, x, x, scale=1.0)
long = mx.ones((1, 1, 1 << 21, 4))
"""
VAST = {
    "many ops": "chain(mx.ones((2000, 2000)), 20_000)",
    "one matmul": "overlapping(40_000, 100_000) @ overlapping(100_000, 40_000)",
    "one attention": "attend(long)",
    "its gradient": "mx.grad(lambda x: attend(x).sum())(long)",
}


def run(program, **variables):
    return run_python(PRELUDE + textwrap.dedent(program), os.environ | variables)


@pytest.mark.parametrize("threads", ["1", "3"])
def test_ctrl_c_stops_vast_work_and_the_engine_goes_on(threads):
    program = f"""
        for vast in [{", ".join(VAST.values())}]:
            print(is_interrupted(lambda: mx.eval(vast)), mx.arange(4).sum().item())
    """
    assert run(program, TREADLE_THREADS=threads).splitlines() == ["True 6"] * len(VAST)


def test_every_way_of_waiting_is_interrupted(tmp_path):
    program = f"""
        import numpy
        vast = attend(long).sum()
        for wait in [
            vast.item,
            vast.tolist,
            lambda: print(vast),
            lambda: memoryview(vast),
            lambda: numpy.array(vast),
            lambda: numpy.from_dlpack(vast),
            lambda: mx.save({str(tmp_path / "vast.npy")!r}, vast),
            lambda: (mx.async_eval(vast), mx.synchronize()),
            lambda: (mx.async_eval(vast), mx.eval(mx.ones(3) + 1)),
        ]:
            print(is_interrupted(wait, 0.1))
    """
    assert run(program).split() == ["True"] * 9
    assert os.listdir(tmp_path) == []


def test_an_interrupted_array_is_finished_when_it_is_needed():
    program = """
        result = chain(mx.zeros((500, 500)), 400)
        after = chain(result, 100_000)
        print(is_interrupted(lambda: mx.eval(after), 0.15))
        print(result.min().item(), result.max().item())
    """
    assert run(program) == "True\n400.0 400.0"


def test_an_interrupted_slice_chain_is_finished_when_it_is_needed():
    program = """
        def steps(x, count):
            for _ in range(count):
                x = x + mx.cos(0 * x).mean(-1, keepdims=True)
            return x

        result = steps(mx.zeros((4096, 256)), 300)
        after = steps(result, 10_000)
        print(is_interrupted(lambda: mx.eval(after), 0.15))
        print(result.min().item(), result.max().item())
    """
    assert run(program) == "True\n300.0 300.0"


def test_a_handler_of_the_programs_own_lets_the_evaluation_finish():
    program = """
        mx.eval(mx.ones(3) + 1)
        pressed = threading.Event()
        signal.signal(signal.SIGINT, lambda *_: pressed.set())
        press(0.05)
        while not pressed.is_set():
            assert chain(mx.zeros((500, 500)), 50).max().item() == 50
        signal.signal(signal.SIGINT, signal.default_int_handler)
        print(is_interrupted(lambda: mx.eval(attend(long))))
    """
    assert run(program) == "True"


def test_an_earlier_ctrl_c_stops_no_later_evaluation():
    program = """
        mx.eval(mx.ones(3) + 1)
        print(is_interrupted(threading.Event().wait, 0.01), mx.arange(4).sum().item())
    """
    assert run(program) == "True 6"
