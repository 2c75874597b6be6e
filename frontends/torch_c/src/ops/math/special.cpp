#include <cmath>

#include "families/elementwise.h"
#include "ops/math/elements.h"
#include "treadle/special.h"

namespace treadle::torch {
namespace {

// The engine computes in float64 and rounds once, whatever the dtype.
Tensor of_reals(TensorList inputs, Formula function) {
  require_floating(result_type(inputs));
  return pointwise(inputs, Promote::common, function);
}

}  // namespace

Tensor ops::erfc(const Tensor& self) {
  return of_reals({self}, [](const Array& x) { return special::erfc(x); });
}

Tensor ops::i0(const Tensor& self) {
  return of_reals({self}, [](const Array& x) { return special::i0(x); });
}

Tensor ops::lgamma(const Tensor& self) {
  return of_reals({self}, [](const Array& x) { return special::lgamma(x); });
}

// It is plus infinity at every pole.
Tensor ops::digamma(const Tensor& self) {
  return of_reals({self}, [](const Array& x) {
    return where((x <= 0) & (x == floor(x)), HUGE_VAL, special::digamma(x));
  });
}

Tensor ops::polygamma(Index n, const Tensor& self) {
  if (n == 0) return digamma(self);
  return of_reals({self}, [&](const Array& x) { return special::polygamma(n, x); });
}

Tensor ops::polygamma(const Tensor& self, Index n) { return polygamma(n, self); }

Tensor ops::mvlgamma(const Tensor& self, Index p) {
  require_floating(self.dtype());
  const double bound = (static_cast<double>(p) - 1) / 2;
  require(all(self.array() > bound).item<bool>(), "every element must exceed (p - 1) / 2 = {}",
          bound);
  return compute({self}, [&](const Array& x) { return special::multivariate_lgamma(x, p); });
}

Tensor ops::hypot(const Tensor& self, const Tensor& other) {
  return of_reals({self, other},
                  [](const Array& a, const Array& b) { return special::hypot(a, b); });
}

Tensor ops::nextafter(const Tensor& self, const Tensor& other) {
  return of_reals({self, other},
                  [](const Array& a, const Array& b) { return special::nextafter(a, b); });
}

Tensor ops::gcd(const Tensor& self, const Tensor& other) {
  return pointwise_like(self, other, result_type({self, other}),
                        [](const Array& a, const Array& b) { return special::gcd(a, b); });
}

Tensor ops::lcm(const Tensor& self, const Tensor& other) {
  return pointwise_like(self, other, result_type({self, other}),
                        [](const Array& a, const Array& b) { return special::lcm(a, b); });
}

}  // namespace treadle::torch
