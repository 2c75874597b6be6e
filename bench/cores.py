"""Replays recorded stages on simulated cores. Memory bandwidth is left aside."""

import argparse
import heapq
import itertools
import statistics
import tempfile

import treadle
from llama_shapes import SHAPES
from processes import call
from report import Report

COUNTS = [4, 8, 16, 32, 64, 128]
# For each workload: its label, its turns for each round asked for, and the least speed-ups.
WORKLOADS = {
    "decode": ("1b decode", 5, {16: 12, 64: 35}),
    "prefill": ("1b prefill", 1, {16: 12, 64: 35}),
    "resnet50": ("resnet50", 5, {16: 12}),
    "train_gpt": ("train_gpt", 3, {16: 12}),
}
MOST_HELPED = 8  # As in src/runtime/team.cpp.
Stages = list[tuple[float, list[float]]]


def stage_seconds(tiles: list[float], cores: int) -> float:
    """Each core works through its own share of the tiles, and then through those that follow."""
    members = min(cores, len(tiles))
    ends = [len(tiles) * i // members for i in range(members + 1)]
    shares = [iter(tiles[begin:end]) for begin, end in itertools.pairwise(ends)]
    reachable = [
        itertools.chain(*(shares[core:] + shares[:core])[: MOST_HELPED if core else None])
        for core in range(members)
    ]
    free = [(0.0, core) for core in range(members)]
    now = 0.0
    while free:
        now, core = heapq.heappop(free)
        if (tile := next(reachable[core], None)) is not None:
            heapq.heappush(free, (now + tile, core))
    return now


def simulate(stages: Stages, cores: int, wait: float) -> float:
    return sum(
        alone + (stage_seconds(tiles, cores) + wait * (cores > 1) if tiles else 0)
        for alone, tiles in stages
    )


def report_scaling(report: Report, args: argparse.Namespace) -> None:
    own = treadle.thread_count()
    counts = [1, *COUNTS]
    checks: list[tuple[str, float, float | None, float | None]] = []
    report.table("Simulated speed over one core's", *map(str, COUNTS))
    with tempfile.TemporaryDirectory() as folder:
        call("mlx_lm_runs.write_model", folder, "1b")
        for workload, (label, turns, least) in WORKLOADS.items():
            run = call("core_runs.measure", workload, folder, counts, turns * args.rounds)
            stages = dict(zip(counts, run["stages"], strict=True))
            seconds = {n: simulate(stages[n], n, run["wait"]) for n in counts}
            cells = []
            for n in COUNTS:
                # One core may do better with the tiles of many than with its own.
                speedup = min(seconds[1], simulate(stages[n], 1, 0)) / seconds[n]
                target = report.verdict(f"{label} on {n} cores", speedup, least.get(n))
                cells.append(f"{speedup:.1f}" + f" ({target})" * (n in least))
            report.row(label, *cells)
            ratios = [simulate(made, own, run["wait"]) / real for made, real in run["checks"]]
            error = abs(statistics.median(ratios) - 1)
            checks.append((f"{label}, relative error on {own} real cores", error, None, 0.1))
            if workload == "decode":
                waits = (len(stages[16]) - 1) / SHAPES["1b"].layers
                checks.append((f"{label}, waits for each layer on 16 cores", waits, None, 6))
                checks.append(("µs for each wait", 1e6 * run["wait"], None, None))
    report.table("The simulation", "Figure", "Target")
    for check in checks:
        report.figure(*check)
