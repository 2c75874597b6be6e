#pragma once

#include "ops/rules.h"

namespace treadle {

struct NormKind {
  double eps;
  bool centered;  ///< Layer norm, not RMS norm.
  bool has_weight;
  bool has_bias;
};

/// Inputs: `x`, then the weight and the bias if there are any, all of one lane dtype.
struct Norm final : Primitive {
  explicit Norm(NormKind form) : kind(form) {}
  const char* name() const override { return kind.centered ? "LayerNorm" : "RMSNorm"; }
  Recipe recipe(const Site& /*site*/) const override {
    return {"norm", {kind.eps, Index{kind.centered}, Index{kind.has_weight}}};
  }
  bool adapts_to_shapes() const override { return true; }
  std::optional<Partials> vjp(const Site& site, const Partials& cotangents,
                              const Flags& wanted) const override;
  std::optional<Arrays> vmap(const Site& site, const Inputs& inputs,
                             const Flags& batched) const override {
    return vmap_leading(site, inputs, batched);
  }
  Arrays decompose(const Inputs& inputs) const override;

  NormKind kind;
};

/// Inputs: `x`, the cotangent and any weight. Results: the gradient for `x`, and maybe the
/// weight's.
struct NormGradient final : Primitive {
  explicit NormGradient(NormKind form) : kind(form) {}
  const char* name() const override { return kind.centered ? "LayerNormVJP" : "RMSNormVJP"; }

  NormKind kind;
};

}  // namespace treadle
