"""The layers of the benchmark's networks, through the MLX API and through PyTorch.

Weights are drawn in the order of the calls, so both sides hold the same numbers. Batch norms are
left unfolded, as users write them.
"""

from typing import Any

import numpy as np

Tensor = Any


class Layers:
    """Holds the weights. Subclasses give the layers, on channels-last shapes."""

    def __init__(self) -> None:
        self.weights: list[Tensor] = []
        self.next = 0

    def tensor(self, values: np.ndarray, image: bool = False) -> Tensor:
        raise NotImplementedError

    def weight(self, *shape: int, around: float = 0.0) -> Tensor:
        if self.next == len(self.weights):
            spread = np.prod(shape[1:]) ** -0.5 if len(shape) > 1 else 0.1
            values = np.random.default_rng(self.next).standard_normal(shape) * spread + around
            self.weights.append(self.tensor(values.astype(np.float32), image=len(shape) > 2))
        self.next += 1
        return self.weights[self.next - 1]

    def affine(self, size: int) -> tuple[Tensor, Tensor]:
        return self.weight(size, around=1), self.weight(size)


class MlxLayers(Layers):
    def __init__(self) -> None:
        import mlx.core as mx
        import mlx.nn as nn

        super().__init__()
        self.mx, self.nn = mx, nn
        self.relu, self.relu6, self.gelu, self.silu = nn.relu, nn.relu6, nn.gelu, nn.silu
        self.leaky, self.tanh = nn.leaky_relu, mx.tanh

    def tensor(self, values: np.ndarray, image: bool = False) -> Tensor:
        return self.mx.array(values)

    def channels(self, x: Tensor) -> int:
        return int(x.shape[-1])

    def linear(self, x: Tensor, out: int) -> Tensor:
        w = self.weight(out, x.shape[-1])
        return self.mx.addmm(self.weight(out), x, w.T)

    def conv(
        self, x: Tensor, out: int, size: int, stride: int = 1, groups: int = 1, dilation: int = 1
    ) -> Tensor:
        w = self.weight(out, *[size] * (x.ndim - 2), x.shape[-1] // groups)
        padding = 0 if size == stride else dilation * (size - 1) // 2
        conv = self.mx.conv1d if x.ndim == 3 else self.mx.conv2d
        return conv(x, w, stride, padding, dilation, groups) + self.weight(out)

    def stretch(self, x: Tensor, out: int, stride: int) -> Tensor:
        w = self.weight(out, 2 * stride, x.shape[-1])
        return self.mx.conv_transpose1d(x, w, stride, stride // 2) + self.weight(out)

    def batch_norm(self, x: Tensor) -> Tensor:
        (gain, shift), (variance, mean) = self.affine(x.shape[-1]), self.affine(x.shape[-1])
        return gain * ((x - mean) * self.mx.rsqrt(variance + 1e-5)) + shift

    def layer_norm(self, x: Tensor) -> Tensor:
        return self.mx.fast.layer_norm(x, *self.affine(x.shape[-1]), 1e-5)

    def group_norm(self, x: Tensor) -> Tensor:
        layer = self.nn.GroupNorm(32, x.shape[-1], pytorch_compatible=True)
        layer.weight, layer.bias = self.affine(x.shape[-1])
        return layer(x)

    def attend(self, q: Tensor, k: Tensor, v: Tensor, heads: int) -> Tensor:
        split = [t.reshape(*t.shape[:2], heads, -1).transpose(0, 2, 1, 3) for t in (q, k, v)]
        out = self.mx.fast.scaled_dot_product_attention(*split, scale=split[0].shape[-1] ** -0.5)
        return out.transpose(0, 2, 1, 3).reshape(q.shape)

    def lstm(self, x: Tensor, size: int) -> Tensor:
        layer = self.nn.LSTM(x.shape[-1], size)
        layer.Wx, layer.Wh = self.weight(4 * size, x.shape[-1]), self.weight(4 * size, size)
        layer.bias = self.weight(4 * size)
        return layer(x)[0]

    def max_pool(self, x: Tensor) -> Tensor:
        return self.nn.MaxPool2d(3, 2, 1)(x)

    def upsample(self, x: Tensor) -> Tensor:
        return self.nn.Upsample(2, "nearest")(x)

    def join(self, a: Tensor, b: Tensor) -> Tensor:
        return self.mx.concatenate([a, b], axis=-1)

    def channels_last(self, x: Tensor) -> Tensor:
        return x

    def channels_first(self, x: Tensor) -> Tensor:
        return x


class TorchLayers(Layers):
    """Images have PyTorch's shapes, over channels-last memory."""

    def __init__(self) -> None:
        import torch

        super().__init__()
        self.torch, self.f = torch, torch.nn.functional
        self.relu, self.relu6, self.gelu = self.f.relu, self.f.relu6, self.f.gelu
        self.silu, self.leaky, self.tanh = self.f.silu, self.f.leaky_relu, torch.tanh

    def tensor(self, values: np.ndarray, image: bool = False) -> Tensor:
        tensor = self.torch.from_numpy(values)
        if not image:
            return tensor
        return (
            self.channels_first(tensor).contiguous()
            if tensor.ndim == 3
            else self.channels_first(tensor)
        )

    def channels(self, x: Tensor) -> int:
        return int(x.shape[1])

    def linear(self, x: Tensor, out: int) -> Tensor:
        return self.f.linear(x, self.weight(out, int(x.shape[-1])), self.weight(out))

    def conv(
        self, x: Tensor, out: int, size: int, stride: int = 1, groups: int = 1, dilation: int = 1
    ) -> Tensor:
        w = self.weight(out, *[size] * (x.ndim - 2), self.channels(x) // groups)
        padding = 0 if size == stride else dilation * (size - 1) // 2
        conv = self.f.conv1d if x.ndim == 3 else self.f.conv2d
        return conv(x, w, self.weight(out), stride, padding, dilation, groups)

    def stretch(self, x: Tensor, out: int, stride: int) -> Tensor:
        w = self.weight(out, 2 * stride, self.channels(x)).transpose(0, 1)
        return self.f.conv_transpose1d(x, w, self.weight(out), stride, stride // 2)

    def batch_norm(self, x: Tensor) -> Tensor:
        size = self.channels(x)
        (gain, shift), (variance, mean) = self.affine(size), self.affine(size)
        return self.f.batch_norm(x, mean, variance, gain, shift)

    def layer_norm(self, x: Tensor) -> Tensor:
        size = int(x.shape[-1])
        return self.f.layer_norm(x, (size,), *self.affine(size))

    def group_norm(self, x: Tensor) -> Tensor:
        return self.f.group_norm(x, 32, *self.affine(self.channels(x)))

    def attend(self, q: Tensor, k: Tensor, v: Tensor, heads: int) -> Tensor:
        batch, length, width = map(int, q.shape)
        split = [t.reshape(batch, length, heads, -1).transpose(1, 2) for t in (q, k, v)]
        out = self.f.scaled_dot_product_attention(*split, scale=(width // heads) ** -0.5)
        return out.transpose(1, 2).reshape(batch, length, width)

    def lstm(self, x: Tensor, size: int) -> Tensor:
        weights = [self.weight(4 * size, int(x.shape[-1])), self.weight(4 * size, size)]
        weights += [self.weight(4 * size), self.torch.zeros(4 * size)]
        state = [self.torch.zeros(1, int(x.shape[0]), size)] * 2
        return self.torch.lstm(x, state, weights, True, 1, 0.0, False, False, True)[0]

    def max_pool(self, x: Tensor) -> Tensor:
        return self.f.max_pool2d(x, 3, 2, 1)

    def upsample(self, x: Tensor) -> Tensor:
        return self.f.interpolate(x, scale_factor=2.0)

    def join(self, a: Tensor, b: Tensor) -> Tensor:
        return self.torch.cat([a, b], 1)

    def channels_last(self, x: Tensor) -> Tensor:
        return x.permute(0, *range(2, x.ndim), 1)

    def channels_first(self, x: Tensor) -> Tensor:
        return x.permute(0, x.ndim - 1, *range(1, x.ndim - 1))
