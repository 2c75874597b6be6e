"""libmlxc: the cost of a call, and generation from Bun beside mlx-lm."""

import argparse
import json
import shutil
import subprocess
import time
from pathlib import Path
from typing import Any

from llm import SMALL_MODEL
from processes import call
from report import Report

ROOT = Path(__file__).resolve().parent.parent
PROMPT, TOKENS = "The history of the sewing machine begins", 128


def from_python() -> dict[str, Any]:
    import mlx.core as mx
    from huggingface_hub import snapshot_download
    from mlx_lm import load
    from mlx_lm.generate import generate_step

    folder = snapshot_download(SMALL_MODEL, allow_patterns=["*.json", "model.safetensors"])
    model, tokenizer = load(folder)
    prompt = tokenizer.encode(PROMPT)
    steps = generate_step(mx.array(prompt), model, max_tokens=TOKENS)
    tokens, times = zip(*((token, time.perf_counter()) for token, _ in steps), strict=True)
    rate = (TOKENS - 1) / (times[-1] - times[0])
    return {"folder": folder, "prompt": prompt, "tokens": tokens, "tokens_per_second": rate}


def from_bun(folder: str, prompt: list[int]) -> Any:
    library = ROOT / "frontends/python/treadle/lib/libmlxc.so"
    arguments = [ROOT / "examples/llama.ts", library, folder, TOKENS, *prompt]
    return json.loads(subprocess.check_output(["bun", *map(str, arguments)]))


def report_speed(report: Report, args: argparse.Namespace) -> None:
    report.table("libmlxc on a 4x4 array", "ns", "Target")
    for line in subprocess.check_output([ROOT / "build/dev/bench/c_calls"], text=True).splitlines():
        name, cost = line.split("\t")
        report.row(
            name, cost, report.verdict(name, float(cost), most=None if "," in name else 1000)
        )
    if not shutil.which("bun"):
        return report.say("\nBun is not installed, so generation through libmlxc is left out.")

    python, bun = [], []
    for _ in range(args.rounds):
        python.append(call("c_interface.from_python"))
        bun.append(from_bun(python[0]["folder"], python[0]["prompt"]))
    rates = [max(run["tokens_per_second"] for run in runs) for runs in (bun, python)]
    same = sum(a == b for a, b in zip(bun[0]["tokens"], python[0]["tokens"], strict=True))
    report.table(f"{SMALL_MODEL}, tokens/s", "Bun", "mlx-lm", "Speed-up", "Target")
    report.comparison("decoding from Bun", rates, rates[0] / rates[1], 1)
    return report.row(
        "tokens that agree", str(same), "", "", report.verdict("Bun's tokens", same, TOKENS)
    )
