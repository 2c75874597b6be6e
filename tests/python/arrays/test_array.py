"""The array type: making one, reading it out, and Python's protocols."""

import array
import copy
import gc
import itertools
import operator
import pickle
import weakref

import numpy as np
import pytest

import treadle.core as mx
from support import DTYPES, NUMPY_DTYPES, check, sample, to_mx, to_numpy

VIEWS = {
    "whole": lambda x: x,
    "transposed": lambda x: x.T,
    "reversed": lambda x: x[::-1, :, ::-2],
    "sliced": lambda x: x[1, 1:],
    "one element": lambda x: x[1, 2, 3, ...],
    "empty": lambda x: x[:, :0],
}


def numbers(name):
    return (np.arange(24) % 7).reshape(2, 3, 4).astype(getattr(np, name))


class TestConstruction:
    @pytest.mark.parametrize(
        ("value", "dtype"),
        [
            (True, mx.bool_),
            (-3, mx.int32),
            (2**31, mx.int64),
            (2**64 - 1, mx.uint64),
            (1.5, mx.float32),
            (1 - 2j, mx.complex64),
            ([], mx.float32),
            ([[], []], mx.float32),
            ([True, 2], mx.int32),
            ([1, -(2**40)], mx.int64),
            (((1, 2), [3, 4.5]), mx.float32),
            ([1, 2j], mx.complex64),
            (np.int16(4), mx.int16),
            (np.float16(0.5), mx.float16),
        ],
        ids=str,
    )
    def test_infers_the_dtype(self, value, dtype):
        check(mx.array(value), value, dtype=dtype)

    @pytest.mark.parametrize("name", DTYPES)
    def test_takes_a_dtype(self, name):
        dtype = getattr(mx, name)
        for source in ([[0, 1]], [[0.0, True]], np.array([[0, 1]]), mx.array([[0, 1]])):
            check(mx.array(source, dtype), [[0, 1]], dtype=dtype)

    def test_loses_no_digits_on_the_way(self):
        assert mx.array([0.1], mx.float64).tolist() == [0.1]
        assert mx.array(np.array(0.1), mx.float64).item() == 0.1
        assert mx.array([2**63 - 1, -(2**63)]).tolist() == [2**63 - 1, -(2**63)]
        assert mx.array([2**64 - 1, 1], mx.uint64).tolist() == [2**64 - 1, 1]

    def test_stacks_arrays_in_lists(self):
        row = mx.array([1, 2], mx.float16)
        check(mx.array([row, row * 2]), [[1, 2], [2, 4]], dtype=mx.float16)
        check(mx.array([[row[0], 5.0], row]), [[1, 5], [1, 2]])

    @pytest.mark.parametrize("name", NUMPY_DTYPES)
    def test_reads_numpy_in_every_layout(self, name):
        for view in VIEWS.values():
            source = view(numbers(name))
            check(to_mx(source), source, dtype=getattr(mx, name))
        repeated = np.broadcast_to(numbers(name)[0, 0], (3, 4))
        check(to_mx(repeated), repeated)

    def test_narrows_numpy_doubles(self):
        check(mx.array(np.array([0.5])), [0.5], dtype=mx.float32)
        check(mx.array(np.array([0.5j])), [0.5j], dtype=mx.complex64)

    def test_reads_misaligned_memory(self):
        records = np.array([(1, 2.5), (3, 4.5)], dtype="u1,f4")
        check(mx.array(records["f1"]), [2.5, 4.5])

    @pytest.mark.parametrize("code", [">i2", ">u8", ">f4", ">f8", ">c8", ">c16", "<c16"])
    def test_reads_either_byte_order_in_every_layout(self, code):
        source = (numbers("int8") * (1 + 2j if "c" in code else 1)).astype(code)
        for view in VIEWS.values():
            check(mx.array(view(source)), view(source))

    def test_reads_buffers(self):
        check(mx.array(array.array("h", [1, -2])), [1, -2], dtype=mx.int16)
        check(mx.array(memoryview(b"\x01\x02\xff")[::2]), [1, 255], dtype=mx.uint8)

    def test_copies_its_source(self):
        source = np.ones(3, np.float32)
        first = mx.array(source)
        second = mx.array(first)
        source[0] = 7
        second[1] = 8
        check(first, [1, 1, 1])

    @pytest.mark.parametrize(
        "value",
        [[[1, 2], [3]], [1, [2]], [[], [1]], ["a"], None, {1: 2}, 2**64, np.array(["a"])],
        ids=repr,
    )
    def test_refuses_what_is_no_array(self, value):
        with pytest.raises((TypeError, ValueError), match=r"(?m)^\[array\]"):
            mx.array(value)

    @pytest.mark.parametrize(
        "value", [[[1, 2], [3]], [1, [2]], [[1], 2], [mx.ones(1), 1.0], [1.0, mx.ones(1)]], ids=repr
    )
    def test_says_when_lengths_are_not_uniform(self, value):
        with pytest.raises(ValueError, match="non-uniform length") as caught:
            mx.array(value)
        assert "at depth 1" in caught.value.__notes__[0]

    def test_asks_an_object_for_its_array(self):
        check(mx.array(mx.ArrayLike([1, 2]), mx.float16), [1, 2], dtype=mx.float16)
        check(mx.ones(2) + mx.ArrayLike(mx.arange(2)), [1, 2])

    def test_refuses_endless_nesting(self):
        loop = []
        loop.append(loop)
        deep = 0
        for _ in range(1000):
            deep = [deep]
        for value in (loop, deep):
            with pytest.raises(ValueError, match=r"^\[array\]"):
                mx.array(value)


