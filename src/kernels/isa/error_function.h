#pragma once

// The error function and its inverse, on vectors.

#include "kernels/isa/math.h"

namespace treadle::kernels::TREADLE_ISA {
namespace {

TREADLE_INLINE Vf erf(Vf x) {
  const Vf a = min(splat(4.0F), abs(x));
  const Vf series = polynomial(a * a, 0.128379166F, -0.376126289F, 0.112836182F, -0.026855126F,
                               0.00519073382F, -0.000803076138F, 7.92036808e-05F);  // a <= 1
  const Vf log2_erfc = polynomial(a - 1.0F, -2.66841674F, -3.80721498F, -1.21650314F,
                                  -0.0592250749F, 0.0130557455F, -0.00167007442F);  // 1 <= a <= 4
  const Split split = split_exponent(log2_erfc + biased_round_shift);
  const Vf fraction = polynomial(log2_erfc - split.whole, 1.0F, 0.693147004F, 0.240222469F,
                                 0.0555071123F, 0.00967129413F, 0.0013269406F);
  return with_sign_of(a < 1.0F ? fma(series, a, a) : fma(-fraction, split.power, splat(1.0F)), x);
}

TREADLE_INLINE Vd erf(Vd x) {
  const Vd a = min(splat(6.0), abs(x));
  const Vd series = long_polynomial(
      a * a, 0.12837916709551256, -0.3761263890318336, 0.11283791670937589, -0.02686617064203849,
      0.005223977597164437, -0.000854832549435754, 0.00012055280441443138, -1.4924458263697233e-05,
      1.6443983841704077e-06, -1.618215420467092e-07, 1.360642204437551e-08,
      -7.584450620015923e-10);  // a <= 1
  const Vd log_erfc = long_polynomial(
      a - 1, -1.8496055099332482, -2.6389675142347886, -0.8431072563587507, -0.0415610980391064,
      0.010033825335662504, -0.0019779022656279195, 0.00023732101765032855, 2.6282606803292275e-05,
      -2.716979338207052e-05, 9.626234918162867e-06, -2.080369144874291e-06, 1.609688337263121e-07,
      8.577204911448308e-08, -4.639384675387072e-08, 1.295043441097035e-08, -2.384904457657284e-09,
      2.9037418137737934e-10, -2.127312521164546e-11, 7.103703447264723e-13);  // 1 <= a <= 6
  const Vd n = doublings(log_erfc);
  const Vd far = fma(-exp_fraction(log_erfc, n), two_to_the(n), splat(1.0));
  return with_sign_of(a < 1 ? fma(series, a, a) : far, x);
}

/// `erfinv(x) / x`, which is smooth in `w = -log(1 - x^2)`, for `w <= 4`.
TREADLE_INLINE Vf central_erfinv_ratio(Vf w) {
  return polynomial(w - 2.0F, 1.37721527F, 0.249768078F, -0.00196851091F, -0.00169226876F,
                    0.000216333472F, 7.76777051e-06F, -5.01232444e-06F, 2.3103e-07F,
                    8.30803231e-08F);
}
TREADLE_INLINE Vd central_erfinv_ratio(Vd w) {
  return long_polynomial(w - 2, 1.3772152115148184, 0.24976806887075081, -0.0019681435417779817,
                         -0.0016921483697706278, 0.00021593778925174475, 7.5815503711408675e-06,
                         -4.87447061173341e-06, 3.1694289983055933e-07, 6.906200737343463e-08,
                         -1.2896069776715477e-08, -2.561963659773206e-10, 2.9394101207319076e-10,
                         -2.1310285012662495e-11, -4.343090815436271e-12, 8.721622712039769e-13,
                         2.132744472829652e-14, -2.5407035924239202e-14, 4.1744615627692793e-16,
                         9.697624897477915e-16, 6.190877239159825e-17, -3.552224192259033e-17,
                         -4.855178750232602e-18);
}

/// The same from there to the largest `w`, which is 16 in float and 36.1 in double.
TREADLE_INLINE Vf outer_erfinv_ratio(Vf w) {
  return polynomial(sqrt(w) - 3.0F, 2.83297682F, 1.00167513F, 0.00944614038F, -0.00763910543F,
                    0.00567596545F, -0.0035896434F, 0.00152178388F, -7.32031913e-05F,
                    -0.00035161202F, 0.000129183754F, 1.23496311e-05F);
}
TREADLE_INLINE Vd outer_erfinv_ratio(Vd w) {
  const Vd root = sqrt(w);
  const Vd reciprocal = 1 / min(splat(6.01), root);  // It is infinite for an `x` of one.
  return root * long_polynomial(
                    reciprocal - 0.3125, 0.9480114295028851, -0.1813792395714513,
                    0.19572881866786285, 0.8145504653863711, 2.921555227838041, 10.639329302487777,
                    -54.41821106168201, -348.90792188360183, 1176.3435269797749, 8467.268459016217,
                    -38757.12588302556, -141034.6457827267, 1240990.896192401, 10094.691469299922,
                    -28602415.403792012, 97366548.9380009, 274523260.1475678, -3286025142.29082,
                    8413319087.901536, 35610319910.612656, -388382315678.4837, 1100208795094.4658,
                    4999064474459.458, -51939671065855.69, 83889653120741.69, 848422739770227.8,
                    -4162454243316695.0, -2395713373317426.0, 6.083781421064133e+16,
                    -1.1025057468267005e+17, -2.6620945654778474e+17, 1.1675802287029934e+18,
                    -1.177044752198086e+18);
}

template <FloatVector V>
TREADLE_INLINE V erfinv(V x) {
  const V w = -log((1 - x) * (1 + x));
  V ratio = central_erfinv_ratio(w);
  if (any(w > 4)) ratio = w > 4 ? outer_erfinv_ratio(w) : ratio;
  return ratio * x;
}

}  // namespace
}  // namespace treadle::kernels::TREADLE_ISA
