"""The functions that are not operators: tensors' basics, storage, errors, printing and ivalues."""

import ctypes as ct
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch_table
from torch_client import (
    DTYPES,
    LIBRARY,
    Failure,
    Handle,
    at,
    atc,
    atg,
    ati,
    call,
    handles,
    integers,
    library,
    raw,
    tensor,
)


def counting(*shape):
    return tensor(np.arange(np.prod(shape), dtype="float32").reshape(shape))


def ints(*items):
    return integers(items, ct.c_int)


def test_the_library_exports_the_table_and_nothing_else():
    listing = subprocess.check_output(["nm", "-D", "--defined-only", LIBRARY], text=True)
    exported = {line.split()[-1] for line in listing.splitlines()}
    assert exported == {prototype.symbol for prototype in torch_table.prototypes()}
    assert len(exported) == 1478 + 1  # With `treadle_torch_last_error`.


def test_each_written_runtime_function_is_called_by_a_test():
    text = "".join(path.read_text() for path in Path(__file__).parent.glob("*.py"))
    for entry in torch_table.entries():
        if isinstance(entry, torch_table.Prototype):
            assert re.search(rf"\b{entry.symbol.replace('_', '[._]', 1)}\b", text), entry.symbol


def test_a_failure_gives_a_message_and_empty_results():
    results = (ct.c_void_p * 1)(1)
    raw("atg_exp")(results, None)
    assert results[0] is None
    assert library.treadle_torch_last_error() == b"atg_exp: self is NULL"
    assert raw("at_dim")(at.new_tensor()) == -1
    assert library.treadle_torch_last_error() == b"at_dim: the tensor is undefined"
    assert raw("at_dim")(tensor([1])) == 1
    assert library.treadle_torch_last_error() is None


@pytest.mark.parametrize(
    ("action", "message"),
    [
        (lambda x: at.tensor_of_data(b"1234", *integers([1]), 2, 6), "has 4 bytes, got 2"),
        (lambda x: at.tensor_of_data(None, *integers([1]), 4, 6), "data is NULL"),
        (lambda x: at.copy_data(x, ct.create_string_buffer(28), 7, 4), "7 of the tensor's 6"),
        (lambda x: at.double_value_at_indexes(x, *ints(0)), "one element"),
        (lambda x: at.double_value_at_indexes(x, *ints(0, 0, 0)), "too many"),
        (lambda x: at.get(x, 2), "out of range"),
        (lambda x: at.copy_(x, counting(2, 2, 3)), "cannot be written"),
        (lambda x: atg.zeros([2], 16, -1), "no dtype with the number 16"),
        (lambda x: atg.zeros([2], "complex128", -1), "only complex type"),
        (lambda x: atg.zeros([2**40, 2**40], "float32", -1), "too large"),
        (lambda x: atg.to(x, 99), "(?i)no gpu"),
        (lambda x: atg.as_strided(x, [2], [-1], 1), "must not be negative"),
        (lambda x: atg.add_1(atg.expand(x, [2, 2, 3], False), 1), "lie in one place"),
        (lambda x: atg.add_(x, counting(2, 2, 3)), "does not fit"),
        (lambda x: atg.add(x, at.new_tensor()), "undefined"),
    ],
)
def test_bad_input_is_named_and_changes_nothing(action, message):
    x = counting(2, 3)
    with pytest.raises(Failure, match=message):
        action(x)
    assert x.tolist() == [[0, 1, 2], [3, 4, 5]]


def test_vectors_and_elements():
    x = at.float_vec(*integers([1.5, 2.5], ct.c_double), DTYPES.index("float16"))
    n = at.int_vec(*integers([2**60 + 1, 3]), DTYPES.index("int64"))
    assert (x.dtype, at.device(x), at.double_value_at_indexes(x, *ints(-1))) == ("float16", -1, 2.5)
    assert at.int64_value_at_indexes(n, *ints(0)) == 2**60 + 1
    m = counting(2, 3)
    at.set_double_value_at_indexes(m, *ints(0, 1), 0.5)
    at.set_int64_value_at_indexes(m, *ints(1), 7)
    assert m.tolist() == [[0, 0.5, 2], [7, 7, 7]]


def test_writes_through_any_strides_match_numpy():
    random = np.random.RandomState(0)
    for _ in range(300):
        memory = np.arange(60, dtype="float32")
        sizes, strides = random.randint(1, 4, 3), random.randint(1, 9, 3)
        offset = int(random.randint(10))
        window = np.lib.stride_tricks.as_strided(memory[offset:], sizes, 4 * strides)
        if len(np.unique(window)) < window.size:
            continue
        x = counting(3, 4, 5)
        view = atg.as_strided(x, sizes.tolist(), strides.tolist(), offset)
        assert view.tolist() == window.tolist()
        atg.neg_(view)
        window *= -1
        assert x.numpy().flatten().tolist() == memory.tolist()


def test_a_clone_and_its_source_part_at_a_write():
    x = counting(3)
    y = atg.clone(x)
    atg.add_1(x, 1)
    at.fill_int64(at.get(y, 0), 9)
    assert (x.tolist(), y.tolist()) == ([1, 2, 3], [9, 1, 2])


def test_a_copy_may_overlap_its_source():
    x = counting(4)
    at.copy_(atg.narrow(x, 0, 1, 3), atg.narrow(x, 0, 0, 3))
    assert x.tolist() == [0, 0, 1, 2]


