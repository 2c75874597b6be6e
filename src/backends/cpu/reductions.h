#pragma once

#include "backends/cpu/interpreter.h"
#include "ops/reduce/reduce.h"

namespace treadle::cpu {

/// An array seen as (outer, length, inner), to be folded or scanned along the middle.
struct Extent {
  Index outer;
  Index length;
  Index inner;
};

/// The input as an extent, with the order of its axes that gives that.
struct Folded {
  Extent extent;
  Axes order;  ///< Empty for the plain one.
};
Folded folded(const Reduce& op, const Call& call);

/// A longer row is folded block by block, and then the blocks' results are.
inline constexpr Index row_block = 8192;

/// A tree of fixed shape, so the result depends neither on the threads nor on the layout.
void fold(const Writer& out, const Source& in, Fn fn, Extent extent);

/// A kernel that sums products of floats as `fold` would, when given rows of `columns`.
struct ProductSum {
  decltype(kernels::FoldKernels::sum_rows) kernel = nullptr;  ///< Null if there is none.
  Index columns = 0;
};
ProductSum product_sum_for(const Extent& extent);

}  // namespace treadle::cpu
