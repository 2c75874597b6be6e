"""`treadle bench`: what this machine gives with each number of threads, as a Markdown table."""

import platform
import time
from collections.abc import Callable

import treadle
import treadle.core as mx
from treadle._bench.llama import LLAMA_1B, Llama, Shape

MEMORY_BYTES = 512 << 20  # More than the caches hold.
MATRIX_SIDE = 2048
PROMPT, TOKENS = 256, 32
COLUMNS = ("Threads", "Memory, GB/s", "Matmul, GFLOP/s", "Prefill, tokens/s", "Decode, tokens/s")


def thread_counts() -> list[int]:
    """The powers of two below the default count, and that count."""
    most = treadle.thread_count()
    return [2**power for power in range((most - 1).bit_length())] + [most]


def best_seconds(run: Callable[[], None], budget: float) -> float:
    """The shortest of as many runs as start within `budget` seconds."""
    times: list[float] = []
    while not times or sum(times) < budget:
        start = time.perf_counter()
        run()
        times.append(time.perf_counter() - start)
    return min(times)


def print_row(cells: list[str]) -> None:
    padded = (cell.rjust(len(title)) for cell, title in zip(cells, COLUMNS, strict=True))
    print("|", " | ".join(padded), "|", flush=True)


def run(counts: list[int] | None, shape: Shape = LLAMA_1B, seconds: float = 40) -> None:
    """Shares about `seconds` among the figures, though each takes at least one run."""
    counts = counts or thread_counts()
    for count in counts:
        treadle.set_thread_count(count)  # A bad count is refused before any wait.
    treadle.set_thread_count(max(counts))
    mx.set_default_device(mx.cpu)
    print(f"Treadle {treadle.version()}, {treadle.instruction_set()} kernels")
    print(f"{treadle.processor_name()}, {platform.system()} {platform.release()}\n", flush=True)

    model = Llama(shape)
    prompt = mx.random.randint(0, shape.vocabulary, (1, PROMPT))
    memory = mx.arange(MEMORY_BYTES // 4, dtype=mx.float32)
    matrix = mx.random.normal((MATRIX_SIDE, MATRIX_SIDE))
    first_token, cache = model(prompt, [])
    mx.eval(memory, matrix, first_token, cache)

    def decode() -> None:
        token, grown = first_token, cache
        for _ in range(TOKENS):  # As in mlx-lm, a graph is built while the one before it runs.
            previous = token
            token, grown = model(token, grown)
            mx.async_eval(token)
            mx.eval(previous)
        mx.eval(token)

    workloads: list[tuple[float, Callable[[], None]]] = [
        (MEMORY_BYTES / 1e9, lambda: mx.eval(memory.sum())),
        (2 * MATRIX_SIDE**3 / 1e9, lambda: mx.eval(matrix @ matrix)),
        (PROMPT, lambda: mx.eval(model(prompt, []))),
        (TOKENS, decode),
    ]
    budget = min(3, seconds / (len(counts) * len(workloads)))
    print_row(list(COLUMNS))
    print_row(["-" * (len(title) - 1) + ":" for title in COLUMNS])
    for count in counts:
        treadle.set_thread_count(count)
        rates = [amount / best_seconds(work, budget) for amount, work in workloads]
        print_row([str(count), *(f"{rate:.1f}" for rate in rates)])
    print(
        f"\nMemory is a sum of {MEMORY_BYTES >> 20} MB,"
        f" and matmul is float32 of side {MATRIX_SIDE}."
        f"\nThe model is a 4-bit Llama with {model.nbytes / 1e6:.0f} MB of random weights: it reads"
        f" {PROMPT} tokens, and then writes {TOKENS}."
    )
