"""Optimizers, their schedules, and gradient clipping."""

from treadle.optimizers.optimizers import *  # noqa: F403
from treadle.optimizers.schedulers import *  # noqa: F403
