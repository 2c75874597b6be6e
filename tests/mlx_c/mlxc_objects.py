"""Uses of libmlxc's arrays, containers, devices and files. Each `check_` takes a client."""

import ctypes as ct
import io
import json
import threading

import numpy as np
import pytest

import treadle.core as mx
from mlxc_client import BF16, CPU, DTYPES, F32, GPU, SCALARS, Failure, Handle, NotFound, needs
from mlxc_ops import ROW, X, Y


def check_scalars(c, folder):
    for name, values, expected in [
        ("bool", [True], np.True_),
        ("int", [-3], np.int32(-3)),
        ("float", [0.5], np.float32(0.5)),
        ("float32", [1.5], np.float32(1.5)),
        ("double", [0.1], np.float64(0.1)),
        ("float64", [0.2], np.float64(0.2)),
        ("complex", [1, 2], np.complex64(1 + 2j)),
    ]:
        for verb in ("new", "set"):
            made = c.value(c.call(f"mlx_array_{verb}_{name}", *values))
            assert made == expected and made.dtype == expected.dtype
    for code, name in enumerate(DTYPES):
        one = c.astype(1.0, code)
        size = 2 if code == BF16 else np.dtype(name).itemsize
        assert c.dtype_size(code) == c.array_itemsize(one) == size
        stored = b"\x80\x3f" if code == BF16 else np.ones(1, name).tobytes()
        assert ct.string_at(c.call(f"mlx_array_data_{name}", one), size) == stored
        item = c.call(f"mlx_array_item_{name}", one)
        if name == "complex64":
            assert list(item) == [1, 0]
        else:
            assert item == {"float16": 0x3C00, "bfloat16": 0x3F80}.get(name, 1)


def check_arrays(c, folder):
    a = c.array_new()
    assert a.value is None
    c.array_set_data(Y.ctypes.data, Y.shape, F32, into=a)
    copy, address = c.array_set(a), a.value
    assert c.array_shape(a)
    c.transpose(a, into=a)
    assert a.value == address and not c._array_is_available(a)
    c._array_wait(a)
    assert c._array_is_available(a) and (c.array_size(a), c.array_dim(a, -1)) == (12, 3)
    assert list((ct.c_size_t * 2).from_address(c.array_strides(a))) == [3, 1]
    assert c._array_is_contiguous(a) and c._array_is_row_contiguous(a)
    assert c._array_is_col_contiguous(ROW) and not c._array_is_col_contiguous(a)
    c.same((a, copy), [Y.T, Y])
    assert c.value(c.array_tostring(np.int32([1, 2]))) == "array([1, 2], dtype=int32)"
    for run in (c.array_eval, lambda x: c.eval([x]), lambda x: c.async_eval([x])):
        lazy = c.exp(Y)
        run(lazy)
        c.synchronize()
        assert c._array_is_available(lazy)
    c.random_seed(5)
    first = c.value(c.random_bits([3], 4, None))
    c.random_seed(5)
    c.same(c.random_bits([3], 4, None), first, 0)


def check_slices(c, folder):
    def strides(array):
        return list((ct.c_int64 * 2).from_address(c.array_strides(array)))

    part = c.array_set(c.slice(Y, [1, 1], [3, 4], [1, 2]))
    first = (ct.c_float * 4).from_address(c.array_data_float32(part))
    if c.is_since("0.6"):
        assert strides(part) == [2, 1] and list(first) == list(Y[1:, 1::2].flat)
    else:
        assert strides(part) == [4, 2] and list(first) == list(Y.flat[5:9])
        assert not c._array_is_row_contiguous(part)
    # MLX would have no gaps in these, or run backward.
    c.same(c.slice(c.tile(ROW[None, :1], [3, 4]), [0, 0], [2, 4], [1, 1]), np.full((2, 4), ROW[0]))
    c.same(c.slice(c.transpose(Y), [0, 0], [2, 3], [1, 1]), Y.T[:2])
    c.same(c.slice(Y, [2, 0], [0, 4], [-1, 1]), Y[:0:-1])
    assert strides(c.array_set(Y, into=part)) == [4, 1]


