"""Kernels, training steps and whole layers, beside PyTorch and upstream MLX."""

import argparse
import math
import statistics
import sys
from concurrent.futures import ThreadPoolExecutor

import treadle
import workloads
from processes import call, machine_limits
from report import Report


def report_speed(report: Report, args: argparse.Namespace) -> None:
    pythons = {"Treadle": sys.executable, "PyTorch": args.torch, "MLX": args.mlx}
    engines = [engine for engine, python in pythons.items() if python]
    report.table("Workload, ms", *engines, "Speed-up", "Target")
    peaks = {}
    for name in args.workloads:
        rounds = [
            {
                engine: call("op_runs.measure", engine, name, args.size, python=pythons[engine])
                for engine in engines
            }
            for _ in range(args.rounds)
        ]
        if args.torch:
            got, wanted = (rounds[0][engine]["magnitude"] for engine in ("Treadle", "PyTorch"))
            if not math.isclose(got, wanted, rel_tol=1e-2 if "bf16" in name else 1e-3):
                raise SystemExit(f"{name}: Treadle computed {got}, and PyTorch {wanted}")
        ours, *theirs = (1e3 * min(run[engine]["seconds"] for run in rounds) for engine in engines)
        least = 0.85 if args.size != 1 else 1.2 if name in workloads.TRAINING else 0.95
        report.comparison(name, [ours, *theirs], min(theirs) / ours if theirs else None, least)
        if name in workloads.TRAINING and args.torch:
            peaks[name] = [rounds[0][engine]["peak"] / 1e6 for engine in ("Treadle", "PyTorch")]

    counted = workloads.KERNELS + workloads.TRAINING
    if all(name in report.speedups for name in counted):
        mean = statistics.geometric_mean(report.speedups[name] for name in counted)
        label = f"geometric mean of the first {len(counted)}"
        report.row(label, *[""] * len(engines), f"{mean:.2f}", report.verdict(label, mean, 1.6))
    if peaks:
        report.table("Resident peak above the imports, MB", "Treadle", "PyTorch", "Ratio", "Target")
    for name, (ours, peer) in peaks.items():
        verdict = report.verdict(f"memory of {name}", ours / peer, most=1)
        report.row(name, f"{ours:.0f}", f"{peer:.0f}", f"{ours / peer:.2f}", verdict)


def report_scaling(report: Report, args: argparse.Namespace) -> None:
    def seconds(name: str, threads: int, duration: float = 0.5) -> float:
        run = call("op_runs.measure", "Treadle", name, 1, duration, TREADLE_THREADS=str(threads))
        return float(run["seconds"])

    report.table("Scaling", "Ratio", "Target")
    report.figure(
        "the machine's own arithmetic, two threads over one",
        machine_limits(2)[0] / machine_limits(1)[0],
    )
    for name in ("gemm_f32", "conv_3x3"):
        turns = [seconds(name, n) for n in (1, 2) * args.rounds]
        one, two = min(turns[0::2]), min(turns[1::2])
        report.figure(f"{name}, two threads over one", one / two, 1.8)

    threads = treadle.thread_count()
    alone = seconds("train_gpt", threads)
    with ThreadPoolExecutor(2) as pool:
        together = max(pool.map(lambda _: seconds("train_gpt", threads, 4), range(2)))
    report.figure("train_gpt, speed beside a second such process", alone / together, 0.4)
    report.figure("share of a core used while idle", call("op_runs.idle_share"), most=0.01)

    usual, tenfold = (call("op_runs.attention_cost", length) for length in (1024, 10240))
    report.figure(
        "attention and its gradients, time at 10 times the length",
        tenfold["seconds"] / usual["seconds"],
        most=100,
    )
    report.figure("the same, memory", tenfold["peak"] / usual["peak"], most=10)
