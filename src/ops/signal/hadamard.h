#pragma once

#include "ops/rules.h"

namespace treadle {

/// Multiplies the last axis by the Kronecker product of the matrix of `order` and Sylvester's.
struct Hadamard final : Differentiable {
  Hadamard(int small_order, double multiplier, bool transpose)
      : order(small_order), scale(multiplier), transposed(transpose) {}
  const char* name() const override { return "Hadamard"; }
  Recipe recipe(const Site& /*site*/) const override {
    return {"hadamard", {scale, Index{transposed}}};
  }
  OptionalArray pull_back(const Site& site, const Array& cotangent,
                          std::size_t input) const override;
  std::optional<Arrays> vmap(const Site& site, const Inputs& inputs,
                             const Flags& batched) const override {
    return vmap_leading(site, inputs, batched);
  }
  /// An entry of the matrix of `order`, unless that is one.
  int sign(int row, int column) const;

  int order;
  double scale;
  bool transposed;
};

}  // namespace treadle
