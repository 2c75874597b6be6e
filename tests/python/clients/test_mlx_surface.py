"""Names and forms of calls that programs for MLX use beyond its documented ones."""

import importlib
import inspect

import numpy as np
import pytest

import treadle.core as mx
from support import sample
from treadle import nn, utils
from treadle.nn.layers import upsample

TREE_FUNCTIONS = "tree_flatten tree_map tree_reduce tree_unflatten"


@pytest.mark.parametrize(
    ("module", "home", "names"),
    [
        ("nn.layers.convolution_transpose", nn, "Module"),
        ("nn.layers.distributed", nn, "Linear"),
        ("nn.layers.distributed", utils, "tree_flatten tree_map_with_path tree_unflatten"),
        ("nn.layers.transformer", nn.utils, "checkpoint"),
        ("nn.utils", nn, "Module"),
        ("nn.utils", utils, TREE_FUNCTIONS),
        ("optimizers", nn, "Module"),
        ("optimizers", utils, f"{TREE_FUNCTIONS} tree_merge"),
        ("optimizers.optimizers", nn, "Module"),
        ("optimizers.optimizers", utils, f"{TREE_FUNCTIONS} tree_merge"),
    ],
)
def test_a_module_offers_what_mlx_imports_into_it(module, home, names):
    offered = importlib.import_module(f"treadle.{module}")
    for name in names.split():
        assert getattr(offered, name) is getattr(home, name)


def test_nearest_upsampling_is_a_function_too():
    x = sample(1, 2, 3, 2)
    result = upsample.upsample_nearest(mx.array(x), (2, 3))
    np.testing.assert_array_equal(result, x.repeat(2, axis=1).repeat(3, axis=2))


@pytest.mark.parametrize("mode", ["linear", "cubic"])
@pytest.mark.parametrize("options", [{}, {"align_corners": True}, {"antialias": True}])
def test_interpolation_is_a_function_too(mode, options):
    x = mx.array(sample(1, 4, 6, 2))
    result = getattr(upsample, f"upsample_{mode}")(x, (1.5, 0.5), **options)
    assert mx.array_equal(result, nn.Upsample((1.5, 0.5), mode, **options)(x))


def test_diagonal_takes_its_stream_by_position():
    a = mx.arange(6).reshape(2, 3)
    assert mx.diagonal(a, 1, 0, 1, mx.cpu).tolist() == [1, 5]
    assert a.diagonal(1, 0, 1, mx.cpu).tolist() == [1, 5]


def test_divmod_gives_a_list():
    assert mx.divmod(7, 2) == [3, 1]


@pytest.mark.parametrize(
    ("function", "signature"),
    [
        (mx.tril, "(x, k=0, *, stream=None)"),
        (mx.split, "(a, indices_or_sections, axis=0, *, stream=None)"),
        (mx.einsum, "(subscripts, *operands, stream=None)"),
        (mx.from_fp8, "(x, dtype=mlx.core.bfloat16, *, stream=None)"),
        (mx.grad, "(fun, argnums=None, argnames=())"),
        (mx.array.astype, "(self, dtype, stream=None)"),
        (mx.array(1).astype, "(dtype, stream=None)"),
    ],
)
def test_inspect_reads_the_signature_of_a_native_function(function, signature):
    assert str(inspect.signature(function)) == signature


@pytest.mark.parametrize(
    "op", [mx.expand_dims, mx.squeeze, mx.sum, mx.cumsum, mx.sort, mx.flip, mx.mode, mx.fft.fft]
)
@pytest.mark.parametrize("kind", [IndexError, ValueError])
def test_a_missing_axis_is_both_an_index_error_and_a_value_error(op, kind):
    with pytest.raises(kind, match="axis 5"):
        op(mx.ones((2, 3)), axis=5)
