#pragma once

#include "treadle/array.h"

TREADLE_PUBLIC_BEGIN
namespace treadle::special {

// Functions of real analysis refuse complex numbers, and turn integers into float32. They compute
// in float64 and round once. Each has derivatives of any order.

/// `log(|gamma(x)|)`, which is infinite at zero and the negative integers.
Array lgamma(const Array& x);
/// The logarithm of the multivariate gamma function, for `x > (dimension - 1) / 2`.
Array multivariate_lgamma(const Array& x, Index dimension);
/// The derivative of `lgamma`. It is NaN at the negative integers.
Array digamma(const Array& x);
/// The derivative of `digamma` of this order.
Array polygamma(Index order, const Array& x);
/// `1 - erf(x)`, accurate however small it is.
Array erfc(const Array& x);
/// The modified Bessel function of the first kind and order zero.
Array i0(const Array& x);
/// `sqrt(a^2 + b^2)`, without overflow or underflow on the way.
Array hypot(const Array& a, const Array& b);

/// The number next to `a` in the direction of `b`, in their common floating dtype. It has no slope.
Array nextafter(const Array& a, const Array& b);

// Of integers. The results are not negative unless they overflow. These compute their arguments,
// since those set the number of steps.

Array gcd(const Array& a, const Array& b);
Array lcm(const Array& a, const Array& b);

}  // namespace treadle::special
TREADLE_PUBLIC_END
