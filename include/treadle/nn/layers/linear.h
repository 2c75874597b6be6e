#pragma once

#include "treadle/nn/module.h"

TREADLE_PUBLIC_BEGIN
namespace treadle::nn {

/// `x @ weight.T + bias`, with a weight of (outputs, inputs). Both start uniform within
/// `1 / sqrt(inputs)` of zero.
struct Linear : Quantizable {
  Linear(Index inputs, Index outputs, bool with_bias = true);
  Array operator()(const Array& x) const { return project(x, bias); }
  std::string name() const override { return format() ? "QuantizedLinear" : "Linear"; }
  std::string settings() const override;

  OptionalArray bias;
  TREADLE_MEMBERS(weight, scales, biases, bias)
};

/// A `Linear` that starts quantized and frozen, with a bias of zero.
struct QuantizedLinear : Linear {
  QuantizedLinear(Index inputs, Index outputs, bool with_bias = true, const Quantization& as = {});
};

/// A linear layer without bias that rounds its input, too, to the quantized format. In training
/// mode it keeps the weight in full precision and rounds it on each call, and gradients pass
/// straight through the rounding. In evaluation mode it stores the weight quantized.
class QQLinear : public Module {
 public:
  QQLinear(Index inputs, Index outputs, Quantization format = {16, 4, "nvfp4"});
  Array operator()(const Array& x) const;
  std::string settings() const override;

  Array weight;
  OptionalArray scales;
  TREADLE_MEMBERS(weight, scales)

 private:
  bool is_never_trained(const std::string& /*name*/) const override { return scales.has_value(); }
  void prepare_for_mode(bool training) override;

  Quantization format_;
};

/// Maps each integer below `count` to a learned vector of `dims` features.
struct Embedding : Quantizable {
  Embedding(Index count, Index dims);
  Array operator()(const Array& indices) const;
  /// The product of `x` with every vector: the output layer of a model with tied weights.
  Array as_linear(const Array& x) const { return project(x, std::nullopt); }
  std::string name() const override { return format() ? "QuantizedEmbedding" : "Embedding"; }
  std::string settings() const override;

  TREADLE_MEMBERS(weight, scales, biases)
};

/// An `Embedding` that starts quantized and frozen.
struct QuantizedEmbedding : Embedding {
  QuantizedEmbedding(Index count, Index dims, const Quantization& as = {});
};

/// Applies `bilinear`. The parameters start uniform within `1 / sqrt(inputs1)` of zero.
struct Bilinear : Module {
  Bilinear(Index inputs1, Index inputs2, Index outputs, bool with_bias = true);
  Array operator()(const Array& x1, const Array& x2) const;
  std::string settings() const override;

  Array weight;
  OptionalArray bias;
  TREADLE_MEMBERS(weight, bias)
};

}  // namespace treadle::nn
TREADLE_PUBLIC_END
