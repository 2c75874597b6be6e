"""Recurrent layers.

An input is (batch, length, input_size) or (length, input_size), and a result is the state after
each step. An initial state has no length axis, and is zero unless it is given.
"""

from collections.abc import Callable

import treadle.core as mx
from treadle.core import _nn
from treadle.nn.layers.activations import tanh
from treadle.nn.layers.base import Module

__all__ = ["GRU", "LSTM", "RNN"]


class _Recurrent(Module):
    def __init__(self, hidden_size: int) -> None:
        super().__init__()
        self.hidden_size = hidden_size

    def _draw(self, gates: int, *columns: int) -> mx.array:
        shape = (gates * self.hidden_size, *columns)
        return _nn.scaled_uniform(shape, self.hidden_size, mx.float32)

    def _sizes_repr(self, input_weight: mx.array) -> str:
        return f"input_dims={input_weight.shape[1]}, hidden_size={self.hidden_size}"


class RNN(_Recurrent):
    """Elman's network: `h = nonlinearity(Wxh @ x + Whh @ h + bias)`.

    Args:
        input_size: The features of an input.
        hidden_size: The features of the state.
        bias: Whether to add a learned bias.
        nonlinearity: A function of an array; by default `tanh`.
    """

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        bias: bool = True,
        nonlinearity: Callable[[mx.array], mx.array] | None = None,
    ) -> None:
        super().__init__(hidden_size)
        if nonlinearity is not None and not callable(nonlinearity):
            raise ValueError(f"[RNN] nonlinearity must be callable, got {nonlinearity!r}")
        self.nonlinearity = tanh if nonlinearity is None else nonlinearity
        self.Wxh = self._draw(1, input_size)
        self.Whh = self._draw(1, hidden_size)
        self.bias = self._draw(1) if bias else None

    def _extra_repr(self) -> str:
        return (
            f"{self._sizes_repr(self.Wxh)}, nonlinearity={self.nonlinearity}, bias={'bias' in self}"
        )

    def __call__(self, x: mx.array, hidden: mx.array | None = None) -> mx.array:
        """Runs over the sequences.

        Args:
            x: Of shape (batch, length, input_size) or (length, input_size).
            hidden: The initial state, which has no length axis; by default zeros.

        Returns:
            The state after each step, as (..., length, hidden_size).
        """
        other = None if self.nonlinearity is tanh else self.nonlinearity
        return _nn.rnn(x, self["Wxh"], self["Whh"], self.get("bias"), hidden, other)


class GRU(_Recurrent):
    """A gated recurrent unit. `Wx`, `Wh` and `b` stack the reset, update and candidate gates.

    `bhn` joins the candidate's recurrent term before the reset gate scales it.

    Args:
        input_size: The features of an input.
        hidden_size: The features of the state.
        bias: Whether to add learned biases.
    """

    def __init__(self, input_size: int, hidden_size: int, bias: bool = True) -> None:
        super().__init__(hidden_size)
        self.Wx = self._draw(3, input_size)
        self.Wh = self._draw(3, hidden_size)
        self.b = self._draw(3) if bias else None
        self.bhn = self._draw(1) if bias else None

    def _extra_repr(self) -> str:
        return f"{self._sizes_repr(self.Wx)}, bias={'b' in self}"

    def __call__(self, x: mx.array, hidden: mx.array | None = None) -> mx.array:
        """Runs over the sequences.

        Args:
            x: Of shape (batch, length, input_size) or (length, input_size).
            hidden: The initial state, which has no length axis; by default zeros.

        Returns:
            The state after each step, as (..., length, hidden_size).
        """
        return _nn.gru(x, self["Wx"], self["Wh"], self.get("b"), self.get("bhn"), hidden)


class LSTM(_Recurrent):
    """Long short-term memory.

    `Wx`, `Wh` and `bias` stack the input, forget, candidate and output gates.

    Args:
        input_size: The features of an input.
        hidden_size: The features of the state.
        bias: Whether to add learned biases.
        peepholes: Whether each gate also sees its row of `Wc` times the cell: the output gate the
            new one.

    Example:
        >>> hidden, cells = nn.LSTM(3, 8)(mx.ones((2, 5, 3)))
        >>> hidden.shape
        (2, 5, 8)
    """

    def __init__(
        self, input_size: int, hidden_size: int, bias: bool = True, peepholes: bool = False
    ) -> None:
        super().__init__(hidden_size)
        self.Wx = self._draw(4, input_size)
        self.Wh = self._draw(4, hidden_size)
        self.bias = self._draw(4) if bias else None
        if peepholes:
            self.Wc = self._draw(4).reshape(4, hidden_size)

    def _extra_repr(self) -> str:
        peepholes = ", peepholes=True" if "Wc" in self else ""
        return f"{self._sizes_repr(self.Wx)}, bias={'bias' in self}{peepholes}"

    def __call__(
        self,
        x: mx.array,
        hidden: mx.array | None = None,
        cell: mx.array | None = None,
        *,
        lengths: mx.array | None = None,
        reverse: bool = False,
    ) -> tuple[mx.array, mx.array]:
        """Runs over the sequences.

        Args:
            x: Of shape (batch, length, input_size) or (length, input_size).
            hidden: The initial state, which has no length axis; by default zeros.
            cell: The initial cell state, likewise.
            lengths: An integer for each sequence, past which its results are zero.
            reverse: Whether to go from the last step of each sequence to the first.

        Returns:
            The hidden states and the cell states after each step, as (..., length, hidden_size).
        """
        weights = self["Wx"], self["Wh"], self.get("bias")
        return _nn.lstm(x, *weights, hidden, cell, self.get("Wc"), lengths, bool(reverse))
