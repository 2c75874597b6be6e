#include "adapters.h"
#include "treadle/treadle.h"

namespace treadle::python {
namespace {

using OptionalInt = std::optional<int>;

constexpr const char* group_size_text = "The values that share a scale, as for `quantize`.";
constexpr const char* bits_text = "The width of a code, as for `quantize`.";
constexpr const char* mode_text = "The format, as for `quantize`.";
constexpr const char* global_scale_text = "For 'nvfp4', the size of the largest value of `w`.";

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
      Docstring("Packs each group of the last axis into codes that share a scale.")
          .arg("w", "A floating array of two or more axes.")
          .arg("group_size",
               "For 'affine', 16, 32, 64 (the default) or 128. The other modes have one size: 16 "
               "for 'nvfp4', and else 32.")
          .arg("bits", "For 'affine', 1 to 6 or 8, by default 4. The other modes name theirs.")
          .arg("mode",
               "'affine' stores `scale * code + bias`. 'mxfp4', 'mxfp8' and 'nvfp4' store small "
               "floats with uint8 scales.")
          .arg("global_scale", "For 'nvfp4', the size of the largest value.")
          .returns("The codes, in uint32 words; the scales; and for 'affine' the biases.")
          .example("codes, scales, biases = mx.quantize(mx.ones((8, 128)))")
          .example("codes.shape, scales.shape", "((8, 16), (8, 2))"),
      "w"_a, "group_size"_a = none, "bits"_a = none, "mode"_a = "affine", "global_scale"_a = none);
  def_op(
      m, "dequantize",
      [](const Array& w, const Array& scales, const OptionalArray& biases, OptionalInt group_size,
         OptionalInt bits, const std::string& mode, const OptionalArray& global_scale,
         std::optional<Dtype> dtype, Stream s) {
        return dequantize({w, scales, biases, global_scale},
                          Quantization::of(mode, group_size, bits), dtype, s);
      },
      Docstring("Undoes `quantize`, up to its rounding.")
          .arg("w", "The codes that `quantize` gave.")
          .arg("scales", "The scales that `quantize` gave.")
          .arg("biases", "Its biases, for the mode 'affine'.")
          .arg("group_size", group_size_text)
          .arg("bits", bits_text)
          .arg("mode", mode_text)
          .arg("global_scale", global_scale_text)
          .arg("dtype", "That of the result; by default that of affine scales, or else bfloat16.")
          .returns("The values that the codes stand for."),
      "w"_a, "scales"_a, "biases"_a = none, "group_size"_a = none, "bits"_a = none,
      "mode"_a = "affine", "global_scale"_a = none, "dtype"_a = none);
  def_op(
      m, "fake_quantize",
      [](const Array& w, OptionalInt group_size, OptionalInt bits, const std::string& mode,
         const OptionalArray& global_scale, Stream s) {
        return round_to_quantized(w, Quantization::of(mode, group_size, bits), global_scale, s);
      },
      Docstring("`dequantize` of `quantize`. Derivatives pass straight through.")
          .arg("w", "A floating array.")
          .arg("group_size", group_size_text)
          .arg("bits", bits_text)
          .arg("mode", mode_text)
          .arg("global_scale", global_scale_text)
          .returns("An array like `w`."),
      "w"_a, "group_size"_a = none, "bits"_a = none, "mode"_a = "affine", "global_scale"_a = none);
  def_op(
      m, "quantize_per_tensor", with_stream(nn::quantize_to_integers),
      Docstring("`round(a / scale) + zero_point`, with ties to even, saturated.")
          .arg("a", "The values.")
          .arg("scale", "The step between codes. It broadcasts, so each channel may have its own.")
          .arg("zero_point", "The code of zero, likewise.")
          .arg("dtype", "An integer dtype of up to 32 bits.")
          .returns("The codes."),
      "a"_a, "scale"_a, "zero_point"_a, "dtype"_a);
  def_op(
      m, "dequantize_per_tensor", with_stream(nn::dequantize_integers),
      Docstring("`(a - zero_point) * scale`.")
          .arg("a", "The codes.")
          .arg("scale", "The step between codes. It broadcasts, so each channel may have its own.")
          .arg("zero_point", "The code of zero, likewise.")
          .returns("The float32 values."),
      "a"_a, "scale"_a, "zero_point"_a);
  def_op(m, "to_fp8", to_fp8,
         Docstring("Rounds to the nearest E4M3 floats. Sizes beyond 448 become 448.")
             .arg("x", "The values.")
             .returns("Their uint8 codes."),
         "x"_a);
  def_op(m, "from_fp8", from_fp8,
         Docstring("Undoes `to_fp8`, up to its rounding.")
             .arg("x", "The uint8 codes of E4M3 floats.")
             .arg("dtype", "That of the result.")
             .returns("Their values."),
         "x"_a, "dtype"_a = Dtype::bfloat16);
}

