"""What all optimizers share: state trees, schedules and the step count."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import treadle.core as mx
from treadle.core import _trees
from treadle.optimizers.schedulers import _as_array, _Schedule
from treadle.utils import (
    _BRANCHES,
    _entries,
    _Visit,
    _walk,
    tree_map,
    tree_map_with_path,
    tree_merge,
)

if TYPE_CHECKING:
    from treadle.nn.layers.base import Module

__all__ = ["MultiOptimizer", "Optimizer"]

_Rate = float | mx.array | _Schedule
_Filter = Callable[[str, mx.array], bool]


def _respelled(key: Any) -> Any:
    """The other key with the same path: flattening a state does not tell "0" from 0."""
    return int(key) if isinstance(key, str) and key.isdecimal() else str(key)


class Optimizer:
    """The base class of optimizers. A subclass defines `init_single` and `apply_single`.

    `state` is a tree like that of the parameters, with a dict in place of each. At its top it also
    holds "step", and "learning_rate" and whatever else may follow a schedule.

    Args:
        schedulers: For names in `state`, functions of the step that renew them at each update.
    """

    def __init__(self, schedulers: dict[str, _Schedule] | None = None) -> None:
        self._initialized = False
        self._state: dict[Any, Any] = {"step": mx.array(0, mx.uint64)}
        self._schedulers = dict(schedulers or {})

    def init_single(self, parameter: mx.array, state: dict[str, Any]) -> None:
        """Makes the state of one parameter.

        Args:
            parameter: The parameter, or its gradient.
            state: An empty dict, to be filled.
        """
        raise NotImplementedError(f"{type(self).__name__} does not define init_single")

    def apply_single(
        self, gradient: mx.array, parameter: mx.array, state: dict[str, Any]
    ) -> mx.array:
        """Makes one step for one parameter.

        Args:
            gradient: Its gradient.
            parameter: Its value.
            state: Its dict, which is updated in place.

        Returns:
            Its next value.
        """
        raise NotImplementedError(f"{type(self).__name__} does not define apply_single")

    @property
    def state(self) -> dict[Any, Any]:
        """All that the optimizer remembers. Save it, and set it again to resume."""
        return self._state

    @state.setter
    def state(self, state: dict[Any, Any]) -> None:
        self._initialized = False
        self._state = state

    @property
    def step(self) -> mx.array:
        """The number of updates so far."""
        count: mx.array = self.state["step"]
        return count

    @property
    def learning_rate(self) -> mx.array:
        """The rate of the latest update. A new one that is set lasts unless there is a schedule."""
        rate: mx.array = self.state["learning_rate"]
        return rate

    @learning_rate.setter
    def learning_rate(self, learning_rate: float | mx.array) -> None:
        self.state["learning_rate"] = mx.array(learning_rate)

    def _maybe_schedule(self, name: str, param: _Rate) -> None:
        """Keeps a setting in the state under `name`. If it is callable, each update renews it."""
        if callable(param):
            self._schedulers[name] = param
            self.state[name] = _as_array(param(self.step))
        else:
            self.state[name] = mx.array(param)

    def init(self, parameters: dict[str, Any]) -> None:
        """Makes the state of each parameter that has none. An update does so when it needs to.

        Args:
            parameters: A tree of arrays.
        """
        self._add_missing_states(parameters)
        self._initialized = True

    def _add_missing_states(self, parameters: Any) -> None:
        def visit(branch: Any, states: Any) -> _Visit[Any]:
            known = dict(_entries(states))
            for key, child in _entries(branch):
                if key not in known:
                    known[key] = known.pop(_respelled(key), {})
                state = known[key]
                if not isinstance(state, _BRANCHES):
                    raise ValueError(
                        f"[{type(self).__name__}] the parameter name {key!r} is taken by the "
                        "optimizer's own state"
                    )
                if isinstance(child, _BRANCHES):
                    known[key] = yield child, state
                elif not state:
                    known[key] = {}
                    self.init_single(child, known[key])
            if not isinstance(branch, dict):
                return list(known.values())
            if not isinstance(states, dict):
                return known
            states.clear()  # In place, since a compiled function may have captured it.
            states.update(known)
            return states

        if not isinstance(parameters, _BRANCHES):
            raise ValueError(
                f"[{type(self).__name__}] needs a tree of arrays, got {type(parameters).__name__}"
            )
        # Wrapped in a dict, the entries of a list can stand beside "step".
        _walk(visit, dict(_entries(parameters)), self._state)

    def _has_states(self, parameters: Any) -> bool:
        rows: list[tuple[Any, Any]] = []
        try:
            _trees.Outline(parameters, (self._state,), rows)
        except (LookupError, TypeError, ValueError):
            return False
        return isinstance(parameters, _BRANCHES) and all(
            isinstance(state, dict) and state for _, state in rows
        )

    def _step_function(self) -> Callable[..., mx.array]:
        """`apply_single`, or the same with what all parameters share in this step looked up."""
        return self.apply_single

    def apply_gradients(self, gradients: dict[str, Any], parameters: dict[str, Any]) -> Any:
        """Makes one step. A step that raises leaves the state as it was.

        Args:
            gradients: A tree of arrays.
            parameters: A tree or a module. It may hold more than `gradients` does.

        Returns:
            The new parameters, as a tree like `gradients`.

        Example:
            >>> optim.SGD(0.5).apply_gradients({"w": mx.array(2.0)}, {"w": mx.array(3.0)})
            {'w': array(2, dtype=float32)}
        """
        before = _trees.Snapshot(self.state)
        try:
            return self._make_step(gradients, parameters)
        except BaseException:
            before.restore()
            raise

    def _make_step(self, gradients: dict[str, Any], parameters: dict[str, Any]) -> Any:
        if not self._initialized:
            self.init(gradients)
        elif not self._has_states(gradients):  # A parameter may have been unfrozen since.
            self._add_missing_states(gradients)
        for name, schedule in self._schedulers.items():
            self.state[name] = _as_array(schedule(self.step))
        self.state["step"] = self.step + 1
        return tree_map(self._step_function(), gradients, parameters, self.state)

    def update(self, model: Module, gradients: dict[str, Any]) -> None:
        """Makes one step, and gives a model the new parameters. They are lazy.

        Args:
            model: It is changed in place.
            gradients: A tree like its parameters, or part of one.

        Example:
            >>> model, optimizer = nn.Linear(2, 1), optim.Adam(0.01)
            >>> loss, gradients = nn.value_and_grad(model, lambda: model(mx.ones(2)).sum())()
            >>> optimizer.update(model, gradients)
            >>> mx.eval(model.parameters(), optimizer.state)
        """
        model.update(self.apply_gradients(gradients, model))


class MultiOptimizer(Optimizer):
    """Gives each parameter to the first optimizer whose filter accepts it, or else to the last.

    Args:
        optimizers: In the order in which they choose.
        filters: A function of a parameter's path and gradient, for each optimizer but the last.

    Example:
        >>> is_matrix = lambda path, gradient: gradient.ndim == 2
        >>> optimizer = optim.MultiOptimizer([optim.Muon(0.02), optim.AdamW(0.001)], [is_matrix])
    """

    def __init__(
        self,
        optimizers: Sequence[Optimizer],
        filters: Sequence[_Filter] = (),
    ) -> None:
        super().__init__()
        if len(filters) != len(optimizers) - 1:
            raise ValueError(
                "[MultiOptimizer] needs one optimizer more than filters, "
                f"got {len(optimizers)} and {len(filters)}"
            )
        self.optimizers = list(optimizers)
        self.filters: list[_Filter] = [*filters, lambda path, value: True]

    def _shares(self, tree: Any) -> list[tuple[Optimizer, Any]]:
        """Each optimizer with a copy of `tree` that has `{}` for the leaves of the others."""

        def owner_of(path: str, leaf: mx.array) -> int:
            return next(i for i, accepts in enumerate(self.filters) if accepts(path, leaf))

        owners = tree_map_with_path(owner_of, tree)

        def share(index: int) -> Any:
            return tree_map(lambda leaf, owner: leaf if owner == index else {}, tree, owners)

        return [(optimizer, share(i)) for i, optimizer in enumerate(self.optimizers)]

    def init(self, parameters: dict[str, Any]) -> None:
        for optimizer, share in self._shares(parameters):
            optimizer.init(share)

    def _make_step(self, gradients: dict[str, Any], parameters: dict[str, Any]) -> Any:
        updated: Any = None
        for optimizer, share in self._shares(gradients):
            updated = tree_merge(updated, optimizer.apply_gradients(share, parameters))
        return updated

    @property
    def state(self) -> dict[Any, Any]:
        """The states of all optimizers, as a list under "states"."""
        return {"states": [optimizer.state for optimizer in self.optimizers]}

    @state.setter
    def state(self, state: dict[Any, Any]) -> None:
        states = state.get("states", ())
        if len(states) != len(self.optimizers):
            raise ValueError(
                f"[MultiOptimizer] needs {len(self.optimizers)} states under 'states', "
                f"got {len(states)}"
            )
        for optimizer, own in zip(self.optimizers, states, strict=True):
            optimizer.state = own

    @property
    def step(self) -> mx.array:
        """The number of updates so far."""
        return self.optimizers[0].step

    @property
    def learning_rate(self) -> mx.array:
        """The rate of the first optimizer. Setting it sets that of all."""
        return self.optimizers[0].learning_rate

    @learning_rate.setter
    def learning_rate(self, learning_rate: float | mx.array) -> None:
        for optimizer in self.optimizers:
            optimizer.learning_rate = learning_rate
