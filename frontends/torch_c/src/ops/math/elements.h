#pragma once

// Promotions that the elementwise families share.

#include "compute.h"
#include "ops/checks.h"

namespace treadle::torch {

/// `pointwise` in `dtype`, for the ops whose result then takes the dtype of `self`.
inline Tensor pointwise_like(const Tensor& self, const Tensor& other, Dtype dtype,
                             Formula formula) {
  require(can_cast(dtype, self.dtype()), "a result of {} cannot have the input's dtype, {}", dtype,
          self.dtype());
  return pointwise({self, other}, dtype,
                   [&](const Operands& in) { return astype(formula(in), self.dtype()); });
}

/// `pointwise` for a real function of several steps. Halves are rounded once, at the end.
inline Tensor pointwise_real(TensorList inputs, Formula formula) {
  const Dtype dtype = result_type(inputs);
  require_floating(dtype);
  if (!is_half(dtype)) return pointwise(inputs, dtype, formula);
  return pointwise(inputs, Dtype::float32,
                   [&](const Operands& in) { return astype(formula(in), dtype); });
}

}  // namespace treadle::torch
