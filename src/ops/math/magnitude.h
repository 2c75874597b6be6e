#pragma once

// For formulas whose powers could overflow or underflow though their result does not, and whose
// roots have no derivative at zero.

#include "ops/rules.h"

namespace treadle {

/// For real lanes, a power of two near each magnitude, by which it can be divided exactly and then
/// squared. It is constant to derivatives.
Array binary_scale(const Array& magnitudes);
/// The largest of `magnitudes` over `axes`, which are kept, or zero if there are none.
Array largest_magnitude(const Array& magnitudes, const AxisSet& axes);
/// `total` to the power `1 / order`. At zero, its derivatives are zero.
Array root(const Array& total, double order);

}  // namespace treadle
