#pragma once

// What the matmuls of a few rows share. Their right operand streams past once, as it is stored.

#include "kernels/isa/lines.h"

namespace treadle::kernels::TREADLE_ISA {
namespace {

/// As `load`. With AVX2, a bfloat16 takes one shuffle here instead of a shuffle and a shift.
template <class S>
TREADLE_INLINE auto load_streamed(const S* p) {
#if defined(__AVX2__) && !defined(__AVX512F__)
  if constexpr (std::is_same_v<S, BFloat16>) {
    const Vu places = generate<Vu>([](int i) { return 0x01008080U + 0x02020000U * i; });
    return as<Vf>(_mm256_shuffle_epi8(_mm256_broadcastsi128_si256(load_bits<__m128i>(p)),
                                      as<__m256i>(places)));
  }
#endif
  return load(p);
}

/// The memory that a loop asks for as it goes. The processor's own guesses lose their way among
/// several short lines, and stop while other work is done.
struct Lookahead {
  const char* next;
  Index step;

  template <int Bytes>
  TREADLE_INLINE void ask(Index offset = 0) const {
    unroll<(Bytes + 63) / 64>([&](auto i)
                                  TREADLE_INLINED { __builtin_prefetch(next + offset + 64 * i); });
  }
  TREADLE_INLINE void advance() { next += step; }
};

TREADLE_INLINE constexpr Index pieces(Index count, Index most) { return (count + most - 1) / most; }

/// Calls `f(row, height)` for as few runs of rows as have at most `Most` each, with `height` a
/// constant. The runs are about equal, since a low tile would wait for its own sums.
template <int Most, class F>
TREADLE_INLINE void for_each_height(Index rows, F f) {
  for (Index row = 0, left = pieces(rows, Most); left > 0; --left) {
    const Index height = left == 1 ? rows - row : pieces(rows - row, left);
    with_constant<Most>(height, [&](auto constant) TREADLE_INLINED { f(row, constant); });
    row += height;
  }
}

}  // namespace
}  // namespace treadle::kernels::TREADLE_ISA
