"""Sharing memory with other libraries, through the buffer protocol and DLPack."""

import hashlib
import io
import sys
import weakref

import numpy as np
import pytest

import treadle.core as mx
from support import NUMPY_DTYPES, check, run_python, to_mx

VIEWS = [lambda x: x, lambda x: x.T, lambda x: x[1:, ::2], lambda x: x[1, 2, ...], lambda x: x[:0]]
SHAREABLE = [name for name in NUMPY_DTYPES if name != "float64"]


def numbers(name="int32"):
    return (np.arange(12) % 5).reshape(3, 4).astype(getattr(np, name))


class BeforeVersions:
    """A library that knows no DLPack 1.0, as producer or as consumer."""

    def __init__(self, source):
        self.source = source

    def __dlpack__(self, stream=None):
        return self.source.__dlpack__()

    def __dlpack_device__(self):
        return self.source.__dlpack_device__()


@pytest.mark.parametrize("name", NUMPY_DTYPES)
@pytest.mark.parametrize("wrap", [lambda x: x, BeforeVersions])
def test_an_exported_tensor_shares_every_layout(name, wrap):
    for view in VIEWS:
        x = view(to_mx(numbers(name)))
        exported = np.from_dlpack(wrap(x))
        np.testing.assert_array_equal(exported, view(numbers(name)), strict=True)
        assert x.size == 0 or np.shares_memory(exported, np.asarray(x))


@pytest.mark.parametrize("name", SHAREABLE)
@pytest.mark.parametrize("wrap", [lambda x: x, BeforeVersions, memoryview])
def test_an_imported_tensor_shares_every_layout(name, wrap):
    for view in VIEWS:
        source = view(numbers(name))
        x = mx.from_dlpack(wrap(source), copy=False)
        source[...] = source == 0
        check(x, source, dtype=getattr(mx, name))


@pytest.mark.parametrize(
    "take", [mx.array, mx.asarray, lambda x: mx.from_dlpack(x, copy=True)], ids=["1", "2", "3"]
)
def test_a_copy_sees_no_later_write(take):
    for view in [*VIEWS, lambda x: x[::-1], lambda x: np.broadcast_to(x[1, 1, ...], (3,))]:
        for name in ("int32", "float64"):
            source = numbers(name)
            x = take(view(source))
            source += 1
            check(x, view(numbers()))


def test_an_array_is_copied_when_asked():
    x = mx.arange(3)
    copies = [np.from_dlpack(x, copy=True), np.asarray(mx.asarray(x, copy=True))]
    np.asarray(x)[0] = 9
    assert [copy.tolist() for copy in copies] == [[0, 1, 2]] * 2
    for take in (mx.asarray, mx.from_dlpack):
        check(mx.grad(lambda x: take(x, copy=True).sum() + take(x).sum())(mx.ones(2)), [2, 2])


@pytest.mark.parametrize(
    ("source", "words"),
    [
        (np.ones(2), "float64"),
        (np.ones(2, np.complex128), "complex128"),
        (memoryview(np.ones(2, ">i4")), "big-endian"),
        (memoryview(np.ones(2, "u1,f4")["f1"]), "aligned"),
    ],
)
def test_memory_that_cannot_be_shared_is_copied_or_refused(source, words):
    check(mx.from_dlpack(source), [1, 1])
    with pytest.raises(ValueError, match=rf"^\[from_dlpack\].*{words}"):
        mx.from_dlpack(source, copy=False)


def test_negative_strides():
    source = numbers()[::-1]
    with pytest.raises(ValueError, match="negative stride"):
        mx.from_dlpack(source)
    x = mx.from_dlpack(memoryview(source), copy=False)
    for copy, stride in [(None, 16), (False, -16)]:
        exported = np.from_dlpack(x, copy=copy)
        assert (exported.tolist(), exported.strides[0]) == (source.tolist(), stride)


def test_asarray_points_to_the_way_to_share():
    with pytest.raises(ValueError, match=r"^\[asarray\].*from_dlpack"):
        mx.asarray(numbers(), copy=False)


