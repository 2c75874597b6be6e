"""The options of `nn.LSTM` that MLX lacks, against the steps written out in PyTorch."""

import numpy as np
import pytest

import treadle.core as mx
from support import check, sample, to_mx
from treadle import nn

torch = pytest.importorskip("torch", reason="compares with PyTorch, which is not installed")


def reference(p, x, hidden, cell, lengths, reverse):
    peepholes = p.get("Wc", torch.zeros(4, 1))
    states = torch.zeros(2, *x.shape[:2], hidden.shape[1], dtype=x.dtype)
    for row, length in enumerate(lengths):
        h, c = hidden[row], cell[row]
        for t in reversed(range(length)) if reverse else range(length):
            sums = (p["Wx"] @ x[row, t] + p["Wh"] @ h + p["bias"]).reshape(4, -1)
            i, f, g, _ = sums + peepholes * c
            c = f.sigmoid() * c + i.sigmoid() * g.tanh()
            h = (sums[3] + peepholes[3] * c).sigmoid() * c.tanh()
            states[:, row, t] = torch.stack([h, c])
    return states


@pytest.mark.parametrize("reverse", [False, True])
@pytest.mark.parametrize("lengths", [None, [5, 0, 2]], ids=str)
@pytest.mark.parametrize("peepholes", [False, True])
def test_values_and_gradients(peepholes, lengths, reverse):
    mx.random.seed(0)
    layer = nn.LSTM(2, 4, peepholes=peepholes)
    layer.set_dtype(mx.float64)
    shapes = [(3, 5, 2), (3, 4), (3, 4)]
    inputs = [sample(*shape, seed=i, dtype=np.float64) for i, shape in enumerate(shapes)]
    options = {"lengths": lengths and mx.array(lengths), "reverse": reverse}

    def loss(parameters, arguments):
        layer.update(parameters)
        return mx.sin(mx.stack(layer(*arguments, **options))).sum()

    parameters = {
        k: torch.tensor(np.array(w), requires_grad=True) for k, w in layer.parameters().items()
    }
    arguments = [torch.tensor(x, requires_grad=True) for x in inputs]
    expected = reference(parameters, *arguments, lengths or [5] * 3, reverse)
    expected.sin().sum().backward()
    check(mx.stack(layer(*to_mx(inputs), **options)), expected.detach(), 1e-12)
    by_parameters, by_arguments = mx.grad(loss, (0, 1))(layer.parameters(), to_mx(inputs))
    for name, parameter in parameters.items():
        check(by_parameters[name], parameter.grad, 1e-12)
    for gradient, argument in zip(by_arguments, arguments, strict=True):
        check(gradient, argument.grad, 1e-12)


@pytest.mark.parametrize("lengths", [mx.array([1, 2]), mx.ones(3)])
def test_lengths_must_be_an_integer_for_each_sequence(lengths):
    with pytest.raises(ValueError, match="an integer length for each sequence"):
        nn.LSTM(2, 4)(mx.ones((3, 5, 2)), lengths=lengths)
