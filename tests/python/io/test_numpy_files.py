"""Reading and writing npy and npz, with NumPy and zipfile as the other party."""

import io
import os
import struct
import zipfile

import numpy as np
import pytest

import treadle.core as mx
from support import NUMPY_DTYPES, check, labelled, run_python, sample, to_mx

SAVERS = [(mx.savez, np.savez), (mx.savez_compressed, np.savez_compressed)]
each_saver = pytest.mark.parametrize(("ours", "theirs"), SAVERS, ids=["stored", "deflated"])


def variants(name):
    x = sample(2, 3, 4, low=0, high=99).astype(getattr(np, name))
    if name == "complex64":
        x = x * np.complex64(1 + 2j)
    swapped = x.astype(x.dtype.newbyteorder(">"))
    return [x, np.asfortranarray(x), swapped, swapped.T, x[0, 0, 0, ...], x[:, :0], x[0, 0]]


def npy(header, data=bytes(8)):
    return b"\x93NUMPY\x01\x00" + struct.pack("<H", len(header)) + header.encode() + data


def described(descr="'<f4'", shape="(2,)"):
    return npy(f"{{'descr': {descr}, 'fortran_order': False, 'shape': {shape}}}")


def archive(members, compression=zipfile.ZIP_STORED):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", compression) as opened:
        for name, data in members.items():
            opened.writestr(name, data)
    return file.getvalue()


def load_bytes(data, format):
    return mx.load(io.BytesIO(data), format)


@pytest.mark.parametrize("name", NUMPY_DTYPES)
def test_npy_agrees_with_numpy(tmp_path, name):
    path = tmp_path / "x.npy"
    for x in variants(name):
        np.save(path, x)
        loaded = mx.load(path)
        check(loaded, x, dtype=getattr(mx, name))
        mx.save(path, loaded)
        np.testing.assert_array_equal(np.load(path), x.astype(getattr(np, name)), strict=True)
        assert (path.stat().st_size - x.nbytes) % 64 == 0


@each_saver
def test_npz_agrees_with_numpy(tmp_path, ours, theirs):
    path = tmp_path / "x.npz"
    arrays = {f"{name}/{i}": x for name in NUMPY_DTYPES for i, x in enumerate(variants(name))}
    arrays["вес.npy"] = sample(600, 1000).round(1)  # Several pieces.
    theirs(path, **arrays)
    loaded = mx.load(path)
    ours(path, **loaded)
    with np.load(path) as returned:
        assert loaded.keys() == returned.keys() == arrays.keys()
        for name, x in arrays.items():
            check(loaded[name], x)
            np.testing.assert_array_equal(returned[name], x)
    check(mx.load(path)["вес.npy"], arrays["вес.npy"])


@pytest.mark.parametrize("version", [1, 2, 3])
def test_every_npy_version(version):
    file = io.BytesIO()
    np.lib.format.write_array(file, np.arange(3), (version, 0))
    check(load_bytes(file.getvalue(), "npy"), [0, 1, 2])


def test_headers_of_other_writers():
    header = '{"shape":(1L, 2L, ),"fortran_order":True,"descr":"=i4"}\n'
    check(load_bytes(npy(header, struct.pack("<2i", 5, 6)), "npy"), [[5, 6]])


def test_bfloat16_returns(tmp_path):
    x = mx.array([1.5, -3e30], mx.bfloat16)
    mx.save(tmp_path / "x", x)
    assert np.load(tmp_path / "x.npy").dtype == "V2"
    check(mx.load(tmp_path / "x.npy"), x.tolist(), dtype=mx.bfloat16)


def test_positional_arrays_are_numbered(tmp_path):
    mx.savez(tmp_path / "x", mx.array(1), mx.array(2), w=mx.array(3))
    loaded = mx.load(tmp_path / "x.npz")
    assert {name: x.item() for name, x in loaded.items()} == {"arr_0": 1, "arr_1": 2, "w": 3}
    with pytest.raises(ValueError, match=r"^\[savez\].*arr_0"):
        mx.savez(tmp_path / "x", mx.array(1), arr_0=mx.array(2))
    mx.savez(tmp_path / "x")
    assert mx.load(tmp_path / "x.npz") == {}


