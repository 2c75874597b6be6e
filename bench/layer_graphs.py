"""A training step of the layer graphs' example CNN, beside the same under `compile` and PyTorch.

Each engine starts from the same weights, and takes each batch from NumPy.
"""

import argparse
import functools
import resource
import statistics
import time
from collections.abc import Callable
from typing import Any

import numpy as np

from processes import call, process_bytes
from report import Report
from workloads import labels, normal

BATCH, RATE, DECAY = 128, 1e-3, 0.05
IMAGES = normal(BATCH, 1, 28, 28)
CLASSES = labels(BATCH, 10)
FILTERS = [normal(16, 1, 3, 3, scale=0.3), normal(32, 16, 3, 3, scale=0.08)]
MATRICES = [normal(128, 32 * 7 * 7, scale=0.02), normal(10, 128, scale=0.08)]

# Makes a step, and gives the loss.
Step = Callable[[], float]


def layer_graph() -> Step:
    import MLCompute as mlc

    def data(array: np.ndarray) -> Any:
        return mlc.MLCTensorData.dataWithImmutableBytesNoCopy_length_(array, array.nbytes)

    def tensor(array: np.ndarray) -> Any:
        return mlc.MLCTensor(shape=array.shape, data=data(array), dataType=mlc.MLCDataTypeFloat32)

    def filled(weights: np.ndarray, value: float) -> Any:
        return tensor(np.full(len(weights), value, np.float32))

    def sizes(weights: np.ndarray) -> Any:
        return mlc.MLCConvolutionDescriptor(
            kernelWidth=3,
            kernelHeight=3,
            inputFeatureChannelCount=weights.shape[1],
            outputFeatureChannelCount=len(weights),
        )

    halving = mlc.MLCPoolingDescriptor(type=mlc.MLCPoolingTypeMax, kernelSize=2, stride=2)
    layers = []
    for w in FILTERS:
        layers += [
            mlc.MLCConvolutionLayer(weights=tensor(w), biases=None, descriptor=sizes(w)),
            mlc.MLCBatchNormalizationLayer(
                featureChannelCount=len(w),
                mean=filled(w, 0),
                variance=filled(w, 1),
                beta=filled(w, 0),
                gamma=filled(w, 1),
                varianceEpsilon=1e-5,
            ),
            mlc.MLCActivationLayer.reluLayer(),
            mlc.MLCPoolingLayer(descriptor=halving),
        ]
    hidden, last = (
        mlc.MLCFullyConnectedLayer(weights=tensor(w), biases=filled(w, 0), descriptor=sizes(w))
        for w in MATRICES
    )
    settings = mlc.MLCOptimizerDescriptor(
        learningRate=RATE, gradientRescale=1, regularizationType=0, regularizationScale=DECAY
    )
    graph = mlc.MLCTrainingGraph(
        graphObjects=[], lossLayer=None, optimizer=mlc.MLCAdamWOptimizer(descriptor=settings)
    )
    x = images = mlc.MLCTensor(shape=IMAGES.shape)
    for layer in [*layers, hidden, mlc.MLCActivationLayer.reluLayer(), last]:
        x = graph.nodeWithLayer_source_(layer, x)
    classes, one_hot = mlc.MLCTensor(shape=[BATCH, 10]), np.eye(10, dtype=np.float32)[CLASSES]
    entropy = mlc.MLCLossLayer(
        reductionType=mlc.MLCReductionTypeMean, labelSmoothing=0, classCount=10, weight=1
    )
    loss = graph.nodeWithLayer_sources_lossLabels_(entropy, [x], [classes])
    graph.addInputs_lossLabels_({"images": images}, {"classes": classes})
    graph.compileWithOptions_device_(0, mlc.MLCDevice.cpuDevice())
    execute = graph.executeWithInputsData_lossLabelsData_lossLabelWeightsData_batchSize_options_completionHandler_  # noqa: E501

    def step() -> float:
        now = mlc.MLCExecutionOptionsSynchronous
        execute({"images": data(IMAGES)}, {"classes": data(one_hot)}, None, 0, now, None)
        return float(np.frombuffer(loss.data(), np.float32)[0])

    return step


def compiled() -> Step:
    import mlx.core as mx
    from mlx import nn, optimizers

    mx.set_default_device(mx.cpu)
    layers = []
    for w in FILTERS:
        convolution = nn.Conv2d(w.shape[1], len(w), 3, padding=1, bias=False)
        convolution.weight = mx.array(w.transpose(0, 2, 3, 1))
        layers += [convolution, nn.BatchNorm(len(w)), nn.ReLU(), nn.MaxPool2d(2)]
    hidden, last = (nn.Linear(w.shape[1], len(w)) for w in MATRICES)
    hidden.weight = mx.array(MATRICES[0].reshape(128, 32, 49).swapaxes(1, 2).reshape(128, -1))
    last.weight, last.bias, hidden.bias = mx.array(MATRICES[1]), mx.zeros(10), mx.zeros(128)
    model = nn.Sequential(*layers, lambda x: x.flatten(1), hidden, nn.ReLU(), last)
    adamw = optimizers.AdamW(RATE, weight_decay=DECAY, bias_correction=True)
    adamw.init(model.trainable_parameters())
    state = [model.state, adamw.state]

    def loss_of(images: Any, classes: Any) -> Any:
        return nn.losses.cross_entropy(model(images), classes, reduction="mean")

    def update(images: Any, classes: Any) -> Any:
        loss, gradients = nn.value_and_grad(model, loss_of)(images, classes)
        adamw.update(model, gradients)
        return loss

    replay = mx.compile(update, inputs=state, outputs=state)

    def step() -> float:
        loss = replay(mx.array(IMAGES.reshape(BATCH, 28, 28, 1)), mx.array(CLASSES))
        mx.eval(loss, state)
        return float(loss.item())

    return step


