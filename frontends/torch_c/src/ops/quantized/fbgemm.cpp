// Linear layers and recurrent cells with int8 or float16 weights. A packed weight, which is opaque
// in PyTorch, is here the matrix itself in that dtype.

#include "families/fbgemm.h"

#include <cmath>

#include "families/quantized.h"
#include "graph.h"
#include "mutation.h"
#include "ops/checks.h"
#include "ops/quantized/quantizer.h"
#include "treadle/extension/nn.h"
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
  require_tensor("the offsets", col_offsets, bias.sizes(), Dtype::int32);
  const ActivationGrid grid(input.array());
  const Array codes = nn::quantize_to_integers(in_steps(input.array(), Array(grid.scale)), Array(1),
                                               Array(grid.zero_point), Dtype::uint8);
  // Float64 holds the integer sums exactly. An offset is the sum of a row of `steps`.
  const Array steps = astype(packed.array(), Dtype::float64) - weight_zero_point.real();
  const Array sums = matmul(astype(codes, Dtype::float64), transpose(steps)) -
                     grid.zero_point * astype(col_offsets.array(), Dtype::float64);
  return Tensor(astype(sums, Dtype::float32) * (grid.scale * weight_scale.real()) + bias.array());
}

Tensors ops::quantized_cell(const std::string& cell, const Tensor& input, const Tensors& hx,
                            const Tensor& w_ih, const Tensor& w_hh, const Tensor& b_ih,
                            const Tensor& b_hh, const Tensor& packed_ih, const Tensor& packed_hh,
                            const Tensor& col_offsets_ih, const Tensor& col_offsets_hh,
                            const Scalar& scale_ih, const Scalar& scale_hh,
                            const Scalar& zero_point_ih, const Scalar& zero_point_hh) {
  require(cell != "lstm" || (hx.size() == 2 && hx[0].sizes() == hx[1].sizes()),
          "the state must be two tensors of the same sizes");
  const Tensor& hidden = hx[0];
  const Array term = fbgemm_linear_int8_weight(input, w_ih, packed_ih, col_offsets_ih, scale_ih,
                                               zero_point_ih, b_ih)
                         .array();
  const Array recalled = fbgemm_linear_int8_weight(hidden, w_hh, packed_hh, col_offsets_hh,
                                                   scale_hh, zero_point_hh, b_hh)
                             .array();
  const Index gates = cell == "lstm" ? 4 : cell == "gru" ? 3 : 1;
  require(term.ndim() == 2 && term.shape() == recalled.shape() &&
              term.shape(1) == gates * hidden.size(1),
          "an input of sizes {} and a state of sizes {} do not give {} gates of the state's sizes",
          input.sizes(), hidden.sizes(), gates);
  if (cell == "relu") return {Tensor(nn::relu(term + recalled))};
  if (cell == "tanh") return {Tensor(tanh(term + recalled))};
  if (cell == "gru") return {Tensor(nn::gru_step(term, recalled, hidden.array()))};
  const nn::LstmStates next = nn::lstm_step(term, recalled, hx[1].array());
  return {Tensor(next.hidden), Tensor(next.cell)};
}

}  // namespace treadle::torch
