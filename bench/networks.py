"""Whole networks. Each is a function of a `Layers` object and an input."""

from collections.abc import Callable
from typing import Any

from network_layers import Tensor


def transformer(n: Any, x: Tensor, layers: int, heads: int) -> Tensor:
    width = int(x.shape[-1])
    for _ in range(layers):
        h = n.layer_norm(x)
        x = x + n.linear(n.attend(*(n.linear(h, width) for _ in "qkv"), heads), width)
        x = x + n.linear(n.gelu(n.linear(n.layer_norm(x), 4 * width)), width)
    return n.layer_norm(x)


def minilm(n: Any, x: Tensor) -> Tensor:
    return transformer(n, x, 6, 12)


def vit_small(n: Any, x: Tensor) -> Tensor:
    patches = n.channels_last(n.conv(x, 384, 16, 16))
    return transformer(n, patches.reshape(int(x.shape[0]), -1, 384), 12, 6)


def whisper_encoder(n: Any, x: Tensor) -> Tensor:
    x = n.gelu(n.conv(n.gelu(n.conv(x, 384, 3)), 384, 3, 2))
    return transformer(n, n.channels_last(x), 4, 6)


def resnet50(n: Any, x: Tensor) -> Tensor:
    x = n.max_pool(n.relu(n.batch_norm(n.conv(x, 64, 7, 2))))
    for width, blocks in [(64, 3), (128, 4), (256, 6), (512, 3)]:
        for block in range(blocks):
            stride = 2 if block == 0 and width > 64 else 1
            h = n.relu(n.batch_norm(n.conv(x, width, 1)))
            h = n.relu(n.batch_norm(n.conv(h, width, 3, stride)))
            h = n.batch_norm(n.conv(h, 4 * width, 1))
            x = n.relu(h + (x if block else n.batch_norm(n.conv(x, 4 * width, 1, stride))))
    return n.linear(n.channels_last(x).mean((1, 2)), 1000)


def mobilenet_v2(n: Any, x: Tensor) -> Tensor:
    x = n.relu6(n.batch_norm(n.conv(x, 32, 3, 2)))
    stages = [(1, 16, 1, 1), (6, 24, 2, 2), (6, 32, 3, 2), (6, 64, 4, 2), (6, 96, 3, 1)]
    for expand, out, blocks, stride in [*stages, (6, 160, 3, 2), (6, 320, 1, 1)]:
        for block in range(blocks):
            wide = expand * n.channels(x)
            h = x if expand == 1 else n.relu6(n.batch_norm(n.conv(x, wide, 1)))
            h = n.relu6(n.batch_norm(n.conv(h, wide, 3, 1 if block else stride, groups=wide)))
            h = n.batch_norm(n.conv(h, out, 1))
            x = x + h if block else h
    x = n.relu6(n.batch_norm(n.conv(x, 1280, 1)))
    return n.linear(n.channels_last(x).mean((1, 2)), 1000)


def convnext(n: Any, x: Tensor) -> Tensor:
    for stage, (width, blocks) in enumerate([(96, 3), (192, 3), (384, 9), (768, 3)]):
        x = n.conv(x, width, 2, 2) if stage else n.conv(x, width, 4, 4)
        for _ in range(blocks):
            h = n.layer_norm(n.channels_last(n.conv(x, width, 7, groups=width)))
            x = x + n.channels_first(n.linear(n.gelu(n.linear(h, 4 * width)), width))
    return n.linear(n.channels_last(x).mean((1, 2)), 1000)


def unet(n: Any, x: Tensor) -> Tensor:
    def block(x: Tensor, out: int) -> Tensor:
        h = n.conv(n.silu(n.group_norm(x)), out, 3)
        return n.conv(x, out, 1) + n.conv(n.silu(n.group_norm(h)), out, 3)

    top = block(n.conv(x, 64, 3), 64)
    middle = block(n.conv(top, 128, 3, 2), 128)
    bottom = block(n.conv(middle, 256, 3, 2), 256)
    x = block(n.join(n.upsample(bottom), middle), 128)
    return n.channels_last(n.conv(block(n.join(n.upsample(x), top), 64), 4, 3))


def vocoder(n: Any, x: Tensor) -> Tensor:
    x = n.conv(x, 256, 7)
    for width, stride in [(128, 8), (64, 8), (32, 4)]:
        x = n.stretch(n.leaky(x), width, stride)
        for size, dilation in [(3, 1), (5, 2), (7, 3)]:
            x = x + n.conv(n.leaky(x), width, size, dilation=dilation)
    return n.channels_last(n.tanh(n.conv(n.leaky(x), 1, 7)))


def lstm(n: Any, x: Tensor) -> Tensor:
    return n.linear(n.lstm(n.lstm(x, 256), 256), 64)


def inputs(size: float) -> dict[str, tuple[Callable[[Any, Tensor], Tensor], tuple[int, ...], bool]]:
    """For each name: the network, its input's shape, and whether that is an image."""

    def n(usual: int, step: int = 1) -> int:
        return max(1, round(usual * size / step)) * step

    picture = (1, n(224, 32), n(224, 32), 3)
    return {
        "minilm_query": (minilm, (1, n(16), 384), False),
        "minilm_batch": (minilm, (8, n(128), 384), False),
        "vit_small": (vit_small, picture, True),
        "whisper_encoder": (whisper_encoder, (1, n(3000), 80), True),
        "resnet50": (resnet50, picture, True),
        "mobilenet_v2": (mobilenet_v2, picture, True),
        "convnext": (convnext, picture, True),
        "unet": (unet, (1, n(64, 4), n(64, 4), 4), True),
        "vocoder": (vocoder, (1, n(100), 80), True),
        "lstm": (lstm, (4, n(128), 128), False),
    }
