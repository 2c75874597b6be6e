#pragma once

#include "kernels/kernels.h"
#include "ops/linalg/matmul.h"
#include "treadle/ops/quantized.h"

namespace treadle {

using kernels::Coding;

/// A checked `Quantization`.
struct Packing {
  int group_size;
  int bits;
  Coding coding;

  /// The number of arrays that hold a matrix: codes, scales and, if affine, biases.
  std::size_t parts() const { return coding == Coding::affine ? 3 : 2; }
};

/// Results: the parts.
struct Quantize final : Constant {
  explicit Quantize(Packing format) : packing(format) {}
  const char* name() const override { return "Quantize"; }
  Recipe recipe(const Site& site) const override;
  bool adapts_to_shapes() const override { return true; }
  std::optional<Arrays> vmap(const Site& site, const Inputs& inputs,
                             const Flags& batched) const override;

  Packing packing;
};

/// Inputs: the parts. The result has the lane dtype of affine scales, or a narrower one.
struct Dequantize final : Differentiable {
  explicit Dequantize(Packing format) : packing(format) {}
  const char* name() const override { return "Dequantize"; }
  Recipe recipe(const Site& site) const override;
  bool adapts_to_shapes() const override { return true; }
  OptionalArray pull_back(const Site& site, const Array& cotangent,
                          std::size_t input) const override;
  OptionalArray push_forward(const Site& site, const Array& tangent,
                             std::size_t input) const override;
  std::optional<Arrays> vmap(const Site& site, const Inputs& inputs,
                             const Flags& batched) const override;

  Packing packing;
};

/// Inputs: `x` and the parts; if `gathered`, then the indices for `x` and for the codes.
struct QuantizedMatmul final : Primitive {
  QuantizedMatmul(Packing format, bool transposed, bool with_indices)
      : packing(format), transpose(transposed), gathered(with_indices) {}
  const char* name() const override { return gathered ? "GatherQMM" : "QuantizedMatmul"; }
  Work work(const Call& call) const override { return matmul_work(*this, call, gathered); }
  Recipe recipe(const Site& site) const override;
  bool adapts_to_shapes() const override { return true; }
  std::optional<Partials> vjp(const Site& site, const Partials& cotangents,
                              const Flags& wanted) const override;
  std::optional<Arrays> vmap(const Site& site, const Inputs& inputs,
                             const Flags& batched) const override;
  Arrays decompose(const Inputs& inputs) const override;
  void check_known_values(const Inputs& inputs) const override {
    if (gathered) check_picked_matrices("gather_qmm", inputs);
  }

  Packing packing;
  bool transpose;
  bool gathered;
};

}  // namespace treadle
