#pragma once

// Division that rounds down, and its remainder, which has the sign of the divisor.

#include "kernels/isa/integers.h"

namespace treadle::kernels::TREADLE_ISA {
namespace {

template <class T>
struct Division {
  T quotient;
  T remainder;
};

/// Dividing by -1 is set apart since it can trap.
template <std::integral T>
TREADLE_INLINE Division<T> divide_down(T a, T b) {
  if (b == 0) return {0, 0};
  if constexpr (std::is_signed_v<T>) {
    if (b == -1) return {-a, 0};
    const T rest = a % b;
    const bool is_rounded_up = rest != 0 && (rest ^ b) < 0;
    return {a / b - (is_rounded_up ? 1 : 0), is_rounded_up ? rest + b : rest};
  } else {
    return {a / b, a % b};
  }
}

/// For integers within `small_integer_limit`, whose quotient never rounds up to a whole number.
TREADLE_INLINE Division<Vd> divide_whole(Vd a, Vd b) {
  const Vd quotient = floor(a / b);
  return {quotient, fma(-quotient, b, a)};
}

template <IntegerVector V>
TREADLE_INLINE Division<V> divide_down(V a, V b) {
  Division<V> result;
  if constexpr (sizeof(ElementOf<V>) == 4) {
    const Division<Vd> first = divide_whole(to_doubles<0>(a), to_doubles<0>(b));
    const Division<Vd> second = divide_whole(to_doubles<1>(a), to_doubles<1>(b));
    result = {to_integers<V>(first.quotient, second.quotient),
              to_integers<V>(first.remainder, second.remainder)};
  } else {
    const Vd x = to_nearest_doubles(a);
    const Vd y = to_nearest_doubles(b);
    if (any(max(abs(x), abs(y)) >= small_integer_limit)) {
      return {generate<V>([&](int i) { return divide_down(a[i], b[i]).quotient; }),
              generate<V>([&](int i) { return divide_down(a[i], b[i]).remainder; })};
    }
    const Division<Vd> whole = divide_whole(x, y);
    result = {to_integers<V>(whole.quotient), to_integers<V>(whole.remainder)};
  }
  return {b == 0 ? V{} : result.quotient, b == 0 ? V{} : result.remainder};
}

/// The remainder of the division that rounds towards zero.
inline float truncated_remainder(float a, float b) { return __builtin_fmodf(a, b); }
inline double truncated_remainder(double a, double b) { return __builtin_fmod(a, b); }

/// Whether `rest` is not zero, and its sign is not that of `b`.
template <FloatVector V>
TREADLE_INLINE auto opposes(V rest, V b) {
  return as<V>(as<WordsOf<V>>(rest) ^ sign_bit(b)) < 0;
}

/// `a - quotient * b`. A quotient of zero takes nothing away, even if `b` is infinite.
template <FloatVector V>
TREADLE_INLINE V rest_after(V quotient, V a, V b) {
  return quotient == 0 ? a : subtract_product(a, quotient, b);
}

/// A number of smaller size than `b` that differs from `a` by an exact multiple of it.
template <FloatVector V>
TREADLE_INLINE V reduce_modulo(V a, V b) {
  if constexpr (has_fma) {
    // What a rounded quotient leaves is exact, so each step takes off a whole fraction's bits.
    V rest = a;
    V quotient = a / b;
    const V endless = constant<V>(infinity<double>);
    const auto overflows = abs(quotient) == endless && abs(a) < endless && b != 0;
    while (true) {
      rest = rest_after(round(quotient), rest, b);
      if (!any(abs(rest) >= abs(b) && !overflows)) break;
      quotient = rest / b;
    }
    return replace_lanes(rest, overflows, [&](int i) { return truncated_remainder(a[i], b[i]); });
  } else {
    return generate<V>([&](int i) { return truncated_remainder(a[i], b[i]); });
  }
}

template <FloatVector V>
TREADLE_INLINE V remainder(V a, V b) {
  const V rest = reduce_modulo(a, b);
  return with_sign_of(abs(opposes(rest, b) ? rest + b : rest), b);
}

/// A quotient that was rounded up to a whole number leaves a rest of the wrong sign.
template <FloatVector V>
TREADLE_INLINE V floor_divide(V a, V b) {
  const V quotient = floor(a / b);
  return opposes(rest_after(quotient, a, b), b) ? quotient - 1 : quotient;
}

template <IntegerVector V>
TREADLE_INLINE V remainder(V a, V b) {
  return divide_down(a, b).remainder;
}
template <IntegerVector V>
TREADLE_INLINE V floor_divide(V a, V b) {
  return divide_down(a, b).quotient;
}

}  // namespace
}  // namespace treadle::kernels::TREADLE_ISA
