"""A wrong shape, dtype, axis or index names the op and the values, and the process goes on."""

import numpy as np
import pytest

import treadle.core as mx
from support import check_engine_works, found_late, labelled

X = mx.ones((3, 7))
Y = mx.ones((5, 4))
WHOLE = mx.ones((3, 7), mx.int32)
COMPLEX = mx.ones((3, 7), mx.complex64)
EMPTY = mx.ones((0, 7))
HEADS = mx.ones((1, 6, 5, 8))
W = mx.quantize(mx.ones((5, 128)))
FAR = mx.array([0, 41])


def case(op, action, *values):
    """`op` is a pattern for the name in brackets, and the message must show each of `values`."""
    return " ".join([op, *map(str, values)]), op, action, values


def check_refusal(error, op, action, values):
    with pytest.raises(error, match=rf"^\[(\w+\.)?({op})\] ") as caught:
        action()
    for value in values:
        assert str(value) in str(caught.value)
    check_engine_works()


def attend(q=HEADS, k=HEADS, v=HEADS, **options):
    return mx.fast.scaled_dot_product_attention(q, k, v, scale=1, **options)


def rope(x=HEADS, dims=8, base=100.0, offset=0, **options):
    return mx.fast.rope(x, dims, traditional=False, base=base, scale=1, offset=offset, **options)


def assign(subscripts, value):
    x = mx.ones((3, 7))
    x[subscripts] = value
    return x


ATTENTION = "scaled_dot_product_attention"
SUBSCRIPT = "getitem|setitem|at"

