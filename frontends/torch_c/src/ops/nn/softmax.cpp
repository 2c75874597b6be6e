#include "families/softmax.h"

#include "ops/math/elements.h"
#include "treadle/nn/activations.h"

namespace treadle::torch {
namespace {

// A 0-d tensor has none.
Axes axes_of(const Tensor& self, Index dim) {
  const int axis = wrap_dim(dim, self.dim());
  return self.dim() == 0 ? Axes{} : Axes{axis};
}

// The input's gradient, from the result and its gradient.
Array input_gradient(bool is_log, const Array& g, const Array& y, const Axes& axes) {
  return is_log ? g - exp(y) * sum(g, axes, true) : y * (g - sum(g * y, axes, true));
}

}  // namespace

Tensor ops::softmax_of(bool is_log, const Tensor& self, Index dim, std::optional<Type> dtype,
                       bool half_to_float) {
  require(!half_to_float || self.dtype() == Dtype::float16, "half_to_float needs float16, got {}",
          self.dtype());
  const Dtype result = half_to_float ? Dtype::float32 : to_dtype(dtype, self.dtype());
  require_floating(result);
  const int axis = wrap_dim(dim, self.dim());
  return compute({self}, [&](const Array& given) {
    const Array x = atleast_1d(astype(given, result));
    return reshape(is_log ? nn::log_softmax(x, axis) : softmax(x, axis), given.shape());
  });
}

// `output` gives the value. It stands for a function of `self`, which takes its gradient.
Tensor ops::softmax_backward(bool is_log, const Tensor& grad_output, const Tensor& output,
                             Index dim, const Tensor& self) {
  require_floating(output.dtype());
  require_same_dtype(grad_output, output);
  require_same_sizes(grad_output, output);
  const Axes axes = axes_of(output, dim);
  const auto through_output = [is_log, axes](const Array& g, const Arrays&, const Array& y) {
    return Arrays{input_gradient(is_log, g, y, axes)};
  };
  return compute({grad_output, output, self}, [&](const Array& g, const Array& y, const Array& x) {
    if (!self.requires_grad()) return input_gradient(is_log, g, y, axes);
    return input_gradient(is_log, g, with_gradient(stop_gradient(y), Arrays{x}, through_output),
                          axes);
  });
}

}  // namespace treadle::torch
