#pragma once

#include "ops/rules.h"

namespace treadle {

/// The mean and the biased variance over `axes`, which are kept, in the dtype that `x` is computed
/// in. Nothing unless the CPU can find them in one pass over a row-major `x`.
std::optional<std::pair<Array, Array>> moments_in_one_pass(const Array& x, const AxisSet& axes);

/// From (count, length, width) to (count, 2, width): the mean and the variance along the length.
struct Moments final : Differentiable {
  const char* name() const override { return "Moments"; }
  Recipe recipe(const Site& /*site*/) const override { return {"moments", {}}; }
  OptionalArray pull_back(const Site& site, const Array& cotangent,
                          std::size_t input) const override;
  OptionalArray push_forward(const Site& site, const Array& tangent,
                             std::size_t input) const override;
  std::optional<Arrays> vmap(const Site& site, const Inputs& inputs,
                             const Flags& batched) const override;
};

}  // namespace treadle
