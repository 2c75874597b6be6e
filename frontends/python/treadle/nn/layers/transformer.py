"""Attention, and the encoder-decoder transformer. Sequences are (batch, length, features)."""

from collections.abc import Callable
from typing import Any

import treadle.core as mx
from treadle.core import _nn
from treadle.nn.layers.activations import relu
from treadle.nn.layers.base import Module
from treadle.nn.layers.dropout import Dropout
from treadle.nn.layers.linear import Linear
from treadle.nn.layers.normalization import LayerNorm
from treadle.nn.utils import checkpoint

__all__ = [
    "MultiHeadAttention",
    "Transformer",
    "TransformerDecoder",
    "TransformerDecoderLayer",
    "TransformerEncoder",
    "TransformerEncoderLayer",
]

_Function = Callable[[mx.array], mx.array]
_Mask = mx.array | str | None


class MultiHeadAttention(Module):
    """Scaled dot-product attention in `num_heads` heads, between linear projections.

    Args:
        dims: The features of the projected queries and keys, over all heads.
        num_heads: It must divide `dims` and `value_dims`.
        query_input_dims: The features of a query; by default `dims`.
        key_input_dims: Those of a key; by default `dims`.
        value_input_dims: Those of a value; by default `key_input_dims`.
        value_dims: Those of a projected value; by default `dims`.
        value_output_dims: Those of the result; by default `dims`.
        bias: Whether the projections have biases.

    Example:
        >>> x = mx.ones((2, 5, 16))
        >>> nn.MultiHeadAttention(16, num_heads=4)(x, x, x, mask="causal").shape
        (2, 5, 16)
    """

    def __init__(
        self,
        dims: int,
        num_heads: int,
        query_input_dims: int | None = None,
        key_input_dims: int | None = None,
        value_input_dims: int | None = None,
        value_dims: int | None = None,
        value_output_dims: int | None = None,
        bias: bool = False,
    ) -> None:
        super().__init__()
        key_input_dims = key_input_dims or dims
        value_dims = value_dims or dims
        for size in (dims, value_dims):
            if num_heads <= 0 or size % num_heads:
                raise ValueError(
                    f"[MultiHeadAttention] cannot split {size} features among {num_heads} heads"
                )
        self.num_heads = num_heads
        self.query_proj = Linear(query_input_dims or dims, dims, bias)
        self.key_proj = Linear(key_input_dims, dims, bias)
        self.value_proj = Linear(value_input_dims or key_input_dims, value_dims, bias)
        self.out_proj = Linear(value_dims, value_output_dims or dims, bias)

    def __call__(
        self, queries: mx.array, keys: mx.array, values: mx.array, mask: _Mask = None
    ) -> mx.array:
        """Attends from each query to the keys.

        Args:
            queries: Of shape (batch, queries, query_input_dims).
            keys: Of shape (batch, keys, key_input_dims).
            values: Of shape (batch, keys, value_input_dims).
            mask: "causal", or an additive or bool array that broadcasts to (batch, heads, queries,
                keys).

        Returns:
            An array of shape (batch, queries, value_output_dims).
        """
        causal = False
        if isinstance(mask, str):
            if mask != "causal":
                raise ValueError(f"[MultiHeadAttention] the only named mask is 'causal': {mask!r}")
            causal, mask = True, None
        projected = self.query_proj(queries), self.key_proj(keys), self.value_proj(values)
        return self.out_proj(_nn.multi_head_attention(*projected, self.num_heads, causal, mask))

    @staticmethod
    def create_additive_causal_mask(N: int, dtype: mx.Dtype = mx.float32) -> mx.array:
        """A mask that hides from each position the ones after it.

        Args:
            N: The length of the sequence.
            dtype: That of the scores.

        Returns:
            An (N, N) array to add to the scores.
        """
        return _nn.additive_causal_mask(N, dtype)


class _Block(Module):
    """What encoder and decoder layers have in common."""

    def __init__(self, activation: _Function, norm_first: bool) -> None:
        super().__init__()
        self.activation = activation
        self.norm_first = norm_first

    def _residual(self, x: mx.array, norm: _Function, branch: _Function) -> mx.array:
        return x + branch(norm(x)) if self.norm_first else norm(x + branch(x))

    def _feed_forward(self, x: mx.array, norm: _Function, dropout: _Function) -> mx.array:
        return self._residual(
            x, norm, lambda y: self.linear2(dropout(self.activation(self.linear1(y))))
        )


