"""Compares each `atg_` function with PyTorch, on every case that fits it.

Under PyTorch 1.7.1, TREADLE_RECORD=1 rewrites recorded/FAMILY.json for the functions that run.
"""

import ctypes
import os

import pytest
from torch_client import Failure, call
from torch_outcomes import compare, destination_dtypes, observe
from torch_recordings import CASES, REFUSED, WORKING, cases_for, label, record, recordings
from torch_sides import Ours, Reference


def check_expectation(case, row, expected):
    if case.must_fail and "error" not in expected:
        raise AssertionError("PyTorch does not refuse it")
    # A result may not fit in place, and then both sides must refuse it.
    if not case.must_fail and "error" in expected and row.form != "in_place":
        raise AssertionError(f"PyTorch refuses it: {expected['error']}")


@pytest.fixture(scope="module")
def reference():
    return Reference(pytest.importorskip("torch"))


@pytest.mark.parametrize("row", WORKING, ids=label)
def test_function_agrees_with_pytorch(row, reference):
    faults, to_record, compared = [], {}, 0
    for case in cases_for(row):
        key = f"{row.symbol} {case}"
        out_dtypes = destination_dtypes(Ours(), case, row)
        if case.is_recorded and not reference.is_exact:
            expected = recordings(row.family).get(key)
            assert expected, f"{key} is not recorded; run under PyTorch 1.7.1 with TREADLE_RECORD=1"
        else:
            expected = observe(reference, case, row, out_dtypes)
        if case.is_recorded:
            to_record[key] = expected
        try:
            check_expectation(case, row, expected)
            compare(observe(Ours(), case, row, out_dtypes, expected), expected, case.tolerance)
        except (AssertionError, Failure) as error:
            faults.append(f"{case}: {error}")
        compared += "error" not in expected
    if reference.is_exact and os.environ.get("TREADLE_RECORD"):
        record(row.family, row, to_record)
    if faults:
        pytest.fail("\n".join(faults), pytrace=False)
    assert compared, "PyTorch refuses every case, so that no result was compared"


def test_each_written_function_has_a_case():
    assert [row.symbol for row in WORKING if all(c.must_fail for c in cases_for(row))] == []


def test_each_case_serves_a_function():
    served = {id(case) for row in WORKING for case in cases_for(row)}
    assert [str(case) for case in CASES if id(case) not in served] == []


@pytest.mark.parametrize("row", REFUSED, ids=label)
def test_function_without_a_cpu_form_says_why(row):
    results = [] if row.returns_list else [(ctypes.c_void_p * len(row.results))()]
    zeros = [0 for p in row.outs + row.inputs for _ in p.c_parameters()]
    with pytest.raises(Failure) as raised:
        call(row.symbol, *results, *zeros)
    assert str(raised.value) == f"{row.symbol}: {row.refusal}"
