"""The ops whose signatures differ between levels, with the arguments that each level takes."""

import numpy as np

import treadle.core as mx
from mlxc_client import BF16, F32
from mlxc_ops import CUBE, ROW, SQUARE, Y, python_op
from support import sample


class Call:
    """Keeps those of the arguments that the function has at the client's level."""

    def __init__(self, c, name, **offered):
        function = c.table[f"mlx_{name}"]
        inputs = list(function.groups())[len(function.results()) : -1]
        self.name, self.given = name, {first.name: offered[first.name] for first, _ in inputs}

    def options(self, *names):
        return {name: self.given[name] for name in names if name in self.given}

    def gives(self, expected):
        return self.name, tuple(self.given.values()), expected


def reductions(c):
    for name in ["cummax", "cummin", "cumprod", "cumsum", "logcumsumexp"]:
        call = Call(c, name, a=Y, axis=-1, reverse=True, inclusive=False, dtype=None)
        yield call.gives(python_op(name, Y, **call.options("axis", "reverse", "inclusive")))
    if c.has("median"):
        call = Call(c, "median", a=CUBE, axes=[1], keepdims=False)
        yield call.gives(np.median(CUBE, call.given.get("axes")))
    call = Call(c, "trace", a=CUBE, offset=1, axis1=1, axis2=2, dtype=F32)
    yield call.gives(np.trace(CUBE, **call.options("offset", "axis1", "axis2")))


def fourier(c):
    for name in ["fft", "ifft", "rfft", "irfft"]:
        for suffix, n, axes in [("", 6, 0), ("2", [6, 2], [2, 0]), ("n", [6, 2], [2, 0])]:
            call = Call(c, f"fft_{name}{suffix}", a=CUBE, n=n, axis=axes, axes=axes, norm=1)
            norm = "ortho" if "norm" in call.given else "backward"
            yield call.gives(getattr(np.fft, name + suffix)(CUBE, n, axes, norm))


def quantized(c):
    x, w, picks = sample(2, 64), sample(2, 8, 64), np.array([1, 0, 1], np.uint32)
    parts = [np.array(part) for part in python_op("quantize", w, 32, 8)]
    common = {"group_size": 32, "bits": 8, "mode": "affine", "global_scale": None}
    stored = dict(zip(["w", "scales", "biases"], parts, strict=True)) | common
    for prefix in ["", "fast_affine_"]:
        if c.has(f"{prefix}quantize"):
            yield Call(c, f"{prefix}quantize", w=w, **common).gives(parts)
            call = Call(c, f"{prefix}dequantize", **stored, dtype=BF16)
            dtype = mx.bfloat16 if "dtype" in call.given else None
            yield call.gives(python_op("dequantize", *parts, 32, 8, dtype=dtype))
    values = np.array(python_op("dequantize", *parts, 32, 8)).swapaxes(1, 2)
    yield Call(c, "quantized_matmul", x=x, **stored, transpose=True).gives(x @ values)
    indices = {"lhs_indices": None, "rhs_indices": picks, "sorted_indices": False}
    yield Call(c, "gather_qmm", x=x, **stored, **indices, transpose=True).gives(x @ values[picks])


def small_floats(c):
    x, w, picks = sample(2, 64), sample(2, 8, 64), np.array([1, 0, 1], np.uint32)
    call = Call(c, "quantize", w=w, group_size=32, bits=4, mode="mxfp4", global_scale=None)
    if "mode" in call.given:
        yield call.gives(python_op("quantize", w, mode="mxfp4"))
    common = {"group_size": 16, "bits": 4, "mode": "nvfp4"}
    if c.has("qqmm"):
        scales = {"global_scale_x": np.float32(3), "global_scale_w": np.float32(5)}
        call = Call(c, "qqmm", x=x, w=w[0], w_scales=None, **common, **scales)
        yield call.gives(python_op("qqmm", x, w[0], **common, **call.options(*scales)))
    codes, scales = (np.array(part) for part in python_op("quantize", w, **common))
    stored = {"w": codes, "scales": scales, "biases": None, "global_scale": np.float32([2688, 672])}
    indices = {"lhs_indices": None, "rhs_indices": picks, "sorted_indices": False}
    call = Call(c, "gather_qmm", x=x, **stored, **common, **indices, transpose=True)
    if "global_scale" in call.given:
        values = np.array(python_op("dequantize", codes, scales, **common, dtype=mx.float32))
        yield call.gives(x @ np.stack([values[0].T, values[1].T / 4])[picks])


def fast(c):
    q, k, v = (sample(1, 2, 3, 4, seed=seed) for seed in range(3))
    name, inputs = "scaled_dot_product_attention", {"queries": q, "keys": k, "values": v}
    for mode, mask in [("", None), ("causal", None), ("array", SQUARE)]:
        masks = {"mask_mode": mode, "mask_arr": mask, "mask_arrs": [] if mask is None else [mask]}
        call = Call(
            c, f"fast_{name}", **inputs, **masks, scale=0.5, sinks=ROW[:2], force_fused=False
        )
        options = call.options("scale", "sinks") | {"mask": mode if mode == "causal" else mask}
        yield call.gives(python_op(f"fast.{name}", q, k, v, **options))
    if c.has("fast_gated_delta_update"):
        gates, beta, state = sample(1, 2, 3), sample(1, 2, 3, seed=1), sample(1, 3, 4, 4)
        for more in [(None, None), (state, np.array([[False, True]]))]:
            arguments = (q, k, v, gates, beta, *more)
            expected = python_op("fast.gated_delta_update", *arguments)
            yield "fast_gated_delta_update", arguments, expected


def cases(c):
    for family in (reductions, fourier, quantized, small_floats, fast):
        yield from family(c)
