"""One call or more of each op of libmlxc, with what it must give.

The mathematics is tested elsewhere, so most are judged by the Python op of the same meaning. Ops
that Python lacks are judged by NumPy.
"""

import numpy as np

import treadle.core as mx
from mlxc_client import BF16, F16, F32, I32, U8
from support import sample, to_mx

X, Y = sample(3, 4, low=0.1, high=0.9), sample(3, 4, seed=1)
CUBE, ROW = sample(2, 3, 4), sample(4)
INTS = np.arange(12, dtype=np.int32).reshape(3, 4) % 5
ODD = np.array([0, -1.5, np.nan, np.inf, -np.inf], np.float32)
SQUARE = X @ X.T + np.eye(3, dtype=np.float32) + np.triu(X[:, :3], 1) / 10
PICKS = np.array([[2, 0, 1, 1]], np.int32)
KEY = np.array([1, 2], np.uint32)


def python_op(name, *arguments, **options):
    function = mx
    for part in name.split("."):
        function = getattr(function, part)
    return function(*to_mx(list(arguments)), **{k: to_mx(v) for k, v in options.items()})


def alike(name, *arguments):
    """A case of an op that takes the same arguments in both languages."""
    return name.replace(".", "_"), arguments, python_op(name, *arguments)


def elementwise():
    unary = """abs arccos arcsin arcsinh arctan arctanh atleast_1d atleast_2d atleast_3d ceil cos
        cosh degrees erf erfinv exp expm1 floor log log10 log1p log2 negative ones_like radians
        reciprocal rsqrt sigmoid sign sin sinh sqrt square stop_gradient tan tanh to_fp8
        zeros_like"""
    binary = """add arctan2 divide divmod floor_divide logaddexp maximum minimum multiply power
        remainder subtract inner outer kron"""
    integer = """bitwise_and bitwise_or bitwise_xor equal greater greater_equal left_shift less
        less_equal logical_and logical_or logical_xor not_equal right_shift"""
    yield from (alike(name, X) for name in unary.split())
    yield from (alike(name, X, Y) for name in binary.split())
    yield from (alike(name, INTS, INTS[::-1] % 3) for name in integer.split())
    yield from (alike(f"is{name}", ODD) for name in ["finite", "inf", "nan", "neginf", "posinf"])
    yield from (alike(name, X + 1j * Y) for name in ["real", "imag", "conjugate"])
    yield from (alike(name, INTS) for name in ["bitwise_invert", "logical_not"])
    yield from (alike(name, X, X + 0.05, 0.0, 0.1, False) for name in ["isclose", "allclose"])
    yield from (alike("arccosh", X + 1), alike("round", Y, 1), alike("array_equal", ODD, ODD, True))
    yield from (alike("where", Y > 0, X, Y), alike("clip", Y, None, X), alike("clip", Y, -X, X))
    yield alike("nan_to_num", ODD, 1.0, 2.0, None)
    yield from ((name, (Y,), Y) for name in ["copy", "positive"])
    yield "trunc", (Y,), np.trunc(Y)
    yield "astype", (Y, I32), Y.astype(np.int32)
    yield "view", (INTS, U8), INTS.view(np.uint8)
    yield (
        "from_fp8",
        (INTS.astype(np.uint8), F32),
        mx.from_fp8(mx.array(INTS, mx.uint8), mx.float32),
    )


