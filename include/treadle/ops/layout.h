#pragma once

#include <string_view>
#include <utility>

#include "treadle/array.h"

TREADLE_PUBLIC_BEGIN
namespace treadle {

// Views: these share the input's memory wherever strides can express the result.

/// One length may be -1, to be inferred.
Array reshape(const Array& a, Shape shape, Stream s = {});
/// Merges the axes from `start_axis` to `end_axis`, both included.
Array flatten(const Array& a, int start_axis = 0, int end_axis = -1, Stream s = {});
/// Splits one axis into `shape`, of which one length may be -1.
Array unflatten(const Array& a, int axis, const Shape& shape, Stream s = {});
/// Removes axes of length one; by default all of them.
Array squeeze(const Array& a, const AxisSet& axes = {}, Stream s = {});
/// Inserts axes of length one, at the given positions of the result.
Array expand_dims(const Array& a, const AxisSet& axes, Stream s = {});
/// `a` with axes of length one added, as in NumPy, until it has that many.
Array atleast_1d(const Array& a, Stream s = {});
Array atleast_2d(const Array& a, Stream s = {});
Array atleast_3d(const Array& a, Stream s = {});
/// Permutes the axes; by default reverses them.
Array transpose(const Array& a, const AxisSet& axes = {}, Stream s = {});
Array swapaxes(const Array& a, int axis1, int axis2, Stream s = {});
Array moveaxis(const Array& a, int source, int destination, Stream s = {});
Array broadcast_to(const Array& a, const Shape& shape, Stream s = {});
Arrays broadcast_arrays(const Arrays& arrays, Stream s = {});
/// Reverses the order along `axes`.
Array flip(const Array& a, const AxisSet& axes = {}, Stream s = {});
/// Reads the row-major elements of `a` through other strides, which must stay inside them.
Array as_strided(const Array& a, const Shape& shape, const Strides& strides, Index offset = 0,
                 Stream s = {});
/// Reinterprets the bytes as `dtype`; the last axis grows or shrinks to fit.
Array view(const Array& a, Dtype dtype, Stream s = {});
/// `a` in row-major memory, copied only if it is not so already.
Array contiguous(const Array& a, bool allow_col_major = false, Stream s = {});

/// `a`, but constant to every derivative.
Array stop_gradient(const Array& a, Stream s = {});
/// `inputs`, but computed only after `dependencies`.
Arrays depends(const Arrays& inputs, const Arrays& dependencies);

// Joining and splitting.

Array concatenate(const Arrays& arrays, int axis = 0, Stream s = {});
/// Joins arrays of one shape along a new axis.
Array stack(const Arrays& arrays, int axis = 0, Stream s = {});
/// The entries along `axis`.
Arrays unstack(const Array& a, int axis = 0, Stream s = {});
/// Cuts `a` into `sections` equal parts.
Arrays split(const Array& a, Index sections, int axis = 0, Stream s = {});
/// Cuts `a` before each of `indices`.
Arrays split_at(const Array& a, const std::vector<Index>& indices, int axis = 0, Stream s = {});
/// Repeats each element; with no axis, of the flattened array.
Array repeat(const Array& a, Index repeats, std::optional<int> axis = {}, Stream s = {});
/// Repeats the whole array `reps[i]` times along each of its last axes.
Array tile(const Array& a, const Shape& reps, Stream s = {});
/// Rotates by one shift for each axis, or one for all; with no axes, the flattened array.
Array roll(const Array& a, const Shape& shifts, const AxisSet& axes = {}, Stream s = {});
/// Adds (before, after) elements to each axis; a single pair serves all axes. The modes are
/// "constant", "edge", "reflect" and "symmetric", as in NumPy.
Array pad(const Array& a, const std::vector<std::pair<Index, Index>>& widths,
          std::string_view mode = "constant", Operand value = 0, Stream s = {});

}  // namespace treadle
TREADLE_PUBLIC_END
