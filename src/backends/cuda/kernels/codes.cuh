#pragma once

// Quantized formats, and the kernels that turn them into numbers and back. Eight codes fill `Bits`
// bytes, so that is the unit of work.

#include "lanes.cuh"

namespace treadle::cuda {

/// `Scale` is a floating type for affine codes, and `uint8` for small floats.
template <class Scale, int Bits, int GroupSize>
struct Format {
  using ScaleType = Scale;
  using Element = Either<Bits == 4, E2M1, E4M3>;
  static constexpr int bits = Bits;
  static constexpr int group_size = GroupSize;
  static constexpr bool is_affine = !is_same<Scale, uint8>;
  using Piece = Unit<Bits & -Bits>;
  static constexpr int pieces = Bits / sizeof(Piece);

  static float minifloat_scale(unsigned code) {
    return GroupSize == 16 ? E4M3::decode(code) : decode_e8m0(code);
  }

  /// The values from `8 * octet` on.
  template <class L>
  static __forceinline__ Pack<L, 8> decode(const Codes& codes, Index octet) {
    Either<(Bits > 4), uint64, uint32> word = 0;
#pragma unroll
    for (int i = 0; i < pieces; ++i) {
      word |= static_cast<decltype(word)>(as<Piece>(codes.words)[octet * pieces + i])
              << 8 * sizeof(Piece) * i;
    }
    const Index group = octet / (GroupSize / 8);
    const auto scale = widen(as<Scale>(codes.scales)[group]);
    Pack<L, 8> values;
#pragma unroll
    for (int i = 0; i < 8; ++i) {
      const unsigned code = word >> Bits * i & ((1U << Bits) - 1);
      if constexpr (is_affine) {
        values[i] = ::fma(L(code), L(scale), L(widen(as<Scale>(codes.biases)[group])));
      } else {
        values[i] = L(Element::decode(code)) * minifloat_scale(scale);
      }
    }
    return values;
  }

  /// Stores `encode(i)` for the eight codes from `8 * octet` on.
  template <class F>
  static __forceinline__ void put(const Codes& codes, Index octet, F encode) {
    uint64 word = 0;
#pragma unroll
    for (int i = 0; i < 8; ++i) word |= static_cast<uint64>(encode(i)) << Bits * i;
#pragma unroll
    for (int i = 0; i < pieces; ++i)
      as<Piece>(codes.words)[octet * pieces + i] =
          static_cast<Piece>(word >> 8 * sizeof(Piece) * i);
  }
};

/// A thread for each eight values.
template <class F, class T>
void dequantize(const CodingParameters& p) {
  const Index octet = thread_number();
  if (octet < p.count)
    store_lanes(as<T>(p.values) + 8 * octet, F::template decode<Lane<T>>(p.codes, octet));
}

/// A thread for each group. It chooses scales as kernels/isa/quantize.cpp does.
template <class F, class T>
void quantize(const CodingParameters& p) {
  using L = Lane<T>;
  using Scale = typename F::ScaleType;
  constexpr int octets = F::group_size / 8;
  const Index group = thread_number();
  if (group >= p.count) return;
  const T* x = as<T>(p.values) + group * F::group_size;
  L low = widen(x[0]);
  L high = low;
  for (int octet = 0; octet < octets; ++octet) {
    const auto values = load_lanes<8>(x + 8 * octet);
#pragma unroll
    for (int i = 0; i < 8; ++i) {
      low = lane::minimum(low, values[i]);
      high = lane::maximum(high, values[i]);
    }
  }

  const auto put_all = [&](auto encode) {
    for (int octet = 0; octet < octets; ++octet) {
      const auto values = load_lanes<8>(x + 8 * octet);
      F::put(p.codes, group * octets + octet, [&](int i) { return encode(values[i]); });
    }
  };
  if constexpr (F::is_affine) {
    constexpr L top_code = (1 << F::bits) - 1;
    const bool from_low = F::bits == 1 || ::fabs(low) > ::fabs(high);
    const L anchor = from_low ? low : high;
    const L step = ::fmax((high - low) / top_code, L(1e-7)) * (from_low ? 1 : -1);
    const L steps_to_zero = ::rint(anchor / step);
    const L scale = F::bits == 1 || steps_to_zero == 0 ? step : anchor / steps_to_zero;
    const L bias = F::bits > 1 && steps_to_zero == 0 ? L(0) : anchor;
    as<Scale>(p.codes.scales)[group] = narrow<Scale>(scale);
    as<Scale>(p.codes.biases)[group] = narrow<Scale>(bias);
    put_all([=](L value) {
      return static_cast<int>(::fmin(::fmax(::rint((value - bias) / scale), L(0)), top_code));
    });
  } else {
    const float needed = lane::maximum(fabsf(low), fabsf(high)) / F::Element::largest;
    const unsigned code = F::group_size == 16
                              ? E4M3::encode(needed) & 127
                              : lesser((bits_as<unsigned>(needed) + 0x7fffff) >> 23, 255U);
    as<uint8>(p.codes.scales)[group] = static_cast<uint8>(code);
    const float scale = F::minifloat_scale(code);
    const float divisor = scale == 0 ? highest<float>() : scale;
    put_all([=](float value) { return F::Element::encode(value / divisor); });
  }
}

}  // namespace treadle::cuda
