"""Sparse and quantized tensors in the ops of dense ones, in autograd, and in the runtime."""

import numpy as np
import pytest
from torch_cases import case, f, i, t
from torch_client import ROWS, Failure, at, atg, ato, handles, tensor
from torch_outcomes import compare, observe
from torch_sides import Ours, Reference


def s(*shape, sparse_dim=None, make=f):
    thin = make(*shape).map(lambda a: np.where(a < 0, a, 0) / (3 if make is f else 1))
    return thin.then("to_sparse1", sparse_dim or len(shape))


def q(*shape, scale=0.05, dtype="quint8"):
    return f(*shape).const().then("quantize_per_tensor", scale, 30, dtype)


def call(symbol, *arguments, order=0):
    return ROWS["atg_" + symbol], arguments, order


REPEATED = t([[1, 0, 1], [2, 1, 2]]).then(
    "sparse_coo_tensor2", f(3, low=0, high=0.4), [2, 3], "float32", -1
)
REPEATED = REPEATED.then("clone")
EMPTY = t([[0.0] * 3] * 2).then("to_sparse")

CALLS = [
    *(call(name, s(3, 4), s(3, 4), order=1) for name in ("add", "sub", "mul")),
    *(call(name, s(2, 3), REPEATED) for name in ("add_", "mul_")),
    *(call(name, f(2, 3), s(2, 3), order=1) for name in ("add", "add_")),
    *(call(name, REPEATED, 2.5) for name in ("div1", "pow")),
    *(call(name, REPEATED, t(2.5)) for name in ("mul", "mul_")),
    *(
        call(name, REPEATED)
        for name in ("neg", "neg_", "asin", "log1p", "clone", "zero_", "t", "t_")
    ),
    call("to2", REPEATED, "float64", False, False),
    call("zeros_like", REPEATED),
    call("transpose", s(2, 3, 4), 0, 2),
    *(call("unsqueeze", s(2, 3, sparse_dim=1), dim) for dim in (0, 2)),
    *(call("select", s(3, 4, sparse_dim=n, make=i), dim, 1) for n in (1, 2) for dim in (0, 1)),
    *(call("index_select", s(3, 4, sparse_dim=n), 1, t([3, 0, 3])) for n in (1, 2)),
    call("narrow_copy", s(3, 4), 1, 1, 2),
    *(call(name, [s(2, 3, sparse_dim=1)] * 2, dim) for name in ("cat", "stack") for dim in (0, 1)),
    *(call(name, s(2, 3).const(), f(3, 2), order=1) for name in ("mm", "matmul")),
    call("mv", REPEATED, f(3)),
    call("bmm", s(2, 2, 3), f(2, 3, 2)),
    call("addmm", f(2, 2), REPEATED, f(3, 2)),
    call("norm", REPEATED),
    call("floor_divide1", s(2, 3, make=i), 1),
    call("transpose_", s(2, 3), 0, 1),
    call("resize_as_", s(2, 3), s(3, 4)),
    *(call(name, EMPTY, EMPTY, order=1) for name in ("add", "mul")),
    *(call(name, EMPTY) for name in ("coalesce", "t", "norm", "_sparse_sum")),
    *(call(name, EMPTY, f(3, 2)) for name in ("mm", "smm", "hspmm")),
    call("_sparse_softmax1", EMPTY, 1, False),
    call("select", EMPTY, 0, 1),
    *(call(name, q(2, 3)) for name in ("relu", "relu_", "clone", "max", "min", "t")),
    *(call(name, q(9, dtype=d)) for name in ("sigmoid", "tanh") for d in ("quint8", "qint8")),
    call("reshape", q(2, 3).then("t"), [6]),
    call("contiguous", q(2, 3).then("t")),
    call("clamp", q(9), -0.5, 1.0),
    call("fill_", q(2), 1.5),
    call("cat", [q(2), q(3, scale=0.1)], 0),
    call("lt1", q(6), q(6, scale=0.1)),
    call("ge", q(6), 0.25),
    call("max_pool2d", q(1, 2, 4, 4), [2, 2], [2, 2], [0, 0], [1, 1], False),
    call("adaptive_avg_pool2d", q(1, 2, 3, 6), [1, 2]),
    *(call(name, q(9)) for name in ("hardtanh", "leaky_relu", "hardsigmoid")),
    call("threshold", q(9), 0.52, -1.0),
    call("sort", q(4), 0, False),
    call("topk", q(5), 2, 0, True, True),
    call("stack", [q(2), q(2)], 0),
    call("channel_shuffle", q(1, 4, 1, 2), 2),
    call("avg_pool2d", q(1, 2, 3, 6), [3, 3], [3, 3], [0, 0], False, True, 9),
    call("upsample_nearest2d", q(1, 2, 2, 2), [4, 4], 2.0, 2.0),
    call("upsample_bilinear2d", q(1, 2, 2, 2), [4, 4], True, 2.0, 2.0),
    call("reflection_pad1d", q(1, 2, 3), [1, 2]),
]
NAMES = [f"{number}-{row.symbol}" for number, (row, _, _) in enumerate(CALLS)]


@pytest.fixture(scope="module")
def reference():
    return Reference(pytest.importorskip("torch"))


