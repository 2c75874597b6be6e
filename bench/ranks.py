"""Two ranks on this machine, under Open MPI: the cost of a collective, and the gain in training."""

import argparse
import ctypes
import json
import os
import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from typing import Any

import numpy as np

from report import Report

LOCAL = {
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_btl": "self,vader",
    "OMPI_MCA_oob_tcp_if_include": "lo",
    "TREADLE_THREADS": "1",
}


def median_seconds(steps: dict[str, Callable[[], object]], turns: int) -> dict[str, float]:
    """The steps take turns, and all ranks make the same number of them."""
    times: dict[str, list[float]] = {name: [] for name in steps}
    for _ in range(turns + 2):
        for name, step in steps.items():
            start = time.perf_counter()
            step()
            times[name].append(time.perf_counter() - start)
    return {name: statistics.median(taken[2:]) for name, taken in times.items()}


def time_sums() -> dict[str, float]:
    import mlx.core as mx

    ranks = mx.distributed.init().size()
    mpi = ctypes.CDLL("libmpi.so.40")
    handles = [
        ctypes.byref(ctypes.c_char.in_dll(mpi, f"ompi_mpi_{name}"))
        for name in ("float", "op_sum", "comm_world")
    ]
    given, result = np.ones(16 << 20, np.float32), np.zeros(16 << 20, np.float32)
    x = mx.array(given)

    def allreduce(count: int) -> None:
        for offset in range(0, given.nbytes, count * given.itemsize):
            pointers = [ctypes.c_void_p(array.ctypes.data + offset) for array in (given, result)]
            mpi.MPI_Allreduce(*pointers, count, *handles)

    seconds = median_seconds(
        {
            "bare": lambda: allreduce(given.size),
            "pieces": lambda: allreduce(1 << 18),
            "all_sum": lambda: mx.eval(mx.distributed.all_sum(x)),
        },
        20,
    )
    if not (result == ranks).all() or not np.array_equal(mx.distributed.all_sum(x), result):
        raise SystemExit("a sum over the ranks is wrong")
    return seconds


def time_training() -> dict[str, float]:
    """A GPT of 4 layers and width 256. The ranks divide one batch of 32 times 128 tokens."""
    import mlx.core as mx
    import mlx.nn as nn
    import mlx.optimizers as optim

    world = mx.distributed.init()
    mx.random.seed(0)
    tokens = mx.split(mx.random.randint(0, 2048, (32, 129)), world.size())[world.rank()]
    table, layers = nn.Embedding(2048, 256), nn.TransformerEncoder(4, 256, 4)
    model, optimizer = nn.Sequential(table, layers), optim.Adam(1e-3)
    mask = nn.MultiHeadAttention.create_additive_causal_mask(128)
    optimizer.init(model.trainable_parameters())
    state = [model.state, optimizer.state]

    def loss() -> Any:
        logits = table.as_linear(layers(table(tokens[:, :-1]), mask))
        return nn.losses.cross_entropy(logits, tokens[:, 1:]).mean()

    def update() -> Any:
        value, gradients = nn.value_and_grad(model, loss)()
        optimizer.update(model, nn.average_gradients(gradients))
        return value

    step = mx.compile(update, inputs=state, outputs=state)
    seconds = median_seconds({"step": lambda: mx.eval(step(), state)}, 4)
    return {**seconds, "loss": mx.distributed.all_sum(loss()).item() / world.size()}


def report_speed(report: Report, args: argparse.Namespace) -> None:
    mpirun = shutil.which("mpirun.openmpi")
    if not mpirun or len(os.sched_getaffinity(0)) < 2:
        return report.say("\nRanks are not measured: that takes two cores and Debian's Open MPI.")

    def measure(function: Callable[[], object], ranks: int) -> Any:
        command = [mpirun, "-np", str(ranks), sys.executable, __file__, function.__name__]
        return json.loads(subprocess.check_output(command, env={**os.environ, **LOCAL}))

    def row(name: str, base: float, ours: float, ratio: float, **target: float) -> None:
        verdict = report.verdict(name, ratio, **target)
        report.row(name, f"{1e3 * base:.1f}", f"{1e3 * ours:.1f}", f"{ratio:.2f}", verdict)

    report.table("Two one-thread ranks, ms", "Baseline", "Two ranks", "Ratio", "Target")
    sums = [measure(time_sums, 2) for _ in range(args.rounds)]
    bare, pieces, ours = (min(run[name] for run in sums) for name in ("bare", "pieces", "all_sum"))
    row("all_sum of 64 MiB, time over a bare MPI_Allreduce", bare, ours, ours / bare, most=1.15)
    row("the same, over MPI_Allreduce in pieces of 1 MiB", pieces, ours, ours / pieces)

    rounds = [[measure(time_training, ranks) for ranks in (1, 2)] for _ in range(args.rounds)]
    alone, together = (run["loss"] for run in rounds[0])
    if abs(alone - together) > 1e-3 * alone:
        raise SystemExit(f"one rank reached a loss of {alone}, and two {together}")
    one, two = (min(pair[i]["step"] for pair in rounds) for i in (0, 1))
    return row("training a GPT, speed over one rank", one, two, one / two, least=1.7)


if __name__ == "__main__":
    figures = globals()[sys.argv[1]]()
    if os.environ["OMPI_COMM_WORLD_RANK"] == "0":
        print(json.dumps(figures))
