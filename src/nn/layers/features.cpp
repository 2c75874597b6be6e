// The layers that act on each position by itself, and the sequence of layers.

#include "nn/text.h"
#include "treadle/nn/activations.h"
#include "treadle/nn/dropout.h"
#include "treadle/nn/init.h"
#include "treadle/nn/linear.h"
#include "treadle/ops/creation.h"
#include "treadle/ops/indexing.h"

namespace treadle::nn {

void Layer::refuse_cast() {
  const Module* module = as_module();
  fail("Layer", "holds a {}, which is not of the type asked for",
       module != nullptr ? module->name() : "function");
}

Array Sequential::operator()(Array x) {
  for (Layer& layer : layers) x = layer(x);
  return x;
}

Linear::Linear(Index inputs, Index outputs, bool with_bias)
    : Quantizable(init::scaled_uniform({outputs, inputs}, inputs)) {
  if (with_bias) bias = init::scaled_uniform({outputs}, inputs);
}

std::string Linear::settings() const {
  const Shape shape = matrix_shape();
  return text("input_dims={}, output_dims={}, bias={}{}", shape[1], shape[0], bias.has_value(),
              format_settings());
}

QuantizedLinear::QuantizedLinear(Index inputs, Index outputs, bool with_bias,
                                 const Quantization& as)
    : Linear(inputs, outputs, /*with_bias=*/false) {
  if (with_bias) bias = zeros({outputs});
  quantize(as);
  freeze();
}

QQLinear::QQLinear(Index inputs, Index outputs, Quantization format)
    : weight(init::scaled_uniform({outputs, inputs}, inputs)), format_(std::move(format)) {
  (*this)(zeros({1, inputs}));  // Checks the format now.
}

Array QQLinear::operator()(const Array& x) const { return qqmm(x, {weight, scales}, format_); }

std::string QQLinear::settings() const {
  const Index inputs = scales ? weight.shape(1) * 32 / format_.bits : weight.shape(1);
  return text("input_dims={}, output_dims={}, {}", inputs, weight.shape(0), text(format_));
}

void QQLinear::prepare_for_mode(bool training) {
  if (training && scales) {
    weight = dequantize({weight, *scales}, format_);
    scales.reset();
  } else if (!training && !scales) {
    const QuantizedArray matrix = treadle::quantize(weight, format_);
    weight = matrix.codes;
    scales = matrix.scales;
  }
}

Embedding::Embedding(Index count, Index dims)
    : Quantizable(init::scaled_normal({count, dims}, dims)) {}

Array Embedding::operator()(const Array& indices) const {
  if (!format()) return take(weight, indices, 0);
  return quantized_embedding(indices, {weight, scales.value(), biases}, *format());
}

std::string Embedding::settings() const {
  const Shape shape = matrix_shape();
  return text("{}, {}{}", shape[0], shape[1], format_settings());
}

QuantizedEmbedding::QuantizedEmbedding(Index count, Index dims, const Quantization& as)
    : Embedding(count, dims) {
  quantize(as);
}

Bilinear::Bilinear(Index inputs1, Index inputs2, Index outputs, bool with_bias)
    : weight(init::scaled_uniform({outputs, inputs2, inputs1}, inputs1)) {
  if (with_bias) bias = init::scaled_uniform({outputs}, inputs1);
}

Array Bilinear::operator()(const Array& x1, const Array& x2) const {
  return bilinear(x1, x2, weight, bias);
}

std::string Bilinear::settings() const {
  return text("input1_dims={}, input2_dims={}, output_dims={}, bias={}", weight.shape(2),
              weight.shape(1), weight.shape(0), bias.has_value());
}

PReLU::PReLU(Index slopes, double initial) : weight(full({slopes}, initial, Dtype::float32)) {}

GELU::GELU(std::string_view approx) {
  if (approx == "precise" || approx == "tanh") {
    formula_ = gelu_approx;
  } else if (approx == "fast") {
    formula_ = gelu_fast_approx;
  } else {
    require(approx == "none", "GELU",
            "approx must be 'none', 'precise', 'tanh' or 'fast', got '{}'", approx);
  }
}

Dropout::Dropout(double p, int spatial_axes) : p_(p), spatial_axes_(spatial_axes) {
  require(0 <= p && p < 1, "Dropout", "p must be in [0, 1), got {}", p);
}

Array Dropout::operator()(const Array& x) const {
  const double p = is_training() ? p_ : 0;
  return spatial_axes_ == 0 ? dropout(x, p) : channel_dropout(x, p, spatial_axes_);
}

std::string Dropout::settings() const { return text("p={}", p_); }

}  // namespace treadle::nn
