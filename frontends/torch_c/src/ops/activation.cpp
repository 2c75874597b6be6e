#include "families/activation.h"

#include "compute.h"

namespace treadle::torch {

Tensor ops::relu(const Tensor& self) {
  require(self.dtype() != Dtype::bool_, "the input must not be bool");
  return pointwise({self}, Promote::none, [](const Array& x) {
    // The engine's rule for `maximum` would stop the gradient at a NaN.
    return with_gradient(maximum(x, 0), x, [](const Array& g, const Array&, const Array& y) {
      return where(y <= 0, 0, g);
    });
  });
}

Tensor ops::sigmoid(const Tensor& self) {
  return pointwise({self}, Promote::floating, treadle::sigmoid);
}

}  // namespace treadle::torch
