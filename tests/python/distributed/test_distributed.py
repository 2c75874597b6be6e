"""Jobs of several ranks on this machine, under Open MPI and MPICH, and `treadle launch`."""

import importlib.util
import json
import os
import shutil
import sys
import textwrap

import pytest

import tiny_llama
import treadle.core as mx
from mpi_jobs import BOTH, assert_checks_pass, job, mpirun_of, run
from programs import build_library, tool
from support import check

LAUNCH = [sys.executable, "-m", "treadle", "launch"]
PRELUDE = """
import os, sys, treadle, treadle.core as mx
world = mx.distributed.init()
rank = world.rank()
"""


@pytest.mark.parametrize(("mpi", "ranks"), [("openmpi", 3), ("mpich", 2)])
def test_collectives(mpi, ranks, tmp_path):
    assert_checks_pass(mpi, ranks, "ranks_collectives.py", tmp_path)


@pytest.mark.parametrize(("mpi", "ranks"), [("openmpi", 4), ("mpich", 2)])
def test_parallel_training(mpi, ranks):
    assert_checks_pass(mpi, ranks, "ranks_training.py")


@pytest.mark.skipif(not importlib.util.find_spec("mlx_lm"), reason="mlx-lm is not installed")
def test_mlx_lm_generates_and_trains_on_two_ranks(tmp_path):
    tiny_llama.write(tmp_path, tiny_llama.random_weights())
    assert_checks_pass("openmpi", 2, "ranks_llama.py", tmp_path)


@pytest.mark.skipif(not importlib.util.find_spec("mlx_lm"), reason="mlx-lm is not installed")
def test_mlx_lm_shares_a_folder_over_mpi(tmp_path):
    write_mpirun(tmp_path, f'exec {mpirun_of("openmpi")} "$@"')
    hosts = {"backend": "ring", "hosts": 2 * [{"ssh": "localhost", "ips": []}]}
    (tmp_path / "hosts.json").write_text(json.dumps(hosts))
    (tmp_path / "model").mkdir()
    (tmp_path / "model" / "weights").write_bytes(b"123")
    share = [sys.executable, "-m", "mlx_lm", "share", "--hostfile", tmp_path / "hosts.json"]
    places = ["--path", tmp_path / "model", "--dst", tmp_path / "copy"]
    done = run([*share, *places], PATH=f"{tmp_path}:{os.environ['PATH']}", TMPDIR=str(tmp_path))
    assert done.returncode == 0, done.stderr
    assert (tmp_path / "copy" / "weights").read_bytes() == b"123"


# Ranks that end early


@BOTH
@pytest.mark.parametrize(
    ("ending", "report"),
    [("raise KeyError('lost')", "KeyError: 'lost'"), ("os.kill(os.getpid(), 9)", "signal 9")],
)
def test_a_rank_that_fails_ends_the_job_and_leaves_the_checkpoint_whole(
    mpi, ending, report, tmp_path
):
    program = f"""
    def save(step):
        mx.save_safetensors(sys.argv[1], {{"w": mx.full((1 << 20,), step)}})

    if rank == 0:
        save(0)
    mx.eval(mx.distributed.all_sum(0))
    if rank == 1:
        {ending}
    for step in range(1, 1 << 30):
        save(step)
    """
    path = tmp_path / "last.safetensors"
    done = job(mpi, 2, "-c", PRELUDE + textwrap.dedent(program), path)
    assert done.returncode != 0
    assert report in done.stdout + done.stderr
    saved = mx.load(path)["w"]
    assert saved.shape == (1 << 20,)
    assert saved.min() == saved.max()


@BOTH
def test_a_rank_that_fails_before_it_joins_ends_the_job(mpi, tmp_path):
    all_but_the_first_fail = "import os, sys, treadle; os.mkdir(sys.argv[1])"
    done = job(mpi, 2, "-c", all_but_the_first_fail + PRELUDE, tmp_path / "taken")
    assert done.returncode != 0
    assert "FileExistsError" in done.stderr


def test_a_rank_that_exits_quietly_is_not_waited_for():
    done = job("openmpi", 2, "-c", PRELUDE + "rank or mx.eval(mx.distributed.all_sum(1))")
    assert done.returncode != 0
    assert "rank 0 waits for rank 1, which has exited" in done.stderr


