#pragma once

// Checks of arguments that several families share.

#include "tensor.h"

namespace treadle::torch {

inline void require_real(TensorList inputs) {
  for (const Tensor& input : inputs)
    require(!is_complex(input.dtype()), "the input must be real, got {}", input.dtype());
}

inline void require_floating(Dtype dtype) {
  require(is_floating(dtype), "the input must be floating, got {}", dtype);
}

inline void require_floating(const Tensor& tensor) { require_floating(tensor.dtype()); }

inline void require_not_bool(Dtype dtype) {
  require(dtype != Dtype::bool_, "the input must be a number, got bool");
}

/// Of two tensors or two arrays.
template <class T>
void require_same_dtype(const T& a, const T& b) {
  require(a.dtype() == b.dtype(), "the tensors must have one dtype, got {} and {}", a.dtype(),
          b.dtype());
}

inline void require_same_sizes(const Tensor& a, const Tensor& b) {
  require(a.sizes() == b.sizes(), "the tensors must have equal sizes, got {} and {}", a.sizes(),
          b.sizes());
}

inline void require_inexact(const Tensor& tensor) {
  require(is_inexact(tensor.dtype()), "the input must be floating or complex, got {}",
          tensor.dtype());
}
inline void require_ordered(const Tensor& tensor) {
  require(!is_complex(tensor.dtype()), "complex numbers have no order");
}
inline void require_elements(const Tensor& tensor) {
  require(tensor.numel() > 0, "the input must not be empty, got sizes {}", tensor.sizes());
}

/// Throws unless the argument called `name` has these sizes and this dtype.
inline void require_tensor(const char* name, const Tensor& tensor, const Shape& sizes,
                           Dtype dtype) {
  require(tensor.sizes() == sizes && tensor.dtype() == dtype,
          "{} must be {} with sizes {}, got {} with sizes {}", name, dtype, sizes, tensor.dtype(),
          tensor.sizes());
}

}  // namespace treadle::torch
