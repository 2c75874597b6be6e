"""Layers that standardize their input. Features, or channels, lie along the last axis.

`eps` is added to the variance. With `affine`, a learned `weight` and `bias` follow.
"""

import treadle.core as mx
from treadle.core import _nn
from treadle.nn.layers.base import Module

__all__ = ["BatchNorm", "GroupNorm", "InstanceNorm", "LayerNorm", "RMSNorm"]


class _Norm(Module):
    def __init__(self, dims: int, eps: float, weight: bool, bias: bool) -> None:
        super().__init__()
        if not eps > 0:
            raise ValueError(f"[{type(self).__name__}] eps must be positive, got {eps}")
        self.eps = eps
        if weight:
            self.weight = mx.ones((dims,))
        if bias:
            self.bias = mx.zeros((dims,))


class RMSNorm(_Norm):
    """Divides each vector of features by its root mean square, then applies `weight`.

    Args:
        dims: The length of the last axis.
        eps: What is added to the mean square.
    """

    def __init__(self, dims: int, eps: float = 1e-5) -> None:
        super().__init__(dims, eps, weight=True, bias=False)

    def _extra_repr(self) -> str:
        return f"{self.weight.shape[0]}, eps={self.eps}"

    def __call__(self, x: mx.array) -> mx.array:
        return mx.fast.rms_norm(x, self["weight"], self.eps)


class LayerNorm(_Norm):
    """Standardizes each vector of features.

    Args:
        dims: The length of the last axis.
        eps: What is added to the variance.
        affine: Whether a learned `weight` and `bias` follow.
        bias: If False, only the `weight` follows.
    """

    def __init__(
        self, dims: int, eps: float = 1e-5, affine: bool = True, bias: bool = True
    ) -> None:
        super().__init__(dims, eps, weight=affine, bias=affine and bias)
        self.dims = dims

    def _extra_repr(self) -> str:
        return f"{self.dims}, eps={self.eps}, affine={'weight' in self}"

    def __call__(self, x: mx.array) -> mx.array:
        return mx.fast.layer_norm(x, self.get("weight"), self.get("bias"), self.eps)


class InstanceNorm(_Norm):
    """Standardizes each channel of each example of (batch, positions..., channels).

    Args:
        dims: The length of the last axis.
        eps: What is added to the variance.
        affine: Whether a learned `weight` and `bias` follow.
    """

    def __init__(self, dims: int, eps: float = 1e-5, affine: bool = False) -> None:
        super().__init__(dims, eps, weight=affine, bias=affine)
        self.dims = dims

    def _extra_repr(self) -> str:
        return f"{self.dims}, eps={self.eps}, affine={'weight' in self}"

    def __call__(self, x: mx.array) -> mx.array:
        return _nn.instance_norm(x, self.get("weight"), self.get("bias"), self.eps)


class GroupNorm(_Norm):
    """Standardizes each group of channels of each example of (batch, positions..., channels).

    Args:
        num_groups: It must divide `dims`.
        dims: The length of the last axis.
        eps: What is added to the variance.
        affine: Whether a learned `weight` and `bias` follow.
        pytorch_compatible: Whether a group is a run of neighbours, and not every `num_groups`-th
            channel.
    """

    def __init__(
        self,
        num_groups: int,
        dims: int,
        eps: float = 1e-5,
        affine: bool = True,
        pytorch_compatible: bool = False,
    ) -> None:
        if num_groups <= 0 or dims <= 0 or dims % num_groups:
            raise ValueError(f"[GroupNorm] cannot split {dims} channels into {num_groups} groups")
        super().__init__(dims, eps, weight=affine, bias=affine)
        self.num_groups = num_groups
        self.dims = dims
        self.pytorch_compatible = pytorch_compatible

    def _extra_repr(self) -> str:
        return (
            f"{self.num_groups}, {self.dims}, eps={self.eps}, affine={'weight' in self}, "
            f"pytorch_compatible={self.pytorch_compatible}"
        )

    def __call__(self, x: mx.array) -> mx.array:
        weight, bias, consecutive = self.get("weight"), self.get("bias"), self.pytorch_compatible
        return _nn.group_norm(x, self.num_groups, weight, bias, self.eps, bool(consecutive))


class BatchNorm(_Norm):
    """Standardizes each channel of an NC, NLC or NHWC input over the whole batch.

    Args:
        num_features: The length of the last axis.
        eps: What is added to the variance.
        momentum: The share that each training batch gets in the running statistics.
        affine: Whether a learned `weight` and `bias` follow.
        track_running_stats: Whether to keep `running_mean` and `running_var`, which evaluation mode
            then uses. They are never trainable.
    """

    _always_frozen = ("running_mean", "running_var")

    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float = 0.1,
        affine: bool = True,
        track_running_stats: bool = True,
    ) -> None:
        super().__init__(num_features, eps, weight=affine, bias=affine)
        self.num_features = num_features
        self.momentum = momentum
        self.track_running_stats = track_running_stats
        if track_running_stats:
            self.running_mean = mx.zeros((num_features,))
            self.running_var = mx.ones((num_features,))

    def _extra_repr(self) -> str:
        return (
            f"{self.num_features}, eps={self.eps}, momentum={self.momentum}, "
            f"affine={'weight' in self}, track_running_stats={self.track_running_stats}"
        )

    def __call__(self, x: mx.array) -> mx.array:
        if not 2 <= x.ndim <= 4:
            raise ValueError(f"[BatchNorm] the input must have 2 to 4 axes, got shape {x.shape}")
        weight, bias = self.get("weight"), self.get("bias")
        running = (self["running_mean"], self["running_var"]) if self.track_running_stats else None
        output, running = _nn.batch_norm(
            x, weight, bias, running, bool(self._training), self.momentum, self.eps
        )
        if running is not None:
            self.running_mean, self.running_var = running
        return output
