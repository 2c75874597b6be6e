#include "families/softmax.h"

#include "ops/math/elements.h"
#include "treadle/nn/activations.h"

namespace treadle::torch {
namespace {

// Gives the input's gradient from the result and its gradient.
using Rule = Array (*)(const Array& g, const Array& y, const Axes& axes);

// A 0-d tensor has none.
Axes axes_of(const Tensor& self, Index dim) {
  const int axis = wrap_dim(dim, self.dim());
  return self.dim() == 0 ? Axes{} : Axes{axis};
}

Tensor normalized(const Tensor& self, Index dim, std::optional<Type> type, bool is_logarithm) {
  const Dtype dtype = to_dtype(type, self.dtype());
  require_floating(dtype);
  const int axis = wrap_dim(dim, self.dim());
  return compute({self}, [&](const Array& given) {
    const Array x = atleast_1d(astype(given, dtype));
    return reshape(is_logarithm ? nn::log_softmax(x, axis) : softmax(x, axis), given.shape());
  });
}

std::optional<Type> widened_type(const Tensor& self, bool half_to_float) {
  if (!half_to_float) return std::nullopt;
  require(self.dtype() == Dtype::float16, "half_to_float needs float16, got {}", self.dtype());
  return Type::float32;
}

Array softmax_rule(const Array& g, const Array& y, const Axes& axes) {
  return y * (g - sum(g * y, axes, true));
}

Array log_softmax_rule(const Array& g, const Array& y, const Axes& axes) {
  return g - exp(y) * sum(g, axes, true);
}

// `output` gives the value. It stands for a function of `self`, which takes its gradient.
Tensor backward(Rule rule, const Tensor& grad, const Tensor& output, Index dim,
                const Tensor& self) {
  require_floating(output.dtype());
  require_same_dtype(grad, output);
  require_same_sizes(grad, output);
  const Axes axes = axes_of(output, dim);
  const auto through_output = [rule, axes](const Array& g, const Arrays&, const Array& y) {
    return Arrays{rule(g, y, axes)};
  };
  return compute({grad, output, self}, [&](const Array& g, const Array& y, const Array& x) {
    if (!self.requires_grad()) return rule(g, y, axes);
    return rule(g, with_gradient(stop_gradient(y), Arrays{x}, through_output), axes);
  });
}

}  // namespace

Tensor ops::softmax(const Tensor& self, Index dim, std::optional<Type> dtype) {
  return normalized(self, dim, dtype, false);
}

Tensor ops::log_softmax(const Tensor& self, Index dim, std::optional<Type> dtype) {
  return normalized(self, dim, dtype, true);
}

Tensor ops::_softmax(const Tensor& self, Index dim, bool half_to_float) {
  return softmax(self, dim, widened_type(self, half_to_float));
}

Tensor ops::_log_softmax(const Tensor& self, Index dim, bool half_to_float) {
  return log_softmax(self, dim, widened_type(self, half_to_float));
}

Tensor ops::_softmax_backward_data(const Tensor& grad_output, const Tensor& output, Index dim,
                                   const Tensor& self) {
  return backward(softmax_rule, grad_output, output, dim, self);
}

Tensor ops::_log_softmax_backward_data(const Tensor& grad_output, const Tensor& output, Index dim,
                                       const Tensor& self) {
  return backward(log_softmax_rule, grad_output, output, dim, self);
}

}  // namespace treadle::torch
