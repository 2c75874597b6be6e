#pragma once

#include "kernels/kernels.h"

namespace treadle::kernels {

/// How many offsets past the last a kernel may touch, where its contract says "with slack".
inline constexpr Index offset_slack = 8;

/// Offsets that many rows share. The entries from `run_begin` to `run_end` lie side by side.
struct SharedOffsets {
  const Index* offsets;
  Index count;
  Index run_begin;
  Index run_end;
};

/// The offsets `origin + i * row_stride + j * column_stride`, in row-major order.
struct OffsetGrid {
  Index origin;
  Index rows;
  Index row_stride;
  Index columns;
  Index column_stride;
};

/// Loops that turn indices into offsets, and move elements by those. An index may count from the
/// end, and is an element of any integer dtype. Offsets are in elements.
struct SelectionKernels {
  /// Both bounds are included, and `least` is at most zero.
  bool (*are_between)(Dtype dtype, const void* indices, Index count, Index least, Index most);
  /// `out[i] = base[i] + indices[i] * stride`. `base` may be null, or equal `out`. False if an
  /// index is not within `length`.
  bool (*offsets)(Index* out, const Index* base, Dtype dtype, const void* indices, Index count,
                  Index length, Index stride);
  /// `out[i * columns + j] = origin + i * row_stride + j * column_stride`, with slack.
  void (*grid)(Index* out, Index origin, Index rows, Index row_stride, Index columns,
               Index column_stride);
  /// `out[i * columns + j] = a[i] + b[j]`, with slack in `out` and `b`.
  void (*outer_sum)(Index* out, const Index* a, Index rows, const Index* b, Index columns);

  /// Copies the `width` elements of `size` bytes at each offset of `in` to `out`, side by side.
  void (*gather)(void* out, const void* in, const Index* offsets, Index count, Index size,
                 Index width);
  /// `gather` from each of `rows` origins in `in`.
  void (*gather_rows)(void* out, const void* in, const Index* origins, Index rows,
                      SharedOffsets shared, Index size, Index width);
  /// `gather` of single elements at `base[i] + indices[i] * stride`, for indices that have been
  /// checked and are not negative.
  void (*pick)(void* out, const void* in, Index size, const OffsetGrid& base, Dtype dtype,
               const void* indices, Index stride);
  /// The reverse of `gather`, in order.
  void (*scatter)(void* out, const void* in, const Index* offsets, Index count, Index size,
                  Index width);
  /// `out[offsets[i]] = out[offsets[i]] fn x[i]` on lanes, in order, for add, multiply, maximum or
  /// minimum.
  void (*combine)(Fn fn, Dtype dtype, void* out, const void* x, const Index* offsets, Index count);

  // A sum is the `WideSum` of an inexact lane, and twice its size.
  void (*start_sums)(Dtype dtype, void* sums, const void* x, Index count);
  /// Adds `x[i]` to sum `origin + offsets[i]` in order, or to sum `i` if `offsets` is null.
  void (*add_to_sums)(Dtype dtype, void* sums, Index origin, const Index* offsets, const void* x,
                      Index count);
  void (*finish_sums)(Dtype dtype, void* x, const void* sums, Index count);

  Index (*count_true)(const std::uint8_t* mask, Index count);
  /// Lists `first + i` for each true `mask[i]`, with slack, and counts them.
  Index (*list_true)(Index* out, const std::uint8_t* mask, Index count, Index first);
};

/// The table of the active instruction set.
const SelectionKernels& selection_kernels();

}  // namespace treadle::kernels