SHAPES = [
    *[
        case(name, lambda name=name: getattr(mx, name)(X, Y), (3, 7), (5, 4))
        for name in ["add", "divide", "power", "less", "logical_xor", "isclose", "matmul", "inner"]
    ],
    case("multiply", lambda: X * Y, (3, 7), (5, 4)),
    case("where", lambda: mx.where(X > 0, Y, 0), (3, 7), (5, 4)),
    case("clip", lambda: mx.clip(X, Y, None), (3, 7), (5, 4)),
    case("zeros", lambda: mx.zeros((2, -3)), -3),
    case("ones", lambda: mx.ones((2**40, 2**40)), 2**40),
    case("zeros", lambda: mx.zeros((1,) * 65), 65),
    case("full", lambda: mx.full((5, 4), X), (3, 7), (5, 4)),
    case("eye", lambda: mx.eye(-3), -3),
    case("tril", lambda: mx.tril(X[0]), (7,)),
    case("reshape", lambda: X.reshape(5, 4), (3, 7), (5, 4)),
    case("reshape", lambda: X.reshape(-1, -1), (-1, -1)),
    case("reshape", lambda: X.reshape(2, -1), (3, 7), (2, -1)),
    case("reshape", lambda: EMPTY.reshape(0, -1), (0, -1)),
    case("unflatten", lambda: mx.unflatten(X, 1, (2, 4)), 7, (2, 4)),
    case("squeeze", lambda: mx.squeeze(X, 1), (3, 7)),
    case("broadcast_to", lambda: mx.broadcast_to(X, (7,)), (3, 7), (7,)),
    case("broadcast_arrays", lambda: mx.broadcast_arrays(X, Y), (3, 7), (5, 4)),
    case("as_strided", lambda: mx.as_strided(X, (4, 7), (7, 1)), (4, 7), (7, 1)),
    case("as_strided", lambda: mx.as_strided(X, (2,), (-1,)), (-1,)),
    case("as_strided", lambda: mx.as_strided(X, (5,), (2**62,)), 2**62),
    case("view", lambda: X.view(mx.int64), 7, "int64"),
    case("concatenate", lambda: mx.concatenate([X, Y]), (3, 7), (5, 4)),
    case("concatenate", lambda: mx.concatenate([X, X[0]]), (3, 7), (7,)),
    case("stack", lambda: mx.stack([X, Y]), (3, 7), (5, 4)),
    case("split", lambda: mx.split(X, 2, 1), 2, 7),
    case("take_along_axis", lambda: mx.take_along_axis(Y, WHOLE, 1), (3, 7), (5, 4)),
    case("put_along_axis", lambda: mx.put_along_axis(X, WHOLE, Y, 1), (3, 7), (5, 4)),
    case("diag", lambda: mx.diag(HEADS), (1, 6, 5, 8)),
    case(SUBSCRIPT, lambda: assign(slice(None), Y), (3, 7), (5, 4)),
    case("max", lambda: EMPTY.max(0), (0, 7)),
    case("argmin", lambda: EMPTY.argmin(0), (0, 7)),
    case("searchsorted", lambda: mx.searchsorted(X, X), (3, 7)),
    case("matmul", lambda: X @ mx.array(1.0), (3, 7), ()),
    case("matmul", lambda: mx.ones((2, 3, 3)) @ mx.ones((5, 3, 3)), (2, 3, 3), (5, 3, 3)),
    case("addmm", lambda: mx.addmm(Y, X, X.T), (5, 4), (3, 3)),
    case("gather_mm", lambda: mx.gather_mm(X, Y), (3, 7), (5, 4)),
    case("quantize", lambda: mx.quantize(X), (3, 7), 64),
    case("dequantize", lambda: mx.dequantize(*W, bits=8), (5, 16), (5, 2)),
    case("quantized_matmul", lambda: mx.quantized_matmul(X, *W), (3, 7), 128),
    case("quantized_matmul", lambda: mx.quantized_matmul(mx.ones((1, 128)), *W[:2], Y), (5, 4)),
    case("rms_norm", lambda: mx.fast.rms_norm(X, Y[0], 1e-5), (3, 7), (4,)),
    case("layer_norm", lambda: mx.fast.layer_norm(X, None, Y[0], 1e-5), (3, 7), (4,)),
    case("cross_entropy", lambda: mx.fast.cross_entropy(X, FAR), (3, 7), (2,)),
    case("rope", lambda: rope(X[0], 2), (7,)),
    case("rope", lambda: rope(dims=10), 10, 8),
    case("rope", lambda: rope(offset=FAR), (2,)),
    case("rope", lambda: rope(base=None, freqs=X[0]), (7,)),
    case(ATTENTION, lambda: attend(q=X), (3, 7)),
    case(ATTENTION, lambda: attend(k=HEADS[..., :3]), (1, 6, 5, 8), (1, 6, 5, 3)),
    case(ATTENTION, lambda: attend(k=HEADS[:, :4], v=HEADS[:, :4]), 6, 4),
    case(ATTENTION, lambda: attend(k=HEADS[:, :0], v=HEADS[:, :0]), 6, 0),
    case(ATTENTION, lambda: attend(v=HEADS[:, :, :2]), (1, 6, 2, 8)),
    case(ATTENTION, lambda: attend(mask=X), (3, 7)),
    case(ATTENTION, lambda: attend(sinks=X[0]), (7,)),
    case("uniform", lambda: mx.random.uniform(X, 2, (5, 4)), (3, 7), (5, 4)),
    case("normal", lambda: mx.random.normal((2,), key=mx.zeros(3, mx.uint32)), (3,)),
    case("categorical", lambda: mx.random.categorical(X, shape=(5, 4)), (5, 4)),
]

DTYPES = [
    case("bitwise_and", lambda: X & X, "float32"),
    case("bitwise_invert", lambda: ~X, "float32"),
    case("left_shift", lambda: WHOLE << 1.5, "float32"),
    case("negative", lambda: -(X > 0), "bool"),
    case("erf", lambda: mx.erf(COMPLEX), "complex64"),
    case("floor", lambda: mx.floor(COMPLEX), "complex64"),
    case("add", lambda: WHOLE.astype(mx.uint8) + 300, 300, "uint8"),
    case("array", lambda: mx.array([1, 300], mx.int8), 300, "int8"),
    case("matmul", lambda: WHOLE @ WHOLE.T, "int32"),
    case("take", lambda: mx.take(X, Y), "float32"),
    case("take_along_axis", lambda: mx.take_along_axis(X, X, 1), "float32"),
    case("gather_mm", lambda: mx.gather_mm(X, X.T, mx.zeros(1)), "float32"),
    case("quantize", lambda: mx.quantize(mx.ones((2, 64), mx.int32)), "int32"),
    case("dequantize", lambda: mx.dequantize(W[0].astype(mx.int32), *W[1:]), "int32"),
    case("rms_norm", lambda: mx.fast.rms_norm(COMPLEX, None, 1e-5), "complex64"),
    case("cross_entropy", lambda: mx.fast.cross_entropy(X, X[:, 0]), "float32"),
    case("rope", lambda: rope(offset=mx.array(1.5)), "float32"),
    case(ATTENTION, lambda: attend(q=HEADS.astype(mx.complex64)), "complex64"),
    case("normal", lambda: mx.random.normal((2,), mx.int32), "int32"),
    case("randint", lambda: mx.random.randint(0, 2, dtype=mx.float32), "float32"),
    case("uniform", lambda: mx.random.uniform(key=mx.zeros(2)), "float32"),
    case("finfo", lambda: mx.finfo(mx.int8), "int8"),
    case("iinfo", lambda: mx.iinfo(mx.float16), "float16"),
]

