// Norms, variances and standard deviations.

#include "families/reduction.h"
#include "ops/reduce/folding.h"
#include "treadle/extension/gradients.h"
#include "treadle/linalg.h"

namespace treadle::torch {

Array vector_norm(const Array& x, double p, const AxisSet& axes, bool keepdim) {
  const Array kept = with_gradient(linalg::vector_norm(x, p, axes, true), Arrays{x},
                                   [p](const Array& g, const Arrays& in, const Array& y) {
                                     return Arrays{g * linalg::norm_slope(in[0], y, p)};
                                   });
  return keepdim ? kept : squeeze(kept, axes);
}

Array with_limited_norms(const Array& x, double p, int axis, double limit) {
  const Array norms = vector_norm(x, p, axes_except(axis, x.ndim()), true);
  return x * where(norms > limit, limit / (norms + 1e-7), 1);
}

Tensor ops::norm_over(const Tensor& self, const std::optional<Scalar>& p, const Shape& dim,
                      bool keepdim, std::optional<Type> dtype) {
  const Dtype result = to_dtype(dtype, self.dtype());
  require(is_inexact(result), "the dtype must be floating or complex, got {}", result);
  return compute({self}, [&](const Array& x) {
    const AxisSet axes = folded_axes(dim, x.ndim());
    return astype(vector_norm(astype(x, result), p ? p->real() : 2, axes, keepdim), result);
  });
}
Tensor ops::frobenius_norm(const Tensor& self, const Shape& dim, bool keepdim) {
  require(dim.size() <= 2, "there may be at most two dimensions, got {}", dim);
  return norm_over(self, 2, dim, keepdim, {});
}

Tensor ops::renorm(const Tensor& self, const Scalar& p, Index dim, const Scalar& maxnorm) {
  require_floating(self);
  require(self.dim() >= 2, "the input needs at least two dimensions, got sizes {}", self.sizes());
  require(p.real() > 0, "p must be positive, got {}", p);
  const int axis = wrap_dim(dim, self.dim());
  return compute({self}, [&](const Array& x) {
    return with_limited_norms(x, p.real(), axis, maxnorm.real());
  });
}

Tensor ops::dispersion(bool is_root, const Tensor& self, const Shape& dim, bool unbiased,
                       bool keepdim) {
  require_inexact(self);
  const AxisSet axes = folded_axes(dim, self.dim());
  const int ddof = unbiased ? 1 : 0;
  return compute({self}, [&](const Array& x) {
    if (!is_root) return astype(var(x, axes, keepdim, ddof), x.dtype());
    const Array variance =
        var(is_half(x.dtype()) ? astype(x, Dtype::float32) : x, axes, keepdim, ddof);
    const Array is_flat = variance == 0;  // Kept from the root, for a gradient of zero.
    return astype(where(is_flat, 0, sqrt(where(is_flat, 1, variance))), x.dtype());
  });
}
Tensors ops::dispersion_and_mean(bool is_root, const Tensor& self, const Shape& dim, bool unbiased,
                                 bool keepdim) {
  return {dispersion(is_root, self, dim, unbiased, keepdim), mean(self, dim, keepdim, {})};
}

}  // namespace treadle::torch
