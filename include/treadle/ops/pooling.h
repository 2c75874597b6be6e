#pragma once

// Pooling of a (batch, spatial..., channels) array over one to three spatial axes. `window` has a
// length for each of them. A last window that does not fit is dropped.

#include "treadle/array.h"

TREADLE_PUBLIC_BEGIN
namespace treadle {

/// Each list has a number for each spatial axis, or one for all.
struct PoolOptions {
  /// By default, the window.
  Shape stride = {};
  /// On both sides, unless `padding_after` is given.
  Shape padding = {0};
  Shape padding_after = {};
  /// The distance between the neighbours in a window.
  Shape dilation = {1};
  /// Of the values that tie for a maximum, the first in row-major order takes the whole gradient.
  /// Otherwise they share it equally.
  bool first_wins = false;
  /// Whether an average counts the padding, as zeros.
  bool counts_padding = true;
};

/// The largest value in each window, padding aside.
Array max_pool(const Array& x, const Shape& window, const PoolOptions& options = {}, Stream s = {});
/// The mean of each window. Integers give float32.
Array avg_pool(const Array& x, const Shape& window, const PoolOptions& options = {}, Stream s = {});

}  // namespace treadle
TREADLE_PUBLIC_END