def reductions():
    names = "all any count_nonzero logsumexp max mean median min prod std sum var"
    for name in names.split():
        data = CUBE > -1 if name in ("all", "any", "count_nonzero") else CUBE
        more = {"ddof": 1} if name in ("std", "var") else {}
        for suffix, axes in [("", []), ("_axis", [1]), ("_axes", [[0, -1]])]:
            expected = python_op(name, data, axis=axes[0] if axes else None, keepdims=True, **more)
            yield name + suffix, (data, *axes, True, *more.values()), expected
    for name in ["cummax", "cummin", "cumprod", "cumsum", "logcumsumexp"]:
        dtype = [None] if name in ("cumprod", "cumsum") else []
        yield name, (Y, True, False, *dtype), python_op(name, Y, reverse=True, inclusive=False)
        yield f"{name}_axis", (Y, 1, False, True, *dtype), python_op(name, Y, 1)
    yield "cumsum", (X + 1, False, True, I32), np.arange(1, 13)
    for name, before, after in [
        *((name, [], [True]) for name in ["argmax", "argmin"]),
        *((name, [], []) for name in ["sort", "argsort", "flip"]),
        *((name, [2], []) for name in ["partition", "argpartition", "topk", "repeat"]),
        ("take", [PICKS], []),
    ]:
        yield name, (Y, *before, *after), python_op(name, Y, *before, None, *after)
        yield f"{name}_axis", (Y, *before, 0, *after), python_op(name, Y, *before, 0, *after)
    for suffix, axes in [("", []), ("_axis", [1]), ("_axes", [[0, 2]])]:
        yield f"softmax{suffix}", (CUBE, *axes, True), python_op("softmax", CUBE, *axes)
    yield from (alike("trace", Y), alike("diff", Y, 2, 1))
    yield "trace_axes", (CUBE, 1, 1, 2, F32), np.trace(CUBE, 1, 1, 2)
    yield "searchsorted", (np.arange(5, dtype=np.int32), INTS, "right"), INTS + 1
    yield "number_of_elements", (CUBE, [0, -1], False, I32), 8
    yield "number_of_elements", (CUBE, [0], True, F32), 12


def creation():
    yield "arange", (1, 3, 0.5, F32), np.arange(1, 3, 0.5)
    yield "arange", (1, 7, 2, I32), mx.array([1, 3, 5])
    yield "linspace", (0, 1, 5, F32), np.linspace(0, 1, 5)
    yield "linspace_endpoint", (0, 1, 5, False, F32), np.linspace(0, 1, 5, endpoint=False)
    yield from (alike(name, 5) for name in ["bartlett", "blackman", "hamming", "hanning"])
    yield from ((name, (3, 4, 1, I32), getattr(np, name)(3, 4, 1)) for name in ["eye", "tri"])
    yield "identity", (3, F16), mx.identity(3, mx.float16)
    for name in ["ones", "zeros"]:
        yield name, ([2, 3], I32), python_op(name, [2, 3], mx.int32)
        yield f"{name}_like_dtype", (X, U8), python_op(name, X.shape, mx.uint8)
    yield "full", ([3, 4], ROW, F32), np.tile(ROW, (3, 1))
    yield "full_like", (X, 2.5, I32), mx.full((3, 4), 2)
    yield "meshgrid", ([ROW, ROW[:2]], False, "ij"), np.meshgrid(ROW, ROW[:2], indexing="ij")
    yield from (alike(name, Y, 1) for name in ["tril", "triu", "diag"])


