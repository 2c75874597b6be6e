#pragma once

// Tensors are (batch, channels, spatial...) and the engine's images are channels-last. Both of
// these are views, so what one layer leaves in memory is what the next one wants.

#include "ops/reduce/folding.h"

namespace treadle::torch {

inline Array channels_last(const Array& x) { return moveaxis(x, 1, -1); }
inline Array channels_first(const Array& x) { return moveaxis(x, -1, 1); }

/// `channels_last` of a tensor with `rank` spatial dimensions, whose batch may be absent.
inline Array as_images(const Array& x, int rank) {
  return channels_last(x.ndim() == rank + 1 ? expand_dims(x, 0) : x);
}
/// The reverse, with a batch if `like` has one.
inline Array from_images(const Array& images, const Tensor& like) {
  const Array y = channels_first(images);
  return like.dim() < y.ndim() ? squeeze(y, 0) : y;
}

/// Throws unless it is ([batch,] channels, spatial...), and only the batch may be empty.
void require_images(const Tensor& tensor, int rank);
/// A number of at least `least` for each of `rank` dimensions, from as many or from one for all.
Shape per_dimension(const char* name, const Shape& numbers, int rank, Index least);
/// `sizes` with `lengths` in place of its last ones.
Shape with_lengths(Shape sizes, const Shape& lengths);
/// The last `rank` of `sizes`.
inline Shape lengths_in(const Shape& sizes, int rank) { return {sizes.end() - rank, sizes.end()}; }

/// The body of the `_backward` op of a linear `function` of an input with these sizes.
Tensor adjoint(const Tensor& gradient, const Shape& input_sizes,
               FunctionRef<Array(const Array&)> function);

/// Has a weight kept channels-last in memory, so that it is not rearranged at every use.
inline void keep_channels_last(const Tensor& weight) {
  if (weight.dim() < 3 || !weight.storage().is_whole(weight.geometry(), weight.dtype())) return;
  Axes order{0};
  for (int dim = 2; dim < weight.dim(); ++dim) order.push_back(dim);
  order.push_back(1);
  weight.storage().arrange(order);
}

}  // namespace treadle::torch
