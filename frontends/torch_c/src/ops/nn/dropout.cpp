// Layers that are random in training: the dropouts and rrelu.

#include <cmath>

#include "families/activation.h"
#include "families/elementwise.h"
#include "families/random.h"
#include "graph.h"
#include "mutation.h"
#include "ops/math/elements.h"
#include "random_stream.h"

namespace treadle::torch {
namespace {

// One where `self` is positive, and a draw from [lower, upper) elsewhere.
Tensor random_slopes(const Tensor& self, double lower, double upper) {
  require_floating(self.dtype());
  require(lower <= upper, "lower must not exceed upper, got {} and {}", lower, upper);
  std::vector<double> values = self.array().to_vector<double>();
  RandomStream stream;
  for (double& value : values)
    value = value <= 0 ? stream.uniform_double() * (upper - lower) + lower : 1;
  return Tensor(astype(Array::from(values, self.sizes()), self.dtype()));
}

double mean_slope(const Scalar& lower, const Scalar& upper) {
  return (lower.real() + upper.real()) / 2;
}

}  // namespace

// A dropped unit is zero, or if `is_alpha` the lower limit of `selu`, rescaled so that the mean and
// the variance stay.
Tensor ops::drop_units(bool by_channel, bool is_alpha, const Tensor& input, double p, bool train) {
  require(p >= 0 && p <= 1, "the probability must be between 0 and 1, got {}", p);
  if (p == 0 || !train || input.numel() == 0) return input;
  if (p == 1) return mul(input, Tensor::wrapping(0));
  require_floating(input.dtype());
  Shape sizes = input.sizes();
  if (by_channel) {
    require(input.dim() >= 2, "the input must have a batch and channels, got sizes {}", sizes);
    std::fill(sizes.begin() + 2, sizes.end(), 1);
  }
  const Tensor mask(RandomStream().bernoulli(sizes, 1 - p));
  return pointwise({input, mask}, input.dtype(), [&](const Array& x, const Array& kept) {
    if (!is_alpha) return x * (kept / (1 - p));
    constexpr double depth = 1.7580993408473766;
    const double multiplier = 1 / std::sqrt((depth * depth * p + 1) * (1 - p));
    return multiplier * (x * kept + depth * (kept + (p - 1)));
  });
}

Tensor ops::dropout(const Tensor& input, double p, bool train) {
  return drop_units(/*by_channel=*/false, /*is_alpha=*/false, input, p, train);
}

Tensor ops::rrelu(const Tensor& self, const Scalar& lower, const Scalar& upper, bool training) {
  if (!training) return leaky_relu(self, mean_slope(lower, upper));
  return mul(self, random_slopes(self, lower.real(), upper.real()));
}

Tensor ops::rrelu_with_noise(const Tensor& self, const Tensor& noise, const Scalar& lower,
                             const Scalar& upper, bool training) {
  require_same_dtype(self, noise);
  if (!training) return rrelu(self, lower, upper, false);
  const Tensor slopes = random_slopes(self, lower.real(), upper.real());
  Tensor result = mul(self, slopes);
  const GradMode off(false);
  resize(noise, self.sizes());
  overwrite(unversioned(noise), slopes);
  return result;
}

Tensor ops::rrelu_with_noise_backward(const Tensor& grad_output, const Tensor& self,
                                      const Tensor& noise, const Scalar& lower, const Scalar& upper,
                                      bool training, bool self_is_result) {
  if (training && upper.real() - lower.real() > 1e-6) return mul(grad_output, noise);
  return leaky_relu_backward(grad_output, self, mean_slope(lower, upper), self_is_result);
}

}  // namespace treadle::torch