def test_the_engine_never_writes_to_shared_memory():
    source = np.ones(5000, np.float32)
    x = mx.from_dlpack(source)
    x[0] = 5
    mx.eval(x, mx.from_dlpack(source) + 1)
    assert source.min() == source.max() == 1


def test_read_only_memory_stays_read_only():
    x = mx.from_dlpack(bytes(range(8)))[2:]
    assert not np.asarray(x).flags.writeable
    assert not np.from_dlpack(x).flags.writeable
    assert not np.shares_memory(np.from_dlpack(BeforeVersions(x)), np.asarray(x))
    assert np.asarray(x + 1).flags.writeable


@pytest.mark.parametrize("wrap", [lambda x: x, memoryview])
def test_the_source_lives_as_long_as_an_array_needs_it(wrap):
    source = np.arange(5000, dtype=np.int32)
    alive = weakref.ref(source)
    total = mx.from_dlpack(wrap(source))[::2].sum()
    del source
    assert alive() is not None
    assert total.item() == sum(range(0, 5000, 2))
    assert alive() is None


def test_memory_that_is_let_go_in_the_background_or_at_exit():
    printed = run_python("""
        import numpy as np
        kept = mx.from_dlpack(np.ones(9, np.float32))
        results = [mx.from_dlpack(np.ones(9999, np.float32)).sum() for _ in range(200)]
        for result in results:
            mx.async_eval(result)
        print(sum(results).item())
    """)
    assert float(printed) == 200 * 9999


def test_a_capsule_frees_its_array_and_serves_once():
    before = mx.get_active_memory()
    unused, used = mx.ones(2**18).__dlpack__(), mx.ones(3).__dlpack__(max_version=(1, 0))
    del unused
    assert mx.get_active_memory() - before < 2**16
    check(mx.from_dlpack(used), [1, 1, 1])
    with pytest.raises(ValueError, match="used already"):
        mx.from_dlpack(used)


def test_other_devices_and_objects_are_refused():
    with pytest.raises(BufferError, match="CPU"):
        mx.ones(1).__dlpack__(dl_device=(2, 0))
    with pytest.raises(TypeError, match="list"):
        mx.from_dlpack([1])


def test_buffer_formats():
    formats = {mx.int64: "q", mx.uint64: "Q", mx.bfloat16: "bfloat16"}
    for dtype, code in formats.items():
        buffer = memoryview(mx.arange(3).astype(dtype))
        assert buffer.format == code
        check(mx.array(buffer), [0, 1, 2], dtype=dtype)
    with pytest.raises(ValueError, match="bfloat16"):
        np.array(mx.ones(1, mx.bfloat16))


def test_a_plain_buffer_is_in_row_major_order_and_is_written_only_in_place():
    x = mx.array(numbers())
    assert hashlib.md5(x.T).digest() == hashlib.md5(numbers().T.copy()).digest()
    with pytest.raises(TypeError):
        io.BytesIO(bytes(48)).readinto(x.T)
    large = mx.ones(100_000, mx.int32)
    io.BytesIO((7).to_bytes(4, sys.byteorder)).readinto(large[5:6])
    assert large[5].item() == 7


def test_pytorch_in_both_directions():
    torch = pytest.importorskip("torch", reason="PyTorch is not installed")
    tensor = torch.arange(6, dtype=torch.bfloat16).reshape(2, 3).T
    shared, copied = mx.from_dlpack(tensor), mx.array(tensor)
    torch.from_dlpack(shared).add_(1)
    check(shared, [[1, 4], [2, 5], [3, 6]], dtype=mx.bfloat16)
    check(copied + 1, tensor.tolist(), dtype=mx.bfloat16)
    assert torch.from_dlpack(mx.arange(3)[::-1]).tolist() == [2, 1, 0]
    check(mx.ones(2) + torch.ones(2, requires_grad=True), [2, 2])
    with pytest.raises(ValueError, match="resolve_neg"):
        mx.array(torch.tensor([1 + 2j]).conj().imag)
