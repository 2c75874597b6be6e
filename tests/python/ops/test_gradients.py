"""Every derivative against central finite differences in float64."""

import numpy as np
import pytest

import treadle.core as mx
from gradient_checks import (
    check_gradients,
    check_second_derivatives,
    point,
    points,
)
from support import check, sample, to_mx

UNARY_DOMAINS = {
    (-2, 2): "abs negative sign square exp expm1 sigmoid erf sin cos arctan sinh cosh tanh arcsinh "
    "degrees radians floor ceil trunc round real conjugate nan_to_num",
    (0.2, 3): "sqrt rsqrt reciprocal log log2 log10 log1p",
    (-0.9, 0.9): "erfinv tan arcsin arccos arctanh",
    (1.2, 3): "arccosh",
}
UNARY = {name: domain for domain, names in UNARY_DOMAINS.items() for name in names.split()}


@pytest.mark.parametrize("name", UNARY)
def test_unary(name):
    low, high = UNARY[name]
    check_gradients(getattr(mx, name), [point(2, 5, low=low, high=high)])
    check_second_derivatives(getattr(mx, name), [point(3, low=low, high=high)])


BINARY = (
    "add subtract multiply divide floor_divide remainder power maximum minimum logaddexp arctan2"
)


@pytest.mark.parametrize("name", BINARY.split())
def test_binary_with_broadcasting(name):
    function = getattr(mx, name)
    low = 0.3 if name == "power" else -2
    for left, right in [((2, 3), (2, 3)), ((2, 1, 3), (4, 1)), ((), (3,)), ((0, 3), (3,))]:
        check_gradients(function, [point(*left, low=low), point(*right, seed=1)])
    check_second_derivatives(function, [point(2, 2, low=low), point(2, seed=1)])
    x = point(4, low=0.3)
    check_gradients(lambda a: function(a, a * a), [x])
    if name != "arctan2":
        check_gradients(lambda a: [function(a, 0.7), function(1.3, a)], [x])


MASK = mx.array([[True, False, True, True], [False, False, True, False], [True, True, False, True]])
REPEATS = mx.array([2, 0, 2, -1])
PLACES = mx.array([[1, 1], [0, 3], [-1, 2]])


def assigned(subscripts):
    def assign(x, value):
        x = x * 1
        x[subscripts] = value
        return x

    return assign


def updated(mode, subscripts):
    return lambda x, value: getattr(x.at[subscripts], mode)(value)


