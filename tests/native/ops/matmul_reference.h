#pragma once

// The float64 matmul that the dense and the quantized tests share.

#include "support.h"

namespace treadle::test {

/// `a @ b`, both with two or more axes. Leading axes broadcast.
Dense matmul_f64(const Dense& a, const Dense& b);
Dense magnitudes(const Dense& a);
/// `a` with its last two axes swapped.
Dense transposed(const Dense& a);
/// The matrices of `a` that `indices` name, counting over all leading axes.
Dense picked(const Dense& a, const Dense& indices);

}  // namespace treadle::test
