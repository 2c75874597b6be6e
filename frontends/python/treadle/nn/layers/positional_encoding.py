"""Layers that tell attention where in the sequence each element is."""

import math

import treadle.core as mx
from treadle.core import _nn
from treadle.nn.layers.base import Module

__all__ = ["ALiBi", "RoPE", "SinusoidalPositionalEncoding"]


class RoPE(Module):
    """Rotates pairs of the first `dims` features by angles that grow with the position.

    Pair `i` turns by `scale * position / freqs[i]`.

    Args:
        dims: The number of features that turn. The others pass through.
        traditional: Whether a pair is two neighbours, and not `dims / 2` apart.
        base: `freqs[i]` is `base ** (2 * i / dims)`, unless it is given.
        scale: The factor of the positions.
        freqs: One divisor for each pair.
        partial_rotary_factor: The share of the pairs that turns, in place of `freqs`.
    """

    def __init__(
        self,
        dims: int,
        traditional: bool = False,
        base: float = 10000,
        scale: float = 1.0,
        freqs: mx.array | None = None,
        partial_rotary_factor: float | None = None,
    ) -> None:
        super().__init__()
        if partial_rotary_factor is not None:
            if freqs is not None:
                raise ValueError("[RoPE] give freqs or partial_rotary_factor, but not both")
            freqs = _nn.partial_rope_freqs(dims, base, partial_rotary_factor)
        if freqs is not None and freqs.shape != (dims // 2,):
            raise ValueError(f"[RoPE] freqs must have shape ({dims // 2},), got {freqs.shape}")
        self.dims = dims
        self.traditional = traditional
        self.base = base
        self.scale = scale
        self._partial_rotary_factor = partial_rotary_factor
        self._freqs = freqs

    def _extra_repr(self) -> str:
        text = f"{self.dims}, traditional={self.traditional}"
        factor = self._partial_rotary_factor
        return text if factor is None else f"{text}, partial_rotary_factor={factor}"

    def __call__(self, x: mx.array, offset: int | mx.array = 0) -> mx.array:
        """Rotates the features.

        Args:
            x: Of shape (batch, ..., length, features).
            offset: The position of the first element: an integer, or one for each example.

        Returns:
            An array like `x`.
        """
        freqs = self.get("_freqs")
        return mx.fast.rope(
            x,
            self.dims,
            traditional=self.traditional,
            base=self.base if freqs is None else None,
            scale=self.scale,
            offset=offset,
            freqs=freqs,
        )


class SinusoidalPositionalEncoding(Module):
    """Maps each position to `dims / 2` sines followed by as many cosines, times `scale`.

    Args:
        dims: The length of an encoding.
        min_freq: The last frequency.
        max_freq: The first, from which they fall geometrically.
        scale: By default, that which gives vectors of length one.
        cos_first: Whether the cosines come first.
        full_turns: Whether the frequencies count turns, and not radians.

    Example:
        >>> nn.SinusoidalPositionalEncoding(16)(mx.arange(5)).shape
        (5, 16)
    """

    def __init__(
        self,
        dims: int,
        min_freq: float = 0.0001,
        max_freq: float = 1,
        scale: float | None = None,
        cos_first: bool = False,
        full_turns: bool = False,
    ) -> None:
        super().__init__()
        self._sigmas = _nn.sinusoidal_frequencies(dims, min_freq, max_freq, bool(full_turns))
        self.scale = math.sqrt(2 / dims) if scale is None else scale
        self.cos_first = cos_first

    def __call__(self, x: mx.array) -> mx.array:
        return _nn.sinusoidal_encoding(x, self["_sigmas"], self.scale, bool(self.cos_first))


class ALiBi(Module):
    """Lowers attention scores in proportion to the distance between query and key."""

    @staticmethod
    def create_alibi_slope(num_heads: int, dtype: mx.Dtype = mx.float32) -> mx.array:
        """What each head loses for each step of distance.

        Args:
            num_heads: The number of heads.
            dtype: That of the result.

        Returns:
            An array of shape (num_heads, 1, 1).
        """
        return _nn.alibi_slopes(num_heads, dtype)

    @staticmethod
    def create_alibi_matrix(
        q_sequence_length: int,
        k_sequence_length: int,
        num_heads: int,
        offset: int = 0,
        dtype: mx.Dtype = mx.float32,
    ) -> mx.array:
        """The bias that the layer adds to the scores.

        Args:
            q_sequence_length: The position after the last query.
            k_sequence_length: The number of keys.
            num_heads: The number of heads.
            offset: The position of the first query.
            dtype: That of the result.

        Returns:
            An array of shape (1, num_heads, q_sequence_length - offset, k_sequence_length).
        """
        queries = q_sequence_length - offset
        return _nn.alibi_bias(num_heads, queries, k_sequence_length, offset, dtype)

    def __call__(
        self, attention_scores: mx.array, offset: int = 0, mask: mx.array | None = None
    ) -> mx.array:
        """Adds the bias.

        Args:
            attention_scores: Of shape (batch, heads, queries, keys).
            offset: The position of the first query.
            mask: A further array to add.

        Returns:
            The new scores.
        """
        return _nn.alibi(attention_scores, offset, mask)
