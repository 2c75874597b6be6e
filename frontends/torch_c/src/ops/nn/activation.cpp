#include "families/activation.h"

#include "families/elementwise.h"
#include "families/shape.h"
#include "ops/math/elements.h"
#include "treadle/nn/activations.h"

namespace treadle::torch {
namespace {

Array logistic(const Array& x) {
  return is_complex(x.dtype()) ? reciprocal(1 + exp(-x)) : sigmoid(x);
}

// The derivative of the sigmoid, from its value.
Array logistic_slope(const Array& y) { return y * (1 - y); }

Array hardtanh_gradient(const Array& g, const Array& x, const Scalar& low, const Scalar& high) {
  return where((x <= low) | (x >= high), 0, g);
}

Array hardsigmoid_gradient(const Array& g, const Array& x, const Array& /*y*/) {
  return where(abs(x) <= 3, g / 6, 0);
}

Array hardswish_gradient(const Array& g, const Array& x, const Array& /*y*/) {
  return where(x < -3, 0, where(x <= 3, g * (x / 3 + 0.5), g));
}

int halved_dim(const Tensor& self, Index dim) {
  require_floating(self.dtype());
  require(self.dim() > 0, "the input must have a dimension");
  require(self.size(dim) % 2 == 0, "dimension {} of sizes {} must be even", dim, self.sizes());
  return wrap_dim(dim, self.dim());
}

// The sizes with which the slopes of `prelu` broadcast along the channels.
Shape slope_sizes(const Tensor& self, const Tensor& weight) {
  require_floating(self.dtype());
  require_same_dtype(self, weight);
  if (weight.numel() == 1) return {};
  require(self.dim() > 1 && weight.numel() == self.size(1),
          "the weight needs one element, or one for each channel of sizes {}; got {}", self.sizes(),
          weight.numel());
  Shape sizes(self.dim() - 1, 1);
  sizes[0] = weight.numel();
  return sizes;
}

}  // namespace

Tensor ops::relu(const Tensor& self) {
  require_real({self});
  require_not_bool(self.dtype());
  return pointwise({self}, Promote::none, [](const Array& x) {
    // The engine's rule for `maximum` would stop the gradient at a NaN.
    return with_gradient(maximum(x, 0), x, [](const Array& g, const Array&, const Array& y) {
      return where(y <= 0, 0, g);
    });
  });
}

Tensor ops::_add_relu(const Tensor& self, const Tensor& other, const Scalar& alpha) {
  return relu(add(self, other, alpha));
}

Tensor ops::threshold(const Tensor& self, const Scalar& threshold, const Scalar& value) {
  require_real({self});
  require_not_bool(self.dtype());
  return pointwise({self}, Promote::none, [&](const Array& x) {
    return where(x <= checked_constant(threshold, x.dtype()), checked_constant(value, x.dtype()),
                 x);
  });
}

Tensor ops::threshold_backward(const Tensor& grad_output, const Tensor& self,
                               const Scalar& threshold) {
  require_real({grad_output, self});
  return pointwise({grad_output, self}, Promote::common, [&](const Array& g, const Array& x) {
    return where(x <= checked_constant(threshold, x.dtype()), 0, g);
  });
}

Tensor ops::leaky_relu(const Tensor& self, const Scalar& negative_slope) {
  return pointwise_real({self}, [&](const Array& x) { return nn::prelu(x, negative_slope); });
}

Tensor ops::leaky_relu_backward(const Tensor& grad_output, const Tensor& self,
                                const Scalar& negative_slope, bool self_is_result) {
  require(!self_is_result || negative_slope.real() >= 0,
          "with the negative slope {}, the result does not tell the input's sign", negative_slope);
  return pointwise_real({grad_output, self}, [&](const Array& g, const Array& x) {
    return where(x > 0, g, g * negative_slope);
  });
}

Tensor ops::prelu(const Tensor& self, const Tensor& weight) {
  return pointwise({self, reshape(weight, slope_sizes(self, weight))}, Promote::none,
                   [](const Array& x, const Array& slope) { return nn::prelu(x, slope); });
}

Tensors ops::prelu_backward(const Tensor& grad_output, const Tensor& self, const Tensor& weight) {
  const Shape sizes = slope_sizes(self, weight);
  require_same_sizes(grad_output, self);
  require_same_dtype(grad_output, self);
  return compute_all(
      {grad_output, self, weight}, [&](const Array& g, const Array& x, const Array& w) {
        const auto by_input = [&](const Array& a) { return nn::prelu(a, reshape(w, sizes)); };
        const auto by_weight = [&](const Array& a) { return nn::prelu(x, reshape(a, sizes)); };
        return Arrays{pull_back(by_input, x, g), pull_back(by_weight, w, g)};
      });
}

Tensor ops::elu(const Tensor& self, const Scalar& alpha, const Scalar& scale,
                const Scalar& input_scale) {
  return pointwise_real({self}, [&](const Array& x) {
    // The exponential never sees a positive number, whose overflow would make the gradient NaN.
    const Array is_bent = x <= 0;
    return scale * where(is_bent, alpha * expm1(where(is_bent, x, 0) * input_scale), x);
  });
}

Tensor ops::elu_backward(const Tensor& grad_output, const Scalar& alpha, const Scalar& scale,
                         const Scalar& input_scale, const Tensor& output) {
  return pointwise_real({grad_output, output}, [&](const Array& g, const Array& y) {
    return g * where(y <= 0, input_scale * (y + alpha.real() * scale.real()), scale);
  });
}

Tensor ops::celu(const Tensor& self, const Scalar& alpha) {
  return pointwise_real({self}, [&](const Array& x) { return nn::celu(x, alpha); });
}

Tensor ops::selu(const Tensor& self) {
  return pointwise_real({self}, [](const Array& x) { return nn::selu(x); });
}

Tensor ops::gelu(const Tensor& self, const std::string& approximate) {
  require(approximate == "none" || approximate == "tanh",
          "approximate must be 'none' or 'tanh', got '{}'", approximate);
  const auto curve = approximate == "none" ? nn::gelu : nn::gelu_approx;
  return pointwise_real({self}, [&](const Array& x) { return curve(x); });
}

Tensor ops::mish(const Tensor& self) {
  return pointwise_real({self}, [](const Array& x) { return nn::mish(x); });
}

Tensor ops::gelu_backward(const Tensor& grad, const Tensor& self) {
  return pointwise_real({grad, self}, [](const Array& g, const Array& x) {
    return g * pull_back([](const Array& a) { return nn::gelu(a); }, x, ones_like(x));
  });
}

Tensor ops::sigmoid(const Tensor& self) {
  return pointwise({self}, Promote::floating, [](const Array& x) { return logistic(x); });
}

Tensor ops::sigmoid_backward(const Tensor& grad_output, const Tensor& output) {
  return pointwise({grad_output, output}, Promote::floating,
                   [](const Array& g, const Array& y) { return g * conjugate(logistic_slope(y)); });
}

Tensor ops::silu(const Tensor& self) {
  return pointwise({self}, Promote::floating, [](const Array& x) { return x * logistic(x); });
}

Tensor ops::silu_backward(const Tensor& grad_output, const Tensor& self) {
  return pointwise({grad_output, self}, Promote::floating, [](const Array& g, const Array& x) {
    const Array gate = logistic(x);
    return g * conjugate(gate + x * logistic_slope(gate));
  });
}

Tensor ops::glu(const Tensor& self, Index dim) {
  const int axis = halved_dim(self, dim);
  return compute({self}, [&](const Array& x) { return nn::glu(x, axis); });
}

Tensor ops::glu_backward(const Tensor& grad_output, const Tensor& self, Index dim) {
  const int axis = halved_dim(self, dim);
  require_same_dtype(grad_output, self);
  Shape sizes = self.sizes();
  sizes[axis] /= 2;
  return compute({grad_output, self}, [&](const Array& g, const Array& x) {
    return pull_back([&](const Array& a) { return nn::glu(a, axis); }, x, broadcast_to(g, sizes));
  });
}

Tensor ops::log_sigmoid(const Tensor& self) {
  return pointwise_real({self}, [](const Array& x) { return nn::log_sigmoid(x); });
}

// `buffer` holds 1 + exp(-|x|). It gives the value, and the derivative is by `self`.
Tensor ops::log_sigmoid_backward(const Tensor& grad_output, const Tensor& self,
                                 const Tensor& buffer) {
  require_same_sizes(self, buffer);
  const auto rule = [](const Array& g, const Array& x, const Array&) {
    return -g * logistic_slope(sigmoid(x));
  };
  return pointwise_real({grad_output, self, buffer},
                        [&](const Array& g, const Array& x, const Array& kept) {
                          const Array slope = stop_gradient(where(x < 0, 1, kept - 1) / kept);
                          return g * with_gradient(slope, x, rule);
                        });
}

Tensor ops::softplus(const Tensor& self, const Scalar& beta, const Scalar& threshold) {
  return pointwise_real({self}, [&](const Array& x) {
    const Array steep = x * beta;
    return where(steep > threshold, x, nn::softplus(steep) / beta);
  });
}

// `output` gives the value, and the derivative is by `self`.
Tensor ops::softplus_backward(const Tensor& grad_output, const Tensor& self, const Scalar& beta,
                              const Scalar& threshold, const Tensor& output) {
  const auto rule = [beta, threshold](const Array& g, const Arrays& in, const Array&) {
    const Array steep = in[0] * beta;
    return Arrays{where(steep < threshold, g * beta * logistic_slope(sigmoid(steep)), 0)};
  };
  return pointwise_real({grad_output, self, output},
                        [&](const Array& g, const Array& x, const Array& y) {
                          const Array steep = stop_gradient(y) * beta;
                          const Array slope = where(steep > threshold, 1, -expm1(-steep));
                          return g * with_gradient(slope, Arrays{x}, rule);
                        });
}

Tensor ops::hardtanh(const Tensor& self, const Scalar& min_val, const Scalar& max_val) {
  require_real({self});
  require_not_bool(self.dtype());
  const auto rule = [min_val, max_val](const Array& g, const Arrays& in, const Array&) {
    return Arrays{hardtanh_gradient(g, in[0], min_val, max_val)};
  };
  return pointwise({self}, Promote::none, [&](const Array& x) {
    const Array y = nn::hard_tanh(x, checked_constant(min_val, x.dtype()),
                                  checked_constant(max_val, x.dtype()));
    return with_gradient(y, Arrays{x}, rule);
  });
}

Tensor ops::hardtanh_backward(const Tensor& grad_output, const Tensor& self, const Scalar& min_val,
                              const Scalar& max_val) {
  return pointwise_real({grad_output, self}, [&](const Array& g, const Array& x) {
    return hardtanh_gradient(g, x, min_val, max_val);
  });
}

Tensor ops::hardsigmoid(const Tensor& self) {
  return pointwise_real({self}, [](const Array& x) {
    return with_gradient(nn::relu6(x + 3) / 6, x, hardsigmoid_gradient);
  });
}

Tensor ops::hardsigmoid_backward(const Tensor& grad_output, const Tensor& self) {
  return pointwise_real({grad_output, self}, [](const Array& g, const Array& x) {
    return hardsigmoid_gradient(g, x, x);
  });
}

Tensor ops::hardswish(const Tensor& self) {
  return pointwise_real({self}, [](const Array& x) {
    return with_gradient(nn::hardswish(x), x, hardswish_gradient);
  });
}

Tensor ops::hardswish_backward(const Tensor& grad_output, const Tensor& self) {
  return pointwise_real({grad_output, self},
                        [](const Array& g, const Array& x) { return hardswish_gradient(g, x, x); });
}

Tensor ops::hardshrink(const Tensor& self, const Scalar& lambd) {
  return pointwise_real({self}, [&](const Array& x) { return nn::hard_shrink(x, lambd); });
}

Tensor ops::hardshrink_backward(const Tensor& grad_out, const Tensor& self, const Scalar& lambd) {
  return pointwise_real({grad_out, self}, [&](const Array& g, const Array& x) {
    return where(abs(x) <= lambd, 0, g);
  });
}

Tensor ops::softshrink(const Tensor& self, const Scalar& lambd) {
  require(lambd.real() >= 0, "lambda must not be negative, got {}", lambd);
  return pointwise_real({self}, [&](const Array& x) { return nn::softshrink(x, lambd); });
}

}  // namespace treadle::torch
