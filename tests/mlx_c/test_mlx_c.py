"""libmlxc, called as a foreign language would call it."""

import contextlib
import ctypes as ct
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import generate
import numpy as np
import pytest

import mlxc_closures
import mlxc_objects
import mlxc_ops
from mlxc_client import LIBRARIES, TABLES, Client, Handle
from mpi_jobs import assert_checks_pass

CHECKS = {
    name.removeprefix("check_"): check
    for module in (mlxc_objects, mlxc_closures)
    for name, check in vars(module).items()
    if name.startswith("check_")
}


@pytest.fixture
def c():
    with contextlib.closing(Client()) as client:
        yield client


def run_ops(c, family):
    for name, arguments, expected in family():
        try:
            c.same(c.call(f"mlx_{name}", *arguments), expected)
        except AssertionError as error:
            raise AssertionError(f"mlx_{name}: {error}") from error


@pytest.mark.parametrize("family", mlxc_ops.FAMILIES)
def test_ops(c, family):
    run_ops(c, family)


@pytest.mark.parametrize("name", CHECKS)
def test_objects(c, name, tmp_path):
    CHECKS[name](c, tmp_path)


def test_those_tests_call_every_function(tmp_path):
    with contextlib.closing(Client()) as c:
        for family in mlxc_ops.FAMILIES:
            run_ops(c, family)
        for check in CHECKS.values():
            check(c, tmp_path)
    assert set(TABLES["0.7"]) - c.called == set()


def test_two_ranks_exchange_arrays():
    table_reader = str(Path(generate.__file__).parent)
    assert_checks_pass("openmpi", 2, "ranks_mlx_c.py", PYTHONPATH=table_reader)


def test_level_0_6_keeps_its_own_signatures(tmp_path):
    with contextlib.closing(Client("0.6")) as c:
        run_ops(c, mlxc_ops.changed_in_level_0_6)
        mlxc_objects.check_readers_and_writers(c, tmp_path)
        mlxc_closures.check_compiling(c, tmp_path)
        assert c.value(c.version()) == "0.31.2"
    changed = {name for name, function in TABLES["0.6"].items() if function != TABLES["0.7"][name]}
    assert changed <= c.called


@pytest.mark.parametrize("level", LIBRARIES)
def test_exactly_the_table_is_exported(level):
    listing = subprocess.check_output(["nm", "-D", "--defined-only", LIBRARIES[level]], text=True)
    assert {line.split()[-1] for line in listing.splitlines()} == set(TABLES[level])
    assert len(TABLES["0.7"]) == 674


def test_threads_share_handles_and_free_each_others(c):
    values = mlxc_ops.CUBE
    shared, library = c.transpose(values), c.library
    library.mlx_array_data_float32.restype = ct.c_void_p

    def work(_):
        result = Handle()
        assert library.mlx_negative(ct.byref(result), shared, c.stream) == 0
        data = ct.string_at(library.mlx_array_data_float32(result), values.nbytes)
        assert data == np.ascontiguousarray(-values.T).tobytes()
        return result, library.mlx_array_data_float32(shared)

    with ThreadPoolExecutor(4) as makers, ThreadPoolExecutor(2) as freers:
        results, pointers = zip(*makers.map(work, range(200)), strict=True)
        assert set(freers.map(library.mlx_array_free, results)) == {0}
    assert len(set(pointers)) == 1
