// Sorting and selection by rank. Equal elements keep their order, and NaN is the largest.

#include "families/sort.h"

#include "ops/reduce/folding.h"
#include "ops/shape/places.h"

namespace treadle::torch {
namespace {

// The positions of the `count` smallest elements in ascending order, or else of the largest.
Array ascending_positions(const Array& x, int axis, Index count, bool of_largest) {
  const Index length = x.shape(axis);
  if (count == length) return argsort(x, axis);
  const Range end = of_largest ? Range{.start = length - count} : Range{.stop = count};
  if (count == 0) return sliced_along(zeros_like(x, Dtype::uint32), axis, end);
  const Array parted = argpartition(x, of_largest ? length - count : count - 1, axis);
  const Array chosen = sort(sliced_along(parted, axis, end), axis);
  return take_along_axis(chosen, argsort(take_along_axis(x, chosen, axis), axis), axis);
}

// The positions of the first `count` elements in sorted order.
Array leading_positions(const Array& x, int axis, Index count, bool descending) {
  if (!descending) return ascending_positions(x, axis, count, false);
  if (count == 1 && x.size() > 0) return argmax(x, axis, true);
  const Array from_end = ascending_positions(flip(x, axis), axis, count, true);
  return x.shape(axis) - 1 - astype(flip(from_end, axis), Dtype::int64);
}

Index length_along(const Tensor& self, Index dim) {
  const int axis = wrap_dim(dim, self.dim());
  return self.dim() == 0 ? 1 : self.size(axis);
}

}  // namespace

Tensors ops::topk(const Tensor& self, Index k, Index dim, bool largest, bool /*sorted*/) {
  const Index length = length_along(self, dim);
  require(k >= 0 && k <= length, "k must be in [0, {}], got {}", length, k);
  return picked_along(self, dim, true, [&](const Array& x, int axis) {
    return leading_positions(x, axis, self.dim() == 0 ? 1 : k, largest);
  });
}

Tensors ops::sort(const Tensor& self, Index dim, bool descending) {
  return topk(self, length_along(self, dim), dim, descending, true);
}

Tensor ops::argsort(const Tensor& self, Index dim, bool descending) {
  return sort(self, dim, descending)[1];
}

Tensors ops::kthvalue(const Tensor& self, Index k, Index dim, bool keepdim) {
  require_elements(self);
  const Index length = length_along(self, dim);
  require(k >= 1 && k <= length, "k must be in [1, {}], got {}", length, k);
  return picked_along(self, dim, keepdim, [&](const Array& x, int axis) {
    return sliced_along(argpartition(x, k - 1, axis), axis, {.start = k - 1, .stop = k});
  });
}

Tensors ops::median(const Tensor& self, Index dim, bool keepdim) {
  return kthvalue(self, (length_along(self, dim) + 1) / 2, dim, keepdim);
}

Tensor ops::median(const Tensor& self) {
  require_ordered(self);
  require_elements(self);
  const Index middle = (self.numel() - 1) / 2;
  return compute({self}, [&](const Array& x) {
    const Array value = subscript(partition(flatten(x), middle), {middle});
    return with_gradient(value, x, [](const Array& g, const Array& all, const Array& y) {
      const Array ties = (all == y) | (isnan(all) & isnan(y));
      return where(ties, g / sum(ties), 0);
    });
  });
}

}  // namespace treadle::torch
