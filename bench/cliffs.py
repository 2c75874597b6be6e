"""Ranks generated cases by their cost over that of their op's plain case.

The plain case is dense float32 with long rows and values between 0 and 1. All have as many
elements. Elements of eight bytes are expected to cost twice as much.
"""

import argparse

from processes import call
from report import Report

MOST = 4
SHOWN = 30


def report_speed(report: Report, args: argparse.Namespace) -> None:
    rounds = [call("cliff_runs.measure", args.ops) for _ in range(args.rounds)]
    best = [min(runs, key=lambda run: run[2]) for runs in zip(*rounds, strict=True)]
    plain = {op: seconds for op, variant, seconds, _ in best if not variant}
    ranked = sorted(
        (seconds / plain[op] / max(1, size / 4), f"{op}, {variant}", seconds)
        for op, variant, seconds, size in best
        if variant
    )[::-1]
    over = sum(ratio > MOST for ratio, *_ in ranked)
    report.table(f"The steepest of {len(ranked)} cases", "ms", "Over the plain case", "Target")
    for ratio, name, seconds in ranked[: max(over, SHOWN)]:
        verdict = report.verdict(name, ratio, most=MOST)
        report.row(name, f"{1e3 * seconds:.2f}", f"{ratio:.1f}", verdict)
