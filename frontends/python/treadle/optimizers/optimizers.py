"""The optimizers. Below, `g` is the gradient, and quoted names are keys of a parameter's state.

A `learning_rate` is a number or a schedule. Half-precision parameters are updated in float32 and
rounded once. They keep their dtype, and their state is float32.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import treadle.core as mx
from treadle.core import _optim
from treadle.nn.layers.base import Module
from treadle.optimizers.base import MultiOptimizer, Optimizer, _Rate
from treadle.utils import _leaves, tree_flatten, tree_map, tree_merge, tree_reduce, tree_unflatten

# Programs for MLX also reach `Module` and the functions on trees through this module.
__all__ = [
    "SGD",
    "AdaDelta",
    "Adafactor",
    "Adagrad",
    "Adam",
    "AdamW",
    "Adamax",
    "Lion",
    "Module",
    "MultiOptimizer",
    "Muon",
    "Optimizer",
    "RMSprop",
    "clip_grad_norm",
    "tree_flatten",
    "tree_map",
    "tree_merge",
    "tree_reduce",
    "tree_unflatten",
]


class _EngineOptimizer(Optimizer):
    """Applies one of the engine's rules. A subclass sets its attributes before it calls this."""

    def __init__(self, learning_rate: _Rate | None) -> None:
        super().__init__()
        self._rule()  # Checks the settings now.
        if learning_rate is not None:
            self._maybe_schedule("learning_rate", learning_rate)

    def _rule(self) -> _optim.Rule:
        """The rule, with the settings as they are now."""
        raise NotImplementedError

    def _rate(self) -> mx.array | float:
        return self.learning_rate

    def init_single(self, parameter: mx.array, state: dict[str, Any]) -> None:
        state.update(self._rule().initial_state(parameter))

    def apply_single(
        self, gradient: mx.array, parameter: mx.array, state: dict[str, Any]
    ) -> mx.array:
        return self._rule().update(self._rate(), self.step, gradient, parameter, state)

    def _step_function(self) -> Callable[..., mx.array]:
        if getattr(self.apply_single, "__func__", None) is not _EngineOptimizer.apply_single:
            return self.apply_single
        return functools.partial(self._rule().update, self._rate(), self.step)


class SGD(_EngineOptimizer):
    """Gradient descent. With momentum it follows "v" = momentum * v + (1 - dampening) * g.

    Args:
        learning_rate: A number or a schedule.
        momentum: The decay of "v".
        weight_decay: This times the parameter is added to `g`.
        dampening: The share of `g` that "v" leaves out.
        nesterov: Whether to follow `g + momentum * v`.
    """

    def __init__(
        self,
        learning_rate: _Rate,
        momentum: float = 0.0,
        weight_decay: float = 0.0,
        dampening: float = 0.0,
        nesterov: bool = False,
    ) -> None:
        self.momentum = momentum
        self.weight_decay = weight_decay
        self.dampening = dampening
        self.nesterov = nesterov
        super().__init__(learning_rate)

    def _rule(self) -> _optim.Rule:
        return _optim.sgd(self.momentum, self.weight_decay, self.dampening, bool(self.nesterov))


class RMSprop(_EngineOptimizer):
    """Follows `g / (sqrt(v) + eps)`, where "v" averages `g ** 2`.

    Args:
        learning_rate: A number or a schedule.
        alpha: The decay of the averages.
        eps: What keeps the divisor from zero.
        momentum: Unless it is zero, it follows "m" = momentum * m + that direction.
        centered: Whether to take `v - u ** 2` for `v`, where "u" averages `g`.
    """

    def __init__(
        self,
        learning_rate: _Rate,
        alpha: float = 0.99,
        eps: float = 1e-8,
        momentum: float = 0.0,
        centered: bool = False,
    ) -> None:
        self.alpha = alpha
        self.eps = eps
        self.momentum = momentum
        self.centered = centered
        super().__init__(learning_rate)

    def _rule(self) -> _optim.Rule:
        return _optim.rmsprop(self.alpha, self.eps, self.momentum or None, bool(self.centered))


