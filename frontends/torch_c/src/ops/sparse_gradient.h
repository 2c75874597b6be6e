#pragma once

// Lookups whose gradient has entries only where they read.

#include <functional>

#include "tensor.h"

namespace treadle::torch {

/// Makes `rule` the derivative of `result` by `source`, its only input, if that is a leaf. The ops
/// behind any other tensor need a dense gradient. The rule must capture by value.
void use_sparse_gradient(const Tensor& result, const Tensor& source,
                         std::function<Tensor(const Tensor& gradient)> rule);

}  // namespace treadle::torch
