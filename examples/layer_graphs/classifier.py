"""Trains a convolutional network on Fashion-MNIST. It needs NumPy."""

import argparse
import gzip
import math
from pathlib import Path
from typing import Any

import numpy as np

import MLCompute as mlc

BATCH, SIDE, CLASSES, TOP_RATE = 128, 28, 10, 3e-3
NOW = mlc.MLCExecutionOptionsSynchronous


def read(folder: Path, name: str) -> tuple[np.ndarray, np.ndarray]:
    images = gzip.decompress((folder / f"{name}-images-idx3-ubyte.gz").read_bytes())
    labels = gzip.decompress((folder / f"{name}-labels-idx1-ubyte.gz").read_bytes())
    pixels = np.frombuffer(images, np.uint8, offset=16).reshape(-1, 1, SIDE, SIDE)
    return pixels / np.float32(255), np.frombuffer(labels, np.uint8, offset=8)


def data(array: np.ndarray) -> Any:
    return mlc.MLCTensorData.dataWithBytesNoCopy_length_(array, array.nbytes)


def filled(channels: int, value: float) -> Any:
    return mlc.MLCTensor(
        shape=[1, channels, 1, 1], fillWithData=value, dataType=mlc.MLCDataTypeFloat32
    )


def weights_and_sizes(inputs: int, outputs: int, side: int) -> tuple[Any, Any]:
    glorot = mlc.MLCRandomInitializerTypeGlorotUniform
    weights = mlc.MLCTensor(shape=[outputs, inputs, side, side], randomInitializerType=glorot)
    return weights, mlc.MLCConvolutionDescriptor(
        kernelWidth=side,
        kernelHeight=side,
        inputFeatureChannelCount=inputs,
        outputFeatureChannelCount=outputs,
    )


def block(inputs: int, channels: int) -> list[Any]:
    weights, sizes = weights_and_sizes(inputs, channels, 3)
    halving = mlc.MLCPoolingDescriptor(type=mlc.MLCPoolingTypeMax, kernelSize=2, stride=2)
    return [
        mlc.MLCConvolutionLayer(weights=weights, biases=None, descriptor=sizes),
        mlc.MLCBatchNormalizationLayer(
            featureChannelCount=channels,
            mean=filled(channels, 0),
            variance=filled(channels, 1),
            beta=filled(channels, 0),
            gamma=filled(channels, 1),
            varianceEpsilon=1e-5,
            momentum=0.9,
        ),
        mlc.MLCActivationLayer.reluLayer(),
        mlc.MLCPoolingLayer(descriptor=halving),
    ]


def dense(inputs: int, outputs: int) -> Any:
    weights, sizes = weights_and_sizes(inputs, outputs, 1)
    return mlc.MLCFullyConnectedLayer(weights=weights, biases=filled(outputs, 0), descriptor=sizes)


def accuracy(inference: Any, logits: Any, images: np.ndarray, labels: np.ndarray) -> float:
    guesses = []
    for start in range(0, len(images), BATCH):
        batch = images[start : start + BATCH]
        inference.executeWithInputsData_batchSize_options_completionHandler_(
            {"images": data(batch)}, len(batch), NOW, None
        )
        guesses.append(np.frombuffer(logits.data(), np.float32).reshape(-1, CLASSES).argmax(1))
    return float(np.mean(np.concatenate(guesses) == labels))


def train(folder: Path, epochs: int) -> None:
    (images, labels), test = read(folder, "train"), read(folder, "t10k")

    mlc.MLCPlatform.setRNGSeedTo_(0)
    network = mlc.MLCGraph.graph()
    x = source = mlc.MLCTensor.tensorWithShape_([BATCH, 1, SIDE, SIDE])
    head = [
        dense(32 * (SIDE // 4) ** 2, 128),
        mlc.MLCActivationLayer.reluLayer(),
        dense(128, CLASSES),
    ]
    for layer in [*block(1, 16), *block(16, 32), *head]:
        x = network.nodeWithLayer_source_(layer, x)

    settings = mlc.MLCOptimizerDescriptor(
        learningRate=TOP_RATE,
        gradientRescale=1,
        regularizationType=mlc.MLCRegularizationTypeL2,
        regularizationScale=0.05,
    )
    adamw = mlc.MLCAdamWOptimizer(descriptor=settings)
    loss = mlc.MLCLossDescriptor(
        type=mlc.MLCLossTypeSoftmaxCrossEntropy, reductionType=mlc.MLCReductionTypeMean
    )
    training = mlc.MLCTrainingGraph(
        graphObjects=[network], lossLayer=mlc.MLCLossLayer(descriptor=loss), optimizer=adamw
    )
    training.addInputs_lossLabels_(
        {"images": source}, {"classes": mlc.MLCTensor(shape=[BATCH, CLASSES])}
    )
    inference = mlc.MLCInferenceGraph(graphObjects=[network])
    inference.addInputs_({"images": source})
    for graph in (training, inference):
        graph.compileWithOptions_device_(0, mlc.MLCDevice(type=mlc.MLCDeviceTypeAny))

    step = training.executeWithInputsData_lossLabelsData_lossLabelWeightsData_batchSize_options_completionHandler_  # noqa: E501
    one_hot, per_epoch = np.eye(CLASSES, dtype=np.float32)[labels], len(images) // BATCH
    for epoch in range(epochs):
        order = np.random.default_rng(epoch).permutation(len(images))
        for batch in range(per_epoch):
            done = (epoch + batch / per_epoch) / epochs
            adamw.setLearningRate_(TOP_RATE * (1 + math.cos(math.pi * done)) / 2)
            chosen = order[batch * BATCH : (batch + 1) * BATCH]
            step(
                {"images": data(images[chosen])},
                {"classes": data(one_hot[chosen])},
                None,
                0,
                NOW,
                None,
            )
        print(f"Epoch {epoch + 1}: test accuracy {accuracy(inference, x, *test):.2%}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, default="/usr/share/datasets/fashion-mnist")
    parser.add_argument("epochs", nargs="?", type=int, default=3)
    args = parser.parse_args()
    if not args.folder.is_dir():
        parser.error(f"there is no {args.folder}; install Debian's dataset-fashion-mnist")
    train(args.folder, args.epochs)