ALONG_ONE_AXIS = (
    "sum prod max min all any mean var std logsumexp softmax argmax argmin cumsum cumprod cummax "
    "cummin sort argsort squeeze expand_dims flip"
)
AXES = [
    *[
        case(name, lambda name=name, axis=axis: getattr(mx, name)(X, axis=axis), axis)
        for name in ALONG_ONE_AXIS.split()
        for axis in (3, -4)
    ],
    *[
        case(name, lambda name=name: getattr(mx, name)(X, 1, axis=9), 9)
        for name in ["partition", "argpartition", "topk", "split", "repeat", "roll", "take"]
    ],
    case("sum", lambda: X.sum((1, -1)), 1),
    case("transpose", lambda: X.transpose(1, 1), 1),
    case("transpose", lambda: X.transpose([1]), 1),
    case("swapaxes", lambda: X.swapaxes(0, 9), 9),
    case("moveaxis", lambda: X.moveaxis(9, 0), 9),
    case("flatten", lambda: HEADS.flatten(2, 1), 2, 1),
    case("concatenate", lambda: mx.concatenate([X, X], 9), 9),
    case("stack", lambda: mx.stack([X, X], 9), 9),
    case("take_along_axis", lambda: mx.take_along_axis(X, WHOLE, 9), 9),
    case("diagonal", lambda: mx.diagonal(X, 0, 1, 1), 1),
    case("norm", lambda: mx.linalg.norm(X, axis=9), 9),
    case("categorical", lambda: mx.random.categorical(X, 9), 9),
    case("permutation", lambda: mx.random.permutation(X, 9), 9),
]

ARGUMENTS = [
    case("arange", lambda: mx.arange(0, 5, 0), "step"),
    case("arange", lambda: mx.arange(0, mx.inf), "inf"),
    case("arange", lambda: mx.arange(mx.nan), "nan"),
    case("linspace", lambda: mx.linspace(0, 1, -3), -3),
    case("concatenate", lambda: mx.concatenate([])),
    case("split", lambda: mx.split(X, 0), 0),
    case("repeat", lambda: mx.repeat(X, -3), -3),
    case("repeat", lambda: mx.repeat(X, 2**62, 1), 2**62),
    case("tile", lambda: mx.tile(X, (-3,)), -3),
    case("pad", lambda: mx.pad(X, -3), -3),
    case("pad", lambda: mx.pad(X, 1, "spiral"), "spiral"),
    case("pad", lambda: mx.pad(EMPTY, 1, "edge"), "edge"),
    case("clip", lambda: mx.clip(X, None, None)),
    case("partition", lambda: mx.partition(X, 9), 9, 7),
    case("topk", lambda: mx.topk(X, 9), 9, 7),
    case("searchsorted", lambda: mx.searchsorted(X[0], X, "middle"), "middle"),
    case("quantize", lambda: mx.quantize(mx.ones((2, 64)), bits=7), 7),
    case("quantize", lambda: mx.quantize(mx.ones((2, 96)), group_size=48), 48),
    case("quantize", lambda: mx.quantize(mx.ones((2, 64)), mode="fancy"), "fancy"),
    case("dequantize", lambda: mx.dequantize(*W[:2]), "biases"),
    case("rope", lambda: rope(dims=3), 3),
    case("rope", lambda: rope(base=None), "base", "freqs"),
    case(ATTENTION, lambda: attend(mask="casual"), "casual"),
    case(SUBSCRIPT, lambda: X[::0], "step"),
]


