#pragma once

// The floats of 4 and 8 bits, as in kernels/isa/minifloat.h.

#include "common.cuh"

namespace treadle::cuda {

template <int Bits, int MantissaBits, int Largest>
struct Minifloat {
  static constexpr float largest = Largest;
  static constexpr int sign = 1 << (Bits - 1);
  static constexpr int bias = (sign >> (MantissaBits + 1)) - 1;
  static constexpr int dropped = 23 - MantissaBits;
  static constexpr float steps_per_unit = 1 << (MantissaBits + bias - 1);  // Of the subnormals.

  static float decode(unsigned code) {
    const unsigned body = code & (sign - 1);
    float size = body < (1 << MantissaBits)
                     ? body / steps_per_unit
                     : bits_as<float>((body << dropped) + ((127 - bias) << 23));
    if (Bits == 8 && body == sign - 1) size = not_a_number();
    return (code & sign) != 0 ? -size : size;
  }

  static unsigned encode(float x) {
    const float size = fminf(fabsf(x), largest);
    const int word = bits_as<int>(size);
    const int nearest = (word + ((1 << (dropped - 1)) - 1) + ((word >> dropped) & 1)) >> dropped;
    const int body = size < (1 << MantissaBits) / steps_per_unit
                         ? static_cast<int>(rintf(size * steps_per_unit))
                         : nearest - ((127 - bias) << MantissaBits);
    if (Bits == 8) return (x != x ? sign - 1 : body) | (bits_as<int>(x) >> 31 & sign);
    return body | (x < 0 ? sign : 0);
  }
};

using E2M1 = Minifloat<4, 1, 6>;
using E4M3 = Minifloat<8, 3, 448>;

inline float decode_e8m0(unsigned code) {
  return bits_as<float>(code << 23 | (code == 0 || code == 255 ? 0x400000 : 0));
}

}  // namespace treadle::cuda