class TestExport:
    @pytest.mark.parametrize("name", NUMPY_DTYPES)
    @pytest.mark.parametrize("export", [np.array, np.asarray])
    def test_to_numpy_in_every_layout(self, name, export):
        for view in VIEWS.values():
            exported = export(view(to_mx(numbers(name))))
            np.testing.assert_array_equal(exported, view(numbers(name)), strict=True)

    @pytest.mark.parametrize("name", NUMPY_DTYPES)
    def test_to_python_in_every_layout(self, name):
        for view in VIEWS.values():
            assert repr(view(to_mx(numbers(name))).tolist()) == repr(view(numbers(name)).tolist())
        assert repr(to_mx(numbers(name))[:1, 0, 1].item()) == repr(numbers(name)[0, 0, 1].item())

    def test_bfloat16_reads_as_float(self):
        x = mx.array([1.5, -3], mx.bfloat16)
        assert (x.tolist(), x[0].item()) == ([1.5, -3.0], 1.5)

    def test_a_buffer_describes_a_view(self):
        buffer = memoryview(mx.arange(6).reshape(2, 3).T)
        assert (buffer.shape, buffer.itemsize) == ((3, 2), 4)
        assert buffer.tolist() == [[0, 3], [1, 4], [2, 5]]
        assert bytes(mx.array([1, 2, 3], mx.uint8)[::-1]) == b"\x03\x02\x01"

    @pytest.mark.parametrize("export", [np.asarray, memoryview])
    def test_an_export_outlives_its_array(self, export):
        x = mx.arange(5000) * 2
        exported = export(x)
        x += 1
        mx.eval(x)
        del x
        gc.collect()
        mx.eval([mx.arange(5000) * -1 for _ in range(4)])
        assert exported.tolist() == list(range(0, 10_000, 2))

    def test_converts_to_numbers(self):
        assert (int(mx.array(-2.7)), float(mx.array(3)), complex(mx.array(1j))) == (-2, 3.0, 1j)
        assert [bool(mx.array(value)) for value in (0, [2], mx.nan)] == [False, True, True]
        assert "abc"[mx.array(1)] == "b"
        assert f"{mx.array(0.125):.2e} {mx.array(7):>3}" == "1.25e-01   7"

    @pytest.mark.parametrize("convert", [int, float, bool, mx.array.item])
    def test_only_one_element_is_a_number(self, convert):
        with pytest.raises(ValueError, match=r"\(2,\)|size 2|2 elements"):
            convert(mx.array([1, 2]))