void bind_quantized_matmuls(nb::module_& m) {
  const auto none = nb::none();
  def_op(
      m, "quantized_matmul",
      [](const Array& x, const Array& w, const Array& scales, const OptionalArray& biases,
         bool transpose, OptionalInt group_size, OptionalInt bits, const std::string& mode,
         Stream s) {
        return quantized_matmul(x, {w, scales, biases}, transpose,
                                Quantization::of(mode, group_size, bits), s);
      },
      Docstring("Multiplies by a quantized matrix, without unpacking all of it.")
          .arg("x", "The floating left operand.")
          .arg("w", "The codes that `quantize` gave.")
          .arg("scales", "The scales that `quantize` gave.")
          .arg("biases", "Its biases, for the mode 'affine'.")
          .arg("transpose", "Whether to compute `x @ w.T`, and not `x @ w`.")
          .arg("group_size", group_size_text)
          .arg("bits", bits_text)
          .arg("mode", mode_text)
          .returns("The floating result.")
          .example("mx.quantized_matmul(mx.ones((3, 128)), *mx.quantize(mx.ones((8, 128)))).shape",
                   "(3, 8)"),
      "x"_a, "w"_a, "scales"_a, "biases"_a = none, "transpose"_a = true, "group_size"_a = none,
      "bits"_a = none, "mode"_a = "affine");
  def_op(
      m, "gather_qmm",
      [](const Array& x, const Array& w, const Array& scales, const OptionalArray& biases,
         const OptionalArray& lhs, const OptionalArray& rhs, bool transpose, OptionalInt group_size,
         OptionalInt bits, const std::string& mode, const OptionalArray& global_scale,
         bool /*sorted*/, Stream s) {
        return gather_qmm(x, {w, scales, biases, global_scale}, lhs, rhs, transpose,
                          Quantization::of(mode, group_size, bits), s);
      },
      Docstring("`quantized_matmul` on the matrices that indices pick, as in `gather_mm`.")
          .arg("x", "The floating left matrices.")
          .arg("w", "The codes that `quantize` gave.")
          .arg("scales", "The scales that `quantize` gave.")
          .arg("biases", "Its biases, for the mode 'affine'.")
          .arg("lhs_indices", "Positions among all the matrices of `x`; by default each in turn.")
          .arg("rhs_indices", "The same for `w`. Both broadcast against each other.")
          .arg("transpose", "Whether to compute `x @ w.T`, and not `x @ w`.")
          .arg("group_size", group_size_text)
          .arg("bits", bits_text)
          .arg("mode", mode_text)
          .arg("global_scale", global_scale_text)
          .arg("sorted_indices", "It has no effect: sorted indices are faster without it.")
          .returns("An array of the indices' shape, followed by that of one matmul."),
      "x"_a, "w"_a, "scales"_a, "biases"_a = none, "lhs_indices"_a = none, "rhs_indices"_a = none,
      "transpose"_a = true, "group_size"_a = none, "bits"_a = none, "mode"_a = "affine",
      "global_scale"_a = none, "sorted_indices"_a = false);
  def_op(
      m, "qqmm",
      [](const Array& x, const Array& w, const OptionalArray& scales, OptionalInt group_size,
         OptionalInt bits, const std::string& mode, const OptionalArray& x_scale,
         const OptionalArray& w_scale, Stream s) {
        return qqmm(x, {w, scales, w_scale}, Quantization::of(mode, group_size, bits), x_scale, s);
      },
      Docstring(
          "`x @ w.T`, with both rounded to a format. Gradients pass straight through the rounding.")
          .arg("x", "The floating left operand.")
          .arg("w", "A floating matrix, or the codes that `quantize` gave.")
          .arg("scales", "The scales that go with such codes.")
          .arg("group_size", group_size_text)
          .arg("bits", bits_text)
          .arg("mode", "'nvfp4', 'mxfp4' or 'mxfp8'.")
          .arg("global_scale_x", "For 'nvfp4', the size of the largest value of `x`.")
          .arg("global_scale_w", "That of `w`.")
          .returns("The result, in the dtype of `x`."),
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
      Docstring("`qqmm` on the matrices that indices pick, as in `gather_mm`.")
          .arg("x", "The floating left matrices.")
          .arg("w", "Floating matrices, or the codes that `quantize` gave.")
          .arg("scales", "The scales that go with such codes.")
          .arg("lhs_indices", "Positions among all the matrices of `x`; by default each in turn.")
          .arg("rhs_indices", "The same for `w`. Both broadcast against each other.")
          .arg("group_size", group_size_text)
          .arg("bits", bits_text)
          .arg("mode", "'nvfp4', 'mxfp4' or 'mxfp8'.")
          .arg("global_scale_x", "For 'nvfp4', the size of the largest value of `x`.")
          .arg("global_scale_w", "That of `w`.")
          .arg("sorted_indices", "It has no effect: sorted indices are faster without it.")
          .returns("An array of the indices' shape, followed by that of one matmul."),
      "x"_a, "w"_a, "scales"_a = none, "lhs_indices"_a = none, "rhs_indices"_a = none,
      "group_size"_a = none, "bits"_a = none, "mode"_a = "nvfp4", "global_scale_x"_a = none,
      "global_scale_w"_a = none, "sorted_indices"_a = false);
}

}  // namespace

void bind_quantized(nb::module_& core) {
  bind_conversions(core);
  bind_quantized_matmuls(core);
}

}  // namespace treadle::python
