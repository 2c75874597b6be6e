"""libmlxc, called as a foreign language would call it."""

import contextlib
import ctypes as ct
import functools
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import generate
import numpy as np
import pytest

import mlxc_closures
import mlxc_levels
import mlxc_objects
import mlxc_ops
from mlxc_client import LIBRARIES, TABLES, Client, Failure, Handle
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


@functools.cache
def cases_of(family):
    return list(family())


def run_ops(c, cases):
    for name, arguments, expected in cases:
        try:
            c.same(c.call(f"mlx_{name}", *arguments), expected)
        except AssertionError as error:
            raise AssertionError(f"mlx_{name}: {error}") from error


def checks_of(level):
    return [
        name
        for name, check in CHECKS.items()
        if not hasattr(check, "needs") or f"mlx_{check.needs}" in TABLES[level]
    ]


@pytest.mark.parametrize("family", mlxc_ops.FAMILIES)
def test_ops(c, family):
    run_ops(c, cases_of(family))


@pytest.mark.parametrize("name", checks_of("0.7"))
def test_objects(c, name, tmp_path):
    CHECKS[name](c, tmp_path)


@pytest.mark.parametrize("level", LIBRARIES)
def test_every_function_of_a_level_works(level, tmp_path):
    usual = {
        name.removeprefix("mlx_")
        for name, function in TABLES["0.7"].items()
        if name in TABLES[level] and TABLES[level][name].parameters == function.parameters
    }
    with contextlib.closing(Client(level)) as c:
        for family in mlxc_ops.FAMILIES:
            run_ops(c, [case for case in cases_of(family) if case[0] in usual])
        run_ops(c, mlxc_levels.cases(c))
        for name in checks_of(level):
            CHECKS[name](c, tmp_path)
    assert set(TABLES[level]) - c.called == set()


def test_two_ranks_exchange_arrays():
    table_reader = str(Path(generate.__file__).parent)
    assert_checks_pass("openmpi", 2, "ranks_mlx_c.py", PYTHONPATH=table_reader)


def test_a_scan_with_an_older_signature_is_refused(c):
    """Ollama's top-p makes this call, whose axis arrives where level 0.7 has a bool."""
    result = Handle()
    status = c.library.mlx_cumsum(ct.byref(result), c.array(mlxc_ops.Y), -1, False, True, c.stream)
    assert status == 1 and "another level" in c.errors[-1]


def test_attention_takes_one_mask_from_a_list():
    q, mask = mlxc_ops.CUBE[None], mlxc_ops.SQUARE
    with contextlib.closing(Client("0.2.0")) as c, pytest.raises(Failure, match="one mask, got 2"):
        c.fast_scaled_dot_product_attention(q, q, q, 1.0, "", [mask, mask])


def load_in_a_new_process(library):
    program = "import ctypes, sys; print(ctypes.CDLL(sys.argv[1]).mlx_dtype_size(10))"
    command = [sys.executable, "-c", program, library]
    return subprocess.run(command, capture_output=True, text=True)


@pytest.mark.parametrize("level", ["0.7", "0.6-ollama"])
def test_a_symbolic_link_loads(level, tmp_path):
    (tmp_path / "libmlxc.so").symlink_to(LIBRARIES[level])
    assert load_in_a_new_process(tmp_path / "libmlxc.so").stdout == "4\n"


def test_a_lone_copy_names_the_library_that_it_lacks(tmp_path):
    done = load_in_a_new_process(shutil.copy(LIBRARIES["0.6"], tmp_path))
    assert done.returncode == 127 and "libtreadle_mlxc.so" in done.stderr


@pytest.mark.parametrize("level", LIBRARIES)
def test_exactly_the_table_is_exported(level):
    listing = subprocess.check_output(["nm", "-D", "--defined-only", LIBRARIES[level]], text=True)
    assert {line.split()[-1] for line in listing.splitlines()} == set(TABLES[level])
    # As many as the headers of mlx-c declare.
    counts = {"0.2.0": 543, "0.3.0": 560, "0.4.1": 574, "0.5.0": 586, "0.6.0": 590, "0.6": 620}
    counts |= {"0.6-ollama": 620, "0.7": 674, "0.7-ollama": 675}
    assert len(TABLES[level]) == counts[level]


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
