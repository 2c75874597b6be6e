#pragma once

// Unpacking quantized lines to a panel of bytes, with one line in each lane.

#include "kernels/isa/integer_codes.h"

namespace treadle::kernels::TREADLE_ISA {
namespace {

constexpr int panel_vectors = vector_registers == 32 ? 4 : 2;
constexpr Index panel_columns = Index{panel_vectors} * width;
constexpr Index panel_depth = 512;  // A panel of this depth stays in L1.

/// Whether the vectors for two words are interleaved, so that a line has 8 codes side by side.
#if defined(__ARM_FEATURE_MATMUL_INT8)
constexpr bool pairs_words = true;
#else
constexpr bool pairs_words = false;
#endif

/// Each array has `panel_columns` elements for each group, or for each word of four codes. The four
/// words for 16 codes go plane by plane.
struct Panel {
  std::uint32_t codes[panel_depth / 4 * panel_columns];
  float scales[panel_depth / 16 * panel_columns];
  float biases[panel_depth / 16 * panel_columns];
  Index groups;
  int group_size;
  bool is_first;  ///< In the depth.

  /// Vector `v` of the lines' words of that number.
  TREADLE_INLINE Vu words(Index number, int v) const {
    if constexpr (!pairs_words) return load(codes + number * panel_columns + v * width);
    const std::uint32_t* pair = codes + number / 2 * 2 * panel_columns + v * width;
    const Vu low = load(pair);
    const Vu high = load(pair + panel_columns);
    return number % 2 == 0 ? evens(low, high) : odds(low, high);
  }
};

/// Asks for the lines of a panel a little at a time, so that they arrive while the one before is
/// unpacked and multiplied.
class Lookahead {
 public:
  /// `steps` counts those of multiplying. Unpacking takes one for each square of cells.
  Lookahead(const Lines& w, Index line, Index depth, Index steps)
      : next_(static_cast<const char*>(w.data) + line * w.stride * 4) {
    if (w.stride * 32 != depth * w.bits) return;  // Gaps are left to the processor.
    const Index squares = panel_vectors * depth / (4 * planes_of(w.bits) * width);
    share_ = panel_columns * w.stride * 4 / (steps + squares);
    const Index scale_size = w.dtype == Dtype::uint8 ? 1 : 2;
    for (Index i = 0; i < panel_columns * depth / w.group_size * scale_size; i += 64) {
      const Index at = line * w.scale_stride * scale_size + i;
      __builtin_prefetch(static_cast<const char*>(w.scales) + at, 0, 2);
      if (w.biases != nullptr) __builtin_prefetch(static_cast<const char*>(w.biases) + at, 0, 2);
    }
  }

  TREADLE_INLINE void step() {
    for (owed_ += share_; owed_ > 0; owed_ -= 64, next_ += 64) __builtin_prefetch(next_, 0, 2);
  }

 private:
  const char* next_;
  Index share_ = 0;
  Index owed_ = 0;
};

// For a vector of lines, which are the panel's from `column` on.
template <class C>
__attribute__((noinline)) void unpack_groups(Panel& panel, const Lines& w, const Index* lines,
                                             Index first, Index column) {
  Gather gather;
  for (int i = 0; i < width; ++i) gather.offsets[i] = lines[i] * w.scale_stride + first;
  const auto put = [&](Index group, Vf scales, Vf biases) TREADLE_INLINED {
    store(panel.scales + group * panel_columns + column, scales);
    store(panel.biases + group * panel_columns + column, biases);
  };
  Vf scales[width];
  Vf biases[width];
  Index group = 0;
  // A few groups are not worth a transpose.
  for (; 2 * (panel.groups - group) >= width; group += width) {
    const auto load_square = [&](auto step) TREADLE_INLINED {
      unroll<width>([&](auto i) TREADLE_INLINED {
        C::load_groups(scales[i], biases[i], w, gather.offsets[i] + group, step);
      });
    };
    const Index left = panel.groups - group;
    left >= width ? load_square(VectorStep<true>{width}) : load_square(VectorStep<false>{left});
    transpose(scales);
    transpose(biases);
    unroll<width>([&](auto i) TREADLE_INLINED { put(group + i, scales[i], biases[i]); });
  }
  for (; group < panel.groups; ++group) {
    C::load_groups(scales[0], biases[0], w, group, gather);
    put(group, scales[0], biases[0]);
  }
}

template <class C>
__attribute__((noinline)) void unpack_lines(Panel& panel, const Lines& shared_w, Index line,
                                            Index count, Index k, Index depth,
                                            Lookahead& shared_lookahead) {
  const Lines w = shared_w;
  Lookahead lookahead = shared_lookahead;
  const char* codes = static_cast<const char*>(w.data) + C::bytes(k / C::codes);
  for (Index first = 0; first < panel_columns; first += width) {
    Index lines[width];  // Past the last line, it is repeated.
    for (int i = 0; i < width; ++i) lines[i] = line + min(first + i, count - 1);
    for_each_vector<float>(depth / C::codes, [&](Index cell, auto step) TREADLE_INLINED {
      lookahead.step();
      Vu square[width];
      unroll<width>([&](auto i) TREADLE_INLINED {
        square[i] = C::load(codes + lines[i] * w.stride * 4 + C::bytes(cell), step);
      });
      transpose(square);
      std::uint32_t* to = panel.codes + cell * C::planes * panel_columns + first;
      const auto word = [&](int number) TREADLE_INLINED {
        constexpr int cells = 4 / C::planes;  // Of 16 codes.
        return C::plane(square[number / 4 * cells + number % cells], number % 4 / cells);
      };
      unroll<width * C::planes / 2>([&](auto pair) TREADLE_INLINED {
        const Vu even = word(2 * pair);
        const Vu odd = word(2 * pair + 1);
        store(to + 2 * pair * panel_columns, pairs_words ? interleave<0>(even, odd) : even);
        store(to + (2 * pair + 1) * panel_columns, pairs_words ? interleave<1>(even, odd) : odd);
      });
    });
    // Formats without an offset read their groups alike.
    unpack_groups<std::conditional_t<C::offset == 0, Cells<4>, C>>(panel, w, lines,
                                                                   k / w.group_size, first);
  }
  shared_lookahead = lookahead;
}

/// Fills `panel` with `depth` codes from `k` on, of up to `count` lines from `line` on.
void unpack(Panel& panel, const Lines& w, Index line, Index count, Index k, Index depth,
            Lookahead& lookahead) {
  panel.groups = depth / w.group_size;
  panel.group_size = w.group_size;
  panel.is_first = k == 0;
  visit_cells(w, [&]<class C>(C) { unpack_lines<C>(panel, w, line, count, k, depth, lookahead); });
}

}  // namespace
}  // namespace treadle::kernels::TREADLE_ISA
