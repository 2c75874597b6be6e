#pragma once

#include <algorithm>

#include "ops/rules.h"
#include "treadle/ops/pooling.h"

namespace treadle {

/// Checked options, in which each list has an entry for each spatial axis.
struct PoolShape : PoolOptions {
  PoolShape(const char* op, const Shape& input, const Shape& lengths, const PoolOptions& given);
  /// The shape of the result. Throws if the window does not fit.
  Shape result_for(const char* op, const Shape& input) const;
  bool is_dilated() const {
    return std::ranges::any_of(dilation, [](Index step) { return step != 1; });
  }

  Shape window;
};

/// The maximum or the average of each window of a floating array.
struct Pool final : Primitive {
  Pool(bool maximum, PoolShape form) : takes_maximum(maximum), shape(std::move(form)) {}
  const char* name() const override { return takes_maximum ? "MaxPool" : "AvgPool"; }
  Recipe recipe(const Site& site) const override;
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
