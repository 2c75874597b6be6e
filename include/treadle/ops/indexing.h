#pragma once

#include <variant>

#include "treadle/array.h"

TREADLE_PUBLIC_BEGIN
namespace treadle {

// A negative index counts from the end. One out of bounds throws, unless TREADLE_INDICES=clamp.

/// How an update meets the value that it lands on. Updates to one place apply in row-major order.
enum class Update : std::uint8_t { assign, add, multiply, maximum, minimum };

/// Python's `start:stop:step` for every axis; bounds are clamped. Empty `steps` are all ones.
Array slice(const Array& a, const Shape& start, const Shape& stop, const Shape& steps = {},
            Stream s = {});
/// `a` with that slice replaced by `update`, broadcast. It costs only the bytes written if nothing
/// else holds `a` by the time it is evaluated.
Array slice_update(const Array& a, const Array& update, const Shape& start, const Shape& stop,
                   const Shape& steps = {}, Stream s = {});

/// The block of shape `sizes` that begins at `start` along `axes`, and at zero along the others.
Array slice_dynamic(const Array& a, const Array& start, const Axes& axes, const Shape& sizes,
                    Stream s = {});
/// `a` with `update` written to such a block.
Array slice_update_dynamic(const Array& a, const Array& update, const Array& start,
                           const Axes& axes, Stream s = {});

/// The entries at `indices` along `axis`; with no axis, of the flattened array.
Array take(const Array& a, const Array& indices, std::optional<int> axis = {}, Stream s = {});
/// For each position of `indices`, the element that it names along `axis`. Other axes broadcast.
Array take_along_axis(const Array& a, const Array& indices, std::optional<int> axis = -1,
                      Stream s = {});
/// `a` with `values` written where `take_along_axis` reads.
Array put_along_axis(const Array& a, const Array& indices, const Array& values,
                     std::optional<int> axis, Stream s = {});

/// `a` with `values` combined into it where `take_along_axis` reads.
Array update_along_axis(const Array& a, const Array& indices, const Array& values, int axis,
                        Update mode, Stream s = {});

/// `a` with the entries of `values`, in order, where `mask` is true. The mask has the leading axes
/// of `a`, and a single entry serves for all.
Array masked_scatter(const Array& a, const Array& mask, const Array& values, Stream s = {});
/// NumPy's `a[mask]`. It evaluates `mask`, on which the result's shape depends.
Array masked_select(const Array& a, const Array& mask, Stream s = {});
/// For each axis, the int64 positions of the elements that are not zero. It evaluates `a`.
Arrays nonzero(const Array& a, Stream s = {});

/// Diagonal `offset` of the two axes, as a new last axis.
Array diagonal(const Array& a, Index offset = 0, int axis1 = 0, int axis2 = 1, Stream s = {});
/// Diagonal `k` of a matrix, or the matrix that has a vector on diagonal `k`.
Array diag(const Array& a, Index k = 0, Stream s = {});

/// Python's `start:stop:step`.
struct Range {
  std::optional<Index> start = std::nullopt;
  std::optional<Index> stop = std::nullopt;
  Index step = 1;
};
struct Ellipsis {};
struct NewAxis {};
using Subscript = std::variant<Index, Range, Ellipsis, NewAxis, Array>;
using Subscripts = std::vector<Subscript>;

/// NumPy's `a[subscripts]`. A bool mask is evaluated, since the result's shape depends on it.
Array subscript(const Array& a, const Subscripts& subscripts, Stream s = {});
/// `a` after NumPy's `a[subscripts] = value`, or after `ufunc.at` for the other modes.
/// A lone bool mask assigns as `masked_scatter` does.
Array subscript_update(const Array& a, const Subscripts& subscripts, Operand value,
                       Update mode = Update::assign, Stream s = {});

}  // namespace treadle
TREADLE_PUBLIC_END
