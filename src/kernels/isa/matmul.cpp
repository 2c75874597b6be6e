#include "kernels/isa/panels.h"

namespace treadle::kernels::TREADLE_ISA {
namespace {

// Lays `b` out as panels of `depth` rows by `tile_columns`.
template <class T>
void pack_panels(T* panels, const Lines& b, const Block& block, Index k, Index depth, T* buffer) {
  constexpr Index width = tile_columns<T>;
  if (!b.along_depth) {
    for (Index i = 0; i < depth; ++i) {
      prefetch_lines(b, k + i + 8, 1, block.column, block.columns);
      const T* line = view_lines(buffer, b, k + i, 1, block.column, block.columns).data;
      for_each_vector<T>(block.columns, [&](Index j, auto step) TREADLE_INLINED {
        store(panels + (j / width * depth + i) * width + j % width, step.load(line + j));
      });
    }
    return;
  }
  for (Index j = 0; j < block.columns; j += lanes<T>) {
    const Index height = min<Index>(lanes<T>, block.columns - j);
    prefetch_lines(b, block.column + j + height, min<Index>(lanes<T>, block.columns - j - height),
                   k, depth);
    const Rows<T> lines = view_lines(buffer, b, block.column + j, height, k, depth);
    T* to = panels + j / width * depth * width + j % width;
    for (Index i = 0; height < lanes<T> && i < depth; ++i) store(to + i * width, Vec<T>{});
    transpose_values(to, width, lines.data, lines.stride, height, depth);
  }
}

template <class T>
void pack(T* panels, const Lines& b, const Block& block, T* scratch) {
  constexpr Index width = tile_columns<T>;
  for (Index j = 0; j < block.columns; j += width) {
    const Block panel{0, 0, block.column + j, min(width, block.columns - j), block.depth};
    for (Index k = 0; k < block.depth; k += depth_block) {
      pack_panels(panels + j * block.depth + k * width, b, panel, k,
                  min(depth_block, block.depth - k), scratch);
    }
  }
}

template <class T>
void packed(T* out, Index stride, const Lines& a, const Lines& b, const Block& block, T* scratch) {
  T* panels = scratch;
  T* buffer = scratch + depth_block * packed_columns;
  for (Index k = 0; k < block.depth; k += depth_block) {
    const Index depth = min(depth_block, block.depth - k);
    pack_panels(panels, b, block, k, depth, buffer);
    const Index step = a.along_depth ? tile_rows : gathered_rows;
    for (Index row = 0; row < block.rows; row += step) {
      const Index height = min(step, block.rows - row);
      Product<T> product{out + row * stride, stride, buffer, 1, step, panels,
                         tile_columns<T>,    depth,  k > 0};
      if (a.along_depth) {
        const Rows<T> lines = view_lines<true>(buffer, a, block.row + row, height, k, depth);
        product.a = lines.data;
        product.a_row_stride = lines.stride;
        product.a_depth_stride = 1;
        multiply_and_prefetch(product, height, block.columns, a, block.row + row + height, k,
                              depth);
      } else {
        for (Index i = 0; i < depth; ++i) {
          prefetch_lines(a, k + i + 16, 1, block.row + row, height);
          read_dense(buffer + i * step, a, k + i, block.row + row, height);
        }
        multiply(product, height, block.columns, depth * tile_columns<T>);
      }
    }
  }
}

constexpr int dot_lines = 4;
constexpr int dot_rows = vector_registers == 32 ? 4 : 2;
constexpr Index dot_depth = 4096;

// Dot products of `Rows` rows of `a` with up to `dot_lines` lines of `b`. The first rows to meet
// those ask for the lines that follow.
template <int Rows, bool IsFirst, class T, class S>
void dot_tile(T* out, Index stride, const T* a, Index a_stride, const S* b, Index b_stride,
              Index count, Index depth, bool accumulate) {
  const S* lines[dot_lines];
  unroll<dot_lines>([&](auto j)
                        TREADLE_INLINED { lines[j] = b + min<Index>(j, count - 1) * b_stride; });
  const Index ahead = (depth <= 64 ? 8 : depth <= 256 ? 2 : 1) * dot_lines * b_stride;
  Vec<T> sums[Rows][dot_lines] = {};
  for_each_vector<T>(depth, [&](Index k, auto step) TREADLE_INLINED {
    // The lines take turns, so that each cache line is asked for once.
    constexpr int asked = IsFirst ? max<int>(1, dot_lines * lanes<T> * sizeof(S) / 64) : 0;
    unroll<asked>([&](auto j) TREADLE_INLINED {
      const std::size_t turn = static_cast<std::size_t>(k) / lanes<T> * asked % dot_lines + j;
      __builtin_prefetch(b + ahead + k + turn * b_stride);
    });
    Vec<T> values[dot_lines];
    unroll<dot_lines>([&](auto j)
                          TREADLE_INLINED { values[j] = in_register(step.load(lines[j] + k)); });
    unroll<Rows>([&](auto r) TREADLE_INLINED {
      const Vec<T> x = step.load(a + r * a_stride + k);
      unroll<dot_lines>([&](auto j)
                            TREADLE_INLINED { sums[r][j] = fma(x, values[j], sums[r][j]); });
    });
  });
  T totals[Rows][dot_lines];
  if constexpr (Rows == 3) {
    unroll<Rows>([&](auto r) TREADLE_INLINED { sum_each<dot_lines>(sums[r], totals[r]); });
  } else {
    sum_each<Rows * dot_lines>(&sums[0][0], &totals[0][0]);
  }
  unroll<Rows>([&](auto r) TREADLE_INLINED {
    T* to = out + r * stride;
    if (count == dot_lines && !accumulate) {
      __builtin_memcpy(to, totals[r], sizeof totals[r]);
    } else {
      for (Index j = 0; j < count; ++j) to[j] = totals[r][j] + (accumulate ? to[j] : 0);
    }
  });
}

template <class T>
void streamed_along_depth(T* out, Index stride, const T* a, const Lines& b, const Block& block,
                          T* scratch) {
  for (Index j = 0; j < block.columns; j += dot_lines) {
    const Index count = min<Index>(dot_lines, block.columns - j);
    for (Index k = 0; k < block.depth; k += dot_depth) {
      const Index depth = min(dot_depth, block.depth - k);
      const auto multiply_rows = [&](const auto* lines, Index line_stride) TREADLE_INLINED {
        for (Index row = 0; row < block.rows; row += dot_rows) {
          with_constant<dot_rows>(
              min<Index>(dot_rows, block.rows - row), [&]<class Count>(Count) TREADLE_INLINED {
                using S = std::remove_cvref_t<decltype(*lines)>;
                (row == 0
                     ? dot_tile<Count::value, true, T, S>
                     : dot_tile<Count::value, false, T, S>)(out + row * stride + j, stride,
                                                            a + (block.row + row) * block.depth + k,
                                                            block.depth, lines, line_stride, count,
                                                            depth, k > 0);
              });
        }
      };
      if (b.bits != 0) {
        const Rows<T> lines = view_lines(scratch, b, block.column + j, count, k, depth);
        multiply_rows(lines.data, lines.stride);
        continue;
      }
      visit_storage<T>(b.dtype, [&]<class S>(S) TREADLE_INLINED {
        multiply_rows(static_cast<const S*>(b.data) + (block.column + j) * b.stride + k, b.stride);
      });
    }
  }
}

// `tile_columns` of `Rows` rows, from short lines of `b` that are read in place, such as
// attention's values.
template <int Rows, class T, class S>
void weigh_lines(T* out, Index stride, const T* a, Index depth, const S* b, Index b_stride) {
  constexpr Index summed_apart = 64;
  for (Index first = 0; first < depth; first += summed_apart) {
    Vec<T> sums[Rows][tile_vectors] = {};
    for (Index k = first; k < min(depth, first + summed_apart); ++k, b += b_stride) {
      unroll<tile_vectors>([&](auto v) TREADLE_INLINED {
        if constexpr (v * lanes<T> * sizeof(S) % 64 == 0)
          __builtin_prefetch(b + 32 * b_stride + v * lanes<T>);
        const Vec<T> line = load(b + v * lanes<T>);
        unroll<Rows>([&](auto r) TREADLE_INLINED {
          sums[r][v] = fma(splat(a[r * depth + k]), line, sums[r][v]);
        });
      });
    }
    unroll<Rows * tile_vectors>([&](auto i) TREADLE_INLINED {
      T* to = out + i / tile_vectors * stride + i % tile_vectors * lanes<T>;
      store(to, sums[i / tile_vectors][i % tile_vectors] + (first > 0 ? load(to) : Vec<T>{}));
    });
  }
}

// Returns how many of the block's columns it has covered.
template <class T>
Index streamed_short_lines(T* out, Index stride, const T* a, const Lines& b, const Block& block) {
  constexpr int most_rows = 4;
  const Index columns = block.columns / tile_columns<T> * tile_columns<T>;
  visit_storage<T>(b.dtype, [&]<class S>(S) {
    for (Index j = 0; j < columns; j += tile_columns<T>) {
      for (Index row = 0; row < block.rows; row += most_rows) {
        with_constant<most_rows>(
            min<Index>(most_rows, block.rows - row), [&]<class Rows>(Rows) TREADLE_INLINED {
              weigh_lines<Rows::value>(out + row * stride + j, stride,
                                       a + (block.row + row) * block.depth, block.depth,
                                       static_cast<const S*>(b.data) + block.column + j, b.stride);
            });
      }
    }
  });
  return columns;
}

// Adds a few lines of `b` at a time to the whole width of the block, so that memory is read in
// order.
template <class T>
void streamed_across_depth(T* out, Index stride, const T* a, const Lines& b, const Block& block,
                           T* scratch) {
  constexpr Index few = 16;
  for (Index k = 0; k < block.depth; k += few) {
    const Index depth = min(few, block.depth - k);
    for (Index j = 0; j < block.columns; j += packed_columns) {
      const Index width = min(packed_columns, block.columns - j);
      Rows<T> lines{scratch, padded(width, lanes<T>)};
      if (is_stored_as<T>(b) && width == lines.stride) {
        lines = view_lines(scratch, b, k, depth, block.column + j, width);
      } else {
        for (Index i = 0; i < depth; ++i) {
          read_line(scratch + i * lines.stride, b, k + i, block.column + j, width);
          zero_padding(scratch + i * lines.stride, width);
        }
      }
      multiply(Product<T>{out + j, stride, a + block.row * block.depth + k, block.depth, 1,
                          lines.data, lines.stride, depth, k > 0},
               block.rows, width);
    }
  }
}

template <class T>
void streamed(T* out, Index stride, const T* a, const Lines& b, const Block& block, T* scratch) {
  if (b.along_depth) return streamed_along_depth(out, stride, a, b, block, scratch);
  const bool is_short = b.bits == 0 && b.stride >= 0 && b.stride <= 256;
  const Index done = is_short ? streamed_short_lines(out, stride, a, b, block) : 0;
  if (done == block.columns) return;
  streamed_across_depth(
      out + done, stride, a, b,
      {block.row, block.rows, block.column + done, block.columns - done, block.depth}, scratch);
}

template <class T>
constexpr MatmulKernels<T> table = {packed<T>, pack<T>, streamed<T>, read_line<T>};

}  // namespace

const Precisions<MatmulKernels> matmul = {table<float>, table<double>};

}  // namespace treadle::kernels::TREADLE_ISA
