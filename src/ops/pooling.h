#pragma once

#include "ops/rules.h"

namespace treadle {

/// Each has an entry for each spatial axis.
struct PoolShape {
  Shape window;
  Shape stride;
  Shape padding;
  /// Whether the first of the values that tie for a maximum takes the whole gradient.
  bool first_wins = false;
};

/// The maximum or the average of each window of a floating array.
struct Pool final : Primitive {
  Pool(bool maximum, PoolShape form) : takes_maximum(maximum), shape(std::move(form)) {}
  const char* name() const override { return takes_maximum ? "MaxPool" : "AvgPool"; }
  Recipe recipe(const Site& /*site*/) const override {
    const char* maximum = shape.first_wins ? "first_max_pool" : "max_pool";
    return {takes_maximum ? maximum : "avg_pool", {shape.window, shape.stride, shape.padding}};
  }
  bool adapts_to_shapes() const override { return true; }
  std::optional<Partials> vjp(const Site& site, const Partials& cotangents,
                              const Flags& wanted) const override;
  std::optional<Partials> jvp(const Site& site, const Partials& tangents) const override;
  std::optional<Arrays> vmap(const Site& site, const Inputs& inputs,
                             const Flags& batched) const override;
  Arrays decompose(const Inputs& inputs) const override;

  bool takes_maximum;
  PoolShape shape;
};

/// Inputs: the cotangent, and for a maximum the pool's input and its result.
struct PoolGradient final : Primitive {
  PoolGradient(bool maximum, PoolShape form) : takes_maximum(maximum), shape(std::move(form)) {}
  const char* name() const override { return takes_maximum ? "MaxPoolVJP" : "AvgPoolVJP"; }

  bool takes_maximum;
  PoolShape shape;
};

}  // namespace treadle
