#pragma once

// How the packed matmuls go through the caches.

#include "kernels/isa/lines.h"
#include "kernels/isa/tile.h"

namespace treadle::kernels::TREADLE_ISA {
namespace {

// A packed block of `b`, `depth_block` by `packed_columns`, stays in L2 while six rows of `a` at a
// time pass over it from L1.
constexpr Index gathered_rows = 8 * tile_rows;
static_assert(depth_block * (packed_columns + gathered_rows) <= product_scratch);

/// One tile of rows against packed panels. Between the panels, it asks for `count` values from
/// `start` of the lines of `a` that come next.
template <class Op = MultiplyAdd, class T>
void multiply_and_prefetch(Product<T> p, Index rows, Index columns, const Lines& a, Index next_line,
                           Index start, Index count) {
  const Index panels = padded(columns, tile_columns<T>) / tile_columns<T>;
  const Index share = padded(tile_rows, panels) / panels;
  for (Index i = 0; i < panels; ++i, p.b += p.depth * tile_columns<T>, p.c += tile_columns<T>) {
    prefetch_lines(a, next_line + i * share, min(share, tile_rows - i * share), start, count);
    multiply<Op>(p, rows, min(tile_columns<T>, columns - i * tile_columns<T>));
  }
}

}  // namespace
}  // namespace treadle::kernels::TREADLE_ISA
