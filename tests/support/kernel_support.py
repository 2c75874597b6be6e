"""Runs small custom kernels for the tests."""

import pytest

import treadle.core as mx
from support import to_mx


@pytest.fixture(scope="session", autouse=True)
def kernel_cache(tmp_path_factory):
    """Keeps the tests' kernels out of the user's cache, and the user's out of the tests."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TREADLE_KERNEL_CACHE", str(tmp_path_factory.mktemp("kernels")))
        yield


def run(source, inputs, shape, grid, group, dtype=mx.float32, cuda=False, call=None, **definition):
    """The evaluated output `out` of a kernel. `grid` and `group` may be ints."""
    define = mx.fast.cuda_kernel if cuda else mx.fast.metal_kernel
    kernel = define("example", list(inputs), ["out"], source, **definition)
    (out,) = kernel(
        inputs=to_mx(list(inputs.values())),
        output_shapes=[shape],
        output_dtypes=[dtype],
        grid=(grid, 1, 1) if isinstance(grid, int) else grid,
        threadgroup=(group, 1, 1) if isinstance(group, int) else group,
        **(call or {}),
    )
    mx.eval(out)
    return out


def rows_of(expressions, index="i", length="n"):
    """Source that writes each expression to its own row of `out`."""
    return "\n".join(
        f"out[{row} * {length} + {index}] = {text};" for row, text in enumerate(expressions)
    )