class TransformerEncoderLayer(_Block):
    """Self-attention, then a two-layer perceptron, each added to its input.

    Args:
        dims: The features of each position.
        num_heads: The heads of attention. It must divide `dims`.
        mlp_dims: The hidden features of the perceptron; by default `4 * dims`.
        dropout: Its probability, after attention and inside the perceptron.
        activation: The perceptron's.
        norm_first: Whether layer norm comes before each part, and not after each sum.
    """

    def __init__(
        self,
        dims: int,
        num_heads: int,
        mlp_dims: int | None = None,
        dropout: float = 0.0,
        activation: _Function = relu,
        norm_first: bool = True,
    ) -> None:
        super().__init__(activation, norm_first)
        self.attention = MultiHeadAttention(dims, num_heads)
        self.ln1, self.ln2 = (LayerNorm(dims) for _ in range(2))
        self.linear1 = Linear(dims, mlp_dims or 4 * dims)
        self.linear2 = Linear(mlp_dims or 4 * dims, dims)
        self.dropout1, self.dropout2 = (Dropout(dropout) for _ in range(2))

    def __call__(self, x: mx.array, mask: _Mask) -> mx.array:
        """Encodes the sequences.

        Args:
            x: Of shape (batch, length, dims).
            mask: None, or a mask of `MultiHeadAttention`.

        Returns:
            An array like `x`.
        """
        x = self._residual(x, self.ln1, lambda y: self.dropout1(self.attention(y, y, y, mask)))
        return self._feed_forward(x, self.ln2, self.dropout2)


class TransformerDecoderLayer(_Block):
    """As `TransformerEncoderLayer`, with attention to `memory` between its two parts.

    Args:
        dims: The features of each position.
        num_heads: The heads of attention. It must divide `dims`.
        mlp_dims: The hidden features of the perceptron; by default `4 * dims`.
        dropout: Its probability, after attention and inside the perceptron.
        activation: The perceptron's.
        norm_first: Whether layer norm comes before each part, and not after each sum.
    """

    def __init__(
        self,
        dims: int,
        num_heads: int,
        mlp_dims: int | None = None,
        dropout: float = 0.0,
        activation: _Function = relu,
        norm_first: bool = True,
    ) -> None:
        super().__init__(activation, norm_first)
        self.self_attention = MultiHeadAttention(dims, num_heads)
        self.cross_attention = MultiHeadAttention(dims, num_heads)
        self.ln1, self.ln2, self.ln3 = (LayerNorm(dims) for _ in range(3))
        self.linear1 = Linear(dims, mlp_dims or 4 * dims)
        self.linear2 = Linear(mlp_dims or 4 * dims, dims)
        self.dropout1, self.dropout2, self.dropout3 = (Dropout(dropout) for _ in range(3))

    def __call__(
        self, x: mx.array, memory: mx.array, x_mask: _Mask, memory_mask: _Mask
    ) -> mx.array:
        """Decodes the sequences.

        Args:
            x: Of shape (batch, length, dims).
            memory: The encoder's result.
            x_mask: None, or the mask of the attention to `x`.
            memory_mask: None, or that of the attention to `memory`.

        Returns:
            An array like `x`.
        """

        def attend_to_self(y: mx.array) -> mx.array:
            return self.dropout1(self.self_attention(y, y, y, x_mask))

        def attend_to_memory(y: mx.array) -> mx.array:
            return self.dropout2(self.cross_attention(y, memory, memory, memory_mask))

        x = self._residual(x, self.ln1, attend_to_self)
        x = self._residual(x, self.ln2, attend_to_memory)
        return self._feed_forward(x, self.ln3, self.dropout3)


