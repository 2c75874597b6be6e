"""Reading and writing safetensors."""

import io
import json
import os
import struct

import numpy as np
import pytest
import safetensors
import safetensors.numpy

import treadle.core as mx
from support import (
    DTYPES,
    NUMPY_DTYPES,
    check,
    check_engine_works,
    found_late,
    run_python,
    sample,
    to_mx,
    to_numpy,
)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.safetensors"


def contents(header, data=bytes(8)):
    text = header if isinstance(header, bytes) else json.dumps(header).encode()
    return struct.pack("<Q", len(text)) + text + data


def entry(**changes):
    return {"w": {"dtype": "F32", "shape": [2], "data_offsets": [0, 8], **changes}}


def refusal(action, path):
    """Gives the message of the error, which must name the op and the file."""
    with pytest.raises(OSError, match=r"\[(load|save)\w*\]") as caught:
        action()
    assert isinstance(caught.value, RuntimeError)
    assert path.name in str(caught.value)
    check_engine_works()
    return str(caught.value)


def test_every_dtype_and_layout_returns(path):
    source = mx.array(sample(3, 5, low=0, high=9))
    arrays = {name: source.astype(getattr(mx, name)) for name in DTYPES}
    arrays |= {"scalar": source[0, 0], "empty": source[:0], "strided": source.T[::-2]}
    arrays["repeated"] = mx.broadcast_to(source[0], (2, 5))
    mx.save_safetensors(path, arrays)
    loaded = mx.load(path)
    assert loaded.keys() == arrays.keys()
    for name, array in arrays.items():
        check(loaded[name], to_numpy(array), dtype=array.dtype)


def test_agrees_with_the_safetensors_library(path):
    arrays = {name: sample(3, 1, low=0, high=9, dtype=getattr(np, name)) for name in NUMPY_DTYPES}
    mx.save_safetensors(str(path), {name: to_mx(x) for name, x in arrays.items()}, {"by": "us"})
    with safetensors.safe_open(path, "numpy") as file:
        assert file.metadata() == {"by": "us"}
        for name, x in arrays.items():
            np.testing.assert_array_equal(file.get_tensor(name), x, strict=True)
    safetensors.numpy.save_file(arrays, path, {"by": "them"})
    loaded, metadata = mx.load(str(path), return_metadata=True)
    assert metadata == {"by": "them"}
    for name, x in arrays.items():
        check(loaded[name], x, dtype=getattr(mx, name))


@pytest.mark.parametrize(
    "name", ["8_e4m3fn", "8_e4m3fnuz", "8_e5m2", "8_e5m2fnuz", "8_e8m0fnu", "4_e2m1fn_x2"]
)
def test_pytorchs_narrow_floats_load_as_their_bytes(path, name):
    torch = pytest.importorskip("torch")
    codes = torch.arange(256, dtype=torch.uint8).reshape(2, 128)
    save_file = pytest.importorskip("safetensors.torch").save_file
    save_file({"w": codes.view(getattr(torch, "float" + name))}, path)
    check(mx.load(path)["w"], codes.numpy(), dtype=mx.uint8)


@pytest.mark.parametrize(
    ("dtype", "shape", "expected"),
    [
        ("F8_E5M2", [], ()),
        ("F4", [3, 4], (3, 2)),
        ("F4", [4, 3], (6,)),
        ("F4", [0, 4], (0, 2)),
        ("F6_E2M3", [2, 4], (2, 3)),
        ("F6_E3M2", [4, 2], (6,)),
    ],
)
def test_rows_of_narrow_floats_stay_rows_if_they_are_whole_bytes(path, dtype, shape, expected):
    codes = np.arange(np.prod(expected), dtype=np.uint8).reshape(expected)
    header = entry(dtype=dtype, shape=shape, data_offsets=[0, codes.size])
    path.write_bytes(contents(header, codes.tobytes()))
    assert safetensors.deserialize(path.read_bytes())[0][1]["shape"] == shape
    check(mx.load(path)["w"], codes, dtype=mx.uint8)


def test_nothing_is_a_valid_file(path):
    mx.save_safetensors(path, {})
    assert mx.load(path, return_metadata=True) == ({}, {})


def test_data_may_be_misaligned(path):
    header = {
        **entry(data_offsets=[1, 9]),
        "b": {"dtype": "U8", "shape": [], "data_offsets": [0, 1]},
    }
    path.write_bytes(contents(header, b"\x07" + struct.pack("<2f", 1.5, -2)))
    loaded = mx.load(path)
    check(loaded["w"] * loaded["b"], [10.5, -14])


def test_names_and_metadata_may_be_any_text(tmp_path):
    path = tmp_path / "métier 織機 🪡.safetensors"
    texts = ["ткань", 'a "quoted" \\ name', "line\nbreak\0", "", "{}", "🪡", "007"]
    mx.save_safetensors(path, dict.fromkeys(texts, mx.ones(1)), {text: text for text in texts})
    arrays, metadata = mx.load(path, return_metadata=True)
    assert os.listdir(tmp_path) == [path.name]
    assert sorted(arrays) == sorted(texts)
    assert metadata == {text: text for text in texts}