def pytorch(channels_last: bool) -> Step:
    import torch
    from torch import nn

    layers = []
    for w in FILTERS:
        convolution = nn.Conv2d(w.shape[1], len(w), 3, padding=1, bias=False)
        convolution.weight.data = torch.tensor(w)
        layers += [convolution, nn.BatchNorm2d(len(w)), nn.ReLU(inplace=True), nn.MaxPool2d(2)]
    hidden, last = (nn.Linear(w.shape[1], len(w)) for w in MATRICES)
    for layer, w in zip((hidden, last), MATRICES, strict=True):
        layer.weight.data, layer.bias.data = torch.tensor(w), torch.zeros(len(w))
    layout = torch.channels_last if channels_last else torch.contiguous_format
    model = nn.Sequential(*layers, nn.Flatten(), hidden, nn.ReLU(), last).to(memory_format=layout)
    adamw = torch.optim.AdamW(model.parameters(), RATE, weight_decay=DECAY, fused=True)

    def step() -> float:
        adamw.zero_grad()
        images = torch.from_numpy(IMAGES).to(memory_format=layout)
        loss = nn.functional.cross_entropy(model(images), torch.from_numpy(CLASSES))
        loss.backward()
        adamw.step()
        return float(loss.item())

    return step


ENGINES: dict[str, Callable[[], Step]] = {
    "graph": layer_graph,
    "compile": compiled,
    "PyTorch": functools.partial(pytorch, False),
    "PyTorch, channels-last": functools.partial(pytorch, True),
}


def measure(engines: list[str]) -> dict[str, dict[str, float]]:
    """The median seconds of a step, and the loss of the third. The engines take turns."""
    steps = {name: ENGINES[name]() for name in engines}
    losses = {name: [step() for _ in range(3)][-1] for name, step in steps.items()}
    times: dict[str, list[float]] = {name: [] for name in engines}
    while sum(times[engines[0]]) < 1:
        for name, step in steps.items():
            start = time.perf_counter()
            step()
            times[name].append(time.perf_counter() - start)
    return {
        name: {"seconds": statistics.median(times[name]), "loss": losses[name]} for name in engines
    }


def later_memory(steps: int) -> dict[str, float]:
    """What the steps after the first add to the process's mappings, and their page faults."""
    step = layer_graph()
    process_bytes("VmData")  # Python's own first use of it takes memory.
    step()
    before, faults = process_bytes("VmData"), resource.getrusage(resource.RUSAGE_SELF).ru_minflt
    for _ in range(steps):
        step()
    faults = resource.getrusage(resource.RUSAGE_SELF).ru_minflt - faults
    return {"bytes": process_bytes("VmData") - before, "faults": faults}


def report_speed(report: Report, args: argparse.Namespace) -> None:
    runs: dict[str, list[dict[str, float]]] = {}
    for _ in range(args.rounds):
        figures = call("layer_graphs.measure", ["graph", "compile"])
        if args.torch:
            layouts = ["PyTorch", "PyTorch, channels-last"]
            figures |= call("layer_graphs.measure", layouts, python=args.torch)
        for name, run in figures.items():
            runs.setdefault(name, []).append(run)
    losses = {name: rounds[0]["loss"] for name, rounds in runs.items()}
    if not np.allclose(list(losses.values()), losses["graph"], rtol=1e-3):
        raise SystemExit(f"the engines disagree on the CNN's loss: {losses}")

    best = {name: 1e3 * min(run["seconds"] for run in rounds) for name, rounds in runs.items()}
    report.table("A training step of the CNN", "Figure", "Target")
    report.figure("layer graph, ms", best["graph"])
    report.figure("`compile`, ms", best["compile"])
    report.figure("layer graph's time over `compile`'s", best["graph"] / best["compile"], most=1.05)
    if args.torch:
        peer = min(best["PyTorch"], best["PyTorch, channels-last"])
        report.figure("PyTorch in its better layout, ms", peer)
        report.figure("layer graph's speed over PyTorch's", peer / best["graph"], least=1)
    steps = 200
    memory = call("layer_graphs.later_memory", steps)
    report.figure(f"kB mapped in {steps} steps after the first", memory["bytes"] / 1e3, most=0)
    report.figure("page faults in each of them", memory["faults"] / steps)
