#pragma once

#include "compute.h"

namespace treadle::torch {

/// The axes that a reduction over `dims` folds. An empty list stands for all, and a 0-d tensor has
/// none.
inline AxisSet folded_axes(const Shape& dims, int rank) {
  const Axes axes = wrap_dims(dims, rank);
  return axes.empty() || rank == 0 ? AxisSet() : AxisSet(axes);
}

}  // namespace treadle::torch
