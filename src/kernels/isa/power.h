#pragma once

// Powers on vectors.

#include "kernels/isa/integers.h"
#include "kernels/isa/math.h"

namespace treadle::kernels::TREADLE_ISA {
namespace {

template <FloatVector V>
TREADLE_INLINE V inverse_square(V x) {
  const V square = x * x;
  const auto is_out_of_range =
      square < constant<V>(0x1p-126F, 0x1p-1022) || square == constant<V>(infinity<double>);
  if (any(is_out_of_range)) return is_out_of_range ? 1 / x / x : 1 / square;
  return 1 / square;
}

/// Calls `f(exponent, raise)` for each exponent whose power is a few steps of plain arithmetic.
/// These steps define the power, also where the exponent is one among others. All are multiples
/// of a half, from -2 to 4.
template <FloatVector V, class F>
TREADLE_INLINE void for_each_simple_exponent(F f) {
  // Unlike the square root, the power is +0 for -0, and infinite for minus infinity.
  const auto root = [](V x) TREADLE_INLINED {
    return sqrt(x == constant<V>(-infinity<double>) ? -x : x + 0);
  };
  f(0.0F, [](V) TREADLE_INLINED { return constant<V>(1); });
  f(1.0F, [](V x) TREADLE_INLINED { return x; });
  f(2.0F, [](V x) TREADLE_INLINED { return x * x; });
  f(3.0F, [](V x) TREADLE_INLINED { return x * x * x; });
  f(4.0F, [](V x) TREADLE_INLINED { return (x * x) * (x * x); });
  f(-1.0F, [](V x) TREADLE_INLINED { return 1 / x; });
  f(-2.0F, [](V x) TREADLE_INLINED { return inverse_square(x); });
  f(0.5F, root);
  f(-0.5F, [=](V x) TREADLE_INLINED { return 1 / root(x); });
}

/// As `decompose`, with an exponent that is infinite or NaN where the logarithm of `a` is.
template <FloatVector V>
TREADLE_INLINE Decomposed<V> decompose_base(V a) {
  const auto [e, f] = decompose(a);
  const V endless = constant<V>(infinity<double>);
  return {a == 0 ? -endless : a < endless ? e : a, f};
}

/// `a^y` for `a >= 0`. The logarithm needs the digits that the result's exponent takes as well.
TREADLE_INLINE Vf positive_power(Vf a, Vf y) {
  const auto raise = [](Vd e, Vd f, Vd exponent) TREADLE_INLINED {
    const Vd s = f / (2 + f);
    const Vd series = long_polynomial(s * s, 2.885390081790146, 0.9617966732772006,
                                      0.5770835959030554, 0.4116721260351715, 0.34074015449188805);
    const Vd t = max(splat(-200.0), min(splat(200.0), exponent * fma(s, series, e)));
    const Vd n = t + wide_round_shift - wide_round_shift;
    return long_polynomial(t - n, 1.0, 0.6931471805423277, 0.24022651070528786,
                           0.055504109609249785, 0.009618037535706699, 0.0013333431902448805,
                           0.00015466940899884967, 1.5314719823889137e-05) *
           two_to_the(n);
  };
  const Decomposed<Vf> base = decompose_base(a);
  return in_double(raise, base.exponent, base.f, y);
}

/// `e ln 2 + log(1 + f)` to 62 bits. With `u = 2f / (2 + f)`, the latter is `u + u^3 / 12 + ...`.
TREADLE_INLINE DoubleDouble precise_log(Vd e, Vd f) {
  const DoubleDouble divisor = exact_sum(splat(1.0), 0.5 * f);
  const Vd reciprocal = 1 / divisor.high;
  const Vd u = f * reciprocal;
  const Vd u_low = fma(-u, divisor.low, subtract_product(f, u, divisor.high)) * reciprocal;

  const DoubleDouble square = exact_product(u, u);
  const Vd z = square.high;
  const DoubleDouble cube = exact_product(z, u);
  const Vd series = long_polynomial(
      z, 0.012500000000000705, 0.0022321428570390303, 0.0004340277835922207, 8.877824398033792e-05,
      1.8782662756726857e-05, 4.045659712507215e-06, 1.006799994283848e-06);
  const DoubleDouble factor = exact_sum(splat(1.0 / 12), z * series);
  const DoubleDouble tail = exact_product(cube.high, factor.high);
  constexpr double twelfth_low = 0x1.5555555555555p-58;
  Vd low = fma(cube.high, factor.low + twelfth_low, tail.low);
  low = fma(fma(square.low, u, cube.low), factor.high, low);
  low = fma(u_low, polynomial(z, 1.0, 0.25, 0.0625), low);  // The slope is 1 / (1 - z / 4).

  const DoubleDouble head = exact_sum(e * ln2_high<Vd>(), u);
  const DoubleDouble sum = exact_sum(head.high, tail.high);
  return {sum.high, fma(e, ln2_low<Vd>(), low) + (head.low + sum.low)};
}

TREADLE_INLINE Vd positive_power(Vd a, Vd y) {
  const Decomposed<Vd> base = decompose_base(a);
  const DoubleDouble logarithm = precise_log(base.exponent, base.f);
  const DoubleDouble product = exact_product(y, logarithm.high);
  const Vd t = max(splat(-750.0), min(splat(750.0), product.high));
  const Vd t_low = t == product.high ? fma(y, logarithm.low, product.low) : Vd{};
  // Only the last sum rounds by much, so a power that a double holds is exact.
  const Vd n = doublings(t);
  const DoubleDouble r = exact_sum(fma(n, -ln2_high<Vd>(), t), fma(n, -ln2_low<Vd>(), t_low));
  const DoubleDouble head = exact_sum(splat(1.0), r.high);
  return times_two_to_the(head.high + exp_tail(r.high, fma(r.low, head.high, head.low)), n);
}

/// `x^y` with the special cases of C's `pow`, for a `y` other than zero.
template <FloatVector V>
TREADLE_INLINE V general_power(V x, V y) {
  const V size = abs(x) == 1 ? constant<V>(1) : positive_power(abs(x), y);
  const V half = 0.5F * y;
  const V for_whole = with_sign_of(size, round(half) != half ? x : V{});
  const V for_fraction = x < 0 && x > constant<V>(-infinity<double>) ? not_a_number<V>() : size;
  return round(y) == y ? for_whole : for_fraction;
}

/// `x^y` for small whole exponents, by squaring in double.
TREADLE_INLINE Vf whole_power(Vf x, Vf y) {
  const Vi counts = convert<Vi>(abs(y));
  Vd bases[2];
  to_doubles(x, bases);
  Vd products[2] = {splat(1.0), splat(1.0)};
  const Vi doubled[2] = {interleave<0>(counts, counts), interleave<1>(counts, counts)};
  for (int bit = 0; any(counts >> bit != 0); ++bit) {
    unroll<2>([&](auto i) TREADLE_INLINED {
      const auto has_bit = has_minus_sign(as<Vd>(doubled[i] << (31 - bit)));
      products[i] = has_bit ? products[i] * bases[i] : products[i];
      bases[i] *= bases[i];
    });
  }
  const Vf product = to_floats(products[0], products[1]);
  return any(y < 0) ? (y < 0 ? to_floats(1 / products[0], 1 / products[1]) : product) : product;
}

/// `x^y` for a `y` that is not simple.
TREADLE_INLINE Vd other_power(Vd x, Vd y) { return general_power(x, y); }
TREADLE_INLINE Vf other_power(Vf x, Vf y) {
  const Vi is_whole = round(y) == y && abs(y) < 32;
  Vf result{};
  if (any(~is_whole)) result = general_power(x, y);
  if (any(is_whole)) result = is_whole ? whole_power(x, is_whole ? y : Vf{}) : result;
  return result;
}

/// A lane's own operands choose its method. A method that no lane needs is skipped.
template <FloatVector V>
TREADLE_INLINE V power(V x, V y) {
  // For the simple exponents that are whole, `exp2` is exact too.
  const auto is_exp2 = x == 2 && abs(y) != 0.5F;
  if (!any(~is_exp2)) return exp2(y);
  V result = other_power(x, y);
  if (any(is_exp2)) result = is_exp2 ? exp2(y) : result;
  if (any(round(y + y) == y + y && y >= -2 && y <= 4)) {
    for_each_simple_exponent<V>([&](float exponent, auto raise) TREADLE_INLINED {
      result = y == constant<V>(exponent) ? raise(x) : result;
    });
  }
  return result;
}

/// By squaring. It wraps, and a negative exponent gives the quotient rounded towards zero.
template <IntegerVector V>
TREADLE_INLINE V power(V base, V exponent) {
  const V one = V{} + 1;
  V result = one;
  if constexpr (std::is_signed_v<ElementOf<V>>) {
    const V of_unit = (exponent & 1) != 0 ? base : one;
    result = exponent < 0 ? (base == 1 || base == -1 ? of_unit : V{}) : one;
    exponent = max(exponent, V{});
  }
  for (; any(exponent != 0); exponent >>= 1, base *= base)
    result *= (exponent & 1) != 0 ? base : one;
  return result;
}

}  // namespace
}  // namespace treadle::kernels::TREADLE_ISA
