"""These tests need a GPU, or the stand-in for one. `./dev cuda-check` runs them."""

import os
import sys
from pathlib import Path

import pytest

import treadle.core as mx

ROOT = Path(__file__).parents[2]
sys.path += [str(ROOT / name) for name in ("tests/torch_c", "frontends/torch_c")]


@pytest.fixture(autouse=True)
def on_the_gpu():
    mx.set_default_device(mx.gpu)
    assert mx.default_device() == mx.gpu
    mx.random.seed(0)
    if "CHECK_EXACT_SIZES" in os.environ:
        mx.set_cache_limit(0)  # Each array is an allocation of its own, so that overruns show.
