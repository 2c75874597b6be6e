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

  /// The sizes of what it picks from an array of `sizes`.
  Shape picked_sizes(const Shape& sizes) const;
  /// Where in its storage each picked element of `window` lies. It broadcasts to the picked sizes.
  Array offsets_in(const Geometry& window) const;
  Array read(const Array& x) const;
  /// As in PyTorch, a value that a later one replaces still has the gradient of its place.
  Array write(const Array& x, const Array& values, Update mode) const;
};

/// Values for some places of an array, which is taken to have `sizes`. There may be no places.
struct IndexedWrite {
  Shape sizes;
  Places places;
  Array values;
  Update mode;

  Array applied_to(const Array& x) const;
};

/// `self` after the write that `describe` makes of its array and that of `source`. Storing that
/// result in `self` costs only the elements written.
Tensor written(const Tensor& self, const Tensor& source,
               FunctionRef<IndexedWrite(const Array& x, const Array& source)> describe);

/// Where `index` points along one axis of `x`. Both have an axis.
Places places_along(const Array& x, int along, const Array& index);

/// PyTorch's `gather` and `scatter`. The index may be smaller than `x` and `source`, and nothing
/// broadcasts but a 0-d `source` that `is_number`.
Array gathered(const Array& x, int axis, const Array& index);
IndexedWrite scattering(const Array& x, int axis, const Array& index, const Array& source,
                        Update mode, bool is_number = false);
Array scattered(const Array& x, int axis, const Array& index, const Array& source, Update mode);

}  // namespace treadle::torch
