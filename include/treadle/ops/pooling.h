#pragma once

// Pooling of a (batch, spatial..., channels) array over one to three spatial axes. `window` has a
// length for each of them. `stride` and `padding` have one for each, or one for all; an empty
// `stride` stands for `window`. A last window that does not fit is dropped.

#include "treadle/array.h"

TREADLE_PUBLIC_BEGIN
namespace treadle {

/// The largest value in each window, padding aside. Values that tie share the gradient equally.
Array max_pool(const Array& x, const Shape& window, const Shape& stride = {},
               const Shape& padding = {0}, Stream s = {});
/// The mean of each window, in which padding counts as zeros. Integers give float32.
Array avg_pool(const Array& x, const Shape& window, const Shape& stride = {},
               const Shape& padding = {0}, Stream s = {});

}  // namespace treadle
TREADLE_PUBLIC_END
