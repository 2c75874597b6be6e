"""libmlxc's messages and collectives, run by test_mlx_c.py on each of two ranks."""

import numpy as np

from mlxc_client import F32, I32, Client
from mpi_jobs import run_checks

c = Client()
world = c.distributed_init(True, "mpi")
rank = c.distributed_group_rank(world)


def values_of(owner):
    return np.arange(12, dtype=np.float32).reshape(4, 3) * (1 - 3 * owner) + owner


def check_each_rank_receives_what_the_other_sent():
    for sender, group in [(0, world), (1, None)]:
        values, numbers = values_of(sender), np.int32([7, -sender])
        if rank == sender:
            c.same(c.distributed_send(c.transpose(values), 1 - rank, group), values.T, 0)
            c.same(c.distributed_send(numbers, 1 - rank, group), numbers, 0)
        else:
            c.same(c.distributed_recv([3, 4], F32, sender, group), values.T, 0)
            received = c.distributed_recv_like(np.int32([0, 0]), sender, group)
            assert c.array_dtype(received) == I32
            c.same(received, numbers, 0)


def check_collectives_combine_both_ranks():
    both = np.stack([values_of(0), values_of(1)])
    assert c.distributed_group_size(world) == 2
    for name, expected in [
        ("all_gather", both.reshape(8, 3)),
        ("all_max", both.max(0)),
        ("all_min", both.min(0)),
        ("all_sum", both.sum(0)),
        ("sum_scatter", both.sum(0)[2 * rank : 2 * rank + 2]),
    ]:
        c.same(c.call(f"mlx_distributed_{name}", both[rank], world), expected, 0)


def check_a_split_group_orders_its_ranks_by_key():
    assert c.distributed_group_rank(c.distributed_group_split(world, 0, 1 - rank)) == 1 - rank


run_checks(globals())
c.close()
