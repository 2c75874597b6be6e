"""A fuzzer whose seeds are refused explores only the first check, and still reports no fault."""

import subprocess
from pathlib import Path

import pytest
import seeds

import fuzz

REPLAY = Path(__file__).resolve().parents[2] / "build/dev/tests/fuzz/fuzz_replay"

pytestmark = pytest.mark.skipif(not REPLAY.exists(), reason="./dev test builds fuzz_replay")


def test_each_target_has_seeds():
    assert list(seeds.TARGETS) == fuzz.TARGETS


@pytest.mark.parametrize("target", fuzz.TARGETS)
def test_a_target_accepts_its_seeds_and_refuses_noise(target, tmp_path):
    seeds.write_seeds(target, tmp_path)
    files = sorted(tmp_path.iterdir())
    (tmp_path / "noise").write_bytes(bytes(range(256))[::-1])
    lines = subprocess.check_output([REPLAY, target, *files, tmp_path / "noise"], text=True)
    assert len(files) > 3
    assert lines.splitlines() == [
        *(f"accepted {file}" for file in files),
        f"refused {tmp_path}/noise",
    ]
