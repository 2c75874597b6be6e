#pragma once

// Rounding rows of activations to int8.
//
// Each run of 8 to 32 values shares a step, so one large value would coarsen all of its run. Such
// outliers are left out, and listed to be multiplied in float. A row that would still lose too much
// is declined. docs/numerics.md states the bound that results.

#include "kernels/isa/integer_codes.h"

namespace treadle::kernels::TREADLE_ISA {
namespace {

/// A nonzero value of fewer steps than this is rounded coarsely.
constexpr float coarse_steps = 4;

constexpr Index most_outliers(Index depth) { return depth / 16; }

/// A bit for each lane in which `a > b`.
TREADLE_INLINE unsigned above(Vf a, Vf b) {
#if defined(__AVX512F__)
  return _mm512_cmp_ps_mask(a, b, _CMP_GT_OQ);
#else
  return lane_bits(a > b);
#endif
}

struct Magnitudes {
  float total;
  int nonzero;
};

template <class S>
Magnitudes measure_row(const S* x, Index depth) {
  Vf sums[32 / width] = {};
  Vi nonzero{};
  for (Index i = 0; i < depth; i += 32) {
    unroll<32 / width>([&](auto j) TREADLE_INLINED {
      const Vf magnitude = abs(load(x + i + j * width));
      sums[j] += magnitude;
      nonzero += min(as<Vi>(magnitude), splat(1));
    });
  }
  unroll<32 / width - 1>([&](auto j) TREADLE_INLINED { sums[0] += sums[j + 1]; });
  return {sum_lanes(sums[0]), sum_lanes(nonzero)};
}

/// Rounding goes by spans of 32 values, and stores each half of one as `Int8s`.
constexpr int span_vectors = 32 / width;
using Int8s = Vec<std::int8_t, 16>;

/// The 16 numbers from `q[0]` on, each of which fits.
TREADLE_INLINE Int8s narrow(const Vi* q) {
#if defined(__AVX512F__)
  return as<Int8s>(_mm512_cvtepi32_epi8(as<__m512i>(q[0])));
#elif defined(__AVX2__)
  const __m256i words = _mm256_packs_epi32(as<__m256i>(q[0]), as<__m256i>(q[1]));
  const auto bytes =
      as<Int8s>(_mm_packs_epi16(_mm256_castsi256_si128(words), _mm256_extracti128_si256(words, 1)));
  return shuffle(bytes, bytes, [](int i) { return (i & 4) << 1 | (i & 8) >> 1 | (i & 3); });
#elif defined(__aarch64__)
  using Words = Vec<std::int16_t>;
  return evens(as<Int8s>(evens(as<Words>(q[0]), as<Words>(q[1]))),
               as<Int8s>(evens(as<Words>(q[2]), as<Words>(q[3]))));
#else
  return as<Int8s>(_mm_packs_epi16(_mm_packs_epi32(as<__m128i>(q[0]), as<__m128i>(q[1])),
                                   _mm_packs_epi32(as<__m128i>(q[2]), as<__m128i>(q[3]))));
#endif
}

/// To the nearest integer, ties to even.
TREADLE_INLINE Vi nearest(Vf x) {
#if defined(__AVX512F__)
  return as<Vi>(_mm512_cvtps_epi32(x));
#elif defined(__AVX2__)
  return as<Vi>(_mm256_cvtps_epi32(x));
#elif defined(__aarch64__)
  return vcvtnq_s32_f32(x);
#else
  return as<Vi>(_mm_cvtps_epi32(x));
#endif
}

/// What rounding a row has found.
struct Rounding {
  float kept_total;  ///< Of the magnitudes that were rounded.
  int outliers;
  int small;  ///< The values that are coarse, zero or outliers.
};

/// Gives each of a span's magnitudes the largest in its run.
template <int Run>
TREADLE_INLINE void spread_largest(Vf (&magnitudes)[span_vectors]) {
  constexpr int vectors = max(Run / width, 1);
  unroll<span_vectors / vectors>([&](auto run) TREADLE_INLINED {
    Vf* own = magnitudes + run * vectors;
    Vf largest = own[0];
    unroll<vectors - 1>([&](auto i) TREADLE_INLINED { largest = max(largest, own[i + 1]); });
    unroll<__builtin_ctz(min(Run, width))>([&]<class Step>(Step) TREADLE_INLINED {
      largest = max(largest, shuffle(largest, largest, [](int i) { return i ^ 1 << Step::value; }));
    });
    unroll<vectors>([&](auto i) TREADLE_INLINED { own[i] = largest; });
  });
}

/// Writes zero for each value above `limit`, and sets its bit in the word of `marks` for its span.
///
/// `out` has the constants `run` and `planes`, and says where things go: `values(half, plane)` is
/// the place for the values of that plane among 16, and `set_step(run, step)` and
/// `set_sum(group, sum)` store a run's step and a group's sum of rounded values.
template <class Row, class S>
__attribute__((noinline)) Rounding round_row(const Row out, std::uint32_t* marks, const S* x,
                                             float limit, Index depth, const Lines& w) {
  constexpr int half_vectors = 16 / width;
  // Codes of up to 255 would saturate a pair, unless its two values add up to 7 bits as well.
  const bool limits_pairs = sums_in_pairs && Row::planes == 1 && w.bits == 8;
  const int group_shift = __builtin_ctz(w.group_size / 16);
  Vf kept{};
  Vf sum{};
  Vi large{};
  int outliers = 0;
  for (Index span = 0; span < depth / 32; ++span, x += 32) {
    Vf values[span_vectors];
    Vf sizes[span_vectors];
    Vf largest[span_vectors];
    std::uint32_t mark = 0;
    unroll<span_vectors>([&](auto i) TREADLE_INLINED {
      const Vf value = load(x + i * width);
      const Vf size = abs(value);
      mark |= above(size, splat(limit)) << i * width;
      values[i] = size > limit ? Vf{} : value;
      kept += largest[i] = sizes[i] = abs(values[i]);
    });
    marks[span] = mark;
    outliers += __builtin_popcount(mark);
    if (limits_pairs) {
      unroll<span_vectors>([&](auto i) TREADLE_INLINED {
        const Vf pair = values[i] + shuffle(values[i], values[i], [](int j) { return j ^ 1; });
        largest[i] = max(largest[i], abs(pair) * (127.0F / 126));
      });
    }
    spread_largest<Row::run>(largest);
    unroll<2>([&](auto side) TREADLE_INLINED {
      const Index half = 2 * span + side;
      Vi q[half_vectors];
      unroll<half_vectors>([&](auto j) TREADLE_INLINED {
        const int i = side * half_vectors + j;
        q[j] = nearest(values[i] * (127 / max(largest[i], splat(1e-36F))));
        sum = fma(convert<Vf>(q[j]), largest[i] * (1.0F / 127), sum);
        large -= sizes[i] > largest[i] * (coarse_steps / 127);
      });
      const Int8s bytes = narrow(q);
      static constexpr int each = 16 / Row::planes;
      const Int8s by_plane =
          shuffle(bytes, bytes, [](int i) { return i % each * Row::planes + i / each; });
      unroll<Row::planes>([&](auto p) TREADLE_INLINED {
        store_bits(out.values(half, p), shuffle<each>(by_plane, by_plane, [](int i) {
                     return decltype(p)::value * each + i;
                   }));
      });
      if ((half + 1) >> group_shift != half >> group_shift) {
        out.set_sum(half >> group_shift, sum_lanes(sum));
        sum = Vf{};
      }
    });
    unroll<32 / Row::run>([&](auto run) TREADLE_INLINED {
      constexpr int first = run * Row::run;
      out.set_step(span * (32 / Row::run) + run,
                   largest[first / width][first % width] * (1.0F / 127));
    });
  }
  return {sum_lanes(kept), outliers, static_cast<int>(depth) - sum_lanes(large)};
}

/// Rounds all values but those above `Ratio` times the mean magnitude of the nonzero ones. Taking
/// those out lowers the mean, so it starts again if that has halved. False if the row is declined.
template <int Ratio, class Row, class S>
bool round_inliers(const Row& out, std::uint32_t* marks, const S* x, Index depth, const Lines& w) {
  const auto [total, nonzero] = measure_row(x, depth);
  float mean = nonzero > 0 ? total / static_cast<float>(nonzero) : 1;
  while (true) {
    const Rounding found = round_row(out, marks, x, Ratio * mean, depth, w);
    const bool is_in_range = mean > 1e-30F && mean < 1e30F;
    if (!is_in_range || found.outliers > most_outliers(depth)) return false;
    const int inliers = nonzero - found.outliers;
    if (found.outliers > 0 && 2 * found.kept_total < mean * static_cast<float>(inliers)) {
      mean = found.kept_total / static_cast<float>(inliers);
      continue;
    }
    // Close to half are coarse if the large values are too many to count as outliers.
    const Index coarse = found.small - (depth - inliers);
    return 16 * coarse <= 7 * Index{inliers};
  }
}

/// One outlier, in the terms of the kernel that multiplies it.
struct Outlier {
  std::int32_t code_at;
  std::uint32_t shift;
  std::int32_t group;    ///< Where its scale and bias are.
  std::int32_t row = 0;  ///< Within its tile.
  float value = 0;
};

/// The outliers of a tile's rows, in memory: the number of those before each stretch of the depth,
/// then the outliers in that order, then the marks from which they were listed.
struct OutlierLayout {
  Index depth;
  Index stretch;
  Index rows;

