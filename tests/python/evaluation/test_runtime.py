"""Devices, streams, evaluation in the background, threads, fork and memory."""

import multiprocessing
import os
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import treadle
import treadle.core as mx
from support import check, check_engine_works, found_late, run_python, sample

MIB = 2**20


def in_thread(function):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(function).result()


def pending_mebibyte():
    return mx.arange(MIB // 4) + 1


class TestDevices:
    def test_only_the_cpu_is_there(self):
        assert mx.default_device() == mx.cpu == mx.Device(mx.cpu, 0) != mx.gpu
        assert (mx.is_available(mx.cpu), mx.device_count(mx.cpu)) == (True, 1)
        assert (mx.is_available(mx.gpu), mx.device_count(mx.gpu)) == (False, 0)
        assert mx.metal.is_available() is False
        assert {"architecture", "device_name"} <= mx.device_info().keys()

    @pytest.mark.parametrize(
        "stream_on",
        [
            mx.Device,
            mx.default_stream,
            mx.new_stream,
            mx.new_thread_local_stream,
            mx.new_thread_unsafe_stream,
        ],
    )
    def test_the_cpu_serves_the_streams_of_the_gpu(self, stream_on):
        stream = stream_on(mx.gpu)
        assert mx.add(mx.ones(2), 1, stream=stream).tolist() == [2, 2]
        mx.synchronize(stream)
        with mx.stream(stream):
            assert mx.default_device() == mx.cpu

    def test_the_cpu_stands_in_as_the_default_device_and_describes_itself(self):
        mx.set_default_device(mx.gpu)
        assert mx.default_device() == mx.cpu
        info = mx.device_info(mx.gpu)
        assert info == mx.device_info(mx.cpu) == mx.metal.device_info()
        assert 0 < info["max_recommended_working_set_size"] < info["memory_size"]


class TestStreams:
    def test_a_scope_sets_the_default_and_restores_it(self):
        usual, first, second = (
            mx.default_stream(mx.cpu),
            mx.new_stream(mx.cpu),
            mx.new_stream(mx.cpu),
        )
        assert usual != first != second
        assert first.device == mx.cpu
        with mx.stream(first):
            with pytest.raises(KeyError), mx.stream(second):
                assert mx.default_stream(mx.cpu) == second
                raise KeyError
            assert mx.default_stream(mx.cpu) == first
            assert in_thread(lambda: mx.default_stream(mx.cpu)) != first
        assert mx.default_stream(mx.cpu) == usual

    def test_results_cross_between_streams_and_threads(self):
        shared = in_thread(lambda: mx.new_thread_unsafe_stream(mx.cpu))
        streams = [mx.new_stream(mx.cpu), shared, mx.cpu]
        x = mx.zeros(3)
        for step in range(30):
            x = mx.add(x, 1, stream=streams[step % 3])
            if step % 4 == 0:
                mx.async_eval(x)
        assert in_thread(x.tolist) == [30, 30, 30]

    def test_a_new_stream_belongs_to_its_thread(self):
        stream = mx.new_stream(mx.cpu)
        x = mx.ones(2, stream=stream)
        with pytest.raises(RuntimeError, match=r"^\[stream\].*new_thread_unsafe_stream"):
            in_thread(lambda: mx.exp(x, stream=stream))
        assert in_thread(x.tolist) == [1, 1]
        mx.clear_streams()
        assert mx.negative(x, stream=stream).tolist() == [-1, -1]

    def test_a_missing_device_is_no_wrong_type(self):
        missing = mx.Device(mx.gpu, 99)
        with pytest.raises(ValueError, match="no gpu device with index 99"):
            mx.ones(2, stream=missing)
        with pytest.raises(ValueError, match="no gpu device"), mx.stream(missing):
            pass
        with pytest.raises(TypeError):
            mx.ones(2, stream="cpu")
        with pytest.raises(TypeError, match="'cpu'"), mx.stream("cpu"):
            pass

    def test_a_thread_local_stream_differs_from_thread_to_thread(self):
        shared = mx.new_thread_local_stream(mx.default_device())

        def resolve():
            with mx.stream(shared):
                mx.async_eval(mx.ones(3) * 2)
                mx.synchronize(shared)
                return mx.default_stream(mx.cpu)

        assert resolve() == resolve() != in_thread(resolve)


class TestEvaluation:
    @pytest.mark.parametrize("start", [mx.eval, mx.async_eval])
    def test_finds_the_arrays_in_trees(self, start):
        arrays = [pending_mebibyte() for _ in range(4)]
        before = mx.get_active_memory()
        start({"a": [arrays[0], (arrays[1], "text", None)], "b": 3}, arrays[2])
        start()
        mx.synchronize()
        assert round((mx.get_active_memory() - before) / MIB) == 3

    def test_deep_and_endless_trees_do_not_overflow_the_stack(self):
        printed = run_python("""
            deep, loop = [mx.ones(1)], [mx.ones(1)]
            for _ in range(200_000):
                deep = [deep]
            loop.append(loop)
            for tree in (deep, loop):
                for use in (mx.eval, mx.compile(lambda t: None), mx.grad(lambda t: mx.array(1.0))):
                    try:
                        use(tree)
                    except (RecursionError, ValueError):
                        pass
            print(mx.arange(4).sum().item())
        """)
        assert printed == "6"

    def test_the_next_step_may_be_queued_before_this_one_is_read(self):
        table = mx.array(np.roll(np.eye(50, dtype=np.float32), 7, axis=1))
        token, seen = mx.array(0), []
        for _ in range(100):
            following = mx.argmax(table[token] @ table)
            mx.async_eval(following)
            seen.append(token.item())
            token = following
        assert seen == [14 * step % 50 for step in range(100)]

    def test_a_failure_in_the_background_waits_for_its_reader(self):
        failing = mx.ones(2)[found_late(mx.array([5]))]
        mx.async_eval(failing)
        check_engine_works()
        with pytest.raises(IndexError):
            failing.item()

    def test_the_interpreter_exits_with_work_queued(self):
        printed = run_python("""
            import threading
            import numpy as np

            def work():
                x = mx.array(np.eye(200, dtype=np.float32))
                while True:
                    x = x @ x
                    mx.eval(x)

            threading.Thread(target=work, daemon=True).start()
            compiled = mx.compile(lambda a: a @ a)
            x = mx.eye(300)
            for _ in range(20):
                x = compiled(x)
                mx.async_eval(x)
            print("done")
        """)
        assert printed == "done"


class TestThreads:
    def test_share_weights_and_compiled_functions(self):
        data = sample(24, 24)
        weights = mx.array(data) * 2
        slope = mx.compile(mx.grad(lambda x, scale: (x @ weights).sum() * scale))

        def work(scale):
            for rows in range(1, 40):
                expected = np.tile(2 * scale * data.sum(1), (rows % 3 + 1, 1))
                check(slope(mx.ones(expected.shape), mx.array(scale)), expected, 1e-4)

        with ThreadPoolExecutor(4) as pool:
            list(pool.map(work, range(8)))

    def test_python_runs_while_another_thread_evaluates(self):
        x, rounds, had_a_turn = mx.eye(256), 0, threading.Event()

        def evaluate():
            nonlocal rounds
            while rounds < 2000 and not had_a_turn.is_set():
                mx.eval(x @ x)
                rounds += 1

        interval = sys.getswitchinterval()
        sys.setswitchinterval(1000)  # Now only a thread that lets go of the lock gives a turn.
        try:
            thread = threading.Thread(target=evaluate)
            thread.start()
            had_a_turn.set()
            thread.join()
        finally:
            sys.setswitchinterval(interval)
        assert rounds < 2000

    def test_the_count_can_be_set(self):
        before = treadle.thread_count()
        try:
            treadle.set_thread_count(3)
            assert treadle.thread_count() == 3
            with pytest.raises(ValueError, match=r"^\[set_thread_count\].*-1"):
                treadle.set_thread_count(-1)
        finally:
            treadle.set_thread_count(before)

    def test_the_count_follows_the_affinity_mask(self):
        environment = {key: value for key, value in os.environ.items() if key != "TREADLE_THREADS"}
        program = "import treadle; print(treadle.thread_count())"
        cores = os.sched_getaffinity(0)
        os.sched_setaffinity(0, {min(cores)})
        try:
            assert run_python(program, environment) == "1"
        finally:
            os.sched_setaffinity(0, cores)


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_child_computes():
    data = sample(200, 200)
    queued = mx.array(data) @ mx.array(data)
    mx.async_eval(queued)

    def work():
        result = queued @ mx.eye(200)
        mx.async_eval(result)
        check(result, data.astype(np.float64) @ data, 1e-4)

    child = multiprocessing.get_context("fork").Process(target=work, daemon=True)
    child.start()
    child.join(60)
    assert child.exitcode == 0
    work()


class TestMemory:
    def test_counters_follow_arrays(self):
        mx.clear_cache()
        mx.reset_peak_memory()
        before = mx.get_active_memory()
        x = pending_mebibyte()
        assert mx.get_active_memory() - before < 1024
        mx.eval(x)
        assert mx.get_active_memory() - before >= MIB
        del x
        assert mx.get_active_memory() <= before
        assert mx.get_peak_memory() - before >= MIB
        assert mx.get_cache_memory() >= MIB
        mx.clear_cache()
        assert mx.get_cache_memory() == 0

    def test_limits_give_back_the_previous_value(self):
        cache, memory = mx.set_cache_limit(0), mx.set_memory_limit(2**33)
        try:
            mx.eval(pending_mebibyte())
            assert (mx.get_cache_memory(), mx.get_memory_limit()) == (0, 2**33)
        finally:
            previous = mx.set_cache_limit(cache), mx.set_memory_limit(memory)
        assert previous == (0, 2**33)

    @pytest.mark.parametrize("start", [mx.eval, mx.async_eval])
    def test_writing_a_cache_does_not_copy_it(self, start):
        keys = mx.zeros((1, 4, 4096, 64))
        keys[..., :1, :] = 0
        mx.eval(keys)
        mx.reset_peak_memory()
        before = mx.get_active_memory()
        totals = []
        for step in range(1, 20):
            keys[..., step : step + 1, :] = mx.ones((1, 4, 1, 64))
            totals.append(keys[..., : step + 1, :].sum())
            start(totals[-1])
        assert [total.item() for total in totals] == [256 * step for step in range(1, 20)]
        assert mx.get_peak_memory() - before < keys.nbytes / 8

    def test_training_steps_keep_nothing(self):
        def train(steps, w):
            for _ in range(steps):
                w = w - 0.01 * mx.grad(lambda v: mx.tanh(v @ v).mean())(w)
                mx.eval(w)
            return w

        w = train(2, mx.array(sample(32, 32)))
        before = mx.get_active_memory()
        w = train(50, w)
        assert mx.get_active_memory() <= before


def test_buffer_size_counts_shared_memory_once():
    x, y = mx.ones(1000), mx.ones(500, mx.int8)
    views = [x[:10], x.reshape(10, -1).T]
    with pytest.raises(ValueError, match=r"^\[get_array_buffer_size\]"):
        mx.get_array_buffer_size(x)
    mx.eval(views, y)
    assert mx.get_array_buffer_size(views[0]) == 4000
    assert mx.get_array_buffer_size({"views": views, "label": "text"}, x, y) == 4500
    assert mx.get_array_buffer_size() == 0


def test_a_setting_comes_from_the_narrowest_place(monkeypatch):
    name = "TREADLE_TEST_SETTING"
    read = lambda: mx.config.get(name, 1)
    assert read() == 1
    monkeypatch.setenv(name, "two")
    with pytest.raises(ValueError, match=name):
        read()
    monkeypatch.setenv(name, "2")
    assert read() == 2
    mx.config.update(name, 3)
    with mx.config.scoped_update(**{name: 4}):
        assert (read(), in_thread(read)) == (4, 3)
    assert read() == 3
