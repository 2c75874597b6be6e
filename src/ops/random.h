#pragma once

#include "ops/rules.h"

namespace treadle {

/// One stream of words for each key. The keys' leading axes lead the result.
struct RandomBits final : Constant {
  const char* name() const override { return "RandomBits"; }
  Recipe recipe(const Site& site) const override {
    return {"random_bits", {part(site.output.shape(), site.inputs[0].ndim() - 1)}};
  }
  std::optional<Arrays> vmap(const Site& site, const Inputs& inputs,
                             const Flags& batched) const override {
    return vmap_leading(site, inputs, batched);
  }
};

}  // namespace treadle