@pytest.mark.parametrize(("row", "arguments", "order"), CALLS, ids=NAMES)
def test_op_agrees_with_pytorch(row, arguments, order, reference):
    made = case(row.name, *arguments).order(order)
    expected = observe(reference, made, row, ())
    assert "error" not in expected, expected
    compare(observe(Ours(), made, row, (), expected), expected, None)


def coo(indices, values, sizes):
    return atg.sparse_coo_tensor2(tensor(indices), values, sizes, "float32", -1)


def entries(x):
    return atg._indices(x).tolist(), atg._values(x).tolist()


def test_coalescing_sorts_and_adds():
    x = coo([[1, 0, 1], [0, 2, 0]], tensor([1.0, 2.0, 4.0]), [2, 3])
    assert entries(atg.coalesce(x)) == ([[0, 1], [2, 0]], [2, 5])
    assert entries(atg.hspmm(x, tensor([[1.0], [1.0], [3.0]]))) == ([[0, 1]], [[6], [5]])


def test_tests_of_elements_look_at_the_entries():
    x = coo([[0, 2]], tensor([1.0, np.nan]), [4])
    assert entries(atg.isnan(x)) == ([[0, 2]], [False, True])
    assert atg.any(atg.isnan(x)).tolist()
    assert not atg.any(atg.isnan(atg.narrow_copy(x, 0, 0, 2))).tolist()


def test_a_huge_tensor_stays_sparse():
    x = coo([[5, 10**7 - 1], [7, 0]], tensor([1.0, 2.0]), [10**7, 10**7])
    y = atg.mul(atg.add(x, atg.t(x)), x)
    assert entries(y) == ([[5, 10**7 - 1], [7, 0]], [1, 4])


def test_gradients_reach_the_values_of_repeated_entries():
    values = tensor([1.0, 2.0, 4.0], requires_grad=True)
    x = coo([[1, 0, 1]], values, [3])
    at.backward(atg._sparse_sum(atg.mul(x, x)), False, False)
    assert atg.grad(values).tolist() == [10, 4, 10]


def test_a_sparse_leaf_accumulates_a_sparse_gradient():
    x = atg.set_requires_grad(coo([[0, 1], [1, 0]], tensor([1.0, 2.0]), [2, 2]), True)
    for _ in range(2):
        at.backward(atg.sum(atg._sparse_mm(x, tensor([[3.0], [5.0]])), "float32"), False, False)
    assert entries(atg.grad(x)) == ([[0, 1], [1, 0]], [10, 6])
    optimizer = ato.sgd(0.1, 0, 0, 0, False)
    ato.add_parameters(optimizer, *handles([x]))
    ato.zero_grad(optimizer)
    assert entries(atg.grad(x)) == ([[], []], [])


def test_bad_uses_are_refused():
    x = coo([[0, 1]], tensor([1.0, 2.0]), [2])
    codes = atg.quantize_per_tensor(tensor([1.0]), 0.5, 0, "qint8")
    for misuse, message in [
        (lambda: atg.exp(x), "sparse"),
        (lambda: atg.view(x, [1, 2]), "sparse"),
        (lambda: atg.add1(x, 1), "dense"),
        (lambda: at.copy_(tensor([0.0, 0.0]), x), "sparse"),
        (lambda: atg.add(codes, codes), "quantized"),
        (lambda: at.copy_(tensor([0.0]), codes), "quantized"),
    ]:
        with pytest.raises(Failure, match=message):
            misuse()
    at.fill_int64(atg._indices(x), -1)
    with pytest.raises(Failure, match="outside"):
        atg.to_dense(x)


def test_quantized_elements_are_read_and_written_as_reals():
    x = atg.quantize_per_tensor(tensor([[1.0, 2.0], [3.0, 4.0]]), 0.5, 10, "quint8")
    at.fill_double(at.get(x, 0), -1.4)
    at.copy_(at.get(x, 1), tensor([0.6, 500.0]))
    assert atg.int_repr(x).tolist() == [[7, 7], [11, 255]]
    assert at.double_value_at_indexes(at.get(at.get(x, 0), 1), None, 0) == -1.5


def test_printing_names_the_kind():
    codes = atg.quantize_per_tensor(tensor([1.0]), 0.5, 3, "qint8")
    assert at.to_string(codes, 80) == (
        " 1\n[ QuantizedCPUQInt8Type{1}, qscheme: per_tensor_affine, scale: 0.5, zero_point: 3 ]"
    )
    assert at.to_string(coo([[1]], tensor([2.0]), [3]), 80) == (
        "[ SparseCPUFloatType{}\nindices:\n 1\n[ CPULongType{1,1} ]\n"
        "values:\n 2\n[ CPUFloatType{1} ]\nsize:\n[3]\n]"
    )


def test_packed_weights_serve_the_linear_layers():
    x, weight, bias = tensor([[255.0, 0.0]]), [[1, -2], [127, 5]], tensor([0.5, 0.0])
    half = atg.fbgemm_pack_gemm_matrix_fp16(tensor(weight, "float32"))
    assert atg.fbgemm_linear_fp16_weight(x, half, bias).tolist() == [[255.5, 32385]]
    codes, offsets = tensor(weight, "int8"), tensor([-1, 132], "int32")
    packed = atg.fbgemm_pack_quantized_matrix(codes)
    y = atg.fbgemm_linear_int8_weight(x, codes, packed, offsets, 1.0, 0, bias)
    assert y.tolist() == [[255.5, 32385]]
