#pragma once

#include "ops/rules.h"

namespace treadle {

struct Concatenate final : Primitive {
  explicit Concatenate(int joined) : axis(joined) {}
  const char* name() const override { return "Concatenate"; }
  bool adapts_to_shapes() const override { return true; }
  std::optional<Partials> vjp(const Site& site, const Partials& cotangents,
                              const Flags& wanted) const override;
  std::optional<Partials> jvp(const Site& site, const Partials& tangents) const override;
  std::optional<Arrays> vmap(const Site& site, const Inputs& inputs,
                             const Flags& batched) const override;
  Recipe recipe(const Site& /*site*/) const override { return {"concatenate", {axis}}; }

  int axis;
};

}  // namespace treadle
