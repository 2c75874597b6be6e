"""Every general op, as a call that NumPy can make too, and the arrays to try it on.

A call takes the library first. Where the libraries spell an op differently, `numpy` is its twin.
"""

import dataclasses
import math
import zlib
from collections.abc import Callable

import numpy as np

import treadle.core as mx
from support import DTYPES, to_numpy

SHAPES = [(), (1,), (7,), (131,), (0,), (4, 5), (1, 6), (3, 0, 2), (2, 3, 35), (2, 1, 3, 4)]
LAYOUTS = ["dense", "transposed", "reversed", "stepped", "repeated"]
WIDE = {"f": np.float64, "c": np.complex128}


def kind_of(dtype):
    return "f" if dtype == "bfloat16" else np.dtype(dtype).kind


# What dtype a result has, given the input's.
def same(dtype):
    return dtype


def inexact(dtype):
    return dtype if kind_of(dtype) in "fc" else "float32"


def real(dtype):
    return "float32" if dtype == "complex64" else dtype


def total(dtype):
    is_narrow = kind_of(dtype) in "biu" and np.dtype(dtype).itemsize < 4
    return {"u": "uint32"}.get(kind_of(dtype), "int32") if is_narrow else dtype


def always(result):
    return lambda dtype: result


truth, position = always("bool_"), always("uint32")


@dataclasses.dataclass(frozen=True)
class Op:
    name: str
    call: Callable
    numpy: Callable | None = None
    arity: int = 1
    kinds: str = "biufc"
    result: Callable = same
    rank: int = 0  # The fewest axes that it takes.
    empty: bool = True  # Whether it takes arrays with no elements.
    ulps: int = 0  # The error allowed, in units of the result's precision at 1 or at its value.
    extremes: bool = True  # Whether to try NaN, infinities and the integers' limits.
    bounds: tuple = (-4, 4)
    traceable: bool = True  # Whether it leaves its inputs unevaluated.

    @property
    def dtypes(self):
        return [dtype for dtype in DTYPES if kind_of(dtype) in self.kinds]

    @property
    def shapes(self):
        return [s for s in SHAPES if len(s) >= self.rank and (self.empty or 0 not in s)]

    def generator(self):
        return np.random.default_rng(zlib.crc32(self.name.encode()))

    def run(self, *arrays):
        return listed(self.call(mx, *arrays))

    def expect(self, *arrays):
        values = [to_numpy(array) for array in arrays]
        values = [x.astype(WIDE.get(x.dtype.kind, x.dtype)) for x in values]
        if self.result is inexact:
            values = [x.astype(WIDE.get(x.dtype.kind, np.float64)) for x in values]
        return listed(self.numpy(*values) if self.numpy else self.call(np, *values))

    def inputs(self, rng, shape, dtype, layout="dense", extremes=False):
        """The first has `layout`, and the others any."""
        layouts = [layout, *rng.choice(LAYOUTS, self.arity - 1)]
        extremes = extremes and self.extremes
        return [laid_out(draw(rng, shape, dtype, self.bounds, extremes), way) for way in layouts]


def listed(result):
    return list(result) if isinstance(result, list | tuple) else [result]


def draw(rng, shape, dtype, bounds=(-4, 4), extremes=False):
    kind = kind_of(dtype)
    values = rng.uniform(*bounds, shape)
    if kind == "c":
        values = values + 1j * rng.uniform(*bounds, shape)
    if kind in "biu":
        values = np.round(np.abs(values) if kind == "u" else values) * (kind != "b" or values > 0)
    values = np.array(values, "float32" if dtype == "bfloat16" else dtype)
    if extremes and kind in "iuf":
        rare = [np.nan, np.inf, -np.inf, 0, -0.0, 1]
        if kind != "f":
            rare = [np.iinfo(dtype).min, np.iinfo(dtype).max, 0]
        chosen = rng.choice(np.array(rare, values.dtype), shape)
        values = np.where(rng.random(shape) < 0.15, chosen, values)
    return mx.array(values, getattr(mx, dtype))


