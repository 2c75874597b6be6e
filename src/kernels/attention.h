#pragma once

#include "kernels/kernels.h"

namespace treadle::kernels {

/// Rows of features for each position and head.
struct HeadRows {
  void* data = nullptr;
  Index head_stride = 0;
  Index position_stride = 0;
};

/// A mask's summary has a byte for each cell of so many queries and keys.
inline constexpr Index cell_queries = 16;
inline constexpr Index cell_keys = 64;

/// One key head with the `heads` query heads that share it. Row `r` is head `r % heads` at position
/// `r / heads`. All arrays have the dtype of `k`, though the mask may be bool.
struct AttentionGroup {
  HeadRows q;
  HeadRows out;  ///< Or, for the gradient, its cotangent.
  Lines k;
  Lines v;
  HeadRows mask;     ///< Its features are the keys.
  HeadRows summary;  ///< Of the mask, with a position for each `cell_queries`.
  Dtype mask_dtype = Dtype::bool_;
  const void* sinks = nullptr;
  Index heads = 1;
  Index queries = 0;
  Index keys = 0;
  Index key_width = 0;
  Index value_width = 0;
  double scale = 1;
  /// A query sees the keys up to this far before and after its own position.
  Index behind = 0;
  Index ahead = 0;

  __attribute__((always_inline)) Index offset(const HeadRows& rows, Index row) const {
    return row % heads * rows.head_stride + row / heads * rows.position_stride;
  }
};

struct KeyRange {
  Index first;
  Index end;
};

/// The rows of a tile. Each kernel takes so many from `row` on, or as many as are left.
inline constexpr Index attention_rows = 64;
/// Up to this many rows, as in decoding, it is faster to stream the keys than to fill a tile.
inline constexpr Index streamed_attention_rows = 40;
inline constexpr Index longest_chunk = 512;

/// The elements of scratch space that attention needs.
static constexpr Index attention_scratch(Index key_width, Index value_width) {
  const Index tiled = 384 * (key_width + value_width + 128);
  const Index streamed =
      product_scratch + streamed_attention_rows * (key_width + longest_chunk + 1);
  return tiled > streamed ? tiled : streamed;
}
/// The elements of a part: what some rows have gathered from one chunk of the keys. Parts do not
/// share cache lines.
static constexpr Index attention_part(Index rows, Index value_width) {
  return (rows * (value_width + 2) + 15) / 16 * 16;
}

template <class T>
struct AttentionKernels {
  /// Writes one row of cells, for the first `queries` lines of `mask`.
  void (*summarize)(std::uint8_t* cells, const Lines& mask, Index queries, Index keys);
  void (*attend)(const AttentionGroup& group, Index row, T* scratch);
  /// Attends to a chunk of at most `longest_chunk` keys.
  void (*attend_chunk)(T* part, const AttentionGroup& group, Index row, KeyRange chunk, T* scratch);
  /// Writes the result from `count` parts that lie `stride` apart. Chunks that no row sees change
  /// no bit of it.
  void (*merge)(const AttentionGroup& group, Index row, const T* parts, Index stride, Index count,
                T* scratch);
  /// Writes the gradient for `q`, and adds those for `k` and `v` to row-major sums.
  void (*attend_gradient)(const AttentionGroup& group, Index row, const HeadRows& q_gradient,
                          T* k_gradient, T* v_gradient, T* scratch);
};

/// The table of the active instruction set.
const Precisions<AttentionKernels>& attention_kernels();

}  // namespace treadle::kernels
