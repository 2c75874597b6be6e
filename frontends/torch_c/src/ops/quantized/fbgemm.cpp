// Linear layers and recurrent cells with int8 or float16 weights. A packed weight, which is opaque
// in PyTorch, is here the matrix itself in that dtype.

#include "families/fbgemm.h"

#include <cmath>

#include "families/quantized.h"
#include "graph.h"
#include "mutation.h"
#include "ops/quantized/quantizer.h"
#include "treadle/nn/linear.h"

namespace treadle::torch {
namespace {

void require_weight(const Tensor& weight, Dtype dtype) {
  require(weight.dim() == 2 && weight.dtype() == dtype,
          "the weight must be a matrix of {}, got {} with sizes {}", dtype, weight.dtype(),
          weight.sizes());
}

Array saturated(const Tensor& weight) {
  require_weight(weight, Dtype::float32);
  const FloatInfo range = finfo(Dtype::float16);
  return clip(weight.array(), range.min, range.max);
}

void require_layer(const Tensor& input, const Tensor& packed, const Tensor& bias) {
  require(input.dtype() == Dtype::float32 && bias.dtype() == Dtype::float32,
          "the input and the bias must be float32, got {} and {}", input.dtype(), bias.dtype());
  require(
      input.dim() >= 2 && input.size(-1) == packed.size(1) && bias.sizes() == Shape{packed.size(0)},
      "an input of sizes {} and a bias of sizes {} do not fit a weight of sizes {}", input.sizes(),
      bias.sizes(), packed.sizes());
}

// The uint8 grid that spans an input and zero.
struct ActivationGrid {
  explicit ActivationGrid(const Array& x) {
    if (x.size() == 0) return;
    const double low = std::min(min(x).item<double>(), 0.0);
    const double high = std::max(max(x).item<double>(), 0.0);
    require(std::isfinite(high - low), "the input must hold no NaN and no infinity");
    const auto step = static_cast<float>((high - low) / 255);
    if (std::isfinite(1 / step)) scale = step;
    zero_point = std::nearbyint(-low / scale);
  }

  double scale = 0.1;
  double zero_point = 0;
};

// The arguments of one quantized layer of a cell.
struct Layer {
  const Tensor& weight;
  const Tensor& packed;
  const Tensor& col_offsets;
  const Scalar& scale;
  const Scalar& zero_point;
  const Tensor& bias;

  Array operator()(const Tensor& input) const {
    return ops::fbgemm_linear_int8_weight(input, weight, packed, col_offsets, scale, zero_point,
                                          bias)
        .array();
  }
};

// What the input and the hidden state each add to `count` gates.
struct Gates {
  Gates(const Tensor& input, const Tensor& hidden, const Layer& ih, const Layer& hh, Index count) {
    const Array a = ih(input);
    const Array b = hh(hidden);
    require(
        a.ndim() == 2 && a.shape() == b.shape() && a.shape(1) == count * hidden.size(1),
        "an input of sizes {} and a state of sizes {} do not give {} gates of the state's sizes",
        input.sizes(), hidden.sizes(), count);
    of_input = split(a, count, 1);
    of_hidden = split(b, count, 1);
  }
  Array operator[](int i) const { return of_input[i] + of_hidden[i]; }

