"""libtreadle_torch: the cost of a small op, beside eager PyTorch."""

import argparse
import subprocess
import timeit
from pathlib import Path

from processes import call
from report import Report

ROOT = Path(__file__).resolve().parent.parent
STATEMENTS = {
    "add": "a + b",
    "add_": "a.add_(b)",
    "mul by a number": "a * 2.0",
    "view": "a.view(16)",
    "sum": "a.sum()",
    "mm": "a.mm(b)",
    "mul, with grad": "leaf * b",
}


def from_pytorch() -> dict[str, float]:
    import torch

    names = {name: torch.zeros(4, 4, requires_grad=name == "leaf") for name in ("a", "b", "leaf")}
    return {
        name: min(timeit.repeat(statement, globals=names, number=20000, repeat=9)) / 20000 * 1e9
        for name, statement in STATEMENTS.items()
    }


def report_speed(report: Report, args: argparse.Namespace) -> None:
    if not args.torch:
        return report.say("\nNo interpreter has PyTorch, so libtreadle_torch is left out.")
    lines = subprocess.check_output([ROOT / "build/dev/bench/torch_calls"], text=True).splitlines()
    theirs = call("torch_interface.from_pytorch", python=args.torch)
    report.table("libtreadle_torch on a 4x4 tensor, ns", "Treadle", "PyTorch", "Speed-up", "Target")
    for name, cost in (line.split("\t") for line in lines):
        report.comparison(name, [float(cost), theirs[name]], theirs[name] / float(cost), 1)
    return None
