#pragma once

#include "treadle/array.h"

TREADLE_PUBLIC_BEGIN
namespace treadle {

/// NumPy's `matmul` for inexact dtypes: leading axes broadcast, and a vector gains an axis.
Array matmul(const Array& a, const Array& b, Stream s = {});
/// `alpha * matmul(a, b) + beta * c`, rounded once.
Array addmm(const Array& c, const Array& a, const Array& b, double alpha = 1, double beta = 1,
            Stream s = {});
/// Multiplies the matrices of `a` and `b` that the indices pick, counting over all leading axes.
/// The indices broadcast against each other, and default to every matrix in order.
Array gather_mm(const Array& a, const Array& b, const OptionalArray& lhs_indices = {},
                const OptionalArray& rhs_indices = {}, Stream s = {});
/// Every product of an element of `a` and one of `b`, as a matrix.
Array outer(const Array& a, const Array& b, Stream s = {});
/// Sums products over the last axes of `a` and `b`.
Array inner(const Array& a, const Array& b, Stream s = {});

}  // namespace treadle
TREADLE_PUBLIC_END
