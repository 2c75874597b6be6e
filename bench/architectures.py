"""Other formats, architectures and batch sizes, as shares of a plain 4-bit model's rate."""

import argparse

from processes import call
from report import Report

LEAST_SHARE = 0.7
MODELS = ["gated_delta", "mamba2", "windowed"]
FORMATS = [("affine", bits) for bits in (2, 3, 5, 6, 8)] + [
    ("mxfp4", 4),
    ("nvfp4", 4),
    ("mxfp8", 8),
]


def report_speed(report: Report, args: argparse.Namespace) -> None:
    report.table("Share of a plain 4-bit model's rate", "Prefill", "Target", "Decode", "Target")
    cases = [(name, name, "affine", 4) for name in MODELS]
    cases += [(f"{mode}, {bits} bits", "plain", mode, bits) for mode, bits in FORMATS]
    for label, *case in cases:
        cells = []
        for phase, share in call("architecture_runs.shares", *case, args.rounds).items():
            cells += [f"{share:.2f}", report.verdict(f"{label} {phase}", share, LEAST_SHARE)]
        report.row(label, *cells)

    report.table("Small batches, caches, masks and LoRA", "Figure", "Target")
    for tokens, share in call("architecture_runs.few_tokens", [2, 3, 5, 9, 16]).items():
        report.figure(f"a pass of {tokens} tokens, share of the bound", share, LEAST_SHARE)
    speedup = call("architecture_runs.quantized_cache", 4000, args.rounds)
    report.figure("decoding with an 8-bit cache of 4,000, over a bfloat16 one", speedup, 1.1)
    share = call("architecture_runs.window", 128, 2048)
    report.figure("time of a window of 128 in 2,048, over causal attention's", share, most=0.33)
    hybrid, plain = (call("architecture_runs.lora", name) for name in ("gated_delta", "plain"))
    report.figure(
        "gated_delta LoRA, share of the rate", hybrid["rate"] / plain["rate"], LEAST_SHARE
    )
    memory = hybrid["bytes"] / plain["bytes"]
    report.figure("gated_delta LoRA, memory over the plain model's", memory, most=4.3)
