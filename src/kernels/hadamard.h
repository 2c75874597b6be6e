#pragma once

#include "kernels/kernels.h"

namespace treadle::kernels {

inline constexpr int largest_hadamard_order = 28;

template <class T>
struct HadamardKernels {
  /// Multiplies each run of `length` values, a power of two, by `scale` times Sylvester's matrix.
  /// `out` may equal `x`.
  void (*sylvester)(T* out, const T* x, Index count, Index length, T scale);
  /// `x = matrix @ x`, for `order` rows of `width` values. `order` is a multiple of four.
  void (*mix)(T* x, const T* matrix, int order, Index width);
};

/// The table of the active instruction set.
const Precisions<HadamardKernels>& hadamard_kernels();

}  // namespace treadle::kernels
