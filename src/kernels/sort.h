#pragma once

// Ordering along one row of lanes: ascending, NaN last, ties by position.

#include <cstdint>

#include "treadle/dtype.h"
#include "treadle/shape.h"

namespace treadle::kernels {

/// The bytes of scratch space that `sort_order` needs for each element.
inline constexpr Index sort_scratch = 32;

/// Writes the positions of `x` in sorted order. If `kth` is not negative, only position `kth` need
/// be right, with the smaller elements before it.
void sort_order(std::uint32_t* order, Dtype dtype, const void* x, Index count, Index kth,
                void* scratch);

/// For each of `values`, counts the elements of `sorted` below it, and its equals too if `right`.
void search_sorted(std::uint32_t* out, Dtype dtype, const void* sorted, Index length,
                   const void* values, Index count, bool right);

}  // namespace treadle::kernels
