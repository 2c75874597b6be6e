"""Each binding passes its arguments on as NumPy's function of that name takes them.

The kernels behind them are tested in tests/native.
"""

import math

import numpy as np
import pytest

import treadle.core as mx
from support import check, labelled, sample, to_mx

X = sample(3, 4, 5)
M, V = X[0], X[1, 0]
UNIT = sample(4, 5, low=0.05, high=0.95)
WHOLE = sample(4, 5, low=-9, high=9, dtype=np.int32)
COUNTS = sample(5, low=1, high=5, dtype=np.int32)
ODD = np.array([np.nan, np.inf, -np.inf, 0, -1.5], np.float32)
COMPLEX = (M + 1j * UNIT).astype(np.complex64)
PLACES = np.array([[2, 0], [1, 3], [-1, 0], [4, 3]], np.int32)
ORDERED = np.array([-1, 0, 0, 1], np.float32)


def case(name, *args, like=None, **kwargs):
    """`like` is the result, where NumPy has no such function or spells its arguments otherwise."""
    return " ".join([name, *kwargs]), name, args, kwargs, like


def each(names, *args, **kwargs):
    return [case(name, *args, **kwargs) for name in names.split()]


def softmax(x, axis=None):
    return np.exp(x) / np.exp(x).sum(axis, keepdims=True)


def put(x, places, values, axis):
    result = x.copy()
    np.put_along_axis(result, places, values, axis)
    return result


erf = np.vectorize(math.erf)

ELEMENTWISE = [
    *each("abs negative sign square floor ceil trunc round degrees radians", X * 3),
    *each("sqrt reciprocal exp expm1 log log2 log10 log1p sin cos tan", UNIT),
    *each("arcsin arccos arctan sinh cosh tanh arcsinh arctanh", UNIT),
    *each("isnan isinf isfinite isposinf isneginf logical_not nan_to_num", ODD),
    *each("real imag conj conjugate", COMPLEX),
    *each("add subtract multiply divide floor_divide remainder maximum minimum", M, V),
    *each("add subtract multiply divide floor_divide remainder power maximum minimum", 3, COUNTS),
    *each("equal not_equal less less_equal greater greater_equal", WHOLE, COUNTS),
    *each("logical_and logical_or logical_xor", WHOLE % 2, COUNTS - 2),
    *each("bitwise_and bitwise_or bitwise_xor left_shift right_shift", WHOLE, COUNTS),
    *each("logaddexp arctan2 power", UNIT, V),
    case("arccosh", UNIT + 1),
    case("rsqrt", UNIT, like=UNIT**-0.5),
    case("sigmoid", M, like=1 / (1 + np.exp(-M))),
    case("erf", M, like=erf(M)),
    case("erfinv", erf(UNIT).astype(np.float32), like=UNIT),
    case("bitwise_invert", WHOLE),
    case("add", 1, 2.5),
    case("round", M, decimals=2),
    case("round", np.array([15, 25, -149, 151], np.int32), -1),
    case("where", M > 0, V, -1),
    case("where", WHOLE, 1.5, M),
    case("clip", M, -1, V + 3),
    case("clip", M, a_min=None, a_max=0.5),
    case("nan_to_num", ODD, nan=1, posinf=2, neginf=3),
    *each("isclose allclose", ODD, ODD * 1.01),
    *each("isclose allclose", ODD, ODD * 1.01, rtol=0.1, equal_nan=True),
    *each("isclose allclose", V, V + 0.01, 0, 0.02),
    case("array_equal", ODD, ODD),
    case("array_equal", ODD, ODD, equal_nan=True),
    case("array_equal", V, V[None]),
]

CREATION = [
    *each("zeros ones", 3),
    *each("zeros ones", shape=(2, 0, 1)),
    *each("zeros_like ones_like", WHOLE),
    case("full", (2, 5), V),
    case("full", 3, vals=7, like=[7, 7, 7]),
    case("full_like", WHOLE, 4),
    *[
        case("arange", *args)
        for args in [(5,), (2, 9), (9, 2, -3), (0.5, 2, 0.25), (3, 1), (-2.5,)]
    ],
    case("arange", start=1, stop=8, step=2),
    case("arange", 7, step=3),
    case("arange", 2**40, 2**40 + 3, dtype=mx.int64, like=np.arange(3) + 2**40),
    case("linspace", -1, 2),
    case("linspace", 0, 1, num=4, endpoint=False),
    *[case("linspace", 3, 5, count) for count in (0, 1)],
    *each("eye identity tri", 3),
    *each("eye tri", 3, 5, k=1),
    *each("eye tri", 4, 2, -5),
    *each("tril triu", X),
    *each("tril triu", X, k=-1),
]

