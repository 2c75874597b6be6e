#pragma once

// The views that the planner knows, or that may need a copy, which the back end then makes.

#include "ops/rules.h"

namespace treadle {

struct Transpose final : Differentiable {
  explicit Transpose(Axes axes) : order(std::move(axes)) {}
  const char* name() const override { return "Transpose"; }
  Recipe recipe(const Site& /*site*/) const override { return {"transpose", {attribute(order)}}; }
  bool adapts_to_shapes() const override { return true; }
  bool evaluate_directly(const Call& call) const override;
  OptionalArray pull_back(const Site& site, const Array& cotangent,
                          std::size_t input) const override;
  std::optional<Arrays> vmap(const Site& site, const Inputs& inputs,
                             const Flags& batched) const override;

  Axes order;
};

struct Reshape final : Differentiable {
  const char* name() const override { return "Reshape"; }
  Recipe recipe(const Site& site) const override {
    return general.value_or(Recipe{"reshape", {site.output.shape()}});
  }
  bool adapts_to_shapes() const override { return general.has_value(); }
  bool evaluate_directly(const Call& call) const override;
  OptionalArray pull_back(const Site& site, const Array& cotangent,
                          std::size_t input) const override;
  std::optional<Arrays> vmap(const Site& site, const Inputs& inputs,
                             const Flags& batched) const override;

  /// In a shapeless trace, the op that made it, if that op holds for other shapes.
  std::optional<Recipe> general;
};

struct Contiguous final : Differentiable {
  explicit Contiguous(bool column_major) : allow_col_major(column_major) {}
  const char* name() const override { return "Contiguous"; }
  Recipe recipe(const Site& /*site*/) const override {
    return {"contiguous", {Index{allow_col_major}}};
  }
  bool adapts_to_shapes() const override { return true; }
  bool evaluate_directly(const Call& call) const override;
  OptionalArray pull_back(const Site& site, const Array& cotangent,
                          std::size_t input) const override;
  std::optional<Arrays> vmap(const Site& site, const Inputs& inputs,
                             const Flags& batched) const override;

  bool allow_col_major;
};

/// A new node with the value of `a`.
Array alias_of(const Array& a);

}  // namespace treadle
