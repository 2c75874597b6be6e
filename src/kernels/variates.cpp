#include "treadle/extension/variates.h"

#include <cmath>
#include <numbers>

namespace treadle::random {
namespace {

double log_factorial(double n) {
  int sign = 0;
  return lgamma_r(n + 1, &sign);
}

// From here on, a mean is large enough for transformed rejection.
constexpr double large_mean = 10;

}  // namespace

double draw_exponential(Source& source) { return -std::log1p(-source.uniform_double()); }

double draw_cauchy(Source& source) {
  return std::tan(std::numbers::pi * (source.uniform_double() - 0.5));
}

double draw_geometric(Source& source, double p) {
  return p == 1 ? 1 : std::ceil(std::log(source.uniform_double()) / std::log1p(-p));
}

// Counts arrivals, or uses Hörmann's transformed rejection with squeeze (PTRS, 1993).
double draw_poisson(Source& source, double rate) {
  if (rate == 0) return 0;
  if (rate < large_mean) {
    const double limit = std::exp(-rate);
    double product = source.uniform_double();
    int arrivals = 0;
    for (; product > limit; ++arrivals) product *= source.uniform_double();
    return arrivals;
  }
  const double b = 0.931 + 2.53 * std::sqrt(rate);
  const double a = -0.059 + 0.02483 * b;
  while (true) {
    const double u = source.uniform_double() - 0.5;
    const double v = source.uniform_double();
    const double margin = 0.5 - std::abs(u);
    const double k = std::floor((2 * a / margin + b) * u + rate + 0.43);
    if (margin >= 0.07 && v <= 0.9277 - 3.6224 / (b - 2)) return k;
    if (k < 0 || (margin < 0.013 && v > margin)) continue;
    const double height = v * (1.1239 + 1.1328 / (b - 3.4)) / (a / (margin * margin) + b);
    if (std::log(height) <= k * std::log(rate) - rate - log_factorial(k)) return k;
  }
}

// Adds up the waits between successes, or uses Hörmann's BTRS (1993).
double draw_binomial(Source& source, double n, double p) {
  if (n <= 0 || p <= 0) return 0;
  if (p >= 1) return n;
  if (std::isnan(p)) return p;
  if (p > 0.5) return n - draw_binomial(source, n, 1 - p);
  if (n * p < large_mean) {
    double trials = 0;
    for (int successes = 0;; ++successes) {
      trials += std::ceil(std::log(source.uniform_double()) / std::log1p(-p));
      if (trials > n) return successes;
    }
  }
  const double deviation = std::sqrt(n * p * (1 - p));
  const double b = 1.15 + 2.53 * deviation;
  const double a = -0.0873 + 0.0248 * b + 0.01 * p;
  const auto log_mass = [&](double k) {
    return k * std::log(p / (1 - p)) - log_factorial(k) - log_factorial(n - k);
  };
  while (true) {
    const double u = source.uniform_double() - 0.5;
    const double v = source.uniform_double();
    const double margin = 0.5 - std::abs(u);
    const double k = std::floor((2 * a / margin + b) * u + n * p + 0.5);
    if (k < 0 || k > n) continue;
    if (margin >= 0.07 && v <= 0.92 - 4.2 / b) return k;
    const double height = v * (2.83 + 5.1 / b) * deviation / (a / (margin * margin) + b);
    if (std::log(height) <= log_mass(k) - log_mass(std::floor((n + 1) * p))) return k;
  }
}

// The method of Marsaglia and Tsang (2000).
double draw_gamma(Source& source, double shape) {
  if (shape == 0) return 0;
  if (shape < 1) {
    const double factor = std::pow(1 - source.uniform_double(), 1 / shape);
    return factor * draw_gamma(source, shape + 1);
  }
  const double d = shape - 1.0 / 3;
  while (true) {
    const double z = source.normal();
    const double root = 1 + z / std::sqrt(9 * d);
    if (root <= 0) continue;
    const double v = root * root * root;
    const double u = 1 - source.uniform_double();
    const bool is_squeezed = u < 1 - 0.0331 * z * z * z * z;
    if (is_squeezed || std::log(u) < z * z / 2 + d * (1 - v + std::log(v))) return d * v;
  }
}

}  // namespace treadle::random
