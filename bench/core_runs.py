"""Records the stages of a workload, as it would be cut for more threads than the machine has."""

import os
import timeit
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from mlx_lm.models.cache import make_prompt_cache
from mlx_lm.utils import load_model

import treadle
import treadle.core as mx
from mlx_lm_runs import random_prompt
from network_runs import on_treadle
from workloads import Step
from workloads_mlx import Mlx

PROMPT = 256
Stages = list[tuple[float, list[float]]]
# Does what is not timed, and returns what is.
Workload = Callable[[], Step]


# mlx-lm builds each graph while the last one runs, so building is left out for the Llama.
def prefill(folder: str) -> Workload:
    model, _ = load_model(Path(folder))
    prompt = random_prompt(model, PROMPT)[None]

    def build() -> Step:
        cache = make_prompt_cache(model)
        model(prompt, cache)
        return partial(mx.eval, [layer.state for layer in cache])

    return build


def decode(folder: str) -> Workload:
    model, _ = load_model(Path(folder))
    cache = make_prompt_cache(model)
    prompt = random_prompt(model, PROMPT + 1)[None]
    mx.eval(model(prompt, cache))

    def build() -> Step:
        for layer in cache:
            layer.trim(1)
        return partial(mx.eval, model(prompt[:, -1:], cache))

    return build


def resnet50(_: str) -> Workload:
    step = on_treadle("resnet50", 1)
    return lambda: step


def train_gpt(_: str) -> Workload:
    step = Mlx(1).train_gpt()
    return lambda: step


def record(step: Step, threads: int, turn: int) -> Stages:
    """The processors take turns, since a shared machine's differ in speed."""
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, [sorted(allowed)[turn % len(allowed)]])
    mx._profile.start_recording_stages(threads)
    step()
    stages = mx._profile.stop_recording_stages()
    os.sched_setaffinity(0, allowed)
    return [(stage.seconds_before, stage.tile_seconds) for stage in stages]


def typical(recordings: list[Stages]) -> Stages:
    """The median of each time, so that an interruption by the system is not taken for a tile."""
    return [
        (float(np.median([s[0] for s in same])), np.median([s[1] for s in same], axis=0).tolist())
        for same in zip(*recordings, strict=True)
    ]


def measure(workload: str, folder: str, counts: list[int], rounds: int) -> dict[str, Any]:
    """The stages for each count of threads, and the seconds of a wait.

    It also gives recordings for this machine's threads, each with the seconds of a real run.
    """
    build = globals()[workload](folder)
    for _ in range(4):  # By then, weights that do not change are packed.
        build()()
    turns = [[record(build(), n, turn) for n in counts] for turn in range(rounds)]
    checks = []
    for turn in range(2 * rounds):
        stages = record(build(), treadle.thread_count(), turn)
        build()()  # After a recording, the team is asleep and may share one processor.
        checks.append((stages, timeit.timeit(build(), number=1)))
    return {
        "stages": [typical(list(recordings)) for recordings in zip(*turns, strict=True)],
        "checks": checks,
        "wait": mx._profile.measure_stage_seconds(),
    }