# A function, and then the shape of each argument.
OPS = {
    "where": (lambda x, y: mx.where(MASK, x, y), (4,), (2, 3, 1)),
    "clip": (lambda x, low: mx.clip(x, low - 1, 1.2), (3, 4), (4,)),
    "full": (lambda x: mx.full((2, 3), x), (3,)),
    "tril and triu": (lambda x: [mx.tril(x, -1), mx.triu(x, 1)], (2, 3, 4)),
    "reshape": (lambda x: x.T.reshape(2, -1), (3, 4)),
    "flatten": (lambda x: [mx.flatten(x, 1), mx.unflatten(x, 2, (2, 2))], (2, 3, 4)),
    "squeeze": (lambda x: [mx.squeeze(x), mx.expand_dims(x, (0, -1))], (2, 1, 3)),
    "transpose": (lambda x: mx.transpose(x, (1, 2, 0)), (2, 3, 4)),
    "swapaxes and moveaxis": (lambda x: [mx.swapaxes(x, 0, 1), mx.moveaxis(x, 2, 0)], (2, 3, 4)),
    "broadcast_to": (lambda x: mx.broadcast_to(x, (2, 3, 4)), (3, 1)),
    "broadcast_arrays": (mx.broadcast_arrays, (3, 1), (2,)),
    "flip": (lambda x: mx.flip(x, 1), (3, 4)),
    "as_strided": (lambda x: mx.as_strided(x.T, (3, 4), (2, 1), 1), (3, 4)),
    "as_strided backwards": (lambda x: mx.as_strided(x, (2, 3), (0, -2), 5), (6,)),
    "contiguous": (lambda x: mx.contiguous(x.T), (3, 4)),
    "depends": (lambda x, y: mx.depends([x], [y * 2]), (3,), (2,)),
    "concatenate": (lambda x, y, z: mx.concatenate([x, y, z, x], 1), (2, 1), (2, 3), (2, 0)),
    "stack": (lambda x, y: mx.stack([x, y], -1), (2, 3), (2, 3)),
    "split": (lambda x: mx.split(x, 3, 1)[::2], (2, 6)),
    "split at indices": (lambda x: mx.split(x, [1, 4, 2]), (6,)),
    "repeat": (lambda x: [mx.repeat(x, 2, 1), mx.repeat(x, 3)], (2, 3)),
    "tile": (lambda x: mx.tile(x, (2, 1, 2)), (2, 3)),
    "roll": (lambda x: [mx.roll(x, (1, -1), (0, 1)), mx.roll(x, 5)], (3, 4)),
    "pad": (lambda x, fill: mx.pad(x, [(1, 0), (2, 1)], constant_values=fill), (2, 3), ()),
    "pad edge": (lambda x: mx.pad(x, 2, "edge"), (2, 3)),
    "pad mirrored": (lambda x: [mx.pad(x, 4, "reflect"), mx.pad(x, 4, "symmetric")], (2, 3)),
    "slice": (lambda x: [x[1:, ::-2], x[0], x[None, ..., 2:2]], (3, 5)),
    "index arrays": (lambda x: [x[REPEATS], x[:, PLACES], x[REPEATS, REPEATS]], (3, 4)),
    "take": (lambda x: [mx.take(x, PLACES, 1), mx.take(x, REPEATS)], (3, 4)),
    "take_along_axis": (lambda x: mx.take_along_axis(x, PLACES, 1), (3, 4)),
    "put_along_axis": (lambda x, v: mx.put_along_axis(x, PLACES, v, 1), (3, 4), (3, 2)),
    "diagonal": (lambda x: mx.diagonal(x, 1, 2, 0), (3, 2, 3)),
    "diag": (lambda x, v: [mx.diag(x, -1), mx.diag(v, 1)], (3, 4), (3,)),
    "assign a slice": (assigned(np.s_[::-2, 1:]), (3, 4), (3,)),
    "assign repeated rows": (assigned(REPEATS), (3, 2), (4, 2)),
    **{
        f"at {mode} {kind}": (updated(mode, subscripts), (3, 2), shape)
        for mode in ["add", "subtract", "multiply", "divide", "maximum", "minimum"]
        for kind, subscripts, shape in [("rows", REPEATS, (4, 2)), ("slice", np.s_[1:], (2,))]
    },
    "sort": (lambda x: [mx.sort(x, 0), mx.sort(x, None)], (4, 3)),
    "partition": (lambda x: mx.partition(x, 2), (2, 5)),
    "topk": (lambda x: mx.topk(x, 2, 0), (5, 2)),
    "var with ddof": (lambda x: mx.var(x, 1, ddof=1), (2, 4)),
    "norm": (lambda x: [mx.linalg.norm(x, order, 1) for order in (None, 1, 3, mx.inf)], (2, 4)),
    "matrix norm": (lambda x: [mx.linalg.norm(x, order) for order in ("fro", 1, -mx.inf)], (3, 4)),
    "matmul": (mx.matmul, (3, 4), (4, 2)),
    "matmul of batches": (mx.matmul, (2, 1, 2, 3), (3, 3, 2)),
    "matmul by a shared matrix": (lambda x, w: x @ w.T, (2, 3, 4), (2, 4)),
    "matmul of vectors": (lambda v, m: [v @ m, m @ v, v @ v], (3,), (2, 3, 3)),
    "matmul of nothing": (mx.matmul, (0, 3), (3, 2)),
    "addmm": (lambda c, a, b: mx.addmm(c, a, b, 0.7, -1.3), (2,), (2, 3, 4), (4, 2)),
    "gather_mm": (lambda a, b: mx.gather_mm(a, b, PLACES % 2, PLACES % 3), (2, 2, 3), (4, 3, 2)),
    "gather_mm of experts": (
        lambda a, b: mx.gather_mm(a, b, None, PLACES % 3),
        (3, 1, 1, 3),
        (3, 3, 2),
    ),
    "outer": (mx.outer, (3,), (2, 2)),
    "inner": (mx.inner, (2, 3), (4, 3)),
}


@pytest.mark.parametrize("name", OPS)
def test_op(name):
    function, *shapes = OPS[name]
    check_gradients(function, points(*shapes))


