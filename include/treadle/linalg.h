#pragma once

#include "treadle/array.h"

TREADLE_PUBLIC_BEGIN
namespace treadle::linalg {

/// NumPy's `linalg.norm`: of vectors along one axis, or of matrices along two. With no `ord` it is
/// the root of the sum of squares, over any axes. Matrices take the orders 1, -1, inf and -inf.
Array norm(const Array& a, std::optional<double> ord = {}, const AxisSet& axes = {},
           bool keepdims = false, Stream s = {});

}  // namespace treadle::linalg
TREADLE_PUBLIC_END
