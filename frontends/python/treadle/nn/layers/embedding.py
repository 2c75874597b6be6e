"""Tables of learned vectors."""

import treadle.core as mx
from treadle.core import _nn
from treadle.nn.layers.base import Module
from treadle.nn.layers.quantized import QuantizedEmbedding

__all__ = ["Embedding"]


class Embedding(Module):
    """Maps each integer below `num_embeddings` to a learned vector of `dims` features.

    Args:
        num_embeddings: The rows of the table.
        dims: The length of a row.

    Example:
        >>> nn.Embedding(100, 8)(mx.array([[5, 17, 5]])).shape
        (1, 3, 8)
    """

    def __init__(self, num_embeddings: int, dims: int) -> None:
        super().__init__()
        self.weight = _nn.scaled_normal((num_embeddings, dims), dims, mx.float32)

    def _extra_repr(self) -> str:
        rows, dims = self.weight.shape
        return f"{rows}, {dims}"

    def __call__(self, x: mx.array) -> mx.array:
        table: mx.array = self["weight"]
        return table[x]

    def as_linear(self, x: mx.array) -> mx.array:
        """`x` times the transposed table: the output layer of a model with tied weights.

        Args:
            x: Of shape (..., dims).

        Returns:
            An array of shape (..., num_embeddings).
        """
        return _nn.linear(x, self["weight"], None)

    def to_quantized(
        self,
        group_size: int | None = None,
        bits: int | None = None,
        mode: str = "affine",
        quantize_input: bool = False,
    ) -> QuantizedEmbedding:
        """This layer with its table quantized.

        Args:
            group_size: The values that share a scale; by default the mode's own.
            bits: The width of a code; by default the mode's own.
            mode: A mode of `mx.quantize`.
            quantize_input: It must be False.

        Returns:
            A new layer.
        """
        if quantize_input:
            raise ValueError("[Embedding] quantize_input does not apply: the input is integers")
        return QuantizedEmbedding.from_embedding(self, group_size, bits, mode)
