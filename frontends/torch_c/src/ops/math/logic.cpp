// Comparisons, truth values, bits and choices.

#include "families/elementwise.h"
#include "ops/math/elements.h"

namespace treadle::torch {
namespace {

Tensor compared(const Tensor& a, const Tensor& b, Formula relation) {
  const Dtype dtype = result_type({a, b});
  // A lone integer that does not fit would wrap, and give a wrong answer.
  if (is_integer(dtype) && a.dtype() != b.dtype()) {
    if (a.dim() == 0 && a.dtype() != dtype) checked_constant(a.item(), dtype);
    if (b.dim() == 0 && b.dtype() != dtype) checked_constant(b.item(), dtype);
  }
  return pointwise({a, b}, dtype, relation);
}

Tensor ordered(const Tensor& a, const Tensor& b, Formula relation) {
  require_real({a, b});
  return compared(a, b, relation);
}

Tensor real_test(const Tensor& self, Formula test) {
  require_real({self});
  return pointwise({self}, Promote::none, test);
}

// Converting a complex number to bool would look at its real part alone.
Array truth(const Array& x) { return x.dtype() == Dtype::bool_ ? x : x != 0; }

}  // namespace

Tensor ops::eq(const Tensor& self, const Tensor& other) { return compared(self, other, equal); }
Tensor ops::ne(const Tensor& self, const Tensor& other) { return compared(self, other, not_equal); }
Tensor ops::lt(const Tensor& self, const Tensor& other) { return ordered(self, other, less); }
Tensor ops::le(const Tensor& self, const Tensor& other) { return ordered(self, other, less_equal); }
Tensor ops::gt(const Tensor& self, const Tensor& other) { return ordered(self, other, greater); }
Tensor ops::ge(const Tensor& self, const Tensor& other) {
  return ordered(self, other, greater_equal);
}

Tensor ops::isclose(const Tensor& self, const Tensor& other, double rtol, double atol,
                    bool equal_nan) {
  require_same_dtype(self, other);
  require(rtol >= 0 && atol >= 0, "rtol and atol must not be negative, got {} and {}", rtol, atol);
  return pointwise({self, other}, Promote::none, [&](const Array& a, const Array& b) {
    return isclose(a, b, rtol, atol, equal_nan);
  });
}

Tensor ops::isnan(const Tensor& self) { return pointwise({self}, Promote::none, treadle::isnan); }
Tensor ops::isinf(const Tensor& self) { return pointwise({self}, Promote::none, treadle::isinf); }
Tensor ops::isposinf(const Tensor& self) { return real_test(self, treadle::isposinf); }
Tensor ops::isneginf(const Tensor& self) { return real_test(self, treadle::isneginf); }

Tensor ops::isfinite(const Tensor& self) {
  return pointwise({self}, Promote::none, treadle::isfinite);
}

Tensor ops::isreal(const Tensor& self) {
  return pointwise({self}, Promote::none, [](const Array& x) { return imag(x) == 0; });
}

// It is false for a negative zero.
Tensor ops::signbit(const Tensor& self) {
  return real_test(self, [](const Array& x) { return x < 0; });
}

Tensor ops::logical_not(const Tensor& self) {
  return pointwise({self}, Promote::none, [](const Array& x) { return !truth(x); });
}

Tensor ops::logical_and(const Tensor& self, const Tensor& other) {
  return pointwise({self, other}, Promote::none,
                   [](const Array& a, const Array& b) { return truth(a) & truth(b); });
}

Tensor ops::logical_or(const Tensor& self, const Tensor& other) {
  return pointwise({self, other}, Promote::none,
                   [](const Array& a, const Array& b) { return truth(a) | truth(b); });
}

Tensor ops::logical_xor(const Tensor& self, const Tensor& other) {
  return pointwise({self, other}, Promote::none,
                   [](const Array& a, const Array& b) { return truth(a) ^ truth(b); });
}

Tensor ops::bitwise_not(const Tensor& self) {
  return pointwise({self}, Promote::none, bitwise_invert);
}

Tensor ops::bitwise_and(const Tensor& self, const Tensor& other) {
  return pointwise_like(self, other, result_type({self, other}), treadle::bitwise_and);
}

Tensor ops::bitwise_or(const Tensor& self, const Tensor& other) {
  return pointwise_like(self, other, result_type({self, other}), treadle::bitwise_or);
}

Tensor ops::bitwise_xor(const Tensor& self, const Tensor& other) {
  return pointwise_like(self, other, result_type({self, other}), treadle::bitwise_xor);
}

Tensor ops::heaviside(const Tensor& self, const Tensor& values) {
  require_real({self, values});
  require_same_dtype(self, values);
  return pointwise({self, values}, Promote::none,
                   [](const Array& x, const Array& v) { return where(x == 0, v, x > 0); });
}

Tensors ops::where(const Tensor& condition) {
  Tensors positions;
  for (Array& along : nonzero(atleast_1d(truth(condition.array()))))
    positions.emplace_back(std::move(along));
  return positions;
}

Tensor ops::where(const Tensor& condition, const Tensor& self, const Tensor& other) {
  require(condition.dtype() == Dtype::bool_ || condition.dtype() == Dtype::uint8,
          "the condition must be bool or uint8, got {}", condition.dtype());
  if (!self.is_wrapped() && !other.is_wrapped()) require_same_dtype(self, other);
  const Dtype dtype = result_type({self, other});
  return pointwise({condition, self, other}, Promote::none,
                   [&](const Array& chosen, const Array& a, const Array& b) {
                     return where(chosen, astype(a, dtype), astype(b, dtype));
                   });
}

}  // namespace treadle::torch