  Arrays of_input;
  Arrays of_hidden;
};

}  // namespace

Tensor ops::_saturate_weight_to_fp16(const Tensor& weight) {
  const GradMode off(false);
  overwrite(weight, Tensor(saturated(weight)));  // PyTorch too changes the argument.
  return weight;
}

Tensor ops::fbgemm_pack_gemm_matrix_fp16(const Tensor& input) {
  return Tensor(astype(saturated(input), Dtype::float16));
}

Tensor ops::fbgemm_linear_fp16_weight(const Tensor& input, const Tensor& packed_weight,
                                      const Tensor& bias) {
  require_weight(packed_weight, Dtype::float16);
  require_layer(input, packed_weight, bias);
  return Tensor(addmm(bias.array(), input.array(), transpose(packed_weight.array())));
}

Tensor ops::fbgemm_pack_quantized_matrix(const Tensor& input) {
  require_weight(input, Dtype::int8);
  return Tensor(input.array());
}

Tensor ops::fbgemm_pack_quantized_matrix(const Tensor& input, Index /*K*/, Index /*N*/) {
  return fbgemm_pack_quantized_matrix(input);
}

Tensor ops::fbgemm_linear_int8_weight(const Tensor& input, const Tensor& weight,
                                      const Tensor& packed, const Tensor& col_offsets,
                                      const Scalar& weight_scale, const Scalar& weight_zero_point,
                                      const Tensor& bias) {
  require_weight(packed, Dtype::int8);
  require_layer(input, packed, bias);
  require(weight.sizes() == packed.sizes(), "the packed weight is not one of sizes {}",
          weight.sizes());
  require(col_offsets.dtype() == Dtype::int32 && col_offsets.sizes() == bias.sizes(),
          "the offsets must be int32 with sizes {}, got {} with sizes {}", bias.sizes(),
          col_offsets.dtype(), col_offsets.sizes());
  const ActivationGrid grid(input.array());
  const Array codes = nn::quantize_to_integers(in_steps(input.array(), Array(grid.scale)), Array(1),
                                               Array(grid.zero_point), Dtype::uint8);
  // Float64 holds the integer sums exactly. An offset is the sum of a row of `steps`.
  const Array steps = astype(packed.array(), Dtype::float64) - weight_zero_point.real();
  const Array sums = matmul(astype(codes, Dtype::float64), transpose(steps)) -
                     grid.zero_point * astype(col_offsets.array(), Dtype::float64);
  return Tensor(astype(sums, Dtype::float32) * (grid.scale * weight_scale.real()) + bias.array());
}

Tensor ops::quantized_rnn_relu_cell(const Tensor& input, const Tensor& hx, const Tensor& w_ih,
                                    const Tensor& w_hh, const Tensor& b_ih, const Tensor& b_hh,
                                    const Tensor& packed_ih, const Tensor& packed_hh,
                                    const Tensor& col_offsets_ih, const Tensor& col_offsets_hh,
                                    const Scalar& scale_ih, const Scalar& scale_hh,
                                    const Scalar& zero_point_ih, const Scalar& zero_point_hh) {
  const Gates gates(input, hx, {w_ih, packed_ih, col_offsets_ih, scale_ih, zero_point_ih, b_ih},
                    {w_hh, packed_hh, col_offsets_hh, scale_hh, zero_point_hh, b_hh}, 1);
  return Tensor(maximum(gates[0], 0));
}

Tensor ops::quantized_rnn_tanh_cell(const Tensor& input, const Tensor& hx, const Tensor& w_ih,
                                    const Tensor& w_hh, const Tensor& b_ih, const Tensor& b_hh,
                                    const Tensor& packed_ih, const Tensor& packed_hh,
                                    const Tensor& col_offsets_ih, const Tensor& col_offsets_hh,
                                    const Scalar& scale_ih, const Scalar& scale_hh,
                                    const Scalar& zero_point_ih, const Scalar& zero_point_hh) {
  const Gates gates(input, hx, {w_ih, packed_ih, col_offsets_ih, scale_ih, zero_point_ih, b_ih},
                    {w_hh, packed_hh, col_offsets_hh, scale_hh, zero_point_hh, b_hh}, 1);
  return Tensor(tanh(gates[0]));
}

Tensor ops::quantized_gru_cell(const Tensor& input, const Tensor& hx, const Tensor& w_ih,
                               const Tensor& w_hh, const Tensor& b_ih, const Tensor& b_hh,
                               const Tensor& packed_ih, const Tensor& packed_hh,
                               const Tensor& col_offsets_ih, const Tensor& col_offsets_hh,
                               const Scalar& scale_ih, const Scalar& scale_hh,
                               const Scalar& zero_point_ih, const Scalar& zero_point_hh) {
  const Gates gates(input, hx, {w_ih, packed_ih, col_offsets_ih, scale_ih, zero_point_ih, b_ih},
                    {w_hh, packed_hh, col_offsets_hh, scale_hh, zero_point_hh, b_hh}, 3);
  const Array fresh = tanh(gates.of_input[2] + sigmoid(gates[0]) * gates.of_hidden[2]);
  return Tensor((hx.array() - fresh) * sigmoid(gates[1]) + fresh);
}

Tensors ops::quantized_lstm_cell(const Tensor& input, const Tensors& hx, const Tensor& w_ih,
                                 const Tensor& w_hh, const Tensor& b_ih, const Tensor& b_hh,
                                 const Tensor& packed_ih, const Tensor& packed_hh,
                                 const Tensor& col_offsets_ih, const Tensor& col_offsets_hh,
                                 const Scalar& scale_ih, const Scalar& scale_hh,
                                 const Scalar& zero_point_ih, const Scalar& zero_point_hh) {
  require(hx.size() == 2 && hx[0].sizes() == hx[1].sizes(),
          "the state must be two tensors of the same sizes");
  const Gates gates(input, hx[0], {w_ih, packed_ih, col_offsets_ih, scale_ih, zero_point_ih, b_ih},
                    {w_hh, packed_hh, col_offsets_hh, scale_hh, zero_point_hh, b_hh}, 4);
  const Array cell = sigmoid(gates[1]) * hx[1].array() + sigmoid(gates[0]) * tanh(gates[2]);
  return {Tensor(sigmoid(gates[3]) * tanh(cell)), Tensor(cell)};
}

}  // namespace treadle::torch
