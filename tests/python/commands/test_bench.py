"""`treadle bench`, on a tiny model."""

import subprocess
import sys

import pytest

import treadle
import treadle.core as mx
from treadle import _bench
from treadle._bench.llama import Llama, Shape

TINY = Shape(width=128, layers=2, hidden=192, heads=4, kv_heads=2, vocabulary=100)


@pytest.fixture(autouse=True)
def usual_settings():
    threads, device = treadle.thread_count(), mx.default_device()
    yield
    treadle.set_thread_count(threads)
    mx.set_default_device(device)


def test_the_table_has_a_row_of_rates_for_each_thread_count(capsys, monkeypatch):
    monkeypatch.setattr(_bench, "MEMORY_BYTES", 1 << 20)
    monkeypatch.setattr(_bench, "MATRIX_SIDE", 64)
    _bench.run([1, 3], TINY, seconds=0)
    lines = capsys.readouterr().out.splitlines()
    assert treadle.processor_name() in lines[1]
    titles, _, *rows = (line.strip("| ").split("|") for line in lines if line.startswith("|"))
    assert tuple(title.strip() for title in titles) == _bench.COLUMNS
    assert [[float(cell) for cell in row][:1] for row in rows] == [[1], [3]]
    assert {len(row) for row in rows} == {len(titles)}


@pytest.mark.parametrize(("most", "counts"), [(1, [1]), (2, [1, 2]), (12, [1, 2, 4, 8, 12])])
def test_thread_counts_double_up_to_the_default(most, counts):
    treadle.set_thread_count(most)
    assert _bench.thread_counts() == counts


def test_decoding_computes_what_prefill_does():
    mx.random.seed(0)
    model, tokens = Llama(TINY), mx.random.randint(0, TINY.vocabulary, (1, 9))
    _, whole = model(tokens, [])
    _, stepped = model(tokens[:, 8:], model(tokens[:, :8], [])[1])
    for expected, found in zip(whole[-1], stepped[-1], strict=True):
        assert mx.abs(expected).mean() > 0.1
        assert mx.allclose(found, expected, atol=0.06)


def test_too_many_threads_are_refused_at_once():
    command = [sys.executable, "-m", "treadle", "bench", "--threads", "1", "5000"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (1, "")
    assert "got 5000" in done.stderr
