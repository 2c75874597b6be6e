import numpy as np
import pytest
from torch_client import Failure, at, atg, ato, gradients, handles, tensor

# Ours, then PyTorch's class and its options.
OPTIMIZERS = [
    (lambda: ato.sgd(0.1, 0, 0, 0, False), "SGD", {}),
    (
        lambda: ato.sgd(0.1, 0.9, 0.3, 0.1, False),
        "SGD",
        {"momentum": 0.9, "dampening": 0.3, "weight_decay": 0.1},
    ),
    (lambda: ato.sgd(0.1, 0.9, 0, 0, True), "SGD", {"momentum": 0.9, "nesterov": True}),
    (lambda: ato.adam(0.1, 0.8, 0.9, 0.1), "Adam", {"betas": (0.8, 0.9), "weight_decay": 0.1}),
    (lambda: ato.rmsprop(0.1, 0.9, 1e-8, 0, 0, False), "RMSprop", {"alpha": 0.9}),
    (
        lambda: ato.rmsprop(0.1, 0.99, 1e-8, 0.1, 0.5, True),
        "RMSprop",
        {"weight_decay": 0.1, "momentum": 0.5, "centered": True},
    ),
]


@pytest.mark.parametrize(("make", "name", "options"), OPTIMIZERS)
def test_training_agrees_with_pytorch(make, name, options):
    torch = pytest.importorskip("torch")
    random = np.random.RandomState(0)
    images, start = (random.randn(2, 3, n, n).astype("float32") / 4 for n in (4, 3))
    ours, unused = tensor(start, requires_grad=True), tensor([1.0], requires_grad=True)
    theirs = torch.tensor(start, requires_grad=True)
    optimizer, reference = make(), getattr(torch.optim, name)([theirs], lr=0.1, **options)
    ato.add_parameters(optimizer, *handles([ours, unused]))
    for step in range(6):
        if step == 3:
            ato.set_learning_rate(optimizer, 0.05)
            ato.set_momentum(optimizer, 0.5 if options.get("momentum") or name == "Adam" else 0)
            momentum = 0.5 if options.get("momentum") else 0
            reference.param_groups[0].update(lr=0.05, momentum=momentum, betas=(0.5, 0.9))
        ato.zero_grad(optimizer)
        y = atg.sin(atg.conv2d(tensor(images), ours, None, 1, 0, 1, 1))
        at.backward(atg.sum(y, "float32"), False, False)
        ato.step(optimizer)
        reference.zero_grad()
        torch.conv2d(torch.tensor(images), theirs).sin().sum().backward()
        reference.step()
    np.testing.assert_allclose(ours.numpy(), theirs.detach().numpy(), rtol=1e-4, atol=1e-4)
    assert unused.tolist() == [1]


def test_dampening_spares_the_first_step_that_has_a_momentum():
    x, optimizer, values = tensor([0.0], requires_grad=True), ato.sgd(1, 0, 0.5, 0, False), []
    ato.add_parameters(optimizer, *handles([x]))
    at.backward(atg.mul1(x, -4), False, False)
    for momentum in (0, 0.25, 0.25):
        ato.set_momentum(optimizer, momentum)
        ato.step(optimizer)
        values += x.tolist()
    assert values == [4, 8, 11]


def test_only_a_step_of_sgd_may_come_between_an_op_and_its_backward_pass():
    def gradient_after_a_step(optimizer):
        x = tensor([3.0], requires_grad=True)
        ato.add_parameters(optimizer, *handles([x]))
        square = atg.mul(x, x)
        at.backward(square, True, False)
        ato.step(optimizer)
        return gradients([square], [x])[0].tolist()

    assert gradient_after_a_step(ato.sgd(0.25, 0, 0, 0, False)) == [3]
    for optimizer in (ato.adam(1, 0.9, 0.9, 0), ato.rmsprop(1, 0.9, 1e-8, 0, 0, False)):
        with pytest.raises(Failure, match="modified by an in-place operation"):
            gradient_after_a_step(optimizer)


@pytest.mark.parametrize(
    ("action", "message"),
    [
        (lambda: ato.sgd(-1, 0, 0, 0, False), "learning rate must not be negative"),
        (lambda: ato.sgd(1, 0, 0, 0, True), "needs momentum"),
        (lambda: ato.adam(1, 1, 0.9, 0), "below 1"),
        (lambda: ato.step(None), "NULL"),
    ],
)
def test_bad_settings_are_refused(action, message):
    with pytest.raises(Failure, match=message):
        action()
