"""What the workloads share. Each is written once for MLX's API and once for PyTorch's.

A workload returns a function that does one step and returns its result. Both sides draw the same
numbers, so their results can be compared.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

Step = Callable[[], Any]


def normal(*shape: int, scale: float = 1.0, seed: int = 0) -> np.ndarray:
    rng = np.random.default_rng([seed, *shape])
    return rng.standard_normal(shape, dtype=np.float32) * np.float32(scale)


def labels(count: int, classes: int) -> np.ndarray:
    return np.random.default_rng(1).integers(0, classes, count)


class Gpt(NamedTuple):
    width: int
    layers: int
    vocab: int
    batch: int
    length: int


SMALL_GPT = Gpt(256, 4, 2048, 4, 128)
GPT_2 = Gpt(768, 12, 50304, 8, 1024)


def gpt_weights(gpt: Gpt) -> list[np.ndarray]:
    width, layers, vocab = gpt.width, gpt.layers, gpt.vocab
    block = [(3 * width, width), (width, width), (4 * width, width), (width, 4 * width)]
    shapes = [(vocab, width), *block * layers]
    return [normal(*shape, scale=0.02, seed=i) for i, shape in enumerate(shapes)]


MLP_SHAPES = [(512, 784), (256, 512), (10, 256)]
CNN_SHAPES = [(32, 3, 3, 3), (64, 3, 3, 32), (128, 3, 3, 64), (10, 128)]


# ResNet-18's residual blocks: input channels, output channels and stride.
RESNET_BLOCKS = [
    (64, 64, 1), (64, 64, 1), (64, 128, 2), (128, 128, 1),
    (128, 256, 2), (256, 256, 1), (256, 512, 2), (512, 512, 1),
]  # fmt: skip
LORA_WIDTH, LORA_HIDDEN, LORA_RANK, LORA_LAYERS = 576, 1536, 8, 4
EXPERTS, EXPERTS_CHOSEN, EXPERT_WIDTH = 16, 2, 512


def convolution(outputs: int, side: int, inputs: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """A channels-last weight and a bias, as they are once batch norm is folded in."""
    scale = (side * side * inputs) ** -0.5
    return normal(outputs, side, side, inputs, scale=scale, seed=seed), normal(outputs, scale=0.1)


def lora_weights() -> tuple[list[np.ndarray], list[np.ndarray]]:
    """The frozen matrices, and two factors for each."""
    shapes = [(LORA_HIDDEN, LORA_WIDTH), (LORA_WIDTH, LORA_HIDDEN)] * LORA_LAYERS
    factors = [
        shape for rows, columns in shapes for shape in [(LORA_RANK, columns), (rows, LORA_RANK)]
    ]
    frozen, trained = (
        [normal(*s, scale=0.02, seed=i) for i, s in enumerate(group)] for group in (shapes, factors)
    )
    return frozen, trained


KERNELS = [
    "gemm_f32", "gemm_bf16", "conv_3x3", "attention", "softmax", "layer_norm",
    "elementwise_chain", "column_sum", "sort", "rfft", "tiny_ops",
]  # fmt: skip
TRAINING = ["train_mlp", "train_cnn", "train_gpt"]
MODELS = ["resnet18", "lora_step", "experts"]
