"""Autograd across several calls: accumulation, modes, writes through views and saved tensors."""

import contextlib

import numpy as np
import pytest
from torch_client import Failure, at, atg, gradients, tensor


def leaf(values):
    return tensor(values, requires_grad=True)


def total(x):
    return atg.sum(x, "float32")


def backward(x, keep_graph=False, create_graph=False):
    at.backward(total(x), keep_graph, create_graph)


@contextlib.contextmanager
def no_grad():
    before = at.grad_set_enabled(False)
    try:
        yield
    finally:
        at.grad_set_enabled(before)


def test_gradients_accumulate_into_the_same_tensor():
    x = leaf([1.0, 2.0])
    assert not at.defined(atg.grad(x))
    backward(atg.mul(x, x))
    grad = atg.grad(x)
    backward(atg.mul1(x, 10))
    assert grad.tolist() == [12, 14]


def test_two_leaves_never_share_a_gradient():
    x, y = leaf([1.0]), leaf([2.0])
    backward(atg.add(x, y))
    atg.zero_(atg.grad(x))
    assert atg.grad(y).tolist() == [1]


def test_a_graph_is_freed_unless_it_is_kept():
    x = leaf([3.0])
    y = atg.mul(x, x)
    backward(y, keep_graph=True)
    backward(y)
    with pytest.raises(Failure, match="already freed"):
        backward(y)
    assert atg.grad(x).tolist() == [12]


def test_run_backward_takes_any_order_and_accumulates_nothing():
    x, unused = leaf([2.0]), leaf([1.0])
    y = atg.mul(atg.mul(x, x), x)
    for expected in (12, 12, 6):
        y, nothing = gradients([y], [x, unused], create_graph=True)
        assert y.tolist() == [expected] and nothing is None
    assert not at.defined(atg.grad(x))


def test_run_backward_reaches_an_inner_tensor():
    inner = atg.mul1(leaf([2.0]), 3)
    assert gradients([atg.mul(inner, inner)], [inner])[0].tolist() == [12]


def test_grad_has_a_graph_when_one_is_created():
    x = leaf([3.0])
    backward(atg.mul(x, x), keep_graph=True, create_graph=True)
    assert gradients([atg.grad(x)], [x])[0].tolist() == [2]


@pytest.mark.parametrize(
    ("action", "message"),
    [
        (lambda x: at.backward(x, False, False), "one element"),
        (lambda x: backward(atg.detach(x)), "does not require grad"),
        (lambda x: gradients([x], [atg.detach(x)]), "inputs does not require grad"),
        (lambda x: atg.add_1(x, 1), "leaf that requires grad"),
        (lambda x: atg.exp_out(tensor([0.0, 0.0]), x), "has no derivative"),
        (lambda x: atg.resize_(x, [3]), "cannot be resized"),
        (lambda x: atg.requires_grad_(atg.exp(x), False), "only a leaf"),
    ],
)
def test_misuse_is_refused_and_changes_nothing(action, message):
    x = leaf([1.0, 2.0])
    with pytest.raises(Failure, match=message):
        action(x)
    assert x.tolist() == [1, 2]


def test_a_leaf_may_be_written_through_a_view_but_then_collects_no_gradient():
    x = leaf([1.0, 2.0])
    at.fill_double(at.get(x, 0), 5)
    assert gradients([atg.mul(x, x)], [x])[0].tolist() == [10, 4]
    with pytest.raises(Failure, match="is a leaf no more"):
        backward(x)


def test_no_grad_mode_records_nothing_and_may_change_a_leaf():
    x = leaf([1.0])
    with no_grad():
        assert not at.requires_grad(atg.exp(x))
        atg.add_1(x, 1)
    assert at.requires_grad(x) and x.tolist() == [2]


def test_a_write_through_a_view_reaches_the_base_and_its_other_views():
    x, w = leaf([[1.0, 2.0], [3.0, 4.0]]), leaf([10.0, 20.0])
    base = atg.clone(x)
    column = atg.select(base, 1, 1)
    atg.mul_(at.get(base, 0), w)
    assert column.tolist() == [40, 4]
    by_x, by_w = gradients([column], [x, w])
    assert by_x.tolist() == [[0, 20], [0, 1]] and by_w.tolist() == [0, 2]


