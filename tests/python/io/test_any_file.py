"""What holds for files of every format: names, file objects, impostors and failed saves."""

import gzip
import io
import os
import signal
import subprocess
import sys

import pytest

import treadle.core as mx
from support import check

SAVERS = {
    "npy": mx.save,
    "npz": lambda file, x: mx.savez_compressed(file, w=x),
    "safetensors": lambda file, x: mx.save_safetensors(file, {"w": x}),
    "gguf": lambda file, x: mx.save_gguf(file, {"w": x}),
}
NAMED_AS = {"npy": ".npy", "npz": "zip", "safetensors": "a safetensors", "gguf": "a GGUF"}

pytestmark = pytest.mark.parametrize("format", SAVERS)


def load_one(*arguments):
    loaded = mx.load(*arguments)
    return loaded["w"] if isinstance(loaded, dict) else loaded


def saved(format):
    file = io.BytesIO()
    SAVERS[format](file, mx.arange(8))
    return file.getvalue()


class Trickle(io.RawIOBase):
    """Like a pipe, it cannot seek, and moves a few bytes at a time."""

    def __init__(self, data=b""):
        self.data = bytearray(data)

    def write(self, data):
        self.data += data[:7]
        return len(data[:7])

    def readinto(self, out):
        piece, self.data = self.data[:7], self.data[7:]
        out[: len(piece)] = piece
        return len(piece)


def test_the_extension_is_added_once_in_any_case(tmp_path, format):
    names = [f"größe 模型.{format}", f"LOUD.{format.upper()}"]
    for name in ["größe 模型", names[1]]:
        SAVERS[format](tmp_path / name, mx.arange(8))
    assert sorted(os.listdir(tmp_path)) == sorted(names)
    for name in names:
        check(load_one(os.fsencode(tmp_path / name)), range(8))


def test_the_contents_tell_the_format_if_the_name_does_not(tmp_path, format):
    (tmp_path / "blob.bin").write_bytes(saved(format))
    check(load_one(tmp_path / "blob.bin"), range(8))
    check(load_one(io.BytesIO(saved(format))), range(8))


def test_a_link_is_followed_and_kept(tmp_path, format):
    link = tmp_path / f"link.{format}"
    link.symlink_to("blob")
    for length in (3, 8):
        SAVERS[format](link, mx.arange(length))
    assert link.is_symlink()
    assert (tmp_path / "blob").read_bytes() == saved(format)
    check(load_one(link), range(8))


def test_a_file_object_is_used_from_where_it_stands_and_may_then_close(format):
    with io.BytesIO() as file:
        file.write(b"before")
        SAVERS[format](file, mx.arange(8))
        file.seek(len(b"before"))
        loaded = load_one(file, format)
    check(loaded, range(8))


def test_a_file_object_need_not_seek(format):
    pipe = Trickle()
    SAVERS[format](pipe, mx.arange(8))
    assert pipe.data == saved(format)
    check(load_one(pipe), range(8))


def test_the_error_of_a_file_object_reaches_the_caller(format):
    class Failing(io.BytesIO):
        def read(self, *arguments):
            raise KeyError("lost")

        write = read

    with pytest.raises(KeyError, match="lost"):
        mx.load(Failing(saved(format)), format)
    with pytest.raises(KeyError, match="lost"):
        SAVERS[format](Failing(), mx.arange(8))


@pytest.mark.parametrize("file", [io.StringIO(), 3])
def test_only_paths_and_binary_files_serve(format, file):
    with pytest.raises(ValueError, match=r"^\[load\].*binary"):
        mx.load(file, format)
    with pytest.raises(ValueError, match=r"^\[save.*binary"):
        SAVERS[format](file, mx.arange(8))


def test_an_impostor_is_named(tmp_path, format):
    impostors = {
        "Git LFS": b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n",
        "HTML": b"\n<!DOCTYPE html><html>Not found</html>",
        "JSON": b'{"error": "Access denied"}',
        "gzip": gzip.compress(saved(format)),
        "empty": b"",
        **{words: saved(other) for other, words in NAMED_AS.items() if other != format},
    }
    path = tmp_path / f"x.{format}"
    for words, data in impostors.items():
        path.write_bytes(data)
        with pytest.raises(mx.FileError, match=f": it is .*{words}"):
            mx.load(path)


def test_a_download_cut_off_anywhere_is_named(format):
    whole = saved(format)
    for size in range(1, len(whole)):
        with pytest.raises(mx.FileError, match=f"truncated at {size} bytes"):
            mx.load(io.BytesIO(whole[:size]), format)


def test_a_save_that_is_killed_keeps_the_old_file_and_leaves_no_other(tmp_path, format):
    path = tmp_path / f"x.{format}"
    path.write_bytes(b"old")
    call = {"npy": "save(path, x)", "npz": "savez(path, x)"}.get(
        format, f"save_{format}(path, dict(w=x))"
    )
    program = f"""if True:
        import resource, signal
        import treadle.core as mx
        signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, 50_000))
        path, x = {str(path)!r}, mx.ones(100_000)
        mx.{call}
    """
    assert subprocess.run([sys.executable, "-c", program]).returncode == -signal.SIGXFSZ
    assert path.read_bytes() == b"old"
    try:
        os.close(os.open(tmp_path, os.O_WRONLY | os.O_TMPFILE))
    except OSError:
        pytest.skip("this file system has no unnamed files, so the temporary file stays")
    assert os.listdir(tmp_path) == [path.name]
