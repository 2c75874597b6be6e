#pragma once

// Rounding rows of activations to int8.
//
// Each run of 8 or 32 values shares a scale, so one large value would coarsen all of its run. Such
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

TREADLE_INLINE void store_low_bytes(char* out, Vi v) {
#if defined(__AVX512F__)
  store_bits(out, _mm512_cvtepi32_epi8(as<__m512i>(v)));
#else
  const auto bytes = as<Vec<char> >(v);
  store_bits(out, shuffle<width>(bytes, bytes, [](int i) { return 4 * i; }));
#endif
}

/// Where one rounded row goes. Each span of 32 values is cut in two halves of 16 bytes: for 4-bit
/// codes its even and odd values, which meet the low and high nibbles; otherwise its start and end.
struct RoundedRow {
  char* first;
  char* second;
  Index span_stride;
  float* scales;
  Index scale_stride;  ///< From span to span.
  Index scale_copies;  ///< For each run: one or two.
  float* sums;         ///< For each group, of the rounded values, scaled.
  Index sum_stride;
};

/// What rounding a row has found.
struct Rounding {
  float kept_total;  ///< Of the magnitudes that were rounded.
  int outliers;
  int small;  ///< The values that are coarse, zero or outliers.
};

/// Gives each of a span's magnitudes the largest in its run.
template <int Run>
TREADLE_INLINE void spread_largest(Vf (&magnitudes)[32 / width]) {
  constexpr int vectors = max(Run / width, 1);
  unroll<32 / width / vectors>([&](auto run) TREADLE_INLINED {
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
template <int Run, class S>
Rounding round_row(const RoundedRow out, std::uint32_t* marks, const S* x, float limit, Index depth,
                   const Lines& w) {
  constexpr int half = 16 / width;
  const bool by_parity = w.bits == 4;
  const Index spans = w.group_size / 32;
  Vf kept{};
  int outliers = 0;
  int large = 0;
  for (Index span = 0, group = 0; span < depth / 32; ++group) {
    Vf sum{};
    for (const Index end = span + spans; span < end; ++span, x += 32) {
      Vf values[2 * half];
      Vf scales[2 * half];
      std::uint32_t mark = 0;
      unroll<2 * half>([&](auto i) TREADLE_INLINED {
        const Vf value = load(x + i * width);
        mark |= above(abs(value), splat(limit)) << i * width;
        values[i] = abs(value) > limit ? Vf{} : value;
        scales[i] = abs(values[i]);
        kept += scales[i];
      });
      marks[span] = mark;
      outliers += __builtin_popcount(mark);
      spread_largest<Run>(scales);
      Vi q[2 * half];
      unroll<2 * half>([&](auto i) TREADLE_INLINED {
        const Vf steps = values[i] * (127 / max(scales[i], splat(1e-36F)));
        const Vf shifted = steps + round_shift;
        scales[i] *= 1.0F / 127;
        q[i] = as<Vi>(shifted);  // Its low byte.
        sum = fma(shifted - round_shift, scales[i], sum);
        large += __builtin_popcount(above(abs(steps), splat(coarse_steps)));
      });
      unroll<half>([&](auto i) TREADLE_INLINED {
        const Index offset = span * out.span_stride + i * width;
        store_low_bytes(out.first + offset, by_parity ? evens(q[2 * i], q[2 * i + 1]) : q[i]);
        store_low_bytes(out.second + offset,
                        by_parity ? odds(q[2 * i], q[2 * i + 1]) : q[half + i]);
      });
      float* to = out.scales + span * out.scale_stride;
      unroll<32 / Run>([&](auto run) TREADLE_INLINED {
        const float scale = scales[run * Run / width][run * Run % width];
        to[run * out.scale_copies] = to[(run + 1) * out.scale_copies - 1] = scale;
      });
    }
    out.sums[group * out.sum_stride] = sum_lanes(sum);
  }
  return {sum_lanes(kept), outliers, static_cast<int>(depth) - large};
}

/// Rounds all values but those above `Ratio` times the mean magnitude of the nonzero ones. Taking
/// those out lowers the mean, so it starts again if that has halved. False if the row is declined.
template <int Run, int Ratio, class S>
bool round_inliers(const RoundedRow& out, std::uint32_t* marks, const S* x, Index depth,
                   const Lines& w) {
  const auto [total, nonzero] = measure_row(x, depth);
  float mean = nonzero > 0 ? total / static_cast<float>(nonzero) : 1;
  while (true) {
    const Rounding found = round_row<Run>(out, marks, x, Ratio * mean, depth, w);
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
template <int Run, int Ratio, class Place, class Locate>
unsigned round_tile(Place place, Locate locate, char* memory, const OutlierLayout layout,
                    const Lines& x, Index first, Index rows, const Lines& w) {
  const Index spans = layout.depth / 32;
  auto* marks = reinterpret_cast<std::uint32_t*>(memory + layout.marks_at());
  auto* entries = reinterpret_cast<Outlier*>(memory + layout.entries_at());
  auto* starts = reinterpret_cast<std::int32_t*>(memory);
  unsigned declined = 0;
  visit_storage<float>(x.dtype, [&]<class S>(S) {
    const S* values = static_cast<const S*>(x.data) + first * x.stride;
    for (int row = 0; row < rows; ++row) {
      std::uint32_t* own = marks + row * spans;
      if (round_inliers<Run, Ratio>(place(row), own, values + row * x.stride, layout.depth, w))
        continue;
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