LAYOUT = [
    case("reshape", X, (-1, 6)),
    case("reshape", X[:0], shape=[5, 0]),
    case("flatten", X, like=X.ravel()),
    case("flatten", X, start_axis=0, end_axis=-2, like=X.reshape(12, 5)),
    case("unflatten", X, 1, (2, -1), like=X.reshape(3, 2, 2, 5)),
    case("squeeze", X[:1, :, :1]),
    case("squeeze", X[:1, :, :1], axis=-1),
    case("expand_dims", M, 1),
    case("expand_dims", M, axis=(-1, 0)),
    *each("transpose flip", X),
    case("transpose", X, axes=(1, -1, 0)),
    *each("swapaxes moveaxis", X, 0, -1),
    case("flip", X, axis=(0, 2)),
    case("broadcast_to", V, shape=(2, 1, 5)),
    case("broadcast_to", 3, (2,)),
    case("broadcast_arrays", V, M[:, :1]),
    case("as_strided", V, (2, 3), (1, 1), 1, like=[V[1:4], V[2:5]]),
    case("as_strided", M, shape=(2, 2), like=M.ravel()[:4].reshape(2, 2)),
    case("view", WHOLE, mx.int8, like=WHOLE.view(np.int8)),
    case("view", WHOLE[:, :4], mx.int64, like=WHOLE[:, :4].copy().view(np.int64)),
    case("astype", M * 4, mx.int16, like=(M * 4).astype(np.int16)),
    case("contiguous", M.T, allow_col_major=True, like=M.T),
    case("stop_gradient", M, like=M),
    *each("concatenate concat stack", [M, WHOLE]),
    *each("concatenate concat stack", [M, UNIT], axis=-1),
    case("concatenate", [M, V], axis=None),
    case("split", X, 2, axis=1),
    case("split", V, [1, 1, -1, 9]),
    case("repeat", M, 2),
    case("repeat", M, repeats=3, axis=0),
    case("repeat", M, 0, 1),
    *[case("tile", M, reps) for reps in [2, (2, 1), (2, 1, 3), (0, 1)]],
    case("roll", M, 7),
    case("roll", X, (1, -7), axis=(0, 2)),
    case("roll", X, 2, (0, 1)),
    case("roll", X[:0], 2, 0),
    *[case("pad", M, width) for width in [1, (2,), (1, 2), [(1, 2)], [(0, 1), (2, 0)]]],
    case("pad", M, 1, constant_values=7),
    *[case("pad", M, [(9, 2), (0, 6)], mode=mode) for mode in ["edge", "reflect", "symmetric"]],
]

INDEXING = [
    case("take", X, PLACES),
    case("take", X, PLACES, axis=-1),
    case("take", X, -2, axis=1),
    case("take_along_axis", M, PLACES, 1),
    case("take_along_axis", M, PLACES[0], axis=None),
    case("put_along_axis", M, PLACES, V[:2], 1, like=put(M, PLACES, V[:2], 1)),
    case("put_along_axis", M, PLACES[0], V[:2], axis=None, like=put(M, PLACES[0], V[:2], None)),
    *each("diagonal diag", M),
    case("diagonal", X, offset=-1, axis1=2, axis2=0),
    case("diagonal", M, 9),
    case("diag", M, k=2),
    case("diag", V, -1),
    *each("sort argsort", X),
    *each("sort argsort", X, axis=0),
    *each("sort argsort", X, None),
    case("searchsorted", ORDERED, WHOLE),
    case("searchsorted", ORDERED, ORDERED, side="right"),
]