def layout():
    thin = CUBE[:1, :, :1]
    yield from (alike("reshape", Y, [2, -1]), alike("flatten", CUBE, 1, 2), alike("squeeze", thin))
    yield from (alike("unflatten", Y, 1, [2, 2]), alike("expand_dims", Y, 1))
    yield from (alike("transpose", CUBE), alike("swapaxes", CUBE, 0, 1))
    yield from (alike("moveaxis", CUBE, 0, 2), alike("broadcast_to", ROW, [2, 4]))
    yield from (alike("as_strided", Y, [2, 2], [1, 3], 2), alike("contiguous", Y, True))
    yield from (alike("stack", [X, Y]), alike("split", Y, 2, 1), alike("tile", Y, [2, 1]))
    yield alike("diagonal", CUBE, 1, 2, 0)
    yield "squeeze_axis", (thin, 0), thin[0]
    yield "squeeze_axes", (thin, [2]), thin[..., 0]
    yield "expand_dims_axes", (Y, [0, 2]), Y[None, :, None]
    yield "transpose_axes", (CUBE, [1, 2, 0]), CUBE.transpose(1, 2, 0)
    yield "flip_axes", (CUBE, [0, 2]), CUBE[::-1, :, ::-1]
    yield "broadcast_arrays", ([ROW, Y],), np.broadcast_arrays(ROW, Y)
    yield "depends", ([X], [Y]), [X]
    yield "concatenate", ([X, ROW],), np.concatenate([X, ROW], None)
    yield "concatenate_axis", ([X, Y], 1), np.hstack([X, Y])
    yield "stack_axis", ([X, Y], 2), np.stack([X, Y], 2)
    yield "unstack", (Y,), list(Y)
    yield "unstack_axis", (Y, 1), list(Y.T)
    yield "split_sections", (Y, [1, 3], 1), np.split(Y, [1, 3], 1)
    yield "roll", (Y, [1, 2]), np.roll(Y, 3)
    yield "roll_axis", (Y, [1], 0), np.roll(Y, 1, 0)
    yield "roll_axes", (Y, [1, 2], [1, 0]), np.roll(Y, [1, 2], [1, 0])
    yield (
        "pad",
        (Y, [-1], [1], [2], 7.0, "constant"),
        np.pad(Y, [(0, 0), (1, 2)], constant_values=7),
    )
    yield "pad_symmetric", (Y, 2, 0.0, "edge"), np.pad(Y, 2, "edge")


def updated(array, *steps):
    result = array.copy()
    for combine, place, values in steps:
        result[place] = combine(result[place], values)
    return result


def indexing():
    rows, columns = np.array([1, -2, 1], np.int32), np.array([2], np.uint32)
    yield from (
        alike("take_along_axis", Y, PICKS, 0),
        alike("put_along_axis", Y, PICKS, ROW[None], 0),
    )
    yield (
        "scatter_add_axis",
        (Y, PICKS, ROW[None], 0),
        updated(Y, (np.add, (PICKS[0], range(4)), ROW)),
    )
    yield "masked_scatter", (ROW, np.arange(4) % 2 == 1, X[0]), [ROW[0], X[0, 0], ROW[2], X[0, 1]]
    yield "slice", (Y, [0, 3], [2, 0], [1, -2]), Y[:2, 3:0:-2]
    yield "slice_dynamic", (Y, columns, [1], [2, 2]), Y[:2, 2:]
    blocks = np.stack([CUBE[:1, r % 3 : r % 3 + 2, 2:] for r in rows])
    yield "gather", (CUBE, [columns, rows], [2, 1], [1, 2, 2]), blocks
    yield "gather", (CUBE, [], [], [1, 2, 2]), CUBE[:1, :2, :2]
    yield "gather_single", (Y, PICKS, 0, [1, 4]), Y[PICKS][:, :, None]
    patch, patches = X[:2, :2], sample(3, 1, 2, 2)
    modes = {"_add": np.add, "_max": np.maximum, "_min": np.minimum, "_prod": np.multiply}
    for suffix, combine in {"": lambda _, new: new, **modes}.items():
        expected = updated(Y, (combine, np.s_[1:, ::2], patch))
        yield f"slice_update{suffix}", (Y, patch, [1, 0], [3, 4], [1, 2]), expected
        expected = updated(CUBE, *((combine, np.s_[:1, 1:, 2:], each) for each in patches))
        yield f"scatter{suffix}", (CUBE, [columns, rows], patches, [2, 1]), expected
        expected = updated(CUBE, *((combine, np.s_[:1, 1:, :2], each) for each in patches))
        yield f"scatter{suffix}_single", (CUBE, rows, patches, 1), expected
    yield "slice_update_dynamic", (Y, Y[:, :2], columns, [1]), np.tile(Y[:, :2], 2)