def test_a_buffer_comes_to_require_grad_through_a_view():
    x, buffer = leaf([1.0, 2.0]), atg.zeros([3, 2], "float32", -1)
    for row in range(3):
        at.copy_(at.get(buffer, row), atg.mul1(x, row + 1))
    at.fill_double(at.get(buffer, 1), 0)
    assert gradients([buffer], [x])[0].tolist() == [4, 4]


def test_a_changed_argument_that_the_gradient_needs_is_an_error():
    x, factor = leaf([1.0]), tensor([2.0])
    y = atg.mul(x, factor)
    atg.add_1(at.get(factor, 0), 1)
    with pytest.raises(Failure, match="modified by an in-place operation"):
        backward(y)
    assert not at.defined(atg.grad(x))


@pytest.mark.parametrize("op", [atg.exp, lambda x: atg.relu_(atg.clone(x))])
def test_a_changed_result_that_the_gradient_needs_is_an_error(op):
    y = op(leaf([1.0]))
    atg.add_1(y, 1)
    with pytest.raises(Failure, match="modified by an in-place operation"):
        backward(y)


def test_changes_that_pytorch_allows_are_no_error():
    x, addend = leaf([2.0]), tensor([2.0])
    y = atg.div(atg.add(x, addend), x)
    atg.zero_(addend)
    backward(atg.relu_(atg.mul_(y, x)))
    assert atg.grad(x).tolist() == [1]


def test_relu_saves_its_input_so_that_a_residual_can_be_added_in_place():
    x = leaf([1.0, -2.0, 3.0])
    assert gradients([atg.add_(atg.relu(x), x)], [x])[0].tolist() == [2, 1, 2]


def test_ops_that_save_nothing_serve_several_backward_passes():
    x = leaf(np.ones((128, 256), "float32"))
    shared = atg.flip(atg.add(x, x), [0])
    for factor in (1, 10):
        backward(atg.mul(shared, tensor([float(factor)])))
    assert (atg.grad(x).numpy() == 22).all()


def test_a_copy_has_a_gradient_of_its_own_and_gives_zeros_to_what_it_replaces():
    x, replaced = leaf([1.0, 2.0]), leaf([3.0, 4.0])
    y = atg.clone(replaced)
    at.copy_(y, x)
    found = gradients([atg.mul1(y, 2), atg.mul1(x, 10)], [y, x, replaced])
    assert [gradient.tolist() for gradient in found] == [[2, 2], [12, 12], [0, 0]]


@pytest.mark.parametrize("op", [atg.round, atg.floor, atg.ceil, atg.trunc, atg.sign])
def test_a_step_function_has_a_gradient_of_zeros(op):
    x = leaf([1.2])
    backward(op(x))
    assert atg.grad(x).tolist() == [0]


def test_a_write_through_data_is_no_error_and_the_gradient_sees_it():
    x, factor = leaf([1.0, 2.0]), tensor([3.0, 4.0])
    square, product, power = atg.mul(x, x), atg.mul(x, factor), atg.exp(x)
    for changed in (x, factor):
        atg.mul_1(atg.data(changed), 10)
    at.fill_double(atg.data(power), 5)
    found = [gradients([root], [x])[0].tolist() for root in (square, product, power)]
    assert found == [[20, 40], [30, 40], [5, 5]]
    atg.mul_1(atg.detach(x), 1)
    with pytest.raises(Failure, match="modified by an in-place operation"):
        backward(square)


def test_a_write_through_data_does_not_reach_a_saved_copy():
    x, y = leaf([2.0]), leaf([0.0])
    with no_grad():
        at.copy_(y, x)
    product = atg.mul(x, y)
    at.fill_double(atg.data(x), 5)
    assert [gradient.tolist() for gradient in gradients([product], [x, y])] == [[2], [5]]


