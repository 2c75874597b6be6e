// Quantized products on integer dot instructions.
//
// Each run of 32 values of `x` becomes int8 values `q` with a scale `u`. Against codes `c` with
// scale `s` and bias `b`, the run's sum is `s * u * dot(c, q) + b * u * sum(q)`. The bias meets the
// rounded values too, so that the rounding error is multiplied by the weights and not by the larger
// codes. Runs are shorter than most groups, since one outlier coarsens all of its run.

#include "kernels/isa/integer_codes.h"

namespace treadle::kernels::TREADLE_ISA {
namespace {

TREADLE_INLINE void store_low_bytes(char* out, Vi v) {
#if defined(__AVX512F__)
  store_bits(out, _mm512_cvtepi32_epi8(as<__m512i>(v)));
#else
  const auto bytes = as<Vec<char>>(v);
  store_bits(out, shuffle<width>(bytes, bytes, [](int i) { return 4 * i; }));
#endif
}

/// Where one rounded row goes. Each run of 32 values is cut in two halves of 16 bytes: for 4-bit
/// codes its even and odd values, which meet the low and high nibbles; otherwise its start and end.
struct RoundedRow {
  char* first;
  char* second;
  Index run_stride;
  float* scales;
  Index scale_stride;  ///< From run to run.
  Index scale_copies;
  float* sums;  ///< For each group, of the rounded values, scaled.
  Index sum_stride;
};

template <class S>
void round_row(const RoundedRow out, const S* x, Index depth, const Lines& w) {
  constexpr int half = 16 / width;
  const bool by_parity = w.bits == 4;
  const Index runs = w.group_size / 32;
  for (Index run = 0, group = 0; run < depth / 32; ++group) {
    Vf sum{};
    for (const Index end = run + runs; run < end; ++run, x += 32) {
      Vi sizes{};  // Compared as integers, so that NaN wins and reaches the result.
      unroll<2 * half>(
          [&](auto i) TREADLE_INLINED { sizes = max(sizes, as<Vi>(abs(load(x + i * width)))); });
      const auto size = as<float>(fold_lanes(sizes, max<Vi>));
      const Vf gain = splat(size > 1e-35F ? 127 / size : 0);
      Vi q[2 * half];
      Vi run_sum{};
      unroll<2 * half>([&](auto i) TREADLE_INLINED {
        q[i] = as<Vi>(fma(load(x + i * width), gain, splat(round_shift))) - as<int>(round_shift);
        run_sum += q[i];
      });
      unroll<half>([&](auto i) TREADLE_INLINED {
        const Index offset = run * out.run_stride + i * width;
        store_low_bytes(out.first + offset, by_parity ? evens(q[2 * i], q[2 * i + 1]) : q[i]);
        store_low_bytes(out.second + offset,
                        by_parity ? odds(q[2 * i], q[2 * i + 1]) : q[half + i]);
      });
      const float scale = size / 127;
      float* to = out.scales + run * out.scale_stride;
      *to = scale;
      for (Index i = 0; i + 4 <= out.scale_copies; i += 4)
        store_bits(to + i, scale - Vec<float, 4>{});
      sum = fma(convert<Vf>(run_sum), splat(scale), sum);
    }
    out.sums[group * out.sum_stride] = sum_lanes(sum);
  }
}

void round_line(const RoundedRow& out, const Lines& x, Index line, Index depth, const Lines& w) {
  visit_storage<float>(x.dtype, [&]<class S>(S) {
    round_row(out, static_cast<const S*>(x.data) + line * x.stride, depth, w);
  });
}

// Few rows: the weights are read in place, once and in order.
namespace streamed {

// A row is a scale for each cell, a sum for each group and two planes of values, each padded with
// zeros.
struct RowLayout {
  Index cells;
  Index groups;
  Index plane;

  RowLayout(Index depth, int group_size)
      : cells(padded(depth / 4, 16)),
        groups(padded(depth / group_size, 16)),
        plane(padded(depth / 2, 64)) {}
  Index values() const { return (cells + groups) * static_cast<Index>(sizeof(float)); }
  Index bytes() const { return values() + 2 * plane; }
};

Index tile_bytes(Index depth, int group_size) { return RowLayout(depth, group_size).bytes(); }

void pack(void* tile, const Lines& x, Index row, Index /*rows*/, Index depth, const Lines& w) {
  const RowLayout layout(depth, w.group_size);
  __builtin_memset(tile, 0, layout.bytes());
  auto* scales = static_cast<float*>(tile);
  char* values = static_cast<char*>(tile) + layout.values();
  const bool planes = w.bits == 4;
  const Index run_cells = planes ? 4 : 8;
  round_line({values, values + (planes ? layout.plane : 16), planes ? 16 : 32, scales, run_cells,
              run_cells, scales + layout.cells, 1},
             x, row, depth, w);
}

constexpr int lines_at_once = 4;
constexpr Index prefetch_bytes = 4096;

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

