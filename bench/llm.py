"""Measure a 4-bit Llama through unmodified mlx-lm: speed, peak memory and KV-cache writes.

With llama.cpp's llama-bench at hand, the same shape is timed there too, in alternate rounds. Build
it for the host processor. The best round counts. The exit status is 1 if a target is missed.
"""

import argparse
import multiprocessing
import shutil
import sys
import tempfile
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import TypeVar

import llama_cpp_peer
import mlx_lm_runs
import treadle
from llama_shapes import SHAPES

MB = 1e6
LEAST_SPEED_RATIO = 0.8
MEMORY_ALLOWANCE = 300 * MB
CACHE_CAPACITIES = (256, 32768)
MOST_SLOWDOWN = 1.2  # Room for noise. One copy of the larger cache costs more than a whole token.

Result = TypeVar("Result")


def in_new_process(function: Callable[..., Result], *arguments: object) -> Result:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def judge(figures: str, target: str, met: bool) -> bool:
    print(f"  {figures}  [{'meets' if met else 'MISSES'} {target}]")
    return met


def report_speed(folder: Path, args: argparse.Namespace) -> bool:
    print(f"Speed: a prompt of {args.prompt} tokens, then {args.tokens} more")
    sizes = args.prompt, args.tokens
    gguf = folder / "model.gguf"
    if args.llama_bench:
        llama_cpp_peer.write_model(gguf, SHAPES[args.shape])
    ours, theirs = [], []
    for _ in range(args.rounds):
        ours.append(in_new_process(mlx_lm_runs.speed, folder, *sizes))
        if args.llama_bench:
            threads = treadle.thread_count()
            theirs.append(llama_cpp_peer.speed(args.llama_bench, gguf, *sizes, threads))

    met = True
    for phase in ("prefill", "decode"):
        best = max(speeds[phase] for speeds in ours)
        figures = f"{phase:<8}{best:7.1f} tokens/s"
        if theirs:
            peer = max(speeds[phase] for speeds in theirs)
            figures += f", llama.cpp {peer:.1f}: {best / peer:.2f}x"
            met &= judge(figures, f"{LEAST_SPEED_RATIO}x", best >= LEAST_SPEED_RATIO * peer)
        else:
            print(f"  {figures}")
    if not theirs:
        print("  To compare with llama.cpp, put llama-bench on PATH or give --llama-bench.")
    return met


def report_memory(folder: Path, args: argparse.Namespace) -> bool:
    print("Memory: the resident peak of loading and generating, above the imports")
    used = in_new_process(mlx_lm_runs.memory, folder, args.prompt, args.tokens)
    rest = used["peak"] - used["weights"] - used["cache"]
    figures = (
        f"{used['peak'] / MB:.0f} MB = weights {used['weights'] / MB:.0f}"
        f" + KV cache {used['cache'] / MB:.0f} + {rest / MB:.0f} more"
    )
    return judge(figures, f"{MEMORY_ALLOWANCE / MB:.0f} more", rest <= MEMORY_ALLOWANCE)


def report_cache(folder: Path, args: argparse.Namespace) -> bool:
    print("Cache: time per token against the KV cache's allocated size")
    rounds = [
        [in_new_process(mlx_lm_runs.token_cost, folder, n, args.tokens) for n in CACHE_CAPACITIES]
        for _ in range(args.rounds)
    ]
    small, large = (min(runs, key=lambda run: run["seconds"]) for runs in zip(*rounds, strict=True))
    ratio = large["seconds"] / small["seconds"]
    figures = ", ".join(
        f"{1000 * run['seconds']:.1f} ms with {run['cache'] / MB:.0f} MB" for run in (small, large)
    )
    return judge(f"{figures}: {ratio:.2f}x", f"{MOST_SLOWDOWN}x", ratio <= MOST_SLOWDOWN)


REPORTS = {"speed": report_speed, "memory": report_memory, "cache": report_cache}


def main() -> int:
    parser = argparse.ArgumentParser(prog="./dev bench", description=__doc__)
    parser.add_argument("shape", nargs="?", choices=SHAPES, default="1b", help="default: 1b")
    parser.add_argument("--only", choices=REPORTS, help="take one measurement of the three")
    parser.add_argument("--llama-bench", metavar="PATH", default=shutil.which("llama-bench"))
    parser.add_argument("--prompt", type=int, default=256, help="its length (default: 256)")
    parser.add_argument("--tokens", type=int, default=32, help="to generate (default: 32)")
    parser.add_argument("--rounds", type=int, default=3, help="default: 3")
    args = parser.parse_args()
    if min(args.prompt, args.tokens, args.rounds) < 1:
        parser.error("--prompt, --tokens and --rounds must be positive")
    if args.llama_bench and not shutil.which(args.llama_bench):
        parser.error(f"{args.llama_bench} is not a program")

    print(f"Treadle {treadle.version()}, a 4-bit {args.shape} Llama with bfloat16 activations")
    kernels = f"{treadle.instruction_set()}, {treadle.thread_count()} threads"
    print(f"{treadle.processor_name()}, {kernels}\n", flush=True)
    with tempfile.TemporaryDirectory() as name:
        in_new_process(mlx_lm_runs.write_model, Path(name), SHAPES[args.shape])
        met = [
            REPORTS[report](Path(name), args) for report in REPORTS if args.only in (None, report)
        ]
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