def test_compression_shrinks_and_ignores_the_thread_count():
    program = """
        import hashlib, io
        file = io.BytesIO()
        mx.savez_compressed(file, mx.arange(700_000) % 1000)
        assert file.tell() < 100_000
        print(hashlib.sha256(file.getvalue()).hexdigest())
    """
    first, second = (run_python(program, {**os.environ, "TREADLE_THREADS": n}) for n in "13")
    assert first == second


def test_reads_zip64(monkeypatch):
    monkeypatch.setattr(zipfile, "ZIP64_LIMIT", 10)
    data = archive({"a.npy": described(), "b.npy": described()}, zipfile.ZIP_DEFLATED)
    assert b"PK\x06\x06" in data
    check(load_bytes(data, "npz")["b"], [0, 0])


def test_writes_zip64_for_many_members(tmp_path):
    path = tmp_path / "many.npz"
    mx.savez(path, *[mx.array(7)] * 2**16)
    assert b"PK\x06\x06" in path.read_bytes()[-100:]
    with np.load(path) as theirs:
        assert (len(theirs), theirs["arr_65535"]) == (2**16, 7)
    assert len(mx.load(path)) == 2**16


def test_skips_what_archivers_add():
    data = archive({"folder/": b"", "__MACOSX/._a.npy": b"notes", "folder/a.npy": described()})
    assert list(load_bytes(data, "npz")) == ["folder/a"]


DAMAGED_NPY = [
    (described("'<c16'"), "complex64"),
    (described("'|O'"), "pickled"),
    (described("'<U3'"), "<U3"),
    (described("[('a', '<f4')]"), "records"),
    (described(shape="(-2,)"), "impossible shape"),
    (described(shape=f"({2**40}, {2**40})"), "impossible shape"),
    (described(shape=f"({2**64},)"), "damaged"),
    (described(shape="(1 2)"), "damaged"),
    (described(shape="(" + "1," * 65 + ")"), "64 axes"),
    (described(shape="(" * 60_000), "damaged"),
    (described(shape=f"({2**50},)"), "truncated"),
    (npy("{'descr': '<f4'}"), "damaged"),
    (b"\x93NUMPY\x04\x00" + bytes(99), "version 4"),
    (b"\x93NUMPY\x02\x00\xff\xff\xff\x7f", "limit"),
]


@pytest.mark.parametrize(("data", "words"), labelled((case[1], *case) for case in DAMAGED_NPY))
def test_a_damaged_npy_is_refused(tmp_path, data, words):
    (tmp_path / "x.npy").write_bytes(data)
    with pytest.raises(mx.FileError, match=rf"^\[load\].*x.npy'.*{words}"):
        mx.eval(mx.load(tmp_path / "x.npy"))
    with pytest.raises(mx.FileError, match="member 'x.npy'"):
        load_bytes(archive({"x.npy": data}), "npz")


@each_saver
def test_no_changed_byte_of_an_npz_gives_wrong_values(ours, theirs):
    file = io.BytesIO()
    ours(file, w=to_mx(sample(9)))
    for position in range(file.tell()):
        data = bytearray(file.getvalue())
        data[position] ^= 0x11
        try:
            loaded = load_bytes(data, "npz")
        except mx.FileError:
            continue
        (only,) = loaded.values()
        check(only, sample(9))


def test_a_member_cannot_claim_more_than_it_could_hold(monkeypatch):
    monkeypatch.setattr(zipfile, "ZIP64_LIMIT", 10)
    member = described()
    data = archive({"a.npy": member}, zipfile.ZIP_DEFLATED)
    for size, words in [(2**30, "cannot give"), (2**37, "limit")]:
        claiming = data.replace(struct.pack("<Q", len(member)), struct.pack("<Q", size))
        with pytest.raises(mx.FileError, match=words):
            load_bytes(claiming, "npz")


def test_other_archives_are_named():
    with pytest.raises(mx.FileError, match="PyTorch checkpoint"):
        load_bytes(archive({"model/data.pkl": b"", "model/data/0": b""}), "npz")
    with pytest.raises(mx.FileError, match="only deflate"):
        load_bytes(archive({"a.npy": described()}, zipfile.ZIP_BZIP2), "npz")
