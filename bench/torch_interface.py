"""libtreadle_torch: small and large ops, inference and training, beside eager PyTorch."""

import argparse
import copy
import importlib
import itertools
import math
import subprocess
import sys
import tempfile
import timeit
from collections.abc import Callable
from pathlib import Path
from typing import Any

from processes import call
from report import Report

ROOT = Path(__file__).resolve().parent.parent
MODEL_REPEATS = 8
STATEMENTS = {
    "add": "a + b",
    "add_": "a.add_(b)",
    "mul by a number": "a * 2.0",
    "view": "a.view(16)",
    "sum": "a.sum()",
    "mm": "a.mm(b)",
    "mul, with grad": "leaf * b",
}
WRITES = {
    "replay buffer step": """
step = next(steps)
buffer[step % 20000].copy_(row)
source = buffer[step * 7 % 20000]
kept[step % 1000] = torch.empty_like(source).copy_(source)""",
    "index_copy_": "buffer.index_copy_(0, index, matrix)",
    "index_add_": "buffer.index_add_(0, index, matrix)",
    "index_put_": "buffer.index_put_([index], matrix)",
    "index_fill_": "buffer.index_fill_(0, index, 1.0)",
    "scatter_": "buffer.scatter_(0, everywhere, matrix)",
    "put_": "buffer.put_(elements, row)",
}


def nanoseconds(statements: dict[str, str], names: dict[str, Any]) -> dict[str, float]:
    return {
        name: min(timeit.repeat(statement, globals=names, number=20000, repeat=9)) / 20000 * 1e9
        for name, statement in statements.items()
    }


def from_pytorch() -> dict[str, float]:
    import torch

    names = {name: torch.zeros(4, 4, requires_grad=name == "leaf") for name in ("a", "b", "leaf")}
    return nanoseconds(STATEMENTS, names)


def writes_from_pytorch() -> dict[str, float]:
    import torch

    names = {
        "torch": torch,
        "steps": itertools.count(1),
        "kept": [None] * 1000,
        "buffer": torch.ones(20000, 256),
        "row": torch.ones(256),
        "matrix": torch.ones(1, 256),
        "index": torch.tensor([7]),
        "everywhere": torch.full((1, 256), 7),
        "elements": torch.arange(256),
    }
    return nanoseconds(WRITES, names)


def milliseconds(step: Callable[[], object]) -> float:
    return 1e3 * min(timeit.repeat(step, number=1, repeat=MODEL_REPEATS))


def models_from_pytorch(folder: str) -> dict[str, list[float]]:
    """Saves the models for torch_models. For each, the times in two layouts, and a check sum."""
    import torch
    from torch import nn

    sys.path.append(str(ROOT / "tests/torch_c"))
    torch.manual_seed(0)
    resnet = importlib.import_module("script_models").resnet18()
    cnn = nn.Sequential(
        *(
            nn.Conv2d(1, 32, 5),
            nn.MaxPool2d(2),
            nn.Conv2d(32, 64, 5),
            nn.MaxPool2d(2),
            nn.Flatten(),
        ),
        *(nn.Linear(1024, 1024), nn.ReLU(), nn.Dropout(0.5), nn.Linear(1024, 10)),
    ).eval()
    images, digits = torch.randn(8, 3, 224, 224), torch.rand(256, 1, 28, 28)
    labels = torch.randint(10, (256,))
    torch.jit.trace(resnet, images[:1], check_trace=False).save(f"{folder}/resnet.pt")
    inputs = {"images": images, "digits": digits, "labels": labels}
    torch.save({**cnn.state_dict(), **inputs}, f"{folder}/tensors.pt")

    def inference(model: Any, x: Any) -> float:
        with torch.no_grad():
            return milliseconds(lambda: model(x))

    def training(model: Any, x: Any) -> float:
        adam = torch.optim.Adam(model.train().parameters(), 1e-3, fused=True)

        def step() -> None:
            adam.zero_grad()
            nn.functional.cross_entropy(model(x), labels).backward()
            adam.step()

        return milliseconds(step)

    def measure(run: Callable[[Any, Any], float], model: Any, x: Any) -> list[float]:
        times = [
            run(copy.deepcopy(model).to(memory_format=layout), x.contiguous(memory_format=layout))
            for layout in (torch.contiguous_format, torch.channels_last)
        ]
        return [*times, float(model(x).detach().abs().mean())]

    figures = {f"ResNet-18, batch {n}": measure(inference, resnet, images[:n]) for n in (1, 8)}
    return {**figures, "CNN training step": measure(training, cnn, digits)}


