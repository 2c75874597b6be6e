#pragma once

#include "ops/rules.h"

namespace treadle {

/// One row of base/functions.h. Its inputs broadcast to its shape.
struct Elementwise final : Differentiable {
  explicit Elementwise(Fn row) : fn(row) {}
  const char* name() const override { return info(fn).graph_name; }
  Recipe recipe(const Site& site) const override;
  bool adapts_to_shapes() const override { return fn != Fn::full; }
  std::optional<Fn> function() const override { return fn; }
  bool is_differentiable() const override;
  OptionalArray pull_back(const Site& site, const Array& cotangent,
                          std::size_t input) const override;
  OptionalArray push_forward(const Site& site, const Array& tangent,
                             std::size_t input) const override;
  std::optional<Arrays> vmap(const Site& site, const Inputs& inputs,
                             const Flags& batched) const override;

  Fn fn;
};

PrimitivePtr elementwise_primitive(Fn fn);

/// `a - b` for two logarithms of weights. Equal infinities are equal weights, and give zero.
Array log_odds(const Array& a, const Array& b);

}  // namespace treadle
