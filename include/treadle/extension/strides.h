#pragma once

// Arithmetic on valid shapes, strides and orders of axes.

#include <algorithm>
#include <iterator>

#include "treadle/shape.h"

namespace treadle {

inline Index element_count(const Shape& shape) {
  Index count = 1;
  for (const Index length : shape) count *= length;
  return count;
}

/// For elements that are `step` apart.
inline Strides row_major_strides(const Shape& shape, Index step = 1) {
  Strides strides(shape.size(), step);
  for (std::size_t axis = shape.size(); axis-- > 1;) {
    strides[axis - 1] = strides[axis] * std::max<Index>(shape[axis], 1);
  }
  return strides;
}

/// Whether the elements are `step` apart, with the last axis innermost. True if there are none.
inline bool is_row_major(const Shape& shape, const Strides& strides, Index step = 1) {
  for (std::size_t axis = shape.size(); axis-- > 0;) {
    if (shape[axis] != 1 && strides[axis] != step) return element_count(shape) == 0;
    step *= shape[axis];
  }
  return true;
}

inline Shape permuted(const Shape& shape, const Axes& order) {
  Shape result;
  for (const int axis : order) result.push_back(shape[axis]);
  return result;
}

inline Axes inverse_permutation(const Axes& order) {
  Axes inverse = order;
  for (int axis = 0; axis < std::ssize(order); ++axis) inverse[order[axis]] = axis;
  return inverse;
}

}  // namespace treadle
