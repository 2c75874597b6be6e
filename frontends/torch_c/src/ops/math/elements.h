#pragma once

// Checks and promotions that the elementwise families share.

#include "compute.h"

namespace treadle::torch {

inline void require_real(TensorList inputs) {
  for (const Tensor& input : inputs)
    require(!is_complex(input.dtype()), "the input must be real, got {}", input.dtype());
}

inline void require_floating(Dtype dtype) {
  require(is_floating(dtype), "the input must be floating, got {}", dtype);
}

inline void require_not_bool(Dtype dtype) {
  require(dtype != Dtype::bool_, "the input must be a number, got bool");
}

inline void require_same_dtype(const Tensor& a, const Tensor& b) {
  require(a.dtype() == b.dtype(), "the tensors must have one dtype, got {} and {}", a.dtype(),
          b.dtype());
}

inline void require_same_sizes(const Tensor& a, const Tensor& b) {
  require(a.sizes() == b.sizes(), "the tensors must have equal sizes, got {} and {}", a.sizes(),
          b.sizes());
}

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
