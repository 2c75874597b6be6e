"""Memory, transfers, graphs, custom kernels and faults."""

import os
import threading

import numpy as np
import pytest

import treadle.core as mx
from comparison import IS_STAND_IN, assert_close, logged, needs_stand_in, results, results_on_gpu
from support import check, found_late, run_python, sample

CPU_WORKS = "\nprint(mx.add(mx.array([1]), 2, stream=mx.cpu).item())"


def error_in(program, **environment):
    """What a program raises in a new process, where the CPU must then still work."""
    guarded = f"try:\n  {program}\nexcept Exception as error:\n  print(error)"
    *lines, last = run_python(
        "import os; os.close(2); os.open(os.devnull, os.O_WRONLY)\n" + guarded + CPU_WORKS,
        os.environ | environment,
    ).splitlines()
    assert last == "3"
    return "\n".join(lines)


def notice_for(**environment):
    """What a new process says as it twice asks for the GPU and gets the CPU."""
    program = """
        import os; os.dup2(1, 2)
        mx.set_default_device(mx.gpu)
        assert mx.new_stream(mx.gpu).device == mx.default_device() == mx.cpu
    """
    return run_python(program, os.environ | environment)


def test_the_gpu_is_the_default_device():
    assert run_python("print(mx.default_device(), mx.cuda.is_available())") == "Device(gpu, 0) True"
    assert mx.device_info(mx.gpu)["architecture"].startswith("sm_")


def test_arrays_move_to_where_they_are_needed():
    x = sample(40, 30)
    on_gpu = mx.array(x) + 1
    on_cpu = mx.add(on_gpu[::-1, 3:], 1, stream=mx.cpu)
    check(on_cpu + 1, x[::-1, 3:] + 1 + 1 + 1)
    assert on_gpu[2, 3].item() == x[2, 3] + 1
    assert np.array_equal(np.from_dlpack(on_gpu), x + 1)


def test_an_update_in_place_is_seen_from_the_host_and_spares_other_owners():
    cache = mx.array(np.zeros(300, np.float32)) + 1
    check(cache, np.ones(300))
    cache[:2] = 5
    kept = cache[1:4]
    cache[2:3] = 7
    check(cache[:4], [5, 5, 7, 1])
    check(kept, [5, 1, 1])


def test_memory_is_counted_cached_and_given_back():
    mx.set_cache_limit(1 << 30)
    mx.clear_cache()
    before = mx.get_active_memory()
    x = mx.zeros(1 << 18) + 1
    mx.eval(x)
    assert mx.get_active_memory() - before == 1 << 20
    del x
    assert mx.get_active_memory() == before and mx.get_cache_memory() >= 1 << 20
    mx.clear_cache()
    assert mx.get_cache_memory() == 0


