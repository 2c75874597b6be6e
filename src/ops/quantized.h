#pragma once

#include "ops/rules.h"
#include "treadle/ops/quantized.h"

namespace treadle {

/// A checked `Quantization`.
struct Packing {
  int group_size;
  int bits;
};

/// Results: codes, scales and biases.
struct Quantize final : Constant {
  explicit Quantize(Packing format) : packing(format) {}
  const char* name() const override { return "Quantize"; }
  std::optional<Arrays> vmap(const Site& site, const Inputs& inputs,
                             const Flags& batched) const override;

  Packing packing;
};

/// Inputs: codes, scales and biases. The result has the lane dtype of the scales, or a narrower
/// one.
struct Dequantize final : Differentiable {
  explicit Dequantize(Packing format) : packing(format) {}
  const char* name() const override { return "Dequantize"; }
  OptionalArray pull_back(const Site& site, const Array& cotangent,
                          std::size_t input) const override;
  OptionalArray push_forward(const Site& site, const Array& tangent,
                             std::size_t input) const override;
  std::optional<Arrays> vmap(const Site& site, const Inputs& inputs,
                             const Flags& batched) const override;

  Packing packing;
};

/// Inputs: `x`, codes, scales and biases; if `gathered`, then the indices for `x` and for the
/// codes.
struct QuantizedMatmul final : Primitive {
  QuantizedMatmul(Packing format, bool transposed, bool with_indices)
      : packing(format), transpose(transposed), gathered(with_indices) {}
  const char* name() const override { return gathered ? "GatherQMM" : "QuantizedMatmul"; }
  std::optional<Partials> vjp(const Site& site, const Partials& cotangents,
                              const Flags& wanted) const override;
  std::optional<Arrays> vmap(const Site& site, const Inputs& inputs,
                             const Flags& batched) const override;
  Arrays decompose(const Inputs& inputs) const override;

  Packing packing;
  bool transpose;
  bool gathered;
};

}  // namespace treadle