@pytest.mark.parametrize("name", ["sum", "prod", "max", "min", "mean", "logsumexp", "var", "std"])
@pytest.mark.parametrize("axis", [None, 0, -1, (0, 2)], ids=str)
def test_reduction(name, axis):
    reduce = getattr(mx, name)
    check_gradients(lambda x: [reduce(x, axis), reduce(x, axis, keepdims=True)], points((2, 3, 3)))


@pytest.mark.parametrize("name", ["cumsum", "cumprod", "cummax", "cummin"])
@pytest.mark.parametrize("reverse", [False, True])
@pytest.mark.parametrize("inclusive", [False, True])
def test_scan(name, reverse, inclusive):
    def scan(x):  # An exclusive extreme begins with an infinity.
        results = [
            getattr(mx, name)(x, a, reverse=reverse, inclusive=inclusive) for a in (0, 1, None)
        ]
        return [mx.clip(result, -1e3, 1e3) for result in results]

    check_gradients(scan, points((3, 4)))


def test_products_through_zeros():
    x = np.array([[1.5, 0, -2, 3], [0, 2, 0, 0.5], [2, 1, -1, 0]])
    check_gradients(lambda a: mx.prod(a, 1), [x])
    check_gradients(
        lambda a: [mx.cumprod(a, 1), mx.cumprod(a, 1, reverse=True, inclusive=False)], [x]
    )
    check_gradients(updated("multiply", mx.array([0, 0, 1, 1])), [np.array([2.0, 3.0]), x[1]])


def test_whole_powers_of_zero_and_of_negative_numbers():
    check_gradients(lambda x: [x**0, x**1, x**2, x**3], [np.array([0.0, -1.5, 2.0])])
    check_gradients(lambda exponent: 0.0**exponent, [np.array([0.5, 2.0])])


def rope(x, traditional=False, offset=3, freqs=None):
    base = 100.0 if freqs is None else None
    return mx.fast.rope(
        x, 4, traditional=traditional, base=base, scale=0.5, offset=offset, freqs=freqs
    )


def attention(q, k, v, mask=None, sinks=None, **options):
    return mx.fast.scaled_dot_product_attention(
        q, k, v, scale=0.6, mask=mask, sinks=sinks, **options
    )


QKV = (1, 4, 3, 2), (1, 2, 4, 2), (1, 2, 4, 3)
BLIND_QUERY = MASK & mx.array([[True], [False], [True]])

FUSED = {
    "softmax": (lambda x: [mx.softmax(x, -1), mx.softmax(x, 0), mx.softmax(x)], (3, 4)),
    "logsumexp": (lambda x: mx.logsumexp(x, -1), (3, 4)),
    "cross_entropy": (lambda x: mx.fast.cross_entropy(x, mx.array([[3, 0], [1, 1]])), (2, 2, 4)),
    "rms_norm": (lambda x, w: mx.fast.rms_norm(x, w, 0.1), (2, 2, 5), (5,)),
    "rms_norm without weight": (lambda x: mx.fast.rms_norm(x, None, 0.1), (5,)),
    "layer_norm": (lambda x, w, b: mx.fast.layer_norm(x, w, b, 0.1), (2, 2, 5), (5,), (5,)),
    "layer_norm without weight": (lambda x, b: mx.fast.layer_norm(x, None, b, 0.1), (2, 5), (5,)),
    "layer_norm without bias": (lambda x, w: mx.fast.layer_norm(x, w, None, 0.1), (5,), (5,)),
    "rope": (lambda x: [rope(x), rope(x, traditional=True)], (2, 3, 5)),
    "rope with offsets": (lambda x: rope(x, offset=mx.array([1, 9])), (2, 2, 2, 4)),
    "rope with frequencies": (lambda x: rope(x, freqs=mx.array([2.0, 5.0])), (1, 3, 4)),
    "matmul": (lambda c, a, b: mx.addmm(c, a, b) @ b.T, (2,), (2, 3), (3, 2)),
    "attention": (attention, *QKV),
    "causal attention": (lambda *qkv: attention(*qkv, "causal"), *QKV),
    "attention in a window": (lambda *qkv: attention(*qkv, "causal", window_size=2), *QKV),
    "attention with a blind query": (lambda *qkv: attention(*qkv, BLIND_QUERY), *QKV),
    "attention with an additive mask": (attention, *QKV, (4, 1, 4)),
    "attention with a mask and sinks": (attention, *QKV, (3, 4), (4,)),
    "attention with sinks": (lambda q, k, v, s: attention(q, k, v, "causal", s), *QKV, (4,)),
    "self-attention": (lambda x: attention(x, x, x), (2, 1, 3, 2)),
}


