#pragma once

// Reads and writes at positions that a tensor holds. They are checked before anything is computed.

#include "compute.h"
#include "ops/checks.h"

namespace treadle::torch {

/// Whether `sizes` broadcasts to `target`.
bool expands_to(const Shape& sizes, const Shape& target);
/// The int64 numbers below `length`, along one axis of `rank`.
Array steps_along(Index length, int axis = 0, int rank = 1);
Array sliced_along(const Array& x, int axis, const Range& range);

void require_int64(const Array& index);

/// `index`, which must be int64 and in [0, `length`), or in [-`length`, `length`) if it `wraps`.
Array checked_positions(const Array& index, Index length, bool wraps = false);

/// What NumPy's subscript picks when it has an index array for each of `axes`, which ascend, and
/// keeps the other axes whole.
struct Places {
  Axes axes;
  Arrays positions;

  Array read(const Array& x) const;
  /// As in PyTorch, a value that a later one replaces still has the gradient of its place.
  Array write(const Array& x, const Array& values, Update mode) const;
};

/// Where `index` points along one axis of `x`. Both have an axis.
Places places_along(const Array& x, int along, const Array& index);

/// PyTorch's `gather` and `scatter`. The index may be smaller than `x` and `source`, and nothing
/// broadcasts but a 0-d `source` that `is_number`.
Array gathered(const Array& x, int axis, const Array& index);
Array scattered(const Array& x, int axis, const Array& index, const Array& source, Update mode,
                bool is_number = false);

}  // namespace treadle::torch
