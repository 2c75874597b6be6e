"""A Llama through unmodified mlx-lm: speed beside llama.cpp and its fork, memory and accuracy."""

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
PHASES = ("prefill", "decode")
PROMPT, LONG_PROMPT, TOKENS = 256, 2048, 32
BATCH, BATCH_PROMPT = 8, 32
# For each shape and number of bits, in prefill and in decoding.
LEAST_SPEEDUPS = {
    "1b": {4: (1.4, 1.15)},
    "135m": {4: (1.4, 1.05), 8: (1.1, 1.05), 16: (1.2, 1.05)},
    "8b": {4: (1.4, 1.15)},
}
LEAST_LONG_SPEEDUP = 1.25
CACHE_CAPACITIES = (256, 32768)
SMALL_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
REAL_MODELS = {"openai-community/gpt2": "float16", SMALL_MODEL: "bfloat16"}


def report_speed(report: Report, args: argparse.Namespace) -> None:
    report.table("Llama, tokens/s", "Treadle", "llama.cpp", "ik_llama.cpp", "Speed-up", "Target")
    for shape in args.shapes:
        for bits in LEAST_SPEEDUPS[shape]:
            with tempfile.TemporaryDirectory() as folder:
                report_model(report, args, shape, bits, Path(folder))


def report_model(
    report: Report, args: argparse.Namespace, shape: str, bits: int, folder: Path
) -> None:
    gguf = folder / "model.gguf"
    peers = [
        llama_cpp_peer.Peer(bench, is_ik, treadle.thread_count()) if bench else None
        for bench, is_ik in [(args.llama_bench, False), (args.ik_bench, True)]
    ]
    call("mlx_lm_runs.write_model", folder, shape, bits)
    if any(peers):
        llama_cpp_peer.write_model(gguf, SHAPES[shape], bits)

    def compare(name: str, ours: float, theirs: list[float | None], least: float | None) -> None:
        best = max(filter(None, theirs), default=None)
        label = f"{shape}, {bits} bits, {name}"
        report.comparison(label, [ours, *theirs], ours / best if best else None, least)

    cases = [(PROMPT, args.rounds, LEAST_SPEEDUPS[shape][bits])]
    if bits == 4 and not args.short:  # A long run averages out its own noise.
        cases.append((LONG_PROMPT, 1, (LEAST_LONG_SPEEDUP, LEAST_LONG_SPEEDUP)))
    for prompt, rounds, targets in cases:
        ours = []
        theirs: dict[tuple[llama_cpp_peer.Peer | None, str], float] = {}
        for _ in range(rounds):
            ours.append(call("mlx_lm_runs.speed", folder, prompt, TOKENS))
            for peer, phase in itertools.product(filter(None, peers), PHASES):
                speed = peer.speed(gguf, phase, prompt, TOKENS)
                theirs[peer, phase] = max(speed, theirs.get((peer, phase), 0))
        for phase, least in zip(PHASES, targets, strict=True):
            best = max(run[phase] for run in ours)
            figures = [theirs.get((peer, phase)) for peer in peers]
            compare(f"{phase}, prompt of {prompt}", best, figures, least)

    if bits == 4:
        sizes = BATCH, BATCH_PROMPT, TOKENS
        figures = [peer.batch_speed(gguf, *sizes) if peer else None for peer in peers]
        batched = call("mlx_lm_runs.batch_speed", folder, *sizes)
        compare(f"decode, batch of {BATCH}", batched, figures, None)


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
        for phase, default, exact in zip(PHASES, *runs, strict=True):
            label = f"{name.partition('/')[2]}, {bits} bits, {phase}"
            figures = (f"{figure:.5f}" for figure in (default, exact, default - exact))
            report.row(label, *figures, report.verdict(label, default - exact, most=0.001))
