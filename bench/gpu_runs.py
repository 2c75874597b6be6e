"""Measurements on the GPU. Each is meant to have a new process to itself."""

from collections.abc import Callable
from typing import Any

import workloads
from op_runs import median_seconds
from workloads_mlx import Mlx
from workloads_torch import Torch

LARGE = {
    "GPT-2 step, bfloat16": (workloads.GPT_2, "bfloat16"),
    "GPT-2 step, float32": (workloads.GPT_2, "float32"),
}
NAMES = [*workloads.KERNELS, *workloads.TRAINING, *workloads.MODELS, *LARGE]


def left_to_cpu(work: Callable[[], object]) -> list[str]:
    import treadle

    with treadle.profile() as profile:
        work()
    return [op.name.split()[0] for op in profile.ops() if op.name.endswith("(on the CPU)")]


def measure(api: Any, name: str) -> dict[str, Any]:
    step = api.train_gpt(*LARGE[name]) if name in LARGE else getattr(api, name)()
    api.finish(step())
    magnitude = api.magnitude(step())
    median_seconds(lambda: api.finish(step()), 0.1)
    seconds = median_seconds(lambda: api.finish(step()), 0.2)
    on_cpu = left_to_cpu(lambda: api.finish(step())) if isinstance(api, Mlx) else []
    return {"seconds": seconds, "magnitude": magnitude, "on_cpu": on_cpu}


def measure_all(engine: str) -> dict[str, dict[str, Any]]:
    api = Torch(1, "cuda") if engine == "PyTorch" else Mlx(1)
    runs = {}
    for name in NAMES:
        try:
            runs[name] = measure(api, name)
        except (RuntimeError, MemoryError) as error:
            runs[name] = {"error": f"{engine} says: {error}"}
    return runs


def copy_bandwidth() -> float:
    """The bytes that a plain copy reads and writes in a second."""
    api = Mlx(1)
    source = api.mx.arange(1 << 29) + 1
    return float(2 * source.nbytes / median_seconds(lambda: api.finish(source + 1), 0.1))


def generation(name: str, prompt_length: int, tokens: int) -> dict[str, Any]:
    """Tokens/s in each phase, and the bytes of weights that each decoded token reads."""
    import treadle.core as mx
    from mlx_lm_runs import new_model, random_prompt, token_times
    from treadle.utils import tree_flatten

    model, _ = new_model(name)
    mx.eval(model.parameters())
    prompt = random_prompt(model, prompt_length)
    on_cpu = left_to_cpu(lambda: token_times(model, prompt, 2))
    runs = [token_times(model, prompt, tokens) for _ in range(3)]
    # The embedding is tied to the output layer, so all of it is read.
    weights = dict(tree_flatten(model.parameters())).values()
    return {
        "prefill": max(prompt_length / times[0] for times in runs),
        "decode": max(tokens / (times[-1] - times[0]) for times in runs),
        "bytes": sum(weight.nbytes for weight in weights),
        "on_cpu": on_cpu,
    }
