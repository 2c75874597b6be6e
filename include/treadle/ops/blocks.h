#pragma once

// The low-level ops of MLX's C and C++ interfaces that its Python package does not show.

#include "treadle/ops/indexing.h"

TREADLE_PUBLIC_BEGIN
namespace treadle {

/// The blocks of shape `sizes` that begin at `indices` along `axes`, and at zero along the others.
/// The indices broadcast, and the result has their shape followed by `sizes`. A block that leaves
/// `a` throws std::out_of_range when it is evaluated.
Array gather_blocks(const Array& a, const Arrays& indices, const Axes& axes, const Shape& sizes,
                    Stream s = {});
/// `a` with `updates` combined into it where `gather_blocks` reads. The last `a.ndim()` axes of
/// `updates` give the blocks' shape.
Array scatter_blocks(const Array& a, const Arrays& indices, const Array& updates, const Axes& axes,
                     Update mode = Update::assign, Stream s = {});
/// `a` with `values` combined into it where `take_along_axis` reads.
Array update_along_axis(const Array& a, const Array& indices, const Array& values, int axis,
                        Update mode, Stream s = {});

/// The product of the lengths of `axes`, or with `inverted` of the others, as a 0-d array. It stays
/// right in a function that is compiled as shapeless.
Array number_of_elements(const Array& a, const Axes& axes, bool inverted, Dtype dtype);

namespace random {

/// The bytes of `bits`, as elements of an unsigned dtype of at most 32 bits.
Array bits_as(const Shape& shape, Dtype dtype, const OptionalArray& key = {}, Stream s = {});

}  // namespace random
}  // namespace treadle
TREADLE_PUBLIC_END
