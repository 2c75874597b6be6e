#pragma once

#include "ops/rules.h"
#include "treadle/ops/matmul.h"

namespace treadle {

/// For a matmul whose inputs are the left operand, the parts of the right and, if `gathered`, two
/// arrays of indices.
Work matmul_work(const Primitive& op, const Call& call, bool gathered);

/// `matmul`, which also takes integers and bool. It gives those as lanes, which wrap.
Array any_matmul(const Array& a, const Array& b, Stream s = {});
/// For a matmul whose last inputs are indices into the matrices of its first two.
void check_picked_matrices(const char* op, const Inputs& inputs);

/// `alpha * a @ b + beta * c`, where `c` may be absent. `a` and `b` are real and have at least two
/// axes; their leading axes, and all of `c`, broadcast.
struct Matmul final : Differentiable {
  Matmul() = default;
  Matmul(double matmul_scale, double addend_scale)
      : alpha(matmul_scale), beta(addend_scale), has_addend(true) {}
  const char* name() const override { return has_addend ? "AddMM" : "Matmul"; }
  Work work(const Call& call) const override { return matmul_work(*this, call, false); }
  Recipe recipe(const Site& site) const override;
  bool adapts_to_shapes() const override { return true; }
  OptionalArray pull_back(const Site& site, const Array& cotangent,
                          std::size_t input) const override;
  OptionalArray push_forward(const Site& site, const Array& tangent,
                             std::size_t input) const override;
  std::optional<Arrays> vmap(const Site& site, const Inputs& inputs,
                             const Flags& batched) const override;

  double alpha = 1;
  double beta = 0;
  bool has_addend = false;
};

/// Inputs: `a`, `b` and their indices, which broadcast to the result's leading axes.
struct GatherMatmul final : Differentiable {
  const char* name() const override { return "GatherMM"; }
  Work work(const Call& call) const override { return matmul_work(*this, call, true); }
  Recipe recipe(const Site& /*site*/) const override { return {"gather_mm", {}}; }
  void check_known_values(const Inputs& inputs) const override {
    check_picked_matrices("gather_mm", inputs);
  }
  bool adapts_to_shapes() const override { return true; }
  OptionalArray pull_back(const Site& site, const Array& cotangent,
                          std::size_t input) const override;
  OptionalArray push_forward(const Site& site, const Array& tangent,
                             std::size_t input) const override;
};

/// `given`, checked, or else the number of each matrix of `operand`.
Array matrix_indices(const char* op, const Array& operand, const OptionalArray& given);
/// The gradient for `operand`, from one for each matrix that `indices` picked.
Array sum_picked_matrices(const Array& operand, const Array& indices, const Array& gradients);

}  // namespace treadle
