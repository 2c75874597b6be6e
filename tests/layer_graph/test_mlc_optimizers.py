"""ML Compute's optimizers, over several steps against PyTorch's."""

import numpy as np
import pytest

import MLCompute as mlc
from mlc_support import (
    adam,
    close,
    data,
    dense,
    execute,
    optimizer_descriptor,
    placeholder,
    sgd,
    squared_error,
    strict,
    tensor,
    training,
    values,
)
from support import sample

torch = pytest.importorskip("torch", reason="compares with PyTorch, which is not installed")
F = torch.nn.functional
pytestmark = strict

START = [sample(4, 2, 3, 3) / 4, sample(4), sample(3, 16) / 4, sample(3)]
BY_VALUE, BY_NORM, BY_GLOBAL_NORM = range(3)
L1, L2 = mlc.MLCRegularizationTypeL1, mlc.MLCRegularizationTypeL2


class Pair:
    """A convolution and a dense layer, whose weights are kept channels-last, in both engines."""

    def __init__(self, optimizer, start=START):
        window = mlc.MLCConvolutionDescriptor(
            kernelSizes=[3],
            inputFeatureChannelCount=2,
            outputFeatureChannelCount=4,
            strides=[2],
            paddingPolicy=mlc.MLCPaddingPolicyValid,
            paddingSizes=None,
        )
        first = mlc.MLCConvolutionLayer(
            weights=tensor(start[0]), biases=tensor(start[1]), descriptor=window
        )
        last = dense(*start[2:])
        graph, x, t = mlc.MLCGraph(), placeholder(5, 2, 5, 5), placeholder(5, 3)
        graph.nodeWithLayer_source_(last, graph.nodeWithLayer_source_(first, x))
        self.graph = training(graph, {"x": x}, {"t": t}, squared_error(), optimizer)
        self.tensors = [first.weights(), first.biases(), last.weights(), last.biases()]
        self.parameters = [torch.tensor(w, dtype=torch.float64, requires_grad=True) for w in start]

    def step(self, number, peer=None, adjust=lambda parameters: None):
        x, t = sample(5, 2, 5, 5, seed=number) / (1 + number), sample(5, 3, seed=number)
        assert execute(self.graph, {"x": x}, {"t": t})
        if peer is None:
            return
        peer.zero_grad()
        hidden = F.conv2d(torch.tensor(x).double(), *self.parameters[:2], stride=2).flatten(1)
        F.mse_loss(F.linear(hidden, *self.parameters[2:]), torch.tensor(t).double()).backward()
        with torch.no_grad():
            adjust(self.parameters)
        peer.step()
        for ours, theirs in zip(self.tensors, self.parameters, strict=True):
            close(values(ours), theirs)


def states(held):
    return [
        np.frombuffer(d.bytes().as_buffer(d.length()), np.float32).copy()
        for d in held.optimizerData()
    ]


def descriptor(kind=0, scale=0.0, rescale=1.0, clipping=None, global_norm=0.0):
    return mlc.MLCOptimizerDescriptor(
        learningRate=0.02,
        gradientRescale=rescale,
        appliesGradientClipping=clipping is not None,
        gradientClippingType=clipping or 0,
        gradientClipMax=0.2,
        gradientClipMin=-0.1,
        maximumClippingNorm=0.8,
        customGlobalNorm=global_norm,
        regularizationType=kind,
        regularizationScale=scale,
    )


ADAM = {"beta1": 0.8, "beta2": 0.5, "epsilon": 1e-3}
TORCH_ADAM = {"betas": (0.8, 0.5), "eps": 1e-3}
MOMENTS = ["exp_avg", "exp_avg_sq", "max_exp_avg_sq"]
RULES = [
    ("SGD", {}, {}, []),
    (
        "SGD",
        {"momentumScale": 0.9, "usesNesterovMomentum": False},
        {"momentum": 0.9},
        ["momentum_buffer"],
    ),
    (
        "SGD",
        {"momentumScale": 0.9, "usesNesterovMomentum": True},
        {"momentum": 0.9, "nesterov": True},
        ["momentum_buffer"],
    ),
    ("Adam", {}, {}, MOMENTS[:2]),
    ("Adam", ADAM | {"timeStep": 1}, TORCH_ADAM, MOMENTS[:2]),
    ("Adam", ADAM | {"usesAMSGrad": True, "timeStep": 1}, TORCH_ADAM | {"amsgrad": True}, MOMENTS),
    ("AdamW", {}, {}, MOMENTS[:2]),
    ("AdamW", ADAM | {"usesAMSGrad": True, "timeStep": 1}, TORCH_ADAM | {"amsgrad": True}, MOMENTS),
    ("RMSProp", {}, {}, []),
    (
        "RMSProp",
        {"momentumScale": 0.5, "alpha": 0.9, "epsilon": 1e-3, "isCentered": True},
        {"momentum": 0.5, "alpha": 0.9, "eps": 1e-3, "centered": True},
        ["momentum_buffer", "square_avg", "grad_avg"],
    ),
]


