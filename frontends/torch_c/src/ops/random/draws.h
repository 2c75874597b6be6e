#pragma once

// How random results meet autograd.

#include "compute.h"

namespace treadle::torch {

/// `value` as a result of the inputs whose gradient is zero.
inline Tensor without_slope(TensorList inputs, const Array& value) {
  return compute(inputs, [&](const Operands&) { return value; });
}

/// For use in a formula: `value`, which makes a backward pass to the arguments an error.
inline Array without_derivative(const Array& value, const Arrays& arguments) {
  return with_gradient(value, arguments, [](const Array&, const Arrays&, const Array&) -> Arrays {
    fail("a random draw on the way has no such derivative");
  });
}

}  // namespace treadle::torch
