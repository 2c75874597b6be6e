"""The sizes of the models that are measured. Weights are random: speed does not depend on them."""

from typing import NamedTuple


class Shape(NamedTuple):
    width: int
    layers: int
    hidden: int
    heads: int
    kv_heads: int
    vocab: int


SHAPES = {
    "135m": Shape(576, 30, 1536, 9, 3, 49152),  # SmolLM2-135M
    "1b": Shape(2048, 16, 8192, 32, 8, 128256),  # Llama-3.2-1B
    "8b": Shape(4096, 32, 14336, 32, 8, 128256),  # Llama-3.1-8B
}