@needs("array_new_data_managed")
def check_managed_data(c, folder):
    freed, address = [], Y.ctypes.data
    a = c.array_new_data_managed(address, Y.shape, F32, freed.append)
    b = c.array_new_data_managed_payload(address, Y.shape, F32, 7, freed.append)
    assert c.array_data_float32(a) == address
    total = c.add(a, b)
    c.free(a)
    c.free(b)
    assert not freed
    c.same(total, 2 * Y)
    assert sorted(freed) == [7, address]
    with pytest.raises(Failure, match="dtype"):
        c.array_new_data_managed_payload(address, Y.shape, 99, 8, freed.append)
    assert freed[-1] == 8
    shifted = ct.create_string_buffer(b"." + Y.tobytes())
    c.same(c.array_new_data_managed(ct.addressof(shifted) + 1, Y.shape, F32, None), Y)


@needs("array_new_data_managed")
def check_destructor_that_evaluates(c, folder):
    seen = []

    def release(_):
        seen.append(c.value(c.add(X, X)))

    managed = c.array_new_data_managed(Y.ctypes.data, Y.shape, F32, release)
    total = c.add(managed, managed)
    c.free(managed)
    c.same(total, 2 * Y)
    np.testing.assert_array_equal(seen, [2 * X])


def check_vectors(c, folder):
    device = c.device_new_type(CPU, 0)
    for kind, (p, q), plain in [
        ("int", (3, 4), int),
        ("string", ("p", "q"), str),
        ("array", (X, Y), np.ndarray.tolist),
        ("vector_array", ([X], [X, Y]), len),
        ("stream", (c.stream, c.stream_new_device(device)), c.stream_get_index),
    ]:
        if not c.has(f"vector_{kind}_new"):
            continue

        def call(verb, *values, into=None):
            return c.call(f"mlx_vector_{kind}_{verb}", *values, into=into)

        def holds(vector, *expected):
            assert list(map(plain, c.value(vector))) == list(map(plain, expected))

        vector = call("new")
        call("append_value", vector, p)
        call("append_data", vector, [q, p])
        copy = call("set", vector)
        holds(call("set_value", q, into=vector), q)
        holds(call("set_data", [p, q], into=vector), p, q)
        holds(copy, p, q, p)
        holds(call("new_value", q), q)
        holds(call("new_data", [q, q]), q, q)
        with pytest.raises(Failure, match="index 2 is outside"):
            call("get", vector, 2)


def check_strings_and_maps(c, folder):
    text = c.string_new()
    assert c.value(text) == ""
    assert c.value(c.string_set(c.string_new_data("é"), into=text)) == "é"
    for kind, p, q in [("array", X, Y), ("string", "p", "q")]:
        name = f"mlx_map_string_to_{kind}"
        items = c.call(f"{name}_set", {"b": q, "a": q})
        c.call(f"{name}_insert", items, "a", p)
        assert np.array_equal(c.value(c.call(f"{name}_get", items, "a")), p)
        with pytest.raises(NotFound):
            c.call(f"{name}_get", items, "c")
        iterator = c.call(f"{name}_iterator_new", items)
        for expected in [("a", p), ("b", q)]:
            key, value = c.call(f"{name}_iterator_next", iterator)
            assert key == expected[0] and np.array_equal(c.value(value), expected[1])
        with pytest.raises(NotFound):
            c.call(f"{name}_iterator_next", iterator)
        c.call(f"{name}_iterator_free", iterator)