REDUCTIONS = [
    *each("sum prod max min mean var std argmax argmin cumsum cumprod", M),
    *each("sum prod max min mean var std argmax argmin cumsum cumprod", X, -2),
    *each("sum prod max min mean var std argmax argmin", X, axis=1, keepdims=True),
    *each("sum prod max min mean var std", X, (2, 0), keepdims=True),
    *each("sum prod max min mean", M, axis=()),
    *each("sum argmax", M, keepdims=True),
    *each("sum mean var cumsum", WHOLE, axis=0),
    *each("sum cumsum", WHOLE > 0),
    *each("sum prod all any", X[:0], axis=0),
    *each("all any", WHOLE > 5),
    *each("all any", WHOLE // 5, axis=1, keepdims=True),
    *each("var std", X, axis=0, ddof=1),
    case("logsumexp", X, like=np.log(np.exp(X).sum())),
    case("logsumexp", X, [0, 2], True, like=np.log(np.exp(X).sum((0, 2), keepdims=True))),
    case("softmax", X, like=softmax(X)),
    case("softmax", X, axis=(0, -1), precise=True, like=softmax(X, (0, 2))),
    case("cummax", M, 1, like=np.maximum.accumulate(M, 1)),
    case("cummin", M, axis=0, reverse=True, like=np.minimum.accumulate(M[::-1])[::-1]),
    case("cumsum", V, inclusive=False, like=np.cumsum(V) - V),
    case("cumprod", V, reverse=True, inclusive=False, like=np.cumprod(V[::-1])[::-1] / V),
]

PRODUCTS = [
    case("matmul", X, UNIT.T),
    case("matmul", WHOLE, V),
    *each("outer inner", M, V),
    case("inner", X, M),
    case("addmm", V[:4], M, UNIT.T, like=V[:4] + M @ UNIT.T),
    case("addmm", V[:4], M, V, alpha=2, beta=-0.5, like=2 * M @ V - 0.5 * V[:4]),
    case("gather_mm", X, X.mT, like=X @ X.mT),
    case("gather_mm", X, X.mT, PLACES[0], PLACES[1, :1], like=X[[2, 0]] @ X[1].T),
    case(
        "gather_mm",
        M,
        X.mT,
        rhs_indices=PLACES[0, ::-1],
        sorted_indices=True,
        like=M @ X[[0, 2]].mT,
    ),
]

CASES = ELEMENTWISE + CREATION + LAYOUT + INDEXING + REDUCTIONS + PRODUCTS


@pytest.mark.parametrize(("name", "args", "kwargs", "like"), labelled(CASES))
def test_function(name, args, kwargs, like):
    expected = getattr(np, name)(*args, **kwargs) if like is None else like
    named = {key: to_mx(value) for key, value in kwargs.items()}
    for where in ({}, {"stream": mx.cpu}):
        result = getattr(mx, name)(*map(to_mx, args), **named, **where)
        several = isinstance(result, list | tuple)
        for ours, theirs in zip(result, expected, strict=True) if several else [(result, expected)]:
            kind = np.asarray(theirs).dtype.kind.replace("u", "i")
            assert np.array(ours).dtype.kind.replace("u", "i") == kind
            check(ours, theirs, 2e-6 if kind in "fc" else 0)


METHODS = [
    *each("abs cos exp log log10 log1p log2 reciprocal round rsqrt sin sqrt square conj"),
    *each("all any argmax argmin max min mean prod sum std var logsumexp", 1, keepdims=True),
    *each("cummax cummin cumprod cumsum", axis=1, reverse=True, inclusive=False),
    *each("flatten squeeze transpose diag diagonal"),
    *each("moveaxis swapaxes flatten", 0, 1),
    *each("astype view", mx.int32),
    case("round", decimals=1),
    case("var", ddof=1),
    case("reshape", (2, -1)),
    case("transpose", (1, 0)),
    case("split", [2], axis=1),
]


@pytest.mark.parametrize(("name", "args", "kwargs", "like"), labelled(METHODS))
def test_method_equals_function(name, args, kwargs, like):
    x = mx.array(UNIT)
    method, function = getattr(x, name)(*args, **kwargs), getattr(mx, name)(x, *args, **kwargs)
    for ours, theirs in (
        zip(method, function, strict=True) if name == "split" else [(method, function)]
    ):
        check(ours, theirs, dtype=theirs.dtype)


def test_methods_take_shapes_and_axes_unpacked():
    check(mx.array(X).reshape(5, -1, 2), X.reshape(5, -1, 2))
    check(mx.array(X).transpose(2, 0, 1), X.transpose(2, 0, 1))


@pytest.mark.parametrize("dtype", [mx.uint8, mx.bfloat16, mx.float64], ids=str)
def test_creation_takes_a_dtype(dtype):
    x = mx.array(M)
    arguments = {"full": (2, 1), "full_like": (x, 1), "zeros_like": (x,), "ones_like": (x,)}
    arguments |= {"linspace": (0, 49)} | dict.fromkeys(["zeros", "ones", "arange"], (3,))
    arguments |= dict.fromkeys(["eye", "identity", "tri"], (3,))
    for name, args in arguments.items():
        make = getattr(mx, name)
        check(make(*args, dtype=dtype), make(*args), 1e-6, dtype)


def test_default_dtypes():
    x = mx.array(WHOLE)
    results = {
        mx.float32: [mx.zeros(1), mx.eye(1), mx.arange(1.0), mx.linspace(0, 1), x.mean(), x / x],
        mx.int32: [mx.arange(1), mx.full(1, 1), mx.zeros_like(x), (x > 0).sum(), x // x],
        mx.uint32: [x.argmax(), mx.argsort(x), mx.argpartition(x, 0)],
    }
    for dtype, arrays in results.items():
        assert [array.dtype for array in arrays] == [dtype] * len(arrays)


@pytest.mark.parametrize("axis", [-1, 0, None])
def test_partition_and_topk(axis):
    x, ordered, along = mx.array(M), np.sort(M, axis), axis or 0
    check(mx.take(mx.partition(x, kth=-2, axis=axis), -2, along), ordered.take(-2, along))
    check(mx.take(mx.argpartition(x, 1, axis), 1, along), M.argsort(axis).take(1, along))
    check(mx.sort(mx.topk(x, 2, axis), along), ordered.take([-2, -1], along))


def test_broadcast_shapes():
    assert mx.broadcast_shapes((3, 1), [4], (2, 1, 1)) == (2, 3, 4)


def test_constants():
    assert (mx.pi, mx.e, mx.inf, mx.newaxis) == (math.pi, math.e, math.inf, None)
    assert math.isnan(mx.nan)


@pytest.mark.parametrize(
    ("x", "options"),
    [
        (X, {}),
        (X, {"axis": (2, 0), "keepdims": True}),
        (WHOLE, {"axis": 0}),
        (COMPLEX, {"axis": 1}),
        *[(M, {"ord": order, "axis": 1}) for order in (0, 1, 2, 3.5, -1, np.inf, -np.inf)],
        *[(M, {"ord": order}) for order in ("fro", 1, -1, np.inf, -np.inf)],
        (X, {"ord": 1, "axis": (2, 0)}),
    ],
)
def test_norm(x, options):
    check(mx.linalg.norm(mx.array(x), **options), np.linalg.norm(x, **options), 2e-6)


class TestFast:
    def test_norms(self):
        x, weight, bias = to_mx([X, V, M[0]])
        unit = X / np.sqrt((X * X).mean(-1, keepdims=True) + 0.5)
        check(mx.fast.rms_norm(x, weight, 0.5), unit * V, 2e-6)
        check(mx.fast.rms_norm(x, weight=None, eps=0.5), unit, 2e-6)
        unit = (X - X.mean(-1, keepdims=True)) / np.sqrt(X.var(-1, keepdims=True) + 0.5)
        check(mx.fast.layer_norm(x, weight, bias, 0.5), unit * V + M[0], 2e-6)
        check(mx.fast.layer_norm(x, weight=None, bias=bias, eps=0.5), unit + M[0], 2e-6)

    @pytest.mark.parametrize("traditional", [False, True])
    @pytest.mark.parametrize("offset", [7, np.array(7, np.int32), np.array([0, 5, 2], np.int32)])
    def test_rope(self, traditional, offset):
        first, second = ([0, 2], [1, 3]) if traditional else ([0, 1], [2, 3])
        angles = 0.5 * (np.reshape(offset, (-1, 1)) + np.arange(4))[..., None] / [1, 3]
        turned = (X[..., first] + 1j * X[..., second]) * np.exp(1j * angles)
        expected = X.copy()
        expected[..., first], expected[..., second] = turned.real, turned.imag
        options = {"traditional": traditional, "scale": 0.5, "offset": to_mx(offset)}
        check(mx.fast.rope(mx.array(X), 4, base=9, **options), expected, 5e-6)
        check(
            mx.fast.rope(mx.array(X), 4, base=None, freqs=mx.array([1.0, 3]), **options),
            expected,
            5e-6,
        )

    @pytest.mark.parametrize(
        ("options", "added"),
        [
            ({}, 0),
            ({"mask": None}, 0),
            ({"mask": M}, M),
            ({"mask": UNIT < 0.8}, np.where(UNIT < 0.8, 0, -np.inf)),
            ({"mask": "causal"}, np.where(np.tri(4, 5, 1), 0, -np.inf)),
            (
                {"mask": "causal", "window_size": 2},
                np.where(np.tri(4, 5, 1) - np.tri(4, 5, -1), 0, -np.inf),
            ),
            ({"sinks": V[:2]}, 0),
        ],
    )
    def test_attention(self, options, added):
        q, k, v = sample(1, 2, 4, 3), sample(1, 1, 5, 3), sample(1, 1, 5, 2)
        weights = np.exp(0.7 * q @ k.mT + added)
        sunk = np.exp(options.get("sinks", [-np.inf]))[:, None, None]
        named = {key: to_mx(value) for key, value in options.items()}
        result = mx.fast.scaled_dot_product_attention(*to_mx([q, k, v]), scale=0.7, **named)
        check(result, weights / (weights.sum(-1, keepdims=True) + sunk) @ v, 2e-6)

    def test_cross_entropy(self):
        targets = np.array([4, 0, 2, 2])
        expected = -np.log(softmax(M, 1)[np.arange(4), targets])
        check(mx.fast.cross_entropy(mx.array(M), mx.array(targets)), expected, 2e-6)


class TestQuantized:
    @pytest.mark.parametrize(
        "options", [{}, {"group_size": 32, "bits": 6, "mode": "affine"}], ids=str
    )
    def test_products_equal_those_of_the_dequantized_weights(self, options):
        source, x = sample(3, 4, 128), sample(2, 128)
        packed = mx.quantize(mx.array(source), **options)
        groups, bits = 128 // options.get("group_size", 64), options.get("bits", 4)
        assert [part.shape for part in packed] == [(3, 4, 4 * bits), (3, 4, groups), (3, 4, groups)]
        w = np.array(mx.dequantize(*packed, **options))
        assert np.abs(w - source).max() < 4 / (2**bits - 1)
        check(mx.dequantize(*packed, dtype=mx.float16, **options), w, 1e-3, mx.float16)
        check(mx.quantized_matmul(mx.array(x), *packed, **options), x @ w.mT, 1e-4)
        check(
            mx.quantized_matmul(mx.array(M.T), *packed, transpose=False, **options), M.T @ w, 1e-4
        )
        picked = mx.gather_qmm(mx.array(x), *packed, rhs_indices=mx.array([2, 0]), **options)
        check(picked, x @ w[[2, 0]].mT, 1e-4)

    @pytest.mark.parametrize(
        ("bits", "scale", "words"),
        [
            (4, -0.375, [3051891551, 3608825201, 4181483667, 459178677]),
            (3, -0.75, [3786130335, 3861564501, 897086448]),
        ],
    )
    def test_codes_equal_those_recorded_from_mlx(self, bits, scale, words):
        packed = mx.quantize((mx.arange(32)[None] * 37 % 23 - 7) / 4, 32, bits)
        assert [part.tolist() for part in packed] == [[words], [[scale]], [[3.75]]]


def test_collectives_of_one_process():
    group = mx.distributed.init()
    assert (group.rank(), group.size()) == (0, 1)
    for name in ("all_sum", "all_max", "all_min", "all_gather"):
        check(getattr(mx.distributed, name)(mx.array(M), group=group, stream=mx.cpu), M)


@pytest.mark.parametrize("name", ["log", "log2", "log10"])
def test_an_infinite_complex_logarithm_keeps_its_angle(name):
    z = np.array([0, np.inf, -np.inf, complex(0, np.inf)], np.complex64)
    with np.errstate(divide="ignore"):
        expected = getattr(np, name)(z)
    found = np.array(getattr(mx, name)(mx.array(z)))
    np.testing.assert_array_equal(found.real, expected.real)
    np.testing.assert_allclose(found.imag, expected.imag, 1e-6)
