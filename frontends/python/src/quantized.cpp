#include "adapters.h"
#include "treadle/treadle.h"

namespace treadle::python {
namespace {

using OptionalInt = std::optional<int>;

void bind_conversions(nb::module_& m) {
  const auto none = nb::none();
  def_op(
      m, "quantize",
      [](const Array& w, OptionalInt group_size, OptionalInt bits, const std::string& mode,
         const OptionalArray& global_scale, Stream s) {
        const QuantizedArray q =
            quantize(w, Quantization::of(mode, group_size, bits), global_scale, s);
        return q.biases ? Arrays{q.codes, q.scales, *q.biases} : Arrays{q.codes, q.scales};
      },
      "Packs each group of the last axis into codes that share a scale.\n\n"
      "'affine' gives codes, scales and biases, for groups of 16, 32, 64 (the default) or 128 and "
      "1 to 6 or 8 bits (by default 4). "
      "'mxfp4', 'mxfp8' and 'nvfp4' give small floats and uint8 scales. For 'nvfp4', "
      "`global_scale` is the size of the largest value.",
      "w"_a, "group_size"_a = none, "bits"_a = none, "mode"_a = "affine", "global_scale"_a = none);
  def_op(
      m, "dequantize",
      [](const Array& w, const Array& scales, const OptionalArray& biases, OptionalInt group_size,
         OptionalInt bits, const std::string& mode, const OptionalArray& global_scale,
         std::optional<Dtype> dtype, Stream s) {
        return dequantize({w, scales, biases, global_scale},
                          Quantization::of(mode, group_size, bits), dtype, s);
      },
      "The values that a quantized array stands for.", "w"_a, "scales"_a, "biases"_a = none,
      "group_size"_a = none, "bits"_a = none, "mode"_a = "affine", "global_scale"_a = none,
      "dtype"_a = none);
  def_op(
      m, "fake_quantize",
      [](const Array& w, OptionalInt group_size, OptionalInt bits, const std::string& mode,
         const OptionalArray& global_scale, Stream s) {
        return round_to_quantized(w, Quantization::of(mode, group_size, bits), global_scale, s);
      },
      "`dequantize` of `quantize`, in the dtype of `w`. Derivatives pass straight through.", "w"_a,
      "group_size"_a = none, "bits"_a = none, "mode"_a = "affine", "global_scale"_a = none);
  def_op(m, "quantize_per_tensor", with_stream(nn::quantize_to_integers),
         "round(a / scale) + zero_point, with ties to even, saturated to an integer `dtype` of up "
         "to 32 bits. `scale` and `zero_point` broadcast, so each channel may have its own.",
         "a"_a, "scale"_a, "zero_point"_a, "dtype"_a);
  def_op(m, "dequantize_per_tensor", with_stream(nn::dequantize_integers),
         "(a - zero_point) * scale, in float32.", "a"_a, "scale"_a, "zero_point"_a);
  def_op(m, "to_fp8", to_fp8,
         "The nearest E4M3 floats, as uint8 codes. Sizes beyond 448 become 448.", "x"_a);
  def_op(m, "from_fp8", from_fp8, "The values of uint8 codes of E4M3 floats.", "x"_a,
         "dtype"_a = Dtype::bfloat16);
}

void bind_quantized_products(nb::module_& m) {
  const auto none = nb::none();
  def_op(
      m, "quantized_matmul",
      [](const Array& x, const Array& w, const Array& scales, const OptionalArray& biases,
         bool transpose, OptionalInt group_size, OptionalInt bits, const std::string& mode,
         Stream s) {
        return quantized_matmul(x, {w, scales, biases}, transpose,
                                Quantization::of(mode, group_size, bits), s);
      },
      "x @ w.T for a quantized `w`, or x @ w without `transpose`.", "x"_a, "w"_a, "scales"_a,
      "biases"_a = none, "transpose"_a = true, "group_size"_a = none, "bits"_a = none,
      "mode"_a = "affine");
  def_op(
      m, "gather_qmm",
      [](const Array& x, const Array& w, const Array& scales, const OptionalArray& biases,
         const OptionalArray& lhs, const OptionalArray& rhs, bool transpose, OptionalInt group_size,
         OptionalInt bits, const std::string& mode, const OptionalArray& global_scale,
         bool /*sorted*/, Stream s) {
        return gather_qmm(x, {w, scales, biases, global_scale}, lhs, rhs, transpose,
                          Quantization::of(mode, group_size, bits), s);
      },
      "`quantized_matmul` on the matrices that the indices pick.", "x"_a, "w"_a, "scales"_a,
      "biases"_a = none, "lhs_indices"_a = none, "rhs_indices"_a = none, "transpose"_a = true,
      "group_size"_a = none, "bits"_a = none, "mode"_a = "affine", "global_scale"_a = none,
      "sorted_indices"_a = false);
  def_op(
      m, "qqmm",
      [](const Array& x, const Array& w, const OptionalArray& scales, OptionalInt group_size,
         OptionalInt bits, const std::string& mode, const OptionalArray& x_scale,
         const OptionalArray& w_scale, Stream s) {
        return qqmm(x, {w, scales, w_scale}, Quantization::of(mode, group_size, bits), x_scale, s);
      },
      "x @ w.T, with both rounded to the format. `w` is quantized already if it has `scales`. "
      "Gradients pass straight through the rounding.",
      "x"_a, "w"_a, "scales"_a = none, "group_size"_a = none, "bits"_a = none, "mode"_a = "nvfp4",
      "global_scale_x"_a = none, "global_scale_w"_a = none);
  def_op(
      m, "gather_qqmm",
      [](const Array& x, const Array& w, const OptionalArray& scales, const OptionalArray& lhs,
         const OptionalArray& rhs, OptionalInt group_size, OptionalInt bits,
         const std::string& mode, const OptionalArray& x_scale, const OptionalArray& w_scale,
         bool /*sorted*/, Stream s) {
        return gather_qqmm(x, {w, scales, w_scale}, lhs, rhs,
                           Quantization::of(mode, group_size, bits), x_scale, s);
      },
      "`qqmm` on the matrices that the indices pick.", "x"_a, "w"_a, "scales"_a = none,
      "lhs_indices"_a = none, "rhs_indices"_a = none, "group_size"_a = none, "bits"_a = none,
      "mode"_a = "nvfp4", "global_scale_x"_a = none, "global_scale_w"_a = none,
      "sorted_indices"_a = false);
}

}  // namespace

void bind_quantized(nb::module_& core) {
  bind_conversions(core);
  bind_quantized_products(core);
}

}  // namespace treadle::python