@pytest.mark.parametrize(("op", "action", "values"), labelled(SHAPES + DTYPES + AXES + ARGUMENTS))
def test_a_bad_argument_is_refused_when_the_op_is_built(op, action, values):
    check_refusal(ValueError, op, action, values)


INTEGERS_OUT_OF_BOUNDS = [
    case(SUBSCRIPT, lambda: X[3], 3),
    case(SUBSCRIPT, lambda: X[:, -8], -8, 7),
    case(SUBSCRIPT, lambda: X[FAR * 0, -(2**40)], -(2**40), 7),
    case(SUBSCRIPT, lambda: EMPTY[0], 0),
    case(SUBSCRIPT, lambda: assign((0, 41), 1), 41, 7),
]


@pytest.mark.parametrize(("op", "action", "values"), labelled(INTEGERS_OUT_OF_BOUNDS))
def test_an_integer_out_of_bounds_is_refused_when_the_op_is_built(op, action, values):
    check_refusal(IndexError, op, action, values)


ARRAYS_OUT_OF_BOUNDS = [
    case(SUBSCRIPT, lambda: X[:, FAR], 41, 7),
    case(SUBSCRIPT, lambda: X[[0, -41]], -41, 3),
    case(SUBSCRIPT, lambda: EMPTY[FAR[1:]], (0, 7)),
    case(SUBSCRIPT, lambda: assign(FAR, 1), 41, 3),
    case(SUBSCRIPT, lambda: X.at[:, FAR].add(1), 41, 7),
    case("take", lambda: mx.take(X, FAR), 41, 21),
    case("take", lambda: mx.take(X, 41, 1), 41, 7),
    case("take_along_axis", lambda: mx.take_along_axis(X, FAR[None], 1), 41, 7),
    case("put_along_axis", lambda: mx.put_along_axis(X, FAR[None], X[0, 0], 1), 41, 7),
    case("gather_mm", lambda: mx.gather_mm(HEADS, HEADS.mT, FAR, FAR * 0), 41, 6),
    case("gather_qmm", lambda: mx.gather_qmm(mx.ones((1, 128)), *W, rhs_indices=FAR), 41),
    case("cross_entropy", lambda: mx.fast.cross_entropy(X[:2], FAR), 41, 7),
]


@pytest.mark.parametrize(("op", "action", "values"), labelled(ARRAYS_OUT_OF_BOUNDS))
def test_an_index_array_out_of_bounds_is_refused(op, action, values):
    check_refusal(IndexError, op, lambda: mx.eval(action()), values)


@pytest.mark.parametrize(
    "subscripts",
    [(0, 0, 0), (..., ...), 1.5, "a", X, (FAR, WHOLE), slice(1.5), 2**70, X.T > 0],
    ids=["many", "ellipses", "float", "text", "floats", "shapes", "bound", "huge", "mask"],
)
def test_a_bad_subscript_is_refused(subscripts):
    check_refusal((IndexError, ValueError), SUBSCRIPT, lambda: X[subscripts], [])


@pytest.mark.parametrize(
    "read", [mx.eval, mx.array.item, mx.array.tolist, repr, float, bool, np.array]
)
def test_a_failure_reaches_every_reader_every_time(read):
    failing = mx.take(X, found_late(FAR)).sum()
    for _ in range(2):
        check_refusal(IndexError, "take", lambda: read(failing), [41])


def test_an_array_beyond_the_machine_is_a_memory_error():
    line = mx.arange(2**22, dtype=mx.float32)
    with pytest.raises(MemoryError, match=rf"^\[\w+\].*({2**46}|{2**22}|TiB|GiB)"):
        mx.eval(line[:, None] * line)
    check_engine_works()


@pytest.mark.parametrize(
    ("name", "args", "kwargs"),
    [
        ("exp", (), {}),
        ("exp", ("text",), {}),
        ("exp", (X,), {"stream": 3}),
        ("add", (X, None), {}),
        ("sum", (X,), {"axes": 0}),
        ("sum", (X, 1.5), {}),
        ("sum", (X, 2**32), {}),
        ("zeros", ((2, "3"),), {}),
        ("zeros", (2, "float32"), {}),
        ("concatenate", ([X, None],), {}),
    ],
)
def test_an_argument_of_the_wrong_type_names_the_function(name, args, kwargs):
    with pytest.raises((TypeError, ValueError), match=name):
        getattr(mx, name)(*args, **kwargs)
