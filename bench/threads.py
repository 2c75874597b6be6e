"""Speed by the number of threads, on the machine's real cores and beside what it can give."""

import argparse

from processes import call, machine_limits
from report import Report
from treadle._bench import thread_counts


def report_speed(report: Report, args: argparse.Namespace) -> None:
    counts = thread_counts()

    def row(label: str, speeds: list[float]) -> None:
        cells = [f"{speed:.0f}" if speed >= 100 else f"{speed:.3g}" for speed in speeds]
        report.row(label, *cells, f"{speeds[-1] / speeds[0]:.1f}")

    report.table("Threads", *map(str, counts), "Last over first")
    limits = [machine_limits(count) for count in counts]
    row("the machine's arithmetic, GFLOP/s", [gflops for gflops, _ in limits])
    row("the machine's memory, GB/s", [bandwidth for _, bandwidth in limits])
    for shape in args.shapes:
        speeds = call("thread_runs.generation", shape, counts, args.rounds)
        for phase, figures in speeds.items():
            row(f"{shape} {phase}, tokens/s", figures)
    for name in ("resnet50", "train_gpt"):
        row(f"{name}, steps/s", call("thread_runs.steps", name, counts, args.rounds))
