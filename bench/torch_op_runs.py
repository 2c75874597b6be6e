"""Single large ops, through libtreadle_torch or through PyTorch."""

import importlib
import sys
import timeit
from pathlib import Path
from typing import Any

import numpy as np

ROOT = Path(__file__).resolve().parent.parent
RNG = np.random.default_rng(0)


def normal(*shape: int, scale: float = 1) -> Any:
    return scale * RNG.standard_normal(shape, np.float32)


def lstm(steps: int, batch: int, width: int) -> list[Any]:
    weights = [normal(4 * width, width, scale=0.05) for _ in range(2)]
    biases = [normal(4 * width) for _ in range(2)]
    states = [normal(1, batch, width) for _ in range(2)]
    layers_and_flags = [True, 1, 0.0, False, False, False]
    return [normal(steps, batch, width), states, weights + biases, *layers_and_flags]


def bags(mode: int) -> list[Any]:
    indices, offsets = RNG.integers(0, 50000, 80000), np.arange(0, 80000, 20)
    return [normal(50000, 64), indices, offsets, False, mode, False, None, False]


def cases() -> dict[str, tuple[str, list[Any]]]:
    """For each, the operator and all of its arguments."""
    x, image = normal(1024, 1024), normal(4, 128, 56, 56)
    points = [normal(1000, 64), normal(1000, 64)]
    logs, labels = normal(200, 32, 40) - 4, RNG.integers(1, 40, (32, 40))
    return {
        "lstm, batch 1": ("lstm", lstm(100, 1, 256)),
        "lstm, batch 32": ("lstm", lstm(100, 32, 256)),
        "group_norm": ("group_norm", [image, 32, normal(128), normal(128), 1e-5, False]),
        "reflection_pad2d": ("reflection_pad2d", [image, [2, 2, 2, 2]]),
        **{name: (name, [x]) for name in ("erfc", "lgamma", "digamma", "exp2", "elu", "gelu")},
        "gather": ("gather", [x, 1, RNG.integers(0, 1024, (1024, 512))]),
        "masked_select": ("masked_select", [x, normal(1024, 1024) > 0]),
        "embedding_bag, sum": ("embedding_bag", bags(0)),
        "embedding_bag, mean": ("embedding_bag", bags(1)),
        "embedding_bag, max": ("embedding_bag", bags(2)),
        "ctc_loss": ("ctc_loss", [logs, labels, [200] * 32, [40] * 32, 0, 1, False]),
        "cdist, p = 2": ("cdist", [*points, 2.0, 0]),
        "cdist, p = 2, by differences": ("cdist", [*points, 2.0, 2]),
        "cdist, p = 1": ("cdist", [*points, 1.0, 0]),
        "topk": ("topk", [x, 10, -1, True, True]),
    }


def measure(engine: str) -> dict[str, list[float]]:
    """For each case, the milliseconds and the median size of the first result's elements."""
    if engine == "torch":
        torch = importlib.import_module("torch")
        tensor, operators = torch.tensor, torch.ops.aten
    else:
        sys.path += [str(ROOT / "tests/torch_c"), str(ROOT / "frontends/torch_c")]
        client = importlib.import_module("torch_client")
        tensor, operators = client.tensor, client.atg

    def converted(value: Any) -> Any:
        if isinstance(value, list):
            return [converted(item) for item in value]
        return tensor(value) if isinstance(value, np.ndarray) else value

    def figures(operator: str, arguments: list[Any]) -> list[float]:
        function, values = getattr(operators, operator), converted(arguments)
        if operator == "gather" and engine != "torch":
            values.append(False)  # PyTorch takes sparse_grad only by name.
        result = function(*values)
        first = result[0] if isinstance(result, (list, tuple)) else result
        seconds = min(timeit.repeat(lambda: function(*values), number=1, repeat=9))
        return [1e3 * seconds, float(np.median(np.abs(first.numpy())))]

    return {name: figures(*case) for name, case in cases().items()}
