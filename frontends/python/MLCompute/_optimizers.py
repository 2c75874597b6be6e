"""The optimizers."""

from __future__ import annotations

from typing import Any, ClassVar

from MLCompute import _native
from MLCompute._options import Configured, Descriptor, Options, Properties, same
from MLCompute._selectors import expect, method

_SHARED: Properties = {
    "learningRate": "learning_rate",
    "gradientRescale": "gradient_rescale",
    "appliesGradientClipping": "clips",
    "gradientClippingType": "clipping",
    "gradientClipMax": "clip_max",
    "gradientClipMin": "clip_min",
    "maximumClippingNorm": "max_norm",
    "customGlobalNorm": "global_norm",
    "regularizationType": "regularization",
    "regularizationScale": "regularization_scale",
}
_ADAM: Properties = same("beta1", "beta2", "epsilon") | {"usesAMSGrad": "amsgrad"}


class MLCOptimizerDescriptor(Descriptor):
    """A gradient is clipped, then rescaled, then regularized."""

    _factories: ClassVar = {
        "descriptorWithLearningRate_gradientRescale_[appliesGradientClipping_"
        "{gradientClipMax_gradientClipMin_,"
        "gradientClippingType_gradientClipMax_gradientClipMin_maximumClippingNorm_customGlobalNorm_}"
        "]regularizationType_regularizationScale_": {}
    }
    _properties: ClassVar[Properties] = _SHARED
    _defaults: ClassVar = {"global_norm": 1.0}

    @classmethod
    def _checked(cls, options: Options) -> Options:
        everything = _native.Optimizer.make("SGD", options).options()
        return {str(name): everything[name] for name in _SHARED.values()}


class MLCOptimizer(Configured):
    """An update rule. What it remembers is in each tensor's `optimizerData`."""

    _properties: ClassVar[Properties] = _SHARED
    _aliases: ClassVar = {"timeStep": "time_step"}
    # The engine's name for the rule.
    _kind: ClassVar[str]
    _native: Any

    @classmethod
    def _make(cls, descriptor: object, **arguments: Any) -> MLCOptimizer:
        shared = expect(descriptor, MLCOptimizerDescriptor, "descriptor")._options
        return cls._of(_native.Optimizer.make(cls._kind, cls._options_from(arguments, shared)))

    @staticmethod
    def _of(native: Any) -> MLCOptimizer:
        classes = {known._kind: known for known in MLCOptimizer.__subclasses__()}
        optimizer = object.__new__(classes[native.kind()])
        optimizer._native, optimizer._options = native, native.options()
        return optimizer

    @method("setLearningRate_", None)
    def _set_learning_rate(self, rate: float) -> None:
        self._native.set_learning_rate(float(rate))
        self._options = self._native.options()

    def setAppliesGradientClipping_(self, applies: bool) -> None:
        self._native.set_clips(bool(applies))
        self._options = self._native.options()

    def timeStep(self) -> int:
        """The number of the next update."""
        return int(self._native.time_step())

    def copy(self) -> MLCOptimizer:
        options = self._options | {"time_step": self.timeStep()}
        return self._of(_native.Optimizer.make(self._kind, options))


class MLCSGDOptimizer(MLCOptimizer):
    """Remembers the momentum."""

    _kind = "SGD"
    _factories: ClassVar = {"optimizerWithDescriptor_[momentumScale_usesNesterovMomentum_]": {}}
    _properties: ClassVar[Properties] = {
        "momentumScale": "momentum",
        "usesNesterovMomentum": "nesterov",
    }


class MLCAdamOptimizer(MLCOptimizer):
    """Remembers the averages of the gradient and its square, and the largest of the latter."""

    _kind = "Adam"
    _factories: ClassVar = {
        "optimizerWithDescriptor_[beta1_beta2_epsilon_[usesAMSGrad_]timeStep_]": {}
    }
    _properties: ClassVar[Properties] = _ADAM


class MLCAdamWOptimizer(MLCOptimizer):
    """Adam, in which the regularization scale is a decay of the weights."""

    _kind = "AdamW"
    _factories: ClassVar = {
        "optimizerWithDescriptor_[beta1_beta2_epsilon_usesAMSGrad_timeStep_]": {}
    }
    _properties: ClassVar[Properties] = _ADAM


class MLCRMSPropOptimizer(MLCOptimizer):
    """Remembers the momentum, and the averages of the gradient's square and of the gradient."""

    _kind = "RMSProp"
    _factories: ClassVar = {"optimizerWithDescriptor_[momentumScale_alpha_epsilon_isCentered_]": {}}
    _properties: ClassVar[Properties] = same("alpha", "epsilon") | {
        "momentumScale": "momentum",
        "isCentered": "centered",
    }
