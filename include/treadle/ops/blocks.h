#pragma once

// Gathers and scatters of whole blocks.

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

}  // namespace treadle
TREADLE_PUBLIC_END
