"""Sorting, indexing and lookups where PyTorch has no single answer, or reads out of bounds."""

import numpy as np
import pytest
from torch_client import Failure, at, atg, gradients, tensor


def longs(values):
    return tensor(np.array(values, "int64"))


def floats(*shape):
    return tensor(np.random.RandomState(0).uniform(-1, 1, shape).astype("float32"))


@pytest.mark.parametrize("descending", [False, True])
def test_equal_elements_keep_their_order(descending):
    values = np.random.RandomState(0).randint(0, 4, (3, 300))
    expected = np.argsort(-values if descending else values, kind="stable")
    np.testing.assert_array_equal(atg.argsort(longs(values), 1, descending).numpy(), expected)
    for k in (1, 7, 120):
        _, positions = atg.topk(longs(values), k, 1, descending, True)
        np.testing.assert_array_equal(positions.numpy(), expected[:, :k])


def test_an_undefined_index_keeps_its_dimension():
    x, picks = floats(2, 3, 4), [2, 0]
    found = atg.index(x, [at.new_tensor(), longs(picks)])
    np.testing.assert_array_equal(found.numpy(), x.numpy()[:, picks])
    found = atg.index(x, [longs([1, 0]), at.new_tensor(), longs(picks)])
    np.testing.assert_array_equal(found.numpy(), x.numpy()[[1, 0], :, picks])


def test_a_write_with_one_bad_index_changes_nothing():
    x = floats(3)
    before = x.numpy()
    with pytest.raises(Failure, match="index 3 is out of bounds"):
        atg.index_add_(x, 0, longs([0, 3]), floats(2))
    np.testing.assert_array_equal(x.numpy(), before)


@pytest.mark.parametrize(("offsets", "has_end"), [([0, 2, 1], False), ([0, 2], True), ([], True)])
def test_offsets_must_ascend_to_the_end(offsets, has_end):
    with pytest.raises(Failure, match="offsets must ascend"):
        atg.embedding_bag(
            floats(4, 2), longs([0, 1, 2]), longs(offsets), False, 1, False, None, has_end
        )


@pytest.mark.parametrize("label", [-1, 3])
def test_a_ctc_label_must_be_a_class(label):
    with pytest.raises(Failure, match=f"index {label} is out of bounds"):
        atg.ctc_loss(floats(4, 1, 3), longs([[1, label]]), [4], [2], 0, 1, False)


def test_sparse_lookups_accumulate_a_sparse_gradient():
    weight = atg.set_requires_grad(floats(4, 2), True)
    rows = atg.embedding(weight, longs([1, 3, 1]), 3, False, True)
    bags = atg.embedding_bag(weight, longs([0, 1]), longs([0]), False, 1, True, None, False)[0]
    for result in (rows, bags):
        at.backward(atg.sum(result, "float32"), False, False)
    assert atg.to_dense(atg.grad(weight)).numpy()[:, 0].tolist() == [0.5, 2.5, 0, 0]
    assert atg._indices(atg.grad(weight)).shape[0] == 1
    (found,) = gradients([atg.gather(weight, 0, longs([[2, 0]]), True)], [weight])
    assert atg._indices(found).numpy().tolist() == [[2, 0], [0, 1]]
