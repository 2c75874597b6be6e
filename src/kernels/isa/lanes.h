#pragma once

// What each row of base/functions.h computes. A function with an overload for a dtype's vectors
// uses it; the others are left to the compiler's vectoriser. Signed arithmetic wraps (-fwrapv).

#include <concepts>

#include "kernels/isa/complex_math.h"
#include "kernels/isa/division.h"
#include "kernels/isa/error_function.h"
#include "kernels/isa/hyperbolic.h"
#include "kernels/isa/minifloat.h"
#include "kernels/isa/power.h"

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
  return size == 0 ? Complex{0, 0} : Complex{z.re / size, z.im / size};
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
  requires(!Real<V> && !std::is_class_v<V>)
TREADLE_INLINE V maximum(V a, V b) {
  return a != a ? a : max(a, b);  // NOLINT(misc-redundant-expression)
}
template <class V>
  requires(!Real<V> && !std::is_class_v<V>)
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

// The functions of vectors.

using TREADLE_ISA::abs;
using TREADLE_ISA::arccos;
using TREADLE_ISA::arccosh;
using TREADLE_ISA::arcsin;
using TREADLE_ISA::arcsinh;
using TREADLE_ISA::arctan;
using TREADLE_ISA::arctan2;
using TREADLE_ISA::arctanh;
using TREADLE_ISA::ceil;
using TREADLE_ISA::cos;
using TREADLE_ISA::cosh;
using TREADLE_ISA::divide;
using TREADLE_ISA::erf;
using TREADLE_ISA::erfinv;
using TREADLE_ISA::exp;
using TREADLE_ISA::expm1;
using TREADLE_ISA::floor;
using TREADLE_ISA::floor_divide;
using TREADLE_ISA::log;
using TREADLE_ISA::log10;
using TREADLE_ISA::log1p;
using TREADLE_ISA::log2;
using TREADLE_ISA::power;
using TREADLE_ISA::remainder;
using TREADLE_ISA::round;
using TREADLE_ISA::sigmoid;
using TREADLE_ISA::sin;
using TREADLE_ISA::sinh;
using TREADLE_ISA::sqrt;
using TREADLE_ISA::tan;
using TREADLE_ISA::tanh;

// The C library's, for complex numbers and for kernels that need one value.

#define TREADLE_REAL(name, c_name)                                \
  inline float name(float x) { return __builtin_##c_name##f(x); } \
  inline double name(double x) { return __builtin_##c_name(x); }
#define TREADLE_COMPLEX(name, c_name) \
  inline Complex name(Complex z) { return as<Complex>(__builtin_c##c_name##f(native(z))); }

TREADLE_REAL(sqrt, sqrt)
TREADLE_REAL(exp, exp)
TREADLE_REAL(log, log)
TREADLE_REAL(log1p, log1p)
TREADLE_REAL(sin, sin)
TREADLE_REAL(cos, cos)
TREADLE_REAL(round, rint)
TREADLE_COMPLEX(sqrt, sqrt)
TREADLE_COMPLEX(exp, exp)
TREADLE_COMPLEX(log, log)
TREADLE_COMPLEX(sin, sin)
TREADLE_COMPLEX(cos, cos)
TREADLE_COMPLEX(tan, tan)
TREADLE_COMPLEX(arcsin, asin)
TREADLE_COMPLEX(arccos, acos)
TREADLE_COMPLEX(arctan, atan)
TREADLE_COMPLEX(sinh, sinh)
TREADLE_COMPLEX(cosh, cosh)
TREADLE_COMPLEX(tanh, tanh)
TREADLE_COMPLEX(arcsinh, asinh)
TREADLE_COMPLEX(arccosh, acosh)
TREADLE_COMPLEX(arctanh, atanh)

#undef TREADLE_REAL
#undef TREADLE_COMPLEX

// An E4M3 code is held as a number.
TREADLE_INLINE Vf to_fp8(Vf x) { return convert<Vf>(E4M3::encode(x)); }
TREADLE_INLINE Vf from_fp8(Vf code) { return E4M3::decode(convert<Vi>(code)); }
inline double to_fp8(double x) { return to_fp8(splat(static_cast<float>(x)))[0]; }
inline double from_fp8(double code) { return from_fp8(splat(static_cast<float>(code)))[0]; }

inline Complex round(Complex z) { return {round(z.re), round(z.im)}; }
/// Part by part, since a complex product would make NaN of an infinite logarithm.
inline Complex scaled(Complex z, float scale) { return {z.re * scale, z.im * scale}; }
inline Complex log2(Complex z) { return scaled(log(z), 1.44269504F); }
inline Complex log10(Complex z) { return scaled(log(z), 0.434294482F); }
inline Complex log1p(Complex z) {
  if (!(abs(z).re < 0.5F)) return log(Complex{z.re + 1, z.im});
  return {log1p(z.re * (2 + z.re) + z.im * z.im) / 2, __builtin_atan2f(z.im, z.re + 1)};
}
inline Complex power(Complex a, Complex b) {
  if (equal(b, {2, 0})) return square(a);
  return equal(b, {}) ? Complex{1, 0} : as<Complex>(__builtin_cpowf(native(a), native(b)));
}

template <Number T>
T rsqrt(T x) {
  return divide(element_cast<T>(1), sqrt(x));
}

inline double logaddexp(double a, double b) {
  return maximum(a, b) + log1p(a == b ? 1 : exp(-abs(a - b)));
}
inline float logaddexp(float a, float b) {
  return static_cast<float>(logaddexp(double{a}, double{b}));
}
template <FloatVector V>
TREADLE_INLINE V logaddexp(V a, V b) {
  return maximum(a, b) + log1p_exp(a == b ? V{} : -abs(a - b));
}
inline Complex logaddexp(Complex a, Complex b) {
  const Complex high = maximum(a, b);
  const Complex low = minimum(a, b);
  return low.re == -infinity<float> ? high : add(high, log1p(exp(subtract(low, high))));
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
