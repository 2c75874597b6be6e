#pragma once

// Matmuls of half-precision rows with quantized weights, on integer dot products.
//
// Each run of values of `x` becomes int8 values `q` with a step `u`. Against codes `c` with scale
// `s` and bias `b`, the run's sum is `s * u * dot(c, q) + b * u * sum(q)`. The bias meets the
// rounded values too, so that the rounding error is multiplied by the weights and not by the larger
// codes. Outliers meet their decoded weights in float.

#include "kernels/kernels.h"

namespace treadle::kernels {

/// For affine, mxfp4 and nvfp4 lines along a depth that is a multiple of 32.
struct IntegerKernel {
  Index tile_rows;
  Index (*tile_bytes)(Index depth, const Lines& w);
  /// Rounds up to `tile_rows` lines of `x`, from `row` on, for use with `w`. Returns a bit for
  /// each row that rounding would harm, whose results are then meaningless.
  unsigned (*pack)(void* tile, const Lines& x, Index row, Index rows, Index depth, const Lines& w);
  /// `tiles` starts at the block's first row. Rows of `out` are padded to `column_step`.
  void (*multiply)(float* out, Index stride, const void* tiles, const Lines& w, const Block& block,
                   float* scratch);
};

/// For one row, which reads the weights in place.
const IntegerKernel& integer_gemv();
/// For more, which unpacks them to panels.
const IntegerKernel& integer_gemm();

}  // namespace treadle::kernels
