"""The C++ example, on a few made-up images whose class is the place of a bright stripe."""

import gzip
import os
import pty
import signal
import subprocess

import numpy as np
import pytest

from stripes import idx, write_stripes
from support import native_program

IMAGES, LABELS = "train-images-idx3-ubyte.gz", "train-labels-idx1-ubyte.gz"


@pytest.fixture
def command(tmp_path):
    write_stripes(tmp_path)
    return [native_program("examples/fashion_mnist"), "--data", tmp_path]


def output_of(*command):
    done = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


def error_of(*command):
    done = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert done.returncode == 1
    return done.stderr


def test_it_learns_and_resuming_changes_no_bit(command, tmp_path):
    whole, parts = tmp_path / "whole.safetensors", tmp_path / "parts.safetensors"
    command += ["--epochs", "12", "--checkpoint"]
    assert "Final test accuracy: 100.00%" in output_of(*command, whole)
    assert "Stopped after step 4" in output_of(*command, parts, "--stop-after", "4")
    with subprocess.Popen([*command, parts], stdout=subprocess.PIPE, text=True) as process:
        assert "Resuming after step 4\n" in process.stdout
        process.send_signal(signal.SIGINT)
        process.stdout.read()
    assert process.returncode in (0, 130)  # It may have been quicker than the signal.
    output_of(*command, parts)
    assert parts.read_bytes() == whole.read_bytes()


def test_a_terminal_gets_a_progress_bar(command):
    reader, terminal = pty.openpty()
    try:
        subprocess.run([*command, "--stop-after", "1"], stderr=terminal, check=True, timeout=120)
        assert b"Epoch 1 [##########....................] 1/3, loss" in os.read(reader, 1000)
    finally:
        os.close(reader)
        os.close(terminal)


@pytest.mark.parametrize(
    ("name", "spoil", "message"),
    [
        (IMAGES, None, "Install Debian's dataset-fashion-mnist"),
        (IMAGES, lambda data: data[:5000], "unexpected end of file"),
        (IMAGES, lambda data: data[:-8] + bytes(8), "incorrect data check"),
        (IMAGES, lambda data: b"<html>Not Found</html>", "not an IDX file of images"),
        (IMAGES, lambda data: gzip.compress(gzip.decompress(data)[:-1], 1), "should hold 313600"),
        (IMAGES, lambda data: idx(np.zeros((400, 28, 27))), "not 28x28"),
        (LABELS, lambda data: b"", "not an IDX file of labels"),
        (LABELS, lambda data: idx(np.zeros(399)), "holds 400 and 399"),
        (LABELS, lambda data: idx(np.full(400, 10)), "label above 9"),
    ],
)
def test_bad_data_is_named(command, tmp_path, name, spoil, message):
    path = tmp_path / name
    path.write_bytes(spoil(path.read_bytes())) if spoil else path.unlink()
    error = error_of(*command)
    assert message in error
    assert f"{tmp_path}/train-" in error


def test_bad_options_and_checkpoints_are_refused(command, tmp_path):
    assert "positive integer, got '0'" in error_of(*command, "--epochs", "0")
    assert "needs a value" in error_of(*command, "--epochs")
    assert "no option '--fast'" in error_of(*command, "--fast")
    assert "absent" in error_of(*command, "--checkpoint", tmp_path / "absent/a.safetensors")
    path = tmp_path / "a.safetensors"
    command += ["--checkpoint", path]
    output_of(*command, "--stop-after", "1")
    assert "another run: --epochs 5 on 400 images" in error_of(*command, "--epochs", "2")
    path.write_bytes(path.read_bytes()[:-1])
    assert str(path) in error_of(*command)
