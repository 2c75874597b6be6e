#pragma once

#include "compute.h"
#include "treadle/nn/losses.h"

namespace treadle::torch {

using nn::losses::Reduction;

inline Reduction reduction_of(Index code) {
  require(code >= 0 && code <= 2, "the reduction must be 0 (none), 1 (mean) or 2 (sum), got {}",
          code);
  return code == 0 ? Reduction::none : code == 1 ? Reduction::mean : Reduction::sum;
}

inline Array reduced(const Array& losses, Index reduction) {
  return nn::losses::reduce(losses, reduction_of(reduction));
}

}  // namespace treadle::torch
