#pragma once

#include "ops/rules.h"

namespace treadle {

/// Orders the last axis, wholly if `kth` is negative and else around that position.
struct Sort final : Differentiable {
  Sort(Index pivot, bool positions) : kth(pivot), gives_positions(positions) {}
  const char* name() const override;
  Recipe recipe(const Site& /*site*/) const override {
    return {"sort", {kth, Index{gives_positions}}};
  }
  bool adapts_to_shapes() const override { return kth < 0; }
  bool is_differentiable() const override { return !gives_positions; }
  OptionalArray pull_back(const Site& site, const Array& cotangent,
                          std::size_t input) const override;
  OptionalArray push_forward(const Site& site, const Array& tangent,
                             std::size_t input) const override;
  std::optional<Arrays> vmap(const Site& site, const Inputs& inputs,
                             const Flags& batched) const override {
    return vmap_leading(site, inputs, batched);
  }

  Index kth;
  bool gives_positions;
};

/// Inputs: the values, then the sorted array.
struct SearchSorted final : Constant {
  explicit SearchSorted(bool right_side) : right(right_side) {}
  const char* name() const override { return "SearchSorted"; }
  Recipe recipe(const Site& /*site*/) const override { return {"searchsorted", {Index{right}}}; }
  bool adapts_to_shapes() const override { return true; }
  std::optional<Arrays> vmap(const Site& site, const Inputs& inputs,
                             const Flags& batched) const override {
    return vmap_leading(site, inputs, batched);
  }

  bool right;
};

}  // namespace treadle