@pytest.mark.parametrize(("name", "ours", "theirs", "remembered"), RULES)
def test_rule_with_weight_decay(name, ours, theirs, remembered):
    optimizer = getattr(mlc, f"MLC{name}Optimizer")(descriptor=descriptor(L2, 0.1), **ours)
    pair = Pair(optimizer)
    rule = getattr(torch.optim, name.replace("Prop", "prop"))
    peer = rule(pair.parameters, lr=0.02, weight_decay=0.1, **theirs)
    for number in range(6):
        pair.step(number, peer)
    assert optimizer.timeStep() == 7
    for held, parameter in zip(pair.tensors, pair.parameters, strict=True):
        for i, key in enumerate(remembered):
            close(states(held)[i], peer.state[parameter][key].flatten())


@pytest.mark.parametrize("regularization", range(3))
@pytest.mark.parametrize(
    ("clipping", "global_norm"),
    [(None, 0), (BY_VALUE, 0), (BY_NORM, 0), (BY_GLOBAL_NORM, 0), (BY_GLOBAL_NORM, 4)],
)
def test_a_gradient_is_clipped_then_rescaled_then_regularized(
    clipping, global_norm, regularization
):
    def adjust(parameters):
        joint = global_norm or torch.cat([p.grad.flatten() for p in parameters]).norm()
        for p in parameters:
            if clipping == BY_VALUE:
                p.grad.clamp_(-0.1, 0.2)
            elif clipping is not None:
                p.grad *= 0.8 / max(p.grad.norm() if clipping == BY_NORM else joint, 0.8)
            p.grad = 3 * p.grad + 0.1 * [0, p.sign(), p][regularization]

    described = descriptor(regularization, 0.1, 3, clipping, global_norm)
    pair = Pair(mlc.MLCSGDOptimizer(descriptor=described))
    for number in range(3):
        pair.step(number, torch.optim.SGD(pair.parameters, 0.02), adjust)


def test_the_rate_and_the_clipping_can_change_between_steps():
    optimizer = sgd()
    pair = Pair(optimizer)
    for number, (rate, clips) in enumerate([(0.1, False), (0.03, True), (0.01, False)]):
        optimizer.setLearningRate_(rate)
        optimizer.setAppliesGradientClipping_(clips)
        assert (optimizer.learningRate(), optimizer.appliesGradientClipping()) == (rate, clips)
        clip = lambda parameters: clips and torch.nn.utils.clip_grad_value_(parameters, 1)
        pair.step(number, torch.optim.SGD(pair.parameters, rate), clip)


def test_preset_state_resumes_training_exactly():
    whole = Pair(adam())
    for number in range(3):
        whole.step(number)
    resumed = Pair(whole.graph.optimizer().copy(), [values(held) for held in whole.tensors])
    buffers = [states(held) for held in whole.tensors]
    for held, state in zip(resumed.tensors, buffers, strict=True):
        given = [data(each) for each in state]
        assert resumed.graph.bindOptimizerData_deviceData_withTensor_(given, None, held)
    for pair in (whole, resumed):
        pair.step(3)
    resumed.graph.synchronizeUpdates()
    for a, b, state in zip(whole.tensors, resumed.tensors, buffers, strict=True):
        assert a.data() == b.data()
        np.testing.assert_array_equal(state, states(a))


def test_another_rule_does_not_inherit_the_state():
    keywords = {"momentumScale": 0.9, "usesNesterovMomentum": False}
    pair = Pair(mlc.MLCSGDOptimizer(descriptor=optimizer_descriptor(), **keywords))
    pair.step(0, torch.optim.SGD(pair.parameters, 0.1, momentum=0.9))
    assert pair.graph.compileOptimizer_(adam())
    pair.step(1, torch.optim.Adam(pair.parameters, 0.1))
