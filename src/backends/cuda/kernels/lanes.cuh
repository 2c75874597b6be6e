#pragma once

// What each row of base/functions.h computes on real lanes, as in kernels/isa/lanes.h.

#include "minifloat.cuh"

namespace treadle::cuda::lane {

#define TREADLE_UNARY(name, ...)   \
  template <class T>               \
  __forceinline__ auto name(T x) { \
    return __VA_ARGS__;            \
  }
#define TREADLE_BINARY(name, ...)       \
  template <class T>                    \
  __forceinline__ auto name(T a, T b) { \
    return __VA_ARGS__;                 \
  }

/// Integers are computed without a sign, so that they wrap.
template <class T>
using Wrapping = Either<is_real<T>, T, Unsigned<T>>;

TREADLE_BINARY(add, T(Wrapping<T>(a) + Wrapping<T>(b)))
TREADLE_BINARY(subtract, T(Wrapping<T>(a) - Wrapping<T>(b)))
TREADLE_BINARY(multiply, T(Wrapping<T>(a) * Wrapping<T>(b)))
TREADLE_BINARY(divide, a / b)
TREADLE_UNARY(negative, T(-Wrapping<T>(x)))
TREADLE_UNARY(square, multiply(x, x))
TREADLE_UNARY(sign, x > 0 ? T(1) : x == 0 ? T(0) : x != x ? x : T(-1))
TREADLE_UNARY(conjugate, x)
TREADLE_UNARY(imag, T(0))
TREADLE_UNARY(astype, x)
TREADLE_UNARY(full, x)

TREADLE_BINARY(equal, int(a == b))
TREADLE_BINARY(not_equal, int(a != b))
TREADLE_BINARY(less, int(a < b))
TREADLE_BINARY(less_equal, int(a <= b))
TREADLE_BINARY(greater, int(a > b))
TREADLE_BINARY(greater_equal, int(a >= b))
TREADLE_BINARY(maximum, a != a || b < a ? a : b)
TREADLE_BINARY(minimum, a != a || a < b ? a : b)

TREADLE_BINARY(logical_and, a& b)
TREADLE_BINARY(logical_or, a | b)
TREADLE_UNARY(logical_not, x ^ 1)
TREADLE_BINARY(bitwise_and, a& b)
TREADLE_BINARY(bitwise_or, a | b)
TREADLE_BINARY(bitwise_xor, a ^ b)
TREADLE_UNARY(bitwise_invert, ~x)
TREADLE_BINARY(left_shift, T(Unsigned<T>(b) >= 8 * sizeof(T) ? 0 : Unsigned<T>(a) << b))
TREADLE_BINARY(right_shift,
               Unsigned<T>(b) >= 8 * sizeof(T) ? a >> (8 * sizeof(T) - 1) >> 1 : a >> b)

TREADLE_UNARY(sqrt, ::sqrt(x))
TREADLE_UNARY(rsqrt, 1 / ::sqrt(x))
TREADLE_UNARY(exp, ::exp(x))
TREADLE_UNARY(expm1, ::expm1(x))
TREADLE_UNARY(log, ::log(x))
TREADLE_UNARY(log2, ::log2(x))
TREADLE_UNARY(log10, ::log10(x))
TREADLE_UNARY(log1p, ::log1p(x))
TREADLE_UNARY(erf, ::erf(x))
TREADLE_UNARY(erfinv, ::erfinv(x))
TREADLE_UNARY(sin, ::sin(x))
TREADLE_UNARY(cos, ::cos(x))
TREADLE_UNARY(tan, ::tan(x))
TREADLE_UNARY(arcsin, ::asin(x))
TREADLE_UNARY(arccos, ::acos(x))
TREADLE_UNARY(arctan, ::atan(x))
TREADLE_UNARY(sinh, ::sinh(x))
TREADLE_UNARY(cosh, ::cosh(x))
TREADLE_UNARY(tanh, ::tanh(x))
TREADLE_UNARY(arcsinh, ::asinh(x))
TREADLE_UNARY(arccosh, ::acosh(x))
TREADLE_UNARY(arctanh, ::atanh(x))
TREADLE_UNARY(floor, ::floor(x))
TREADLE_UNARY(ceil, ::ceil(x))
TREADLE_UNARY(round, ::rint(x))
TREADLE_BINARY(arctan2, ::atan2(a, b))
TREADLE_BINARY(logaddexp, maximum(a, b) + ::log1p(a == b ? T(1) : ::exp(-::fabs(a - b))))
TREADLE_UNARY(to_fp8, T(E4M3::encode(static_cast<float>(x))))
TREADLE_UNARY(from_fp8, T(E4M3::decode(static_cast<int>(x))))

#undef TREADLE_UNARY
#undef TREADLE_BINARY

template <class T>
__forceinline__ T where(int condition, T a, T b) {
  return condition != 0 ? a : b;
}

template <class T>
__forceinline__ T abs(T x) {
  if constexpr (is_real<T>) {
    return ::fabs(x);
  } else {
    return x > 0 || !is_signed<T> ? x : negative(x);
  }
}

template <class T>
__forceinline__ T sigmoid(T x) {
  const T small = ::exp(-::fabs(x));
  return (x < 0 ? small : T(1)) / (1 + small);
}

template <class T>
T remainder(T a, T b) {
  if constexpr (is_real<T>) {
    const T rest = ::fmod(a, b);
    return rest == 0 ? ::copysign(T(0), b) : (rest < 0) != (b < 0) ? rest + b : rest;
  } else if constexpr (is_signed<T>) {
    const T rest = b == 0 || b == -1 ? 0 : a % b;
    return rest != 0 && (rest ^ b) < 0 ? rest + b : rest;
  } else {
    return b == 0 ? 0 : a % b;
  }
}

template <class T>
T floor_divide(T a, T b) {
  if constexpr (is_real<T>) {
    const T rest = ::fmod(a, b);
    if (rest != rest) return a / b;
    const T quotient = ::rint((a - rest) / b) - (rest != 0 && (rest < 0) != (b < 0) ? 1 : 0);
    return quotient == 0 ? ::copysign(quotient, a / b) : quotient;
  } else if constexpr (is_signed<T>) {
    return b == 0 ? 0 : b == -1 ? negative(a) : a / b - (a % b != 0 && (a ^ b) < 0 ? 1 : 0);
  } else {
    return b == 0 ? 0 : a / b;
  }
}

template <class T>
T power(T base, T exponent) {
  if constexpr (is_real<T>) {
    return ::pow(base, exponent);
  } else {
    if constexpr (is_signed<T>) {
      if (exponent < 0) return base != 1 && base != -1 ? 0 : exponent % 2 == 0 ? 1 : base;
    }
    T result = 1;
    for (; exponent != 0; exponent >>= 1, base = square(base)) {
      if ((exponent & 1) != 0) result = multiply(result, base);
    }
    return result;
  }
}

}  // namespace treadle::cuda::lane
