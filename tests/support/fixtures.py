"""What the conftest.py of each folder that imports Treadle takes."""

import os

import pytest

os.environ.setdefault("TREADLE_CUDA", "0")  # tests/cuda is for the GPU.

import treadle.core as mx

pytest.register_assert_rewrite("gradient_checks", "mlc_support", "support")


@pytest.fixture(autouse=True)
def fixed_seed():
    """Makes each test draw the same numbers, whichever tests ran before it."""
    mx.random.seed(0)