@pytest.mark.parametrize("name", FUSED)
@pytest.mark.parametrize("checker", [check_gradients, check_second_derivatives], ids=["1st", "2nd"])
def test_fused_op(name, checker):
    function, *shapes = FUSED[name]
    checker(function, points(*shapes))


def random_codes(*shape):
    return mx.array(sample(*shape, low=0, high=2**32, dtype=np.uint32))


@pytest.mark.parametrize("bits", [2, 3, 4, 8])
@pytest.mark.parametrize("transpose", [True, False])
def test_quantized_matmul(bits, transpose):
    codes = random_codes(3, 2 * bits)

    def product(x, scales, biases):
        return mx.quantized_matmul(x, codes, scales / 2**bits, biases, transpose, 32, bits)

    check_gradients(product, points((2, 1, 64 if transpose else 3), (3, 2), (3, 2)))


@pytest.mark.parametrize("transpose", [True, False])
def test_gathered_and_batched_quantized_matmul(transpose):
    codes = random_codes(3, 2, 4)

    def products(x, scales, biases):
        w = codes, scales / 16, biases
        return [
            mx.gather_qmm(x, *w, PLACES % 2, PLACES % 3, transpose, 32),
            mx.quantized_matmul(x[:, None], *w, transpose, 32),
        ]

    inputs = points((2, 1, 32 if transpose else 2), (3, 2, 1), (3, 2, 1))
    check_gradients(products, inputs)
    check_second_derivatives(products, inputs)


def test_dequantize():
    codes = random_codes(2, 8)
    check_gradients(lambda s, b: mx.dequantize(codes, s, b, 32), points((2, 2), (2, 2)))


def test_random_draws_in_their_parameters():
    key = mx.random.key(1)

    def draws(a, b):
        return [
            mx.random.normal((2, 3), mx.float64, a, b, key=key),
            mx.random.uniform(a - 3, b + 3, (2, 3), mx.float64, key=key),
        ]

    check_gradients(draws, points((3,), (2, 1)))


def test_checkpoint_and_compile():
    def layer(x, w):
        return mx.tanh(x @ w) * x

    for wrapped in (mx.checkpoint(layer), mx.compile(layer), mx.checkpoint(mx.compile(layer))):
        check_gradients(wrapped, points((2, 3), (3, 3)))
        check_second_derivatives(wrapped, points((2, 3), (3, 3)))


def test_stop_gradient_and_integer_results_are_constant():
    x = mx.array([1.5, -2.0])
    check(mx.grad(lambda a: (a * mx.stop_gradient(a)).sum())(x), [1.5, -2])
    check(mx.grad(lambda a: (a * a.astype(mx.int32) * (a > 0) + mx.argmax(a)).sum())(x), [1, 0])


def test_ties_share_one_gradient():
    x = mx.array([3.0, 1.0, 3.0])
    check(mx.grad(mx.max)(x), [0.5, 0, 0.5])
    check(mx.grad(lambda a: mx.maximum(a, a).sum())(x), [1, 1, 1])


@pytest.mark.parametrize("dtype", [mx.float16, mx.bfloat16, mx.float32], ids=str)
def test_a_gradient_has_the_dtype_of_its_primal(dtype):
    factors = to_mx(np.array([[1.0, 2.0], [3.0, 4.0]]))
    x = mx.ones(2, dtype)
    check(mx.grad(lambda a: (a * factors).sum())(x), [4, 6], dtype=dtype)
    check(mx.grad(lambda a: (factors @ a).sum())(x), [4, 6], dtype=dtype)
    check(mx.grad(lambda a: mx.concatenate([a, factors[0]]).sum())(x), [1, 1], dtype=dtype)


def test_gradients_stay_finite_at_extremes():
    x = mx.array([-1e4, 1e4])
    check(mx.grad(lambda a: (mx.sigmoid(a) + mx.tanh(a) + mx.erf(a)).sum())(x), [0, 0])
    check(mx.grad(lambda a: mx.logaddexp(a, 0).sum())(x), [0, 1])
    check(mx.grad(mx.logsumexp)(mx.array([-mx.inf, 1e4])), [0, 1])
