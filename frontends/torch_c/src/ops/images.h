#pragma once

// Tensors are (batch, channels, spatial...) and the engine's images are channels-last. Both of
// these are views, so what one layer leaves in memory is what the next one wants.

#include "compute.h"

namespace treadle::torch {

inline Array channels_last(const Array& x) { return moveaxis(x, 1, -1); }
inline Array channels_first(const Array& x) { return moveaxis(x, -1, 1); }

/// Has a weight kept channels-last in memory, so that it is not rearranged at every use.
inline void keep_channels_last(const Tensor& weight) {
  if (weight.dim() < 3 || !weight.storage().is_whole(weight.geometry(), weight.dtype())) return;
  Axes order{0};
  for (int dim = 2; dim < weight.dim(); ++dim) order.push_back(dim);
  order.push_back(1);
  weight.storage().arrange(order);
}

}  // namespace treadle::torch