class Adagrad(_EngineOptimizer):
    """Follows `g / (sqrt(v) + eps)`, where "v" is the sum of all `g ** 2`.

    Args:
        learning_rate: A number or a schedule.
        eps: What keeps the divisor from zero.
    """

    def __init__(self, learning_rate: _Rate, eps: float = 1e-8) -> None:
        self.eps = eps
        super().__init__(learning_rate)

    def _rule(self) -> _optim.Rule:
        return _optim.adagrad(self.eps)


class AdaDelta(_EngineOptimizer):
    """Follows `g * sqrt((u + eps) / (v + eps))`.

    "v" averages `g ** 2`, and "u" the squares of the earlier directions.

    Args:
        learning_rate: A number or a schedule.
        rho: The decay of both averages.
        eps: What keeps them from zero.
    """

    def __init__(self, learning_rate: _Rate, rho: float = 0.9, eps: float = 1e-6) -> None:
        self.rho = rho
        self.eps = eps
        super().__init__(learning_rate)

    def _rule(self) -> _optim.Rule:
        return _optim.adadelta(self.rho, self.eps)


class Adam(_EngineOptimizer):
    """Follows `m / (sqrt(v) + eps)`, where "m" and "v" average `g` and `g ** 2`.

    Args:
        learning_rate: A number or a schedule.
        betas: The decays of "m" and of "v".
        eps: What keeps the divisor from zero.
        bias_correction: Whether to make up for the averages' start at zero, as PyTorch always does.
        amsgrad: Whether to divide by "v_max", the largest "v" so far, in place of "v".
    """

    def __init__(
        self,
        learning_rate: _Rate,
        betas: Sequence[float] = (0.9, 0.999),
        eps: float = 1e-8,
        bias_correction: bool = False,
        amsgrad: bool = False,
    ) -> None:
        self.betas = list(betas)
        self.eps = eps
        self.bias_correction = bias_correction
        self.amsgrad = amsgrad
        super().__init__(learning_rate)

    def _rule(self) -> _optim.Rule:
        beta1, beta2 = self.betas
        return _optim.adam(
            beta1, beta2, self.eps, bool(self.bias_correction), 0.0, bool(self.amsgrad)
        )


