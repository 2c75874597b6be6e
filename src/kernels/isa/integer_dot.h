#pragma once

// Dot products of byte codes with int8 values, four to a lane.

#include "kernels/isa/memory.h"

namespace treadle::kernels::TREADLE_ISA {
namespace {

constexpr int width = lanes<float>;

#if defined(__AVX512VNNI__) || defined(__AVXVNNI__)
constexpr bool has_signed_codes = false;
constexpr bool sums_in_pairs = false;
#elif defined(__AVX2__)
constexpr bool has_signed_codes = false;
/// Neighbouring products are first added in 16 bits, which saturate. Such pairs may add up further
/// before they are widened, which saves a multiply.
constexpr bool sums_in_pairs = true;
#else
constexpr bool has_signed_codes = true;
constexpr bool sums_in_pairs = false;
#endif

/// Has `v` computed by this point. Left to itself, the compiler reorders a tile until it spills.
template <class V>
TREADLE_INLINE void pin([[maybe_unused]] V& v) {
#if defined(__AVX2__)
  asm volatile("" : "+v"(v));
#elif defined(__aarch64__)
  asm volatile("" : "+w"(v));
#endif
}

/// The products of each lane: as two pairs if `sums_in_pairs`, and else as their sum.
TREADLE_INLINE Vi add_products(Vi sum, Vu codes, Vu values) {
#if defined(__AVX512VNNI__)
  // Spelt out, since GCC 12 copies the accumulator around the intrinsic.
  asm("vpdpbusd %2, %1, %0" : "+v"(sum) : "v"(codes), "v"(values));
  return sum;
#elif defined(__AVXVNNI__)
  asm("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sum) : "x"(codes), "x"(values));
  return sum;
#elif defined(__AVX512F__)
  const __m512i pairs = _mm512_maddubs_epi16(as<__m512i>(codes), as<__m512i>(values));
  return as<Vi>(_mm512_add_epi16(as<__m512i>(sum), pairs));
#elif defined(__AVX2__)
  const __m256i pairs = _mm256_maddubs_epi16(as<__m256i>(codes), as<__m256i>(values));
  return as<Vi>(_mm256_add_epi16(as<__m256i>(sum), pairs));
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
  return sum + pairs(a << 8 >> 8, b << 8 >> 8) + pairs(a >> 8, b >> 8);
#endif
}

/// What `add_products` has added up, as one number for each lane.
TREADLE_INLINE Vi widen(Vi sum) {
#if defined(__AVX512F__)
  if constexpr (sums_in_pairs)
    return as<Vi>(_mm512_madd_epi16(as<__m512i>(sum), _mm512_set1_epi16(1)));
#elif defined(__AVX2__)
  if constexpr (sums_in_pairs)
    return as<Vi>(_mm256_madd_epi16(as<__m256i>(sum), _mm256_set1_epi16(1)));
#endif
  return sum;
}

/// The code in each lane's byte that starts at bit `shift`.
TREADLE_INLINE Vi code_at(Vu words, std::uint32_t shift) {
#if defined(__AVX2__)
  const Vu order = generate<Vu>([](int i) { return 0x80808000 + i % 4 * 4; }) + shift / 8;
#if defined(__AVX512F__)
  return as<Vi>(_mm512_shuffle_epi8(as<__m512i>(words), as<__m512i>(order)));
#else
  return as<Vi>(_mm256_shuffle_epi8(as<__m256i>(words), as<__m256i>(order)));
#endif
#else
  return as<Vi>(words << (24 - shift)) >> 24;
#endif
}

}  // namespace
}  // namespace treadle::kernels::TREADLE_ISA
