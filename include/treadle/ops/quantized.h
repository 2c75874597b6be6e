#pragma once

#include <string>

#include "treadle/array.h"

TREADLE_PUBLIC_BEGIN
namespace treadle {

/// How a matrix is stored. In the "affine" mode, each run of `group_size` (32, 64 or 128) values of
/// a row is `scale * code + bias`. Codes have `bits` (2, 3, 4, 5, 6 or 8) bits and fill uint32
/// words from the low end.
struct Quantization {
  int group_size = 64;
  int bits = 4;
  std::string mode = "affine";
};

/// Codes (..., rows, columns * bits / 32), with scales and biases (..., rows, groups).
struct QuantizedArray {
  Array codes;
  Array scales;
  OptionalArray biases;
};

/// Quantizes the last axis of `w`, which has two or more axes. Scales and biases have its dtype.
QuantizedArray quantize(const Array& w, const Quantization& format = {}, Stream s = {});
/// The values that `w` stands for, in the dtype of its scales unless one is given.
Array dequantize(const QuantizedArray& w, const Quantization& format = {},
                 std::optional<Dtype> dtype = {}, Stream s = {});

/// `x` times `w`, or times its transpose. With float32 `x` it is exact to float32. With half
/// precision, `transpose` and 4 or 8 bits, each group of `x` is first rounded to 8-bit integers,
/// unless `TREADLE_EXACT=1` is set.
Array quantized_matmul(const Array& x, const QuantizedArray& w, bool transpose = true,
                       const Quantization& format = {}, Stream s = {});
/// `quantized_matmul` on the matrices that the indices pick, as in `gather_mm`.
Array gather_qmm(const Array& x, const QuantizedArray& w, const OptionalArray& lhs_indices = {},
                 const OptionalArray& rhs_indices = {}, bool transpose = true,
                 const Quantization& format = {}, Stream s = {});

}  // namespace treadle
TREADLE_PUBLIC_END
