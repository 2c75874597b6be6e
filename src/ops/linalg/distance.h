#pragma once

#include "ops/rules.h"

namespace treadle::linalg {

/// The distances between the rows of two matrices, whose leading axes broadcast. The CPU's routine
/// takes a `p` of 1, 2 or infinity. The rules take any, and form the differences block by block.
struct Distances final : Differentiable {
  explicit Distances(double order) : p(order) {}
  const char* name() const override { return "Distances"; }
  Recipe recipe(const Site& /*site*/) const override { return {"cdist", {p}}; }
  OptionalArray pull_back(const Site& site, const Array& cotangent,
                          std::size_t input) const override;
  OptionalArray push_forward(const Site& site, const Array& tangent,
                             std::size_t input) const override;
  std::optional<Arrays> vmap(const Site& site, const Inputs& inputs,
                             const Flags& batched) const override;

  double p;
};

}  // namespace treadle::linalg
