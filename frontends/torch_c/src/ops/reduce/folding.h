#pragma once

#include "compute.h"
#include "ops/checks.h"

namespace treadle::torch {

/// The axes that a reduction over `dims` folds. An empty list stands for all, and a 0-d tensor has
/// none.
inline AxisSet folded_axes(const Shape& dims, int rank) {
  const Axes axes = wrap_dims(dims, rank);
  return axes.empty() || rank == 0 ? AxisSet() : AxisSet(axes);
}

/// All of `rank` axes but the one that is `kept`, if there is one.
inline Axes axes_except(std::optional<int> kept, int rank) {
  Axes axes;
  for (int axis = 0; axis < rank; ++axis) {
    if (axis != kept) axes.push_back(axis);
  }
  return axes;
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
