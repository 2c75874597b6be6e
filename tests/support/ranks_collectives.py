"""Run on every rank by test_distributed.py. Each rank can work out what all the others hold."""

import functools
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import treadle
import treadle.core as mx
from mpi_jobs import run_checks
from support import DTYPES, check, found_late, sample, to_numpy

dist = mx.distributed
world = dist.init(strict=True, backend="mpi")
RANK, SIZE = world.rank(), world.size()
NEXT, PREVIOUS = (RANK + 1) % SIZE, (RANK - 1) % SIZE
FOLDER = Path(sys.argv[1])


def everyones(dtype, *shape):
    """One entry for each rank. Integers span their whole range, so their sums wrap."""
    if dtype == mx.bool_:
        return mx.array(sample(SIZE, *shape) > 1)
    if mx.issubdtype(dtype, mx.integer):
        noise = np.random.default_rng(0).integers(0, 256, (SIZE, *shape, dtype.size), np.uint8)
        return mx.array(noise).view(dtype).squeeze(-1)
    whole = np.round(sample(SIZE, *shape) * 100)  # Their sums are exact in float32.
    return mx.array(whole + 1j * whole[::-1] if dtype == mx.complex64 else whole).astype(dtype)


def total_of(values):
    numbers = to_numpy(values)
    return to_numpy(mx.array(numbers.sum(0, numbers.dtype), values.dtype))


def check_every_dtype():
    for dtype in (getattr(mx, name) for name in DTYPES):
        values = everyones(dtype, 2 * SIZE, 700)
        own, numbers, total = values[RANK], to_numpy(values), total_of(values)
        check(dist.all_sum(own), total, dtype=dtype)
        check(dist.all_max(own), numbers.max(0), dtype=dtype)
        check(dist.all_min(own), numbers.min(0), dtype=dtype)
        check(dist.all_gather(own), np.concatenate(numbers), dtype=dtype)
        check(dist.sum_scatter(own), np.split(total, SIZE)[RANK], dtype=dtype)
        sent, received = dist.send(own, NEXT), dist.recv_like(own, PREVIOUS)
        mx.eval(sent, received)
        check(sent, numbers[RANK], dtype=dtype)
        check(received, numbers[PREVIOUS], dtype=dtype)


def check_layouts_and_special_values():
    values = everyones(mx.float32, SIZE, SIZE)
    for view in (mx.transpose, mx.flip, lambda x: mx.broadcast_to(x[0], x.shape), lambda x: x[:0]):
        views = np.stack([to_numpy(view(entry)) for entry in values])
        check(dist.all_sum(view(values[RANK])), views.sum(0))
        check(dist.all_gather(view(values[RANK])), np.concatenate(views))
        check(dist.sum_scatter(view(values[RANK])), np.split(views.sum(0), SIZE)[RANK])
    check(dist.all_sum(1), SIZE, dtype=mx.int32)
    check(dist.all_gather(RANK), np.arange(SIZE))
    one_nan_each = mx.where(mx.arange(SIZE) == RANK, mx.nan, 1.0)
    check(dist.all_max(one_nan_each), np.full(SIZE, np.nan))
    check(dist.all_min(one_nan_each), np.full(SIZE, np.nan))
    kept = mx.ones(1000) + 1
    mx.eval(kept, dist.all_sum(kept))
    check(kept, np.full(1000, 2))


