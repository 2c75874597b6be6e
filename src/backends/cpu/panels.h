#pragma once

// Multiplying by a weight that has been packed whole, and kept.

#include "backends/cpu/backend.h"
#include "kernels/windows.h"
#include "runtime/packings.h"

namespace treadle::cpu {

enum class PackingKind : std::uint8_t { matmul, convolution, winograd, depthwise, small_groups };

/// `count` elements that `pack` makes from `weight`, if they are worth keeping. `form` is all else
/// that they depend on.
template <class T, class Pack>
Buffer kept_packing(const Node& weight, PackingKind kind, std::initializer_list<Index> form,
                    Index count, const Pack& pack) {
  constexpr Index fewest_kept = 256;
  if (count < fewest_kept || !weight.buffer) return {};
  PackingKey key{static_cast<Index>(kind), static_cast<Index>(weight.dtype),
                 weight.data - weight.buffer.data(), std::ssize(weight.shape)};
  key.append(weight.shape.begin(), weight.shape.end());
  key.append(weight.strides.begin(), weight.strides.end());
  key.append(form.begin(), form.end());
  return packing_of(weight.buffer, key, count * sizeof(T),
                    [&pack](char* memory) { pack(reinterpret_cast<T*>(memory)); });
}

template <class T>
const kernels::PatchKernels<T>& patch_kernels() {
  return kernels::active_window_kernels().patches->of<T>();
}

/// Some columns of a packed weight. Each panel is `width` columns by the whole `depth`.
template <class T>
struct PanelColumns {
  const T* data;  ///< Of the first of them.
  Index columns;
  Index width;
  Index depth;
  /// How far on the columns are that this thread is likely to need next. Zero if none are.
  Index next_columns = 0;

  /// The matmul of `count` rows, from `row` on among a block's `rows`, with `terms` of the depth
  /// from `term` on. It prefetches their share of the terms that follow.
  kernels::PanelProduct<T> product(T* c, Index c_stride, const T* a, Index a_stride, Index row,
                                   Index count, Index rows, Index term, Index terms) const {
    const bool is_last = term + terms == depth;
    const Index next = is_last ? next_columns * depth - term * width : terms * width;
    const Index length =
        (is_last ? next_columns == 0 ? 0 : terms : std::min(terms, depth - term - terms)) * width;
    return {.c = c,
            .c_stride = c_stride,
            .a = a,
            .a_row_stride = a_stride,
            .a_depth_stride = 1,
            .b = data + term * width,
            .b_stride = width,
            .panel_stride = depth * width,
            .rows = count,
            .columns = columns,
            .depth = terms,
            .accumulate = term > 0,
            .ahead = next + length * row / rows,
            .ahead_length = ceil_div(length * count, rows)};
  }
};

/// A multiple of the height of every register tile.
inline constexpr Index row_step = 12;
/// So few rows leave a register tile waiting for its own sums, and are better taken with others.
inline constexpr Index few_rows = 2;
/// How many of the `left` rows to multiply next, if `usual` is best.
inline Index next_rows(Index left, Index usual) { return left <= usual + few_rows ? left : usual; }

/// How wide a block of panels may be, so that it and the next stay in the second-level cache.
Index cached_columns();

/// Equal pieces of a length, whose ends are multiples of a step.
struct Cut {
  Index length;
  Index step;
  Index pieces = 1;

  Index most_pieces() const { return ceil_div(length, step); }
  Index start(Index piece) const { return std::min(length, most_pieces() * piece / pieces * step); }
  Index size(Index piece) const { return start(piece + 1) - start(piece); }
  Index usual_size() const { return length / pieces; }
  /// Into as few as leave none longer than about `most`.
  void limit_to(Index most) { pieces = std::min(most_pieces(), ceil_div(length, most)); }
};

/// Cuts a result further, until there are `wanted` blocks and the threads get equally many. Rows
/// are cut while a block has more than `least_aspect` times as many of them as it has columns.
void cut_for_threads(Cut& rows, Cut& columns, Index wanted, double least_aspect);

}  // namespace treadle::cpu
