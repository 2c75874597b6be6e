#pragma once

// One float row times mxfp8 lines. Their codes span 18 bits, so bytes cannot multiply them; they
// are decoded in registers instead.

#include "kernels/isa/codes.h"

namespace treadle::kernels::TREADLE_ISA {
namespace {

inline void multiply_e4m3_lines(float* out, const float* x, const Lines w, const Block block) {
  constexpr int parts = 4;  // Of the block, which are read side by side.
  constexpr Index prefetched_bytes = 768;
  constexpr int width = lanes<float>;
  const Index length = (block.columns + parts - 1) / parts;
  const Index groups = block.depth / 32;
  for (Index i = 0; i < length; ++i) {
    const auto column = [&](int part) { return min(part * length + i, block.columns - 1); };
    const std::uint32_t* lines[parts];
    unroll<parts>([&](auto j) TREADLE_INLINED {
      lines[j] = static_cast<const std::uint32_t*>(w.data) + (block.column + column(j)) * w.stride;
    });
    Vf totals[parts] = {};
    for (Index first = 0; first < groups; first += width) {
      const Index count = min<Index>(width, groups - first);
      float scales[parts][width];
      unroll<parts>([&](auto j) TREADLE_INLINED {
        const auto* codes = static_cast<const std::uint8_t*>(w.scales) +
                            (block.column + column(j)) * w.scale_stride + first;
        __builtin_prefetch(codes + 64);
        store(scales[j], decode_e8m0(load_bytes(codes, count)));
      });
      for (Index group = first; group < first + count; ++group) {
        unroll<parts>([&](auto j) TREADLE_INLINED {
          __builtin_prefetch(lines[j] + 8 * group + prefetched_bytes / 4);
          Vf sum{};
          unroll<2>([&](auto half) TREADLE_INLINED {
            unpack_minifloats<E4M3>(lines[j] + 8 * group + 4 * half,
                                    [&](int k, Vf values) TREADLE_INLINED {
                                      sum = fma(values, load(x + 32 * group + 16 * half + k), sum);
                                    });
          });
          totals[j] = fma(sum, splat(scales[j][group - first]), totals[j]);
        });
      }
    }
    float results[parts];
    sum_each<parts>(totals, results);
    unroll<parts>([&](auto j) TREADLE_INLINED { out[column(j)] = results[j]; });
  }
}

}  // namespace
}  // namespace treadle::kernels::TREADLE_ISA
