// Norms, variances and standard deviations.

#include "families/reduction.h"
#include "ops/reduce/folding.h"
#include "treadle/extension/gradients.h"
#include "treadle/linalg.h"

namespace treadle::torch {
namespace {

Tensor norm_as(const Tensor& self, const std::optional<Scalar>& p, const Shape& dims, bool keepdim,
               Dtype dtype) {
  require(is_inexact(dtype), "the dtype must be floating or complex, got {}", dtype);
  return compute({self}, [&](const Array& x) {
    const AxisSet axes = folded_axes(dims, x.ndim());
    return astype(vector_norm(astype(x, dtype), p ? p->real() : 2, axes, keepdim), dtype);
  });
}

Tensor spread(const Tensor& self, const Shape& dims, bool unbiased, bool keepdim, bool is_root) {
  require_inexact(self);
  const AxisSet axes = folded_axes(dims, self.dim());
  const int ddof = unbiased ? 1 : 0;
  return compute({self}, [&](const Array& x) {
    if (!is_root) return astype(var(x, axes, keepdim, ddof), x.dtype());
    const Array variance =
        var(is_half(x.dtype()) ? astype(x, Dtype::float32) : x, axes, keepdim, ddof);
    const Array is_flat = variance == 0;  // Kept from the root, for a gradient of zero.
    return astype(where(is_flat, 0, sqrt(where(is_flat, 1, variance))), x.dtype());
  });
}

}  // namespace

Array vector_norm(const Array& x, double p, const AxisSet& axes, bool keepdim) {
  const Array kept = with_gradient(linalg::vector_norm(x, p, axes, true), Arrays{x},
                                   [p](const Array& g, const Arrays& in, const Array& y) {
                                     return Arrays{g * linalg::norm_slope(in[0], y, p)};
                                   });
  return keepdim ? kept : squeeze(kept, axes);
}

Array with_limited_norms(const Array& x, double p, int axis, double limit) {
  Axes others;
  for (int other = 0; other < x.ndim(); ++other) {
    if (other != axis) others.push_back(other);
  }
  const Array norms = vector_norm(x, p, others, true);
  return x * where(norms > limit, limit / (norms + 1e-7), 1);
}

Tensor ops::norm(const Tensor& self, const Scalar& p) {
  return norm_as(self, p, {}, false, self.dtype());
}
Tensor ops::norm(const Tensor& self, const std::optional<Scalar>& p, Type dtype) {
  return norm_as(self, p, {}, false, to_dtype(dtype));
}
Tensor ops::norm(const Tensor& self, const std::optional<Scalar>& p, const Shape& dim,
                 bool keepdim) {
  return norm_as(self, p, dim, keepdim, self.dtype());
}
Tensor ops::norm(const Tensor& self, const std::optional<Scalar>& p, const Shape& dim, bool keepdim,
                 Type dtype) {
  return norm_as(self, p, dim, keepdim, to_dtype(dtype));
}

Tensor ops::frobenius_norm(const Tensor& self) { return frobenius_norm(self, {}, false); }
Tensor ops::frobenius_norm(const Tensor& self, const Shape& dim, bool keepdim) {
  require(dim.size() <= 2, "there may be at most two dimensions, got {}", dim);
  return norm_as(self, 2, dim, keepdim, self.dtype());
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

Tensor ops::var(const Tensor& self, const Shape& dim, bool unbiased, bool keepdim) {
  return spread(self, dim, unbiased, keepdim, false);
}
Tensor ops::std(const Tensor& self, const Shape& dim, bool unbiased, bool keepdim) {
  return spread(self, dim, unbiased, keepdim, true);
}
Tensor ops::var(const Tensor& self, bool unbiased) { return var(self, {}, unbiased, false); }
Tensor ops::std(const Tensor& self, bool unbiased) { return std(self, {}, unbiased, false); }

Tensors ops::var_mean(const Tensor& self, const Shape& dim, bool unbiased, bool keepdim) {
  return {var(self, dim, unbiased, keepdim), mean(self, dim, keepdim, {})};
}
Tensors ops::std_mean(const Tensor& self, const Shape& dim, bool unbiased, bool keepdim) {
  return {std(self, dim, unbiased, keepdim), mean(self, dim, keepdim, {})};
}
Tensors ops::var_mean(const Tensor& self, bool unbiased) {
  return var_mean(self, {}, unbiased, false);
}
Tensors ops::std_mean(const Tensor& self, bool unbiased) {
  return std_mean(self, {}, unbiased, false);
}

}  // namespace treadle::torch
