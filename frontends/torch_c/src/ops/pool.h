#pragma once

#include "ops/images.h"
#include "treadle/nn/pooling.h"

namespace treadle::torch {

/// The arguments of a pooling op with fixed windows. An empty stride stands for the size.
struct Pooling {
  int rank;
  Shape size;
  Shape stride;
  Shape padding;
  bool ceil_mode;
  Shape dilation = {1};

  /// Checks them against `input`. The windows that `ceil_mode` adds get padding at the far end.
  nn::PoolWindow window_on(const Tensor& input) const;
  Shape result_sizes(const Tensor& input) const;
};

}  // namespace treadle::torch