def laid_out(x, layout):
    """`x`, evaluated, behind unusual strides. For "repeated", its first entry fills its shape."""
    if x.ndim > 0 and layout == "transposed":
        x = mx.contiguous(x.T).T
    elif x.ndim > 0 and layout == "reversed":
        x = mx.flip(mx.contiguous(mx.flip(x)))
    elif x.ndim > 0 and layout == "stepped":
        x = mx.contiguous(mx.repeat(x, 3, -1))[..., 1::3]
    elif x.ndim > 0 and layout == "repeated":
        x = mx.broadcast_to(x[:1], x.shape)
    mx.eval(x)
    return x


def by_name(names, *args, keywords=None, **traits):
    def op(name):
        label = " ".join([name, *map(str, args), *(keywords or {})])
        call = lambda xp, *xs: getattr(xp, name)(*xs, *args, **keywords or {})
        return Op(label, call, **traits)

    return [op(name) for name in names.split()]


def places(xp, count, length):
    """Indices that repeat, and that count from both ends."""
    return xp.arange(count) * 5 % length - length // 2


def permutations(xp, x):
    return xp.broadcast_to(xp.arange(x.shape[-1])[::-1], x.shape)


def chessboard(xp, shape):
    return xp.arange(math.prod(shape)).reshape(shape) % 3 != 1


def assigned(name, subscripts, **traits):
    def call(xp, x, y):
        x, where = xp.array(x), subscripts(xp, x)
        x[where] = y[where][::-1]
        return x

    return Op(f"assign {name}", call, arity=2, **traits)


def updated(mode, **traits):
    def call(xp, x, y):
        where = places(xp, 3, len(x))
        if xp is mx:
            return getattr(x.at[where], mode)(y[where])
        x = x.copy()
        getattr(np, mode).at(x, where, y[where])
        return x

    return Op(f"at {mode}", call, arity=2, rank=1, empty=False, **traits)


def scans(name, ufunc, **traits):
    def op(axis, reverse):
        order = (lambda x: np.flip(x, axis)) if reverse else (lambda x: x)
        call = lambda xp, x: getattr(xp, name)(x, axis, reverse=reverse)
        twin = lambda x: order(ufunc.accumulate(order(x), axis))
        return Op(f"{name} {axis} {reverse}", call, twin, rank=1, **traits)

    return [op(0, False), op(-1, True)]


def folds(names, **traits):
    return [
        *by_name(names, **traits),
        *by_name(names, 0, rank=1, **traits),
        *by_name(names, (-1, 0), keywords={"keepdims": True}, rank=2, **traits),
    ]


def put(x, y):
    x = x.copy()
    np.put_along_axis(x, permutations(np, x), y, -1)
    return x


def log_sum_exp(x, axis):
    return np.logaddexp.reduce(x, axis)


