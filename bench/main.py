"""Measure Treadle beside whichever peers are given, in turns, and write tables and a chart.

The best round counts. The exit status is 1 if a target is missed.
"""

import argparse
import importlib.util
import os
import shutil
import sys
from pathlib import Path

import architectures
import c_interface
import cliffs
import cores
import custom_kernels
import inference
import layer_graphs
import llm
import networks
import ops
import ranks
import threads
import torch_interface
import treadle
import workloads
from llama_shapes import SHAPES
from processes import BUILD, call, machine_limits
from report import Report

PARTS = {
    "llm": llm.report_speed,
    "architectures": architectures.report_speed,
    "ops": ops.report_speed,
    "cliffs": cliffs.report_speed,
    "networks": inference.report_speed,
    "generation": llm.report_generation,
    "scaling": ops.report_scaling,
    "threads": threads.report_speed,
    "cores": cores.report_scaling,
    "ranks": ranks.report_speed,
    "c": c_interface.report_speed,
    "graph": layer_graphs.report_speed,
    "torch": torch_interface.report_speed,
    "accuracy": llm.report_accuracy,
    "kernels": custom_kernels.report_speed,
}


def parse_arguments() -> argparse.Namespace:
    names = workloads.KERNELS + workloads.TRAINING + workloads.MODELS
    own_torch = sys.executable if importlib.util.find_spec("torch") else None
    parser = argparse.ArgumentParser(prog="./dev bench", description=__doc__)
    add = parser.add_argument
    add("parts", nargs="*", metavar="PART", help=f"any of {', '.join(PARTS)} (default: all)")
    add("--torch", metavar="PYTHON", default=own_torch, help="an interpreter with PyTorch")
    add("--onnx", metavar="PYTHON", help="one with PyTorch, onnx, onnxruntime and openvino")
    add("--mlx", metavar="PYTHON", help="an interpreter with upstream MLX, and without Treadle")
    add(
        "--llama-bench",
        metavar="PATH",
        default="llama-bench" if shutil.which("llama-bench") else None,
        help="llama.cpp's, built for this processor",
    )
    add("--ik-bench", metavar="PATH", help="ik_llama.cpp's llama-bench")
    add(
        "--workloads",
        nargs="+",
        choices=names,
        default=names,
        metavar="NAME",
        help=", ".join(names),
    )
    add("--ops", nargs="+", default=[], metavar="NAME", help="those that cliffs tries")
    nets = list(networks.inputs(1))
    add("--networks", nargs="+", choices=nets, default=nets, metavar="NAME", help=", ".join(nets))
    add("--shapes", nargs="+", choices=SHAPES, default=["1b", "135m"], help="of the Llama")
    add("--short", action="store_true", help="leave out the long prompts")
    add("--size", type=float, default=1.0, help="scales the workloads' shapes")
    add("--rounds", type=int, default=3, help="default: 3")
    add("--output", type=Path, default=BUILD / "bench", help="a folder (default: build/bench)")
    args = parser.parse_args()
    if unknown := set(args.parts) - set(PARTS):
        parser.error(f"there is no part {min(unknown)!r}; choose from {', '.join(PARTS)}")
    if args.rounds < 1 or not args.size > 0:
        parser.error("--rounds and --size must be positive")
    for option in ("torch", "onnx", "mlx", "llama_bench", "ik_bench"):
        if program := getattr(args, option):
            setattr(
                args, option, shutil.which(program) or parser.error(f"{program} is not a program")
            )
    return args


def describe_run(report: Report, args: argparse.Namespace) -> None:
    count = treadle.thread_count()
    gflops, bandwidth = machine_limits(count)
    peers = [
        f"{name} {call('op_runs.version_of', package, python=python)}"
        for name, package, python in [
            ("PyTorch", "torch", args.torch),
            ("ONNX Runtime", "onnxruntime", args.onnx),
            ("OpenVINO", "openvino", args.onnx),
            ("MLX", "mlx", args.mlx),
        ]
        if python
    ]
    peers += ["llama.cpp"] * bool(args.llama_bench) + ["ik_llama.cpp"] * bool(args.ik_bench)
    limits = f"{gflops:g} GFLOP/s in float32 and {bandwidth:g} GB/s from memory"
    report.say(f"- {treadle.processor_name()}, {count} threads: at most {limits}.")
    report.say(f"- Treadle {treadle.version()}, with the {treadle.instruction_set()} kernels.")
    report.say(f"- Peers: {', '.join(peers) or 'none given'}.")


def main() -> int:
    os.environ["TREADLE_CUDA"] = "0"  # gpu.py measures the GPU.
    args = parse_arguments()
    report = Report()
    describe_run(report, args)
    try:
        for part in args.parts or PARTS:
            PARTS[part](report, args)
    finally:
        report.save(args.output)
    print(f"\nWritten to {args.output}. Targets missed: {', '.join(report.missed) or 'none'}.")
    return 1 if report.missed else 0


if __name__ == "__main__":
    sys.exit(main())
