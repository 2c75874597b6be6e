"""The examples of layer graphs, in both languages."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

from stripes import write_stripes
from support import native_program

ROOT = Path(__file__).parents[2]


@pytest.fixture(params=["C++", "Python"])
def run(request):
    def output_of(name, *arguments):
        command = [sys.executable, "-W", "error", ROOT / f"examples/layer_graphs/{name}.py"]
        if request.param == "C++":
            command = [native_program(f"examples/graph_{name}")]
        done = subprocess.run([*command, *arguments], capture_output=True, text=True, timeout=120)
        assert (done.returncode, done.stderr) == (0, "")
        return done.stdout

    return output_of


def test_line(run):
    assert run("line") == "y = 2.000 x + 5.000\ny(10) = 25.00\n"


def test_classifier(run, tmp_path):
    write_stripes(tmp_path)
    # The running statistics need some 80 steps to forget their start, and an epoch has three.
    assert run("classifier", tmp_path, "30").endswith("Epoch 30: test accuracy 100.00%\n")


def test_forecaster(run):
    forecast, naive = map(float, re.findall(r"\d\.\d+", run("forecaster")))
    assert forecast < 0.15 < 1 < naive