class _Stack(Module):
    """A run of layers of one type, and a last layer norm."""

    _layer_type: type[TransformerEncoderLayer | TransformerDecoderLayer]

    def __init__(
        self,
        num_layers: int,
        dims: int,
        num_heads: int,
        mlp_dims: int | None = None,
        dropout: float = 0.0,
        activation: _Function = relu,
        norm_first: bool = True,
        checkpoint: bool = False,
    ) -> None:
        """All layers get the same settings.

        Args:
            num_layers: How many there are.
            dims: The features of each position.
            num_heads: The heads of attention. It must divide `dims`.
            mlp_dims: The hidden features of the perceptron; by default `4 * dims`.
            dropout: Its probability, after attention and inside the perceptron.
            activation: The perceptron's.
            norm_first: Whether layer norm comes before each part, and not after each sum.
            checkpoint: Whether the backward pass computes each layer again instead of keeping its
                values.
        """
        super().__init__()
        settings = dims, num_heads, mlp_dims, dropout, activation, norm_first
        self.layers = [self._layer_type(*settings) for _ in range(num_layers)]
        self.ln = LayerNorm(dims)
        self.checkpoint = checkpoint

    def _run(self, x: mx.array, *context: _Mask) -> mx.array:
        for layer in self["layers"]:
            x = (checkpoint(layer) if self.checkpoint else layer)(x, *context)
        return self.ln(x)


class TransformerEncoder(_Stack):
    """`num_layers` of `TransformerEncoderLayer`, and a layer norm."""

    _layer_type = TransformerEncoderLayer

    def __call__(self, x: mx.array, mask: _Mask) -> mx.array:
        """Encodes the sequences.

        Args:
            x: Of shape (batch, length, dims).
            mask: None, or a mask of `MultiHeadAttention`.

        Returns:
            An array like `x`.
        """
        return self._run(x, mask)


class TransformerDecoder(_Stack):
    """As `TransformerEncoder`, of `TransformerDecoderLayer`."""

    _layer_type = TransformerDecoderLayer

    def __call__(
        self, x: mx.array, memory: mx.array, x_mask: _Mask, memory_mask: _Mask
    ) -> mx.array:
        """Decodes the sequences.

        Args:
            x: Of shape (batch, length, dims).
            memory: The encoder's result.
            x_mask: None, or the mask of the attention to `x`.
            memory_mask: None, or that of the attention to `memory`.

        Returns:
            An array like `x`.
        """
        return self._run(x, memory, x_mask, memory_mask)


class Transformer(Module):
    """An encoder, and a decoder that attends to its result.

    Args:
        dims: The features of each position.
        num_heads: The heads of attention. It must divide `dims`.
        num_encoder_layers: The depth of the encoder.
        num_decoder_layers: That of the decoder.
        mlp_dims: The hidden features of the perceptron; by default `4 * dims`.
        dropout: Its probability, after attention and inside the perceptron.
        activation: The perceptron's.
        custom_encoder: What to call in place of a `TransformerEncoder`.
        custom_decoder: What to call in place of a `TransformerDecoder`.
        norm_first: Whether layer norm comes before each part, and not after each sum.
        checkpoint: Whether the backward pass computes each layer again instead of keeping its
            values.
    """

    def __init__(
        self,
        dims: int = 512,
        num_heads: int = 8,
        num_encoder_layers: int = 6,
        num_decoder_layers: int = 6,
        mlp_dims: int | None = None,
        dropout: float = 0.0,
        activation: _Function = relu,
        custom_encoder: Any = None,
        custom_decoder: Any = None,
        norm_first: bool = True,
        checkpoint: bool = False,
    ) -> None:
        super().__init__()
        settings = dims, num_heads, mlp_dims, dropout, activation, norm_first, checkpoint
        if custom_encoder is None:
            custom_encoder = TransformerEncoder(num_encoder_layers, *settings)
        if custom_decoder is None:
            custom_decoder = TransformerDecoder(num_decoder_layers, *settings)
        self.encoder: Callable[..., mx.array] = custom_encoder
        self.decoder: Callable[..., mx.array] = custom_decoder

    def __call__(
        self, src: mx.array, tgt: mx.array, src_mask: _Mask, tgt_mask: _Mask, memory_mask: _Mask
    ) -> mx.array:
        """Encodes `src`, and decodes `tgt`. Each mask may be None.

        Args:
            src: Of shape (batch, source length, dims).
            tgt: Of shape (batch, target length, dims).
            src_mask: That of the encoder's attention.
            tgt_mask: That of the decoder's attention to `tgt`.
            memory_mask: That of its attention to the encoded `src`.

        Returns:
            An array like `tgt`.
        """
        return self.decoder(tgt, self.encoder(src, src_mask), tgt_mask, memory_mask)