def products():
    yield from (alike("matmul", X, Y.T), alike("addmm", SQUARE, X, Y.T, 2.0, 3.0))
    yield from (alike("block_masked_mm", X, Y.T, 32, X[:1, :1], None, Y[:1, :1]),)
    yield alike("segmented_mm", X, Y.T, np.array([[0, 1], [1, 4]], np.uint32))
    yield "gather_mm", (CUBE, Y.T, PICKS % 2, None, False), CUBE[PICKS % 2] @ Y.T
    yield "einsum", ("ij,kj->ki", [X, Y]), Y @ X.T
    yield "tensordot", (CUBE, Y, [2], [1]), CUBE @ Y.T
    yield "tensordot_axis", (CUBE, Y, 2), np.tensordot(CUBE, Y, 2)
    yield "vecdot", (X, Y, 0), (X * Y).sum(0)
    yield alike("hadamard_transform", Y, 2.0)
    for rank in (1, 2, 3):
        x, w = sample(1, *[6] * rank, 2), sample(2, *[2] * rank, 2)
        lists = [each[:rank] for each in ([2, 3, 4], [1, 0, 2], [3, 2, 1], [0, 2, 1])]
        for name, given in [(f"conv{rank}d", lists[:3]), (f"conv_transpose{rank}d", lists)]:
            options = [each[0] if rank == 1 else tuple(each) for each in given]
            flat = [number for each in given for number in each]
            yield name, (x, w, *flat, 1), python_op(name, x, w, *options)
    x, w = sample(1, 6, 2), sample(2, 2, 1)
    expected = python_op("conv_general", x, w, [2], ([1], [0]), [3], [4], 2, True)
    yield "conv_general", (x, w, [2], [1], [0], [3], [4], 2, True), expected


def quantized():
    x, w, picks = sample(2, 64), sample(2, 8, 64), np.array([1, 0, 1], np.uint32)
    parts = [np.array(part) for part in python_op("quantize", w, 32, 8)]
    yield "quantize", (w, 32, 8, "affine", None), parts
    yield "quantize", (w, None, None, "mxfp4", None), python_op("quantize", w, mode="mxfp4")
    expected = python_op("dequantize", *parts, 32, 8, dtype=mx.bfloat16)
    yield "dequantize", (*parts, 32, 8, "affine", None, BF16), expected
    yield alike("quantized_matmul", x, *parts, True, 32, 8, "affine")
    arguments = (x, *parts, None, picks, True, 32, 8, "affine")
    yield "gather_qmm", (*arguments, False), python_op("gather_qmm", *arguments)
    products = [python_op("qqmm", x, each, mode="mxfp8") for each in w]
    yield "qqmm", (x, w[0], None, None, None, "mxfp8", None, None), products[0]
    expected = mx.stack([products[i] for i in picks])
    yield "gather_qqmm", (x, w, None, None, picks, None, None, "mxfp8", None, None, False), expected


def fast():
    q, k, v = (sample(1, 2, 3, 4, seed=seed) for seed in range(3))
    yield from (alike("fast.rms_norm", X, ROW, 0.1), alike("fast.layer_norm", X, None, ROW, 0.1))
    yield alike("fast.cross_entropy", Y, PICKS[0, :3])
    options = {"traditional": True, "base": 100.0, "scale": 0.5, "offset": 2}
    expected = python_op("fast.rope", q, 4, **options)
    yield "fast_rope", (q, 4, True, 100.0, 0.5, 2, None), expected
    yield "fast_rope_dynamic", (q, 4, True, 100.0, 0.5, np.int32(2), None), expected
    name = "fast.scaled_dot_product_attention"
    for mode, mask in [("", None), ("causal", None), ("array", SQUARE)]:
        named = {"scale": 0.5, "mask": "causal" if mode == "causal" else mask, "sinks": ROW[:2]}
        arguments = (q, k, v, 0.5, mode, mask, ROW[:2], False)
        yield name.replace(".", "_"), arguments, python_op(name, q, k, v, **named)


