"""What the layers that slide a window share."""

from collections.abc import Sequence

Lengths = int | Sequence[int]


def for_each_axis(layer: object, name: str, value: Lengths, rank: int) -> tuple[int, ...]:
    """`value` with one number for each of `rank` spatial axes."""
    values = tuple(value) if isinstance(value, Sequence) else (value,) * rank
    if len(values) != rank:
        raise ValueError(
            f"[{type(layer).__name__}] {name} must be one integer or {rank} of them, got {value}"
        )
    return values
