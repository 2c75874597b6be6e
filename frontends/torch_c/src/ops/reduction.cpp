#include "families/reduction.h"

#include "ops/folding.h"

namespace treadle::torch {

Tensor ops::sum(const Tensor& self, const Shape& dim, bool keepdim, std::optional<Type> dtype) {
  const Dtype result = to_dtype(dtype, is_inexact(self.dtype()) ? self.dtype() : Dtype::int64);
  return compute({self}, [&](const Array& x) {
    return astype(sum(astype(x, result), folded_axes(dim, x.ndim()), keepdim), result);
  });
}
Tensor ops::sum(const Tensor& self, std::optional<Type> dtype) {
  return sum(self, {}, false, dtype);
}

Tensor ops::mean(const Tensor& self, const Shape& dim, bool keepdim, std::optional<Type> dtype) {
  const Dtype result = to_dtype(dtype, self.dtype());
  require(is_inexact(result), "the dtype must be floating or complex, got {}", result);
  return compute({self}, [&](const Array& x) {
    return mean(astype(x, result), folded_axes(dim, x.ndim()), keepdim);
  });
}
Tensor ops::mean(const Tensor& self, std::optional<Type> dtype) {
  return mean(self, {}, false, dtype);
}

}  // namespace treadle::torch