def test_threads_share_the_gpu():
    totals = {}

    def work(number):
        x = mx.array(np.full(100, number, np.float32))
        for _ in range(20):
            x = x + 1
            mx.async_eval(x)
        totals[number] = x.tolist()

    threads = [threading.Thread(target=work, args=[number]) for number in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert totals == {number: [number + 20] * 100 for number in range(4)}


def mixed(x, shift):
    for _ in range(3):
        x = mx.softmax(x + shift, -1) @ x + mx.softmax(x, -1)
    return x


def test_a_compiled_function_replays_as_a_graph_with_new_arguments():
    compiled, before = mx.compile(mixed), IS_STAND_IN and logged("graph")
    for turn in range(12):
        inputs = mx.array(sample(9, 9, seed=turn)), mx.array(sample(9, seed=turn))
        assert_close(results(mx.gpu, compiled, *inputs), results(mx.cpu, mixed, *inputs), 8)
    assert not IS_STAND_IN or logged("graph") >= before + 6


@pytest.mark.parametrize(
    "use",
    [
        lambda x, i: x[i],
        lambda x, i: x.at[i].add(1),
        lambda x, i: mx.fast.cross_entropy(mx.broadcast_to(x, (2, 4)), i),
    ],
    ids=["gather", "scatter", "cross entropy"],
)
def test_a_bad_index_spoils_only_what_needs_it(use):
    x = mx.array([1.0, 2, 3, 4])
    spoiled, sound = use(x, found_late(mx.array([2, 7]))) + 1, x + 1
    with pytest.raises(IndexError, match="index 7 is out of bounds for axis . with size 4"):
        mx.eval(sound, spoiled)
    with pytest.raises(IndexError, match="index 7"):
        (spoiled + 1).tolist()
    with pytest.raises(IndexError, match="index 7"):
        np.array(spoiled)
    check(sound, [2, 3, 4, 5])
    mx.synchronize()


def test_a_bad_index_in_the_background_reaches_synchronize():
    mx.async_eval(mx.array([1.0, 2])[found_late(mx.array([2, -3]))])
    with pytest.raises(IndexError, match="index -3"):
        mx.synchronize()
    mx.synchronize()


def test_a_full_gpu_is_an_error_and_then_works_again():
    count = mx.device_info(mx.gpu)["memory_size"] // 4 - 4096
    with pytest.raises(MemoryError, match="the GPU is full"):
        mx.eval(mx.broadcast_to(mx.array([1.0, 2]), (count // 2, 2)) + 1)
    check(mx.array([1.0, 2]) + 1, [2, 3])


def test_a_forked_child_computes_on_the_cpu():
    program = """
        import os, warnings
        warnings.simplefilter("ignore")
        mx.eval(mx.array([1.0, 2]) + 1)
        if os.fork() == 0:
            print((mx.array([1.0, 2]) + 2).tolist(), flush=True)
            os._exit(0)
        os.wait()
    """
    assert run_python(program) == "[3.0, 4.0]"


def test_the_interpreter_exits_while_a_thread_works():
    program = """
        import threading
        has_begun = threading.Event()

        def work():
            x = mx.eye(64)
            while True:
                x = x @ x + 0
                mx.eval(x)
                has_begun.set()

        threading.Thread(target=work, daemon=True).start()
        print(has_begun.wait())
    """
    assert run_python(program) == "True"


@needs_stand_in
def test_the_interpreter_exits_during_the_first_compilation(tmp_path):
    program = """
        import os, time
        mx.async_eval(mx.array([1.0, 2]) + 1)
        while f"{os.getpid()} compiling" not in open(os.environ["STAND_IN_LOG"]).read():
            time.sleep(0.01)
        print("exiting")
    """
    settings = {"STAND_IN_FAULT": "slow_compiler", "TREADLE_KERNEL_CACHE": str(tmp_path)}
    assert run_python(program, os.environ | settings) == "exiting"


def test_an_upload_keeps_its_source_until_it_has_run():
    program = """
        import time, weakref, numpy as np
        batch = np.ones(4096, np.float32)
        view = batch[:]
        weakref.finalize(view, batch.fill, 7)
        y = mx.from_dlpack(view) + 1
        del view
        mx.async_eval(y)
        for _ in range(20):
            time.sleep(0.02)
            mx.from_dlpack(np.ones(1, np.float32))  # Ended loans go back here.
        print(set(y.tolist()))
        mx.from_dlpack(np.ones(1, np.float32))
        print(batch[0])
    """
    run_python("mx.eval(mx.array([0.0] * 4096) + 1)")  # Its kernel is then ready in the cache.
    assert run_python(program).split() == ["{2.0}", "7.0"]


@needs_stand_in
def test_a_gpu_newer_than_the_compiler_gets_ptx():
    program = "print(mx.device_info(mx.gpu)['architecture'], (mx.array([1.0, 2]) + 1).tolist())"
    assert run_python(program, os.environ | {"STAND_IN_CAPABILITY": "130"}) == "sm_130 [2.0, 3.0]"


def test_a_missing_driver_is_named(tmp_path):
    assert "no NVIDIA driver is installed" in notice_for(TREADLE_CUDA_LIBRARIES=str(tmp_path))


def test_a_gpu_that_is_not_turned_on_is_named_once(tmp_path):
    assert notice_for(TREADLE_CUDA="").count("TREADLE_CUDA=1 turns it on") == 1
    assert notice_for(TREADLE_CUDA="0") == ""
    assert notice_for(TREADLE_CUDA="", TREADLE_CUDA_LIBRARIES=str(tmp_path)) == ""


@needs_stand_in
@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ("old_driver", "the NVIDIA driver is too old: it runs CUDA 11.8, and 12.4 is needed"),
        ("no_device", "the NVIDIA driver says: the stand-in has no device"),
    ],
)
def test_a_gpu_that_cannot_start_is_named(fault, cause):
    assert cause in notice_for(STAND_IN_FAULT=fault)


@needs_stand_in
@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ("cuLaunchKernelEx 2", "cannot launch a kernel: the stand-in refuses"),
        ("kernel 2", "cannot run on the GPU: a kernel has crashed"),
    ],
)
def test_a_fault_is_named(fault, cause):
    program = "mx.add(mx.array([1.0, 2]), 1, stream=mx.gpu).tolist()"
    assert cause in error_in(program, STAND_IN_FAULT=fault)


