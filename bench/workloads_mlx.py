"""The workloads in MLX's API."""

from collections.abc import Callable
from typing import Any

import numpy as np

import workloads
from workloads import CNN_SHAPES, MLP_SHAPES, SMALL_GPT, Gpt, Step, gpt_weights, labels, normal


class Mlx:
    """Run by Treadle and by MLX itself."""

    def __init__(self, size: float) -> None:
        import mlx.core as mx
        import mlx.nn as nn
        import mlx.optimizers as optim

        self.mx, self.nn, self.optim = mx, nn, optim
        self.size = size

    def n(self, usual: int) -> int:
        return max(1, round(usual * self.size))

    def finish(self, result: Any) -> None:
        self.mx.eval(result)

    def magnitude(self, result: Any) -> float:
        return float(np.array(self.mx.abs(result).astype(self.mx.float32)).mean(dtype=np.float64))

    def array(self, *shape: int, **kwargs: Any) -> Any:
        return self.mx.array(normal(*shape, **kwargs))

    def gemm_f32(self) -> Step:
        a, b = self.array(self.n(1024), 1024), self.array(1024, self.n(1024), seed=1)
        return lambda: a @ b

    def gemm_bf16(self) -> Step:
        x = self.array(self.n(128), 1024).astype(self.mx.bfloat16)
        w = self.array(self.n(2048), 1024, seed=1).astype(self.mx.bfloat16)
        self.mx.eval(x, w)
        return lambda: x @ w.T

    def conv_3x3(self) -> Step:
        x, w = self.array(8, self.n(56), self.n(56), 64), self.array(64, 3, 3, 64)
        return lambda: self.mx.conv2d(x, w, padding=1)

    def attention(self) -> Step:
        q, k, v = (self.array(1, 8, self.n(1024), 64, seed=i) for i in range(3))
        attend = self.mx.fast.scaled_dot_product_attention
        return lambda: attend(q, k, v, scale=0.125, mask="causal")

    def softmax(self) -> Step:
        x = self.array(self.n(2048), self.n(2048))
        return lambda: self.mx.softmax(x, axis=-1)

    def layer_norm(self) -> Step:
        x, w = self.array(self.n(2048), self.n(2048)), self.array(self.n(2048))
        return lambda: self.mx.fast.layer_norm(x, w, w, 1e-5)

    def elementwise_chain(self) -> Step:
        x, y = self.array(self.n(2048), 2048), self.array(self.n(2048), 2048, seed=1)
        return lambda: self.mx.tanh(x * y + 0.5) * self.mx.sigmoid(x) - self.mx.exp(-y * y)

    def column_sum(self) -> Step:
        x = self.array(self.n(4096), self.n(4096))
        return lambda: x.sum(axis=0)

    def sort(self) -> Step:
        x = self.array(self.n(1_000_000))
        return lambda: self.mx.sort(x)

    def rfft(self) -> Step:
        x = self.array(self.n(3000), 400)
        return lambda: self.mx.fft.rfft(x)

    def tiny_ops(self) -> Step:
        start = self.array(self.n(16))

        def step() -> Any:
            x = start
            for _ in range(500):
                x = x * 0.5 + start
            return x

        return step

    def trainer(
        self, loss: Callable[..., Any], weights: list[np.ndarray], dtype: str = "float32"
    ) -> Step:
        mx = self.mx
        state = {"params": {str(i): mx.array(w, getattr(mx, dtype)) for i, w in enumerate(weights)}}
        adam = self.optim.Adam(1e-3, bias_correction=True)
        adam.init(state["params"])
        value_and_grad = mx.value_and_grad(lambda p: loss(*(p[str(i)] for i in range(len(p)))))

        def update() -> Any:
            value, grads = value_and_grad(state["params"])
            state["params"] = adam.apply_gradients(grads, state["params"])
            return value

        compiled = mx.compile(update, inputs=[state, adam.state], outputs=[state, adam.state])

        def step() -> Any:
            value = compiled()
            mx.eval(value, state, adam.state)
            return value

        return step

    def train_mlp(self) -> Step:
        nn, x, y = self.nn, self.array(self.n(128), 784), self.mx.array(labels(self.n(128), 10))

        def loss(a: Any, b: Any, c: Any) -> Any:
            return nn.losses.cross_entropy(nn.relu(nn.relu(x @ a.T) @ b.T) @ c.T, y).mean()

        return self.trainer(loss, [normal(*s, scale=0.05) for s in MLP_SHAPES])

    def train_cnn(self) -> Step:
        mx, nn = self.mx, self.nn
        x, y = self.array(self.n(32), 32, 32, 3), mx.array(labels(self.n(32), 10))
        pool = nn.MaxPool2d(2, 2)

        def loss(*weights: Any) -> Any:
            h = x
            for w in weights[:-1]:
                h = pool(nn.relu(mx.conv2d(h, w, padding=1)))
            return nn.losses.cross_entropy(h.mean(axis=(1, 2)) @ weights[-1].T, y).mean()

        return self.trainer(loss, [normal(*s, scale=0.05) for s in CNN_SHAPES])

    def train_gpt(self, shape: Gpt = SMALL_GPT, dtype: str = "float32") -> Step:
        mx, nn = self.mx, self.nn
        length, batch, width = self.n(shape.length), shape.batch, shape.width
        tokens = mx.array(labels(batch * (length + 1), shape.vocab).reshape(batch, -1))

        def loss(table: Any, *weights: Any) -> Any:
            h = table[tokens[:, :-1]]
            for i in range(0, len(weights), 4):
                qkv, out, up, down = weights[i : i + 4]
                mixed = mx.fast.layer_norm(h, None, None, 1e-5) @ qkv.T
                q, k, v = mixed.reshape(batch, length, 3, -1, 64).transpose(2, 0, 3, 1, 4)
                a = mx.fast.scaled_dot_product_attention(q, k, v, scale=0.125, mask="causal")
                h = h + a.transpose(0, 2, 1, 3).reshape(batch, length, width) @ out.T
                h = h + nn.gelu(mx.fast.layer_norm(h, None, None, 1e-5) @ up.T) @ down.T
            return nn.losses.cross_entropy(h @ table.T, tokens[:, 1:]).mean()

        return self.trainer(loss, gpt_weights(shape), dtype)

    def resnet18(self) -> Step:
        mx, relu, pool = self.mx, self.nn.relu, self.nn.MaxPool2d(3, 2, 1)

        def layer(
            outputs: int, side: int, inputs: int, stride: int, seed: int
        ) -> Callable[[Any], Any]:
            w, b = map(mx.array, workloads.convolution(outputs, side, inputs, seed))
            return lambda x: mx.conv2d(x, w, stride=stride, padding=side // 2) + b

        stem, head = layer(64, 7, 3, 2, 0), self.array(1000, 512, scale=0.05)
        blocks = [
            (
                layer(o, 3, i, s, 2 * n),
                layer(o, 3, o, 1, 2 * n + 1),
                layer(o, 1, i, s, n) if s > 1 else None,
            )
            for n, (i, o, s) in enumerate(workloads.RESNET_BLOCKS)
        ]
        images = self.array(4, self.n(224), self.n(224), 3)

        def step() -> Any:
            h = pool(relu(stem(images)))
            for first, second, shortcut in blocks:
                h = relu(second(relu(first(h))) + (shortcut(h) if shortcut else h))
            return h.mean(axis=(1, 2)) @ head.T

        return step

    def lora_step(self) -> Step:
        matrices, factors = workloads.lora_weights()
        frozen, x = (
            [self.mx.array(w) for w in matrices],
            self.array(self.n(256), workloads.LORA_WIDTH),
        )

        def loss(*trained: Any) -> Any:
            def project(h: Any, i: int) -> Any:
                return h @ frozen[i].T + h @ trained[2 * i].T @ trained[2 * i + 1].T

            h = x
            for i in range(0, len(frozen), 2):
                h = h + project(self.nn.silu(project(h, i)), i + 1)
            return h.square().mean()

        return self.trainer(loss, factors)

    def experts(self) -> Step:
        mx, width, chosen = self.mx, workloads.EXPERT_WIDTH, workloads.EXPERTS_CHOSEN
        x, router = self.array(self.n(512), width), self.array(workloads.EXPERTS, width, scale=0.05)
        gate, up, down = (
            self.array(workloads.EXPERTS, width, width, scale=0.05, seed=i) for i in range(3)
        )

        def step() -> Any:
            scores = x @ router.T
            picked = mx.argpartition(-scores, chosen - 1)[:, :chosen]
            order = mx.argsort(picked.flatten())
            experts = picked.flatten()[order]

            def project(h: Any, w: Any) -> Any:
                return mx.gather_mm(h, w.swapaxes(1, 2), rhs_indices=experts, sorted_indices=True)

            rows = x[order // chosen, None]
            y = project(self.nn.silu(project(rows, gate)) * project(rows, up), down)
            shares = mx.softmax(mx.take_along_axis(scores, picked, -1), -1)
            return (y[mx.argsort(order)].reshape(-1, chosen, width) * shares[..., None]).sum(1)

        return step
