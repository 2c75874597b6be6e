"""Layers that only arrange other layers."""

from collections.abc import Callable
from typing import Any

from treadle.nn.layers.base import Module

__all__ = ["Sequential"]


class Sequential(Module):
    """Feeds the result of each module, or plain function, to the next.

    Args:
        *modules: The steps, in order.

    Example:
        >>> mlp = nn.Sequential(nn.Linear(4, 8), nn.relu, nn.Linear(8, 2))
        >>> mlp(mx.ones((5, 4))).shape
        (5, 2)
    """

    def __init__(self, *modules: Callable[[Any], Any]) -> None:
        super().__init__()
        self.layers = list(modules)

    def __call__(self, x: Any) -> Any:
        for layer in self["layers"]:
            x = layer(x)
        return x
