#pragma once

#include "treadle/ops/elementwise.h"

namespace treadle::optim {

/// The dtype in which to compute with values of `dtype`.
inline Dtype at_least_float32(Dtype dtype) { return promote_types(dtype, Dtype::float32); }

inline Array widen(const Array& x) { return astype(x, at_least_float32(x.dtype())); }

/// Rounds `value` to `dtype`, unless that is an integer dtype, which could not hold it.
inline Array round_to(const Array& value, Dtype dtype) {
  return is_inexact(dtype) ? astype(value, dtype) : value;
}

}  // namespace treadle::optim
