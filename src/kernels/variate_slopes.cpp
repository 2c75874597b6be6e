#include "kernels/variate_slopes.h"

#include <cmath>
#include <complex>

namespace treadle::kernels {
namespace {

// A parameter with a tiny imaginary part carries a derivative through arithmetic.
using Dual = std::complex<double>;
constexpr double nudge = 1e-60;
constexpr int most_terms = 20000;
constexpr double precision = 1e-14;

// The derivative of `factor * y`, over `factor`, given that of the factor's logarithm.
double product_slope(Dual y, double log_slope) { return y.real() * log_slope + y.imag() / nudge; }

bool matters(Dual change) {
  return std::abs(change.real()) + std::abs(change.imag()) / nudge > precision;
}

struct Term {
  Dual numerator;
  Dual denominator;
};

// 1 / (first + a1 / (b1 + a2 / (b2 + ...))), by Lentz's method.
template <class F>
Dual continued_fraction(Dual first, const F& term) {
  Dual value = first;
  Dual upper = first;
  Dual lower = 0;
  for (int k = 1; k < most_terms; ++k) {
    const auto [a, b] = term(k);
    upper = b + a / upper;
    lower = 1.0 / (b + a * lower);
    value *= upper * lower;
    if (!matters(upper * lower - 1.0)) break;
  }
  return 1.0 / value;
}

// The incomplete beta integral up to `x`, over x^a (1 - x)^b.
Dual beta_tail(double x, Dual a, Dual b) {
  const auto term = [&](int index) {
    const double k = index;
    const double m = std::floor(k / 2);
    const Dual top = index % 2 == 0 ? m * (b - m) : -(a + m) * (a + b + m);
    return Term{top * x / ((a + (k - 1)) * (a + k)), 1};
  };
  return continued_fraction(1, term) / a;
}

}  // namespace

double gamma_slope(double x, double shape, double psi) {
  if (x == 0) return 0;
  if (shape > 1e6) {  // The series would be long, and this limit is within 1 / shape of it.
    const double excess = x / shape - 1;
    return excess == 0 ? 1 : (1 + excess) * std::log1p(excess) / excess;
  }
  const Dual a(shape, nudge);
  if (x >= shape + 1) {
    const Dual upper_tail = continued_fraction(x + 1 - a, [&](int index) {
      const double k = index;
      return Term{k * (a - k), x + 2 * k + 1 - a};
    });
    return x * product_slope(upper_tail, std::log(x) - psi);
  }
  Dual term = 1.0 / a;
  Dual lower_tail = term;
  for (int k = 1; k < most_terms && matters(term / lower_tail); ++k) {
    term *= x / (a + static_cast<double>(k));
    lower_tail += term;
  }
  return -x * product_slope(lower_tail, std::log(x) - psi);
}

double dirichlet_slope(double x, double alpha, double beta, double psi_gap) {
  if (x == 0) return 0;
  const Dual nudged(alpha, nudge);
  const bool is_low = x < (alpha + 1) / (alpha + beta + 2);
  const Dual tail = is_low ? -beta_tail(x, nudged, beta) : beta_tail(1 - x, beta, nudged);
  return x * product_slope(tail, std::log(x) + psi_gap);
}

}  // namespace treadle::kernels
