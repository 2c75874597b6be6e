"""einsum and its relatives against NumPy."""

import numpy as np
import pytest

import treadle.core as mx
from gradient_checks import check_gradients, points
from support import check, sample, to_mx, to_numpy

EQUATIONS = [
    ("ij", [(2, 3)]),
    ("ba", [(2, 3)]),
    ("aB", [(2, 3)]),
    ("", [()]),
    ("ii", [(3, 3)]),
    ("ijiji->ji", [(2, 3, 2, 3, 2)]),
    (" i j , j k -> k i ", [(2, 3), (3, 4)]),
    (",i,->i", [(), (3,), ()]),
    ("bi,bi->b", [(4, 3), (4, 3)]),
    ("bqhd,bkhd->bhqk", [(2, 3, 2, 4), (2, 5, 2, 4)]),
    ("ij,jk->ik", [(2, 1), (3, 4)]),
    ("ii,i->i", [(1, 1), (3,)]),
    ("ij,jk", [(2, 0), (0, 3)]),
    ("ij,jk", [(0, 1), (0, 3)]),
    ("...ij,...jk", [(2, 1, 3, 2), (3, 2, 2)]),
    ("i...j,j...->...i", [(2, 3, 4, 2), (2, 4)]),
    ("i...->i...", [(3,)]),
    ("ab,bc,cd,da", [(2, 3), (3, 4), (4, 2), (2, 2)]),
    ("ia,ib,ic->cba", [(3, 2), (3, 3), (3, 2)]),
]


@pytest.mark.parametrize(("equation", "shapes"), EQUATIONS)
def test_einsum_and_its_gradients(equation, shapes):
    inputs = points(*shapes)
    check(mx.einsum(equation, *to_mx(inputs)), np.einsum(equation, *inputs), 1e-13, mx.float64)
    check_gradients(lambda *operands: mx.einsum(equation, *operands), inputs)


@pytest.mark.parametrize("dtype", [np.float64, np.int32, np.complex64])
def test_random_equations(dtype):
    random = np.random.default_rng(0)
    for _ in range(150):
        lengths = dict(zip("abcdeF", random.integers(1, 4, 6), strict=True))
        terms = [
            "".join(random.choice(list(lengths), random.integers(5)))
            for _ in range(random.integers(1, 6))
        ]
        letters = random.permutation(sorted(set("".join(terms))))
        equation = ",".join(terms) + "->" + "".join(letters[: random.integers(4)])
        inputs = [random.integers(-2, 3, [lengths[c] for c in t]).astype(dtype) for t in terms]
        if dtype == np.complex64:
            inputs = [np.asarray(x * dtype(1 + 1j)) for x in inputs]
        check(mx.einsum(equation, *to_mx(inputs)), np.einsum(equation, *inputs))


@pytest.mark.parametrize(
    "shapes",
    [
        [(5, 4), (4,)],
        [(2, 1, 3, 2, 5, 4), (2, 3, 3, 1, 4, 1)],
        [(3, 5, 4), (2, 1, 4, 1)],
        [(2, 3, 5, 4), (4, 1)],
        [(1, 5, 0), (2, 0, 1)],
        [(2, 1, 5, 1), (3, 1, 4)],
        [(1,), (1,)],
    ],
    ids=str,
)
def test_matmuls_of_one_column_or_of_depth_one(shapes):
    inputs = points(*shapes)
    check(mx.matmul(*to_mx(inputs)), np.matmul(*inputs), 1e-13, mx.float64)
    check_gradients(mx.matmul, inputs)


def test_an_ellipsis_that_the_output_lacks_is_summed():
    x = sample(2, 3, 4)
    check(mx.einsum("...i->i", mx.array(x)), x.sum((0, 1)), 1e-6)


def test_narrow_dtypes_do_not_overflow_on_the_way():
    large, small = mx.full((4,), 300, mx.float16), mx.full((4,), 2**-10, mx.float16)
    check(mx.einsum("i,i,i", large, large, small), 4 * 90000 / 1024, 1e-3, mx.float16)
    check(mx.vecdot(large, large * mx.array([1, -1, 1, -1], mx.int8)), 0, dtype=mx.float16)
    bytes_ = mx.full((4,), 100, mx.int8)
    check(mx.einsum("i,i", bytes_, bytes_), 40000, dtype=mx.int32)
    check(mx.tensordot(bytes_, bytes_, 1), 40000, dtype=mx.int32)
    check(mx.vecdot(bytes_, bytes_), 40000, dtype=mx.int32)


def test_the_plan_avoids_a_product_that_no_memory_holds():
    tall, wide = mx.ones((500_000, 2)), mx.ones((2, 500_000))
    steps, summary = mx.einsum_path("ij,jk,kl->il", tall, wide, tall)
    assert steps == [(1, 2), (0, 1)]
    assert "As planned: 3 nested loops, 4e+06 multiply-adds" in summary
    check(mx.einsum("ij,jk,kl->il", tall, wide, tall)[-1], [1e6, 1e6])
    assert mx.einsum_path("ij->", tall)[0] == [(0,)]


