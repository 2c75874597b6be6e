#pragma once

// Quantized codes as unsigned bytes, four to a lane, and their dot products with int8 values.

#include "kernels/isa/codes.h"

namespace treadle::kernels::TREADLE_ISA {
namespace {

constexpr int width = lanes<float>;
constexpr std::uint32_t low_nibbles = 0x0f0f0f0f;

/// Adds to each lane the dot product of its four codes, each below 128, and its four int8 values.
TREADLE_INLINE Vi dot_small(Vi sum, Vu codes, Vu values) {
#if defined(__AVX512VNNI__)
  // Spelt out, since GCC 12 copies the accumulator around the intrinsic.
  asm("vpdpbusd %2, %1, %0" : "+v"(sum) : "v"(codes), "v"(values));
  return sum;
#elif defined(__AVX512F__)
  const __m512i pairs = _mm512_maddubs_epi16(as<__m512i>(codes), as<__m512i>(values));
  return sum + as<Vi>(_mm512_madd_epi16(pairs, _mm512_set1_epi16(1)));
#elif defined(__AVX2__)
  const __m256i pairs = _mm256_maddubs_epi16(as<__m256i>(codes), as<__m256i>(values));
  return sum + as<Vi>(_mm256_madd_epi16(pairs, _mm256_set1_epi16(1)));
#elif defined(__ARM_FEATURE_DOTPROD)
  return vdotq_s32(sum, as<int8x16_t>(codes), as<int8x16_t>(values));
#elif defined(__aarch64__)
  const auto a = as<int8x16_t>(codes);
  const auto b = as<int8x16_t>(values);
  return vpadalq_s16(sum,
                     vpaddq_s16(vmull_s8(vget_low_s8(a), vget_low_s8(b)), vmull_high_s8(a, b)));
#else
  using Words = Vec<std::int16_t>;
  const auto a = as<Words>(codes);
  const auto b = as<Words>(values);
  const auto pairs = [](Words x, Words y) {
    return as<Vi>(_mm_madd_epi16(as<__m128i>(x), as<__m128i>(y)));
  };
  return sum + pairs(a & 0xff, b << 8 >> 8) + pairs(a >> 8, b >> 8);
#endif
}

/// Only VNNI takes codes up to 255 without saturating.
#if defined(__AVX512VNNI__)
constexpr bool splits_bytes = false;
#else
constexpr bool splits_bytes = true;
#endif

/// The same; with `Split`, a nibble at a time.
template <bool Split>
TREADLE_INLINE Vi dot(Vi sum, Vu codes, Vu values) {
  if constexpr (Split) {
    return dot_small(sum, codes & low_nibbles, values) +
           (dot_small(Vi{}, (codes >> 4) & low_nibbles, values) << 4);
  }
  return dot_small(sum, codes, values);
}

/// AVX2 multiplies bytes to pairs of 16 bits. Adding those before they are widened saves a
/// multiply.
#if defined(__AVX2__) && !defined(__AVX512F__)
constexpr bool sums_in_pairs = true;
TREADLE_INLINE Vi add_pairs(Vi pairs, Vu codes, Vu values) {
  const __m256i products = _mm256_maddubs_epi16(as<__m256i>(codes), as<__m256i>(values));
  return in_register(as<Vi>(_mm256_add_epi16(as<__m256i>(pairs), products)));
}
TREADLE_INLINE Vi widen_pairs(Vi pairs, std::int16_t factor) {
  return as<Vi>(_mm256_madd_epi16(as<__m256i>(pairs), _mm256_set1_epi16(factor)));
}
#else
constexpr bool sums_in_pairs = false;
TREADLE_INLINE Vi add_pairs(Vi sum, Vu codes, Vu values) { return dot_small(sum, codes, values); }
TREADLE_INLINE Vi widen_pairs(Vi sum, std::int16_t factor) { return sum * factor; }
#endif

/// The byte of each lane that starts at bit `shift`.
TREADLE_INLINE Vi byte_of(Vu words, std::uint32_t shift) {
#if defined(__AVX2__)
  const Vu order = generate<Vu>([](int i) { return 0x80808000 + i % 4 * 4; }) + shift / 8;
#if defined(__AVX512F__)
  return as<Vi>(_mm512_shuffle_epi8(as<__m512i>(words), as<__m512i>(order)));
#else
  return as<Vi>(_mm256_shuffle_epi8(as<__m256i>(words), as<__m256i>(order)));
#endif
#else
  return as<Vi>(words >> shift & 0xff);
#endif
}

// Twice an E2M1 value is an integer from -12 to 12, so mxfp4 is affine in that plus this offset.
constexpr int e2m1_offset = 12;

TREADLE_INLINE Vu shifted_e2m1(Vu nibbles) {
  using Bytes = Vec<std::uint8_t>;
  const Bytes table = generate<Bytes>([](int i) {
    constexpr int doubled[] = {0, 1, 2, 3, 4, 6, 8, 12};
    return e2m1_offset + (i % 16 < 8 ? doubled[i % 8] : -doubled[i % 8]);
  });
#if defined(__AVX512F__)
  return as<Vu>(_mm512_shuffle_epi8(as<__m512i>(table), as<__m512i>(nibbles)));
#elif defined(__AVX2__)
  return as<Vu>(_mm256_shuffle_epi8(as<__m256i>(table), as<__m256i>(nibbles)));
#elif defined(__aarch64__)
  return as<Vu>(vqtbl1q_u8(table, as<Bytes>(nibbles)));
#else
  return as<Vu>(generate<Bytes>([&](int i) { return table[as<Bytes>(nibbles)[i]]; }));
#endif
}

/// A line of codes is read in "cells", one to a lane. A cell holds four codes; with 4 bits it holds
/// eight, of which the even ones are its first plane and the odd ones its second.
template <int Bits, bool IsE2M1 = false>
struct Cells {
  static constexpr int planes = Bits == 4 ? 2 : 1;
  static constexpr int codes = 4 * planes;
  static constexpr bool split = Bits == 8 && splits_bytes;