# Starting


def test_one_process_is_a_group_of_one():
    group = mx.distributed.init()
    assert (group.rank(), group.size(), group.split(3).size()) == (0, 1, 1)
    check(mx.distributed.sum_scatter(mx.arange(3)), [0, 1, 2])
    with pytest.raises(ValueError, match="another rank of the group, got 0 on rank 0 of 1"):
        mx.distributed.send(mx.ones(1), 0)
    with pytest.raises(ValueError, match="color must not be negative"):
        group.split(-1)


@pytest.mark.parametrize("backend", ["ring", "jaccl", "nccl"])
def test_other_back_ends_name_mpi(backend):
    assert not mx.distributed.is_available(backend)
    with pytest.raises(ValueError, match=f"no back end '{backend}'.* MPI"):
        mx.distributed.init(backend=backend)


@pytest.mark.parametrize("library", ["libabsent.so", "libm.so.6"])
def test_strict_without_mpi_says_what_to_install(library):
    program = PRELUDE + "print(world.size(), mx.distributed.is_available())\n"
    done = run([sys.executable, "-c", program + "mx.distributed.init(True)"], TREADLE_MPI=library)
    assert done.stdout == "1 False\n"
    assert "RuntimeError: [distributed.init] MPI cannot be loaded" in done.stderr
    assert "apt install openmpi-bin" in done.stderr


@pytest.mark.parametrize(
    ("library", "report"),
    [("libabsent.so", "MPI cannot be loaded"), ("libmpich.so.12", "started 2 ranks, but")],
)
def test_launched_ranks_never_run_alone(library, report):
    mpirun_of("mpich")
    done = job("openmpi", 2, "-c", PRELUDE, TREADLE_MPI=library)
    assert done.returncode != 0
    assert report in done.stderr


def library_on_mpich(path, source):
    """MPICH's functions, and those of `source` in their place."""
    mpirun_of("mpich")
    return build_library(path, source, "-Wl,--no-as-needed", "-l:libmpich.so.12")


def test_the_library_beside_the_launcher_is_taken(tmp_path):
    """As pip lays out MPICH and Intel MPI. A script stands between the launcher and each rank."""
    source = '#include <stdio.h>\n__attribute__((constructor)) void greet() { puts("beside"); }'
    library_on_mpich(tmp_path / "lib/libmpi.so.12", source)
    (tmp_path / "bin").mkdir()
    shutil.copy(tool("mpiexec.hydra"), tmp_path / "bin/mpiexec")
    shutil.copy(tool("hydra_pmi_proxy"), tmp_path / "bin")
    rank = ["sh", "-c", '"$@" && echo done', "sh", sys.executable, "-c", PRELUDE]
    done = run([tmp_path / "bin/mpiexec", "-np", 2, *rank])
    assert (done.stdout.count("beside"), done.stdout.count("done")) == (2, 2), done.stderr


@pytest.mark.parametrize(
    ("source", "report"),
    [
        ("int MPI_Abi_get_version(int* a, int* b) { *a = 2; return *b = 0; }", "has version 2"),
        ("", "neither Open MPI, MPICH nor MPI 5"),
    ],
    ids=["later", "a draft"],
)
def test_an_unknown_standard_interface_is_refused(source, report, tmp_path):
    source += "int MPI_Init_thread() { return 1; }"
    library = library_on_mpich(tmp_path / "libmpi_abi.so.0", source)
    done = run([sys.executable, "-c", PRELUDE + "mx.distributed.init(True)"], TREADLE_MPI=library)
    assert report in done.stderr


def test_an_mpi_that_grants_one_thread_is_refused(tmp_path):
    source = """
    int PMPI_Init_thread(void*, void*, int, int*);
    int MPI_Init_thread(void* a, void* b, int wanted, int* granted) {
      return PMPI_Init_thread(a, b, 1, granted);
    }
    """
    done = job("mpich", 2, "-c", PRELUDE, TREADLE_MPI=library_on_mpich(tmp_path / "m.so", source))
    assert done.returncode != 0
    assert "lets only one thread call it" in done.stderr


def test_an_mpi_that_was_started_for_one_thread_is_refused():
    start = "import ctypes; ctypes.CDLL('libmpi.so.40', ctypes.RTLD_GLOBAL).MPI_Init(None, None)"
    done = job("openmpi", 2, "-c", start + PRELUDE)
    assert done.returncode != 0
    assert "lets only one thread call it" in done.stderr


