"""Whole networks in float32, beside ONNX Runtime, OpenVINO and PyTorch."""

import argparse
import statistics
import sys
import tempfile
from pathlib import Path

import numpy as np

import treadle
from processes import call
from report import Report


def milliseconds(name: str, pythons: dict[str, str], args: argparse.Namespace) -> list[float]:
    """Each engine's best round. Their results must agree."""
    with tempfile.TemporaryDirectory() as folder:
        if args.onnx:
            call("network_runs.export", name, args.size, folder, python=args.onnx)
        shared = name, args.size, folder, treadle.thread_count()
        rounds = [
            [call("network_runs.measure", e, *shared, python=pythons[e]) for e in pythons]
            for _ in range(args.rounds)
        ]
        results = {engine: np.load(Path(folder, f"{engine}.npy")) for engine in pythons}
    ours = results["Treadle"]
    for engine, theirs in results.items():
        if ours.shape != theirs.shape or not abs(ours - theirs).max() <= 1e-3 * abs(ours).max():
            raise SystemExit(f"{name}: Treadle and {engine} disagree")
    return [1e3 * min(turns) for turns in zip(*rounds, strict=True)]


def report_speed(report: Report, args: argparse.Namespace) -> None:
    given = {"PyTorch": args.torch, "ONNX Runtime": args.onnx, "OpenVINO": args.onnx}
    pythons = {"Treadle": sys.executable} | {e: python for e, python in given.items() if python}
    report.table("Network, ms", *pythons, "Speed-up", "Target")
    for name in args.networks:
        ours, *theirs = milliseconds(name, pythons, args)
        report.comparison(name, [ours, *theirs], min(theirs) / ours if theirs else None, 0.95)
    if len(pythons) > 1:
        mean = statistics.geometric_mean(report.speedups[name] for name in args.networks)
        verdict = report.verdict("geometric mean of the networks", mean, 1.15)
        report.row("geometric mean", *[""] * len(pythons), f"{mean:.2f}", verdict)