def check_devices(c, folder):
    cpu, gpu = c.device_new_type(CPU, 0), c.device_set(c.device_new_type(GPU, 0))
    assert c.device_new().value is None and not c.metal_is_available()
    assert (c.device_get_type(gpu), c.device_get_index(gpu)) == (GPU, 0)
    assert c.value(c.device_tostring(gpu)) == "Device(gpu, 0)" and not c.device_equal(cpu, gpu)
    assert c.device_equal(c.get_default_device(), gpu)
    for device in (cpu, gpu):
        c.set_default_device(device)
        assert c.device_equal(c.get_default_device(), device)


@needs("metal_device_info")
def check_device_info_as_a_struct(c, folder):
    info = c.metal_device_info()
    assert info.architecture in (b"x86_64", b"aarch64")
    assert 0 < info.max_recommended_working_set_size < info.max_buffer_length <= info.memory_size


@needs("device_info_get")
def check_device_info(c, folder):
    gpu = c.device_new_type(GPU, 0)
    assert c.device_is_available(gpu) and not c.device_is_available(c.device_new_type(GPU, 1))
    assert c.device_count(GPU) == 1 and not c.cuda_is_available()
    assert c.device_info_new().value is None
    info = c.device_info_get(gpu)
    sizes = ["max_recommended_working_set_size", "memory_size"]
    assert c.value(c.device_info_get_keys(info)) == ["architecture", "device_name", *sizes]
    assert c.device_info_has_key(info, "memory_size") and not c.device_info_has_key(info, "x")
    assert c.device_info_is_string(info, "device_name")
    assert c.device_info_get_string(info, "architecture") in ("x86_64", "aarch64")
    assert 0 < c.device_info_get_size(info, sizes[0]) < c.device_info_get_size(info, sizes[1])
    with pytest.raises(NotFound):
        c.device_info_get_size(info, "device_name")


def check_streams(c, folder):
    gpu, first = c.device_new_type(GPU, 0), c.default_cpu_stream_new()
    assert c.stream_new().value is None and not c.stream_equal(first, c.stream)
    assert c.value(c.stream_tostring(first)) == "Stream(Device(cpu, 0), 0)"
    assert c.value(c.stream_tostring(c.stream)) == "Stream(Device(gpu, 0), 0)"
    other = c.stream_set(c.stream_new_device(gpu))
    assert c.device_equal(c.stream_get_device(other), gpu) and c.stream_get_index(other) > 0
    for stream in (other, c.stream):
        c.set_default_stream(stream)
        assert c.stream_equal(c.get_default_stream(gpu), stream)
    assert not c.stream_equal(other, c.stream)


@needs("get_streams")
def check_streams_of_threads(c, folder):
    gpu = c.device_new_type(GPU, 0)
    other = c.stream_new_thread_unsafe(gpu)
    local = c.stream_thread_local_set(c.stream_thread_local_new(gpu))
    seen = [c.stream_from_thread_local(local), c.stream_from_thread_local(local)]
    thread = threading.Thread(target=lambda: seen.append(c.stream_from_thread_local(local)))
    thread.start()
    thread.join()
    assert c.stream_equal(seen[0], seen[1]) and not c.stream_equal(seen[0], seen[2])
    assert c.device_equal(c.stream_get_device(seen[2]), gpu)
    for wait in (c.synchronize_default, lambda: c.synchronize_thread_local(local)):
        lazy = c.exp(Y)
        c.async_eval([lazy])
        wait()
        assert c._array_is_available(lazy)
    assert any(c.stream_equal(each, other) for each in c.value(c.get_streams()))
    c.clear_streams()
    assert c.vector_stream_size(c.get_streams()) == 1
    c.same(c.abs(Y, other), abs(Y))


