#pragma once

// Softmax and its relatives, each over the last axis.

#include "ops/rules.h"

namespace treadle {

struct Softmax final : Differentiable {
  const char* name() const override { return "Softmax"; }
  Recipe recipe(const Site& /*site*/) const override { return {"softmax", {}}; }
  bool adapts_to_shapes() const override { return true; }
  OptionalArray pull_back(const Site& site, const Array& cotangent,
                          std::size_t input) const override;
  OptionalArray push_forward(const Site& site, const Array& tangent,
                             std::size_t input) const override;
  std::optional<Arrays> vmap(const Site& site, const Inputs& inputs,
                             const Flags& batched) const override {
    return vmap_leading(site, inputs, batched);
  }
};

/// Drops the axis.
struct LogSumExp final : Differentiable {
  const char* name() const override { return "LogSumExp"; }
  Recipe recipe(const Site& /*site*/) const override { return {"logsumexp", {}}; }
  bool adapts_to_shapes() const override { return true; }
  OptionalArray pull_back(const Site& site, const Array& cotangent,
                          std::size_t input) const override;
  OptionalArray push_forward(const Site& site, const Array& tangent,
                             std::size_t input) const override;
  std::optional<Arrays> vmap(const Site& site, const Inputs& inputs,
                             const Flags& batched) const override {
    return vmap_leading(site, inputs, batched);
  }
};

/// Inputs: logits and targets.
struct CrossEntropy final : Primitive {
  const char* name() const override { return "CrossEntropy"; }
  Recipe recipe(const Site& /*site*/) const override { return {"cross_entropy", {}}; }
  bool adapts_to_shapes() const override { return true; }
  std::optional<Partials> vjp(const Site& site, const Partials& cotangents,
                              const Flags& wanted) const override;
  std::optional<Arrays> vmap(const Site& site, const Inputs& inputs,
                             const Flags& batched) const override;
  Arrays decompose(const Inputs& inputs) const override;
  void check_known_values(const Inputs& inputs) const override;
};

/// Inputs: logits, targets and the cotangent.
struct CrossEntropyGradient final : Primitive {
  const char* name() const override { return "CrossEntropyVJP"; }
  void check_known_values(const Inputs& inputs) const override {
    CrossEntropy().check_known_values(inputs);
  }
};

}  // namespace treadle
