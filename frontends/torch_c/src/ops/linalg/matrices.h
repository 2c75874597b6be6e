#pragma once

// What the kernels of linear algebra share.

#include "compute.h"
#include "ops/checks.h"

namespace treadle::torch {

inline Array transposed(const Array& a) { return swapaxes(a, -1, -2); }
inline Array adjoint(const Array& a) { return transposed(conjugate(a)); }

/// Throws unless `a` holds matrices of a dtype that LAPACK has.
inline void require_matrix_batch(const Tensor& a) {
  require(a.dim() >= 2, "the tensor must have at least 2 dimensions, got sizes {}", a.sizes());
  require(is_inexact(a.dtype()) && !is_half(a.dtype()),
          "the dtype must be float32, float64 or complex, got {}", a.dtype());
}

inline void require_square_batch(const Tensor& a) {
  require_matrix_batch(a);
  require(a.size(-1) == a.size(-2), "the matrices must be square, got sizes {}", a.sizes());
}

/// The same, for ops that take no batch and no empty matrix.
inline void require_one_matrix(const Tensor& a) {
  require_matrix_batch(a);
  require(a.dim() == 2 && a.numel() > 0,
          "the tensor must be one matrix with elements, got sizes {}", a.sizes());
}

/// Rows `first` to `last`, which is left out, of each matrix.
inline Array rows_of(const Array& a, Index first, Index last) {
  return subscript(a, {Ellipsis{}, Range{first, last}, Range{}});
}

}  // namespace treadle::torch
