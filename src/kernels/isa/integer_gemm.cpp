// Several rows: the weights are unpacked to panels of bytes, with one line in each lane, and a
// register tile multiplies a few rows by a panel.

#include "kernels/integer_matmul.h"
#include "kernels/isa/integer_panels.h"
#include "kernels/isa/integer_rounding.h"

namespace treadle::kernels::TREADLE_ISA {
namespace {

constexpr int tile_rows = 6;

int run_of(const Lines& w) { return min(w.group_size, 32); }

// A tile of rounded rows is a run of values from each row in turn, again and again; then the rows'
// steps for each run; then their sums for each group; then the outliers for each panel's depth.
struct TileLayout {
  Index steps_at;
  Index sums_at;
  Index outliers_at;
  OutlierLayout outliers;

  TileLayout(Index depth, const Lines& w)
      : steps_at(tile_rows * depth),
        sums_at(steps_at + tile_rows * (depth / run_of(w)) * Index{sizeof(float)}),
        outliers_at(
            padded(sums_at + tile_rows * (depth / w.group_size) * Index{sizeof(float)}, 64)),
        outliers{depth, panel_depth, tile_rows} {}
};

template <int Planes, int Run>
struct RoundedRow {
  static constexpr int planes = Planes;
  static constexpr int run = Run;
  char* first;
  float* steps;
  float* sums;

