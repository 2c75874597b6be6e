#pragma once

// The circular functions and their inverses, on vectors.

#include "kernels/isa/floats.h"

namespace treadle::kernels::TREADLE_ISA {
namespace {

constexpr double quarter_turn = 1.5707963267948966;
constexpr double quarters_per_radian = 0.6366197723675814;

/// An angle as whole quarter turns, of which the low bits count, and a rest of at most about pi/4.
template <class V>
struct Angle {
  WordsOf<V> quarters;
  V rest;
};
using ReducedAngle = Angle<Vf>;

/// From whole quarters plus `wide_round_shift`, and rests.
TREADLE_INLINE ReducedAngle join_halves(const Vd (&shifted)[2], const Vd (&rests)[2]) {
  return {evens(as<Vu>(shifted[0]), as<Vu>(shifted[1])), to_floats(rests[0], rests[1])};
}

// The size up to which angles in double can be reduced for the functions of floats.
constexpr float reducible_angle = 0x1p20F;

TREADLE_INLINE ReducedAngle reduce_angle(const Vd (&halves)[2]) {
  Vd shifted[2];
  Vd rests[2];
  unroll<2>([&](auto i) TREADLE_INLINED {
    shifted[i] = fma(halves[i], splat(quarters_per_radian), splat(wide_round_shift));
    const Vd n = shifted[i] - wide_round_shift;
    rests[i] = halves[i] - n * 0x1.921fb544p0 - n * 0x1.0b4611a626331p-34;
  });
  return join_halves(shifted, rests);
}

/// For any floats. They meet 2/pi in pieces of 28 bits, so that each product is exact in double and
/// can drop its whole turns.
inline ReducedAngle reduce_huge_angle(Vf x) {
  constexpr double pieces[] = {0xa2f9836p-28,  0xe4e4415p-56,  0x29fc275p-84, 0x7d1f534p-112,
                               0xddc0db6p-140, 0x295993cp-168, 0x439041fp-196};
  Vd halves[2];
  to_doubles(x, halves);
  Vd shifted[2] = {splat(wide_round_shift), splat(wide_round_shift)};
  Vd rests[2] = {};
  for (const double piece : pieces) {
    unroll<2>([&](auto i) TREADLE_INLINED {
      const Vd turns = halves[i] * (piece / 4);
      const Vd quarters = fma(turns - round(turns), splat(4.0), rests[i]);
      const Vd whole = round(quarters);
      shifted[i] += whole;
      rests[i] = quarters - whole;
    });
  }
  return join_halves(shifted, {rests[0] * quarter_turn, rests[1] * quarter_turn});
}

/// Whether three parts of pi/2 are too few for `x`, or its quarter turns are counted too roughly.
template <FloatVector V>
TREADLE_INLINE auto is_huge_angle(V x) {
  return abs(x) > constant<V>(0x1p17F, 0x1p40);
}

/// For all floats, and for doubles that are not huge.
template <FloatVector V>
TREADLE_INLINE Angle<V> reduce_angle(V x) {
  const V shift = constant<V>(round_shift, wide_round_shift);
  const V shifted = fma(x, constant<V>(quarters_per_radian), shift);
  const V n = shifted - shift;
  V rest = subtract_product(x, n, constant<V>(quarter_turn));
  rest = subtract_product(rest, n, constant<V>(-0x1.777a5cp-25F, 0x1.1a62633145c07p-54));
  rest = fma(-n, constant<V>(-0x1.ee59dap-50F, -0x1.f1976b7ed8fbcp-110), rest);
  const auto quarters = as<WordsOf<V>>(shifted);
  if constexpr (is_single<V>) {
    if (const auto is_huge = is_huge_angle(x); any(is_huge)) [[unlikely]] {
      const ReducedAngle far = reduce_huge_angle(x);
      return {is_huge ? far.quarters : quarters, is_huge ? far.rest : rest};
    }
  }
  return {quarters, rest};
}

/// `y`, but for huge doubles, which are left to the C library's `exact`.
template <FloatVector V>
TREADLE_INLINE V with_huge_angles(V y, V x, [[maybe_unused]] double (*exact)(double)) {
  if constexpr (is_single<V>) {
    return y;
  } else {
    return replace_lanes(y, is_huge_angle(x), [&](int i) { return exact(x[i]); });
  }
}

/// For a rest `r` and `z = r^2`: `(sin(r) - r) / r^3`, `(cos(r) - 1) / r^2`, `(tan(r) - r) / r^3`.
TREADLE_INLINE Vf sin_series(Vf z) {
  return polynomial(z, -0.166666552F, 0.00833218824F, -0.00019517995F);
}
TREADLE_INLINE Vd sin_series(Vd z) {
  return polynomial(z, -0.16666666666666632, 0.008333333333322483, -0.00019841269829848308,
                    2.755731370265691e-06, -2.5050759426412006e-08, 1.589685535444716e-10);
}
TREADLE_INLINE Vf cos_series(Vf z) {
  return polynomial(z, -0.5F, 0.0416666456F, -0.0013887299F, 2.443021e-05F);
}
TREADLE_INLINE Vd cos_series(Vd z) {
  return polynomial(z, -0.5, 0.0416666666666666, -0.001388888888887447, 2.4801587289666163e-05,
                    -2.7557314398759557e-07, 2.087572888259197e-09, -1.1359909321355426e-11);
}
TREADLE_INLINE Vf tan_series(Vf z) {
  return long_polynomial(z, 0.33333355F, 0.1333249F, 0.054078445F, 0.02119031F, 0.011066648F,
                         -0.00019593933F, 0.0045143035F);
}
TREADLE_INLINE Vd tan_series(Vd z) {
  return long_polynomial(z, 0.3333333333333338, 0.13333333333325256, 0.053968253972965216,
                         0.021869488397541076, 0.008863237949807687, 0.003592100621368488,
                         0.0014560471627395738, 0.000588857708640663, 0.00024377151016616349,
                         8.3516683882532e-05, 6.72810664197884e-05, -2.5686857254315617e-05,
                         4.8662696294462005e-05, -2.4278822496503225e-05, 9.798346570000476e-06);
}

/// The sine of the angle plus `extra` quarter turns.
template <FloatVector V>
TREADLE_INLINE V sine(Angle<V> angle, unsigned extra) {
  const V r = angle.rest;
  const V z = r * r;
  const V odd = fma(sin_series(z) * z, r, r);
  const V even = fma(cos_series(z), z, constant<V>(1));
  constexpr int top_bit = 8 * sizeof(ElementOf<V>) - 1;
  const WordsOf<V> quarters = angle.quarters + extra;
  const V size = has_minus_sign(as<V>(quarters << top_bit)) ? even : odd;
  return as<V>(as<WordsOf<V>>(size) ^ sign_bit(as<V>(quarters << (top_bit - 1))));
}

template <FloatVector V>
TREADLE_INLINE V sin(V x) {
  const V y = x == 0 ? x : sine(reduce_angle(x), 0);
  return with_huge_angles(y, x, [](double v) { return __builtin_sin(v); });
}
template <FloatVector V>
TREADLE_INLINE V cos(V x) {
  return with_huge_angles(sine(reduce_angle(x), 1), x, [](double v) { return __builtin_cos(v); });
}
template <FloatVector V>
TREADLE_INLINE V tan(V x) {
  const auto [quarters, r] = reduce_angle(x);
  const V z = r * r;
  const V near = fma(tan_series(z) * z, r, r);
  const V y = (quarters & 1) != 0 ? -1 / near : near;
  return with_huge_angles(x == 0 ? x : y, x, [](double v) { return __builtin_tan(v); });
}

/// `(arctan(t) - t) / t^3` for `z = t^2 <= 1`.
TREADLE_INLINE Vf arctan_series(Vf z) {
  return long_polynomial(z, -0.33333167F, 0.19994146F, -0.14214265F, 0.10679127F, -0.07580922F,
                         0.04355709F, -0.016583115F, 0.002975021F);
}
TREADLE_INLINE Vd arctan_series(Vd z) {
  return long_polynomial(z, -0.33333333333333093, 0.19999999999955445, -0.14285714282802,
                         0.11111111013629653, -0.09090907118702292, 0.0769228117876413,
                         -0.06666414922632859, 0.05880592065509232, -0.05253803222828558,
                         0.047232850242840414, -0.0422169501271242, 0.03669304503897592,
                         -0.029984780331172887, 0.022084152493527187, -0.01399402546901725,
                         0.0072626653133001425, -0.0029189808473795917, 0.0008433557851667623,
                         -0.00015476892009470125, 1.3486442829952904e-05);
}

/// The angle of a slope `t <= 1`, or of its reciprocal in the lanes that are steep.
template <FloatVector V, class Mask>
TREADLE_INLINE V angle_of_slope(V t, Mask is_steep) {
  const V z = t * t;
  const V angle = t == 1 ? constant<V>(quarter_turn / 2) : fma(arctan_series(z) * z, t, t);
  return is_steep ? constant<V>(quarter_turn) - angle : angle;
}

template <FloatVector V>
TREADLE_INLINE V arctan(V x) {
  const V a = abs(x);
  return with_sign_of(angle_of_slope(a > 1 ? 1 / a : a, a > 1), x);
}

template <FloatVector V>
TREADLE_INLINE V arctan2(V y, V x) {
  const V rise = abs(y);
  const V run = abs(x);
  const auto is_steep = rise > run;
  const V ratio = (is_steep ? run : rise) / (is_steep ? rise : run);
  const V diagonal = rise == 0 ? V{} : constant<V>(1);  // Two zeros or infinities have no ratio.
  const V angle = angle_of_slope(rise == run ? diagonal : ratio, is_steep);
  return with_sign_of(has_minus_sign(x) ? constant<V>(2 * quarter_turn) - angle : angle, y);
}

/// `(arcsin(s) - s) / s^3` for `z = s^2 <= 1/4`.
TREADLE_INLINE Vf arcsin_series(Vf z) {
  return polynomial(z, 0.16666754F, 0.07495253F, 0.045475908F, 0.024152853F, 0.042210422F);
}
TREADLE_INLINE Vd arcsin_series(Vd z) {
  return long_polynomial(z, 0.16666666666665383, 0.07500000000342885, 0.044642856823619015,
                         0.03038195932552117, 0.022371753661659104, 0.017359769023215857,
                         0.013884618896841892, 0.012173146830978088, 0.006511417659086021,
                         0.01957238753968822, -0.016291732180266263, 0.031957389296094735);
}

/// `arcsin(a)` for `0 <= a <= 1/2`, and `arccos(a) / 2` above.
template <FloatVector V>
TREADLE_INLINE V small_arc(V a) {
  const V haversine = 0.5F - 0.5F * a;
  const V z = a > 0.5F ? haversine : a * a;
  const V s = a > 0.5F ? sqrt(haversine) : a;
  return fma(arcsin_series(z) * z, s, s);
}

template <FloatVector V>
TREADLE_INLINE V arcsin(V x) {
  const V arc = small_arc(abs(x));
  return with_sign_of(abs(x) > 0.5F ? constant<V>(quarter_turn) - 2 * arc : arc, x);
}

template <FloatVector V>
TREADLE_INLINE V arccos(V x) {
  const V arc = with_sign_of(small_arc(abs(x)), x);
  const V outer = 2 * arc + (x < 0 ? constant<V>(2 * quarter_turn) : V{});
  return abs(x) > 0.5F ? outer : constant<V>(quarter_turn) - arc;
}

}  // namespace
}  // namespace treadle::kernels::TREADLE_ISA