def check_memory_and_settings(c, folder):
    before = c.get_active_memory()
    c.reset_peak_memory()
    large = c.array(np.ones(1 << 20, np.float32))
    assert c.get_active_memory() >= before + (4 << 20)
    c.free(large)
    assert c.get_peak_memory() >= before + (4 << 20)
    c.reset_peak_memory()
    assert c.get_peak_memory() < before + (4 << 20)
    c.clear_cache()
    assert c.get_cache_memory() == 0
    for setter in (c.set_cache_limit, c.set_memory_limit, c.set_wired_limit):
        assert setter(setter(1 << 33)) == 1 << 33
    assert c.set_memory_limit(c.get_memory_limit()) == c.get_memory_limit()
    if c.has("metal_set_metallib_path"):
        c.metal_set_metallib_path("mlx.metallib")
        assert c.value(c.metal_get_metallib_path()) == "mlx.metallib"
    c.metal_start_capture(folder / "trace.json")
    c.array_eval(c.matmul(X, Y.T))
    c.metal_stop_capture()
    assert "Matmul" in json.dumps(json.loads((folder / "trace.json").read_text()))
    older = {"0.2.0": "0.25.1", "0.3.0": "0.29.1", "0.4.1": "0.30.1", "0.5.0": "0.30.6"}
    older |= {"0.6.0": "0.31.1", "0.6": "0.31.2"}
    assert c.value(c.version()) == older.get(c.level, "0.32.2")


def check_a_group_of_one(c, folder):
    if c.is_since("0.6.0"):
        assert not c.distributed_is_available("nccl")
        world = c.distributed_init(False, None)
    else:
        assert c.distributed_is_available() == mx.distributed.is_available()
        world = c.distributed_init(False)
    if c.has("distributed_group_new"):
        assert c.distributed_group_new().value is None
    group = c.distributed_group_split(world, 0, -1)
    assert (c.distributed_group_rank(group), c.distributed_group_size(group)) == (0, 1)
    for name in ["all_gather", "all_max", "all_min", "all_sum", "sum_scatter"]:
        if c.has(f"distributed_{name}"):
            c.same(c.call(f"mlx_distributed_{name}", Y, group), Y)
    c.same(c.distributed_all_sum(Y, None), Y)
    for name, *arguments in [("send", Y), ("recv_like", Y), ("recv", [2], F32)]:
        with pytest.raises(Failure, match=rf"\[{name[:4]}"):
            c.call(f"mlx_distributed_{name}", *arguments, 1, group)


def check_files(c, folder):
    c.save(folder / "y.npy", Y)
    assert np.array_equal(np.load(folder / "y.npy"), Y)
    c.same(c.load(folder / "y.npy"), Y)
    c.save_safetensors(folder / "y.safetensors", {"y": Y}, {"by": "test"})
    arrays, metadata = c.load_safetensors(folder / "y.safetensors")
    c.same(c.map_string_to_array_get(arrays, "y"), Y)
    assert c.map_string_to_string_get(metadata, "by") == "test"


@needs("io_gguf_new")
def check_gguf_files(c, folder):
    gguf, notes = c.io_gguf_new(), {"array": ROW, "string": "p", "vector_string": ["p", "q"]}
    c.io_gguf_set_array(gguf, "y", Y)
    for kind, value in notes.items():
        c.call(f"mlx_io_gguf_set_metadata_{kind}", gguf, kind, value)
    c.save_gguf(folder / "y.gguf", gguf)
    gguf = c.load_gguf(folder / "y.gguf")
    assert c.value(c.io_gguf_get_keys(gguf)) == ["y"]
    c.same(c.io_gguf_get_array(gguf, "y"), Y)
    for kind, value in notes.items():
        assert [key for key in notes if c.call(f"mlx_io_gguf_has_metadata_{kind}", gguf, key)] == [
            kind
        ]
        assert np.array_equal(
            c.value(c.call(f"mlx_io_gguf_get_metadata_{kind}", gguf, kind)), value
        )


