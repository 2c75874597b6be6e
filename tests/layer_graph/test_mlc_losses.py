"""ML Compute's losses: values and gradients against PyTorch, or their formulas written in it."""

import itertools

import numpy as np
import pytest

import MLCompute as mlc
from mlc_support import (
    ALL_GRADIENTS,
    CPU,
    close,
    compare,
    execute,
    placeholder,
    strict,
    tensor,
    values,
)
from support import sample

torch = pytest.importorskip("torch", reason="compares with PyTorch, which is not installed")
F = torch.nn.functional
pytestmark = strict

LOGITS, TARGETS = sample(4, 5), sample(4, 5, seed=1)
UNIT = sample(4, 5, low=0.05, high=0.95)
ONE_HOT = np.eye(5, dtype=np.float32)[[4, 0, 2, 2]]
each = {"reduction": "none"}

# With a smoothing of 0.1, an epsilon of 0.1 and a delta of 0.5.
LOSSES = {
    "MeanAbsoluteError": (LOGITS, TARGETS, lambda y, t: F.l1_loss(y, t, **each)),
    "MeanSquaredError": (LOGITS, TARGETS, lambda y, t: F.mse_loss(y, t, **each)),
    "SoftmaxCrossEntropy": (
        50 * LOGITS,
        ONE_HOT,
        lambda y, t: F.cross_entropy(y, t, label_smoothing=0.1, **each)[:, None],
    ),
    "SigmoidCrossEntropy": (
        50 * LOGITS,
        ONE_HOT,
        lambda y, t: F.binary_cross_entropy_with_logits(y, 0.9 * t + 0.05, **each),
    ),
    "CategoricalCrossEntropy": (
        UNIT,
        ONE_HOT,
        lambda y, t: -((0.9 * t + 0.02) * y.clamp(min=0.1).log()).sum(1, keepdim=True),
    ),
    "Hinge": (LOGITS, ONE_HOT, lambda y, t: F.relu(1 - torch.where(t > 0, 1, -1) * y)),
    "Huber": (LOGITS, TARGETS, lambda y, t: F.huber_loss(y, t, delta=0.5, **each)),
    "CosineDistance": (LOGITS, TARGETS, lambda y, t: 1 - (y * t).sum(1, keepdim=True)),
    "Log": (UNIT, ONE_HOT, lambda y, t: -t * (y + 0.1).log() - (1 - t) * (1.1 - y).log()),
}
REDUCE = [lambda x: x, lambda x: x.sum()[None], lambda x: x.mean()[None]]


@pytest.mark.parametrize("reduction", range(3))
@pytest.mark.parametrize("name", LOSSES)
def test_loss(name, reduction):
    y, t, formula = LOSSES[name]
    descriptor = mlc.MLCLossDescriptor(
        type=getattr(mlc, "MLCLossType" + name),
        reductionType=reduction,
        weight=1.5,
        labelSmoothing=0.1,
        classCount=1,
        epsilon=0.1,
        delta=0.5,
    )
    reference = lambda y, t: REDUCE[reduction](1.5 * formula(y, t))
    compare(lambda: mlc.MLCLossLayer(descriptor=descriptor), reference, [y, t], batched=[0, 1])


SHORTCUTS = {
    "SoftmaxCrossEntropy": {"labelSmoothing": 0.1, "classCount": 5},
    "CategoricalCrossEntropy": {"labelSmoothing": 0.1, "classCount": 5},
    "SigmoidCrossEntropy": {"labelSmoothing": 0.1},
    "Huber": {"delta": 0.5},
    "Log": {"epsilon": 0.1},
}


@pytest.mark.parametrize("name", LOSSES)
def test_shortcut_with_a_weight_for_each_example(name):
    y, t, formula = LOSSES[name]
    y = y.clip(min=0.2) if name == "CategoricalCrossEntropy" else y  # It has no epsilon.
    extra, weights = SHORTCUTS.get(name, {}), sample(4, 1, low=0)
    selector = name[0].lower() + name[1:] + "LossWithReductionType_"
    make = getattr(mlc.MLCLossLayer, selector + "".join(f"{key}_" for key in extra) + "weights_")
    layer = lambda: make(mlc.MLCReductionTypeSum, *extra.values(), tensor(weights))
    compare(layer, lambda y, t: (formula(y, t) * torch.tensor(weights)).sum()[None], [y, t])