  Vf totals[lines_at_once] = {};
  for (Index group = 0; group < groups; group += width) {
    const Index left = min<Index>(width, groups - group);
    Vf factors[lines_at_once];
    unroll<lines_at_once>([&](auto j) TREADLE_INLINED {
      const Index next =
          (line * w.scale_stride + lines_at_once * group + j * width + 256) * scale_size;
      __builtin_prefetch(static_cast<const char*>(w.scales) + next);
      __builtin_prefetch(static_cast<const char*>(w.biases != nullptr ? w.biases : w.scales) +
                         next);
      Vf biases;
      C::load_factors(factors[j], biases, w,
                      (line + min<Index>(j, count - 1)) * w.scale_stride + group, left);
      totals[j] = fma(biases, load(x_scales + layout.cells + group), totals[j]);
    });
    const Index start = group << cell_shift;
    for_each_vector<float>(left << cell_shift, [&](Index i, auto step) TREADLE_INLINED {
      const Index cell = start + i;
      const Vi lane_groups = (iota<Vi>() + static_cast<int>(i)) >> cell_shift;
      unroll<(lines_at_once * C::bytes(width) + 63) / 64>([&](auto j) TREADLE_INLINED {
        __builtin_prefetch(ahead + lines_at_once * C::bytes(cell) + 64 * j);
      });
      unroll<lines_at_once>([&](auto j) TREADLE_INLINED {
        const Vu cells = C::load(lines[j] + C::bytes(cell), step);
        Vi sum{};
        unroll<C::planes>([&](auto p) TREADLE_INLINED {
          sum = dot<C::split>(sum, C::plane(cells, p), load(values + p * plane_words + cell));
        });
        totals[j] = fma(convert<Vf>(sum) * load(x_scales + cell), permute(factors[j], lane_groups),
                        totals[j]);
      });
    });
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
      dot_lines<C>(out + row * stride + j, tiles + row * layout.bytes(), layout, w,
                   block.column + j, block.columns - j, groups);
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

// Many rows: the weights are unpacked to panels of bytes, with one line in each lane.
namespace packed {

constexpr int tile_rows = vector_registers == 32 ? 6 : 4;
constexpr int tile_vectors = vector_registers == 32 ? 4 : 2;
constexpr Index tile_columns = Index{tile_vectors} * width;
constexpr Index depth_block = 512;  // A panel of this depth stays in L1.

// A tile is a run from each row in turn, again and again; then, for each run, the scales and the
// sums of the rows. Only a group's last run has sums.
Index tile_bytes(Index depth, int /*group_size*/) {
  return padded(tile_rows * (depth + 2 * depth / 32 * static_cast<Index>(sizeof(float))), 64);
}

void pack(void* tile, const Lines& x, Index row, Index rows, Index depth, const Lines& w) {
  char* values = static_cast<char*>(tile);
  auto* scales = reinterpret_cast<float*>(values + tile_rows * depth);
  const Index group_stride = w.group_size / 32 * 2 * tile_rows;
  for (Index r = 0; r < rows; ++r) {
    round_line({values + 32 * r, values + 32 * r + 16, 32 * tile_rows, scales + r, 2 * tile_rows, 1,
                scales + group_stride - tile_rows + r, group_stride},
               x, row + r, depth, w);
  }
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

template <bool Split, int Rows>
__attribute__((noinline)) void multiply_tile(float* out, Index stride, const char* values,
                                             const float* x_scales, const Panel& panel,
                                             Index groups, int group_size, Lookahead& lookahead) {
  const std::uint32_t* codes = panel.codes;
  const float* scales = panel.scales;
  const float* biases = panel.biases;
  for (; groups > 0; --groups, scales += tile_columns, biases += tile_columns) {
    lookahead.step();
    for (int left = group_size; left > 0; left -= 32) {
      Vi sums[Rows][tile_vectors] = {};
      unroll<8>([&](auto word) TREADLE_INLINED {
        Vu line[tile_vectors];
        unroll<tile_vectors>([&](auto v) TREADLE_INLINED {
          line[v] = load(codes + word * tile_columns + v * width);
        });
        unroll<Rows>([&](auto r) TREADLE_INLINED {
          const Vu x = splat(load_bits<std::uint32_t>(values + 32 * r + 4 * word));
          unroll<tile_vectors>(
              [&](auto v) TREADLE_INLINED { sums[r][v] = dot<Split>(sums[r][v], line[v], x); });
        });
      });
      const auto add_sums = [&](auto with_biases) TREADLE_INLINED {
        unroll<Rows>([&](auto r) TREADLE_INLINED {
          const Vf x_scale = splat(x_scales[r]);
          unroll<tile_vectors>([&](auto v) TREADLE_INLINED {
            float* to = out + r * stride + v * width;
            Vf total = load(to);
            if constexpr (with_biases)
              total = fma(load(biases + v * width), splat(x_scales[tile_rows + r]), total);
            store(to, fma(convert<Vf>(sums[r][v]), load(scales + v * width) * x_scale, total));
          });
        });
      };
      left == 32 ? add_sums(std::true_type{}) : add_sums(std::false_type{});
      codes += 8 * tile_columns;
      values += 32 * tile_rows;
      x_scales += 2 * tile_rows;
    }
  }
}

void multiply(float* out, Index stride, const void* tiles, const Lines& w, const Block& block,
              float* scratch) {
  constexpr Index group_room = depth_block / 32 * tile_columns;
  const Panel panel{reinterpret_cast<std::uint32_t*>(scratch + 2 * group_room), scratch,
                    scratch + group_room};
  const Index tile_stride = tile_bytes(block.depth, w.group_size);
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
        with_constant<tile_rows>(
            min<Index>(tile_rows, block.rows - row), [&]<class Rows>(Rows) TREADLE_INLINED {
              const auto kernel = w.bits == 8 ? multiply_tile<splits_bytes, Rows::value>
                                              : multiply_tile<false, Rows::value>;
              kernel(out + row * stride + j, stride, tile + tile_rows * k,
                     x_scales + k / 32 * 2 * tile_rows, panel, depth / w.group_size, w.group_size,
                     lookahead);
            });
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