def channel(c, kind, file, limit=1 << 30, sought=lambda position: 0):
    """A reader or writer that owns a Python file, and moves at most `limit` bytes a call."""
    label, counts, moved_all = ct.create_string_buffer(b"memory"), c.is_since("0.7"), [True]

    def moved(count, wanted):
        moved_all.append(counts or count == wanted)
        return count if counts else None

    def read_at(_, data, size, offset):
        chunk = file.getvalue()[offset : offset + min(size, limit)]
        ct.memmove(data, chunk, len(chunk))
        return moved(len(chunk), size)

    def write(_, data, size):
        return moved(file.write(ct.string_at(data, min(size, limit))), size)

    status, count = ("int", "size_t") if counts else ("void", "void")
    slots = [
        c.callback("bool (*)(void*)", lambda _: not file.closed),
        c.callback("bool (*)(void*)", lambda _: all(moved_all)),
        c.callback("size_t (*)(void*)", lambda _: file.tell()),
        c.callback(f"{status} (*)(void*, int64_t, int)", lambda _, *to: sought(file.seek(*to))),
        None,
        c.callback(f"{count} (*)(void*, void*, size_t, size_t)", read_at),
        c.callback(f"{count} (*)(void*, void*, size_t)", write),
        c.callback("size_t (*)(void*)", lambda _: ct.addressof(label)),
        c.callback("void (*)(void*)", lambda _: file.close()),
    ]
    return c.call(f"mlx_io_{kind}_new", 5, SCALARS["mlx_io_vtable"]((ct.c_void_p * 9)(*slots)))


def check_readers_and_writers(c, folder):
    file = io.BytesIO()
    writer, reader = channel(c, "writer", file), channel(c, "reader", file)
    assert c.io_writer_descriptor(writer) == c.io_reader_descriptor(reader) == 5
    assert c.value((c.io_writer_tostring(writer), c.io_reader_tostring(reader))) == ["memory"] * 2
    c.save_writer(writer, Y)
    file.seek(0)
    c.same(c.load_reader(reader), Y)
    with pytest.raises(Failure, match="cannot read memory"):
        c.load_reader(channel(c, "reader", io.BytesIO(file.getvalue()), limit=2))
    with pytest.raises(Failure, match="cannot write to memory"):
        c.save_writer(channel(c, "writer", io.BytesIO(), limit=2), Y)
    c.same(c.load_reader(channel(c, "reader", io.BytesIO(file.getvalue()), sought=int)), Y)
    if c.is_since("0.7"):
        with pytest.raises(Failure, match="cannot seek in memory"):
            c.load_reader(channel(c, "reader", io.BytesIO(file.getvalue()), sought=lambda _: -1))
    start = file.seek(0, io.SEEK_END)
    c.save_safetensors_writer(writer, {"x": X}, {})
    file.seek(start)
    arrays, _ = c.load_safetensors_reader(reader)
    c.free(reader)
    assert file.closed
    c.same(c.map_string_to_array_get(arrays, "x"), X)


def endless_reader(c, data, seek_end_status):
    """It cannot seek to its end, and passes over a read beyond that in silence where it can."""
    counts = c.is_since("0.7")

    def read_at(_, out, size, offset):
        chunk = data[offset : offset + size] if offset + size <= len(data) else b""
        ct.memmove(out, chunk, len(chunk))
        return len(chunk)

    def seek(_, offset, whence):
        return seek_end_status if whence == io.SEEK_END else 0

    status, count = ("int", "size_t") if counts else ("void", "void")
    slots = [None] * 9
    slots[2] = c.callback("size_t (*)(void*)", lambda _: 0)
    slots[3] = c.callback(f"{status} (*)(void*, int64_t, int)", seek)
    slots[5] = c.callback(f"{count} (*)(void*, void*, size_t, size_t)", read_at)
    return c.io_reader_new(5, SCALARS["mlx_io_vtable"]((ct.c_void_p * 9)(*slots)))


