#include "families/reduction.h"

#include "ops/reduce/folding.h"
#include "ops/shape/places.h"

namespace treadle::torch {
namespace {

using Fold = Array (*)(const Array&, const AxisSet&, bool, Stream);

Tensor folded(const Tensor& self, Fold fold, const Shape& dims, bool keepdim, Dtype dtype) {
  return compute({self}, [&](const Array& x) {
    return astype(fold(astype(x, dtype), folded_axes(dims, x.ndim()), keepdim, {}), dtype);
  });
}

Dtype total_dtype(const Tensor& self, std::optional<Type> dtype) {
  return to_dtype(dtype, is_inexact(self.dtype()) ? self.dtype() : Dtype::int64);
}

// The mean of each two neighbours along `axis`.
Array midpoints(const Array& y, int axis) {
  return (sliced_along(y, axis, {.stop = -1}) + sliced_along(y, axis, {.start = 1})) / 2;
}

}  // namespace

Tensors picked_along(const Tensor& self, Index dim, bool keepdim,
                     FunctionRef<Array(const Array&, int)> choose) {
  require_ordered(self);
  const int axis = wrap_dim(dim, self.dim());
  const Array positions = choose(atleast_1d(self.array()), axis);
  const auto shaped = [&](const Array& kept) {
    return keepdim && self.dim() > 0 ? kept : squeeze(kept, axis);
  };
  const auto pick = [&](const Array& x) {
    return shaped(take_along_axis(atleast_1d(x), positions, axis));
  };
  return {compute({self}, pick), Tensor(shaped(positions))};
}

Tensor ops::sum(const Tensor& self, const Shape& dim, bool keepdim, std::optional<Type> dtype) {
  return folded(self, treadle::sum, dim, keepdim, total_dtype(self, dtype));
}

Tensor ops::mean(const Tensor& self, const Shape& dim, bool keepdim, std::optional<Type> dtype) {
  const Dtype result = to_dtype(dtype, self.dtype());
  require(is_inexact(result), "the dtype must be floating or complex, got {}", result);
  return folded(self, treadle::mean, dim, keepdim, result);
}

Tensor ops::nansum(const Tensor& self, const Shape& dim, bool keepdim, std::optional<Type> dtype) {
  require(!is_complex(self.dtype()), "the input must be real, got {}", self.dtype());
  const Tensor numbers = compute({self}, [](const Array& x) { return where(isnan(x), false, x); });
  return sum(numbers, dim, keepdim, dtype);
}

Tensor ops::product_over(const Tensor& self, const Shape& dim, bool keepdim,
                         std::optional<Type> dtype) {
  return folded(self, treadle::prod, dim, keepdim, total_dtype(self, dtype));
}

Tensor ops::logsumexp(const Tensor& self, const Shape& dim, bool keepdim) {
  require_floating(self);
  return folded(self, treadle::logsumexp, dim, keepdim, self.dtype());
}

Tensor ops::truth_over(bool needs_all, const Tensor& self, const Shape& dim, bool keepdim) {
  require(self.dtype() == Dtype::bool_ || self.dtype() == Dtype::uint8,
          "the input must be bool or uint8, got {}", self.dtype());
  return folded(self, needs_all ? treadle::all : treadle::any, dim, keepdim, self.dtype());
}

Tensor ops::extreme_over(bool is_maximum, const Tensor& self, const Shape& dim, bool keepdim) {
  require_ordered(self);
  require_elements(self);
  return folded(self, is_maximum ? treadle::max : treadle::min, dim, keepdim, self.dtype());
}
Tensors ops::extremes_over(const Tensor& self, const Shape& dim, bool keepdim) {
  return {extreme_over(/*is_maximum=*/false, self, dim, keepdim),
          extreme_over(/*is_maximum=*/true, self, dim, keepdim)};
}

Tensors ops::extreme_with_position(bool is_maximum, const Tensor& self, Index dim, bool keepdim) {
  require_elements(self);
  const auto search = is_maximum ? treadle::argmax : treadle::argmin;
  return picked_along(self, dim, keepdim,
                      [&](const Array& x, int axis) { return search(x, axis, true, {}); });
}
Tensor ops::position_of_extreme(bool is_maximum, const Tensor& self, std::optional<Index> dim,
                                bool keepdim) {
  require_ordered(self);
  require_elements(self);
  require(self.dtype() != Dtype::bool_, "the input must hold numbers, got bool");
  const int axis = wrap_dim(dim.value_or(0), self.dim());
  const auto search = is_maximum ? treadle::argmax : treadle::argmin;
  if (!dim || self.dim() == 0) return Tensor(search(flatten(self.array()), 0, false, {}));
  return Tensor(search(self.array(), axis, keepdim, {}));
}

Tensor ops::value_selecting_reduction_backward(const Tensor& grad, Index dim, const Tensor& indices,
                                               const Shape& sizes, bool keepdim) {
  const int axis = wrap_dim(dim, static_cast<int>(sizes.size()));
  const auto kept = [&](const Array& a) {
    return keepdim || sizes.empty() ? a : expand_dims(a, axis);
  };
  return compute({grad}, [&](const Array& g) {
    return scattered(zeros(sizes, g.dtype()), axis, kept(indices.array()), kept(g), Update::assign);
  });
}

Tensor ops::sum_to_size(const Tensor& self, const Shape& size) {
  if (size == self.sizes()) return self;
  require(expands_to(size, self.sizes()), "the sizes {} do not expand to {}", size, self.sizes());
  const int leading = self.dim() - static_cast<int>(size.size());
  Axes axes;
  for (int axis = 0; axis < self.dim(); ++axis) {
    if (axis < leading || size[axis - leading] != self.size(axis)) axes.push_back(axis);
  }
  return compute({self}, [&](const Array& x) {
    return reshape(sum(astype(x, total_dtype(self, {})), axes), size);
  });
}

Tensor ops::trace(const Tensor& self) {
  require(self.dim() == 2, "the input must be a matrix, got sizes {}", self.sizes());
  require(self.dtype() != Dtype::bool_, "the input must hold numbers, got bool");
  return compute({self}, [](const Array& x) { return astype(trace(x), x.dtype()); });
}

Tensor ops::trace_backward(const Tensor& grad, const Shape& sizes) {
  require(sizes.size() == 2, "the sizes must be those of a matrix, got {}", sizes);
  require(grad.dim() == 0, "the gradient must be 0-d, got sizes {}", grad.sizes());
  return compute({grad}, [&](const Array& g) {
    return where(eye(sizes[0], sizes[1], 0, Dtype::bool_), g, false);
  });
}

Tensor ops::trapz(const Tensor& y, const Tensor& x, Index dim) {
  require(y.dim() > 0 && x.dim() > 0, "both tensors need a dimension, got sizes {} and {}",
          y.sizes(), x.sizes());
  const int axis = wrap_dim(dim, y.dim());
  require(x.dim() > 1 || x.numel() == y.size(axis), "there are {} points for {} values", x.numel(),
          y.size(axis));
  const Dtype common = result_type({y, x});
  const Dtype dtype = is_inexact(common) ? common : Dtype::float32;
  return compute({y, x}, [&](const Array& values, const Array& points) {
    Shape along(y.dim(), 1);
    along[axis] = y.size(axis);
    const Array placed = astype(x.dim() == 1 ? reshape(points, along) : points, dtype);
    return sum(midpoints(astype(values, dtype), axis) * diff(placed, 1, axis), axis);
  });
}

Tensor ops::trapz(const Tensor& y, double dx, Index dim) {
  require(y.dim() > 0, "the input must have a dimension");
  const int axis = wrap_dim(dim, y.dim());
  const Dtype dtype = is_inexact(y.dtype()) ? y.dtype() : Dtype::float32;
  return compute({y}, [&](const Array& values) {
    return sum(midpoints(astype(values, dtype), axis), axis) * dx;
  });
}

}  // namespace treadle::torch