class AdamW(Adam):
    """`Adam`, in which the parameters also shrink.

    Args:
        learning_rate: A number or a schedule.
        betas: The decays of "m" and of "v".
        eps: What keeps the divisor from zero.
        weight_decay: A parameter loses the share `learning_rate * weight_decay` in each step.
        bias_correction: Whether to make up for the averages' start at zero, as PyTorch always does.
        amsgrad: Whether to divide by "v_max", the largest "v" so far, in place of "v".
    """

    def __init__(
        self,
        learning_rate: _Rate,
        betas: Sequence[float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0.01,
        bias_correction: bool = False,
        amsgrad: bool = False,
    ) -> None:
        self.weight_decay = weight_decay
        super().__init__(learning_rate, betas, eps, bias_correction, amsgrad)

    def _rule(self) -> _optim.Rule:
        beta1, beta2 = self.betas
        return _optim.adam(
            beta1,
            beta2,
            self.eps,
            bool(self.bias_correction),
            self.weight_decay,
            bool(self.amsgrad),
        )


class Adamax(Adam):
    """Follows `m / (v + eps)`, with Adam's "m" and with "v" = max(betas[1] * v, abs(g)).

    Args:
        learning_rate: A number or a schedule.
        betas: The decays of "m" and of "v".
        eps: What keeps the divisor from zero.
    """

    def __init__(
        self, learning_rate: _Rate, betas: Sequence[float] = (0.9, 0.999), eps: float = 1e-8
    ) -> None:
        super().__init__(learning_rate, betas, eps)

    def _rule(self) -> _optim.Rule:
        beta1, beta2 = self.betas
        return _optim.adamax(beta1, beta2, self.eps)


class Lion(_EngineOptimizer):
    """Follows the sign of a blend of `g` and its average "m".

    Args:
        learning_rate: A number or a schedule.
        betas: The share of "m" in the blend, and the decay of "m".
        weight_decay: A parameter loses the share `learning_rate * weight_decay` in each step.
    """

    def __init__(
        self, learning_rate: _Rate, betas: Sequence[float] = (0.9, 0.99), weight_decay: float = 0.0
    ) -> None:
        self.betas = list(betas)
        self.weight_decay = weight_decay
        super().__init__(learning_rate)

    def _rule(self) -> _optim.Rule:
        beta1, beta2 = self.betas
        return _optim.lion(beta1, beta2, self.weight_decay)


class Adafactor(_EngineOptimizer):
    """Divides `g` by the root of an average of `g ** 2 + eps[0]`, kept by rows and by columns.

    Args:
        learning_rate: A number or a schedule. It is used only without `relative_step`.
        eps: What is added to the squares, and the least scale of a parameter.
        clip_threshold: The largest root mean square of the direction.
        decay_rate: The newest square gets the share `step ** decay_rate`.
        beta_1: If it is given, the changes pass through a moving average with this decay.
        weight_decay: A parameter loses the share `rate * weight_decay` in each step.
        scale_parameter: Whether to multiply the rate by the parameter's root mean square.
        relative_step: Whether the rate is `min(0.01, step ** -0.5)`.
        warmup_init: Whether `1e-6 * step` replaces that 0.01.
    """

    def __init__(
        self,
        learning_rate: _Rate | None = None,
        eps: tuple[float, float] = (1e-30, 1e-3),
        clip_threshold: float = 1.0,
        decay_rate: float = -0.8,
        beta_1: float | None = None,
        weight_decay: float = 0.0,
        scale_parameter: bool = True,
        relative_step: bool = True,
        warmup_init: bool = False,
    ) -> None:
        self.eps = eps
        self.clip_threshold = clip_threshold
        self.decay_rate = decay_rate
        self.beta_1 = beta_1
        self.weight_decay = weight_decay
        self.scale_parameter = scale_parameter
        self.relative_step = relative_step
        self.warmup_init = warmup_init
        super().__init__(learning_rate)

    def _rule(self) -> _optim.Rule:
        eps, least_scale = self.eps
        return _optim.adafactor(
            eps,
            least_scale,
            self.clip_threshold,
            self.decay_rate,
            self.beta_1,
            self.weight_decay,
            bool(self.scale_parameter),
            bool(self.relative_step),
            bool(self.warmup_init),
        )

    def _rate(self) -> mx.array | float:
        if self.relative_step:
            return 0.0  # The rule makes its own.
        if "learning_rate" not in self.state:
            raise ValueError("[Adafactor] needs a learning_rate when relative_step is off")
        return self.learning_rate

    def _approximate_exp_moving_avg(
        self, exp_avg_sq_row: mx.array, exp_avg_sq_col: mx.array
    ) -> mx.array:
        """The factor that the rule gives each element of `g`, for that state."""
        return _optim.factored_rsqrt(exp_avg_sq_row, exp_avg_sq_col)


class Muon(_EngineOptimizer):
    """Follows the average "v" of `g`, made nearly orthogonal.

    Axes after the first count as one, and vectors follow the plain average. It suits hidden
    matrices: `MultiOptimizer` can give the rest to `AdamW`.

    Args:
        learning_rate: A number or a schedule.
        momentum: The decay of "v".
        weight_decay: This times the parameter is added to `g`.
        nesterov: Whether to blend `g` into the average once more.
        ns_steps: The number of Newton-Schulz steps.
    """

    def __init__(
        self,
        learning_rate: _Rate,
        momentum: float = 0.95,
        weight_decay: float = 0.01,
        nesterov: bool = True,
        ns_steps: int = 5,
    ) -> None:
        self.momentum = momentum
        self.weight_decay = weight_decay
        self.nesterov = nesterov
        self.ns_steps = ns_steps
        super().__init__(learning_rate)

    def _rule(self) -> _optim.Rule:
        return _optim.muon(self.momentum, self.weight_decay, bool(self.nesterov), self.ns_steps)


def clip_grad_norm(grads: Any, max_norm: float) -> tuple[Any, mx.array]:
    """Scales gradients down, all by one factor, if their joint 2-norm is too large.

    Args:
        grads: A tree of arrays.
        max_norm: The largest norm to allow.

    Returns:
        The new tree, and the norm that it had.

    Example:
        >>> clipped, norm = optim.clip_grad_norm({"w": mx.array([3.0, 4.0])}, 1.0)
        >>> norm.item(), round(clipped["w"][0].item(), 4)
        (5.0, 0.6)
    """
    clipped, norm = _optim.clip_grad_norm([leaf for _, leaf in _leaves(grads)], max_norm)
    remaining = iter(clipped)
    return tree_map(lambda _: next(remaining), grads), norm
