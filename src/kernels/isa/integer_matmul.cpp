// Quantized products on integer dot instructions.
//
// Each run of values of `x` becomes int8 values `q` with a scale `u`. Against codes `c` with
// scale `s` and bias `b`, the run's sum is `s * u * dot(c, q) + b * u * sum(q)`. The bias meets the
// rounded values too, so that the rounding error is multiplied by the weights and not by the larger
// codes. Outliers meet their decoded weights in float.

#include "kernels/isa/integer_rounding.h"

namespace treadle::kernels::TREADLE_ISA {
namespace {

// Few rows: the weights are read in place, once and in order. Each lane has a scale of its own, so
// runs are as short as 8 values at no cost.
namespace streamed {

// A row is a scale for each cell, a sum for each group and two planes of values, each padded with
// zeros, and then its outliers for each vector of groups.
struct RowLayout {
  Index cells;
  Index groups;
  Index plane;
  OutlierLayout outliers;
  Index outlier_entries;
  Index bytes;

  RowLayout(Index depth, int group_size)
      : cells(padded(depth / 4, 16)),
        groups(padded(depth / group_size, 16)),
        plane(padded(depth / 2, 64)),
        outliers{depth, Index{width} * group_size, 1},
        outlier_entries(outliers.entries_at()),
        bytes(dense_bytes() + outliers.bytes()) {}
  Index values() const { return (cells + groups) * static_cast<Index>(sizeof(float)); }
  Index dense_bytes() const { return values() + 2 * plane; }
};

Index tile_bytes(Index depth, int group_size) { return RowLayout(depth, group_size).bytes; }

unsigned pack(void* tile, const Lines& x, Index row, Index /*rows*/, Index depth, const Lines& w) {
  const RowLayout layout(depth, w.group_size);
  __builtin_memset(tile, 0, layout.dense_bytes());
  auto* scales = static_cast<float*>(tile);
  char* values = static_cast<char*>(tile) + layout.values();
  const bool planes = w.bits == 4;
  const RoundedRow rounded{.first = values,
                           .second = values + (planes ? layout.plane : 16),
                           .span_stride = planes ? 16 : 32,
                           .scales = scales,
                           .scale_stride = planes ? 4 : 8,
                           .scale_copies = planes ? 1 : 2,
                           .sums = scales + layout.cells,
                           .sum_stride = 1};
  // The code lies in a word that is read at any byte, but never past the line's end.
  const auto locate = [&](Index position) {
    const Index bit = position * w.bits;
    const Index byte = min(bit / 8, depth * w.bits / 8 - 4);
    return Outlier{.code_at = static_cast<std::int32_t>(byte),
                   .shift = static_cast<std::uint32_t>(bit - 8 * byte),
                   .group = static_cast<std::int32_t>(position / w.group_size % width)};
  };
  return round_tile<8, 8>([&](int /*row*/) { return rounded; }, locate, values + 2 * layout.plane,
                          layout.outliers, x, row, 1, w);
}

constexpr int lines_at_once = 4;
constexpr Index prefetch_bytes = 4096;

template <class C>
TREADLE_INLINE Vi dot_cells(Vu cells, const std::uint32_t* values, Index plane_words) {
  Vi sum{};
  unroll<C::planes>([&](auto p) TREADLE_INLINED {
    const Vu x = load(values + p * plane_words);
    sum = C::planes > 1 ? add_pairs(sum, C::plane(cells, p), x)
                        : dot<C::split>(sum, C::plane(cells, p), x);
  });
  return C::planes > 1 ? widen_pairs(sum, 1) : sum;
}

// Past the last of `count` lines, that one is repeated.
template <class C>
TREADLE_INLINE void dot_lines(float* totals_out, const char* tile, const RowLayout& layout,
                              const Lines& w, Index line, Index count, Index groups) {
  const auto* x_scales = reinterpret_cast<const float*>(tile);
  const auto* values = reinterpret_cast<const std::uint32_t*>(tile + layout.values());
  const Index plane_words = layout.plane / 4;
  const int cell_shift = __builtin_ctz(w.group_size / C::codes);  // From a cell to its group.
  const char* lines[lines_at_once];
  unroll<lines_at_once>([&](auto j) TREADLE_INLINED {
    lines[j] = static_cast<const char*>(w.data) + (line + min<Index>(j, count - 1)) * w.stride * 4;
  });
  // The lines that come next are asked for in the order of their addresses.
  const char* ahead = lines[0] + lines_at_once * w.stride * 4 + prefetch_bytes;
  const Index scale_size = w.dtype == Dtype::uint8 ? 1 : 2;

  const char* outliers = tile + layout.dense_bytes();

  Vf totals[lines_at_once] = {};
  for (Index group = 0; group < groups; group += width) {
    const Index left = min<Index>(width, groups - group);
    Vf factors[lines_at_once];
    Vf biases[lines_at_once];
    unroll<lines_at_once>([&](auto j) TREADLE_INLINED {
      const Index next =
          (line * w.scale_stride + lines_at_once * group + j * width + 256) * scale_size;
      __builtin_prefetch(static_cast<const char*>(w.scales) + next);
      __builtin_prefetch(static_cast<const char*>(w.biases != nullptr ? w.biases : w.scales) +
                         next);
      C::load_factors(factors[j], biases[j], w,
                      (line + min<Index>(j, count - 1)) * w.scale_stride + group, left);
      totals[j] = fma(biases[j], load(x_scales + layout.cells + group), totals[j]);
    });
    // Every lane decodes the outlier's code, and that of its group counts.
    for (const Outlier& outlier : OutlierRange(outliers, layout.outlier_entries, group / width)) {
      const Vf value = iota<Vi>() == outlier.group ? splat(outlier.value) : Vf{};
      unroll<lines_at_once>([&](auto j) TREADLE_INLINED {
        const Vu word = splat(load_bits<std::uint32_t>(lines[j] + outlier.code_at));
        const Vf code = convert<Vf>(C::lowest(word >> splat(outlier.shift)));
        totals[j] = fma(fma(code, factors[j], biases[j]), value, totals[j]);
      });
    }
    const Index start = group << cell_shift;
    const auto add_cells = [&](auto factor_of) TREADLE_INLINED {
      for_each_vector<float>(left << cell_shift, [&](Index i, auto step) TREADLE_INLINED {
        const Index cell = start + i;
        unroll<(lines_at_once * C::bytes(width) + 63) / 64>([&](auto j) TREADLE_INLINED {
          __builtin_prefetch(ahead + lines_at_once * C::bytes(cell) + 64 * j);
        });
        unroll<lines_at_once>([&](auto j) TREADLE_INLINED {
          const Vi sum =
              dot_cells<C>(C::load(lines[j] + C::bytes(cell), step), values + cell, plane_words);
          totals[j] = fma(convert<Vf>(sum) * load(x_scales + cell), factor_of(j, i), totals[j]);
        });
      });
    };
    if (1 << cell_shift >= width) {  // A vector lies in one group, whose scale needs no shuffle.
      float scales[lines_at_once][width];
      unroll<lines_at_once>([&](auto j) TREADLE_INLINED { store(scales[j], factors[j]); });
      add_cells([&](int j, Index i) TREADLE_INLINED { return splat(scales[j][i >> cell_shift]); });
    } else {
      add_cells([&](int j, Index i) TREADLE_INLINED {
        return permute(factors[j], (iota<Vi>() + static_cast<int>(i)) >> cell_shift);
      });
    }
  }
  sum_each<lines_at_once>(totals, totals_out);
}

template <class C>
__attribute__((noinline)) void multiply_cells(float* out, Index stride, const char* tiles,
                                              const Lines w, const Block& block) {
  const RowLayout layout(block.depth, w.group_size);
  const Index groups = block.depth / w.group_size;
  for (Index j = 0; j < block.columns; j += lines_at_once) {
    for (Index row = 0; row < block.rows; ++row) {
      dot_lines<C>(out + row * stride + j, tiles + row * layout.bytes, layout, w, block.column + j,
                   block.columns - j, groups);
    }
  }
}

void multiply(float* out, Index stride, const void* tiles, const Lines& w, const Block& block,
              float* /*scratch*/) {
  visit_cells(w, [&]<class C>(C) {
    multiply_cells<C>(out, stride, static_cast<const char*>(tiles), w, block);
  });
}

}  // namespace streamed

// Many rows: the weights are unpacked to panels of bytes, with one line in each lane. Runs have 32
// values.
namespace packed {

constexpr int tile_rows = vector_registers == 32 ? 6 : 4;
constexpr int tile_vectors = vector_registers == 32 ? 4 : 2;
constexpr Index tile_columns = Index{tile_vectors} * width;
constexpr Index depth_block = 512;  // A panel of this depth stays in L1.

// A tile is a run from each row in turn, again and again; then, for each run, the scales and the
// sums of the rows; then the outliers for each block of the depth. Only a group's last run has
// sums.
Index dense_bytes(Index depth) {
  return padded(tile_rows * (depth + 2 * depth / 32 * static_cast<Index>(sizeof(float))), 64);
}

Index tile_bytes(Index depth, int /*group_size*/) {
  return dense_bytes(depth) + OutlierLayout{depth, depth_block, tile_rows}.bytes();
}

unsigned pack(void* tile, const Lines& x, Index row, Index rows, Index depth, const Lines& w) {
  char* values = static_cast<char*>(tile);
  auto* scales = reinterpret_cast<float*>(values + tile_rows * depth);
  const Index group_stride = w.group_size / 32 * 2 * tile_rows;
  const auto place = [&](int r) {
    return RoundedRow{.first = values + 32 * r,
                      .second = values + 32 * r + 16,
                      .span_stride = 32 * tile_rows,
                      .scales = scales + r,
                      .scale_stride = 2 * tile_rows,
                      .scale_copies = 1,
                      .sums = scales + group_stride - tile_rows + r,
                      .sum_stride = group_stride};
  };
  const auto locate = [&](Index position) {
    const auto at = static_cast<int>(position % depth_block);
    const int byte = w.bits == 4 ? (at & ~31) | (at & 1) << 4 | (at & 31) >> 1 : at;
    return Outlier{.code_at = static_cast<std::int32_t>(byte / 4 * tile_columns),
                   .shift = 8 * (byte & 3U),
                   .group = static_cast<std::int32_t>(at / w.group_size * tile_columns)};
  };
  return round_tile<32, 7>(place, locate, values + dense_bytes(depth),
                           {depth, depth_block, tile_rows}, x, row, rows, w);
}

struct Panel {
  std::uint32_t* codes;  ///< `tile_columns` words for each four steps in depth.
  float* scales;         ///< `tile_columns` for each group, and likewise the biases.
  float* biases;
};

template <class C>
void unpack_codes(const Panel& panel, const Lines& w, const Index* lines, Index k, Index depth) {
  const char* codes = static_cast<const char*>(w.data) + C::bytes(k / C::codes);
  const Index cells = depth / C::codes;
  for (Index first = 0; first < tile_columns; first += width) {
    for_each_vector<float>(cells, [&](Index cell, auto step) TREADLE_INLINED {
      Vu square[width];
      unroll<width>([&](auto i) TREADLE_INLINED {
        const char* from = codes + lines[first + i] * w.stride * 4 + C::bytes(cell);
        square[i] = C::load(from, step);
      });
      transpose(square);
      std::uint32_t* to = panel.codes + cell * C::planes * tile_columns + first;
      unroll<width * C::planes>([&](auto n) TREADLE_INLINED {
        constexpr int i = n / C::planes;
        constexpr int p = n % C::planes;
        store(to + (i / 4 * 4 * C::planes + 4 * p + i % 4) * tile_columns, C::plane(square[i], p));
      });
    });
  }
}

template <class C>
void unpack_factors(const Panel& panel, const Lines& w, const Index* lines, Index k, Index depth) {
  const Index groups = depth / w.group_size;
  for (Index first = 0; first < tile_columns; first += width) {
    for (Index group = 0; group < groups; group += width) {
      Vf squares[2][width];
      for (int i = 0; i < width; ++i) {
        C::load_factors(squares[0][i], squares[1][i], w,
                        lines[first + i] * w.scale_stride + k / w.group_size + group,
                        min<Index>(width, groups - group));
      }
      for (int kind = 0; kind < 2; ++kind) {
        transpose(squares[kind]);
        float* to = (kind == 0 ? panel.scales : panel.biases) + group * tile_columns + first;
        unroll<width>([&](auto i)
                          TREADLE_INLINED { store(to + i * tile_columns, squares[kind][i]); });
      }
    }
  }
}

void unpack(const Panel& panel, const Lines& w, Index line, Index count, Index k, Index depth) {
  Index lines[tile_columns];  // Past the last line, it is repeated.
  for (int i = 0; i < tile_columns; ++i) lines[i] = line + min<Index>(i, count - 1);
  visit_cells(w, [&]<class C>(C) { unpack_codes<C>(panel, w, lines, k, depth); });
  (w.coding == Coding::affine ? unpack_factors<Cells<4>>
                              : unpack_factors<Cells<4, true>>)(panel, w, lines, k, depth);
}

// Asks for the codes of a tile's lines a little at a time, so that they arrive while the tile
// before is multiplied.
class Lookahead {
 public:
  Lookahead(const Lines& w, Index line, Index count, Index depth, Index steps) {
    if (count <= 0 || w.stride * 32 != depth * w.bits) return;  // Gaps are left to the processor.
    count = min(count, tile_columns);
    next_ = static_cast<const char*>(w.data) + line * w.stride * 4;
    end_ = next_ + count * w.stride * 4;
    share_ = padded((end_ - next_) / steps + 1, 64);
    const Index scale_size = w.dtype == Dtype::uint8 ? 1 : 2;
    for (Index i = 0; i < count * depth / w.group_size * scale_size; i += 64) {
      const Index at = line * w.scale_stride * scale_size + i;
      __builtin_prefetch(static_cast<const char*>(w.scales) + at, 0, 2);
      if (w.biases != nullptr) __builtin_prefetch(static_cast<const char*>(w.biases) + at, 0, 2);
    }
  }

