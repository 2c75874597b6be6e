// One row: the weights are read in place, once and in order. Each lane has a step of its own, so
// runs are as short as 8 values at no cost.

#include "kernels/integer_matmul.h"
#include "kernels/isa/integer_rounding.h"

namespace treadle::kernels::TREADLE_ISA {
namespace {

// A rounded row is a step for each cell, a sum for each group, and a vector of each plane's values
// in turn, all padded with zeros. Then come its outliers for each vector of groups.
struct RowLayout {
  Index cells;
  Index groups;
  Index values;
  OutlierLayout outliers;

  RowLayout(Index depth, const Lines& w)
      : cells(padded(depth / (4 * planes_of(w.bits)), 16)),
        groups(padded(depth / w.group_size, 16)),
        values(cells * 4 * planes_of(w.bits)),
        outliers{depth, Index{width} * w.group_size, 1} {}
  Index values_at() const { return (cells + groups) * Index{sizeof(float)}; }
  Index outliers_at() const { return values_at() + values; }
};

template <int Planes>
struct RoundedRow {
  static constexpr int planes = Planes;
  static constexpr int run = max(8, 4 * Planes);
  float* steps;
  float* sums;
  std::uint32_t* words;

  std::uint32_t* values(std::size_t half, int plane) const {
    const std::size_t cell = half * (4 / Planes);
    return words + (cell / width * Planes + plane) * width + cell % width;
  }
  void set_step(Index number, float step) const {
    constexpr int cells = run / (4 * Planes);
    steps[number * cells] = steps[(number + 1) * cells - 1] = step;
  }
  void set_sum(Index group, float sum) const { sums[group] = sum; }
};

Index tile_bytes(Index depth, const Lines& w) {
  const RowLayout layout(depth, w);
  return layout.outliers_at() + layout.outliers.bytes();
}

unsigned pack(void* tile, const Lines& x, Index row, Index /*rows*/, Index depth, const Lines& w) {
  const RowLayout layout(depth, w);
  __builtin_memset(tile, 0, layout.outliers_at());
  auto* steps = static_cast<float*>(tile);
  auto* words = static_cast<std::uint32_t*>(tile) + layout.values_at() / 4;
  // The code lies in a word that is read at any byte, but never past the line's end.
  const auto locate = [&](Index position) {
    const Index bit = position * w.bits;
    const Index byte = min(bit / 8, depth * w.bits / 8 - 4);
    return Outlier{.code_at = static_cast<std::int32_t>(byte),
                   .shift = static_cast<std::uint32_t>(bit - 8 * byte),
                   .group = static_cast<std::int32_t>(position / w.group_size)};
  };
  return visit_planes(w, [&]<class Planes>(Planes) {
    const RoundedRow<Planes::value> rounded{steps, steps + layout.cells, words};
    return round_tile<8>([&](int /*row*/) { return rounded; }, locate,
                         static_cast<char*>(tile) + layout.outliers_at(), layout.outliers, x, row,
                         1, w);
  });
}

// A core reads memory faster in a few distant streams than in one. Each is a part of the block.
constexpr int streams = 4;
constexpr Index prefetched_bytes = 896;
constexpr Index prefetched_groups = 64;
constexpr Index groups_at_once = 256;

struct Row {
  const float* steps;
  const float* sums;
  const std::uint32_t* values;
  const char* outliers;
  Index outlier_entries;
  Index groups;
};

// A line of each stream.
struct StreamLines {
  const char* codes[streams];
  Index first_group[streams];
  // How far on to prefetch.
  Index codes_ahead;
  Index groups_ahead;
};

// Of `groups_at_once` groups, with room for a vector on each side.
using Scales = float[streams][width + groups_at_once + width];

// Adds the biases and the outliers of the groups from `first` to `end` to `totals`.
template <class C>
TREADLE_INLINE void read_groups(Vf (&totals)[streams], Scales& scales, const Row& x, const Lines& w,
                                const StreamLines& lines, Index first, Index end) {
  const auto read = [&](std::size_t group, Index start, auto step) TREADLE_INLINED {
    const Vi numbers = iota<Vi>() + static_cast<int>(start);
    const Vf sums = numbers >= static_cast<int>(group) ? load(x.sums + start) : Vf{};
    Vf own[streams];
    Vf biases[streams];
    unroll<streams>([&](auto j) TREADLE_INLINED {
      C::prefetch_groups(w, lines.first_group[j] + start + lines.groups_ahead);
      C::load_groups(own[j], biases[j], w, lines.first_group[j] + start, step);
      store(scales[j] + width + (start - first), own[j]);
      totals[j] = fma(biases[j], sums, totals[j]);
    });
    // Every lane decodes the outlier's code, and that of its group counts.
    for (const Outlier& outlier : OutlierRange(x.outliers, x.outlier_entries, group / width)) {
      const Vf value = numbers == outlier.group ? splat(outlier.value) : Vf{};
      unroll<streams>([&](auto j) TREADLE_INLINED {
        const Vu word = splat(load_bits<std::uint32_t>(lines.codes[j] + outlier.code_at));
        const Vf code = convert<Vf>(C::lowest(word >> splat(outlier.shift)));
        totals[j] = fma(fma(code, own[j], biases[j]), value, totals[j]);
      });
    }
  };
  if (end < width) return read(0, 0, VectorStep<false>{end});
  // The last vector overlaps the one before, which is cheaper than loading a part of one.
  for (Index group = first; group < end; group += width)
    read(group, min(group, end - width), VectorStep<true>{width});
}

// Adds `count` cells from `first` on. `scale_of(stream, i)` gives the scales from cell `first + i`
// on. Each step converts and scales the sums of the step before, since the whole chain is too long
// for a core to overlap by itself.
template <class C, class ScaleOf>
TREADLE_INLINE void add_cells(Vf (&totals)[streams], const Row& x, const StreamLines& lines,
                              Index first, Index count, ScaleOf scale_of) {
  const char* codes[streams];
  unroll<streams>([&](auto j) TREADLE_INLINED { codes[j] = lines.codes[j] + C::bytes(first); });
  const std::uint32_t* values = x.values + first * C::planes;
  const float* steps = x.steps + first;
  Vi sums[streams];
  const auto multiply = [&](auto j, auto step) TREADLE_INLINED {
    __builtin_prefetch(codes[j] + lines.codes_ahead);
    const Vu cells = C::load(codes[j], step);
    codes[j] += C::bytes(width);
    asm("" : "+r"(codes[j]));  // Or the prefetches would take four more registers.
    sums[j] = Vi{};
    unroll<C::planes>([&](auto p) TREADLE_INLINED {
      sums[j] = add_products(sums[j], C::plane(cells, p), load(values + p * width));
    });
  };
  const auto add = [&](auto j, Index i) TREADLE_INLINED {
    totals[j] = fma(convert<Vf>(widen(sums[j])), load(steps + i) * scale_of(j, i), totals[j]);
    pin(totals[j]);
  };
  const auto multiply_all = [&](auto step) TREADLE_INLINED {
    unroll<streams>([&](auto j) TREADLE_INLINED { multiply(j, step); });
  };
  const auto add_all = [&](Index i) TREADLE_INLINED {
    unroll<streams>([&](auto j) TREADLE_INLINED { add(j, i); });
  };
  Index i = 0;
  if (count >= width) {
    multiply_all(VectorStep<true>{width});
    for (; values += C::planes * width, i + 2 * width <= count; i += width) {
      unroll<streams>([&](auto j) TREADLE_INLINED {
        add(j, i);
        multiply(j, VectorStep<true>{width});
        pin(sums[j]);
      });
    }
    add_all(i);
    i += width;
  }
  if (i == count) return;
  multiply_all(VectorStep<false>{count - i});
  add_all(i);
}

template <class C>
TREADLE_INLINE void dot_lines(float* out, const Row& x, const Lines& w, const StreamLines& lines) {
  const int cell_shift = __builtin_ctz(w.group_size / C::codes);  // From a cell to its group.
  Vf totals[streams] = {};
  for (Index group = 0; group < x.groups; group += groups_at_once) {
    const Index groups = min(groups_at_once, x.groups - group);
    alignas(Vf) Scales scales;
    read_groups<C>(totals, scales, x, w, lines, group, group + groups);
    const auto add_with = [&](auto scale_of) TREADLE_INLINED {
      add_cells<C>(totals, x, lines, group << cell_shift, groups << cell_shift, scale_of);
    };
    if (1 << cell_shift >= width) {  // A vector lies in one group, whose scale needs no shuffle.
      add_with([&](int j, Index i)
                   TREADLE_INLINED { return splat(scales[j][width + (i >> cell_shift)]); });
    } else {
      // Lanes past the end have no values, but their scales must be finite.
      unroll<streams>([&](auto j) TREADLE_INLINED { store(scales[j] + width + groups, Vf{}); });
      const Vi pattern = iota<Vi>() >> cell_shift;
      add_with([&](int j, Index i) TREADLE_INLINED {
        return permute(load(scales[j] + width + (i >> cell_shift)), pattern);
      });
    }
  }
  sum_each<streams>(totals, out);
}

template <class C>
__attribute__((noinline)) void multiply_cells(float* out, const Row x, const Lines w,
                                              const Block block) {
  const Index length = (block.columns + streams - 1) / streams;
  for (Index i = 0; i < length; ++i) {
    Index columns[streams];  // Past the last line, that one is repeated.
    StreamLines lines;
    unroll<streams>([&](auto j) TREADLE_INLINED {
      columns[j] = min(j * length + i, block.columns - 1);
      lines.codes[j] =
          static_cast<const char*>(w.data) + (block.column + columns[j]) * w.stride * 4;
      lines.first_group[j] = (block.column + columns[j]) * w.scale_stride;
    });
    // Near its end, a stream goes on in the next block, which the thread is likely to get.
    const auto ahead = [&](Index distance, Index line) {
      const bool is_past_end = 2 * distance > (2 * (length - i) - 1) * line;
      return distance + (is_past_end ? (block.columns - length) * line : 0);
    };
    lines.codes_ahead = ahead(prefetched_bytes, w.stride * 4);
    lines.groups_ahead = ahead(prefetched_groups, w.scale_stride);
    float results[streams];
    dot_lines<C>(results, x, w, lines);
    unroll<streams>([&](auto j) TREADLE_INLINED { out[columns[j]] = results[j]; });
  }
}

void multiply(float* out, Index /*stride*/, const void* memory, const Lines& w, const Block& block,
              float* /*scratch*/) {
  const RowLayout layout(block.depth, w);
  const auto* steps = static_cast<const float*>(memory);
  const Row x{steps,
              steps + layout.cells,
              static_cast<const std::uint32_t*>(memory) + layout.values_at() / 4,
              static_cast<const char*>(memory) + layout.outliers_at(),
              layout.outliers.entries_at(),
              block.depth / w.group_size};
  visit_cells(w, [&]<class C>(C) { multiply_cells<C>(out, x, w, block); });
}

}  // namespace

extern const IntegerKernel integer_gemv;
const IntegerKernel integer_gemv = {1, tile_bytes, pack, multiply};

}  // namespace treadle::kernels::TREADLE_ISA
