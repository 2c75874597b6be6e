// The packed product on AVX-512 BF16, whose dot product takes two steps in depth at once. A pair of
// values then moves as one float does. The instruction counts subnormal numbers as zero.

#include "kernels/isa/panels.h"

namespace treadle::kernels::TREADLE_ISA {
namespace {

constexpr Index paired_depth = 256;  // A block's depth, in pairs of values.

constexpr Index width = tile_columns<float>;
using Halves = Vec<std::uint16_t>;

struct DotPairs {
  static TREADLE_INLINE Vf apply(Vf a, Vf b, Vf sum) {
    asm("vdpbf16ps %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
    return sum;
  }
};

TREADLE_INLINE const std::uint16_t* address(const Lines& lines, Index line, Index start) {
  return static_cast<const std::uint16_t*>(lines.data) + line * lines.stride + start;
}

// The pairs of `height` lines that run along the depth: in place if they are whole, or else in
// `buffer`, where an odd depth ends with a zero.
Rows<float> view_pairs(float* buffer, const Lines& lines, Index line, Index height, Index k,
                       Index depth) {
  if (depth % 2 == 0 && lines.stride % 2 == 0)
    return {reinterpret_cast<const float*>(address(lines, line, k)), lines.stride / 2};
  for (Index i = 0; i < height; ++i) {
    for (Index j = 0; j < depth; j += 2 * lanes<float>) {
      store_bits(buffer + i * paired_depth + j / 2,
                 load_bits<Halves>(address(lines, line + i, k + j), depth - j));
    }
  }
  return {buffer, paired_depth};
}

// Pairs up lines `k` and `k + 1`, which run across the depth, and calls `put(i, pairs)`.
template <class Put>
TREADLE_INLINE void join_lines(const Lines& lines, Index k, bool has_second, Index start,
                               Index count, Put put) {
  prefetch_lines(lines, k + 8, 2, start, count);
  for (Index i = 0; i < count; i += lanes<float>) {
    const auto read = [&](Index line) TREADLE_INLINED {
      return zero_extend(
          load_bits<Vh>(address(lines, line, start + i), min<Index>(lanes<float>, count - i)));
    };
    put(i, has_second ? read(k) | read(k + 1) << 16 : read(k));
  }
}

void pack_panels(float* panels, const Lines& b, const Block& block, Index k, Index depth,
                 float* buffer) {
  const Index pairs = (depth + 1) / 2;
  if (!b.along_depth) {
    for (Index i = 0; i < pairs; ++i) {
      join_lines(b, k + 2 * i, 2 * i + 1 < depth, block.column, block.columns,
                 [&](Index j, Vu joined) TREADLE_INLINED {
                   store_bits(panels + (j / width * pairs + i) * width + j % width, joined);
                 });
    }
    return;
  }
  for (Index j = 0; j < block.columns; j += lanes<float>) {
    const Index height = min<Index>(lanes<float>, block.columns - j);
    prefetch_lines(b, block.column + j + height,
                   min<Index>(lanes<float>, block.columns - j - height), k, depth);
    const Rows<float> lines = view_pairs(buffer, b, block.column + j, height, k, depth);
    transpose_values(panels + j / width * pairs * width + j % width, width, lines.data,
                     lines.stride, height, pairs);
  }
}

void packed(float* out, Index stride, const Lines& a, const Lines& b, const Block& block,
            float* scratch) {
  float* panels = scratch;
  float* buffer = scratch + paired_depth * packed_columns;
  for (Index k = 0; k < block.depth; k += 2 * paired_depth) {
    const Index depth = min(2 * paired_depth, block.depth - k);
    const Index pairs = (depth + 1) / 2;
    pack_panels(panels, b, block, k, depth, buffer);
    const Index step = a.along_depth ? tile_rows : gathered_rows;
    for (Index row = 0; row < block.rows; row += step) {
      const Index height = min(step, block.rows - row);
      Product<float> product{
          out + row * stride, stride, buffer, paired_depth, 1, panels, width, pairs, k > 0};
      if (a.along_depth) {
        const Rows<float> lines = view_pairs(buffer, a, block.row + row, height, k, depth);
        product.a = lines.data;
        product.a_row_stride = lines.stride;
        multiply_and_prefetch<DotPairs>(product, height, block.columns, a, block.row + row + height,
                                        k, depth);
        continue;
      }
      for (Index i = 0; i < pairs; ++i) {
        join_lines(a, k + 2 * i, 2 * i + 1 < depth, block.row + row, height,
                   [&](Index j, Vu joined)
                       TREADLE_INLINED { store_bits(buffer + i * step + j, joined); });
      }
      product.a_row_stride = 1;
      product.a_depth_stride = step;
      multiply<DotPairs>(product, height, block.columns, pairs * width);
    }
  }
}

}  // namespace

const PackedBFloat16 packed_bfloat16 = packed;

}  // namespace treadle::kernels::TREADLE_ISA