class TestAttributes:
    def test_describe_the_array(self):
        x = mx.zeros((2, 3, 5), mx.bfloat16)
        assert (x.shape, x.ndim, x.size, x.itemsize, x.nbytes, len(x)) == (
            (2, 3, 5),
            3,
            30,
            2,
            60,
            2,
        )
        assert (x.T.shape, x.mT.shape) == ((5, 3, 2), (2, 5, 3))

    def test_lengths_may_pass_32_bits(self):
        x = mx.broadcast_to(mx.array(1, mx.uint8), (2**17, 2**17))
        assert (x.size, x.reshape(-1).shape, x[-1, -1].item()) == (2**34, (2**34,), 1)

    def test_iterates_over_the_first_axis(self):
        assert [row.tolist() for row in mx.arange(4).reshape(2, 2)] == [[0, 1], [2, 3]]
        assert list(mx.zeros((0, 2))) == []
        for protocol in (len, list):
            with pytest.raises((TypeError, IndexError)):
                protocol(mx.array(1))

    def test_the_type_has_the_name_that_other_libraries_look_for(self):
        assert repr(mx.array) == "<class 'mlx.core.array'>"

    def test_weak_references_end_with_the_array(self):
        x = mx.ones(2)
        reference = weakref.ref(x)
        assert reference() is x
        del x
        assert reference() is None

    @pytest.mark.parametrize(
        ("x", "text"),
        [
            (mx.array(1), "array(1, dtype=int32)"),
            (mx.array([1.5, 2]), "array([1.5, 2], dtype=float32)"),
            (mx.array([True, False]), "array([True, False], dtype=bool)"),
            (
                mx.array([[1, 3], [2, 4]], mx.uint8).T,
                "array([[1, 2],\n       [3, 4]], dtype=uint8)",
            ),
            (mx.arange(2000), "array([0, 1, 2, ..., 1997, 1998, 1999], dtype=int32)"),
            (mx.zeros((0, 3)), "array([], dtype=float32)"),
            (mx.zeros((2, 0)), "array([[],\n       []], dtype=float32)"),
            (mx.array([1 + 2j]), "array([1+2j], dtype=complex64)"),
            (mx.array([mx.nan, -mx.inf], mx.bfloat16), "array([nan, -inf], dtype=bfloat16)"),
        ],
    )
    def test_repr(self, x, text):
        assert repr(x) == str(x) == text

    def test_print_options_last_for_their_block(self):
        x = mx.array([1 / 3, -mx.nan, 2], mx.float64)
        with mx.printoptions(precision=2):
            assert repr(x) == "array([0.33, nan, 2.00], dtype=float64)"
            assert repr(mx.array(1 - 2j)) == "array(1.00-2.00j, dtype=complex64)"
            assert repr(mx.array(3)) == "array(3, dtype=int32)"
            mx.set_printoptions(9)
            assert mx.get_printoptions().precision == 9
            assert repr(x[0]) == "array(0.333333333, dtype=float64)"
            with pytest.raises(ValueError, match=r"^\[set_printoptions\]"):
                mx.set_printoptions(10**9)
        assert repr(x) == "array([0.333333, nan, 2], dtype=float64)"


class TestCopies:
    @pytest.mark.parametrize("name", DTYPES)
    @pytest.mark.parametrize(
        "clone", [copy.copy, copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))]
    )
    def test_equal_the_original_in_every_layout(self, name, clone):
        for view in VIEWS.values():
            x = view(mx.array(numbers("int32"), getattr(mx, name)))
            check(clone(x), to_numpy(x), dtype=x.dtype)
        assert clone(x.dtype) == x.dtype

    @pytest.mark.parametrize("protocol", range(pickle.HIGHEST_PROTOCOL + 1))
    def test_every_pickle_protocol(self, protocol):
        check(pickle.loads(pickle.dumps(mx.arange(3), protocol)), [0, 1, 2])

    def test_the_state_that_mlx_pickles(self):
        x = mx.array.__new__(mx.array)
        x.__setstate__((np.array([0x3F80, 0xC000], np.uint16), 12))
        check(x, [1, -2], dtype=mx.bfloat16)
        with pytest.raises(ValueError, match=r"^\[array\].*pickle"):
            mx.array.__new__(mx.array).__setstate__(("float128", (1,), bytes(16)))

    @pytest.mark.parametrize(
        "clone", [copy.copy, copy.deepcopy, VIEWS["transposed"], mx.array, mx.stop_gradient]
    )
    def test_are_independent(self, clone):
        x = mx.array([1, 2])
        other = clone(x)
        x[0] = 5
        other += 10
        check(x, [5, 2])
        check(other, [11, 12])


