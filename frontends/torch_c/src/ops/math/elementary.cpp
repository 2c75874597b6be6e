// Elementary functions, rounding, signs, and the parts of complex numbers.

#include <cmath>
#include <numbers>

#include "families/elementwise.h"
#include "ops/math/elements.h"

namespace treadle::torch {
namespace {

// For floating and complex tensors.
Tensor analytic(const Tensor& self, Formula function) {
  return pointwise({self}, Promote::floating, function);
}

// Arithmetic would turn an infinite part into NaN.
Array from_parts(const Array& re, const Array& im) {
  const Array parts = stop_gradient(stack(broadcast_arrays({re, im}), -1));
  return with_gradient(
      squeeze(view(parts, Dtype::complex64), -1), Arrays{re, im},
      [](const Array& g, const Arrays&, const Array&) { return Arrays{real(g), imag(g)}; });
}

void require_parts(const Tensor& a, const Tensor& b) {
  require(a.dtype() == Dtype::float32 && b.dtype() == Dtype::float32,
          "the only complex type has float32 parts, got {} and {}", a.dtype(), b.dtype());
}

Tensor log_of_sum(const Tensor& self, const Tensor& other, Formula formula) {
  const Dtype dtype = result_type({self, other});
  require_floating(dtype);
  return pointwise_like(self, other, is_half(dtype) ? Dtype::float32 : dtype, formula);
}

// A negative `eps` stands for none.
Array logit_gradient(const Array& g, const Array& x, double eps) {
  const double margin = std::max(eps, 0.0);
  return where((x < margin) | (x > 1 - margin), eps < 0 ? NAN : 0, g / (x * (1 - x)));
}

}  // namespace

Tensor ops::acos(const Tensor& self) { return analytic(self, arccos); }
Tensor ops::acosh(const Tensor& self) { return analytic(self, arccosh); }
Tensor ops::asin(const Tensor& self) { return analytic(self, arcsin); }
Tensor ops::asinh(const Tensor& self) { return analytic(self, arcsinh); }
Tensor ops::atan(const Tensor& self) { return analytic(self, arctan); }
Tensor ops::atanh(const Tensor& self) { return analytic(self, arctanh); }
Tensor ops::cos(const Tensor& self) { return analytic(self, treadle::cos); }
Tensor ops::cosh(const Tensor& self) { return analytic(self, treadle::cosh); }
Tensor ops::exp(const Tensor& self) { return analytic(self, treadle::exp); }
Tensor ops::log(const Tensor& self) { return analytic(self, treadle::log); }
Tensor ops::log10(const Tensor& self) { return analytic(self, treadle::log10); }
Tensor ops::log1p(const Tensor& self) { return analytic(self, treadle::log1p); }
Tensor ops::log2(const Tensor& self) { return analytic(self, treadle::log2); }
Tensor ops::reciprocal(const Tensor& self) { return analytic(self, treadle::reciprocal); }
Tensor ops::rsqrt(const Tensor& self) { return analytic(self, treadle::rsqrt); }
Tensor ops::sin(const Tensor& self) { return analytic(self, treadle::sin); }
Tensor ops::sinh(const Tensor& self) { return analytic(self, treadle::sinh); }
Tensor ops::sqrt(const Tensor& self) { return analytic(self, treadle::sqrt); }
Tensor ops::tan(const Tensor& self) { return analytic(self, treadle::tan); }
Tensor ops::tanh(const Tensor& self) { return analytic(self, treadle::tanh); }

Tensor ops::ceil(const Tensor& self) { return pointwise_real({self}, treadle::ceil); }
Tensor ops::erf(const Tensor& self) { return pointwise_real({self}, treadle::erf); }
Tensor ops::erfinv(const Tensor& self) { return pointwise_real({self}, treadle::erfinv); }
Tensor ops::expm1(const Tensor& self) { return pointwise_real({self}, treadle::expm1); }
Tensor ops::floor(const Tensor& self) { return pointwise_real({self}, treadle::floor); }
Tensor ops::trunc(const Tensor& self) { return pointwise_real({self}, treadle::trunc); }
Tensor ops::deg2rad(const Tensor& self) { return pointwise_real({self}, radians); }
Tensor ops::rad2deg(const Tensor& self) { return pointwise_real({self}, degrees); }

Tensor ops::round(const Tensor& self) {
  return pointwise_real({self}, [](const Array& x) { return round(x); });
}

Tensor ops::frac(const Tensor& self) {
  return pointwise_real({self}, [](const Array& x) { return x - trunc(x); });
}

Tensor ops::exp2(const Tensor& self) {
  return pointwise_real({self}, [](const Array& x) { return power(2, x); });
}

Tensor ops::tanh_backward(const Tensor& grad_output, const Tensor& output) {
  return pointwise({grad_output, output}, Promote::floating,
                   [](const Array& g, const Array& y) { return g * conjugate(1 - square(y)); });
}

Tensor ops::atan2(const Tensor& self, const Tensor& other) {
  return pointwise({self, other}, Promote::to_float, arctan2);
}

Tensor ops::logaddexp(const Tensor& self, const Tensor& other) {
  return log_of_sum(self, other, treadle::logaddexp);
}

Tensor ops::logaddexp2(const Tensor& self, const Tensor& other) {
  return log_of_sum(self, other, [](const Array& a, const Array& b) {
    return logaddexp(a * std::numbers::ln2, b * std::numbers::ln2) / std::numbers::ln2;
  });
}

Tensor ops::logit(const Tensor& self, std::optional<double> eps) {
  const double margin = eps.value_or(-1);
  return pointwise_real({self}, [&](const Array& x) {
    const Array p = margin < 0 ? x : where(x < margin, margin, minimum(x, 1 - margin));
    return with_gradient(log(p / (1 - p)), Arrays{x},
                         [margin](const Array& g, const Arrays& in, const Array&) {
                           return Arrays{logit_gradient(g, in[0], margin)};
                         });
  });
}

Tensor ops::logit_backward(const Tensor& grad_output, const Tensor& self,
                           std::optional<double> eps) {
  return pointwise_real({grad_output, self}, [&](const Array& g, const Array& x) {
    return logit_gradient(g, x, eps.value_or(-1));
  });
}

Tensor ops::neg(const Tensor& self) { return pointwise({self}, Promote::none, negative); }

Tensor ops::abs(const Tensor& self) {
  require_not_bool(self.dtype());
  return pointwise({self}, Promote::none, treadle::abs);
}

Tensor ops::sign(const Tensor& self) {
  require(!is_complex(self.dtype()), "the input must be real; use sgn for complex numbers");
  return pointwise({self}, Promote::none, [](const Array& x) {
    return is_floating(x.dtype()) ? where(isnan(x), 0, sign(x)) : sign(x);
  });
}

Tensor ops::sgn(const Tensor& self) {
  if (!is_complex(self.dtype())) return sign(self);
  return pointwise({self}, Promote::none, [](const Array& z) {
    const Array is_zero = z == 0;
    return where(is_zero, 0, z / abs(where(is_zero, 1, z)));
  });
}

// It is zero for every real number, the negative ones too.
Tensor ops::angle(const Tensor& self) {
  require_not_bool(self.dtype());
  return pointwise({self}, Promote::none, [](const Array& z) {
    return is_complex(z.dtype()) ? arctan2(imag(z), real(z)) : zeros_like(z);
  });
}

Tensor ops::_conj(const Tensor& self) { return pointwise({self}, Promote::none, conjugate); }
Tensor ops::conj(const Tensor& self) { return is_complex(self.dtype()) ? _conj(self) : self; }

Tensor ops::complex(const Tensor& real, const Tensor& imag) {
  require_parts(real, imag);
  return compute({real, imag}, [](const Array& re, const Array& im) { return from_parts(re, im); });
}

Tensor ops::polar(const Tensor& abs, const Tensor& angle) {
  require_parts(abs, angle);
  return compute({abs, angle}, [](const Array& radius, const Array& turn) {
    return from_parts(radius * cos(turn), radius * sin(turn));
  });
}

}  // namespace treadle::torch