def fourier():
    for name in ["fft", "ifft", "rfft", "irfft"]:
        yield f"fft_{name}", (Y, 6, 0, 1), getattr(np.fft, name)(Y, 6, 0, "ortho")
        for many in (f"{name}2", f"{name}n"):
            expected = getattr(np.fft, many)(CUBE, [6, 2], [2, 0], "forward")
            yield f"fft_{many}", (CUBE, [6, 2], [2, 0], 2), expected
    yield from (alike(f"fft.{name}", 5, 0.5) for name in ["fftfreq", "rfftfreq"])
    yield from (alike(f"fft.{name}", Y, [0]) for name in ["fftshift", "ifftshift"])


def linalg():
    for name in ["det", "eig", "eigvals", "inv", "lu", "lu_factor", "pinv", "qr", "slogdet"]:
        yield alike(f"linalg.{name}", SQUARE)
    for name in ["cholesky", "cholesky_inv", "tri_inv", "svd"]:
        yield alike(f"linalg.{name}", SQUARE, True)
    yield from (alike(f"linalg.{name}", SQUARE, "U") for name in ["eigh", "eigvalsh"])
    yield from (alike("linalg.solve", SQUARE, Y), alike("linalg.norm", CUBE, 3.0, [1], True))
    yield alike("linalg.cross", X, Y, 0)
    yield "linalg_svd", (Y, False), [np.linalg.svd(Y, compute_uv=False)]
    yield "linalg_solve_triangular", (SQUARE, Y, True), np.linalg.solve(np.triu(SQUARE), Y)
    yield "linalg_norm_l2", (Y, None, False), np.linalg.norm(Y)
    yield "linalg_norm_matrix", (Y, "nuc", [0, 1], False), np.linalg.norm(Y, "nuc")


def random():
    def draw(name, *arguments, **options):
        return python_op(f"random.{name}", *arguments, key=KEY, **options)

    yield alike("random.key", 2**40 + 3)
    yield "random_split", (KEY,), list(python_op("random.split", KEY))
    yield "random_split_num", (KEY, 3), python_op("random.split", KEY, 3)
    words = np.array(python_op("random.split", KEY, 2)).ravel()  # New keys are plain words.
    yield "random_bits", ([4], 4, KEY), words
    yield "random_bits", ([7], 2, KEY), words.view(np.uint16)[:7]
    yield "random_bits", ([3, 5], 1, KEY), words.view(np.uint8)[:15].reshape(3, 5)
    yield "random_bernoulli", (X, [2, 3, 4], KEY), draw("bernoulli", X, [2, 3, 4])
    yield "random_categorical", (Y, 0, KEY), draw("categorical", Y, 0)
    yield "random_categorical_shape", (Y, 1, [2, 3], KEY), draw("categorical", Y, 1, [2, 3])
    yield "random_categorical_num_samples", (Y, 1, 5, KEY), draw("categorical", Y, num_samples=5)
    yield "random_gumbel", ([3], F32, KEY), draw("gumbel", [3])
    for name in ["laplace", "normal"]:
        yield f"random_{name}", ([3], F32, 1.0, 2.0, KEY), draw(name, [3], loc=1.0, scale=2.0)
    yield "random_normal_broadcast", ([4], F32, ROW, None, KEY), draw("normal", [4], loc=ROW)
    expected = draw("multivariate_normal", ROW[:3], SQUARE, [2])
    yield "random_multivariate_normal", (ROW[:3], SQUARE, [2], F32, KEY), expected
    yield "random_permutation", (Y, 1, KEY), draw("permutation", Y, 1)
    yield "random_permutation_arange", (9, KEY), draw("permutation", 9)
    yield "random_randint", (np.int32(2), np.int32(99), [5], I32, KEY), draw("randint", 2, 99, [5])
    for name in ["uniform", "truncated_normal"]:
        yield f"random_{name}", (-1.0, 2.0, [5], F32, KEY), draw(name, -1.0, 2.0, [5])


FAMILIES = [elementwise, reductions, creation, layout, indexing, products, quantized]
FAMILIES += [fast, fourier, linalg, random]
