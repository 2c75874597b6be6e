"""A fuzzer whose seeds are refused explores only the first check, and still reports no fault."""

import subprocess
import sys
from pathlib import Path

import pytest

import fuzz

HERE = Path(__file__).resolve().parent
REPLAY = HERE.parents[1] / "build/dev/tests/fuzz/fuzz_replay"

pytestmark = pytest.mark.skipif(not REPLAY.exists(), reason="./dev test builds fuzz_replay")


@pytest.fixture(scope="module")
def seeds(tmp_path_factory):
    folder = tmp_path_factory.mktemp("seeds")
    subprocess.check_call([sys.executable, HERE / "seeds.py", folder])
    return folder


@pytest.mark.parametrize("target", fuzz.TARGETS)
def test_a_target_accepts_its_seeds_and_refuses_noise(target, seeds, tmp_path):
    files, noise = sorted((seeds / target).iterdir()), tmp_path / "noise"
    noise.write_bytes(bytes(range(256))[::-1])
    lines = subprocess.check_output([REPLAY, target, *files, noise], text=True).splitlines()
    assert len(files) > 3
    assert lines == [*(f"accepted {file}" for file in files), f"refused {noise}"]
