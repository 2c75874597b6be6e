#pragma once

#include "compute.h"

namespace treadle::torch {

/// The axes that a reduction over `dims` folds. An empty list stands for all, and a 0-d tensor has
/// none.
inline AxisSet folded_axes(const Shape& dims, int rank) {
  const Axes axes = wrap_dims(dims, rank);
  return axes.empty() || rank == 0 ? AxisSet() : AxisSet(axes);
}

inline void require_floating(const Tensor& tensor) {
  require(is_floating(tensor.dtype()), "the input must be floating, got {}", tensor.dtype());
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

/// The elements of `self` that `choose` picks along `dim`, and their positions. It is given an
/// array with at least one axis, and keeps the axis. Without `keepdim` it picks one element.
Tensors picked_along(const Tensor& self, Index dim, bool keepdim,
                     FunctionRef<Array(const Array& x, int axis)> choose);

/// The `p`-norm of the elements along `axes`. Its gradient at zero is zero.
Array vector_norm(const Array& x, double p, const AxisSet& axes, bool keepdim);
/// `x` with each entry along `axis` scaled down to a `p`-norm of at most `limit`.
Array with_limited_norms(const Array& x, double p, int axis, double limit);

}  // namespace treadle::torch
