// Arithmetic on two or three tensors.

#include "families/elementwise.h"

#include "ops/math/elements.h"

namespace treadle::torch {
namespace {

// `alpha` times `b`, as `add` and `sub` take it.
Array scaled(const Array& b, const Scalar& alpha) {
  require(is_inexact(b.dtype()) || alpha.kind() <= Scalar::Kind::integer,
          "alpha must be an integer for {}, got {}", b.dtype(), alpha);
  return alpha.real() == 1 && alpha.imag() == 0 ? b : b * constant(alpha, b.dtype());
}

// For the ops in which a number never promotes the tensor: 2.5 beside integers is 2.
Dtype dtype_led_by(const Tensor& self, const Tensor& other) {
  require_real({self, other});
  const Dtype dtype = other.is_wrapped() ? self.dtype() : result_type({self, other});
  require_not_bool(dtype);
  return dtype;
}

void require_divisible(const Array& a, const Array& b) {
  require(is_inexact(b.dtype()) || a.size() == 0 || all(b).item<bool>(),
          "ZeroDivisionError: an integer cannot be divided by zero");
}

// Where rounding the quotient down is not rounding it towards zero.
Array is_negative_fraction(const Array& a, const Array& b) {
  return (remainder(a, b) != 0) & ((a < 0) != (b < 0));
}

// The remainder with the sign of `a`.
Array truncated_remainder(const Array& a, const Array& b) {
  if (is_integer(a.dtype())) return remainder(a, b) - where(is_negative_fraction(a, b), b, 0);
  const Array rest = remainder(abs(a), abs(b));
  return with_gradient(where(a < 0, -rest, rest), Arrays{a, b},
                       [](const Array& g, const Arrays& in, const Array&) {
                         return Arrays{g, -g * trunc(in[0] / in[1])};
                       });
}

// The exponents that need no logarithm.
OptionalArray simple_power(const Array& x, double exponent) {
  if (exponent == 1) return x;
  if (exponent == 2) return square(x);
  if (exponent == 3) return square(x) * x;
  if (exponent == 0.5) return sqrt(x);
  if (exponent == -0.5) return rsqrt(x);
  if (exponent == -1) return reciprocal(x);
  if (exponent == -2) return reciprocal(square(x));
  return std::nullopt;
}

// The engine's rule would stop the gradient of `a` at a NaN.
Array extreme(bool is_maximum, const Array& a, const Array& b) {
  return with_gradient(is_maximum ? maximum(a, b) : minimum(a, b), Arrays{a, b},
                       [is_maximum](const Array& g, const Arrays& in, const Array&) {
                         const Array& high = in[is_maximum ? 0 : 1];
                         const Array& low = in[is_maximum ? 1 : 0];
                         return Arrays{where(high <= low, 0, g), where(high > low, 0, g)};
                       });
}

}  // namespace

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

// Despite its name, it rounds towards zero, and complex numbers not at all.
Tensor ops::floor_divide(const Tensor& self, const Tensor& other) {
  const Dtype dtype = result_type({self, other});
  require_not_bool(dtype);
  if (is_complex(dtype)) return div(self, other);
  return pointwise({self, other}, dtype, [](const Array& a, const Array& b) {
    if (is_floating(a.dtype())) return trunc(a / b);
    require_divisible(a, b);
    return floor_divide(a, b) + is_negative_fraction(a, b);
  });
}

Tensor ops::remainder(const Tensor& self, const Tensor& other) {
  return pointwise({self, other}, dtype_led_by(self, other), [](const Array& a, const Array& b) {
    require_divisible(a, b);
    return remainder(a, b);
  });
}

Tensor ops::fmod(const Tensor& self, const Tensor& other) {
  return pointwise_like(self, other, dtype_led_by(self, other), [](const Array& a, const Array& b) {
    require_divisible(a, b);
    return truncated_remainder(a, b);
  });
}

Tensor ops::pow(const Tensor& self, const Tensor& exponent) {
  const Dtype dtype = result_type({self, exponent});
  require_not_bool(dtype);
  if (!exponent.is_wrapped() || is_complex(exponent.dtype()))
    return pointwise({self, exponent}, dtype, power);
  const Scalar number = exponent.item();
  require(is_inexact(dtype) || number.real() >= 0,
          "integers cannot be raised to a negative integer power, got {}", number);
  return pointwise({self}, dtype, [&](const Array& x) {
    const OptionalArray simple = simple_power(x, number.real());
    return simple ? *simple : power(x, checked_constant(number, dtype));
  });
}

Tensor ops::addcmul(const Tensor& self, const Tensor& tensor1, const Tensor& tensor2,
                    const Scalar& value) {
  require_same_dtype(self, tensor1);
  require_same_dtype(self, tensor2);
  require_not_bool(self.dtype());
  return pointwise(
      {self, tensor1, tensor2}, Promote::none,
      [&](const Array& x, const Array& a, const Array& b) { return x + scaled(a, value) * b; });
}

Tensor ops::addcdiv(const Tensor& self, const Tensor& tensor1, const Tensor& tensor2,
                    const Scalar& value) {
  require_same_dtype(self, tensor1);
  require_same_dtype(self, tensor2);
  return pointwise(
      {self, tensor1, tensor2}, Promote::floating,
      [&](const Array& x, const Array& a, const Array& b) { return x + scaled(a, value) / b; });
}

Tensor ops::lerp(const Tensor& self, const Tensor& end, const Tensor& weight) {
  require_same_dtype(self, end);
  if (!weight.is_wrapped()) require_same_dtype(self, weight);
  require(is_inexact(self.dtype()), "the input must be floating or complex, got {}", self.dtype());
  require(weight.dim() <= std::max(self.dim(), end.dim()),
          "the weight, of sizes {}, has more dimensions than the ends", weight.sizes());
  // Starting from the nearer end makes both ends exact.
  return pointwise({self, end, weight}, self.dtype(),
                   [](const Array& a, const Array& b, const Array& w) {
                     const Array span = b - a;
                     return where(abs(w) < 0.5, a + w * span, b - span * (1 - w));
                   });
}

Tensor ops::extreme_of_two(bool is_maximum, const Tensor& self, const Tensor& other) {
  require_real({self, other});
  return pointwise({self, other}, Promote::common,
                   [&](const Array& a, const Array& b) { return extreme(is_maximum, a, b); });
}

Tensor ops::clamp(const Tensor& self, const std::optional<Scalar>& min,
                  const std::optional<Scalar>& max) {
  require(min || max, "at least one of min and max must be given");
  require_real({self});
  require_not_bool(self.dtype());
  // The gradient passes at the bounds too.
  const auto rule = [min, max](const Array& g, const Arrays& in, const Array&) {
    const Array above = min ? where(in[0] >= *min, g, 0) : g;
    return Arrays{max ? where(in[0] <= *max, above, 0) : above};
  };
  return pointwise({self}, Promote::none, [&](const Array& x) {
    const Array raised = min ? maximum(x, checked_constant(*min, x.dtype())) : x;
    return with_gradient(max ? minimum(raised, checked_constant(*max, x.dtype())) : raised,
                         Arrays{x}, rule);
  });
}

// Floating numbers are shifted too, by any real count.
Tensor ops::shift_bits(bool to_left, const Tensor& self, const Tensor& other) {
  return pointwise({self, other}, dtype_led_by(self, other), [&](const Array& a, const Array& b) {
    if (is_floating(a.dtype())) return to_left ? a * power(2, b) : a / power(2, b);
    return to_left ? left_shift(a, b) : right_shift(a, b);
  });
}

}  // namespace treadle::torch
