#pragma once

// Factorizations of one large matrix on all threads. It is cut into blocks of columns by its shape
// alone, and each call of LAPACK or BLAS works on one block, so no bit depends on the threads.

#include "backends/cpu/matrices.h"

namespace treadle::cpu {

/// Matrices are column-major, and are factored in place as the named routine does it.
template <class T>
struct LargeMatrices {
  static bool suits(const Matrix<T>& a) { return std::min(a.rows, a.columns) >= 256; }

  static void getrf(const Matrix<T>& a, int* pivots);
  /// Of the upper triangle. False unless `a` is positive definite.
  static bool potrf(const Matrix<T>& a);
  /// `geqrf`. Unless `q` is empty, it gets the orthonormal columns.
  static void geqrf(const Matrix<T>& a, T* scales, const Matrix<T>& q);
};

}  // namespace treadle::cpu
