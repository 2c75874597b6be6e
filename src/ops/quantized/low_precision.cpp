// Rounding to the formats of a few bits, and matmuls of values that are rounded so.

#include "ops/math/elementwise.h"
#include "treadle/ops/matmul.h"
#include "treadle/ops/quantized.h"

namespace treadle {
namespace {

Array in_float32(Fn fn, const Array& x, Stream s) {
  return make_array(x.shape(), Dtype::float32, elementwise_primitive(fn),
                    {astype(x, Dtype::float32, s)}, s);
}

// The rounded values are kept wide, since half precision cannot hold those of a global scale.
Array multiply_rounded(const char* op, const Array& x, const RoundedWeight& w,
                       const OptionalArray& lhs, const OptionalArray& rhs,
                       const Quantization& format, const OptionalArray& x_global_scale, Stream s) {
  require(format.mode != "affine", op,
          "the mode must be 'nvfp4', 'mxfp4' or 'mxfp8', got 'affine'");
  require(is_floating(x.dtype()) && (w.scales || is_floating(w.values.dtype())), op,
          "x must be floating, and so must a weight that has no scales, got {} and {}", x.dtype(),
          w.values.dtype());
  const StreamScope scope(s);
  const Array rows = round_to_quantized(widened(x), format, x_global_scale);
  if (w.scales)
    return astype(
        gather_qmm(rows, {w.values, *w.scales, {}, w.global_scale}, lhs, rhs, true, format),
        x.dtype());
  require(w.values.ndim() >= 2, op, "the weight must have at least two axes, got shape {}",
          w.values.shape());
  const Array columns =
      swapaxes(round_to_quantized(widened(w.values), format, w.global_scale), -1, -2);
  return astype(lhs || rhs ? gather_mm(rows, columns, lhs, rhs) : matmul(rows, columns), x.dtype());
}

}  // namespace

Array round_to_quantized(const Array& x, const Quantization& format,
                         const OptionalArray& global_scale, Stream s) {
  const StreamScope scope(s);
  const Array constant = stop_gradient(x);
  const OptionalArray scale =
      global_scale ? OptionalArray(stop_gradient(*global_scale)) : std::nullopt;
  const Array rounded =
      dequantize(quantize(expand_dims(constant, 0), format, scale), format, x.dtype());
  return squeeze(rounded, 0) + (x - constant);
}

Array qqmm(const Array& x, const RoundedWeight& w, const Quantization& format,
           const OptionalArray& x_global_scale, Stream s) {
  return multiply_rounded("qqmm", x, w, {}, {}, format, x_global_scale, s);
}

Array gather_qqmm(const Array& x, const RoundedWeight& w, const OptionalArray& lhs_indices,
                  const OptionalArray& rhs_indices, const Quantization& format,
                  const OptionalArray& x_global_scale, Stream s) {
  return multiply_rounded("gather_qqmm", x, w, lhs_indices, rhs_indices, format, x_global_scale, s);
}

Array to_fp8(const Array& x, Stream s) {
  require(is_floating(x.dtype()), "to_fp8", "the input must be floating, got {}", x.dtype());
  return astype(in_float32(Fn::to_fp8, x, s), Dtype::uint8, s);
}

Array from_fp8(const Array& codes, Dtype dtype, Stream s) {
  require(codes.dtype() == Dtype::uint8 && is_floating(dtype), "from_fp8",
          "it converts uint8 to a floating dtype, got {} and {}", codes.dtype(), dtype);
  return astype(in_float32(Fn::from_fp8, codes, s), dtype, s);
}

}  // namespace treadle
