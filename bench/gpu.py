"""Measure the GPU beside eager PyTorch's CUDA build. `./dev cuda-check` runs this.

A missed speed target is marked. A wrong result fails, and so does a model that needs the CPU, but
only after all else has been measured.
"""

import importlib.util
import math
import sys

import gpu_runs
import treadle.core as mx
import workloads
from processes import call
from report import Report

MUST_STAY_ON_GPU = [*workloads.TRAINING, "resnet18", *gpu_runs.LARGE]


def fallbacks(name: str, on_cpu: list[str]) -> list[str]:
    return [f"{name} left {op} to the CPU" for op in on_cpu]


def report_generation(report: Report) -> list[str]:
    """Returns the faults."""
    faults = []
    bandwidth = call("gpu_runs.copy_bandwidth")
    report.say(f"- A copy moves {bandwidth / 1e9:.0f} GB/s.")
    report.table("4-bit Llama, mlx-lm", "Prefill, tokens/s", "Decode", "Of a copy's GB/s", "Target")
    for name, least in [("8b", 0.7), ("1b", None)]:
        run = call("gpu_runs.generation", name, 512, 128)
        faults += fallbacks(name, run["on_cpu"])
        share = run["decode"] * run["bytes"] / bandwidth
        speeds = (f"{run[phase]:.0f}" for phase in ("prefill", "decode"))
        report.row(name, *speeds, f"{share:.2f}", report.verdict(name, share, least))
    return faults


def report_workloads(report: Report) -> list[str]:
    """Returns the faults."""
    faults = []
    ours, theirs = (call("gpu_runs.measure_all", engine) for engine in ("Treadle", "PyTorch"))
    report.table("Workload, ms", "Treadle", "PyTorch", "Speed-up", "Target")
    for name, run in ours.items():
        if error := run.get("error") or theirs[name].get("error"):
            faults.append(f"{name}: {error}")
            continue
        got, wanted = run["magnitude"], theirs[name]["magnitude"]
        if not math.isclose(got, wanted, rel_tol=1e-2 if "bf" in name else 1e-3):
            faults.append(f"{name}: Treadle computed {got}, and PyTorch {wanted}")
        if name in MUST_STAY_ON_GPU:
            faults += fallbacks(name, run["on_cpu"])
        own, peer = 1e3 * run["seconds"], 1e3 * theirs[name]["seconds"]
        label = name + " (partly on the CPU)" * bool(run["on_cpu"])
        report.comparison(label, [own, peer], peer / own, 1 if "gpt" in name.lower() else None)
    return faults


def main() -> int:
    report = Report()
    name = mx.device_info(mx.gpu)["device_name"]
    if not mx.cuda.is_available():
        raise SystemExit("There is no GPU to measure.")
    report.say(f"- {name}.")
    faults = []
    for package, part in [("mlx_lm", report_generation), ("torch", report_workloads)]:
        if not importlib.util.find_spec(package):
            report.say(f"\n{package} is not installed, so its table is left out.")
            continue
        try:
            faults += part(report)
        except SystemExit as failed_call:
            faults.append(str(failed_call))
    print(f"\nTargets missed: {', '.join(report.missed) or 'none'}.", *faults, sep="\n")
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
