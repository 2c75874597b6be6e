"""A 4-bit Llama in bfloat16 with random weights, since speed does not depend on their values."""

from typing import NamedTuple

import treadle.core as mx

GROUP_SIZE, BITS = 64, 4
CODES_IN_A_WORD = 32 // BITS

# For each layer, its keys and values so far.
Cache = list[tuple[mx.array, mx.array]]


class Shape(NamedTuple):
    width: int
    layers: int
    hidden: int
    heads: int
    kv_heads: int
    vocabulary: int


LLAMA_1B = Shape(2048, 16, 8192, 32, 8, 128256)  # Llama 3.2 1B


class Linear:
    """The codes are drawn directly, so that no float32 copy of the weights is ever held."""

    def __init__(self, inputs: int, outputs: int) -> None:
        words = (outputs, inputs // CODES_IN_A_WORD)
        step = 0.2 * inputs**-0.5
        scales = mx.full((outputs, inputs // GROUP_SIZE), step, mx.bfloat16)
        codes = mx.random.randint(0, 2**32, words, mx.uint32)
        self.parts = (codes, mx.contiguous(scales), scales * -7.5)
        mx.eval(self.parts)
        self.nbytes = sum(part.nbytes for part in self.parts)

    def __call__(self, x: mx.array) -> mx.array:
        return mx.quantized_matmul(x, *self.parts, group_size=GROUP_SIZE, bits=BITS)

    def rows(self, tokens: mx.array) -> mx.array:
        codes, scales, biases = (part[tokens] for part in self.parts)
        return mx.dequantize(codes, scales, biases, group_size=GROUP_SIZE, bits=BITS)


class Block:
    def __init__(self, shape: Shape) -> None:
        self.head_width = shape.width // shape.heads
        self.q, self.o = Linear(shape.width, shape.width), Linear(shape.width, shape.width)
        self.k, self.v = (Linear(shape.width, shape.kv_heads * self.head_width) for _ in range(2))
        self.gate, self.up = Linear(shape.width, shape.hidden), Linear(shape.width, shape.hidden)
        self.down = Linear(shape.hidden, shape.width)
        linears = (self.q, self.k, self.v, self.o, self.gate, self.up, self.down)
        self.nbytes = sum(linear.nbytes for linear in linears)

    def attend(
        self, x: mx.array, past: tuple[mx.array, mx.array] | None
    ) -> tuple[mx.array, tuple[mx.array, mx.array]]:
        def heads(y: mx.array) -> mx.array:
            return mx.unflatten(y, -1, (-1, self.head_width)).swapaxes(1, 2)

        def rotated(y: mx.array) -> mx.array:
            offset = past[0].shape[2] if past else 0
            return mx.fast.rope(
                y, self.head_width, traditional=False, base=500_000, scale=1, offset=offset
            )

        queries, keys = rotated(heads(self.q(x))), rotated(heads(self.k(x)))
        values = heads(self.v(x))
        if past:
            keys, values = mx.concatenate([past[0], keys], 2), mx.concatenate([past[1], values], 2)
        mixed = mx.fast.scaled_dot_product_attention(
            queries, keys, values, scale=self.head_width**-0.5, mask="causal"
        )
        return self.o(mixed.swapaxes(1, 2).reshape(x.shape)), (keys, values)

    def mlp(self, x: mx.array) -> mx.array:
        gate = self.gate(x)
        return self.down(gate * mx.sigmoid(gate) * self.up(x))


class Llama:
    def __init__(self, shape: Shape) -> None:
        self.embedding = Linear(shape.width, shape.vocabulary)
        self.blocks = [Block(shape) for _ in range(shape.layers)]
        self.norm_weight = mx.ones(shape.width, mx.bfloat16)
        self.nbytes = self.embedding.nbytes + sum(block.nbytes for block in self.blocks)

    def norm(self, x: mx.array) -> mx.array:
        return mx.fast.rms_norm(x, self.norm_weight, 1e-5)

    def __call__(self, tokens: mx.array, cache: Cache) -> tuple[mx.array, Cache]:
        """The likeliest next token, and a cache that has taken in `tokens`."""
        x, grown = self.embedding.rows(tokens), []
        for number, block in enumerate(self.blocks):
            attended, entry = block.attend(self.norm(x), cache[number] if cache else None)
            x = x + attended
            x = x + block.mlp(self.norm(x))
            grown.append(entry)
        return mx.argmax(self.embedding(self.norm(x[:, -1:])), axis=-1), grown
