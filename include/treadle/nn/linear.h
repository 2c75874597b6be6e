#pragma once

// Linear maps of the features, which lie along the last axis.

#include "treadle/array.h"
#include "treadle/nn/module.h"

TREADLE_PUBLIC_BEGIN
namespace treadle::nn {

/// `x @ weight.T + bias`, for a weight of (outputs, inputs).
Array linear(const Array& x, const Array& weight, const OptionalArray& bias = {});
Array quantized_linear(const Array& x, const QuantizedArray& weight, const OptionalArray& bias = {},
                       const Quantization& format = {});
/// Output `i` is `x2 @ weight[i] @ x1 + bias[i]`, for a weight of (outputs, inputs2, inputs1).
Array bilinear(const Array& x1, const Array& x2, const Array& weight,
               const OptionalArray& bias = {});
/// The rows of `table` at `indices`. Only those rows are dequantized.
Array quantized_embedding(const Array& indices, const QuantizedArray& table,
                          const Quantization& format = {});
/// `table` with each row that `indices` names scaled down to a `p`-norm of at most `max_norm`.
Array limit_row_norms(const Array& table, const Array& indices, double max_norm, double p = 2);
/// For each example of (batch, positions..., channels), the sum over positions of the product of
/// each pair of channels.
Array gram_matrix(const Array& x);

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
  /// The dot product of `x` with each vector: the output layer of a model with tied weights.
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

// Reals as plain integers, with a scale and a zero point that broadcast against them.

/// `round(x / scale) + zero_point`, with ties to even, saturated to `dtype` of up to 32 bits.
Array quantize_to_integers(const Array& x, const Array& scale, const Array& zero_point,
                           Dtype dtype);
/// `(codes - zero_point) * scale`, in float32.
Array dequantize_integers(const Array& codes, const Array& scale, const Array& zero_point);

}  // namespace treadle::nn
TREADLE_PUBLIC_END
