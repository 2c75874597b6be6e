#pragma once

#include "ops/rules.h"

namespace treadle {

/// The forward, inclusive scan along `axis`, which is counted from the end.
struct Scan final : Differentiable {
  Scan(Fn combine, int along) : fn(combine), axis(along) {}
  const char* name() const override { return "Scan"; }
  Recipe recipe(const Site& /*site*/) const override {
    return {std::string("scan_") + info(fn).op, {axis}};
  }
  bool adapts_to_shapes() const override { return true; }
  OptionalArray pull_back(const Site& site, const Array& cotangent,
                          std::size_t input) const override;
  OptionalArray push_forward(const Site& site, const Array& tangent,
                             std::size_t input) const override;
  std::optional<Arrays> vmap(const Site& site, const Inputs& inputs,
                             const Flags& batched) const override {
    return vmap_leading(site, inputs, batched);
  }

  Fn fn;
  int axis;
};

}  // namespace treadle
