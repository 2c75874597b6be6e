#pragma once

// The common functions of complex vectors. Each is right wherever its result is finite; the other
// lanes must be computed again, with the special cases of the C library.

#include "kernels/isa/math.h"
#include "kernels/isa/trigonometry.h"

namespace treadle::kernels::TREADLE_ISA {
namespace {

struct ComplexVector {
  Vf re;
  Vf im;
};

/// In double, the squares of floats are exact and never leave the range.
TREADLE_INLINE Vd squared_modulus(Vd re, Vd im) { return fma(re, re, im * im); }

TREADLE_INLINE ComplexVector abs(ComplexVector z) {
  const auto modulus = [](Vd re, Vd im) TREADLE_INLINED { return sqrt(squared_modulus(re, im)); };
  return {in_double(modulus, z.re, z.im), Vf{}};
}

TREADLE_INLINE ComplexVector divide(ComplexVector a, ComplexVector b) {
  const auto projection = [](Vd a_re, Vd a_im, Vd b_re, Vd b_im) TREADLE_INLINED {
    return fma(a_re, b_re, a_im * b_im) / squared_modulus(b_re, b_im);
  };
  return {in_double(projection, a.re, a.im, b.re, b.im),
          in_double(projection, a.im, -a.re, b.re, b.im)};
}

TREADLE_INLINE ComplexVector sqrt(ComplexVector z) {
  const auto larger_part = [](Vd re, Vd im) TREADLE_INLINED {
    return sqrt(0.5 * (sqrt(squared_modulus(re, im)) + abs(re)));
  };
  const Vf larger = in_double(larger_part, z.re, z.im);
  const Vf smaller = abs(z.im) / (2 * larger);
  return {z.re < 0 ? smaller : larger, with_sign_of(z.re < 0 ? larger : smaller, z.im)};
}

TREADLE_INLINE ComplexVector exp(ComplexVector z) {
  const Vf modulus = exp(z.re);
  const ReducedAngle angle = reduce_angle(z.im);
  return {modulus * sine(angle, 1), modulus * (z.im == 0 ? z.im : sine(angle, 0))};
}

TREADLE_INLINE ComplexVector log(ComplexVector z) {
  const auto log_modulus = [](Vd re, Vd im)
                               TREADLE_INLINED { return 0.5 * log(squared_modulus(re, im)); };
  return {in_double(log_modulus, z.re, z.im), arctan2(z.im, z.re)};
}

}  // namespace
}  // namespace treadle::kernels::TREADLE_ISA
