"""Layers whose weights are stored in a few bits. `treadle.core.quantize` describes the formats."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import treadle.core as mx
from treadle.core import _nn
from treadle.nn.layers.base import Module
from treadle.utils import tree_map_with_path

__all__ = ["QQLinear", "QuantizedEmbedding", "QuantizedLinear", "quantize"]


def quantize(
    model: Module,
    group_size: int | None = None,
    bits: int | None = None,
    *,
    mode: str = "affine",
    quantize_input: bool = False,
    class_predicate: Callable[[str, Module], bool | dict[str, Any]] | None = None,
) -> None:
    """Replaces the leaf modules of `model` that have a `to_quantized` method by its result.

    If any layer fails, the model stays as it was.

    Args:
        model: It is changed in place.
        group_size: The values that share a scale; by default the mode's own.
        bits: The width of a code; by default the mode's own.
        mode: A mode of `mx.quantize`.
        quantize_input: Whether linear layers round their input too.
        class_predicate: A function of a leaf's path and the leaf. It returns False to leave it,
            True to convert it, or a dict of the arguments for `to_quantized`.

    Example:
        >>> model = nn.Sequential(nn.Linear(64, 64), nn.Linear(64, 10))
        >>> nn.quantize(model, bits=8, class_predicate=lambda path, _: path != "layers.1")
        >>> [type(layer).__name__ for layer in model.layers]
        ['QuantizedLinear', 'Linear']
    """
    defaults: dict[str, Any] = {"group_size": group_size, "bits": bits, "mode": mode}
    if quantize_input:
        defaults["quantize_input"] = True

    def convert(path: str, layer: Module) -> Any:
        able = hasattr(layer, "to_quantized")
        choice = able if class_predicate is None else class_predicate(path, layer)
        if not choice:
            return layer
        if not able:
            raise ValueError(f"[quantize] {path} is a {type(layer).__name__}: no to_quantized()")
        try:
            return layer.to_quantized(**(choice if isinstance(choice, dict) else defaults))
        except ValueError as error:
            raise ValueError(f"{error} (in the layer {path})") from error

    model.update_modules(
        tree_map_with_path(convert, model.leaf_modules(), is_leaf=Module.is_module)
    )


class _Quantized(Module):
    """A layer with a matrix that is stored as `weight`, `scales` and perhaps `biases`."""

    weight: mx.array
    scales: mx.array
    biases: mx.array | None

    def __init__(self, group_size: int | None, bits: int | None, mode: str) -> None:
        super().__init__()
        self.group_size, self.bits = _nn.group_size_and_bits(mode, group_size, bits)
        self.mode = mode

    def _store(self, matrix: mx.array) -> None:
        parts = mx.quantize(matrix, self.group_size, self.bits, mode=self.mode)
        self.weight, self.scales = parts[:2]
        self.biases = parts[2] if len(parts) > 2 else None

    def _project(self, x: mx.array, bias: mx.array | None) -> mx.array:
        codes, scales, biases = self["weight"], self["scales"], self.get("biases")
        return _nn.quantized_linear(
            x, codes, scales, biases, bias, self.group_size, self.bits, self.mode
        )

    def _matrix_shape(self) -> tuple[int, int]:
        rows, words = self.weight.shape
        return rows, words * 32 // self.bits

    def _format_repr(self) -> str:
        return f"group_size={self.group_size}, bits={self.bits}, mode={self.mode}"


class _QuantizedAffine(_Quantized):
    """What `QuantizedLinear` shares with its sharded forms, which are not instances of it."""

    def __init__(
        self,
        input_dims: int,
        output_dims: int,
        bias: bool = True,
        group_size: int | None = None,
        bits: int | None = None,
        mode: str = "affine",
    ) -> None:
        super().__init__(group_size, bits, mode)
        self._store(_nn.scaled_uniform((output_dims, input_dims), input_dims, mx.float32))
        if bias:
            self.bias = mx.zeros((output_dims,))
        self.freeze()

    def _extra_repr(self) -> str:
        outputs, inputs = self._matrix_shape()
        return (
            f"input_dims={inputs}, output_dims={outputs}, bias={'bias' in self}, "
            f"{self._format_repr()}"
        )

    def __call__(self, x: mx.array) -> mx.array:
        return self._project(x, self.get("bias"))


class QuantizedLinear(_QuantizedAffine):
    """`Linear` with a quantized weight, which is frozen.

    Args:
        input_dims: The length of the input's last axis.
        output_dims: That of the result's.
        bias: Whether to add a learned bias.
        group_size: The values that share a scale; by default the mode's own.
        bits: The width of a code; by default the mode's own.
        mode: A mode of `mx.quantize`.
    """

    @classmethod
    def from_linear(
        cls,
        linear_layer: Module,
        group_size: int | None = None,
        bits: int | None = None,
        mode: str = "affine",
    ) -> QuantizedLinear:
        """Quantizes the weight of a `Linear`. Its bias is kept, and is trainable.

        Args:
            linear_layer: The layer, which stays as it is.
            group_size: The values that share a scale; by default the mode's own.
            bits: The width of a code; by default the mode's own.
            mode: A mode of `mx.quantize`.

        Returns:
            The new layer.
        """
        outputs, inputs = linear_layer.weight.shape
        layer = cls(inputs, outputs, False, group_size, bits, mode)
        layer._store(linear_layer.weight)
        if "bias" in linear_layer:
            layer.bias = linear_layer.bias
        return layer


class QuantizedEmbedding(_Quantized):
    """`Embedding` with a quantized table, which is frozen.

    Args:
        num_embeddings: The rows of the table.
        dims: The length of a row.
        group_size: The values that share a scale; by default the mode's own.
        bits: The width of a code; by default the mode's own.
        mode: A mode of `mx.quantize`.
    """

    def __init__(
        self,
        num_embeddings: int,
        dims: int,
        group_size: int | None = None,
        bits: int | None = None,
        mode: str = "affine",
    ) -> None:
        super().__init__(group_size, bits, mode)
        self._store(_nn.scaled_normal((num_embeddings, dims), dims, mx.float32))
        self.num_embeddings = num_embeddings
        self.dims = dims
        self.freeze()

    def _extra_repr(self) -> str:
        return f"{self.num_embeddings}, {self.dims}, {self._format_repr()}"

    def __call__(self, x: mx.array) -> mx.array:
        ids = x if isinstance(x, mx.array) else mx.array(x)
        codes, scales, biases = self["weight"], self["scales"], self.get("biases")
        return _nn.quantized_embedding(
            ids, codes, scales, biases, self.group_size, self.bits, self.mode
        )

    def as_linear(self, x: mx.array) -> mx.array:
        """`x` times the transposed table: the output layer of a model with tied weights.

        Args:
            x: Of shape (..., dims).

        Returns:
            An array of shape (..., num_embeddings).
        """
        return self._project(x, None)

    @classmethod
    def from_embedding(
        cls,
        embedding_layer: Module,
        group_size: int | None = None,
        bits: int | None = None,
        mode: str = "affine",
    ) -> QuantizedEmbedding:
        """Quantizes the table of an `Embedding`.

        Args:
            embedding_layer: The layer, which stays as it is.
            group_size: The values that share a scale; by default the mode's own.
            bits: The width of a code; by default the mode's own.
            mode: A mode of `mx.quantize`.

        Returns:
            The new layer.
        """
        rows, dims = embedding_layer.weight.shape
        layer = cls(rows, dims, group_size, bits, mode)
        layer._store(embedding_layer.weight)
        return layer


class QQLinear(_Quantized):
    """A linear layer without bias that rounds its input, too, to the quantized format.

    In training mode it keeps the weight in full precision and rounds it on each call, and gradients
    pass straight through the rounding. In evaluation mode it stores the weight quantized.

    Args:
        input_dims: The length of the input's last axis.
        output_dims: That of the result's.
        group_size: The values that share a scale; by default the mode's own.
        bits: The width of a code; by default the mode's own.
        mode: A mode of `mx.qqmm`.
    """

    def __init__(
        self,
        input_dims: int,
        output_dims: int,
        group_size: int | None = None,
        bits: int | None = None,
        mode: str = "nvfp4",
    ) -> None:
        super().__init__(group_size, bits, mode)
        self.weight = _nn.scaled_uniform((output_dims, input_dims), input_dims, mx.float32)
        self._quantized = False

    def _extra_repr(self) -> str:
        outputs, inputs = self._matrix_shape() if self._quantized else self.weight.shape
        return f"input_dims={inputs}, output_dims={outputs}, {self._format_repr()}"

    def quantize(self) -> None:
        """Stores the weight quantized."""
        if not self._quantized:
            self._store(self.weight)
            self._quantized = True

    def dequantize(self) -> None:
        """Stores the weight in full precision."""
        if self._quantized:
            self.weight = mx.dequantize(
                self.weight, self.scales, self.biases, self.group_size, self.bits, mode=self.mode
            )
            del self.scales, self.biases
            self._quantized = False

    def _set_training_mode(self, mode: bool) -> None:
        if mode:
            self.dequantize()
        else:
            self.quantize()
        super()._set_training_mode(mode)

    def __call__(self, x: mx.array) -> mx.array:
        return mx.qqmm(x, self["weight"], self.get("scales"), self.group_size, self.bits, self.mode)

    @classmethod
    def from_linear(
        cls,
        linear_layer: Module,
        group_size: int | None = None,
        bits: int | None = None,
        mode: str = "nvfp4",
    ) -> QQLinear:
        """Takes over the weight and the training mode of a `Linear` that has no bias.

        Args:
            linear_layer: The layer, which stays as it is.
            group_size: The values that share a scale; by default the mode's own.
            bits: The width of a code; by default the mode's own.
            mode: A mode of `mx.qqmm`.

        Returns:
            The new layer.
        """
        if "bias" in linear_layer:
            raise NotImplementedError("[QQLinear] cannot stand in for a Linear that has a bias")
        outputs, inputs = linear_layer.weight.shape
        layer = cls(inputs, outputs, group_size, bits, mode)
        layer.weight = linear_layer.weight
        return layer.train(linear_layer.training)