def output_of(program: str, *arguments: object) -> list[list[str]]:
    command = [str(ROOT / "build/dev/bench" / program), *map(str, arguments)]
    return [line.split("\t") for line in subprocess.check_output(command, text=True).splitlines()]


def report_models(report: Report, python: str) -> None:
    with tempfile.TemporaryDirectory() as folder:
        theirs = call("torch_interface.models_from_pytorch", folder, python=python)
        ours = output_of("torch_models", folder, MODEL_REPEATS)
    columns = ["Treadle", "PyTorch", "PyTorch, channels-last", "Speed-up", "Target"]
    report.table("Models through libtreadle_torch, ms", *columns)
    for model, form, time, check_sum in ours:
        *times, expected = theirs[model]
        if not math.isclose(float(check_sum), expected, rel_tol=1e-4):
            raise SystemExit(f"{model}{form} gives {check_sum}, and PyTorch {expected}")
        report.comparison(model + form, [float(time), *times], min(times) / float(time), 1)


def report_ops(report: Report, python: str, rounds: int) -> None:
    run = "torch_op_runs.measure"
    turns = [(call(run, "treadle"), call(run, "torch", python=python)) for _ in range(rounds)]
    report.table("Large ops of libtreadle_torch, ms", "Treadle", "PyTorch", "Speed-up", "Target")
    for name, (_, check_sum) in turns[0][0].items():
        expected = turns[0][1][name][1]
        if not math.isclose(check_sum, expected, rel_tol=1e-4):
            raise SystemExit(f"{name} gives {check_sum}, and PyTorch {expected}")
        ours, theirs = (min(turn[side][name][0] for turn in turns) for side in (0, 1))
        report.comparison(name, [ours, theirs], theirs / ours, 0.9)


def report_calls(
    report: Report, args: argparse.Namespace, program: str, peer: str, target: float
) -> float:
    """Adds a row for each call that `program` times, and gives its highest figure of memory."""
    ours, theirs, memory = [], [], []
    for _ in range(args.rounds):  # In turns, since a shared machine's speed drifts.
        *costs, (figure,) = output_of(program)
        ours.append({name: float(cost) for name, cost in costs})
        memory.append(float(figure))
        theirs.append(call(f"torch_interface.{peer}", python=args.torch))
    for name in theirs[0]:
        cost, their_cost = (min(run[name] for run in runs) for runs in (ours, theirs))
        report.comparison(name, [cost, their_cost], their_cost / cost, target)
    return max(memory)


def report_speed(report: Report, args: argparse.Namespace) -> None:
    if not args.torch:
        return report.say("\nNo interpreter has PyTorch, so libtreadle_torch is left out.")
    columns = ["Treadle", "PyTorch", "Speed-up", "Target"]
    report.table("libtreadle_torch on a 4x4 tensor, ns", *columns)
    leaked = report_calls(report, args, "torch_calls", "from_pytorch", 1)
    report.table("libtreadle_torch on one row of a 20 MB tensor, ns", *columns)
    grown = report_calls(report, args, "torch_writes", "writes_from_pytorch", 0.5)
    report.table("libtreadle_torch's memory", "Figure", "Target")
    report.figure("Bytes left after a million calls and their frees", leaked, most=0)
    report.figure("MB added by the writes of rows, with 1 MB of copies kept", grown, most=5)
    report_ops(report, args.torch, args.rounds)
    return report_models(report, args.torch)
