#pragma once

// Parts of derivatives that a front end offers as ops of their own.

#include "treadle/array.h"

TREADLE_PUBLIC_BEGIN
namespace treadle::linalg {

/// The derivative of the `p`-norm `norm`, whose axes are kept, by each element of `x`. It is zero
/// where the norm is, and for an infinite `p`, whole for each element that ties.
Array norm_slope(const Array& x, const Array& norm, double p);
/// The gradient by `a` of the `distances` that `cdist` gave, given their own.
Array cdist_gradient(const Array& gradient, const Array& a, const Array& b, const Array& distances,
                     double p);

}  // namespace treadle::linalg

// How draws move with their parameter at a fixed quantile, in float64. These have no derivative.
namespace treadle::random {

Array gamma_slope(const Array& draws, const Array& concentration);
/// Of beta draws by `alpha`, over `1 - draws`. `total` is the sum of both parameters.
Array dirichlet_slope(const Array& draws, const Array& alpha, const Array& total);

}  // namespace treadle::random
TREADLE_PUBLIC_END
