#include "families/elementwise.h"

#include "compute.h"

namespace treadle::torch {
namespace {

// `alpha` times `b`, as `add` and `sub` take it.
Array scaled(const Array& b, const Scalar& alpha) {
  require(is_inexact(b.dtype()) || alpha.kind() <= Scalar::Kind::integer,
          "alpha must be an integer for {}, got {}", b.dtype(), alpha);
  return alpha.real() == 1 ? b : b * constant(alpha, b.dtype());
}

}  // namespace

Tensor ops::neg(const Tensor& self) { return pointwise({self}, Promote::none, negative); }
Tensor ops::exp(const Tensor& self) { return pointwise({self}, Promote::floating, treadle::exp); }
Tensor ops::sin(const Tensor& self) { return pointwise({self}, Promote::floating, treadle::sin); }
Tensor ops::sqrt(const Tensor& self) { return pointwise({self}, Promote::floating, treadle::sqrt); }
Tensor ops::tanh(const Tensor& self) { return pointwise({self}, Promote::floating, treadle::tanh); }

Tensor ops::tanh_backward(const Tensor& grad_output, const Tensor& output) {
  return pointwise({grad_output, output}, Promote::floating,
                   [](const Array& g, const Array& y) { return g * conjugate(1 - square(y)); });
}

Tensor ops::add(const Tensor& self, const Tensor& other, const Scalar& alpha) {
  return pointwise({self, other}, Promote::common,
                   [&](const Array& a, const Array& b) { return a + scaled(b, alpha); });
}

Tensor ops::sub(const Tensor& self, const Tensor& other, const Scalar& alpha) {
  require(self.dtype() != Dtype::bool_ && other.dtype() != Dtype::bool_,
          "bool tensors cannot be subtracted; use logical_xor or logical_not");
  return pointwise({self, other}, Promote::common,
                   [&](const Array& a, const Array& b) { return a - scaled(b, alpha); });
}

Tensor ops::mul(const Tensor& self, const Tensor& other) {
  return pointwise({self, other}, Promote::common, multiply);
}

Tensor ops::div(const Tensor& self, const Tensor& other) {
  return pointwise({self, other}, Promote::to_float, divide);
}

Tensor ops::gt(const Tensor& self, const Tensor& other) {
  return pointwise({self, other}, Promote::common, greater);
}

Tensor ops::maximum(const Tensor& self, const Tensor& other) {
  return pointwise({self, other}, Promote::common, treadle::maximum);
}

}  // namespace treadle::torch
