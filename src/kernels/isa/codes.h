#pragma once

// Taking quantized codes out of their stream of bits.

#include "kernels/isa/memory.h"
#include "kernels/isa/minifloat.h"

namespace treadle::kernels::TREADLE_ISA {
namespace {

/// Field `first + i` of `Bits` bits in lane `i`. `source` holds just the words that these fields
/// fill.
template <int Bits, int First = 0>
TREADLE_INLINE Vu fields_of(Vu source) {
  const Vu shift = generate<Vu>([](int i) { return (First + i) * Bits % 32; });
  Vu fields = shuffle(source, source, [](int i) { return (First + i) * Bits / 32; }) >> shift;
  if constexpr (32 % Bits != 0) {
    const Vu next = shuffle(
        source, source, [](int i) { return min((First + i) * Bits / 32 + 1, lanes<float> - 1); });
    fields |= next << 1 << (31 - shift);
  }
  return fields & ((1U << Bits) - 1);
}

/// The first `bytes` at `p`, and zeros. With AVX2, they must be whole words.
TREADLE_INLINE Vu load_words(const void* p, Index bytes) {
#if defined(__AVX512F__)
  // A masked load spans its whole width, and so crosses a cache line more often than it must.
  if (__builtin_constant_p(bytes) && bytes <= 32) {
    const auto mask = static_cast<std::uint32_t>((1ULL << bytes) - 1);
    return as<Vu>(bytes <= 16 ? _mm512_zextsi128_si512(_mm_maskz_loadu_epi8(mask, p))
                              : _mm512_zextsi256_si512(_mm256_maskz_loadu_epi8(mask, p)));
  }
#endif
  return as<Vu>(load_bits<Vec<std::uint8_t>>(p, bytes));
}

/// Calls `f(i, codes)` for each vector among the `Count` codes at `words`.
template <int Bits, int Count, class F>
TREADLE_INLINE void unpack_codes(const std::uint32_t* words, F f) {
  constexpr int width = lanes<float>;
  if constexpr (Bits * Count <= 32 * width) {
    const Vu source = load_words(words, Bits * Count / 8);
    unroll<Count / width>([&]<class Part>(Part) TREADLE_INLINED {
      f(Part::value * width, as<Vi>(fields_of<Bits, Part::value * width>(source)));
    });
  } else {
    unroll<2>([&](int half) TREADLE_INLINED {
      const auto* start = reinterpret_cast<const char*>(words) + half * Bits * Count / 16;
      const Vu source = load_words(start, Bits * Count / 16);
      unroll<Count / 2 / width>([&]<class Part>(Part) TREADLE_INLINED {
        f(half * Count / 2 + Part::value * width,
          as<Vi>(fields_of<Bits, Part::value * width>(source)));
      });
    });
  }
}

/// The first `count` bytes, one to a lane, and zeros.
TREADLE_INLINE Vi load_bytes(const std::uint8_t* p, Index count) {
#if defined(__AVX512F__)
  return as<Vi>(_mm512_cvtepu8_epi32(_mm_maskz_loadu_epi8((1U << count) - 1, p)));
#else
#if defined(__AVX2__)
  if (count == lanes<float>) return as<Vi>(_mm256_cvtepu8_epi32(_mm_loadu_si64(p)));
#endif
  return generate<Vi>([&](int i) { return i < count ? p[i] : 0; });
#endif
}

/// E4M3 codes, with their signs extended to 16 bits, as float16 of 1/256 of their values. The carry
/// makes their NaN one too.
template <class Words>
TREADLE_INLINE Words e4m3_as_float16(Words codes) {
  const Words moved = codes << 7 & 0xbf80;
  return moved | ((moved + 0x80) & 0x4000);
}

/// A vector of E4M3 floats.
TREADLE_INLINE Vf load_e4m3(const std::uint8_t* p) {
#if defined(__AVX512F__)
  return decode<Float16>(e4m3_as_float16(as<Vh>(_mm256_cvtepi8_epi16(load_bits<__m128i>(p))))) *
         256;
#elif defined(__AVX2__)
  return decode<Float16>(e4m3_as_float16(as<Vh>(_mm_cvtepi8_epi16(_mm_loadu_si64(p))))) * 256;
#elif defined(__aarch64__)
  const auto bytes = vreinterpret_s8_u32(vdup_n_u32(load_bits<std::uint32_t>(p)));
  return decode<Float16>(e4m3_as_float16(as<Vh>(vget_low_s16(vmovl_s8(bytes))))) * 256;
#else
  return E4M3::decode(load_bytes(p, lanes<float>));
#endif
}

/// Calls `f(i, values)` for each vector among the 16 small floats at `words`.
template <class Element, class F>
TREADLE_INLINE void unpack_minifloats(const std::uint32_t* words, F f) {
#if defined(__AVX512F__)
  if constexpr (Element::bits == 4) {
    const Vi source = as<Vi>(splat(load_bits<std::uint64_t>(words)));
    const Vi nibbles = shuffle(source, source, [](int i) { return i / 8; }) >> (iota<Vi>() % 8 * 4);
    return f(0, permute(Element::decode(iota<Vi>()), nibbles));
  }
#endif
#if defined(__AVX2__) && !defined(__AVX512F__)
  if constexpr (Element::bits == 8) {
    const auto halves = as<__m256i>(
        e4m3_as_float16(as<Vec<std::uint16_t>>(_mm256_cvtepi8_epi16(load_bits<__m128i>(words)))));
    f(0, _mm256_cvtph_ps(_mm256_castsi256_si128(halves)) * 256);
    return f(8, _mm256_cvtph_ps(_mm256_extracti128_si256(halves, 1)) * 256);
  }
#endif
  if constexpr (Element::bits == 8) {
    return unroll<16 / lanes<float>>([&](auto part) TREADLE_INLINED {
      f(part * lanes<float>,
        load_e4m3(reinterpret_cast<const std::uint8_t*>(words) + part * lanes<float>));
    });
  }
  unpack_codes<Element::bits, 16>(
      words, [&](int i, Vi codes) TREADLE_INLINED { f(i, Element::decode(codes)); });
}

/// `count` scales of `lines`, at most a vector, from number `at` on; the other lanes are finite.
TREADLE_INLINE Vf load_scales(const Lines& lines, const void* scales, Index at, Index count) {
  if (lines.dtype == Dtype::bfloat16) return load(static_cast<const BFloat16*>(scales) + at, count);
  if (lines.dtype == Dtype::float16) return load(static_cast<const Float16*>(scales) + at, count);
  if (lines.dtype == Dtype::float32) return load(static_cast<const float*>(scales) + at, count);
  const Vi codes = load_bytes(static_cast<const std::uint8_t*>(scales) + at, count);
  if (lines.coding == Coding::nvfp4) return E4M3::decode(codes);
  return iota<Vi>() < static_cast<int>(count) ? decode_e8m0(codes) : Vf{};
}

}  // namespace
}  // namespace treadle::kernels::TREADLE_ISA
