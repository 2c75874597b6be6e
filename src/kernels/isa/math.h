#pragma once

// Elementary functions on vectors. Each polynomial is a minimax fit on the stated interval, rounded
// to float one coefficient at a time. The error bounds are tested in tests/native.

#include "kernels/isa/simd.h"

namespace treadle::kernels::TREADLE_ISA {
namespace {

/// `c0 + x * (c1 + x * ...)`.
template <class... Higher>
TREADLE_INLINE Vf polynomial(Vf x, float c0, Higher... higher) {
  if constexpr (sizeof...(higher) == 0) {
    return splat(c0);
  } else {
    return fma(polynomial(x, higher...), x, splat(c0));
  }
}

TREADLE_INLINE Vf abs(Vf x) { return as<Vf>(as<Vu>(x) & 0x7fffffff); }
TREADLE_INLINE Vf with_sign_of(Vf size, Vf x) {
  return as<Vf>(as<Vu>(size) | (as<Vu>(x) & 0x80000000));
}

// Adding this rounds a float of size below 2^22 to an integer, which then fills the low bits.
constexpr float round_shift = 0x1.8p23F;
// ln 2 in two parts, the first short enough that its product with an exponent is exact.
constexpr float ln2_high = 0x1.62e4p-1F;
constexpr float ln2_low = 0x1.7f7d1cp-20F;

// The same, and the low bits are then those of a float's exponent.
constexpr float biased_round_shift = round_shift + 127;

struct Split {
  Vf whole;
  Vf power;  ///< Two to the `whole`, which is from -126 to 127; and zero for -127.
};
TREADLE_INLINE Split split_exponent(Vf shifted) {
  return {shifted - biased_round_shift, as<Vf>(as<Vu>(shifted) << 23)};
}

/// `exp(x) / 2^n`, for the `n` that brings it nearest to one.
TREADLE_INLINE Vf exp_fraction(Vf x, Vf n) {
  const Vf r = fma(n, splat(-ln2_low), fma(n, splat(-ln2_high), x));  // |r| <= ln 2 / 2
  return polynomial(r, 1.0F, 1.0F, 0.5F, 0.166665196F, 0.0416663922F, 0.00836883578F,
                    0.00139415381F);
}

/// Within 2 ulp.
TREADLE_INLINE Vf exp(Vf x) {
  // Zeros are put in afterwards: a product that underflows is very slow on some processors, and
  // masked attention scores would make many.
  const auto vanishes = x < -104.0F;
  x = vanishes ? Vf{} : min(splat(89.0F), x);
  const Vf shifted = fma(x, splat(1.44269504F), splat(round_shift));
  const Vf n = shifted - round_shift;
  const Vf power = exp_fraction(x, n);
#if defined(__AVX512F__)
  const Vf scaled = _mm512_scalef_ps(power, n);
#else
  const Vi whole = as<Vi>(shifted) - as<int>(round_shift);
  const Vi half = whole >> 1;  // Two steps reach the subnormal and the infinite results.
  const Vf scaled = power * as<Vf>((half + 127) << 23) * as<Vf>((whole - half + 127) << 23);
#endif
  return vanishes ? Vf{} : scaled;
}

TREADLE_INLINE Vd exp(Vd x) {
  return generate<Vd>([&](int i) { return __builtin_exp(x[i]); });
}

/// `exp` for `x <= 0`, as a weight beside one of 1: results below 1e-38 may be zero.
TREADLE_INLINE Vf exp_weight(Vf x) {
  x = max(splat(-88.0F), x);
  const Split split = split_exponent(fma(x, splat(1.44269504F), splat(biased_round_shift)));
  return exp_fraction(x, split.whole) * split.power;
}
TREADLE_INLINE Vd log(Vd x) {
  return generate<Vd>([&](int i) { return __builtin_log(x[i]); });
}
TREADLE_INLINE Vd exp_weight(Vd x) { return exp(x); }

/// Within 2 ulp.
TREADLE_INLINE Vf log(Vf x) {
  const auto subnormal = x < 0x1p-126F;
  const Vi word = as<Vi>(subnormal ? x * 0x1p23F : x);
  const Vi exponent = (word - as<int>(0.70710678F)) >> 23;
  const Vf f = as<Vf>(word - (exponent << 23)) - 1.0F;  // -0.293 <= f <= 0.415
  const Vf e = convert<Vf>(subnormal ? exponent - 23 : exponent);
  const Vf tail = polynomial(f, -0.5F, 0.333333164F, -0.250008106F, 0.20002301F, -0.16624552F,
                             0.141809568F, -0.131286293F, 0.128828481F, -0.0786100477F);
  const Vf y = fma(e, splat(ln2_high), f + fma(f * f, tail, e * ln2_low));
  const Vf beyond = x == 0 ? splat(-infinity<float>) : x > 0 ? x : splat(__builtin_nanf(""));
  return x > 0 && x < infinity<float> ? y : beyond;
}

/// Within 3 ulp.
TREADLE_INLINE Vf log1p(Vf x) {
  const Vf sum = x + 1.0F;
  const Vf lost = (x - (sum - 1.0F)) / sum;
  return x == 0 ? x : log(sum) + (sum > 0 && sum < 0x1p24F ? lost : Vf{});
}

/// Within 3 ulp.
TREADLE_INLINE Vf sigmoid(Vf x) {
  const Vf small = exp(-abs(x));
  return (x < 0 ? small : splat(1.0F)) / (1.0F + small);
}

/// Within 2 ulp.
TREADLE_INLINE Vf tanh(Vf x) {
  const Vf a = abs(x);
  const Vf z = a * a;
  const Vf series = polynomial(z, -0.333333015F, 0.133323044F, -0.0538579635F, 0.0213199612F,
                               -0.00743304798F, 0.00159694185F);  // a <= 0.8
  return with_sign_of(a < 0.8F ? fma(series * z, a, a) : 1.0F - 2.0F / (exp(a + a) + 1.0F), x);
}

/// Within 2 ulp.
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

/// Within 4 ulp. `erfinv(x) / x` is smooth in `w = -log(1 - x^2)`, and for large `w` in its root.
TREADLE_INLINE Vf erfinv(Vf x) {
  const Vf w = -log((1.0F - x) * (1.0F + x));
  Vf ratio = polynomial(w - 2.0F, 1.37721527F, 0.249768078F, -0.00196851091F, -0.00169226876F,
                        0.000216333472F, 7.76777051e-06F, -5.01232444e-06F, 2.3103e-07F,
                        8.30803231e-08F);  // w <= 4
  if (any(w > 4.0F)) {
    const Vf tail = polynomial(sqrt(w) - 3.0F, 2.83297682F, 1.00167513F, 0.00944614038F,
                               -0.00763910543F, 0.00567596545F, -0.0035896434F, 0.00152178388F,
                               -7.32031913e-05F, -0.00035161202F, 0.000129183754F, 1.23496311e-05F);
    ratio = w > 4.0F ? tail : ratio;  // 4 <= w <= 16
  }
  return ratio * x;
}

/// An angle as whole quarter turns and a rest of at most pi/4.
struct ReducedAngle {
  Vu quarters;
  Vf rest;
};
// The size up to which `reduce_angle` is accurate.
constexpr float reducible_angle = 0x1p20F;

TREADLE_INLINE ReducedAngle reduce_angle(const Vd (&halves)[2]) {
  using HalfVector = Vec<float, lanes<double>>;
  Vu turns[2];
  HalfVector rests[2];
  unroll<2>([&](auto i) TREADLE_INLINED {
    const Vd shifted = fma(halves[i], splat(0.6366197723675814), splat(0x1.8p52));
    const Vd n = shifted - 0x1.8p52;
    turns[i] = as<Vu>(shifted);
    rests[i] = convert<HalfVector>(halves[i] - n * 0x1.921fb544p0 - n * 0x1.0b4611a626331p-34);
  });
  return {evens(turns[0], turns[1]),
          shuffle<lanes<float>>(rests[0], rests[1], [](int i) { return i; })};
}

/// The sine of the angle plus `extra` quarter turns.
TREADLE_INLINE Vf sine(ReducedAngle angle, unsigned extra) {
  const Vf r = angle.rest;
  const Vf z = r * r;
  const Vf odd = fma(polynomial(z, -0.166666552F, 0.00833218824F, -0.00019517995F) * z, r, r);
  const Vf even = polynomial(z, 1.0F, -0.5F, 0.0416666456F, -0.0013887299F, 2.443021e-05F);
  const Vu quarters = angle.quarters + extra;
  return as<Vf>(as<Vu>((quarters & 1) != 0 ? even : odd) ^ (quarters & 2) << 30);
}

/// The floats of `x` as two vectors of doubles.
TREADLE_INLINE void to_doubles(Vf x, Vd (&halves)[2]) {
  halves[0] = convert<Vd>(shuffle<lanes<double>>(x, x, [](int i) { return i; }));
  halves[1] = convert<Vd>(shuffle<lanes<double>>(x, x, [](int i) { return i + lanes<double>; }));
}

TREADLE_INLINE Vf sine(Vf x, unsigned extra, float (*exact)(float)) {
  Vd halves[2];
  to_doubles(x, halves);
  const Vf y = sine(reduce_angle(halves), extra);
  const Vi huge = abs(x) > reducible_angle;
  if (!any(huge)) return y;
  return generate<Vf>([&](int i) { return huge[i] != 0 ? exact(x[i]) : y[i]; });
}

/// Both within 2 ulp, for every argument.
TREADLE_INLINE Vf sin(Vf x) {
  return x == 0 ? x : sine(x, 0, [](float v) { return __builtin_sinf(v); });
}
TREADLE_INLINE Vf cos(Vf x) {
  return sine(x, 1, [](float v) { return __builtin_cosf(v); });
}

}  // namespace
}  // namespace treadle::kernels::TREADLE_ISA