  static constexpr Index bytes(Index cells) { return cells * (codes * Bits) >> 3; }

  template <bool Whole>
  static TREADLE_INLINE Vu load(const char* p, Step<Whole> step) {
    if constexpr (codes * Bits == 32) {
      return step.load(reinterpret_cast<const std::uint32_t*>(p));
    } else {
      return fields_of<codes * Bits>(load_words(p, bytes(Whole ? width : step.count)));
    }
  }

  /// The codes of one plane as bytes.
  static TREADLE_INLINE Vu plane(Vu cells, int number) {
    if constexpr (Bits == 8) {
      return cells;
    } else if constexpr (Bits == 4) {
      const Vu nibbles = (number == 0 ? cells : cells >> 4) & low_nibbles;
      return IsE2M1 ? shifted_e2m1(nibbles) : nibbles;
    } else {
      constexpr std::uint32_t pair = (1U << 2 * Bits) - 1;
      constexpr std::uint32_t single = ((1U << Bits) - 1) * 0x10001;
      const Vu pairs = (cells & pair) | (cells << (16 - 2 * Bits) & pair << 16);
      return (pairs & single) | (pairs << (8 - Bits) & single << 8);
    }
  }

  /// The byte for the code in the lowest bits of each lane.
  static TREADLE_INLINE Vi lowest(Vu words) {
    const Vu code = words & ((1U << Bits) - 1);
    return as<Vi>(IsE2M1 ? shifted_e2m1(code) & 0xff : code);
  }

  /// The scales and biases that go with those bytes, for `count` groups from number `at` on.
  static TREADLE_INLINE void load_factors(Vf& scales, Vf& biases, const Lines& w, Index at,
                                          Index count) {
    scales = load_scales(w, w.scales, at, count);
    if constexpr (IsE2M1) {
      scales *= 0.5F;
      biases = scales * static_cast<float>(-e2m1_offset);
    } else {
      biases = load_scales(w, w.biases, at, count);
    }
  }
};

/// Calls `f(Cells{})` for the format of `w`.
template <class F>
TREADLE_INLINE void visit_cells(const Lines& w, F f) {
  if (w.coding != Coding::affine) return f(Cells<4, true>{});
  with_constant<8>(w.bits, [&]<class Bits>(Bits) TREADLE_INLINED {
    if constexpr (Bits::value != 7) f(Cells<Bits::value>{});
  });
}

}  // namespace
}  // namespace treadle::kernels::TREADLE_ISA
