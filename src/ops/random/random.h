#pragma once

#include <array>

#include "ops/rules.h"

namespace treadle {

/// One stream of words for each key. The keys' leading axes lead the result.
struct RandomBits final : Constant {
  const char* name() const override { return "RandomBits"; }
  Recipe recipe(const Site& site) const override {
    return {"random_bits", {part(site.output.shape(), site.inputs[0].ndim() - 1)}};
  }
  std::optional<Arrays> vmap(const Site& site, const Inputs& inputs,
                             const Flags& batched) const override {
    return vmap_leading(site, inputs, batched);
  }
};

/// The numbers are stored in exported functions.
enum class VariateFn : std::uint8_t {
  exponential,
  cauchy,
  gamma,
  poisson,
  binomial,
  geometric,
  gamma_slope,
  dirichlet_slope,
};

/// A function of the elements of float64 inputs of one shape, which takes a varying number of
/// steps. The first input of a draw holds the seed of each element's own generator.
struct Variate final : Differentiable {
  static constexpr std::size_t most_inputs = 4;

  explicit Variate(VariateFn function) : fn(function) {}
  const char* name() const override { return "Variate"; }
  Recipe recipe(const Site& /*site*/) const override {
    return {"variate", {static_cast<Index>(fn)}};
  }
  OptionalArray push_forward(const Site& site, const Array& tangent,
                             std::size_t input) const override;
  OptionalArray pull_back(const Site& site, const Array& cotangent,
                          std::size_t input) const override {
    return push_forward(site, cotangent, input);
  }
  std::optional<Arrays> vmap(const Site& site, const Inputs& inputs,
                             const Flags& batched) const override;
  /// For one element of each input. Throws if a parameter is out of range.
  double value(const std::array<double, most_inputs>& in) const;

  VariateFn fn;
};

}  // namespace treadle
