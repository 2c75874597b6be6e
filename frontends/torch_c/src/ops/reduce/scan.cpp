#include "families/scan.h"

#include "ops/reduce/folding.h"
#include "ops/shape/places.h"

namespace treadle::torch {
namespace {

using Scan = Array (*)(const Array&, std::optional<int>, bool, bool, Stream);

Array running(Scan scan, const Array& x, Index dim) {
  return reshape(scan(atleast_1d(x), wrap_dim(dim, x.ndim()), false, true, {}), x.shape());
}

Tensor accumulated(const Tensor& self, Scan scan, Index dim, std::optional<Type> dtype) {
  const Dtype result = to_dtype(dtype, is_inexact(self.dtype()) ? self.dtype() : Dtype::int64);
  require(result != Dtype::bool_, "the dtype must hold numbers, got bool");
  return compute({self}, [&](const Array& x) { return running(scan, astype(x, result), dim); });
}

}  // namespace

Tensor ops::cumsum(const Tensor& self, Index dim, std::optional<Type> dtype) {
  return accumulated(self, treadle::cumsum, dim, dtype);
}
Tensor ops::cumprod(const Tensor& self, Index dim, std::optional<Type> dtype) {
  return accumulated(self, treadle::cumprod, dim, dtype);
}
Tensor ops::_cumsum(const Tensor& self, Index dim) { return cumsum(self, dim, self.type()); }
Tensor ops::_cumprod(const Tensor& self, Index dim) { return cumprod(self, dim, self.type()); }

Tensor ops::logcumsumexp(const Tensor& self, Index dim) {
  require_floating(self);
  return accumulated(self, treadle::logcumsumexp, dim, {});
}

// Of equal elements, and of NaNs, the latest counts.
Tensors ops::running_extremes(bool is_maximum, const Tensor& self, Index dim) {
  const Scan scan = is_maximum ? treadle::cummax : treadle::cummin;
  return picked_along(self, dim, true, [&](const Array& x, int axis) {
    const Array is_record = (x == running(scan, x, axis)) | isnan(x);
    return cummax(where(is_record, steps_along(x.shape(axis), axis, x.ndim()), 0), axis);
  });
}

Tensor ops::cummaxmin_backward(const Tensor& grad, const Tensor& input, const Tensor& indices,
                               Index dim) {
  const int axis = wrap_dim(dim, input.dim());
  return compute({grad}, [&](const Array& g) {
    return scattered(zeros(input.sizes(), input.dtype()), axis, indices.array(), g, Update::add);
  });
}

Tensor ops::cumprod_backward(const Tensor& grad, const Tensor& input, Index dim) {
  require_inexact(input);
  require(grad.sizes() == input.sizes(), "the gradient must have sizes {}, got {}", input.sizes(),
          grad.sizes());
  return compute({grad, input}, [&](const Array& g, const Array& x) {
    return pull_back([&](const Array& a) { return running(treadle::cumprod, a, dim); }, x, g);
  });
}

}  // namespace treadle::torch