  TREADLE_INLINE void step() {
    for (const char* stop = next_ + min(share_, end_ - next_); next_ < stop; next_ += 64)
      __builtin_prefetch(next_, 0, 2);
  }

 private:
  const char* next_ = nullptr;
  const char* end_ = nullptr;
  Index share_ = 0;
};

// The dot products of one run. Its codes have at most `Bits` bits, which bounds how many steps fit
// in 16 bits.
template <int Bits, int Rows>
TREADLE_INLINE void multiply_run(Vi (&sums)[Rows][tile_vectors], const std::uint32_t* codes,
                                 const char* values) {
  const auto for_each_sum = [&](auto f) TREADLE_INLINED {
    unroll<Rows * tile_vectors>([&](auto i)
                                    TREADLE_INLINED { f(i / tile_vectors, i % tile_vectors); });
  };
  const auto step = [&](int word, auto select, auto add) TREADLE_INLINED {
    Vu line[tile_vectors];
    unroll<tile_vectors>([&](auto v) TREADLE_INLINED {
      line[v] = select(load(codes + word * tile_columns + v * width));
    });
    for_each_sum([&](int r, int v) TREADLE_INLINED {
      add(r, v, line[v], splat(load_bits<std::uint32_t>(values + 32 * r + 4 * word)));
    });
  };
  if constexpr (sums_in_pairs) {
    constexpr int steps = Bits == 8 ? 8 : 128 >> Bits;
    unroll<Bits == 8 ? 2 : 8 / steps>([&]<class Part>(Part) TREADLE_INLINED {
      constexpr int shift = Bits == 8 ? 4 * Part::value : 0;  // Bytes go a nibble at a time.
      Vi pairs[Rows][tile_vectors] = {};
      unroll<steps>([&](auto i) TREADLE_INLINED {
        step(
            Part::value * steps % 8 + i,
            [](Vu line) TREADLE_INLINED { return Bits == 8 ? line >> shift & low_nibbles : line; },
            [&](int r, int v, Vu line, Vu x)
                TREADLE_INLINED { pairs[r][v] = add_pairs(pairs[r][v], line, x); });
      });
      for_each_sum([&](int r, int v)
                       TREADLE_INLINED { sums[r][v] += widen_pairs(pairs[r][v], 1 << shift); });
      asm("" : : : "memory");  // Keeps this part's loads from being held for the next.
    });
  } else {
    unroll<8>([&](auto word) TREADLE_INLINED {
      step(
          word, [](Vu line) TREADLE_INLINED { return line; },
          [&](int r, int v, Vu line, Vu x) TREADLE_INLINED {
            sums[r][v] = dot < Bits == 8 && splits_bytes > (sums[r][v], line, x);
          });
    });
  }
}

template <int Bits, int Rows>
__attribute__((noinline)) void multiply_tile(float* out, Index stride, const char* values,
                                             const float* x_scales, const Panel& panel,
                                             Index groups, int group_size, Lookahead& lookahead) {
  const std::uint32_t* codes = panel.codes;
  const float* scales = panel.scales;
  const float* biases = panel.biases;
  for (; groups > 0; --groups, scales += tile_columns, biases += tile_columns) {
    lookahead.step();
    // The group's runs add up first, so that its scale and bias are applied once.
    Vf earlier[Rows][tile_vectors];
    for (int done = 0; done < group_size; done += 32) {
      Vi sums[Rows][tile_vectors] = {};
      multiply_run<Bits>(sums, codes, values);
      const auto add_sums = [&](auto is_first, auto is_last) TREADLE_INLINED {
        unroll<Rows>([&](auto r) TREADLE_INLINED {
          const Vf x_scale = splat(x_scales[r]);
          const Vf x_sum = splat(x_scales[tile_rows + r]);
          unroll<tile_vectors>([&](auto v) TREADLE_INLINED {
            const Vf run = convert<Vf>(sums[r][v]);
            const Vf sum = is_first ? run * x_scale : fma(run, x_scale, earlier[r][v]);
            if constexpr (is_last) {
              float* to = out + r * stride + v * width;
              const Vf total = fma(load(biases + v * width), x_sum, load(to));
              store(to, fma(sum, load(scales + v * width), total));
            } else {
              earlier[r][v] = sum;
            }
          });
        });
      };
      asm("" : : "r"(earlier) : "memory");  // There are no registers left for them.
      constexpr std::true_type yes;
      constexpr std::false_type no;
      if (done == 0) {
        group_size == 32 ? add_sums(yes, yes) : add_sums(yes, no);
      } else {
        done + 32 == group_size ? add_sums(no, yes) : add_sums(no, no);
      }
      codes += 8 * tile_columns;
      values += 32 * tile_rows;
      x_scales += 2 * tile_rows;
    }
  }
}

template <int Rows>
TREADLE_INLINE auto tile_kernel(const Lines& w) {
  if constexpr (sums_in_pairs) {
    const int bits = w.coding == Coding::affine ? w.bits : 5;  // E2M1 codes are widened.
    if (bits <= 5) return bits <= 4 ? multiply_tile<4, Rows> : multiply_tile<5, Rows>;
  }
  return w.bits == 8 ? multiply_tile < splits_bytes ? 8 : 6, Rows > : multiply_tile<6, Rows>;
}

TREADLE_INLINE void add_outliers(float* out, Index stride, const OutlierRange outliers,
                                 const Panel panel) {
  for (const Outlier outlier : outliers) {
    const std::uint32_t* words = panel.codes + outlier.code_at;
    const Index group = outlier.group;
    float* to = out + outlier.row * stride;
    unroll<tile_vectors>([&](auto v) TREADLE_INLINED {
      const Vf code = convert<Vf>(byte_of(load(words + v * width), outlier.shift));
      const Vf weight =
          fma(code, load(panel.scales + group + v * width), load(panel.biases + group + v * width));
      store(to + v * width, fma(weight, splat(outlier.value), load(to + v * width)));
    });
  }
}

void multiply(float* out, Index stride, const void* tiles, const Lines& w, const Block& block,
              float* scratch) {
  constexpr Index group_room = depth_block / 32 * tile_columns;
  const Panel panel{reinterpret_cast<std::uint32_t*>(scratch + 2 * group_room), scratch,
                    scratch + group_room};
  const Index tile_stride = tile_bytes(block.depth, w.group_size);
  const Index outliers_at = dense_bytes(block.depth);
  const Index entries_at = OutlierLayout{block.depth, depth_block, tile_rows}.entries_at();
  for (Index row = 0; row < block.rows; ++row) {
    __builtin_memset(out + row * stride, 0, padded(block.columns, tile_columns) * sizeof(float));
  }
  const Index steps = block.depth / w.group_size * padded(block.rows, tile_rows) / tile_rows;
  Lookahead(w, block.column, block.columns, block.depth, 1).step();
  for (Index j = 0; j < block.columns; j += tile_columns) {
    const Index next = j + tile_columns;
    Lookahead lookahead(w, block.column + next, block.columns - next, block.depth, steps);
    for (Index k = 0; k < block.depth; k += depth_block) {
      const Index depth = min(depth_block, block.depth - k);
      unpack(panel, w, block.column + j, block.columns - j, k, depth);
      const char* tile = static_cast<const char*>(tiles);
      for (Index row = 0; row < block.rows; row += tile_rows, tile += tile_stride) {
        const auto* x_scales = reinterpret_cast<const float*>(tile + tile_rows * block.depth);
        with_constant<tile_rows>(min<Index>(tile_rows, block.rows - row),
                                 [&]<class Rows>(Rows) TREADLE_INLINED {
                                   const auto kernel = tile_kernel<Rows::value>(w);
                                   kernel(out + row * stride + j, stride, tile + tile_rows * k,
                                          x_scales + k / 32 * 2 * tile_rows, panel,
                                          depth / w.group_size, w.group_size, lookahead);
                                 });
        add_outliers(out + row * stride + j, stride,
                     {tile + outliers_at, entries_at, k / depth_block}, panel);
      }
    }
  }
}

}  // namespace packed
}  // namespace

const IntegerMatmulKernels integer_matmul = {
    {1, streamed::tile_bytes, streamed::pack, streamed::multiply},
    {packed::tile_rows, packed::tile_bytes, packed::pack, packed::multiply}};

}  // namespace treadle::kernels::TREADLE_ISA
