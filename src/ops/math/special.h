#pragma once

#include "ops/rules.h"

namespace treadle::special {

/// The numbers are stored in exported functions.
enum class Special : std::uint8_t { lgamma, polygamma, erfc };

/// Which function, and for `polygamma` its order.
struct Function {
  Special fn;
  Index order = 0;

  Recipe recipe() const { return {"special_function", {static_cast<Index>(fn), order}}; }
  Array slope(const Array& x) const;
};

/// `lgamma`, `digamma` or `erfc` of a floating input, by a kernel.
struct SpecialFunction final : Differentiable {
  explicit SpecialFunction(Function computed) : which(computed) {}
  const char* name() const override { return "SpecialFunction"; }
  Recipe recipe(const Site& /*site*/) const override { return which.recipe(); }
  bool adapts_to_shapes() const override { return true; }
  OptionalArray push_forward(const Site& site, const Array& tangent,
                             std::size_t /*input*/) const override {
    return tangent * which.slope(site.inputs[0]);
  }
  OptionalArray pull_back(const Site& site, const Array& cotangent,
                          std::size_t input) const override {
    return push_forward(site, cotangent, input);
  }
  std::optional<Arrays> vmap(const Site& site, const Inputs& inputs,
                             const Flags& batched) const override {
    return vmap_leading(site, inputs, batched);
  }

  Function which;
};

}  // namespace treadle::special
