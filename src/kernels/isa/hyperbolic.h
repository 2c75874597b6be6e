#pragma once

// The hyperbolic functions and their inverses, on vectors.

#include "kernels/isa/math.h"

namespace treadle::kernels::TREADLE_ISA {
namespace {

/// The hyperbolic sine or cosine of `a >= 0`, by the addition theorem for `a = n ln 2 + r`.
template <bool IsSine, FloatVector V>
TREADLE_INLINE V hyperbolic(V a) {
  a = min(constant<V>(90, 711), a);
  const V n = doublings(a);
  const V r = exp_rest(a, n);
  const V z = r * r;
  // All is divided by four, so that only the last step can overflow.
  const V rising = two_to_the(n, -3);
  const V falling = two_to_the(-min(constant<V>(64), n), -3);
  const V own = IsSine ? rising - falling : rising + falling;
  const V other = IsSine ? rising + falling : rising - falling;
  return 4 * (own + fma(other, fma(sinh_series(z) * z, r, r), own * (cosh_series(z) * z)));
}

template <FloatVector V>
TREADLE_INLINE V sinh(V x) {
  return abs(x) < constant<V>(negligible) ? x : with_sign_of(hyperbolic<true>(abs(x)), x);
}
template <FloatVector V>
TREADLE_INLINE V cosh(V x) {
  return hyperbolic<false>(abs(x));
}

/// `(tanh(a) - a) / a^3` for `z = a^2`, up to an `a` of 0.8 in float and of 0.7 in double.
TREADLE_INLINE Vf tanh_series(Vf z) {
  return polynomial(z, -0.333333015F, 0.133323044F, -0.0538579635F, 0.0213199612F, -0.00743304798F,
                    0.00159694185F);
}
TREADLE_INLINE Vd tanh_series(Vd z) {
  return long_polynomial(z, -0.333333333333331, 0.13333333333300335, -0.053968253952050675,
                         0.021869488136208738, -0.008863229728651214, 0.003592074258796015,
                         -0.001455500103166427, 0.000588597408929468, -0.00023487839318740144,
                         8.817969378403358e-05, -2.7110519344922346e-05, 4.815042422327609e-06);
}

template <FloatVector V>
TREADLE_INLINE V tanh(V x) {
  const V a = abs(x);
  const V z = a * a;
  const V bounded = min(constant<V>(40), a + a);
  const V n = doublings(bounded);
  const V far = 1 - 2 / (exp_fraction(bounded, n) * two_to_the(n) + 1);
  return with_sign_of(a < constant<V>(0.8F, 0.7) ? fma(tanh_series(z) * z, a, a) : far, x);
}

// From here on, arcsinh and arccosh are log(2a), and a square could overflow.
constexpr double far_from_one = 0x1p60;

/// `log1p(near)`, or `log(2a)` if `a` is far from one.
template <FloatVector V>
TREADLE_INLINE V log_of_growth(V a, V near) {
  const auto is_far = a > constant<V>(far_from_one);
  return log1p(is_far ? a : near) + (is_far ? constant<V>(ln2) : V{});
}

template <FloatVector V>
TREADLE_INLINE V arcsinh(V x) {
  const V a = abs(x);
  const V z = a * a;
  return with_sign_of(log_of_growth(a, a + z / (1 + sqrt(1 + z))), x);
}

template <FloatVector V>
TREADLE_INLINE V arccosh(V x) {
  const V t = x - 1;
  return x < 1 ? not_a_number<V>() : log_of_growth(x, t + sqrt(fma(t, t, t + t)));
}

template <FloatVector V>
TREADLE_INLINE V arctanh(V x) {
  const V a = abs(x);
  return with_sign_of(0.5F * log1p((a + a) / (1 - a)), x);
}

}  // namespace
}  // namespace treadle::kernels::TREADLE_ISA
