"""Starts MPI jobs whose traffic stays in shared memory and on the loopback interface."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

HERE = Path(__file__).parent
LOCAL = {
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_pml": "ob1",
    "OMPI_MCA_btl": "self,vader",
    "OMPI_MCA_oob_tcp_if_include": "lo",
    "OMPI_MCA_rmaps_base_oversubscribe": "1",
    "OMPI_MCA_odls_base_sigkill_timeout": "0",
    "HYDRA_IFACE": "lo",
    "UCX_TLS": "self,sm",
    "HF_HUB_OFFLINE": "1",
    "COLUMNS": "100",
}
BOTH = pytest.mark.parametrize("mpi", ["openmpi", "mpich"])


def mpirun_of(mpi):
    path = shutil.which(f"mpirun.{mpi}")
    if not path:
        pytest.skip(f"there is no mpirun.{mpi}; ./dev test installs it on Debian")
    return path


def run(command, **variables):
    environment = {**os.environ, **LOCAL, "TREADLE_THREADS": "", **variables}
    with subprocess.Popen(
        list(map(str, command)),
        env=environment,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    ) as process:
        try:
            output, errors = process.communicate(timeout=120)
        except subprocess.TimeoutExpired:
            process.terminate()  # Unlike a kill, it lets mpirun end the ranks.
            pytest.fail("the job hangs:\n" + "".join(process.communicate()))
    return subprocess.CompletedProcess(command, process.returncode, output, errors)


def job(mpi, ranks, *arguments, **variables):
    """Runs Python with `arguments` on each rank."""
    return run([mpirun_of(mpi), "-np", ranks, sys.executable, *arguments], **variables)


def run_checks(checks):
    """For a rank: runs the functions among `checks` whose names start with "check_"."""
    for name, function in list(checks.items()):
        if name.startswith("check_"):
            function()
    sys.stdout.write("passed\n")


def assert_checks_pass(mpi, ranks, program, *arguments, **variables):
    done = job(mpi, ranks, HERE / program, *arguments, **variables)
    assert (done.returncode, done.stdout.count("passed")) == (0, ranks), done.stdout + done.stderr