  char* values(std::size_t half, int plane) const {
    constexpr int halves = Run / 16;
    return first + half / halves * (Run * tile_rows) + half % halves * 16 + plane * (16 / Planes);
  }
  void set_step(Index number, float step) const { steps[number * tile_rows] = step; }
  void set_sum(Index group, float sum) const { sums[group * tile_rows] = sum; }
};

Index tile_bytes(Index depth, const Lines& w) {
  const TileLayout layout(depth, w);
  return layout.outliers_at + layout.outliers.bytes();
}

unsigned pack(void* memory, const Lines& x, Index row, Index rows, Index depth, const Lines& w) {
  const TileLayout layout(depth, w);
  char* tile = static_cast<char*>(memory);
  auto* steps = reinterpret_cast<float*>(tile + layout.steps_at);
  auto* sums = reinterpret_cast<float*>(tile + layout.sums_at);
  const int planes = planes_of(w.bits);
  const auto locate = [&](Index position) {
    const auto at = static_cast<int>(position % panel_depth);
    const int byte = at / 16 * 16 + at % planes * (16 / planes) + at % 16 / planes;
    return Outlier{.code_at = byte / 4,
                   .shift = 8 * (byte & 3U),
                   .group = static_cast<std::int32_t>(at / w.group_size * panel_columns)};
  };
  return visit_planes(w, [&]<class Planes>(Planes) {
    const auto round_runs = [&]<int Run>() {
      const auto place = [&](int r) {
        return RoundedRow<Planes::value, Run>{tile + Run * r, steps + r, sums + r};
      };
      return round_tile<7>(place, locate, tile + layout.outliers_at, layout.outliers, x, row, rows,
                           w);
    };
    return run_of(w) == 16 ? round_runs.template operator()<16>()
                           : round_runs.template operator()<32>();
  });
}

// Some rows of a tile, from where a panel's depth begins.
struct Rows {
  const char* values;
  const float* steps;
  const float* sums;
};

template <int Count, class F>
TREADLE_INLINE void for_each_sum(F f) {
  unroll<Count * panel_vectors>([&](auto i)
                                    TREADLE_INLINED { f(i / panel_vectors, i % panel_vectors); });
}

#if defined(__ARM_FEATURE_MATMUL_INT8)
// The dot products of one run. An instruction multiplies 8 values of two rows by those of two
// lines.
template <int Run, int /*Words*/, int Count>
TREADLE_INLINE void multiply_run(Vi (&sums)[Count][panel_vectors], const std::uint32_t* codes,
                                 const char* values) {
  using Halves = Vec<std::uint64_t>;
  constexpr int pairs = (Count + 1) / 2;
  Vi squares[pairs][panel_vectors][2] = {};
  unroll<Run / 8>([&](auto step) TREADLE_INLINED {
    Halves x[pairs];
    unroll<pairs>([&](auto p) TREADLE_INLINED {
      const char* first = values + Run * 2 * p + 8 * step;
      x[p] = Halves{load_bits<std::uint64_t>(first), load_bits<std::uint64_t>(first + Run)};
    });
    unroll<2 * panel_vectors>([&](auto i) TREADLE_INLINED {
      const Vu lines = load(codes + (2 * step + i % 2) * panel_columns + i / 2 * width);
      unroll<pairs>([&](auto p) TREADLE_INLINED {
        Vi& square = squares[p][i / 2][i % 2];
        square = vmmlaq_s32(square, as<int8x16_t>(x[p]), as<int8x16_t>(lines));
        pin(square);
      });
    });
  });
  for_each_sum<Count>([&](int r, int v) TREADLE_INLINED {
    const auto left = as<Halves>(squares[r / 2][v][0]);
    const auto right = as<Halves>(squares[r / 2][v][1]);
    sums[r][v] = as<Vi>(r % 2 == 0 ? evens(left, right) : odds(left, right));
  });
}
#else
// The dot products of one run, which are widened after each `Words` steps.
template <int Run, int Words, int Count>
TREADLE_INLINE void multiply_run(Vi (&sums)[Count][panel_vectors], const std::uint32_t* codes,
                                 const char* values) {
  unroll<Run / 4 / Words>([&](auto part) TREADLE_INLINED {
    Vi own[Count][panel_vectors] = {};
#pragma GCC unroll 8
    for (int step = 0; step < Words; ++step) {
      const int word = part * Words + step;
      Vu lines[panel_vectors];
      unroll<panel_vectors>([&](auto v) TREADLE_INLINED {
        lines[v] = load(codes + word * panel_columns + v * width);
        pin(lines[v]);
      });
#pragma GCC unroll 8
      for (int r = 0; r < Count; ++r) {
        const Vu x = splat(load_bits<std::uint32_t>(values + Run * r + 4 * word));
        unroll<panel_vectors>(
            [&](auto v) TREADLE_INLINED { own[r][v] = add_products(own[r][v], lines[v], x); });
        unroll<panel_vectors>([&](auto v) TREADLE_INLINED {
          if (step == Words - 1) {
            sums[r][v] = part == 0 ? widen(own[r][v]) : sums[r][v] + widen(own[r][v]);
            pin(sums[r][v]);
          } else {
            pin(own[r][v]);
          }
        });
      }
    }
  });
}
#endif

// Adds `Count` rows times the panel to `out`.
template <int Run, int Words, int Count>
__attribute__((noinline)) void multiply_rows(float* out, Index stride, const Rows& rows,
                                             Index next_tile, const Panel& panel,
                                             Lookahead& shared_lookahead) {
  Lookahead lookahead = shared_lookahead;
  const char* values = rows.values;
  const float* steps = rows.steps;
  unroll<Count * max<Index>(panel_columns / 16, 1)>([&](auto i) TREADLE_INLINED {
    __builtin_prefetch(out + i % Count * stride + i / Count * 16);
  });
  Vf biased[Count][panel_vectors] = {};
  for (Index group = 0; group < panel.groups; ++group) {
    for_each_sum<Count>([&](int r, int v) TREADLE_INLINED {
      biased[r][v] = fma(load(panel.biases + group * panel_columns + v * width),
                         splat(rows.sums[group * tile_rows + r]), biased[r][v]);
    });
  }
  // There are no registers left for these.
  Vf totals[Count][panel_vectors];
  Vf earlier[Count][panel_vectors];
  for_each_sum<Count>([&](int r, int v) TREADLE_INLINED { totals[r][v] = biased[r][v]; });
  const std::uint32_t* codes = panel.codes;
  const float* scales = panel.scales;
  const int runs = Run == 16 ? 1 : panel.group_size / Run;
  for (Index left = panel.groups; left > 0; --left, scales += panel_columns) {
    for (int run = 0; run < runs; ++run) {
      asm("" : : "r"(totals), "r"(earlier) : "memory");
      lookahead.step();
      unroll<Run * tile_rows / 64>(
          [&](auto i) TREADLE_INLINED { __builtin_prefetch(values + next_tile + 64 * i); });
      __builtin_prefetch(reinterpret_cast<const char*>(steps) + next_tile);
      Vi sums[Count][panel_vectors];
      multiply_run<Run, Words>(sums, codes, values);
      Vf dots[Count][panel_vectors];
      for_each_sum<Count>([&](int r, int v) TREADLE_INLINED {
        dots[r][v] = convert<Vf>(sums[r][v]);
        pin(dots[r][v]);
      });
      // The group's runs add up first, so that its scale is applied once.
      if (run == 0) {
        for_each_sum<Count>([&](int r, int v) TREADLE_INLINED { dots[r][v] *= steps[r]; });
      } else {
        for_each_sum<Count>([&](int r, int v) TREADLE_INLINED {
          dots[r][v] = fma(dots[r][v], splat(steps[r]), earlier[r][v]);
        });
      }
      if (run + 1 < runs) {
        for_each_sum<Count>([&](int r, int v) TREADLE_INLINED { earlier[r][v] = dots[r][v]; });
      } else {
        for_each_sum<Count>([&](int r, int v) TREADLE_INLINED {
          totals[r][v] = fma(dots[r][v], load(scales + v * width), totals[r][v]);
        });
      }
      codes += Run / 4 * panel_columns;
      values += Run * tile_rows;
      steps += tile_rows;
    }
  }
  for_each_sum<Count>([&](int r, int v) TREADLE_INLINED {
    float* to = out + r * stride + v * width;
    store(to, panel.is_first ? totals[r][v] : totals[r][v] + load(to));
  });
  shared_lookahead = lookahead;
}

using RowsKernel = void (*)(float*, Index, const Rows&, Index, const Panel&, Lookahead&);

// The kernels for one format, by the number of rows.
struct RegisterTile {
  int most_rows;
  RowsKernel kernels[tile_rows];
};

template <int Run, int Words>
RegisterTile register_tile() {
  // Sums that are widened in parts take twice the registers.
  constexpr int most = 4 * Words < Run ? tile_rows / 2 : tile_rows;
  RegisterTile tile{most, {}};
  unroll<most>([&](auto i) { tile.kernels[i] = multiply_rows<Run, Words, i + 1>; });
  return tile;
}

template <int Run>
RegisterTile register_tile_for(const Lines& w) {
  if constexpr (sums_in_pairs) {
    // So many pairs of products fit in 16 bits. E2M1 codes have been widened to 5 bits.
    if (w.bits == 8) return register_tile<Run, 1>();
    if (w.bits == 6) return register_tile<Run, 2>();
    if (w.bits == 5 || w.coding != Coding::affine) return register_tile<Run, 4>();
  }
  return register_tile<Run, Run / 4>();
}

TREADLE_INLINE void add_outliers(float* out, Index stride, const OutlierRange outliers,
                                 const Panel& panel) {
  for (const Outlier outlier : outliers) {
    const Index group = outlier.group;
    float* to = out + outlier.row * stride;
    unroll<panel_vectors>([&](auto v) TREADLE_INLINED {
      const Vf code = convert<Vf>(code_at(panel.words(outlier.code_at, v), outlier.shift));
      const Vf weight =
          fma(code, load(panel.scales + group + v * width), load(panel.biases + group + v * width));
      store(to + v * width, fma(weight, splat(outlier.value), load(to + v * width)));
    });
  }
}

void multiply(float* out, Index stride, const void* tiles, const Lines& w, const Block& block,
              float* scratch) {
  Panel& panel = *reinterpret_cast<Panel*>(scratch);
  const TileLayout layout(block.depth, w);
  const Index tile_stride = tile_bytes(block.depth, w);
  const int run = run_of(w);
  const RegisterTile registers = run == 16 ? register_tile_for<16>(w) : register_tile_for<32>(w);
  const Index passes = (block.rows + registers.most_rows - 1) / registers.most_rows;
  for (Index j = 0; j < block.columns; j += panel_columns) {
    Lookahead lookahead(w, block.column + j + panel_columns, block.depth,
                        passes * block.depth / run);
    for (Index k = 0; k < block.depth; k += panel_depth) {
      unpack(panel, w, block.column + j, block.columns - j, k, min(panel_depth, block.depth - k),
             lookahead);
      const Index first_run = k / run * tile_rows;
      const Index first_group = k / w.group_size * tile_rows;
      const char* tile = static_cast<const char*>(tiles);
      for (Index row = 0; row < block.rows; row += tile_rows, tile += tile_stride) {
        const Index rows = min<Index>(tile_rows, block.rows - row);
        const OutlierRange outliers(tile + layout.outliers_at, layout.outliers.entries_at(),
                                    k / panel_depth);
        __builtin_prefetch(outliers.first);
        __builtin_prefetch(tile + tile_stride + layout.outliers_at);
        __builtin_prefetch(tile + tile_stride + layout.sums_at + first_group * sizeof(float));
        for (Index r = 0; r < rows; r += registers.most_rows) {
          const Rows x{tile + tile_rows * k + run * r,
                       reinterpret_cast<const float*>(tile + layout.steps_at) + first_run + r,
                       reinterpret_cast<const float*>(tile + layout.sums_at) + first_group + r};
          registers.kernels[min<Index>(registers.most_rows, rows - r) - 1](
              out + (row + r) * stride + j, stride, x, tile_stride, panel, lookahead);
        }
        add_outliers(out + row * stride + j, stride, outliers, panel);
      }
    }
  }
}

}  // namespace

extern const IntegerKernel integer_gemm;
const IntegerKernel integer_gemm = {tile_rows, tile_bytes, pack, multiply};

}  // namespace treadle::kernels::TREADLE_ISA