ARITHMETIC = ["add", "sub", "mul", "truediv", "floordiv", "mod", "pow"]
BITWISE = ["and_", "or_", "xor", "lshift", "rshift"]
COMPARISONS = ["eq", "ne", "lt", "le", "gt", "ge"]


class TestOperators:
    @pytest.mark.parametrize("name", ARITHMETIC + BITWISE + COMPARISONS)
    def test_match_numpy_with_arrays_and_numbers(self, name):
        apply = getattr(operator, name)
        a, b = np.array([[-7], [3], [12]], np.int32), np.array([1, 2, 3], np.int32)
        check(apply(mx.array(a), mx.array(b)), apply(a, b), 1e-6)
        check(apply(mx.array(a), b), apply(a, b), 1e-6)
        check(apply(mx.array(a), 3), apply(a, 3), 1e-6)
        check(apply(5, mx.array(b)), apply(5, b), 1e-6)

    def test_unary_and_matmul(self):
        a = np.array([[-1, 2], [3, -4]], np.int32)
        for apply in (operator.neg, operator.pos, operator.abs, operator.invert):
            check(apply(mx.array(a)), apply(a))
        check(~mx.array([True, False]), [False, True])
        x = sample(2, 2)
        check(mx.array(x) @ mx.array(x), x @ x, 1e-6)

    @pytest.mark.parametrize("name", [*ARITHMETIC, *BITWISE, "matmul"])
    def test_in_place_keep_the_object(self, name):
        dtype = mx.int32 if name in BITWISE else mx.float32
        x, y = mx.array([[9, 4], [7, 2]], dtype), mx.array([[1, 2], [3, 1]], dtype)
        earlier = x + 0
        expected = getattr(operator, name)(x, y)
        assert getattr(operator, "i" + name.rstrip("_"))(x, y) is x
        check(x, expected)
        check(earlier, [[9, 4], [7, 2]])

    def test_other_objects_are_unequal_and_get_their_turn(self):
        class Reflecting:
            def __radd__(self, other):
                return "reflected"

        x = mx.array([1])
        assert (operator.eq(x, None), operator.ne(x, "text")) == (False, True)
        assert x + Reflecting() == "reflected"
        for other in ("text", [1], (1,)):
            with pytest.raises(ValueError, match=r"^\[mul\]"):
                x[0] * other

    def test_dividing_at_an_index_loses_no_digits(self):
        assert mx.array([2**60 + 1, 10]).at[1].divide(2.5).tolist() == [2**60 + 1, 4]
        assert mx.ones(1, mx.float64).at[0].divide(0.3).item() == 1 / 0.3


def promoted(a, b):
    """NumPy's rule, but a float keeps its width beside an integer, and only float64 gives one."""
    if "complex64" in (a, b):
        return "complex64"
    floats = {name for name in (a, b) if "float" in name}
    if len(floats) == 1:
        return floats.pop()
    if floats:
        return "float64" if "float64" in floats else "float32"
    name = np.promote_types(getattr(np, a), getattr(np, b)).name
    return {"float64": "float32", "bool": "bool_"}.get(name, name)