def check_readers_that_cannot_find_their_end(c, folder):
    every_byte = {str(byte): np.uint8([1, byte]) for byte in range(256)}
    c.save_safetensors(folder / "bytes.safetensors", every_byte, {})
    c.save(folder / "y.npy", Y)
    tensors, single = (folder / "bytes.safetensors").read_bytes(), (folder / "y.npy").read_bytes()
    for status in (0, -1):
        c.same(c.load_reader(endless_reader(c, single, status)), Y)
    arrays, _ = c.load_safetensors_reader(endless_reader(c, tensors, 0))
    for name, values in every_byte.items():
        assert ct.string_at(
            c.array_data_uint8(c.map_string_to_array_get(arrays, name)), 2
        ) == bytes(values)
    for load, data in [(c.load_reader, single), (c.load_safetensors_reader, tensors)]:
        for length in (0, 20, len(data) - 1):
            with pytest.raises(Failure, match="cannot read"):
                load(endless_reader(c, data[:length], 0))


@needs("node_namer_new")
def check_graphs_as_text(c, folder):
    libc = ct.CDLL(None)
    libc.fopen.restype = ct.c_void_p
    namer, x = c.node_namer_new(), c.array(X)
    y = c.exp(x)
    c.node_namer_set_name(namer, x, "given")
    assert c.node_namer_get_name(namer, x) == "given"
    made_up = c.node_namer_get_name(namer, y)
    for write, part in [
        (c.print_graph, f"{made_up} = Exp(given)"),
        (c.export_to_dot, '"given" ->'),
    ]:
        file = Handle(libc.fopen(bytes(folder / "graph"), b"w"))
        write(file, namer, [y])
        libc.fclose(file)
        assert part in (folder / "graph").read_text()


def check_errors(c, folder):
    for fail, message in [
        (lambda: c.add(None, Y), "mlx_add: a must not be empty"),
        (lambda: c.add(X, Y, None), "s must not be empty"),
        (lambda: c.add(X, Y.T), r"\[add\]"),
        (lambda: c.astype(X, -1), "dtype must be from 0 to 13, got -1"),
        (lambda: c.device_new_type(2, 0), "type must be from"),
        (lambda: c.array_new_data(None, [2], F32), "data must not be"),
        (lambda: c.array_ndim(None), "arr must not be"),
        (lambda: c.array_item_float32(X), "element"),
        (lambda: c.array_shape(c.flatten(c.broadcast_to(1.0, [1 << 16] * 2), 0, 1)), "an int"),
        (lambda: c.load(None), "file must not be"),
        (lambda: c.load(folder / "missing.npy"), "missing.npy"),
        (lambda: c.array_eval(c.take(X, np.int32(12))), "12"),
        (lambda: c.array_eval(c.gather(ROW, [np.int32(-1)], [0], [2])), "gather"),
        (lambda: c.array_eval(c.gather(ROW, [np.int32(3)], [0], [2])), "gather"),
        (lambda: c.gather(ROW, [np.int32(0)], [0], [5]), "do not fit"),
        (lambda: c.scatter(ROW, [np.int32([0, 1])], ROW[:1], [0]), "indices' shape"),
        (lambda: c.pad(X, [2], [1], [1], 0.0, "constant"), "axis"),
        (lambda: c.random_bits([1], 3, None), "1, 2 or 4"),
        (lambda: c.metal_stop_capture(), "no capture"),
    ]:
        with pytest.raises(Failure, match=message):
            fail()
    if c.is_since("0.6"):
        with pytest.raises(Failure, match="norm must be from"):
            c.fft_fft(X, 4, 0, 3)
    assert c.library.mlx_abs(None, c.array(X), c.stream) == 1 and "res must not be" in c.errors[-1]
    c.library._mlx_error(b"main.c", 3, b"%d apples", 4)
    c.called.add("_mlx_error")
    assert c.errors[-1] == "4 apples at main.c:3"
    events = []
    c.set_error_handler(lambda _, data: events.append(data), 6, lambda data: events.append(-data))
    assert c.library.mlx_array_eval(None) == 1
    c.set_error_handler(lambda text, _: c.errors.append(text.decode()), None, None)
    assert events == [6, -6]
