"""Batched and meta tensors, whose elements the cases cannot read."""

import numpy as np
import pytest
from torch_client import Failure, atg, gradients, tensor

VALUES = np.arange(6, dtype="float32").reshape(2, 3)


def test_ops_run_on_each_example_of_a_batch():
    x = tensor(VALUES, requires_grad=True)
    column = atg._add_batch_dim(x, 1, 1)
    assert list(column.shape) == [2]
    totals = atg._remove_batch_dim(atg.sum(atg.mul1(column, 2.0), "float32"), 1, 3, 0)
    np.testing.assert_array_equal(totals.numpy(), 2 * VALUES.sum(0))
    np.testing.assert_array_equal(gradients([totals], [x])[0].numpy(), np.full((2, 3), 2))


def test_batches_of_two_levels_make_every_pair():
    left, right = (atg._add_batch_dim(tensor(VALUES[n]), 0, n + 1) for n in (0, 1))
    pairs = atg.mul(left, right)
    inner_first = atg._remove_batch_dim(atg._remove_batch_dim(pairs, 2, 3, 0), 1, 3, 0)
    outer_first = atg._remove_batch_dim(atg._remove_batch_dim(pairs, 1, 3, 0), 2, 3, 1)
    for found in (inner_first, outer_first):
        np.testing.assert_array_equal(found.numpy(), np.outer(*VALUES))


def test_batched_tensor_is_not_written_in_place():
    with pytest.raises(Failure, match="batched"):
        atg.neg_(atg._add_batch_dim(tensor(VALUES), 0, 1))


def test_meta_tensor_has_sizes_and_no_memory():
    huge = atg.add(atg.empty_meta([2**30, 1], "float32", -1), atg.empty_meta([2**20], "int64", -1))
    assert (list(huge.shape), huge.dtype) == ([2**30, 2**20], "float32")
    with pytest.raises(Failure, match="meta"):
        atg.exp(huge)
