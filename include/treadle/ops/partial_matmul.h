#pragma once

#include "treadle/array.h"

TREADLE_PUBLIC_BEGIN
namespace treadle {

// Products of real floating matrices that skip the terms which they leave out.

/// `matmul`, with the square blocks of the result, of `a` and of `b` each scaled by an entry of its
/// mask. A block whose entry is false or zero counts as zeros, whatever it holds. `block_size` is
/// 32 or 64, and the masks broadcast.
Array block_masked_mm(const Array& a, const Array& b, Index block_size = 64,
                      const OptionalArray& mask_out = {}, const OptionalArray& mask_lhs = {},
                      const OptionalArray& mask_rhs = {}, Stream s = {});

/// `matmul(a[:, start:stop], b[start:stop])` for each (start, stop) along the last axis of
/// `segments`. A bound outside the shared axis throws std::out_of_range when evaluated.
Array segmented_mm(const Array& a, const Array& b, const Array& segments, Stream s = {});

}  // namespace treadle
TREADLE_PUBLIC_END
