#pragma once

#include "graph/primitive.h"

namespace treadle {

/// Stands for a call of a function whose outputs are already built. They are its last inputs, and
/// it passes them on; those before them are what its own rules need.
struct Passing : Primitive {
  explicit Passing(std::size_t leading) : first_output(leading) {}
  bool evaluate_directly(const Call& call) const override;
  std::optional<Partials> jvp(const Site& site, const Partials& tangents) const override;
  std::optional<Arrays> vmap(const Site& site, const Inputs& inputs,
                             const Flags& batched) const override;
  Recipe recipe(const Site& site) const override;
  /// Whether `jvp` reads the tangents of the outputs.
  virtual bool passes_tangents() const { return true; }

  std::size_t first_output;
};

/// `outputs`, passed through `primitive`.
Arrays pass(PrimitivePtr primitive, Inputs leading, const Arrays& outputs);

}  // namespace treadle
