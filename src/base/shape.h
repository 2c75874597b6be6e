#pragma once

// Arithmetic on shapes, strides and axes. `op` is the name that an error shows.

#include "treadle/extension/strides.h"

namespace treadle {

constexpr Index ceil_div(Index a, Index b) { return (a + b - 1) / b; }
constexpr Index round_up(Index a, Index multiple) { return ceil_div(a, multiple) * multiple; }

/// `element_count`, but throws for a negative length, too many axes or a size that overflows.
Index checked_count(const char* op, const Shape& shape);

/// Entries `first` up to `last` of a shape or strides; a negative bound counts from the end.
Shape part(const Shape& shape, int first, int last = max_rank);
Shape join(const Shape& front, const Shape& back);

/// Whether no two positions share an element.
bool is_overlap_free(const Shape& shape, const Strides& strides);

/// The least and the greatest offset of an element. There must be one.
struct Reach {
  Index lowest = 0;
  Index highest = 0;
  Index length() const { return highest - lowest + 1; }
};
Reach reach_of(const Shape& shape, const Strides& strides);

Shape broadcast_shapes(const char* op, const Shape& a, const Shape& b);
bool broadcasts_to(const Shape& from, const Shape& to);
/// The strides that read an array as if it had been broadcast to `target`.
Strides broadcast_strides(const Shape& shape, const Strides& strides, const Shape& target);

int normalize_axis(const char* op, int axis, int ndim);
/// Non-negative and distinct, in the order given; every axis if none are listed.
Axes normalize_axes(const char* op, const AxisSet& axes, int ndim);
bool contains(const Axes& axes, int axis);
/// The axes below `ndim` that are not among `axes`.
Axes other_axes(const Axes& axes, int ndim);

/// A row-major walk over strided memory, with neighbouring axes merged wherever their strides
/// allow. It always has at least one axis.
struct Layout {
  Shape shape;
  Strides strides;

  Layout(const Shape& full_shape, const Strides& full_strides);
  bool is_contiguous() const { return shape.size() == 1 && (strides[0] == 1 || shape[0] <= 1); }
  bool is_constant() const { return shape.size() == 1 && (strides[0] == 0 || shape[0] <= 1); }

  /// Where the element at row-major `position` lies.
  Index offset(Index position) const {
    Index total = 0;
    for (std::size_t axis = shape.size() - 1; axis > 0; --axis) {
      total += position % shape[axis] * strides[axis];
      position /= shape[axis];
    }
    return total + position * strides[0];
  }

  /// Calls `f(offset, done, length)` for each run along the last axis among `count` elements from
  /// `start`; `done` counts the elements before the run.
  template <class F>
  void for_each_run(Index start, Index count, F f) const {
    const Index row = shape.back();
    for (Index done = 0; done < count;) {
      const Index left = done == 0 && start > 0 ? row - start % row : row;
      const Index length = left < count - done ? left : count - done;
      f(offset(start + done), done, length);
      done += length;
    }
  }
};

}  // namespace treadle
