// Norms, variances and standard deviations.

#include <algorithm>
#include <cmath>

#include "families/reduction.h"
#include "ops/folding.h"
#include "treadle/linalg.h"

namespace treadle::torch {
namespace {

Axes all_but(const Axes& left_out, int rank) {
  Axes axes;
  for (int axis = 0; axis < rank; ++axis) {
    if (std::ranges::count(left_out, axis) == 0) axes.push_back(axis);
  }
  return axes;
}

// The engine takes an order with two axes for a matrix norm, so several axes are merged first.
Array kept_norm(const Array& x, double p, const Axes& axes) {
  if (p == 2) return linalg::norm(x, {}, axes, true);
  if (axes.size() == 1) return linalg::norm(x, p, axes, true);
  Axes order = all_but(axes, x.ndim());
  Shape merged = permuted(x.shape(), order);
  merged.push_back(count_of(permuted(x.shape(), axes)));
  order.append(axes.begin(), axes.end());
  Shape kept = x.shape();
  for (const int axis : axes) kept[axis] = 1;
  return reshape(linalg::norm(reshape(transpose(x, order), merged), p, -1), kept);
}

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

Array norm_slope(const Array& x, const Array& norm, double p) {
  if (p == 0) return zeros_like(x);
  if (p == 1) return sign(x);
  if (std::isinf(p)) return where(abs(x) == norm, sign(x), 0);
  const Array divisor = where(norm == 0, 1, norm);
  if (p == 2) return where(norm == 0, 0, x / divisor);
  const Array is_flat = (x == 0) | (norm == 0);
  return where(is_flat, 0, sign(x) * power(where(is_flat, 1, abs(x)) / divisor, p - 1));
}

Array vector_norm(const Array& x, double p, const AxisSet& axes, bool keepdim) {
  const Axes listed = axes.listed().value_or(all_but({}, x.ndim()));
  const Array kept = with_gradient(kept_norm(x, p, listed), Arrays{x},
                                   [p](const Array& g, const Arrays& in, const Array& y) {
                                     return Arrays{g * norm_slope(in[0], y, p)};
                                   });
  return keepdim ? kept : squeeze(kept, listed);
}

Array with_limited_norms(const Array& x, double p, int axis, double limit) {
  const Array norms = vector_norm(x, p, all_but({axis}, x.ndim()), true);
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
