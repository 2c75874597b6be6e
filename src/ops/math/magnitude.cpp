#include "ops/math/magnitude.h"

#include <cmath>

#include "treadle/ops/reduce.h"

namespace treadle {

// The bounds leave room for the cotangents that the scale multiplies.
Array binary_scale(const Array& magnitudes) {
  const bool is_double = magnitudes.dtype() == Dtype::float64;
  const Array exponent = is_double ? view(magnitudes, Dtype::int64) & (Index{0x7ff} << 52)
                                   : view(magnitudes, Dtype::int32) & (0xff << 23);
  const double largest = is_double ? 0x1p800 : 0x1p100;
  return clip(view(exponent, magnitudes.dtype()), 1 / largest, largest);
}

Array largest_magnitude(const Array& magnitudes, const AxisSet& axes) {
  return magnitudes.size() == 0 ? sum(magnitudes, axes, true) : max(magnitudes, axes, true);
}

Array root(const Array& total, double order) {
  const Array is_zero = total == 0;
  const Array positive = where(is_zero, 1, total);
  return where(is_zero, order > 0 ? 0 : HUGE_VAL,
               order == 2 ? sqrt(positive) : power(positive, 1 / order));
}

}  // namespace treadle
