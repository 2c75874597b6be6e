"""The workloads in PyTorch's API."""

from collections.abc import Callable
from typing import Any

import numpy as np

import workloads
from workloads import CNN_SHAPES, MLP_SHAPES, SMALL_GPT, Gpt, Step, gpt_weights, labels, normal


class Torch:
    """Eager PyTorch in its fastest ordinary form: channels-last images, fused Adam."""

    def __init__(self, size: float, device: str = "cpu") -> None:
        import torch

        self.torch, self.f = torch, torch.nn.functional
        self.size, self.device = size, device
        torch.backends.cudnn.allow_tf32 = False  # float32 is float32 on both sides.

    def tensor(self, values: np.ndarray) -> Any:
        return self.torch.from_numpy(values).to(self.device)

    def n(self, usual: int) -> int:
        return max(1, round(usual * self.size))

    def finish(self, result: Any) -> None:
        if self.device == "cuda":
            self.torch.cuda.synchronize()

    def magnitude(self, result: Any) -> float:
        return float(result.detach().abs().double().mean())

    def array(self, *shape: int, **kwargs: Any) -> Any:
        return self.tensor(normal(*shape, **kwargs))

    def gemm_f32(self) -> Step:
        a, b = self.array(self.n(1024), 1024), self.array(1024, self.n(1024), seed=1)
        return lambda: a @ b

    def gemm_bf16(self) -> Step:
        x = self.array(self.n(128), 1024).bfloat16()
        w = self.array(self.n(2048), 1024, seed=1).bfloat16()
        return lambda: x @ w.T

    def conv_3x3(self) -> Step:
        x = self.array(8, self.n(56), self.n(56), 64).permute(0, 3, 1, 2)
        w = self.array(64, 3, 3, 64).permute(0, 3, 1, 2)
        return lambda: self.f.conv2d(x, w, padding=1)

    def attention(self) -> Step:
        q, k, v = (self.array(1, 8, self.n(1024), 64, seed=i) for i in range(3))
        return lambda: self.f.scaled_dot_product_attention(q, k, v, is_causal=True)

    def softmax(self) -> Step:
        x = self.array(self.n(2048), self.n(2048))
        return lambda: x.softmax(-1)

    def layer_norm(self) -> Step:
        x, w = self.array(self.n(2048), self.n(2048)), self.array(self.n(2048))
        return lambda: self.f.layer_norm(x, w.shape, w, w, 1e-5)

    def elementwise_chain(self) -> Step:
        x, y = self.array(self.n(2048), 2048), self.array(self.n(2048), 2048, seed=1)
        return lambda: (x * y + 0.5).tanh() * x.sigmoid() - (-y * y).exp()

    def column_sum(self) -> Step:
        x = self.array(self.n(4096), self.n(4096))
        return lambda: x.sum(0)

    def sort(self) -> Step:
        x = self.array(self.n(1_000_000))
        if self.device == "cuda":
            return lambda: x.sort().values
        return lambda: self.tensor(np.sort(x.numpy()))  # far faster than torch.sort

    def rfft(self) -> Step:
        x = self.array(self.n(3000), 400)
        return lambda: self.torch.fft.rfft(x)

    def tiny_ops(self) -> Step:
        start = self.array(self.n(16))

        def step() -> Any:
            x = start
            for _ in range(500):
                x = x * 0.5 + start
            return x

        return step

    def trainer(self, loss: Callable[..., Any], weights: list[Any]) -> Step:
        params = [w.requires_grad_() for w in weights]
        adam = self.torch.optim.Adam(params, 1e-3, fused=True)

        def step() -> Any:
            adam.zero_grad()
            value = loss(*params)
            value.backward()
            adam.step()
            return value

        return step

    def train_mlp(self) -> Step:
        x, y = self.array(self.n(128), 784), self.tensor(labels(self.n(128), 10))

        def loss(a: Any, b: Any, c: Any) -> Any:
            return self.f.cross_entropy(((x @ a.T).relu() @ b.T).relu() @ c.T, y)

        return self.trainer(loss, [self.array(*s, scale=0.05) for s in MLP_SHAPES])

    def train_cnn(self) -> Step:
        f, x = self.f, self.array(self.n(32), 32, 32, 3).permute(0, 3, 1, 2)
        y = self.tensor(labels(self.n(32), 10))

        def loss(*weights: Any) -> Any:
            h = x
            for w in weights[:-1]:
                h = f.max_pool2d(f.conv2d(h, w, padding=1).relu(), 2)
            return f.cross_entropy(h.mean((2, 3)) @ weights[-1].T, y)

        weights = [self.array(*s, scale=0.05) for s in CNN_SHAPES]
        return self.trainer(loss, [w.permute(0, 3, 1, 2) if w.ndim == 4 else w for w in weights])

    def train_gpt(self, shape: Gpt = SMALL_GPT, dtype: str = "float32") -> Step:
        f, length, batch, width = self.f, self.n(shape.length), shape.batch, shape.width
        tokens = self.tensor(labels(batch * (length + 1), shape.vocab).reshape(batch, -1))

        def loss(table: Any, *weights: Any) -> Any:
            h = f.embedding(tokens[:, :-1], table)
            for i in range(0, len(weights), 4):
                qkv, out, up, down = weights[i : i + 4]
                mixed = f.layer_norm(h, (width,)) @ qkv.T
                q, k, v = mixed.reshape(batch, length, 3, -1, 64).permute(2, 0, 3, 1, 4)
                a = f.scaled_dot_product_attention(q, k, v, is_causal=True)
                h = h + a.transpose(1, 2).reshape(batch, length, width) @ out.T
                h = h + f.gelu(f.layer_norm(h, (width,)) @ up.T) @ down.T
            return f.cross_entropy((h @ table.T).flatten(0, 1), tokens[:, 1:].flatten())

        return self.trainer(
            loss, [self.tensor(w).to(getattr(self.torch, dtype)) for w in gpt_weights(shape)]
        )

    def resnet18(self) -> Step:
        f = self.f

        def layer(
            outputs: int, side: int, inputs: int, stride: int, seed: int
        ) -> Callable[[Any], Any]:
            w, b = map(self.tensor, workloads.convolution(outputs, side, inputs, seed))
            return lambda x: f.conv2d(x, w.permute(0, 3, 1, 2), b, stride, side // 2)

        stem, head = layer(64, 7, 3, 2, 0), self.array(1000, 512, scale=0.05)
        blocks = [
            (
                layer(o, 3, i, s, 2 * n),
                layer(o, 3, o, 1, 2 * n + 1),
                layer(o, 1, i, s, n) if s > 1 else None,
            )
            for n, (i, o, s) in enumerate(workloads.RESNET_BLOCKS)
        ]
        images = self.array(4, self.n(224), self.n(224), 3).permute(0, 3, 1, 2)

        def step() -> Any:
            h = f.max_pool2d(stem(images).relu_(), 3, 2, 1)
            for first, second, shortcut in blocks:
                h = second(first(h).relu_()).add_(shortcut(h) if shortcut else h).relu_()
            return h.mean((2, 3)) @ head.T

        return step

    def lora_step(self) -> Step:
        frozen, factors = ([self.tensor(w) for w in group] for group in workloads.lora_weights())
        x = self.array(self.n(256), workloads.LORA_WIDTH)

        def loss(*trained: Any) -> Any:
            def project(h: Any, i: int) -> Any:
                return h @ frozen[i].T + h @ trained[2 * i].T @ trained[2 * i + 1].T

            h = x
            for i in range(0, len(frozen), 2):
                h = h + project(self.f.silu(project(h, i)), i + 1)
            return h.square().mean()

        return self.trainer(loss, factors)

    def experts(self) -> Step:
        width, chosen = workloads.EXPERT_WIDTH, workloads.EXPERTS_CHOSEN
        x, router = self.array(self.n(512), width), self.array(workloads.EXPERTS, width, scale=0.05)
        gate, up, down = (
            self.array(workloads.EXPERTS, width, width, scale=0.05, seed=i) for i in range(3)
        )

        def step() -> Any:
            scores, picked = (x @ router.T).topk(chosen)
            order = picked.flatten().argsort()
            counts = picked.flatten().bincount(minlength=workloads.EXPERTS).tolist()
            y = self.torch.cat(
                [
                    (self.f.silu(rows @ gate[i].T) * (rows @ up[i].T)) @ down[i].T
                    for i, rows in enumerate(x[order // chosen].split(counts))
                ]
            )
            return (y[order.argsort()].view(-1, chosen, width) * scores.softmax(-1)[..., None]).sum(
                1
            )

        return step