@needs_stand_in
def test_work_that_cannot_be_captured_is_launched_plainly():
    program = """
        x = mx.array([1.0, 2])
        for turn in range(6):
            sums = [x + i for i in range(5)]
            mx.eval(sums)
        print(sums[-1].tolist())
    """
    assert (
        run_python(program, os.environ | {"STAND_IN_FAULT": "cuStreamBeginCapture"}) == "[5.0, 6.0]"
    )


def launch(source, x, **options):
    kernel = mx.fast.cuda_kernel("example", ["x"], ["out"], source, **options)
    return kernel(
        inputs=[x],
        template=[("T", x.dtype), ("GAIN", 3)],
        output_shapes=[x.shape],
        output_dtypes=[x.dtype],
        grid=(x.size, 1, 1),
        threadgroup=(32, 1, 1),
    )


def test_a_custom_kernel_runs_natively():
    source = """
        extern __shared__ float held[];
        auto i = cg::this_grid().thread_rank();
        held[threadIdx.x] = float(x[elem_to_loc(i, x_shape.data(), x_strides.data(), x_ndim)]);
        __syncthreads();
        out[i] = T(GAIN * held[WARP_SIZE - 1 - threadIdx.x]);
    """
    x = mx.array(sample(32, 4)).astype(mx.bfloat16).T
    options = {"ensure_row_contiguous": False, "shared_memory": 128}
    assert_close(results_on_gpu(lambda: launch(source, x, **options)), [3 * x[:, ::-1]], 0)


@needs_stand_in
def test_a_custom_kernel_passes_over_headers_that_lack_cccl(tmp_path):
    (tmp_path / "include").mkdir()
    (tmp_path / "include/cooperative_groups.h").write_text("#include <nv/absent>")
    program = """
        kernel = mx.fast.cuda_kernel("copy", ["x"], ["y"], "y[threadIdx.x] = x[threadIdx.x];")
        print(kernel(inputs=[mx.array([1.0, 2])], output_shapes=[(2,)], grid=(2, 1, 1),
                     output_dtypes=[mx.float32], threadgroup=(2, 1, 1))[0].tolist())
    """
    assert run_python(program, os.environ | {"CUDA_HOME": str(tmp_path)}) == "[1.0, 2.0]"


def test_a_custom_kernel_that_does_not_compile_says_where():
    with pytest.raises(RuntimeError, match="(?s)does not compile.*source.*unheard_of"):
        mx.eval(launch("out[0] = unheard_of;", mx.array([1.0])))
