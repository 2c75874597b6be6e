#pragma once

#include "treadle/array.h"

TREADLE_PUBLIC_BEGIN
namespace treadle {

// Operands broadcast against each other and are promoted to one dtype. Functions of real analysis
// turn integers into float32. Integer arithmetic wraps.

/// Converts to `dtype`. A float becomes an integer by dropping its fraction; NaN becomes zero, and
/// values beyond 32 bits (64 for a 64-bit dtype) saturate before they wrap to a narrower dtype.
Array astype(const Array& a, Dtype dtype, Stream s = {});

Array abs(const Array& a, Stream s = {});
Array negative(const Array& a, Stream s = {});
Array sign(const Array& a, Stream s = {});
Array square(const Array& a, Stream s = {});
Array sqrt(const Array& a, Stream s = {});
Array rsqrt(const Array& a, Stream s = {});
Array reciprocal(const Array& a, Stream s = {});
Array exp(const Array& a, Stream s = {});
Array expm1(const Array& a, Stream s = {});
Array log(const Array& a, Stream s = {});
Array log2(const Array& a, Stream s = {});
Array log10(const Array& a, Stream s = {});
Array log1p(const Array& a, Stream s = {});
Array sigmoid(const Array& a, Stream s = {});
Array erf(const Array& a, Stream s = {});
Array erfinv(const Array& a, Stream s = {});
Array sin(const Array& a, Stream s = {});
Array cos(const Array& a, Stream s = {});
Array tan(const Array& a, Stream s = {});
Array arcsin(const Array& a, Stream s = {});
Array arccos(const Array& a, Stream s = {});
Array arctan(const Array& a, Stream s = {});
Array sinh(const Array& a, Stream s = {});
Array cosh(const Array& a, Stream s = {});
Array tanh(const Array& a, Stream s = {});
Array arcsinh(const Array& a, Stream s = {});
Array arccosh(const Array& a, Stream s = {});
Array arctanh(const Array& a, Stream s = {});
Array degrees(const Array& a, Stream s = {});
Array radians(const Array& a, Stream s = {});
Array floor(const Array& a, Stream s = {});
Array ceil(const Array& a, Stream s = {});
Array trunc(const Array& a, Stream s = {});
Array real(const Array& a, Stream s = {});
Array imag(const Array& a, Stream s = {});
Array conjugate(const Array& a, Stream s = {});
Array logical_not(const Array& a, Stream s = {});
Array bitwise_invert(const Array& a, Stream s = {});
Array isnan(const Array& a, Stream s = {});
Array isinf(const Array& a, Stream s = {});
Array isfinite(const Array& a, Stream s = {});
Array isposinf(const Array& a, Stream s = {});
Array isneginf(const Array& a, Stream s = {});
/// Rounds to `decimals` places, ties to even.
Array round(const Array& a, int decimals = 0, Stream s = {});

Array add(Operand a, Operand b, Stream s = {});
Array subtract(Operand a, Operand b, Stream s = {});
Array multiply(Operand a, Operand b, Stream s = {});
/// True division: integers give float32.
Array divide(Operand a, Operand b, Stream s = {});
/// Rounds the quotient down. An integer divided by zero gives zero.
Array floor_divide(Operand a, Operand b, Stream s = {});
/// Has the sign of `b`. An integer modulo zero gives zero.
Array remainder(Operand a, Operand b, Stream s = {});
/// An integer to a negative power gives zero, unless it is 1 or -1.
Array power(Operand a, Operand b, Stream s = {});
/// `maximum` and `minimum` give NaN if either operand is NaN.
Array maximum(Operand a, Operand b, Stream s = {});
Array minimum(Operand a, Operand b, Stream s = {});
Array logaddexp(Operand a, Operand b, Stream s = {});
Array arctan2(Operand a, Operand b, Stream s = {});
Array equal(Operand a, Operand b, Stream s = {});
Array not_equal(Operand a, Operand b, Stream s = {});
Array less(Operand a, Operand b, Stream s = {});
Array less_equal(Operand a, Operand b, Stream s = {});
Array greater(Operand a, Operand b, Stream s = {});
Array greater_equal(Operand a, Operand b, Stream s = {});
Array logical_and(Operand a, Operand b, Stream s = {});
Array logical_or(Operand a, Operand b, Stream s = {});
Array logical_xor(Operand a, Operand b, Stream s = {});
Array bitwise_and(Operand a, Operand b, Stream s = {});
Array bitwise_or(Operand a, Operand b, Stream s = {});
Array bitwise_xor(Operand a, Operand b, Stream s = {});
/// A count that is negative or past the width shifts every bit out.
Array left_shift(Operand a, Operand b, Stream s = {});
Array right_shift(Operand a, Operand b, Stream s = {});

/// `floor_divide` and `remainder`.
std::pair<Array, Array> divmod(Operand a, Operand b, Stream s = {});

/// `x` where `condition` is true and `y` elsewhere.
Array where(Operand condition, Operand x, Operand y, Stream s = {});
/// Limits `a` to the bounds, of which one may be absent.
Array clip(const Array& a, std::optional<Operand> low, std::optional<Operand> high, Stream s = {});
/// Replaces NaN and the infinities, the latter by default with the dtype's extremes.
Array nan_to_num(const Array& a, double nan = 0, std::optional<double> posinf = {},
                 std::optional<double> neginf = {}, Stream s = {});
/// Whether |a - b| <= atol + rtol |b|. An infinity is close only to itself.
Array isclose(Operand a, Operand b, double rtol = 1e-5, double atol = 1e-8, bool equal_nan = false,
              Stream s = {});

inline Array operator-(const Array& a) { return negative(a); }
inline Array operator~(const Array& a) { return bitwise_invert(a); }
inline Array operator!(const Array& a) { return logical_not(a); }
inline Array operator+(Operand a, Operand b) { return add(a, b); }
inline Array operator-(Operand a, Operand b) { return subtract(a, b); }
inline Array operator*(Operand a, Operand b) { return multiply(a, b); }
inline Array operator/(Operand a, Operand b) { return divide(a, b); }
inline Array operator%(Operand a, Operand b) { return remainder(a, b); }
inline Array operator==(Operand a, Operand b) { return equal(a, b); }
inline Array operator!=(Operand a, Operand b) { return not_equal(a, b); }
inline Array operator<(Operand a, Operand b) { return less(a, b); }
inline Array operator<=(Operand a, Operand b) { return less_equal(a, b); }
inline Array operator>(Operand a, Operand b) { return greater(a, b); }
inline Array operator>=(Operand a, Operand b) { return greater_equal(a, b); }
inline Array operator&(Operand a, Operand b) { return bitwise_and(a, b); }
inline Array operator|(Operand a, Operand b) { return bitwise_or(a, b); }
inline Array operator^(Operand a, Operand b) { return bitwise_xor(a, b); }
inline Array operator<<(Operand a, Operand b) { return left_shift(a, b); }
inline Array operator>>(Operand a, Operand b) { return right_shift(a, b); }
inline Array operator&&(Operand a, Operand b) { return logical_and(a, b); }
inline Array operator||(Operand a, Operand b) { return logical_or(a, b); }

// `a += b` is `a = a + b`: copies of `a` keep their value, and its shape and dtype may change.

inline Array& operator+=(Array& a, Operand b) { return a = a + b; }
inline Array& operator-=(Array& a, Operand b) { return a = a - b; }
inline Array& operator*=(Array& a, Operand b) { return a = a * b; }
inline Array& operator/=(Array& a, Operand b) { return a = a / b; }
inline Array& operator%=(Array& a, Operand b) { return a = a % b; }
inline Array& operator&=(Array& a, Operand b) { return a = a & b; }
inline Array& operator|=(Array& a, Operand b) { return a = a | b; }
inline Array& operator^=(Array& a, Operand b) { return a = a ^ b; }
inline Array& operator<<=(Array& a, Operand b) { return a = a << b; }
inline Array& operator>>=(Array& a, Operand b) { return a = a >> b; }

}  // namespace treadle
TREADLE_PUBLIC_END
