"""A small decoder-only transformer."""

from dataclasses import dataclass

import treadle.core as mx
from treadle import nn

WIDTH = 128
HEADS = 4
LAYERS = 2
CONTEXT = 64


@dataclass
class Cache:
    """One layer's keys and values for the last `CONTEXT` positions."""

    keys: mx.array | None = None
    values: mx.array | None = None
    position: int = 0

    def extend(self, keys: mx.array, values: mx.array) -> tuple[mx.array, mx.array]:
        self.position += keys.shape[2]
        if self.keys is not None and self.values is not None:
            keys = mx.concatenate([self.keys[:, :, 1 - CONTEXT :], keys], axis=2)
            values = mx.concatenate([self.values[:, :, 1 - CONTEXT :], values], axis=2)
        self.keys, self.values = keys, values
        return keys, values


class Block(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.attention_norm = nn.RMSNorm(WIDTH)
        self.to_heads = nn.Linear(WIDTH, 3 * WIDTH, bias=False)
        self.from_heads = nn.Linear(WIDTH, WIDTH, bias=False)
        self.rope = nn.RoPE(WIDTH // HEADS)
        self.mlp_norm = nn.RMSNorm(WIDTH)
        self.up = nn.Linear(WIDTH, 4 * WIDTH, bias=False)
        self.down = nn.Linear(4 * WIDTH, WIDTH, bias=False)

    def attend(self, x: mx.array, cache: Cache) -> mx.array:
        batch, length, _ = x.shape
        heads = self.to_heads(x).reshape(batch, length, 3 * HEADS, -1).transpose(0, 2, 1, 3)
        queries, keys, values = mx.split(heads, 3, axis=1)
        queries = self.rope(queries, offset=cache.position)
        keys, values = cache.extend(self.rope(keys, offset=cache.position), values)
        mixed = mx.fast.scaled_dot_product_attention(
            queries, keys, values, scale=(WIDTH // HEADS) ** -0.5, mask="causal"
        )
        return self.from_heads(mixed.transpose(0, 2, 1, 3).reshape(x.shape))

    def __call__(self, x: mx.array, cache: Cache) -> mx.array:
        x = x + self.attend(self.attention_norm(x), cache)
        return x + self.down(nn.gelu(self.up(self.mlp_norm(x))))


class Transformer(nn.Module):
    def __init__(self, vocabulary_size: int) -> None:
        super().__init__()
        self.embedding = nn.Embedding(vocabulary_size, WIDTH)
        self.blocks = [Block() for _ in range(LAYERS)]
        self.norm = nn.RMSNorm(WIDTH)
        self.head = nn.Linear(WIDTH, vocabulary_size, bias=False)

    def __call__(self, tokens: mx.array, caches: list[Cache] | None = None) -> mx.array:
        """Returns the logits of the token that follows each of `tokens`."""
        x = self.embedding(tokens)
        for block, cache in zip(self.blocks, caches or new_caches(), strict=True):
            x = block(x, cache)
        return self.head(self.norm(x))


def new_caches() -> list[Cache]:
    return [Cache() for _ in range(LAYERS)]