def test_a_destination_keeps_its_strides_and_dtype():
    base = atg.zeros([2, 3], "float64", -1)
    atg.add_out(atg.t(base), counting(3, 2), counting(3, 2))
    assert base.tolist() == [[0, 4, 8], [2, 6, 10]] and base.dtype == "float64"


def test_views_follow_a_storage_that_grows_but_not_one_that_is_replaced():
    x = counting(2)
    view = atg.alias(x)
    atg.add_1(atg.resize_(x, [4]), 1)
    assert view.tolist() == [1, 2]
    atg.zero_(atg.set_1(x, counting(3)))
    assert view.tolist() == [1, 2]


def test_an_elementwise_result_has_the_strides_of_its_input():
    y = atg.neg(atg.t(counting(2, 3)))
    assert atg.view(atg.t(y), [6]).tolist() == [0, -1, -2, -3, -4, -5]


def test_the_parts_of_complex_numbers_can_be_written():
    z = tensor([1 + 2j, 3 + 4j], "complex64")
    atg.neg_(atg.imag(z))
    assert z.tolist() == [1 - 2j, 3 - 4j]


def test_writes_reach_a_shared_file(tmp_path):
    path = tmp_path / "raw"
    x = atg.from_file(str(path), True, 3, "int16", -1)
    at.fill_int64(at.get(x, 1), 5)
    assert np.fromfile(path, "int16").tolist() == [0, 5, 0]
    with pytest.raises(Failure, match="has 6 bytes, but 8"):
        atg.from_file(str(path), False, 4, "int16", -1)


def test_settings():
    threads = at.get_num_threads()
    at.set_num_threads(threads + 1)
    assert at.get_num_threads() == threads + 1
    at.set_num_threads(threads)
    atc.set_benchmark_cudnn(True)
    assert atc.cuda_is_available() == (atc.cuda_device_count() > 0)
    assert not atc.cudnn_is_available()


# As PyTorch 1.7.1 prints them, with lines of 30.
@pytest.mark.parametrize(
    ("values", "text"),
    [
        (2.5, "2.5\n[ CPUFloatType{} ]"),
        ([], "[ CPUFloatType{0} ]"),
        ([1, -20], "  1\n-20\n[ CPULongType{2} ]"),
        ([[0.5, 1], [2, 3]], " 0.5000  1.0000\n 2.0000  3.0000\n[ CPUFloatType{2,2} ]"),
        ([0.001, 0.002], "0.001 *\n 1.0000\n 2.0000\n[ CPUFloatType{2} ]"),
        ([1e-5, 10], " 1.0000e-05\n 1.0000e+01\n[ CPUFloatType{2} ]"),
        ([[[1]], [[2]]], "(1,.,.) = \n  1\n\n(2,.,.) = \n  2\n[ CPULongType{2,1,1} ]"),
    ],
)
def test_printing(values, text):
    assert at.to_string(tensor(values), 30) == text


def test_print_ends_its_line(capfd):
    at.print(tensor([True]))
    assert capfd.readouterr().out == " 1\n[ CPUBoolType{1} ]\n"


def test_ivalues_keep_their_kinds_and_references():
    x = tensor([1.0])
    items = [ati.none(), ati.tensor(x), ati.double(0.5), ati.int(3), ati.bool(7), ati.string("é")]
    whole = ati.tuple(*handles(items))
    del items
    assert (ati.tag(whole), ati.tuple_length(whole)) == (5, 6)
    pointers = (ct.c_void_p * 6)()
    ati.to_tuple(whole, pointers, 6)
    items = [Handle(pointer, "ivalue") for pointer in pointers]
    assert [ati.tag(item) for item in items] == [0, 1, 2, 3, 4, 9]
    at.fill_double(x, 2)
    assert ati.to_tensor(items[1]).tolist() == [2]
    readers = [ati.to_double, ati.to_int, ati.to_bool, ati.to_string]
    assert [read(item) for read, item in zip(readers, items[2:])] == [0.5, 3, 1, "é"]
    with pytest.raises(Failure, match="expected float, got int"):
        ati.to_double(items[3])
    with pytest.raises(Failure, match="has 6 items, not 5"):
        call("ati_to_tuple", whole, pointers, 5)


@pytest.mark.parametrize("write", ["atg.add_1(x, 1)", "atg.fill_(atg.select(x, 0, 1), 5)"])
def test_an_in_place_op_that_runs_out_of_memory_leaves_its_tensor(write):
    program = f"""
import resource
from torch_client import Failure, atg, tensor
import numpy as np

x = tensor(np.ones((2, 10_000_000), "float32"))
kept = atg.clone(x)  # It shares the memory, so a write needs more.
assert atg.sum(kept, "float32").tolist() == 2e7
used = int(open("/proc/self/status").read().split("VmData:")[1].split()[0]) << 10
old = resource.getrlimit(resource.RLIMIT_DATA)
resource.setrlimit(resource.RLIMIT_DATA, (used + (16 << 20), old[1]))
try:
    {write}
except Failure:
    print("refused")
resource.setrlimit(resource.RLIMIT_DATA, old)
print(atg.sum(x, "float32").tolist())
"""
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)}
    printed = subprocess.check_output([sys.executable, "-c", program], env=environment, text=True)
    assert printed.split() == ["refused", "20000000.0"]