def test_a_bad_timeout_is_refused():
    done = job("openmpi", 2, "-c", PRELUDE, TREADLE_MPI_TIMEOUT="soon")
    assert done.returncode != 0
    assert "TREADLE_MPI_TIMEOUT must be a whole number of seconds" in done.stderr


def write_mpirun(folder, script):
    (folder / "mpirun").write_text(f"#!/bin/sh\n{script}\n")
    (folder / "mpirun").chmod(0o755)


@BOTH
def test_launch_starts_a_job(mpi, tmp_path):
    write_mpirun(tmp_path, f'exec {mpirun_of(mpi)} "$@"')
    (tmp_path / "hosts.json").write_text(json.dumps([{"ssh": "localhost", "ips": []}]))
    report = """
    facts = [world.size(), os.environ["GREETING"], os.getcwd(), sys.argv[1:]]
    open(f"{rank}.txt", "w").write(repr([*facts, treadle.thread_count()]))
    """
    (tmp_path / "program.py").write_text(PRELUDE + textwrap.dedent(report))
    done = run(
        [
            *(*LAUNCH, "-n", 2, "--hostfile", tmp_path / "hosts.json", "--cwd", tmp_path),
            *("--env", "GREETING=a b=c", "--env", "TREADLE_THREADS=3", "program.py", "-n", "x y"),
        ],
        PATH=f"{tmp_path}:{os.environ['PATH']}",
    )
    assert done.returncode == 0, done.stderr
    for rank in range(2):
        expected = [2, "a b=c", str(tmp_path), ["-n", "x y"], 3]
        assert (tmp_path / f"{rank}.txt").read_text() == repr(expected)


@pytest.mark.parametrize(
    ("version", "expected"),
    [
        ("mpirun (Open MPI) 5.0.0", "-np 6 --host a:4,b:2 --bind-to none -x A=1 -p q /bin/true -n"),
        ("HYDRA build details", "-np 6 -hosts a:4,b:2 -genv A 1 -p q /bin/true -n"),
        ("Intel(R) MPI Library", "-np 6 -ppn 2 -hosts a,a,b -genv A 1 -p q /bin/true -n"),
    ],
)
def test_launch_speaks_the_dialect_of_its_mpirun(version, expected, tmp_path):
    write_mpirun(tmp_path, f'[ "$1" = --version ] && echo "{version}" || echo "$@"; exit 7')
    options = ["--hosts", "a,b,a", "-n", 2, "--env", "A=1", "--mpi-arg", "-p q"]
    done = run([*LAUNCH, *options, "--", "/bin/true", "-n"], PATH=str(tmp_path))
    assert (done.returncode, done.stdout) == (7, expected + "\n")


@pytest.mark.parametrize(
    ("text", "report"),
    [
        ('\ufeff[{"ssh": "a b"}]\r\n', "'a b' is not the name of a host"),
        ('[\n{"ssh": "a"},\n{ssh}]', "line 3"),
        ('["a"]', "must hold a JSON list of hosts"),
    ],
)
def test_launch_reads_a_host_file(text, report, tmp_path):
    (tmp_path / "hosts.json").write_text(text, encoding="utf-8")
    assert report in run([*LAUNCH, "--hostfile", tmp_path / "hosts.json", "/bin/true"]).stderr


@pytest.mark.parametrize(
    ("arguments", "report"),
    [
        ([], "name the program"),
        (["absent.py"], "absent.py is neither a file nor a command"),
        (["--backend", "ring", "/bin/true"], "use MPI"),
        (["--hosts", "a,,b", "/bin/true"], "'' is not the name of a host"),
        (["--hostfile", __file__, "/bin/true"], "is not JSON in UTF-8: Extra data: line 1"),
        (["--env", "A", "/bin/true"], "expected NAME=VALUE"),
        (["/bin/true"], "apt install openmpi-bin"),
    ],
)
def test_launch_explains_bad_input(arguments, report, tmp_path):
    done = run([*LAUNCH, *arguments], PATH=str(tmp_path))
    assert done.returncode != 0
    assert report in done.stderr
    assert "Traceback" not in done.stderr