def test_the_suffix_is_added_and_the_format_may_be_named(tmp_path):
    mx.save_safetensors(tmp_path / "v1.5", {"w": mx.ones(2)})
    (tmp_path / "v1.5.safetensors").rename(tmp_path / "blob")
    check(mx.load(tmp_path / "blob", format="safetensors")["w"], [1, 1])


def test_open_files_serve_as_paths(path):
    with path.open("wb") as file:
        mx.save_safetensors(file, {"w": mx.arange(3)})
    with path.open("rb") as file:
        loaded = mx.load(file)
    check(loaded["w"], [0, 1, 2])
    check(mx.load(io.BytesIO(path.read_bytes()), "safetensors")["w"], [0, 1, 2])


def test_an_array_is_read_when_it_is_needed(path):
    mx.save_safetensors(path, {name: mx.ones(2**18) for name in "abcd"})
    before = mx.get_active_memory()
    loaded = mx.load(path)
    assert loaded["a"].shape == (2**18,)
    assert mx.get_active_memory() - before < 2**16
    assert loaded["b"].sum().item() == 2**18
    assert mx.get_active_memory() - before < 2**20 + 2**16


def test_a_file_is_closed_once_it_is_not_needed(path):
    def is_open():
        descriptors = [f"/proc/self/fd/{name}" for name in os.listdir("/proc/self/fd")]
        return any(os.path.realpath(name) == str(path.resolve()) for name in descriptors)

    mx.save_safetensors(path, {"read": mx.ones(2), "dropped": mx.ones(50_000)})
    loaded = mx.load(path)
    mx.eval(loaded["read"])
    assert is_open()
    del loaded["dropped"]
    assert not is_open()


@pytest.mark.parametrize("size", [4, 50_000])
def test_a_file_rewritten_in_place_never_gives_its_new_values(path, size):
    for _ in range(20):  # Some rounds fall within one tick of the file system's clock.
        path.write_bytes(safetensors.numpy.save({"w": np.zeros(size, np.float32)}))
        loaded = mx.load(path)["w"]
        path.write_bytes(safetensors.numpy.save({"w": np.ones(size, np.float32)}))
        if size == 4:
            check(loaded, np.zeros(size))
        else:
            assert "rewritten" in refusal(loaded.tolist, path)


@pytest.mark.parametrize("size", [1, 20_000])
def test_more_files_load_than_there_are_descriptors(tmp_path, size):
    printed = run_python(f"""
        import os, resource
        import numpy as np
        os.chdir({str(tmp_path)!r})
        resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64))
        for i in range(200):
            np.save(str(i), np.full({size}, i, np.int32))
        arrays = [mx.load(f"{{i}}.npy") for i in range(200)]
        os.chdir("/")
        print(mx.stack(arrays)[:, -1].tolist() == list(range(200)))
    """)
    assert printed == "True"


@pytest.mark.parametrize("save", [mx.savez, mx.savez_compressed])
def test_an_archive_takes_any_number_of_arrays(tmp_path, save):
    save(file=tmp_path / "many.npz", **{f"w{i}": mx.array(i) for i in range(3000)})
    assert {k: v.item() for k, v in mx.load(tmp_path / "many.npz").items()} == {
        f"w{i}": i for i in range(3000)
    }


def test_arrays_outlive_their_file(path):
    mx.save_safetensors(path, {"w": mx.arange(50_000)})
    first = mx.load(path)
    mx.save_safetensors(path, {"w": mx.zeros(99)})
    second = mx.load(path)
    path.unlink()
    check(first["w"], np.arange(50_000))
    check(second["w"], np.zeros(99))


def test_saving_over_the_source(path):
    data = sample(300, 70)
    mx.save_safetensors(path, {"a": mx.array(data), "b": mx.array(-data)})
    loaded = mx.load(path)
    mx.save_safetensors(path, {"a": loaded["b"], "b": loaded["a"].T})
    check(mx.load(path)["a"], -data)
    check(mx.load(path)["b"], data.T)


def test_saving_keeps_the_permissions_that_a_plain_write_would(path):
    mx.save_safetensors(path, {})
    plain = path.with_name("plain")
    plain.touch()
    assert path.stat().st_mode == plain.stat().st_mode
    path.chmod(0o600)
    mx.save_safetensors(path, {})
    assert path.stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize(
    ("arguments", "error"),
    [
        (lambda: [{"a": mx.ones(9), "b": mx.ones(2)[found_late(mx.array([2]))]}], IndexError),
        (lambda: [{"a": [1, 2]}], (TypeError, ValueError)),
        (lambda: [{"a": mx.ones(1)}, {"step": 3}], (TypeError, ValueError)),
        (lambda: [{"__metadata__": mx.ones(1)}], ValueError),
    ],
    ids=["a failing array", "no array", "no text", "a reserved name"],
)
def test_a_refused_save_keeps_the_old_file(path, arguments, error):
    path.write_bytes(b"old")
    with pytest.raises(error):
        mx.save_safetensors(path, *arguments())
    assert (path.read_bytes(), os.listdir(path.parent)) == (b"old", [path.name])


