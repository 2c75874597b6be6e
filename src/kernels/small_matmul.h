#pragma once

#include "kernels/kernels.h"

namespace treadle::kernels {

struct MatmulShape {
  Index rows;
  Index columns;
  Index depth;
};

/// Matmuls so small that packing them, or even one call for each, would cost more than they do.
template <class T>
struct SmallMatmulKernels {
  /// Each operand is `count` row-major matrices, one after the other. Up to a vector of elements
  /// after `out` are overwritten.
  void (*multiply)(T* out, const T* a, const T* b, MatmulShape shape, Index count);
  /// The same, where each matrix of `b` is stored transposed.
  void (*multiply_transposed)(T* out, const T* a, const T* b, MatmulShape shape, Index count);
};

/// Those of the instruction set chosen for this process.
const Precisions<SmallMatmulKernels>& small_matmul_kernels();

}  // namespace treadle::kernels
