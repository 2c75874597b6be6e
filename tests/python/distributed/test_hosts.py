"""A job on two hosts over TCP, which loses its link and then a host."""

import sys

import pytest

import treadle.core as mx
from mpi_jobs import HERE
from programs import run
from support import check
from two_hosts import TwoHosts, wait_until

PROGRAM = HERE / "ranks_resuming.py"
NEVER = -1


def losses_in(folder):
    return mx.load(folder / "checkpoint.safetensors")["losses"]


@pytest.fixture(scope="module")
def alone(tmp_path_factory):
    folder = tmp_path_factory.mktemp("alone")
    run(sys.executable, PROGRAM, folder, NEVER)
    losses = losses_in(folder)
    assert losses[-1] < 0.7 * losses[0]
    return losses


def test_training_ends_at_each_fault_and_resumes_on_the_curve_of_one_process(alone, tmp_path):
    log, paused, go = (tmp_path / name for name in ("log", "paused", "go"))

    def train(pause, fault=None):
        with log.open("w") as output:
            options = "--env", "TREADLE_MPI_TIMEOUT=3"
            job = hosts.launch("openmpi", *options, PROGRAM, tmp_path, pause, output=output)
        if fault:
            wait_until(lambda: paused.exists() or job.poll() is not None, "the job pauses")
            assert paused.exists(), log.read_text()
            fault()
            go.touch()
        wait_until(lambda: job.poll() is not None, "the launcher ends")
        wait_until(hosts.is_idle, "both hosts are idle")
        paused.unlink(missing_ok=True)
        go.unlink(missing_ok=True)
        return job.returncode, log.read_text()

    def lose_a_host():
        hosts.cut()  # A host that dies does not close its connections.
        hosts.kill_all_on(hosts.names[1])

    with TwoHosts(tmp_path) as hosts:
        for step, fault in [(8, hosts.cut), (16, lose_a_host)]:
            status, output = train(step, fault)
            assert status != 0
            assert "rank 0 has heard nothing from rank 1 for 3 s" in output
            check(losses_in(tmp_path), alone[:step], 1e-5)
            hosts.mend()
        status, output = train(NEVER)
    assert (status, output.count("finished on 2")) == (0, 2), output
    check(losses_in(tmp_path), alone, 1e-5)