def test_a_write_that_fails_midway_keeps_the_old_file(path):
    path.write_bytes(b"old")
    printed = run_python(f"""
        import resource
        resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, 50_000))
        try:
            mx.save_safetensors({str(path)!r}, {{"w": mx.ones(100_000)}})
        except OSError as error:
            print(error)
    """)
    assert path.name in printed
    assert "too large" in printed
    assert (path.read_bytes(), os.listdir(path.parent)) == (b"old", [path.name])


def test_a_missing_file_or_folder(path):
    assert "No such file" in refusal(lambda: mx.load(path), path)
    inside = path.parent / "absent" / path.name
    assert "No such file" in refusal(lambda: mx.save_safetensors(inside, {}), inside)


def test_a_folder_in_place_of_the_file(path):
    path.mkdir()
    refusal(lambda: mx.load(path), path)
    refusal(lambda: mx.save_safetensors(path, {}), path)
    assert os.listdir(path.parent) == [path.name]


def test_a_file_cut_short_anywhere_is_refused_at_once(path):
    mx.save_safetensors(path, {"a": mx.ones(5), "b": mx.ones(3)})
    whole = path.stat().st_size
    for size in reversed(range(whole)):
        os.truncate(path, size)
        message = refusal(lambda: mx.load(path), path)
        assert size == 0 or str(size) in message


def test_a_file_cut_short_after_loading(path):
    mx.save_safetensors(path, {"w": mx.ones(50_000)})
    loaded = mx.load(path)
    os.truncate(path, 1000)
    refusal(lambda: mx.eval(loaded["w"] + 1), path)


def test_a_git_lfs_pointer_is_named_as_such(path):
    path.write_text(f"version https://git-lfs.github.com/spec/v1\noid sha256:{'0' * 64}\nsize 9\n")
    assert "LFS" in refusal(lambda: mx.load(path), path)


DAMAGED = {
    "a web page": b"<!DOCTYPE html><html>Not found</html>",
    "a huge header length": b"\xff" * 8 + b"{}",
    "no header": bytes(16),
    "broken JSON": contents(b'{"w": '),
    "broken UTF-8": contents(b'{"\xff": {}}'),
    "deep nesting": contents(b'{"w":' + b"[" * 200_000 + b"]" * 200_000 + b"}"),
    "a list": contents([]),
    "a number for an entry": contents({"w": 3}),
    "missing fields": contents({"w": {"dtype": "F32"}}),
    "an unknown dtype": contents(entry(dtype="F128")),
    "half a byte": contents(entry(dtype="F4", shape=[17])),
    "half a byte with no axis": contents(entry(dtype="F4", shape=[], data_offsets=[0, 0])),
    "a number for a dtype": contents(entry(dtype=4)),
    "negative lengths": contents(entry(shape=[-1, -2])),
    "a fractional length": contents(entry(shape=[2.5])),
    "a size that wraps around": contents(entry(shape=[2**62 + 2])),
    "a product that wraps around": contents(entry(shape=[2**32, 2**32], data_offsets=[0, 0])),
    "too many axes": contents(entry(shape=[1] * 100 + [2])),
    "too few bytes": contents(entry(shape=[3])),
    "too many bytes": contents(entry(shape=[1])),
    "one offset": contents(entry(data_offsets=[8])),
    "offsets in reverse": contents(entry(data_offsets=[8, 0])),
    "a negative offset": contents(entry(data_offsets=[-8, 0])),
    "offsets past the end": contents(entry(data_offsets=[4, 12])),
    "offsets that wrap around": contents(entry(data_offsets=[2**64 - 9, 2**64 - 1])),
    "metadata that is no text": contents({**entry(), "__metadata__": {"a": [1]}}),
}


def test_the_undamaged_file_loads(path):
    path.write_bytes(contents(entry()))
    check(mx.load(path)["w"], [0, 0])


@pytest.mark.parametrize("damage", DAMAGED)
def test_a_damaged_file_is_refused_at_once(path, damage):
    path.write_bytes(DAMAGED[damage])
    refusal(lambda: mx.load(path), path)


def test_an_unknown_format_is_named(path):
    mx.save_safetensors(path, {})
    with pytest.raises(ValueError, match=r"^\[load\].*xyz"):
        mx.load(path, format="xyz")


def test_a_path_with_a_null_byte_reaches_no_other_file(path):
    with pytest.raises((OSError, ValueError)):
        mx.save_safetensors(f"{path}\0.safetensors", {})
    assert os.listdir(path.parent) == []