def test_cross_entropy_of_images_with_a_weight_for_each_class():
    y, t = sample(2, 5, 3, 4), sample(2, 5, 3, 4, low=0, high=1, seed=1)
    weights = sample(1, 5, 1, 1, low=0)
    layer = lambda: mlc.MLCLossLayer(
        reductionType=2, labelSmoothing=0, classCount=5, weights=tensor(weights)
    )
    by_class = torch.tensor(weights).flatten().double()
    compare(layer, lambda y, t: F.cross_entropy(y, t, by_class)[None], [y, t], batched=[0, 1])


@pytest.mark.parametrize("batch", [4, 3])
@pytest.mark.parametrize("shape", [(4, 5), (4, 1), (1, 5)], ids=str)
def test_label_weights_come_with_the_batch(shape, batch):
    x, label, weight = placeholder(4, 5, 1, 1), placeholder(4, 5), placeholder(*shape)
    graph = mlc.MLCTrainingGraph(graphObjects=[], lossLayer=None, optimizer=None)
    layer = mlc.MLCLossLayer(reductionType=mlc.MLCReductionTypeMean, weight=2)
    loss = graph.nodeWithLayer_sources_lossLabels_(layer, [x], [label])
    assert graph.addInputs_lossLabels_lossLabelWeights_({"x": x}, {"t": label}, {"t": weight})
    assert graph.compileWithOptions_device_(ALL_GRADIENTS, CPU)
    y, t, w = LOGITS[:batch], TARGETS[:batch], sample(*shape, low=0)[:batch]
    assert execute(graph, {"x": y}, {"t": t}, {"t": w}, batch)
    close(values(loss), [np.mean(2 * w * (y - t) ** 2)])
    close(values(graph.gradientTensorForInput_(x), y.shape), 4 * w * (y - t) / y.size)


ANCHORS = np.float32([[1, 1.2], [1.3, 1], [3, 4]])


def overlap(a, b):
    sides = (torch.minimum(a[0] + a[1] / 2, b[0] + b[1] / 2)) - torch.maximum(
        a[0] - a[1] / 2, b[0] - b[1] / 2
    )
    shared = sides.clamp(min=0).prod()
    return float(shared / (a[1].prod() + b[1].prod() - shared))


def yolo(y, t, rescores, cases):
    """Box by box, with the default scales and a presence limit of 0.5."""
    total, anchors = 0, torch.tensor(ANCHORS)
    for n, row, column in itertools.product(range(len(y)), range(3), range(2)):
        given, wanted = (x[n, :, row, column].reshape(3, -1) for x in (y, t.detach()))
        labelled = [(w[:2], a * w[2:4].exp()) for w, a in zip(wanted, anchors, strict=True) if w[4]]
        for p, w, anchor in zip(given, wanted, anchors, strict=True):
            box = p[:2].detach().sigmoid(), anchor * p[2:4].detach().exp()
            best = max((overlap(box, other) for other in labelled), default=0)
            case = "labelled" if w[4] else "near" if best > 0.5 else "far" if best < 0.3 else "free"
            cases.add(case)
            if case == "labelled":
                total += 10 * F.mse_loss(p[:2].sigmoid(), w[:2], reduction="sum")
                total += 10 * F.huber_loss(p[2:4], w[2:4], reduction="sum")
                total += 2 * F.cross_entropy(p[5:], w[5:])
            aim = 0 if case == "far" else best if rescores else 1
            scale = {"far": 5, "free": 0}.get(case, 100)
            total += scale * F.binary_cross_entropy_with_logits(p[4], torch.full_like(p[4], aim))
    return total[None] / len(y)


@pytest.mark.parametrize("rescores", [True, False])
def test_yolo(rescores):
    descriptor = mlc.MLCYOLOLossDescriptor(anchorBoxes=ANCHORS.tobytes(), anchorBoxCount=3)
    descriptor.setShouldRescore_(rescores)
    descriptor.setMinimumIOUForObjectPresence_(0.5)
    y, t = sample(3, 3, 7, 3, 2) / 4, sample(3, 3, 7, 3, 2, low=0.3, high=0.7, seed=1)
    y[0, :, 2:4] *= 5
    t[:, :, 2:4] -= 0.5
    t[:, :, 4] = t[:, :, 4] > 0.55
    t[:, :, 5] = t[:, :, 5].round()
    t[:, :, 6] = 1 - t[:, :, 5]
    cases = set()
    compare(
        lambda: mlc.MLCYOLOLossLayer(descriptor=descriptor),
        lambda y, t: yolo(y, t, rescores, cases),
        [y.reshape(3, 21, 3, 2), t.reshape(3, 21, 3, 2)],
        batched=[0, 1],
    )
    assert cases == {"labelled", "near", "far", "free"}
