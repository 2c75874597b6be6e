#pragma once

// What each row of base/functions.h computes. A function with an overload for `Vf` uses it for
// floats; the others are left to the compiler's vectoriser. Signed arithmetic wraps (-fwrapv).

#include <concepts>

#include "kernels/isa/math.h"
#include "kernels/isa/minifloat.h"

namespace treadle::kernels::TREADLE_ISA {
namespace {
namespace lane {

template <class T>
concept Real = std::is_arithmetic_v<T>;
template <class T>
concept Number = Real<T> || std::same_as<T, Complex64>;

using Complex = Complex64;
using NativeComplex = __complex__ float;
inline NativeComplex native(Complex z) { return as<NativeComplex>(z); }

template <Real T>
bool is_nan(T x) {
  return x != x;  // NOLINT(misc-redundant-expression)
}
inline bool is_nan(Complex z) { return is_nan(z.re) || is_nan(z.im); }

// Arithmetic.

template <Real T>
T add(T a, T b) {
  return a + b;
}
template <Real T>
T subtract(T a, T b) {
  return a - b;
}
template <Real T>
T multiply(T a, T b) {
  return a * b;
}
template <Real T>
T divide(T a, T b) {
  return a / b;
}
template <Real T>
T negative(T x) {
  return -x;
}
template <Real T>
T conjugate(T x) {
  return x;
}
template <Real T>
T imag(T /*x*/) {
  return 0;
}

inline Complex add(Complex a, Complex b) { return {a.re + b.re, a.im + b.im}; }
inline Complex subtract(Complex a, Complex b) { return {a.re - b.re, a.im - b.im}; }
// GCC 12 fuses this pattern even with contraction off. In double the products are exact, so that
// changes nothing, and a * b equals b * a.
inline Complex multiply(Complex a, Complex b) {
  const double re = a.re;
  const double im = a.im;
  return {static_cast<float>(re * b.re - im * b.im), static_cast<float>(re * b.im + im * b.re)};
}
inline Complex divide(Complex a, Complex b) { return as<Complex>(native(a) / native(b)); }
inline Complex negative(Complex z) { return {-z.re, -z.im}; }
inline Complex conjugate(Complex z) { return {z.re, -z.im}; }
inline Complex imag(Complex z) { return {z.im, 0}; }

template <Number T>
T square(T x) {
  return multiply(x, x);
}

template <std::signed_integral T>
T abs(T x) {
  return x < 0 ? -x : x;
}
template <std::unsigned_integral T>
T abs(T x) {
  return x;
}
inline float abs(float x) { return __builtin_fabsf(x); }
inline double abs(double x) { return __builtin_fabs(x); }
inline Complex abs(Complex z) { return {__builtin_hypotf(z.re, z.im), 0}; }

template <Real T>
T sign(T x) {
  return x > 0 ? 1 : x == 0 ? 0 : is_nan(x) ? x : static_cast<T>(-1);
}
inline Complex sign(Complex z) {
  const float size = abs(z).re;
  return size == 0 ? z : Complex{z.re / size, z.im / size};
}

// Comparisons. Complex numbers order by their real parts, then by their imaginary parts.

template <Real T>
int equal(T a, T b) {
  return a == b;
}
template <Real T>
int less(T a, T b) {
  return a < b;
}
template <Real T>
int less_equal(T a, T b) {
  return a <= b;
}
inline int equal(Complex a, Complex b) { return a.re == b.re && a.im == b.im; }
inline int less(Complex a, Complex b) { return a.re < b.re || (a.re == b.re && a.im < b.im); }
inline int less_equal(Complex a, Complex b) { return less(a, b) || equal(a, b); }
template <Number T>
int not_equal(T a, T b) {
  return !equal(a, b);
}
template <Number T>
int greater(T a, T b) {
  return less(b, a);
}
template <Number T>
int greater_equal(T a, T b) {
  return less_equal(b, a);
}

template <Number T>
T maximum(T a, T b) {
  return is_nan(a) || (!is_nan(b) && less(b, a)) ? a : b;
}
template <Number T>
T minimum(T a, T b) {
  return is_nan(a) || (!is_nan(b) && less(a, b)) ? a : b;
}
template <class V>
  requires(!Number<V>)
TREADLE_INLINE V maximum(V a, V b) {
  return a != a ? a : max(a, b);  // NOLINT(misc-redundant-expression)
}
template <class V>
  requires(!Number<V>)
TREADLE_INLINE V minimum(V a, V b) {
  return a != a ? a : min(a, b);  // NOLINT(misc-redundant-expression)
}

template <Number T>
T where(int condition, T a, T b) {
  return condition != 0 ? a : b;
}

// Bits. Bool lanes hold 0 or 1.

inline int logical_and(int a, int b) { return a & b; }
inline int logical_or(int a, int b) { return a | b; }
inline int logical_not(int a) { return a ^ 1; }
template <std::integral T>
T bitwise_and(T a, T b) {
  return a & b;
}
template <std::integral T>
T bitwise_or(T a, T b) {
  return a | b;
}
template <std::integral T>
T bitwise_xor(T a, T b) {
  return a ^ b;
}
template <std::integral T>
T bitwise_invert(T a) {
  return ~a;
}

template <std::integral T>
bool shifts_all_out(T count) {
  return static_cast<std::make_unsigned_t<T>>(count) >= 8 * sizeof(T);
}
template <std::integral T>
T left_shift(T a, T count) {
  return shifts_all_out(count) ? 0 : a << count;
}
template <std::integral T>
T right_shift(T a, T count) {
  return shifts_all_out(count) ? a >> (8 * sizeof(T) - 1) >> 1 : a >> count;
}

// The C library's functions.

#define TREADLE_REAL(name, c_name)                                \
  inline float name(float x) { return __builtin_##c_name##f(x); } \
  inline double name(double x) { return __builtin_##c_name(x); }
#define TREADLE_INEXACT(name, c_name) \
  TREADLE_REAL(name, c_name)          \
  inline Complex name(Complex z) { return as<Complex>(__builtin_c##c_name##f(native(z))); }
#define TREADLE_REAL_PAIR(name, c_name)                                       \
  inline float name(float a, float b) { return __builtin_##c_name##f(a, b); } \
  inline double name(double a, double b) { return __builtin_##c_name(a, b); }

TREADLE_INEXACT(sqrt, sqrt)
TREADLE_INEXACT(exp, exp)
TREADLE_INEXACT(log, log)
TREADLE_INEXACT(sin, sin)
TREADLE_INEXACT(cos, cos)
TREADLE_INEXACT(tan, tan)
TREADLE_INEXACT(arcsin, asin)
TREADLE_INEXACT(arccos, acos)
TREADLE_INEXACT(arctan, atan)
TREADLE_INEXACT(sinh, sinh)
TREADLE_INEXACT(cosh, cosh)
TREADLE_INEXACT(tanh, tanh)
TREADLE_INEXACT(arcsinh, asinh)
TREADLE_INEXACT(arccosh, acosh)
TREADLE_INEXACT(arctanh, atanh)
TREADLE_REAL(expm1, expm1)
TREADLE_REAL(log1p, log1p)
TREADLE_REAL(log2, log2)
TREADLE_REAL(log10, log10)
TREADLE_REAL(erf, erf)
TREADLE_REAL(floor, floor)
TREADLE_REAL(ceil, ceil)
TREADLE_REAL(round, rint)
TREADLE_REAL_PAIR(arctan2, atan2)
TREADLE_REAL_PAIR(power, pow)
TREADLE_REAL_PAIR(truncated_remainder, fmod)
TREADLE_REAL_PAIR(with_sign, copysign)

#undef TREADLE_REAL
#undef TREADLE_INEXACT
#undef TREADLE_REAL_PAIR

TREADLE_INLINE Vf exp(Vf x) { return TREADLE_ISA::exp(x); }
TREADLE_INLINE Vf log(Vf x) { return TREADLE_ISA::log(x); }
TREADLE_INLINE Vf log1p(Vf x) { return TREADLE_ISA::log1p(x); }
TREADLE_INLINE Vf sin(Vf x) { return TREADLE_ISA::sin(x); }
TREADLE_INLINE Vf cos(Vf x) { return TREADLE_ISA::cos(x); }
TREADLE_INLINE Vf tanh(Vf x) { return TREADLE_ISA::tanh(x); }
TREADLE_INLINE Vf erf(Vf x) { return TREADLE_ISA::erf(x); }
TREADLE_INLINE Vf erfinv(Vf x) { return TREADLE_ISA::erfinv(x); }
TREADLE_INLINE Vf sigmoid(Vf x) { return TREADLE_ISA::sigmoid(x); }

// An E4M3 code is held as a number.
TREADLE_INLINE Vf to_fp8(Vf x) { return convert<Vf>(E4M3::encode(x)); }
TREADLE_INLINE Vf from_fp8(Vf code) { return E4M3::decode(convert<Vi>(code)); }
inline double to_fp8(double x) { return to_fp8(splat(static_cast<float>(x)))[0]; }
inline double from_fp8(double code) { return from_fp8(splat(static_cast<float>(code)))[0]; }

inline Complex round(Complex z) { return {round(z.re), round(z.im)}; }
inline Complex log2(Complex z) { return multiply(log(z), {1.44269504F, 0}); }
inline Complex log10(Complex z) { return multiply(log(z), {0.434294482F, 0}); }
inline Complex log1p(Complex z) {
  if (!(abs(z).re < 0.5F)) return log(Complex{z.re + 1, z.im});
  return {log1p(z.re * (2 + z.re) + z.im * z.im) / 2, arctan2(z.im, z.re + 1)};
}
inline Complex power(Complex a, Complex b) {
  return equal(b, {}) ? Complex{1, 0} : as<Complex>(__builtin_cpowf(native(a), native(b)));
}

template <Number T>
T rsqrt(T x) {
  return divide(element_cast<T>(1), sqrt(x));
}

inline double sigmoid(double x) { return (x < 0 ? exp(x) : 1) / (1 + exp(-abs(x))); }

/// Newton's method on log erfc away from zero, which converges from any start.
inline double erfinv(double y) {
  const double size = abs(y);
  if (!(size < 1)) return size == 1 ? y * infinity<double> : __builtin_nan("");
  double x = size < 0.5 ? size : sqrt(-log(1 - size));
  for (int i = 0; i < 7; ++i) {
    const double slope = 1.1283791670955126 * exp(-x * x);
    const double tail = __builtin_erfc(x);
    x += (size < 0.5 ? size - erf(x) : log(tail / (1 - size)) * tail) / slope;
  }
  return with_sign(x, y);
}

inline double logaddexp(double a, double b) {
  return maximum(a, b) + log1p(a == b ? 1 : exp(-abs(a - b)));
}
inline float logaddexp(float a, float b) {
  return static_cast<float>(logaddexp(double{a}, double{b}));
}
TREADLE_INLINE Vf logaddexp(Vf a, Vf b) {
  return maximum(a, b) + log1p(a == b ? splat(1.0F) : exp(-TREADLE_ISA::abs(a - b)));
}
inline Complex logaddexp(Complex a, Complex b) {
  const Complex high = maximum(a, b);
  const Complex low = minimum(a, b);
  return low.re == -infinity<float> ? high : add(high, log1p(exp(subtract(low, high))));
}

// Division that rounds down, and its remainder. Dividing by -1 is set apart since it can trap.

template <std::integral T>
T remainder(T a, T b) {
  if constexpr (std::is_signed_v<T>) {
    const T rest = b == 0 || b == -1 ? 0 : a % b;
    return rest != 0 && (rest ^ b) < 0 ? rest + b : rest;
  } else {
    return b == 0 ? 0 : a % b;
  }
}
template <std::integral T>
T floor_divide(T a, T b) {
  if (b == 0) return 0;
  if constexpr (std::is_signed_v<T>) {
    return b == -1 ? -a : a / b - (a % b != 0 && (a ^ b) < 0 ? 1 : 0);
  } else {
    return a / b;
  }
}
template <std::floating_point T>
T remainder(T a, T b) {
  const T rest = truncated_remainder(a, b);
  return rest == 0 ? with_sign(T{0}, b) : (rest < 0) != (b < 0) ? rest + b : rest;
}
template <std::floating_point T>
T floor_divide(T a, T b) {
  const T rest = truncated_remainder(a, b);
  if (is_nan(rest)) return a / b;
  const T quotient = round((a - rest) / b) - (rest != 0 && (rest < 0) != (b < 0) ? 1 : 0);
  return quotient == 0 ? with_sign(quotient, a / b) : quotient;
}

template <std::integral T>
T power(T base, T exponent) {
  if constexpr (std::is_signed_v<T>) {
    if (exponent < 0) return base != 1 && base != -1 ? 0 : exponent % 2 == 0 ? 1 : base;
  }
  T result = 1;
  for (; exponent != 0; exponent >>= 1, base *= base) result *= (exponent & 1) != 0 ? base : 1;
  return result;
}

// The conversion itself is `ElementwiseKernels::cast`, and `full` only broadcasts.
template <Number T>
T astype(T x) {
  return x;
}
template <Number T>
T full(T x) {
  return x;
}

}  // namespace lane
}  // namespace
}  // namespace treadle::kernels::TREADLE_ISA
