#pragma once

// The floats of 4 and 8 bits, as the Open Compute Project's microscaling formats define them.

#include "kernels/isa/floats.h"

namespace treadle::kernels::TREADLE_ISA {
namespace {

/// None has an infinity. With 8 bits, the highest code of each sign is NaN.
template <int Bits, int MantissaBits, int Largest>
struct Minifloat {
  static constexpr int bits = Bits;
  static constexpr float largest = Largest;
  static constexpr int sign = 1 << (Bits - 1);
  static constexpr int bias = (sign >> (MantissaBits + 1)) - 1;
  static constexpr int dropped = 23 - MantissaBits;
  static constexpr float steps_per_unit = 1 << (MantissaBits + bias - 1);  // Of the subnormals.

  static TREADLE_INLINE Vf decode(Vi code) {
    const Vi body = code & (sign - 1);
    Vf size = body < (1 << MantissaBits) ? convert<Vf>(body) * (1 / steps_per_unit)
                                         : as<Vf>((body << dropped) + ((127 - bias) << 23));
    if constexpr (Bits == 8) size = body == sign - 1 ? splat(__builtin_nanf("")) : size;
    return as<Vf>(as<Vi>(size) | (code & sign) << (32 - Bits));
  }

  /// Rounds to the nearest value, ties to even, and saturates.
  static TREADLE_INLINE Vi encode(Vf x) {
    const Vf size = min(abs(x), splat(largest));
    const Vi word = as<Vi>(size);
    const Vi rounded = (word + ((1 << (dropped - 1)) - 1) + ((word >> dropped) & 1)) >> dropped;
    const Vi body = size < (1 << MantissaBits) / steps_per_unit
                        ? as<Vi>(size * steps_per_unit + round_shift) - as<int>(round_shift)
                        : rounded - ((127 - bias) << MantissaBits);
    if constexpr (Bits == 8) return (x != x ? Vi{} + (sign - 1) : body) | (as<Vi>(x) >> 31 & sign);
    return body | ((x < 0) & sign);
  }
};

using E2M1 = Minifloat<4, 1, 6>;
using E4M3 = Minifloat<8, 3, 448>;

/// `2^(code - 127)`, or NaN for code 255.
TREADLE_INLINE Vf decode_e8m0(Vi code) {
  return as<Vf>(code << 23 | ((code == 0 || code == 255) & 0x400000));
}

}  // namespace
}  // namespace treadle::kernels::TREADLE_ISA