def quotient(x, y):
    """An infinity stays one, as in MLX; NumPy makes it NaN."""
    return np.where(np.isinf(x), x / y, x // y) if x.dtype.kind == "f" else x // y


def normalized(x):
    return x / np.sqrt(np.mean(x * x, -1, keepdims=True) + 0.1)


def rotated(x):
    turned = (x[..., 0] + 1j * x[..., 1]) * np.exp(0.5j * (3 + np.arange(x.shape[-2])))
    return np.stack([turned.real, turned.imag], -1)


def attended(q, k, v):
    scores = np.where(np.tri(len(q)), 0.1 * q @ k.T, -np.inf)
    return np.exp(scores - log_sum_exp(scores, 1)[:, None]) @ v


def rope(xp, x, y):
    pairs = xp.stack([x, y], -1)[None]
    if xp is np:
        return rotated(pairs)
    return xp.fast.rope(pairs, 2, traditional=True, base=10.0, scale=0.5, offset=3)


def attention(xp, *inputs):
    matrices = [x.reshape(len(x), -1) for x in inputs]
    if xp is np:
        return attended(*matrices)
    heads = [x[None, None] for x in matrices]
    return xp.fast.scaled_dot_product_attention(*heads, scale=0.1, mask="causal")[0, 0]


def with_block(x, y):
    return np.concatenate([x[:-1], y[:1]])


erf = np.vectorize(math.erf, otypes=[float])
SMOOTH = {"result": inexact, "ulps": 4}
REAL_SMOOTH = {**SMOOTH, "kinds": "biuf"}
MODEST = {"extremes": False, "ulps": 32}
DIVISION = {"arity": 2, "kinds": "iuf", "ulps": 1}
NEAR_ONE = {**MODEST, "bounds": (0.7, 1.1), "kinds": "iufc"}

ELEMENTWISE = [
    *by_name("exp sin cos tan sinh cosh tanh arcsinh", **SMOOTH, extremes=False),
    *by_name("exp sin cos tan sinh cosh tanh arcsinh", **SMOOTH, kinds="f"),
    *by_name("sqrt log log2 log10 log1p arcsin arccos arctan arccosh arctanh", **SMOOTH),
    *by_name("reciprocal", **SMOOTH),
    *by_name("expm1 degrees radians", **REAL_SMOOTH),
    *by_name("negative positive sign square", kinds="iufc", ulps=2),
    *by_name("floor ceil trunc round nan_to_num", kinds="iuf", extremes=False),
    *by_name("conjugate", kinds="iufc"),
    *by_name("abs", result=real, ulps=2),
    *by_name("real imag", result=real),
    *by_name("isnan isinf isfinite logical_not", result=truth),
    *by_name("isposinf isneginf", result=truth, kinds="biuf"),
    *by_name("bitwise_invert", kinds="biu"),
    Op("rsqrt", lambda xp, x: xp.rsqrt(x), lambda x: 1 / np.sqrt(x), **SMOOTH),
    Op("sigmoid", lambda xp, x: xp.sigmoid(x), lambda x: 1 / (1 + np.exp(-x)), **REAL_SMOOTH),
    Op("erf", lambda xp, x: xp.erf(x), erf, **REAL_SMOOTH),
    Op("erfinv", lambda xp, x: xp.erf(xp.erfinv(x)), same, kinds="f", bounds=(-1, 1), **MODEST),
    Op("astype", lambda xp, x: x.astype(xp.int16), kinds="biuf", result=always("int16"), **MODEST),
    *by_name("add multiply", arity=2, ulps=2),
    *by_name("subtract", arity=2, kinds="iufc", ulps=1),
    *by_name("divide", arity=2, **SMOOTH),
    *by_name("logaddexp arctan2", arity=2, **REAL_SMOOTH),
    *by_name("remainder", **DIVISION),
    Op("floor_divide", lambda xp, x, y: x // y, quotient, **DIVISION),
    Op(
        "divmod", lambda xp, x, y: xp.divmod(x, y), lambda x, y: (quotient(x, y), x % y), **DIVISION
    ),
    *by_name("power", arity=2, kinds="iufc", bounds=(0.1, 3), **MODEST),
    *by_name("maximum minimum", arity=2),
    *by_name("equal not_equal less less_equal greater greater_equal", arity=2, result=truth),
    *by_name("logical_and logical_or logical_xor array_equal", arity=2, result=truth),
    *by_name("isclose allclose", 0.25, 1.0, arity=2, kinds="iu", result=truth, extremes=False),
    *by_name("isclose", keywords={"equal_nan": True}, arity=2, result=truth),
    *by_name("bitwise_and bitwise_or bitwise_xor", arity=2, kinds="biu"),
    *by_name("left_shift right_shift", arity=2, kinds="iu"),
    *by_name("clip", arity=3, kinds="iuf"),
    Op("where", lambda xp, c, x, y: xp.where(c > y, x, y), arity=3),
    Op("broadcast", lambda xp, x, y: x[..., None] * y[..., None, :], arity=2, rank=1, ulps=2),
    Op("scalars", lambda xp, x: 3 - x * 2, kinds="iufc", ulps=2),
]

REDUCTIONS = [
    *folds("sum", result=total, **MODEST),
    *folds("prod", result=total, **NEAR_ONE),
    *folds("max min", empty=False),
    *folds("all any", result=truth),
    *folds("count_nonzero", result=always("int32")),
    *folds("mean", result=inexact, **MODEST),
    *folds("var std", result=lambda dtype: real(inexact(dtype)), **MODEST),
    *folds("median", result=inexact, empty=False, ulps=2),
    *by_name("argmax argmin", result=position, empty=False),
    *by_name("argmax argmin", 0, result=position, empty=False, rank=1),
    Op("minmax", lambda xp, x: xp.minmax(x), lambda x: (x.min(), x.max()), empty=False),
    Op(
        "logsumexp",
        lambda xp, x: xp.logsumexp(x, 0),
        lambda x: log_sum_exp(x, 0),
        rank=1,
        **REAL_SMOOTH,
    ),
    Op(
        "softmax",
        lambda xp, x: xp.softmax(x, 0),
        lambda x: np.exp(x - log_sum_exp(x, 0)),
        rank=1,
        extremes=False,
        **REAL_SMOOTH,
    ),
    *scans("cumsum", np.add, kinds="iufc", bounds=(0, 2), **MODEST),
    *scans("cumprod", np.multiply, **NEAR_ONE),
    *scans("cummax", np.maximum),
    *scans("cummin", np.minimum),
    *scans("logcumsumexp", np.logaddexp, result=inexact, kinds="biuf", **MODEST),
    *by_name("trace", 1, result=total, rank=2, **MODEST),
    *by_name("diff", 1, 0, rank=1, ulps=1),
    *by_name("diff", 3, rank=1, kinds="iu"),
]

ORDER = [
    *by_name("sort", 0, rank=1),
    *by_name("sort", None),
    Op(
        "argsort",
        lambda xp, x: xp.argsort(x),
        lambda x: x.argsort(stable=True),
        result=position,
        rank=1,
    ),
    Op(
        "partition", lambda xp, x: xp.partition(x, len(x) // 2, 0)[len(x) // 2], rank=1, empty=False
    ),
    Op(
        "argpartition",
        lambda xp, x: xp.take_along_axis(x, xp.argpartition(x, -1), -1)[..., -1],
        rank=1,
        empty=False,
    ),
    Op(
        "topk",
        lambda xp, x: xp.sort(xp.topk(x, x.shape[-1] // 2)),
        lambda x: np.sort(x)[..., (x.shape[-1] + 1) // 2 :],
        rank=1,
    ),
    Op(
        "searchsorted",
        lambda xp, x, y: [xp.searchsorted(xp.sort(x, None), y, side) for side in ("left", "right")],
        arity=2,
        result=position,
    ),
    Op(
        "unique",
        lambda xp, x: xp.unique(x),
        lambda x: np.unique(x, equal_nan=False),
        traceable=False,
    ),
    *by_name("nonzero", result=always("int64"), rank=1, traceable=False),
]

LAYOUT = [
    *by_name("transpose squeeze flip zeros_like ones_like atleast_1d atleast_2d atleast_3d"),
    *by_name("expand_dims", (0, -1)),
    *by_name("swapaxes moveaxis", 0, -1, rank=1),
    *by_name("matrix_transpose tril triu", rank=2),
    *by_name("diagonal", -1, -1, 0, rank=2),
    *by_name("unstack", keywords={"axis": -1}, rank=1),
    *by_name("split", [1, 3], rank=1),
    *by_name("repeat", 2, -1, rank=1),
    *by_name("repeat roll", 3),
    *by_name("roll", (1, -9), (0, -1), rank=2),
    *by_name("tile", (2, 1, 2)),
    *by_name("full_like", 1),
    *by_name("pad", (1, 2), rank=1),
    *(
        op
        for mode in ("edge", "reflect", "symmetric")
        for op in by_name("pad", 3, mode, rank=1, empty=False)
    ),
    Op("reshape", lambda xp, x: x.reshape(x.shape[::-1])),
    Op("flatten", lambda xp, x: x.flatten()),
    Op("unflatten", lambda xp, x: xp.unflatten(x, 0, (1, len(x))), lambda x: x[None], rank=1),
    Op("broadcast_to", lambda xp, x: xp.broadcast_to(x[..., None], (2, *x.shape, 3))),
    Op(
        "broadcast_arrays",
        lambda xp, x, y: xp.broadcast_arrays(x[None], y[:, None]),
        arity=2,
        rank=1,
    ),
    Op("contiguous", lambda xp, x: xp.contiguous(x), same),
    Op(
        "view",
        lambda xp, x: x.view(xp.uint8),
        lambda x: x.copy().view("u1"),
        kinds="iu",
        rank=1,
        result=always("uint8"),
    ),
    Op(
        "as_strided",
        lambda xp, x: xp.as_strided(x, (2, x.size), (0, -1), x.size - 1),
        lambda x: np.stack([x.ravel()[::-1]] * 2),
        empty=False,
    ),
    Op("concatenate", lambda xp, x, y: xp.concatenate([x, y[..., 1:], x], -1), arity=2, rank=1),
    Op("stack", lambda xp, x, y: xp.stack([x, y], -1), arity=2),
    Op("meshgrid", lambda xp, x, y: xp.meshgrid(x, y.flatten()[:3]), arity=2),
    Op("diag", lambda xp, x: xp.diag(x.flatten()[:9], -2)),
]

INDEXING = [
    Op("slices", lambda xp, x: [x[::-2], x[1:-1, None], x[..., 2::3]], rank=1),
    Op("integers", lambda xp, x: [x[-1], x[0, ..., None]], rank=1, empty=False),
    Op("index array", lambda xp, x: x[..., places(xp, 4, x.shape[-1])], rank=1, empty=False),
    Op(
        "index arrays",
        lambda xp, x: x[places(xp, 3, len(x)), ..., places(xp, 1, 1)],
        rank=2,
        empty=False,
    ),
    Op("take", lambda xp, x: xp.take(x, places(xp, 6, x.size).reshape(2, 3)), empty=False),
    Op("take_along_axis", lambda xp, x: xp.take_along_axis(x, permutations(xp, x), -1), rank=1),
    Op(
        "put_along_axis",
        lambda xp, x, y: xp.put_along_axis(x, permutations(xp, x), y, -1),
        put,
        arity=2,
        rank=1,
    ),
    Op("mask", lambda xp, x: x[chessboard(xp, x.shape)]),
    Op("inner mask", lambda xp, x: x[::-1, chessboard(xp, x.shape[1:])], rank=2),
    Op(
        "masked_select",
        lambda xp, x, y: xp.masked_select(x, x < y),
        lambda x, y: x[x < y],
        arity=2,
        traceable=False,
    ),
    Op(
        "slice",
        lambda xp, x: xp.slice(x, xp.array([len(x) - 1]), [0], (1, *x.shape[1:])),
        lambda x: x[-1:],
        rank=1,
        empty=False,
    ),
    Op(
        "slice_update",
        lambda xp, x, y: xp.slice_update(x, y[:1], xp.array([-1]), [0]),
        with_block,
        arity=2,
        rank=1,
        empty=False,
    ),
    assigned("slice", lambda xp, x: np.s_[..., ::-2], rank=1),
    assigned("index array", lambda xp, x: xp.arange(len(x))[::2], rank=1),
    assigned("mask", lambda xp, x: chessboard(xp, x.shape), rank=1),
    assigned("inner mask", lambda xp, x: (..., chessboard(xp, x.shape[-1:])), rank=1),
    *(updated(mode, kinds="iufc", **MODEST) for mode in ("add", "subtract", "multiply")),
    *(updated(mode) for mode in ("maximum", "minimum")),
]

ROWS = {"kinds": "f", "rank": 1, "empty": False, **MODEST}
FAST = [
    Op(
        "rms_norm",
        lambda xp, x, w: xp.fast.rms_norm(x, w.flatten()[: x.shape[-1]], 0.1),
        lambda x, w: normalized(x) * w.flatten()[: x.shape[-1]],
        arity=2,
        **ROWS,
    ),
    Op(
        "layer_norm",
        lambda xp, x, b: xp.fast.layer_norm(x, None, b.flatten()[: x.shape[-1]], 0.1),
        lambda x, b: normalized(x - x.mean(-1, keepdims=True)) + b.flatten()[: x.shape[-1]],
        arity=2,
        **ROWS,
    ),
    Op(
        "cross_entropy",
        lambda xp, x: xp.fast.cross_entropy(x, xp.zeros(x.shape[:-1], xp.int32)),
        lambda x: log_sum_exp(x, -1) - x[..., 0],
        result=lambda dtype: dtype if dtype == "float64" else "float32",
        **ROWS,
    ),
    Op("rope", rope, arity=2, **ROWS),
    Op("attention", attention, arity=3, bounds=(-1, 1), **ROWS),
]

OPS = [*ELEMENTWISE, *REDUCTIONS, *ORDER, *LAYOUT, *INDEXING, *FAST]
