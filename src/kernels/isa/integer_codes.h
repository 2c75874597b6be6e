#pragma once

// Quantized codes as bytes, four to a lane.

#include "kernels/isa/codes.h"
#include "kernels/isa/integer_dot.h"

namespace treadle::kernels::TREADLE_ISA {
namespace {

// Twice an E2M1 value is an integer from -12 to 12, so a weight is affine in that plus this offset.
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

/// Gives each byte one field of `Bits` bits. Block `b` of 16 bytes finds its `2 * Bits` bytes of
/// the stream at `start(b)` within that of `blocks`, since only shuffles within blocks are cheap.
template <int Bits, class Start>
TREADLE_INLINE Vu fields_to_bytes(Vu blocks, Start /*start*/) {
  using Bytes = Vec<std::uint8_t>;
  using Pairs = Vec<std::uint16_t>;
  const auto windows = as<Pairs>(shuffle(as<Bytes>(blocks), Bytes{}, [](int i) {
    return i / 16 * 16 + Start{}(i / 16) + i % 16 / 2 * Bits / 4 + i % 2;
  }));
  const Pairs at_top =
      windows * generate<Pairs>([](int i) { return 1 << (16 - 2 * Bits - 2 * Bits * i % 8); });
  const auto low = as<Bytes>(at_top >> (16 - 2 * Bits));
  const auto high = as<Bytes>(at_top >> (8 - Bits));
  return as<Vu>(shuffle(low, high, [](int i) { return i + i % 2 * vector_bytes; }));
}

/// A byte for each field at `p`, four for each lane of `step`. The bits above a field are not zero.
template <int Bits, bool Whole>
TREADLE_INLINE Vu load_fields(const char* p, VectorStep<Whole> step) {
#if defined(__AVX2__) && !defined(__AVX512F__)
  if constexpr (Whole) {
    const __m256i ends =
        _mm256_set_m128i(load_bits<__m128i>(p + 4 * Bits - 16), load_bits<__m128i>(p));
    return fields_to_bytes<Bits>(as<Vu>(ends), [](int block) { return block * (16 - 2 * Bits); });
  }
#endif
  const Vu words = load_words(p, (Whole ? width : step.count) * Bits / 2);
  return fields_to_bytes<Bits>(
      shuffle(words, words, [](int i) { return i / 4 * Bits / 2 + i % 4; }),
      [](int block) { return block * 2 * Bits % 4; });
}

template <class F>
TREADLE_INLINE void visit_half(Dtype dtype, F f) {
  dtype == Dtype::bfloat16 ? f(BFloat16{}) : f(Float16{});
}

/// Loads lane `i` from `offsets[i]` elements on.
struct Gather {
  Index offsets[width];

  template <class Half>
  TREADLE_INLINE Vf load(const Half* p) const {
    return decode<Half>(generate<Vh>([&](int i) { return p[offsets[i]].bits; }));
  }
};

TREADLE_INLINE Vi load_bytes(const std::uint8_t* p, const Gather& gather) {
  return generate<Vi>([&](int i) { return p[gather.offsets[i]]; });
}
/// Other lanes get a code that is an ordinary number in both formats of scales.
template <bool Whole>
TREADLE_INLINE Vi load_bytes(const std::uint8_t* p, VectorStep<Whole> step) {
  return step.keep(load_bytes(p, step.count), 64);
}

constexpr int planes_of(int bits) { return bits <= 2 ? 4 : bits <= 4 ? 2 : 1; }

/// Returns `f(planes)`, with the number of planes of `w` as a constant.
template <class F>
TREADLE_INLINE auto visit_planes(const Lines& w, F f) {
  if (planes_of(w.bits) == 1) return f(std::integral_constant<int, 1>{});
  if (planes_of(w.bits) == 2) return f(std::integral_constant<int, 2>{});
  return f(std::integral_constant<int, 4>{});
}

/// A line of codes is read in "cells" of four bytes, one to a lane. Each byte holds `planes` codes
/// that follow each other, and plane `p` is code `p` of every byte.
template <int Bits, bool IsE2M1 = false>
struct Cells {
  static constexpr int planes = planes_of(Bits);
  static constexpr int codes = 4 * planes;
  /// Is added to a stored code.
  static constexpr int offset = IsE2M1 ? e2m1_offset : Bits == 8 && has_signed_codes ? -128 : 0;

  static constexpr Index bytes(Index cells) { return cells * (codes * Bits) >> 3; }

  template <bool Whole>
  static TREADLE_INLINE Vu load(const char* p, VectorStep<Whole> step) {
    if constexpr (planes * Bits == 8) {
      return step.load(reinterpret_cast<const std::uint32_t*>(p));
    } else {
      return load_fields<planes * Bits>(p, step);
    }
  }

  /// The codes of one plane as bytes.
  static TREADLE_INLINE Vu plane(Vu cells, int number) {
    if constexpr (Bits == 8) {
      return offset == 0 ? cells : cells ^ 0x80808080;
    } else {
#if defined(__aarch64__)  // It shifts bytes, so the top plane needs no mask.
      using Bytes = Vec<std::uint8_t>;
      const auto shifted = as<Vu>(as<Bytes>(cells) >> number * Bits);
      const Vu own = (number + 1) * Bits == 8 ? shifted : shifted & ((1U << Bits) - 1) * 0x01010101;
#else
      const Vu own = cells >> number * Bits & ((1U << Bits) - 1) * 0x01010101;
#endif
      return IsE2M1 ? shifted_e2m1(own) : own;
    }
  }

  /// The byte for the code in the lowest bits of each lane.
  static TREADLE_INLINE Vi lowest(Vu words) {
    const Vu code = words & ((1U << Bits) - 1);
    return IsE2M1 ? as<Vi>(shifted_e2m1(code) & 0xff) : as<Vi>(code) + offset;
  }

  static TREADLE_INLINE void prefetch_groups(const Lines& w, Index at) {
    __builtin_prefetch(static_cast<const char*>(w.scales) + at * (IsE2M1 ? 1 : 2));
    if constexpr (!IsE2M1) __builtin_prefetch(static_cast<const char*>(w.biases) + at * 2);
  }

  /// The scales and biases that go with those bytes, for the groups that `step` covers from number
  /// `at` on. That is a `Step` or a `Gather`.
  template <class Groups>
  static TREADLE_INLINE void load_groups(Vf& scales, Vf& biases, const Lines& w, Index at,
                                         const Groups& step) {
    if constexpr (IsE2M1) {
      const auto* stored = static_cast<const std::uint8_t*>(w.scales) + at;
      if (w.coding != Coding::nvfp4) {
        scales = decode_e8m0(load_bytes(stored, step));
      } else if constexpr (std::is_same_v<Groups, VectorStep<true>>) {
        scales = load_e4m3(stored);
      } else {
        scales = E4M3::decode(load_bytes(stored, step));
      }
      scales *= 0.5F;
      biases = scales * static_cast<float>(-offset);
    } else {
      visit_half(w.dtype, [&]<class S>(S) TREADLE_INLINED {
        scales = step.load(static_cast<const S*>(w.scales) + at);
        biases = step.load(static_cast<const S*>(w.biases) + at);
      });
      if constexpr (offset != 0) biases = fma(scales, splat<float>(-offset), biases);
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
