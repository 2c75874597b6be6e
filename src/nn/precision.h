#pragma once

#include "treadle/ops/elementwise.h"

// A formula of several steps widens its inputs and rounds once at the end. The evaluator fuses
// both conversions into the chain.

namespace treadle::nn {

/// The dtype that a function of real analysis gives for `dtype`.
inline Dtype inexact(Dtype dtype) { return is_inexact(dtype) ? dtype : Dtype::float32; }

/// The dtype in which to compute a result of `dtype`: at least float32.
inline Dtype wide(Dtype dtype) { return is_half(dtype) ? Dtype::float32 : inexact(dtype); }

inline Array widen(const Array& x) { return astype(x, wide(x.dtype())); }

/// Rounds `result`, which was computed from `widen(x)`, to the precision of `x`.
inline Array narrow(const Array& result, const Array& x) {
  return astype(result, inexact(x.dtype()));
}

/// Rounds `value` to `dtype`, unless that is an integer dtype, which could not hold it.
inline Array round_to(const Array& value, Dtype dtype) {
  return is_inexact(dtype) ? astype(value, dtype) : value;
}

/// `weight * term`, where a weight of zero cancels an infinite term, as in 0 log 0.
inline Array weighted(const Array& weight, const Array& term) {
  return weight * where((weight == 0) & isinf(term), 0, term);
}

}  // namespace treadle::nn
