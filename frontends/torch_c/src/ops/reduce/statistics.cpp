// Quantiles, searches, counts and distinct values.

#include "families/sort.h"
#include "ops/reduce/folding.h"
#include "ops/shape/places.h"

namespace treadle::torch {
namespace {

Tensor none() { return Tensor(zeros({0}, Dtype::int64)); }

using Grouping = Unique (*)(const Array&);

// The values, the inverse and the counts, where the entries of dimension `dim` are compared.
Tensors distinct_entries(const Tensor& self, Index dim, Grouping group) {
  require_ordered(self);
  require(self.dim() > 0, "the input must have a dimension");
  const int axis = wrap_dim(dim, self.dim());
  for (int other = 0; other < self.dim(); ++other) {
    require(other == axis || self.size(other) > 0, "only dimension {} may be empty, got sizes {}",
            axis, self.sizes());
  }
  if (self.numel() == 0) return {Tensor(zeros({0}, self.dtype())), none(), none()};
  const Unique found = group(moveaxis(self.array(), axis, 0));
  return {compute({self}, [&](const Array& x) { return take(x, found.index, axis); }),
          Tensor(found.inverse), Tensor(found.counts)};
}

// The same for single elements. What is not wanted is empty.
Tensors distinct_elements(const Tensor& self, Grouping group, bool with_inverse, bool with_counts) {
  require_ordered(self);
  const Unique found = group(flatten(self.array()));
  return {compute({self}, [&](const Array& x) { return take(x, found.index); }),
          with_inverse ? Tensor(reshape(found.inverse, self.sizes())) : none(),
          with_counts ? Tensor(found.counts) : none()};
}

}  // namespace

Tensor ops::quantiles(bool skips_nan, const Tensor& self, const Tensor& q, std::optional<Index> dim,
                      bool keepdim) {
  require_floating(self);
  require_elements(self);
  require(q.dim() <= 1, "q must be a number or a vector, got sizes {}", q.sizes());
  require(q.is_wrapped() || q.dtype() == self.dtype(), "q must be {} like the input, got {}",
          self.dtype(), q.dtype());
  for (const double share : q.array().to_vector<double>())
    require(share >= 0 && share <= 1, "q must be in [0, 1], got {}", share);
  const int axis = wrap_dim(dim.value_or(0), self.dim());
  Shape sizes = q.sizes();
  for (int i = 0; i < self.dim(); ++i) {
    const bool is_folded = !dim || i == axis;
    if (keepdim || !is_folded) sizes.push_back(is_folded ? 1 : self.size(i));
  }
  return compute({self, q}, [&](const Array& x, const Array& shares) {
    const Array lanes = dim ? atleast_1d(x) : flatten(x);
    return reshape(statistics::quantile(lanes, shares, axis, skips_nan), sizes);
  });
}

Tensors ops::mode(const Tensor& self, Index dim, bool keepdim) {
  require_elements(self);
  return picked_along(self, dim, keepdim,
                      [](const Array& x, int axis) { return statistics::argmode(x, axis); });
}

Tensor ops::searchsorted(const Tensor& sorted_sequence, const Tensor& self, bool out_int32,
                         bool right) {
  require_ordered(sorted_sequence);
  require_ordered(self);
  require(sorted_sequence.dim() > 0, "the boundaries must have a dimension");
  require(!out_int32 || sorted_sequence.size(-1) < INT32_MAX,
          "{} boundaries are too many for int32", sorted_sequence.size(-1));
  const Dtype common = result_type({sorted_sequence, self});
  const Array sorted = astype(sorted_sequence.array(), common);
  const Array values = astype(self.array(), common);
  const char* side = right ? "right" : "left";
  const Array found = sorted.ndim() == 1 ? searchsorted(sorted, values, side)
                                         : statistics::search_rows(sorted, values, side);
  return Tensor(astype(found, out_int32 ? Dtype::int32 : Dtype::int64));
}

Tensor ops::bucketize(const Tensor& self, const Tensor& boundaries, bool out_int32, bool right) {
  require(boundaries.dim() == 1, "the boundaries must be a vector, got sizes {}",
          boundaries.sizes());
  return searchsorted(boundaries, self, out_int32, right);
}

Tensor ops::bincount(const Tensor& self, const Tensor& weights, Index minlength) {
  require(minlength >= 0, "minlength must not be negative, got {}", minlength);
  require(self.dim() == 1 && is_integer(self.dtype()),
          "the input must be a vector of integers, got {} of sizes {}", self.dtype(), self.sizes());
  if (self.numel() == 0) return Tensor(zeros({minlength}, Dtype::int64));
  const Array numbers = self.array();
  const auto lowest = min(numbers).item<Index>();
  const auto highest = max(numbers).item<Index>();
  require(lowest >= 0 && highest < INT64_MAX, "cannot count the number {}",
          lowest < 0 ? lowest : highest);
  const Index length = highest < minlength ? minlength : highest + 1;
  if (!weights.is_defined()) return Tensor(statistics::bincount(numbers, length));
  return compute({weights}, [&](const Array& w) {
    const Array terms = w.dtype() == Dtype::float32 ? w : astype(w, Dtype::float64);
    return statistics::bincount(numbers, length, terms);
  });
}

Tensor ops::histc(const Tensor& self, Index bins, const Scalar& min, const Scalar& max) {
  require_floating(self);
  const Array x = self.array();
  double low = min.real();
  double high = max.real();
  if (low == high) {
    require_elements(self);
    low = treadle::min(x).item<double>();
    high = treadle::max(x).item<double>();
  }
  const double slack = low == high ? 1 : 0;
  return Tensor(astype(statistics::histogram(x, bins, low - slack, high + slack), x.dtype()));
}

Tensors ops::_unique(const Tensor& self, bool sorted, bool return_inverse) {
  Tensors results = _unique2(self, sorted, return_inverse, false);
  results.pop_back();
  return results;
}

Tensors ops::_unique2(const Tensor& self, bool /*sorted*/, bool return_inverse,
                      bool return_counts) {
  return distinct_elements(self, statistics::unique_entries, return_inverse || return_counts,
                           return_counts);
}

Tensors ops::unique_consecutive(const Tensor& self, bool return_inverse, bool return_counts,
                                std::optional<Index> dim) {
  return dim ? distinct_entries(self, *dim, statistics::runs)
             : distinct_elements(self, statistics::runs, return_inverse, return_counts);
}

Tensors ops::unique_dim(const Tensor& self, Index dim, bool /*sorted*/, bool /*return_inverse*/,
                        bool /*return_counts*/) {
  return distinct_entries(self, dim, statistics::unique_entries);
}

}  // namespace treadle::torch