def test_many_operands():
    check(mx.einsum(",".join("i" * 301), *[mx.array([1.0, -1.0, 1.0])] * 301), 1)


def test_einsum_under_vmap_and_shapeless_compile():
    a, b = points((3, 2, 4), (4, 5))
    batched = mx.vmap(lambda v: mx.einsum("ij,jk->ki", v, to_mx(b)))
    check(batched(to_mx(a)), np.einsum("nij,jk->nki", a, b), 1e-13)
    for equation in ["bij,jk->bik", "bii,ik->bk", "bij,jk->"]:
        compiled = mx.compile(lambda x, y, e=equation: mx.einsum(e, x, y), shapeless=True)
        for side in [2, 3]:
            x, y = points((side + 1, side, side), (side, 4))
            check(compiled(to_mx(x), to_mx(y)), np.einsum(equation, x, y), 1e-13)


@pytest.mark.parametrize(
    ("equation", "shapes", "message"),
    [
        ("", [], "from 1 to 1024 operands"),
        ("i,j", [(2,)], "names 2 operands, got 1"),
        ("ij", [(2,)], r"2 subscripts, but its shape is \(2,?\)"),
        ("i", [(2, 2)], "1 subscripts"),
        ("i1", [(2, 2)], "position 1"),
        ("é", [(2,)], "position 0"),
        ("i..", [(2,)], "position 1"),
        ("i-i", [(2,)], "position 1"),
        ("i->i->i", [(2,)], "position 4"),
        ("i->i,i", [(2,)], "position 4"),
        ("...i...", [(2,)], "only one ellipsis"),
        ("i->ii", [(2,)], "must not repeat"),
        ("i->j", [(2,)], "'j' occurs in no input"),
        ("ii", [(1, 3)], "equally long"),
        ("i,i", [(2,), (3,)], "'i' has length 3 in operand 1"),
        ("...,...", [(2,), (3,)], "has length 3"),
    ],
)
def test_bad_equations(equation, shapes, message):
    for function in [mx.einsum, mx.einsum_path]:
        with pytest.raises(ValueError, match=message):
            function(equation, *[mx.ones(shape) for shape in shapes])


def test_operands_must_be_arrays():
    with pytest.raises(TypeError, match="got list"):
        mx.einsum("i", [1, 2])


@pytest.mark.parametrize("axes", [0, 1, [[0, -1], [2, 0]], ([], []), (1, 1)])
def test_tensordot(axes):
    inputs = points((2, 3, 4), (4, 3, 2))
    check(mx.tensordot(*to_mx(inputs), axes), np.tensordot(*inputs, axes), 1e-13)
    check_gradients(lambda a, b: mx.tensordot(a, b, axes), inputs)


@pytest.mark.parametrize(
    "shapes", [((), ()), ((2,), (3,)), ((2, 1, 3), (2, 2)), ((), (2, 2)), ((1,) * 30, (2, 2))]
)
def test_kron(shapes):
    inputs = points(*shapes)
    check(mx.kron(*to_mx(inputs)), np.kron(*inputs), 1e-15)
    check_gradients(mx.kron, inputs)


def test_vecdot_conjugates_and_broadcasts():
    a, b = sample(3, 1) + 1j * sample(3, 1, seed=1), sample(3, 4) * (1 + 2j)
    x, y = mx.array(a), mx.array(b)
    check(mx.vecdot(x, y, axis=0), (a.conj() * b).sum(0), 1e-5)
    check(mx.vecdot(y, y[0]), to_numpy(y).conj() @ b[0], 1e-5)


@pytest.mark.parametrize(
    ("action", "message"),
    [
        (lambda x: mx.tensordot(x, x, 3), "number of axes.*got 3"),
        (lambda x: mx.tensordot(x, x, -1), "number of axes.*got -1"),
        (lambda x: mx.tensordot(x, x, 1), "paired axes must be equally long"),
        (lambda x: mx.tensordot(x, x, [[0], [0, 1]]), "in pairs"),
        (lambda x: mx.tensordot(x, x, [[0, 0], [0, 0]]), r"\[tensordot\]"),
        (lambda x: mx.tensordot(x, x, [[0]]), "one list of axes for each input"),
        (lambda x: mx.vecdot(x, x[:, :1]), "equally long"),
        (lambda x: mx.vecdot(x, x[0, 0]), r"\[vecdot\]"),
        (lambda x: mx.kron(x, x[:0]), "must not be empty"),
    ],
)
def test_refusals(action, message):
    with pytest.raises(ValueError, match=message):
        action(mx.ones((2, 3)))