class TestDtypes:
    def test_every_pair_promotes(self):
        for a, b in itertools.product(DTYPES, repeat=2):
            product = mx.ones(2, getattr(mx, a)) * mx.ones((), getattr(mx, b))
            check(product, [1, 1], dtype=getattr(mx, promoted(a, b)))

    @pytest.mark.parametrize("name", DTYPES)
    def test_a_number_changes_only_the_kind(self, name):
        x = mx.ones(2, getattr(mx, name))
        assert (x * True).dtype == x.dtype
        assert (2 * x).dtype == (mx.int32 if name == "bool_" else x.dtype)
        assert (x * 0.5).dtype == (x.dtype if mx.issubdtype(x.dtype, mx.inexact) else mx.float32)
        assert (x * 1j).dtype == mx.complex64

    def test_a_number_keeps_its_digits(self):
        assert (mx.zeros((), mx.float64) + 0.1).item() == 0.1
        assert (mx.zeros((), mx.uint64) + (2**64 - 1)).item() == 2**64 - 1
        assert (mx.ones((), mx.int64) * (2**53 + 1)).item() == 2**53 + 1

    @pytest.mark.parametrize("name", NUMPY_DTYPES)
    def test_kinds_and_limits_match_numpy(self, name):
        ours, theirs = getattr(mx, name), getattr(np, name)
        assert (ours.size, str(ours)) == (np.dtype(theirs).itemsize, f"mlx.core.{name.rstrip('_')}")
        kinds = "number integer signedinteger unsignedinteger inexact floating complexfloating"
        for kind in ["generic", *kinds.split()]:
            assert mx.issubdtype(ours, getattr(mx, kind)) == np.issubdtype(
                theirs, getattr(np, kind)
            )
        if "int" in name:
            assert (mx.iinfo(ours).min, mx.iinfo(ours).max) == (
                np.iinfo(theirs).min,
                np.iinfo(theirs).max,
            )
        elif name != "bool_":
            for field in ("min", "max", "eps"):
                assert getattr(mx.finfo(ours), field) == float(getattr(np.finfo(theirs), field))

    def test_limits_of_bfloat16(self):
        limits = mx.finfo(mx.bfloat16)
        assert (limits.eps, limits.max) == (2**-7, (2 - 2**-7) * 2**127)

    def test_dtypes_are_keys(self):
        names = {getattr(mx, name): name for name in DTYPES}
        assert len(names) == 14
        assert names[mx.zeros(1).dtype] == "float32"


class TestArrayApi:
    def test_the_namespace_is_the_module(self):
        for version in (None, "2021.12", mx.__array_api_version__):
            assert mx.ones(1).__array_namespace__(api_version=version) is mx
        with pytest.raises(ValueError, match="1999.12"):
            mx.ones(1).__array_namespace__(api_version="1999.12")

    @pytest.mark.parametrize("name", NUMPY_DTYPES)
    def test_kinds_match_numpy(self, name):
        kinds = (
            "bool,signed integer,unsigned integer,integral,real floating,complex floating,numeric"
        )
        for kind in [*kinds.split(","), ("bool", "integral")]:
            assert mx.isdtype(getattr(mx, name), kind) == np.isdtype(getattr(np, name), kind)
        assert mx.isdtype(getattr(mx, name), (mx.int8,)) == (name == "int8")
        with pytest.raises(ValueError, match=r"^\[isdtype\].*'real'"):
            mx.isdtype(getattr(mx, name), ("numeric", "real"))

    def test_a_cast_is_possible_where_promotion_makes_it(self):
        for a, b in itertools.product(DTYPES, repeat=2):
            assert mx.can_cast(mx.ones(1, getattr(mx, a)), getattr(mx, b)) == (promoted(a, b) == b)

    def test_the_info_is_true(self):
        info = mx.__array_namespace_info__()
        assert mx.ones((1,) * info.capabilities()["max dimensions"]).item() == 1
        assert info.default_device() in info.devices()
        assert info.default_dtypes()["integral"] == mx.array(1).dtype
        assert info.dtypes(kind="real floating") == {"float32": mx.float32, "float64": mx.float64}
        assert info.dtypes().keys() == np.__array_namespace_info__().dtypes().keys() - {
            "complex128"
        }
