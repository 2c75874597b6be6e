#pragma once

#include "kernels/kernels.h"

namespace treadle::kernels {

/// Two sets of points: the rows of `a`, which lie one after the other, and the columns of `b`.
template <class T>
struct Points {
  const T* a;
  const T* b;
  Index rows;
  Index columns;
  Index depth;
  Index stride;  ///< From row to row of `b`, and of the result.
};

/// Each writes the distance of every pair, from their differences.
template <class T>
struct DistanceKernels {
  using Distances = void (*)(T* out, const Points<T>& points);

  Distances manhattan;
  /// Right whenever `T` holds the distance, even if it does not hold the squares.
  Distances euclidean;
  Distances chebyshev;
};

/// Those of the instruction set chosen for this process.
const Precisions<DistanceKernels>& distance_kernels();

}  // namespace treadle::kernels
