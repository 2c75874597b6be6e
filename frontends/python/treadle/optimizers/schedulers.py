"""Schedules: functions from the number of updates so far to a value, such as a learning rate."""

from collections.abc import Callable, Sequence
from typing import Any

import treadle.core as mx
from treadle.core import _optim

__all__ = ["cosine_decay", "exponential_decay", "join_schedules", "linear_schedule", "step_decay"]

_Schedule = Callable[[Any], Any]


def _as_array(value: Any) -> mx.array:
    return value if isinstance(value, mx.array) else mx.array(value)


def _giving_arrays(schedule: _optim.Schedule) -> _Schedule:
    return lambda step: schedule.at(step)


def _giving_numbers_for_numbers(schedule: _optim.Schedule) -> _Schedule:
    def at(step: Any) -> Any:
        if isinstance(step, mx.array):
            return schedule.at(step)
        return schedule.at(mx.array(step, mx.float64)).item()

    return at


def exponential_decay(init: float, decay_rate: float) -> _Schedule:
    """`init * decay_rate ** step`.

    Args:
        init: The value at step zero.
        decay_rate: The factor of each step.

    Returns:
        A function from a step to its value.

    Example:
        >>> optim.exponential_decay(1.0, 0.5)(3)
        0.125
    """
    return _giving_numbers_for_numbers(_optim.exponential_decay(init, decay_rate))


def step_decay(init: float, decay_rate: float, step_size: int) -> _Schedule:
    """A value that falls in stairs.

    Args:
        init: The value at step zero.
        decay_rate: The factor of each stair.
        step_size: The steps that a stair lasts.

    Returns:
        A function from a step to its value.
    """
    return _giving_numbers_for_numbers(_optim.step_decay(init, decay_rate, step_size))


def cosine_decay(init: float, decay_steps: int, end: float = 0.0) -> _Schedule:
    """Half a cosine wave from `init` to `end`.

    Args:
        init: The value at step zero.
        decay_steps: The step at which it reaches `end`.
        end: The value from then on.

    Returns:
        A function from a step to its value, as an array.
    """
    return _giving_arrays(_optim.cosine_decay(init, decay_steps, end))


def linear_schedule(init: float, end: float, steps: int) -> _Schedule:
    """A straight line from `init` to `end`.

    Args:
        init: The value at step zero.
        end: The last value, which it keeps.
        steps: The step at which it reaches `end`.

    Returns:
        A function from a step to its value, as an array.
    """
    return _giving_arrays(_optim.linear_schedule(init, end, steps))


def join_schedules(schedules: Sequence[_Schedule], boundaries: Sequence[int]) -> _Schedule:
    """Runs schedules one after the other.

    Args:
        schedules: Each counts its steps from its own start.
        boundaries: The step at which each but the first starts.

    Returns:
        A function from a step to its value, as an array.

    Example:
        >>> warm_up, decay = optim.linear_schedule(0, 1, 4), optim.cosine_decay(1, 100)
        >>> rate = optim.join_schedules([warm_up, decay], [4])
        >>> [rate(step).item() for step in (2, 4, 104)]
        [0.5, 1.0, 0.0]
    """

    def part(schedule: _Schedule) -> _Schedule:
        return lambda step: _as_array(schedule(step))

    parts, starts = [part(schedule) for schedule in schedules], list(boundaries)
    _optim.join_schedules(parts, starts)  # Checks the arguments now.
    # Joined anew for each call: kept, it would hide the parts from the garbage collector.
    return lambda step: _optim.join_schedules(parts, starts).at(step)
