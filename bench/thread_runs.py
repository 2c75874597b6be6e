"""One workload on several numbers of threads. Each is meant to have a new process to itself."""

from collections.abc import Callable

import numpy as np

import treadle
import treadle.core as mx
from network_runs import on_treadle
from op_runs import median_seconds
from workloads_mlx import Mlx

PROMPT, TOKENS = 256, 32


def best_by_count(measure: Callable[[], list[float]], counts: list[int], rounds: int) -> np.ndarray:
    """For each figure that `measure` gives, the highest with each count of threads."""

    def on(count: int) -> list[float]:
        treadle.set_thread_count(count)
        return measure()

    on(counts[-1])
    return np.asarray(np.max([[on(count) for count in counts] for _ in range(rounds)], axis=0).T)


def generation(shape: str, counts: list[int], rounds: int) -> dict[str, list[float]]:
    """Tokens/s in each phase, for a 4-bit Llama."""
    from mlx_lm_runs import new_model, random_prompt, token_times

    model, _ = new_model(shape)
    mx.eval(model.parameters())
    prompt = random_prompt(model, PROMPT)

    def measure() -> list[float]:
        times = token_times(model, prompt, TOKENS)
        return [PROMPT / times[0], TOKENS / (times[-1] - times[0])]

    prefill, decode = best_by_count(measure, counts, rounds).tolist()
    return {"prefill": prefill, "decode": decode}


def steps(name: str, counts: list[int], rounds: int) -> list[float]:
    """Steps/s of the training step "train_gpt", or of a network."""
    step = Mlx(1).train_gpt() if name == "train_gpt" else on_treadle(name, 1)
    return list(best_by_count(lambda: [1 / median_seconds(step, 0.3)], counts, rounds)[0])
