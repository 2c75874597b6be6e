#include "treadle/nn/activations.h"

#include <numbers>

#include "base/error.h"
#include "nn/precision.h"
#include "treadle/ops.h"

namespace treadle::nn {
namespace {

// The exponential never sees a positive `x`: its overflow would make the gradient NaN.
template <class Curve>
Array bend_below_zero(const Array& x, const Curve& curve) {
  const Array positive = x > 0;
  return where(positive, x, curve(where(positive, 0, x)));
}

}  // namespace

Array relu(const Array& x) { return maximum(x, 0); }

Array relu2(const Array& x) { return square(relu(x)); }

Array relu6(const Array& x) { return hard_tanh(x, 0, 6.0); }

Array leaky_relu(const Array& x, Operand negative_slope) { return maximum(negative_slope * x, x); }

Array prelu(const Array& x, Operand alpha) { return where(x > 0, x, alpha * x); }

Array elu(const Array& x, Operand alpha) {
  return bend_below_zero(x, [&](const Array& below) { return alpha * expm1(below); });
}

Array celu(const Array& x, Operand alpha) {
  require(alpha.array() != nullptr || alpha.number().real() != 0, "celu", "alpha must not be zero");
  return bend_below_zero(x, [&](const Array& below) { return alpha * expm1(below / alpha); });
}

Array selu(const Array& x) {
  constexpr double alpha = 1.6732632423543772;
  constexpr double scale = 1.0507009873554805;
  return narrow(scale * elu(widen(x), alpha), x);
}

Array silu(const Array& x) {
  const Array value = widen(x);
  return narrow(value * sigmoid(value), x);
}

Array gelu(const Array& x) {
  const Array value = widen(x);
  // In this order, each step reads the one before, and all stay in registers.
  return narrow((1 + erf(value * (1 / std::numbers::sqrt2))) * 0.5 * value, x);
}

Array gelu_approx(const Array& x) {
  // (1 + tanh(u)) / 2 is sigmoid(2u), which has no cancellation for negative u.
  constexpr double first_order = 2 * std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
  constexpr double third_order = 0.044715 * first_order;
  const Array value = widen(x);
  const Array inner = clip(value, -100, 100);  // The gate is flat there, and the cube is finite.
  return narrow(value * sigmoid(inner * (first_order + third_order * square(inner))), x);
}

Array gelu_fast_approx(const Array& x) {
  const Array value = widen(x);
  return narrow(value * sigmoid(1.702 * value), x);
}

Array mish(const Array& x) {
  const Array value = widen(x);
  return narrow(value * tanh(softplus(value)), x);
}

Array hardswish(const Array& x) {
  const Array value = widen(x);
  return narrow(value * (relu6(value + 3) / 6), x);
}

Array glu(const Array& x, int axis) {
  require(-x.ndim() <= axis && axis < x.ndim() && x.shape(axis) % 2 == 0, "glu",
          "needs an axis of even length, got axis {} of shape {}", axis, x.shape());
  const Arrays halves = split(x, 2, axis);
  return narrow(widen(halves[0]) * sigmoid(widen(halves[1])), x);
}

Array softplus(const Array& x) { return logaddexp(x, 0); }

Array log_sigmoid(const Array& x) { return -softplus(-astype(x, inexact(x.dtype()))); }

// Far from zero, the derivative of the plain quotient is the difference of two close terms.
Array softsign(const Array& x) {
  const Array value = widen(x);
  const Array is_far = abs(value) > 1;
  const Array near = where(is_far, 0, value);
  return narrow(where(is_far, sign(value) * (1 - 1 / (1 + abs(value))), near / (1 + abs(near))), x);
}

Array hard_tanh(const Array& x, Operand low, Operand high) {
  return minimum(maximum(x, low), high);
}

Array hard_shrink(const Array& x, Operand threshold) { return where(abs(x) <= threshold, 0, x); }

Array softshrink(const Array& x, Operand threshold) {
  return where(abs(x) <= threshold, 0, x - sign(x) * threshold);
}

Array step(const Array& x, Operand threshold) { return astype(x >= threshold, Dtype::int32); }

Array softmin(const Array& x, const AxisSet& axes) {
  return softmax(-astype(x, inexact(x.dtype())), axes);
}

Array log_softmax(const Array& x, const AxisSet& axes) {
  if (x.size() == 0) return softmax(x, axes);  // Checks the axes; there is no maximum to take.
  const Array shifted = widen(x) - stop_gradient(max(x, axes, /*keepdims=*/true));
  return narrow(shifted - logsumexp(shifted, axes, /*keepdims=*/true), x);
}

}  // namespace treadle::nn