def check_arrays_of_several_pieces():
    base = np.arange(SIZE * 300_001, dtype=np.int32)
    own, total = mx.array(base * (RANK + 1)), base * (SIZE * (SIZE + 1) // 2)
    check(dist.all_sum(own), total)
    check(dist.all_sum(own + 0), total)  # In place.
    check(dist.all_max(own), base * SIZE)
    check(dist.all_gather(own), np.concatenate([base * (rank + 1) for rank in range(SIZE)]))
    check(dist.sum_scatter(own), np.split(total, SIZE)[RANK])
    long = mx.arange(5_000_000)
    sent, received = dist.send(long + RANK, NEXT), dist.recv_like(long, PREVIOUS)
    mx.eval(received, sent)  # All send first, and none waits for that.
    assert mx.array_equal(received, long + PREVIOUS)


def check_groups():
    same_parity = range(RANK % 2, SIZE, 2)
    half = world.split(RANK % 2)
    assert (half.rank(), half.size()) == (RANK // 2, len(same_parity))
    check(dist.all_sum(RANK, group=half), sum(same_parity))
    check(dist.all_gather(RANK, group=world.split(0, SIZE - RANK)), np.arange(SIZE)[::-1])
    assert half.split(RANK).split(0).size() == 1


def check_the_order_is_that_of_the_program():
    def three(x):
        sums = [dist.all_sum(x * factor) for factor in (1, 10, 100)]
        order = sums if RANK % 2 else sums[::-1]
        return [functools.reduce(mx.maximum, order), *sums]

    compiled = mx.compile(three)
    for function in (three, compiled, compiled):
        results = function(mx.ones(4))
        mx.async_eval(results)
        check(mx.stack(results)[:, 0], np.array([100, 1, 10, 100]) * SIZE)


def check_a_compiled_function_exchanges_on_every_call():
    @mx.compile
    def step(x):
        sent = dist.send(x, NEXT)
        return sent, dist.recv((), mx.int32, PREVIOUS), dist.all_sum(x if RANK == 0 else 0)

    for turn in range(3):
        results = step(mx.array(10 * turn + RANK))
        mx.eval(results)
        check(mx.stack(results), np.array([RANK, PREVIOUS, 0]) + 10 * turn)


def check_derivatives_against_one_process():
    values, changes = mx.array(sample(SIZE, SIZE, 3)), mx.array(sample(SIZE, SIZE, 3, seed=1))
    values[:, 0, 0] = 1  # A tie.
    cases = [
        (dist.all_sum, lambda x: x.sum(0)),
        (dist.all_max, lambda x: x.max(0)),
        (dist.all_min, lambda x: x.min(0)),
        (dist.all_gather, lambda x: x.flatten(0, 1)),
        (lambda x: dist.all_gather(mx.sin(dist.sum_scatter(x))), lambda x: mx.sin(x.sum(0))),
    ]

    def derivatives(function, x, change):
        gradient = mx.grad(lambda x: mx.sin(function(x)).sum())
        curvature = mx.vjp(gradient, [x], [change])[1][0]
        return gradient(x), curvature, mx.jvp(function, [x], [change])[1][0]

    for spread, whole in cases:
        gradient, curvature, tangent = derivatives(spread, values[RANK], changes[RANK])
        expected = derivatives(whole, values, changes)
        check(gradient, expected[0][RANK], 1e-5)
        check(curvature, expected[1][RANK], 1e-5)
        check(tangent, expected[2], 1e-5)
        batch = mx.stack([values, changes])
        check(mx.vmap(spread)(batch[:, RANK]), mx.vmap(whole)(batch), 1e-5)
    passing = mx.grad(lambda x: (3 * dist.send(x, NEXT) + dist.recv_like(x, PREVIOUS)).sum())
    check(passing(mx.ones(2)), [3, 3])


def check_export():
    def function(x):
        sent = dist.send(x, NEXT)
        return dist.all_gather(dist.all_max(sent)), dist.recv_like(x, PREVIOUS)

    path = str(FOLDER / f"{RANK}.mlxfn")
    mx.export_function(path, function, mx.array([0]))
    gathered, received = mx.import_function(path)(mx.array([RANK]))
    mx.eval(gathered, received)
    check(gathered, [SIZE - 1] * SIZE)
    check(received, [PREVIOUS])
    part = world.split(0)
    with pytest.raises(ValueError, match="cannot be exported"):
        mx.export_function(path, lambda x: dist.all_sum(x, group=part), mx.array([0]))


def check_bad_arguments():
    for peer in (-1, RANK, SIZE):
        with pytest.raises(ValueError, match=r"\[send\] the other end must be another rank"):
            dist.send(mx.ones(1), peer)
        with pytest.raises(ValueError, match=r"\[recv\] the other end must be another rank"):
            dist.recv((1,), mx.int8, peer)
    with pytest.raises(ValueError, match=r"\[recv\]"):
        dist.recv((-1,), mx.int8, NEXT)
    with pytest.raises(ValueError, match=f"must divide among {SIZE} ranks"):
        dist.sum_scatter(mx.ones(SIZE + 1))


def check_disagreement_raises_everywhere():
    first = RANK == 0
    for result in (
        dist.all_sum(mx.ones(0 if first else 5)),
        dist.all_sum(mx.ones(5, mx.int32 if first else mx.float32)),
        (dist.all_max if first else dist.all_gather)(mx.ones(5)),
    ):
        with pytest.raises(RuntimeError, match=r"rank \d asks for .*, but rank \d asks for "):
            mx.eval(result)
    sent, received = dist.send(mx.ones(100_000), NEXT), dist.recv((3,), mx.float32, PREVIOUS)
    with pytest.raises(RuntimeError, match=r"expects 3 float32, but rank \d sends 100000 float32"):
        mx.eval(sent, received)
    check(dist.all_sum(1), SIZE)


def check_a_failed_input_raises_everywhere():
    x = mx.ones(3)[found_late(mx.array([7 if RANK == 0 else 1]))]
    error, text = (IndexError, "7") if RANK == 0 else (RuntimeError, "rank 0 has failed: .*7")
    with pytest.raises(error, match=text):
        mx.eval(dist.all_sum(dist.all_sum(x)))
    if RANK < 2:
        with pytest.raises(error, match=text):
            mx.eval(dist.send(x, 1) if RANK == 0 else dist.recv_like(x, 0))
    check(dist.all_sum(1), SIZE)


def check_the_ranks_share_the_processors():
    processors = dist.all_max(mx.array([cpu in os.sched_getaffinity(0) for cpu in range(1024)]))
    assert dist.all_sum(treadle.thread_count()).item() <= max(SIZE, processors.sum().item())


def check_a_child_process_is_no_rank():
    if RANK == 0:
        program = "import treadle.core as mx; print(mx.distributed.init().size())"
        assert subprocess.check_output([sys.executable, "-c", program]) == b"1\n"


run_checks(globals())
