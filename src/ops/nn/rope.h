#pragma once

#include "ops/rules.h"

namespace treadle {

/// Inputs: `x`, int64 offsets (one, or one for each entry of its first axis) and maybe float64
/// freqs.
struct Rope final : Differentiable {
  Rope(int rotated, bool neighbours, double frequency_base, double position_scale)
      : dims(rotated), traditional(neighbours), base(frequency_base), scale(position_scale) {}
  const char* name() const override { return "RoPE"; }
  Recipe recipe(const Site& /*site*/) const override {
    return {"rope", {dims, Index{traditional}, base, scale}};
  }
  bool adapts_to_shapes() const override { return true; }
  OptionalArray pull_back(const Site& site, const Array& cotangent,
                          std::size_t input) const override;
  OptionalArray push_forward(const Site& site, const Array& tangent,
                             std::size_t input) const override;
  std::optional<Arrays> vmap(const Site& site, const Inputs& inputs,
                             const Flags& batched) const override;

  int dims;
  bool traditional;
  double base;
  double scale;
};

}  // namespace treadle
