"""Measurements of the workloads. Each is meant to have a new process to itself."""

import importlib.metadata
import statistics
import time
from typing import Any

from processes import process_bytes
from workloads import Step
from workloads_mlx import Mlx
from workloads_torch import Torch


def median_seconds(step: Step, duration: float = 0.5) -> float:
    times: list[float] = []
    while len(times) < 3 or sum(times) < duration:
        start = time.perf_counter()
        step()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def measure(engine: str, name: str, size: float, duration: float = 0.5) -> dict[str, float]:
    """Seconds a step, the mean size of its result, and the resident peak above the imports."""
    api = (Torch if engine == "PyTorch" else Mlx)(size)
    after_imports = process_bytes("VmRSS")
    step = getattr(api, name)()
    api.finish(step())
    magnitude = api.magnitude(step())  # A training loss shows the first update only now.
    seconds = median_seconds(lambda: api.finish(step()), duration)
    return {
        "seconds": seconds,
        "magnitude": magnitude,
        "peak": process_bytes("VmHWM") - after_imports,
    }


def version_of(package: str) -> str:
    return importlib.metadata.version(package)


def idle_share() -> float:
    """The share of one core that a process uses while it sleeps after threaded background work."""
    api = Mlx(1)
    api.mx.async_eval(api.gemm_f32()())
    api.mx.synchronize()
    start = time.process_time()
    time.sleep(1)
    return time.process_time() - start


def attention_cost(length: int) -> dict[str, float]:
    """Seconds and resident bytes for causal attention and its gradients."""
    api = Mlx(1)
    mx = api.mx
    before = process_bytes("VmRSS")
    inputs = [mx.random.normal((1, 8, length, 64)) for _ in range(3)]

    def total(*qkv: Any) -> Any:
        return mx.fast.scaled_dot_product_attention(*qkv, scale=0.125, mask="causal").sum()

    seconds = median_seconds(lambda: mx.eval(mx.value_and_grad(total, (0, 1, 2))(*inputs)))
    return {"seconds": seconds, "peak": process_bytes("VmHWM") - before}