def test_batch_norm_may_train_twice_before_a_backward_pass():
    x, mean, variance = leaf([[1.0], [3.0]]), tensor([0.0]), tensor([1.0])
    first, _ = (atg.batch_norm(x, None, None, mean, variance, 1, 0.5, 0.0, 0) for _ in range(2))
    backward(first)
    assert mean.tolist() == [1.5] and atg.grad(x).tolist() == [[0], [0]]


def test_a_leaf_is_the_same_after_it_has_stopped_requiring_grad_for_a_while():
    x = leaf([3.0])
    before = atg.mul1(x, 2)
    atg.set_requires_grad(x, False)
    backward(before, keep_graph=True)
    assert not at.defined(atg.grad(x))
    atg.set_requires_grad(x, True)
    assert gradients([before, atg.mul1(x, 10)], [x])[0].tolist() == [12]


def test_set_requires_grad_leaves_a_tensor_with_a_history_as_it_is():
    x = leaf([3.0])
    backward(atg.set_requires_grad(atg.mul1(x, 2), False))
    assert atg.grad(x).tolist() == [2]


def test_a_view_that_is_transposed_with_grad_off_keeps_its_way_to_the_base():
    x = leaf([[1.0, 2.0], [3.0, 4.0], [5.0, 6.0]])
    view = atg.narrow(atg.clone(x), 0, 1, 2)
    with no_grad():
        atg.t_(view)
    found = gradients([atg.mul(view, tensor([[1.0, 2.0], [3.0, 4.0]]))], [x])
    assert found[0].tolist() == [[0, 0], [1, 3], [2, 4]]


@pytest.mark.parametrize("is_older_than_the_flag", [True, False])
def test_a_view_without_history_reaches_its_base_only_after_a_write(is_older_than_the_flag):
    x = tensor([1.0, 2.0], requires_grad=not is_older_than_the_flag)
    with contextlib.nullcontext() if is_older_than_the_flag else no_grad():
        view = at.get(x, 0)
    atg.set_requires_grad(x, True)
    assert at.requires_grad(view)
    backward(atg.mul1(view, 3))
    assert not at.defined(atg.grad(x)) and not at.defined(atg.grad(view))
    with no_grad():
        atg.add_1(x, 1)
    backward(atg.mul1(view, 3))
    assert atg.grad(x).tolist() == [3, 0]


def test_a_long_chain_needs_no_deep_stack():
    x = y = leaf([1.0])
    for _ in range(40_000):
        y = atg.neg(y)
    backward(y, keep_graph=True)
    del y
    assert atg.grad(x).tolist() == [1]


def test_a_convolutional_network_agrees_with_pytorch():
    torch = pytest.importorskip("torch")
    random = np.random.RandomState(0)
    shapes = [(2, 3, 6, 6), (4, 3, 3, 3), (4,), (4, 4, 3, 3), (4, 1, 1), (5, 144)]
    arrays = [random.randn(*shape).astype("float32") / 3 for shape in shapes]

    x, w1, b1, w2, gain, w3 = theirs = [torch.tensor(a, requires_grad=True) for a in arrays]
    h = torch.conv2d(x, w1, b1, padding=1).relu_()
    h = torch.conv2d(h, w2, padding=1).mul(gain).add_(h)
    h[:, 1].mul_(2)
    expected = torch.autograd.grad((h.view(2, -1) @ w3.t()).tanh().sum(), theirs)

    x, w1, b1, w2, gain, w3 = ours = [leaf(a) for a in arrays]
    h = atg.relu_(atg.conv2d(x, w1, b1, 1, 1, 1, 1))
    h = atg.add_(atg.mul(atg.conv2d(h, w2, None, 1, 1, 1, 1), gain), h)
    atg.mul_1(atg.select(h, 1, 1), 2)
    found = gradients([atg.tanh(atg.mm(atg.view(h, [2, -1]), atg.t(w3)))], ours)
    for mine, wanted in zip(found, expected):
        np.testing.assert_allclose(mine.numpy(), wanted.numpy(), rtol=1e-4, atol=1e-5)
