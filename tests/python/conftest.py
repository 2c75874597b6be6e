import os

import pytest

os.environ.setdefault("TREADLE_CUDA", "0")  # tests/cuda is for the GPU.

import treadle.core as mx

pytest.register_assert_rewrite("mlc_support", "support")


@pytest.fixture(autouse=True)
def fixed_seed():
    """Makes each test draw the same numbers, whichever tests ran before it."""
    mx.random.seed(0)
