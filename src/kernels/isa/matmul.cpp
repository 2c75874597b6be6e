#include "kernels/isa/e4m3_gemv.h"
#include "kernels/isa/panels.h"
#include "kernels/isa/streamed_across.h"
#include "kernels/isa/streamed_along.h"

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

template <class T>
void streamed(T* out, Index stride, const T* a, const Lines& b, const Block& block, T* scratch) {
  if (block.depth == 0) return;
  if constexpr (std::is_same_v<T, float>) {
    if (b.along_depth && block.rows == 1 && b.coding == Coding::microscaled && b.bits == 8)
      return multiply_e4m3_lines(out, a + block.row * block.depth, b, block);
  }
  if (b.along_depth && b.bits != 0)
    return streamed_codes_along_depth(out, stride, a, b, block, scratch);
  if (b.along_depth) {
    return visit_storage<T>(b.dtype, [&]<class S>(S) TREADLE_INLINED {
      streamed_along_depth<T, S>(out, stride, a, b, block);
    });
  }
  const Index done = streamed_short_lines(out, stride, a, b, block, scratch);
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
