"""Runs a function on both devices, and compares the results."""

import dataclasses
import os
import zlib
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pytest

import treadle
import treadle.core as mx
from general_ops import LAYOUTS, draw, laid_out, listed
from support import to_numpy

# The idle stand-in takes a real GPU's cases. It shows that they launch, and computes no values.
IS_IDLE = "STAND_IN_IDLE" in os.environ
IS_STAND_IN = "STAND_IN_LOG" in os.environ and not IS_IDLE
REALS = "float16 bfloat16 float32 float64"
WHOLES = "bool_ uint8 uint16 uint32 uint64 int8 int16 int32 int64"

needs_stand_in = pytest.mark.skipif(not IS_STAND_IN, reason="only the stand-in can show this")


def logged(event):
    """How often the stand-in has met that event in this process."""
    return Path(os.environ["STAND_IN_LOG"]).read_text().splitlines().count(f"{os.getpid()} {event}")


@dataclasses.dataclass(frozen=True)
class Case:
    """`call` takes a random array for each of `shapes`.

    Each kernel costs the stand-in a second, so it takes `dtypes` in one layout. A real GPU also
    takes `others`, and every layout.
    """

    name: str
    call: Callable
    shapes: list
    dtypes: str = "float32"
    others: str = REALS
    ulps: int = 8  # Of the largest result. For float32 and float64, sixteen times as many.
    extremes: bool = False
    bounds: tuple = (-2, 2)
    on_cpu: tuple = ()  # The primitives that are left to the CPU.

    def all_dtypes(self):
        return dict.fromkeys((self.dtypes + ("" if IS_STAND_IN else f" {self.others}")).split())

    def trials(self, dtype):
        rng = np.random.default_rng(zlib.crc32(self.name.encode()))
        for layout in LAYOUTS[: 1 if IS_STAND_IN else None]:
            with mx.stream(mx.cpu):
                arrays = [draw(rng, s, dtype, self.bounds, self.extremes) for s in self.shapes]
                inputs = [laid_out(array, layout) for array in arrays]
            yield inputs


def results(device, call, *inputs):
    with mx.stream(device):
        outputs = listed(call(*inputs))
        mx.eval(outputs)
    return outputs


def left_to_cpu(profile):
    suffix = " (on the CPU)"
    return {op.name.removesuffix(suffix) for op in profile.ops() if op.name.endswith(suffix)}


def results_on_gpu(call, *inputs, on_cpu=()):
    """Also asserts that the GPU did the work."""
    with treadle.profile() as profile:
        outputs = results(mx.gpu, call, *inputs)
    assert left_to_cpu(profile) == set(on_cpu)
    return outputs


def assert_close(actual, expected, ulps, precision=None, each_apart=False):
    """`ulps` are those of `precision`, or else of each result's dtype."""
    with mx.stream(mx.cpu):
        for number, (got, wanted) in enumerate(zip(actual, expected, strict=True)):
            assert (got.dtype, got.shape) == (wanted.dtype, wanted.shape)
            if IS_IDLE:
                continue
            values, reference = to_numpy(got), to_numpy(wanted)
            label = f"result {number}"
            if ulps == 0 or values.dtype.kind not in "fc":
                np.testing.assert_array_equal(values, reference, label)
                continue
            dtype = precision or (mx.float32 if got.dtype == mx.complex64 else got.dtype)
            tolerance = mx.finfo(dtype).eps * (ulps / 4 if dtype.size == 2 else 16 * ulps)
            size = 1 if each_apart else np.abs(reference[np.isfinite(reference)]).max(initial=0)
            wide = np.result_type(values, np.float64)
            np.testing.assert_allclose(
                values.astype(wide), reference, tolerance, tolerance * float(size), err_msg=label
            )


def with_gradients(call):
    """The results, and each input's gradient for cotangents that vary."""

    def both(*inputs):
        shapes = [(y.shape, y.dtype) for y in listed(call(*inputs))]
        rng = np.random.default_rng(0)
        with mx.stream(mx.cpu):
            cotangents = [mx.array(rng.uniform(-1, 1, shape)).astype(t) for shape, t in shapes]
        outputs, gradients = mx.vjp(lambda *xs: listed(call(*xs)), inputs, cotangents)
        return outputs + gradients

    return both
