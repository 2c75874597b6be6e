#pragma once

#include <string>

#include "treadle/array.h"

TREADLE_PUBLIC_BEGIN
namespace treadle {

/// How a matrix is stored. Each run of `group_size` values of a row shares a scale. Codes have
/// `bits` bits and fill uint32 words from the low end.
///
///     mode    group size       bits          value
///     affine  16, 32, 64, 128  1 to 6, or 8  scale * code + bias
///     mxfp4   32               4             an E2M1 float times an E8M0 scale
///     mxfp8   32               8             an E4M3 float times an E8M0 scale
///     nvfp4   16               4             an E2M1 float times an E4M3 scale
struct Quantization {
  int group_size = 64;
  int bits = 4;
  std::string mode = "affine";

  /// The usual format of `mode`, but for what is given.
  static Quantization of(std::string mode, std::optional<int> group_size = {},
                         std::optional<int> bits = {});
};

/// Codes (..., rows, columns * bits / 32), with scales and biases (..., rows, groups). Only the
/// affine mode has biases; the scales of the others are uint8.
struct QuantizedArray {
  Array codes;
  Array scales;
  OptionalArray biases = std::nullopt;
  /// For nvfp4, the size of value that the largest scale and code stand for, if it is not 2688.
  /// A matmul also takes one for each matrix.
  OptionalArray global_scale = std::nullopt;
};

/// Quantizes the last axis of `w`, which has two or more axes. Affine scales and biases have its
/// dtype.
QuantizedArray quantize(const Array& w, const Quantization& format = {},
                        const OptionalArray& global_scale = {}, Stream s = {});
/// The values that `w` stands for. The dtype defaults to that of affine scales, or else to
/// bfloat16.
Array dequantize(const QuantizedArray& w, const Quantization& format = {},
                 std::optional<Dtype> dtype = {}, Stream s = {});
/// `x` times `w`, or times its transpose. With float32 `x` it is exact to float32. With half
/// precision, `transpose` and the affine or mxfp4 mode, all but the outliers of `x` are first
/// rounded to 8-bit integers, unless `TREADLE_EXACT=1` is set.
Array quantized_matmul(const Array& x, const QuantizedArray& w, bool transpose = true,
                       const Quantization& format = {}, Stream s = {});
/// `quantized_matmul` on the matrices that the indices pick, as in `gather_mm`.
Array gather_qmm(const Array& x, const QuantizedArray& w, const OptionalArray& lhs_indices = {},
                 const OptionalArray& rhs_indices = {}, bool transpose = true,
                 const Quantization& format = {}, Stream s = {});

/// `x`, rounded to the values that the format can hold. Derivatives pass straight through.
Array round_to_quantized(const Array& x, const Quantization& format,
                         const OptionalArray& global_scale = {}, Stream s = {});

/// A weight that is quantized already, if it has `scales`, or else is to be rounded on each use.
struct RoundedWeight {
  Array values;
  OptionalArray scales = std::nullopt;
  OptionalArray global_scale = std::nullopt;
};

/// `x @ w.T`, with both first rounded to a format other than affine. The result has the dtype of
/// `x`.
Array qqmm(const Array& x, const RoundedWeight& w, const Quantization& format = {16, 4, "nvfp4"},
           const OptionalArray& x_global_scale = {}, Stream s = {});
/// `qqmm` on the matrices that the indices pick, as in `gather_mm`.
Array gather_qqmm(const Array& x, const RoundedWeight& w, const OptionalArray& lhs_indices = {},
                  const OptionalArray& rhs_indices = {},
                  const Quantization& format = {16, 4, "nvfp4"},
                  const OptionalArray& x_global_scale = {}, Stream s = {});

/// The nearest E4M3 floats, as uint8 codes. Sizes beyond 448 become 448.
Array to_fp8(const Array& x, Stream s = {});
Array from_fp8(const Array& codes, Dtype dtype = Dtype::bfloat16, Stream s = {});

}  // namespace treadle
TREADLE_PUBLIC_END