  Index entries_at() const { return padded(((depth + stretch - 1) / stretch + 1) * 4, 16); }
  Index marks_at() const {
    return entries_at() + rows * most_outliers(depth) * static_cast<Index>(sizeof(Outlier));
  }
  Index bytes() const { return padded(marks_at() + rows * depth / 8, 64); }
};

struct OutlierRange {
  const Outlier* first;
  const Outlier* last;

  OutlierRange(const char* memory, Index entries_at, Index stretch) {
    const auto* starts = reinterpret_cast<const std::int32_t*>(memory);
    const auto* entries = reinterpret_cast<const Outlier*>(memory + entries_at);
    first = entries + starts[stretch];
    last = entries + starts[stretch + 1];
  }
  const Outlier* begin() const { return first; }
  const Outlier* end() const { return last; }
};

/// Rounds `rows` rows of `x`, from `first` on, each to `place(row)`. It lists the outliers as
/// `locate(position)` gives them, with the rows taking turns. Returns a bit for each row that it
/// declined.
template <int Ratio, class Place, class Locate>
unsigned round_tile(Place place, Locate locate, char* memory, const OutlierLayout layout,
                    const Lines& x, Index first, Index rows, const Lines& w) {
  const Index spans = layout.depth / 32;
  auto* marks = reinterpret_cast<std::uint32_t*>(memory + layout.marks_at());
  auto* entries = reinterpret_cast<Outlier*>(memory + layout.entries_at());
  auto* starts = reinterpret_cast<std::int32_t*>(memory);
  unsigned declined = 0;
  visit_half(x.dtype, [&]<class S>(S) {
    const S* values = static_cast<const S*>(x.data) + first * x.stride;
    for (int row = 0; row < rows; ++row) {
      std::uint32_t* own = marks + row * spans;
      if (round_inliers<Ratio>(place(row), own, values + row * x.stride, layout.depth, w)) continue;
      declined |= 1U << row;
      __builtin_memset(own, 0, spans * sizeof *own);
    }
    int count = *starts = 0;
    for (Index span = 0; span < spans; *++starts = count) {
      for (const Index end = min(spans, span + layout.stretch / 32); span < end; ++span) {
        for (int row = 0; row < rows; ++row) {
          for (unsigned left = marks[row * spans + span]; left != 0; left &= left - 1) {
            const Index position = 32 * span + __builtin_ctz(left);
            Outlier& entry = entries[count++] = locate(position);
            entry.value = load(values + row * x.stride + position, 1)[0];
            entry.row = row;
          }
        }
      }
    }
  });
  return declined;
}

}  // namespace
}  // namespace treadle::kernels::TREADLE_ISA
