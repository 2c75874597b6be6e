"""A 4-bit Llama through unmodified mlx-lm: speed beside llama.cpp, memory and accuracy."""

import argparse
import itertools
import tempfile
from pathlib import Path

import llama_cpp_peer
import treadle
from llama_shapes import SHAPES
from processes import call
from report import Report

MB = 1e6
PROMPT, LONG_PROMPT, LONG_CONTEXT, TOKENS = 256, 2048, 4096, 32
BATCH, BATCH_PROMPT = 8, 32
LEAST_SPEEDUP = {"1b": 1.5, "135m": 1.2}
LEAST_LONG_SPEEDUP = 1.1
CACHE_CAPACITIES = (256, 32768)
SMALL_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
REAL_MODELS = {"openai-community/gpt2": "float16", SMALL_MODEL: "bfloat16"}


def report_speed(report: Report, args: argparse.Namespace) -> None:
    report.table("4-bit Llama, tokens/s", "Treadle", "llama.cpp", "Speed-up", "Target")
    for shape in args.shapes:
        with tempfile.TemporaryDirectory() as folder:
            report_shape(report, args, shape, Path(folder))


def report_shape(report: Report, args: argparse.Namespace, shape: str, folder: Path) -> None:
    bench, gguf, threads = args.llama_bench, folder / "model.gguf", treadle.thread_count()
    call("mlx_lm_runs.write_model", folder, shape)
    if bench:
        llama_cpp_peer.write_model(gguf, SHAPES[shape])

    def compare(name: str, ours: float, peer: float | None, least: float | None) -> None:
        report.comparison(f"{shape} {name}", [ours, peer], ours / peer if peer else None, least)

    both = ("prefill", "decode")
    cases: list[tuple[int, tuple[str, ...], int, float | None]] = [
        (PROMPT, both, args.rounds, LEAST_SPEEDUP[shape])
    ]
    if not args.short:  # A long run averages out its own noise.
        cases += [(LONG_PROMPT, both, 1, LEAST_LONG_SPEEDUP), (LONG_CONTEXT, ("decode",), 1, None)]
    for prompt, phases, rounds, least in cases:
        ours, theirs = [], []
        for _ in range(rounds):
            ours.append(call("mlx_lm_runs.speed", folder, prompt, TOKENS))
            if bench:
                theirs.append(
                    {
                        p: llama_cpp_peer.speed(bench, gguf, p, prompt, TOKENS, threads)
                        for p in phases
                    }
                )
        for phase in phases:
            peer = max((run[phase] for run in theirs), default=None)
            compare(f"{phase}, prompt of {prompt}", max(run[phase] for run in ours), peer, least)

    sizes = BATCH, BATCH_PROMPT, TOKENS
    peer = llama_cpp_peer.batch_speed(bench, gguf, *sizes, threads) if bench else None
    compare(
        f"decode, batch of {BATCH}", call("mlx_lm_runs.batch_speed", folder, *sizes), peer, None
    )


def report_generation(report: Report, args: argparse.Namespace) -> None:
    shape = args.shapes[0]
    report.table(f"Generating with the {shape} Llama", "Figure", "Target")
    with tempfile.TemporaryDirectory() as folder:
        call("mlx_lm_runs.write_model", folder, shape)
        used = call("mlx_lm_runs.memory", folder, PROMPT, TOKENS)
        weights, cache = used["weights"] / MB, used["cache"] / MB
        label = f"MB beyond the imports, the weights ({weights:.0f}) and the KV cache ({cache:.0f})"
        report.figure(label, used["peak"] / MB - weights - cache, most=300)

        small, large = (call("mlx_lm_runs.token_cost", folder, n, TOKENS) for n in CACHE_CAPACITIES)
        # One copy of the larger cache costs more than a whole token; the margin is for noise.
        sizes = " over ".join(f"{run['cache'] / MB:.0f} MB" for run in (large, small))
        label = f"time a token, with {sizes} of KV cache allocated"
        report.figure(label, large["seconds"] / small["seconds"], most=1.2)

        turns = [
            call("mlx_lm_runs.speed", folder, PROMPT, 1, TREADLE_THREADS=n)["prefill"]
            for n in "12" * args.rounds
        ]
        one, two = max(turns[0::2]), max(turns[1::2])
        report.figure("prefill, two threads over one", two / one, 1.8)


def report_accuracy(report: Report, args: argparse.Namespace) -> None:
    report.table("KL divergence", "Default", "`TREADLE_EXACT=1`", "Added", "Target")
    for (name, dtype), bits in itertools.product(REAL_MODELS.items(), (8, 4)):
        runs = [call("mlx_lm_runs.divergence", name, dtype, bits, TREADLE_EXACT=on) for on in "01"]
        for phase, default, exact in zip(("prefill", "decode"), *runs, strict=True):
            label = f"{name.partition('/')[2]}, {bits} bits, {phase}"
            figures = (f"{figure:.5f}" for figure in (default, exact, default - exact))
            report.row(label, *figures, report.verdict(label, default - exact, most=0.001))
