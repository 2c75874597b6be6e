#pragma once

#include "graph/primitive.h"

namespace treadle {

/// Inputs: q, k, v, gamma, beta and the state, none empty and all float32 or all float64; and
/// perhaps a bool mask. Results: the outputs and the last state.
struct GatedDelta final : Primitive {
  const char* name() const override { return "GatedDelta"; }
  Recipe recipe(const Site& /*site*/) const override { return {"gated_delta", {}}; }
  Work work(const Call& call) const override {
    return {7.0 * static_cast<double>(call.in(2).size * call.in(0).shape.back()),
            Primitive::work(call).bytes};
  }
  Arrays decompose(const Inputs& inputs) const override;
};

}  // namespace treadle
