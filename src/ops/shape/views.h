#pragma once

// The views that the planner knows, or that may need a copy, which the back end then makes.

#include "ops/rules.h"

namespace treadle {

/// Has the value of its last input, and waits for the others.
struct Alias : Differentiable {
  const char* name() const override { return "Depends"; }
  Recipe recipe(const Site& /*site*/) const override { return {"depends", {}}; }
  bool adapts_to_shapes() const override { return true; }
  bool evaluate_directly(const Call& call) const override;
  OptionalArray pull_back(const Site& site, const Array& cotangent,
                          std::size_t input) const override;
  OptionalArray push_forward(const Site& site, const Array& tangent,
                             std::size_t input) const override {
    return pull_back(site, tangent, input);
  }
  std::optional<Arrays> vmap(const Site& site, const Inputs& inputs,
                             const Flags& batched) const override;
};

struct StopGradient final : Alias {
  const char* name() const override { return "StopGradient"; }
  Recipe recipe(const Site& /*site*/) const override { return {"stop_gradient", {}}; }
  bool is_differentiable() const override { return false; }
};

struct Broadcast final : Differentiable {
  const char* name() const override { return "Broadcast"; }
  Recipe recipe(const Site& site) const override { return {"broadcast_to", {site.output.shape()}}; }
  bool evaluate_directly(const Call& call) const override;
  OptionalArray pull_back(const Site& /*site*/, const Array& cotangent,
                          std::size_t /*input*/) const override {
    return cotangent;
  }
  std::optional<Arrays> vmap(const Site& site, const Inputs& inputs,
                             const Flags& batched) const override;
};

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
