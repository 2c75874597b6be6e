"""Layers on input for which PyTorch is no reference, as where it reads out of bounds."""

import numpy as np
import pytest
from torch_client import Failure, at, atg, tensor


def ones(*shape):
    return tensor(np.ones(shape, "float32"))


@pytest.mark.parametrize("index", [-1, 4])
def test_the_gradient_of_max_pooling_refuses_an_index_outside_the_image(index):
    with pytest.raises(Failure, match="outside an image"):
        atg.adaptive_max_pool2d_backward(ones(1, 1, 1), ones(1, 2, 2), tensor([[[index]]]))


def test_a_window_of_only_padding_has_an_index_inside_the_image():
    values, indices = atg.max_pool1d_with_indices(ones(1, 1, 2), 1, 2, 0, 1, True)
    assert values.tolist() == [[[1, -np.inf]]]
    assert indices.tolist() == [[[0, 1]]]


def test_an_integer_convolution_that_would_be_rounded_is_refused():
    large = tensor([[[2**30 + 1]]])
    with pytest.raises(Failure, match="2\\^53"):
        atg.conv1d(large, large, None, 1, 0, 1, 1)


def test_a_scale_that_leads_past_the_input_repeats_its_edge():
    resized = atg.upsample_linear1d(tensor([[[1.0, 2.0]]]), 3, False, 1e-300)
    assert resized.tolist() == [[[2, 2, 2]]]


def test_lengths_beyond_the_padded_batch_are_refused():
    with pytest.raises(Failure, match="lengths must be from 1 to 2"):
        atg._pack_padded_sequence(ones(2, 1), tensor([3]), False)


def test_dropout_acts_between_recurrent_layers_and_follows_the_seed():
    identity, nothing = tensor(np.eye(64, dtype="float32")), tensor(np.zeros((64, 64), "float32"))
    state = tensor(np.zeros((2, 1, 64), "float32"))

    def run(seed):
        at.manual_seed(seed)
        weights = [identity, nothing] * 2
        outputs, last = atg.rnn_relu(
            ones(1, 1, 64), state, weights, False, 2, 0.5, True, False, False
        )
        assert (last.numpy()[0] == 1).all()
        return outputs.numpy().flatten().tolist()

    assert set(run(1)) == {0, 2}
    assert run(1) == run(1) != run(2)
