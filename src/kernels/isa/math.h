#pragma once

// Exponentials and logarithms on vectors. Here and in the other headers of functions, a polynomial
// is a minimax fit on the stated interval, rounded one coefficient at a time. docs/numerics.md
// gives the error bounds, and tests/native tests them.

#include "kernels/isa/floats.h"

namespace treadle::kernels::TREADLE_ISA {
namespace {

constexpr double ln2 = 0.6931471805599453;
constexpr double log2_e = 1.4426950408889634;

// ln 2 in two parts, the first short enough that its product with an exponent is exact.
template <FloatVector V>
TREADLE_INLINE V ln2_high() {
  return constant<V>(0x1.62e4p-1F, 0x1.62e42fefa4p-1);
}
template <FloatVector V>
TREADLE_INLINE V ln2_low() {
  return constant<V>(0x1.7f7d1cp-20F, -0x1.8432a1b0e2634p-43);
}

// As `round_shift`, and the low bits are then those of a float's exponent.
constexpr float biased_round_shift = round_shift + 127;

struct Split {
  Vf whole;
  Vf power;  ///< Two to the `whole`, which is from -126 to 127; and zero for -127.
};
TREADLE_INLINE Split split_exponent(Vf shifted) {
  return {shifted - biased_round_shift, as<Vf>(as<Vu>(shifted) << 23)};
}

/// The whole `n` for which `exp(x) / 2^n` is nearest to one.
template <FloatVector V>
TREADLE_INLINE V doublings(V x) {
  const V shift = constant<V>(round_shift, wide_round_shift);
  return fma(x, constant<V>(log2_e), shift) - shift;
}
/// `x - n ln 2`. For those `n`, its size is at most ln 2 / 2.
template <FloatVector V>
TREADLE_INLINE V exp_rest(V x, V n) {
  return fma(n, -ln2_low<V>(), fma(n, -ln2_high<V>(), x));
}

/// `(cosh(r) - 1) / r^2` and `(sinh(r) - r) / r^3`, for such a rest `r` and `z = r^2`.
TREADLE_INLINE Vf cosh_series(Vf z) { return polynomial(z, 0.5F, 0.04166648F, 0.0013933353F); }
TREADLE_INLINE Vf sinh_series(Vf z) {
  return polynomial(z, 0.16666667F, 0.008333176F, 0.00019973237F);
}
TREADLE_INLINE Vd cosh_series(Vd z) {
  return polynomial(z, 0.5000000000000006, 0.04166666666657355, 0.0013888888932415012,
                    2.4801504391906235e-05, 2.762635129176251e-07);
}
TREADLE_INLINE Vd sinh_series(Vd z) {
  return polynomial(z, 0.16666666666666677, 0.008333333333321443, 0.00019841269886560509,
                    2.7557243800317037e-06, 2.510917218640356e-08);
}

/// `exp(r) - 1 - r + addend`, for such a rest.
template <FloatVector V>
TREADLE_INLINE V exp_tail(V r, V addend) {
  const V z = r * r;
  return fma(fma(sinh_series(z), r, cosh_series(z)), z, addend);
}

/// `exp(r)`, for such a rest.
TREADLE_INLINE Vf exp_near_zero(Vf r) {
  return polynomial(r, 1.0F, 1.0F, 0.5F, 0.166665196F, 0.0416663922F, 0.00836883578F,
                    0.00139415381F);
}
TREADLE_INLINE Vd exp_near_zero(Vd r) { return 1 + exp_tail(r, r); }

/// `exp(x) / 2^n`.
template <FloatVector V>
TREADLE_INLINE V exp_fraction(V x, V n) {
  return exp_near_zero(exp_rest(x, n));
}

/// `x * 2^n`, for an `x` near one and a whole `n` of up to twice the range of exponents.
template <FloatVector V>
TREADLE_INLINE V times_two_to_the(V x, V n) {
#if defined(__AVX512F__)
  if constexpr (is_single<V>) {
    return _mm512_scalef_ps(x, n);
  } else {
    return _mm512_scalef_pd(x, n);
  }
#else
  // Two steps reach the subnormal and the infinite results. The shift's own bits fall off the top.
  const V shift = constant<V>(round_shift, wide_round_shift) + constant<V>(2 * exponent_bias<V>);
  const auto both = as<WordsOf<V> >(n + shift);
  const WordsOf<V> half = both >> 1;
  return x * as<V>(half << fraction_bits<V>) * as<V>((both - half) << fraction_bits<V>);
#endif
}

template <FloatVector V>
TREADLE_INLINE V exp(V x) {
  // Zeros are put in afterwards: a product that underflows is very slow on some processors, and
  // masked attention scores would make many.
  const auto vanishes = x < constant<V>(-104, -746);
  x = vanishes ? V{} : min(constant<V>(89, 710), x);
  const V n = doublings(x);
  return vanishes ? V{} : times_two_to_the(exp_fraction(x, n), n);
}

template <FloatVector V>
TREADLE_INLINE V exp2(V x) {
  const V limit = constant<V>(160, 1080);
  x = max(-limit, min(limit, x));
  const V n = round(x);
  return times_two_to_the(exp_near_zero((x - n) * constant<V>(ln2)), n);
}

/// `exp` for `x <= 0`, as a weight beside one of 1: results below 1e-38 may be zero.
TREADLE_INLINE Vf exp_weight(Vf x) {
  x = max(splat(-88.0F), x);
  const Split split = split_exponent(fma(x, constant<Vf>(log2_e), splat(biased_round_shift)));
  return exp_fraction(x, split.whole) * split.power;
}
TREADLE_INLINE Vd exp_weight(Vd x) { return exp(x); }

// Below this size, a function that leaves zero with a slope of one is its argument.
constexpr double negligible = 0x1p-60;

template <FloatVector V>
TREADLE_INLINE V expm1(V x) {
  const V bounded = max(constant<V>(-40), min(constant<V>(89, 710), x));
  const V n = doublings(bounded);
  const V r = exp_rest(bounded, n);
  const V half_power = two_to_the(n, -1);  // The whole one may overflow before the result does.
  const V half = fma(half_power, exp_tail(r, r), half_power - 0.5F);
  return abs(x) < constant<V>(negligible) ? x : half + half;
}

template <FloatVector V>
TREADLE_INLINE V sigmoid(V x) {
  const V small = exp(-abs(x));
  return (x < 0 ? small : constant<V>(1)) / (1 + small);
}

/// A positive finite number as `2^exponent * (1 + f)`, with -0.293 <= f <= 0.415.
template <class V>
struct Decomposed {
  V exponent;
  V f;
};
template <FloatVector V>
TREADLE_INLINE Decomposed<V> decompose(V x) {
  using W = WordsOf<V>;
  constexpr int bits = fraction_bits<V>;
  const V unit_ulp = constant<V>(0x1p23F, 0x1p52);
  const auto least = as<W>(constant<V>(0.7071067811865476));
  const auto is_subnormal = x < constant<V>(0x1p-126F, 0x1p-1022);
  const W word = as<W>(is_subnormal ? x * unit_ulp : x) + (as<W>(constant<V>(1)) - least);
  const V bias = unit_ulp + constant<V>(exponent_bias<V>);
  return {as<V>(word >> bits | as<W>(unit_ulp)) - (is_subnormal ? bias + bits : bias),
          as<V>((word & ~(~W{} << bits)) + least) - 1};
}

/// `log(1 + f) + addend`, for such an `f` and a small addend.
TREADLE_INLINE Vf log_near_one(Vf f, Vf addend) {
  const Vf series = polynomial(f, -0.5F, 0.333333164F, -0.250008106F, 0.20002301F, -0.16624552F,
                               0.141809568F, -0.131286293F, 0.128828481F, -0.0786100477F);
  return f + fma(f * f, series, addend);
}
// The logarithm is 2 atanh(s), whose first term 2s equals f - s f.
TREADLE_INLINE Vd log_near_one(Vd f, Vd addend) {
  const Vd s = f / (2 + f);
  const Vd z = s * s;
  const Vd series = long_polynomial(z, 0.6666666666666734, 0.3999999999941663, 0.2857142874203825,
                                    0.22222198603137536, 0.1818356299652223, 0.1531408000700896,
                                    0.14795692347652467);
  return f + fma(s, fma(z, series, -f), addend);
}

/// `y`, unless `x` is not positive and finite: then its logarithm to any base.
template <FloatVector V>
TREADLE_INLINE V with_log_limits(V y, V x) {
  const V endless = constant<V>(infinity<double>);
  const V beyond = x == 0 ? -endless : x > 0 ? x : not_a_number<V>();
  return x > 0 && x < endless ? y : beyond;
}

template <FloatVector V>
TREADLE_INLINE V log(V x) {
  const auto [e, f] = decompose(x);
  return with_log_limits(fma(e, ln2_high<V>(), log_near_one(f, e * ln2_low<V>())), x);
}

template <FloatVector V>
TREADLE_INLINE V log2(V x) {
  const auto [e, f] = decompose(x);
  return with_log_limits(fma(log_near_one(f, V{}), constant<V>(log2_e), e), x);
}

/// Exact at the powers of ten, for which log10(2) comes in two parts.
template <FloatVector V>
TREADLE_INLINE V log10(V x) {
  const auto [e, f] = decompose(x);
  const V high = constant<V>(0x1.344p-2F, 0x1.34413509f8p-2);
  const V low = constant<V>(0x1.3509f8p-18F, -0x1.80433b83b532ap-44);
  const V rest = fma(log_near_one(f, V{}), constant<V>(0.4342944819032518), e * low);
  return with_log_limits(fma(e, high, rest), x);
}

/// `log(1 + exp(x))` for `x <= 0`.
template <FloatVector V>
TREADLE_INLINE V log1p_exp(V x) {
  const V t = exp(x);
  const auto is_halved = t > constant<V>(0.414);
  const V rest = log_near_one(is_halved ? 0.5F * t - 0.5F : t, is_halved ? ln2_low<V>() : V{});
  return rest + (is_halved ? ln2_high<V>() : V{});
}

template <FloatVector V>
TREADLE_INLINE V log1p(V x) {
  const V sum = x + 1;
  const V lost = (x - (sum - 1)) / sum;
  return x == 0 ? x : log(sum) + (sum > 0 && sum < constant<V>(0x1p24F, 0x1p53) ? lost : V{});
}

}  // namespace
}  // namespace treadle::kernels::TREADLE_ISA
