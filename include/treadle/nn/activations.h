#pragma once

#include "treadle/array.h"

TREADLE_PUBLIC_BEGIN
namespace treadle::nn {

// `sigmoid`, `tanh` and `softmax` are ops: see treadle/ops.h.

/// `max(x, 0)`.
Array relu(const Array& x);
/// `max(x, 0)^2`.
Array relu2(const Array& x);
/// `x` limited to [0, 6].
Array relu6(const Array& x);
/// `max(x, negative_slope * x)`.
Array leaky_relu(const Array& x, Operand negative_slope = 0.01);
/// `x` where it is positive, else `alpha * x`.
Array prelu(const Array& x, Operand alpha);
/// `x` where it is positive, else `alpha * (exp(x) - 1)`.
Array elu(const Array& x, Operand alpha = 1.0);
/// `x` where it is positive, else `alpha * (exp(x / alpha) - 1)`.
Array celu(const Array& x, Operand alpha = 1.0);
/// `elu`, with the alpha and the scale that preserve zero mean and unit variance.
Array selu(const Array& x);

/// `x * sigmoid(x)`.
Array silu(const Array& x);
/// `x` times the standard normal distribution function of `x`.
Array gelu(const Array& x);
/// The tanh form of `gelu`, within 0.0005 of it.
Array gelu_approx(const Array& x);
/// `x * sigmoid(1.702 x)`, within 0.021 of `gelu`.
Array gelu_fast_approx(const Array& x);
/// `x * tanh(softplus(x))`.
Array mish(const Array& x);
/// `x * relu6(x + 3) / 6`.
Array hardswish(const Array& x);
/// The first half of `x` along `axis`, times the sigmoid of the second.
Array glu(const Array& x, int axis = -1);

/// `log(1 + exp(x))`, without overflow.
Array softplus(const Array& x);
/// `log(sigmoid(x))`, without underflow.
Array log_sigmoid(const Array& x);
/// `x / (1 + |x|)`.
Array softsign(const Array& x);
/// `x` limited to [low, high].
Array hard_tanh(const Array& x, Operand low = -1.0, Operand high = 1.0);
/// Zero where `|x| <= threshold`, else `x`.
Array hard_shrink(const Array& x, Operand threshold = 0.5);
/// Zero where `|x| <= threshold`, else `x` moved towards zero by `threshold`.
Array softshrink(const Array& x, Operand threshold = 0.5);
/// An int32 one where `x >= threshold`, else zero.
Array step(const Array& x, Operand threshold = 0.0);

/// `softmax(-x)`.
Array softmin(const Array& x, const AxisSet& axes = -1);
/// `log(softmax(x))`, accurate however large an offset the elements share.
Array log_softmax(const Array& x, const AxisSet& axes = -1);

}  // namespace treadle::nn
TREADLE_PUBLIC_END
