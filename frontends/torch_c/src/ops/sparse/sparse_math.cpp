// Matmuls, sums and softmax of sparse tensors.

#include <algorithm>
#include <limits>

#include "families/convert.h"
#include "families/linalg.h"
#include "families/shape.h"
#include "families/sparse.h"
#include "ops/shape/places.h"
#include "ops/sparse/sparse.h"

namespace treadle::torch {
namespace {

// `sparse @ dense` has a row for each of `rows`, to which this sends each entry.
Tensor product_rows(const Entries& entries, const Tensor& dense, const Array& targets, Index rows) {
  const Array sources =
      dense.dim() == 2 ? entries.along(1) : entries.along(0) * dense.size(1) + entries.along(2);
  return compute({entries.values, dense}, [&](const Array& values, const Array& x) {
    return sparse_matmul(values, targets, sources, rows, flatten(x, 0, -2));
  });
}

Entries left_factor(const Tensor& sparse, const Tensor& dense) {
  Entries entries = entries_of(sparse);
  const int rank = sparse.dim();
  require((rank == 2 || rank == 3) && entries.sparse_dim() == rank,
          "the sparse tensor must hold matrices of numbers, got sizes {} of which {} are sparse",
          sparse.sizes(), entries.sparse_dim());
  require(dense.dim() == rank && dense.size(-2) == sparse.size(-1) &&
              (rank == 2 || dense.size(0) == sparse.size(0)),
          "sizes {} and {} cannot be multiplied", sparse.sizes(), dense.sizes());
  require_same_dtype(sparse, dense);
  places_of(entries.indices, sparse.sizes());
  return entries;
}

void require_matrix(const Tensor& tensor) {
  require(tensor.dim() == 2, "the tensor must be a matrix, got sizes {}", tensor.sizes());
}

Tensor scaled(const Tensor& tensor, const Scalar& factor) {
  return compute({tensor}, [&](const Array& x) { return x * constant(factor, x.dtype()); });
}

Tensor summed(const Tensor& values, const AxisSet& axes, std::optional<Type> type = {}) {
  const Dtype dtype = to_dtype(type, is_inexact(values.dtype()) ? values.dtype() : Dtype::int64);
  return compute({values},
                 [&](const Array& x) { return astype(sum(astype(x, dtype), axes), dtype); });
}

// What remains of a sparse tensor when some dimensions are summed away.
struct Remainder {
  Remainder(const Entries& entries, const Shape& whole, const Shape& dims)
      : indices(entries.indices) {
    const Axes gone = wrap_dims(dims, static_cast<int>(whole.size()));
    std::vector<Index> kept;
    for (int dim = 0; dim < std::ssize(whole); ++dim) {
      if (std::ranges::count(gone, dim) == 0) {
        sizes.push_back(whole[dim]);
        if (dim < entries.sparse_dim()) kept.push_back(dim);
      } else if (dim >= entries.sparse_dim()) {
        value_axes.push_back(dim - entries.sparse_dim() + 1);
      }
    }
    indices = take(indices, Array::from(kept), 0);
  }

  Array indices;
  Shape sizes;
  Axes value_axes;  ///< Those of the values that are summed.
};

// The entries that differ only along one dimension.
class Lanes {
 public:
  Lanes(const Entries& entries, const Shape& sizes, Index dim) {
    const Remainder rest(entries, sizes, {dim});
    if (!rest.value_axes.empty()) {
      axis_ = rest.value_axes[0];
      return;
    }
    const Unique places = unique(places_of(rest.indices, rest.sizes));
    lanes_ = places.inverse;
    count_ = places.values.size();
  }

  // Each gives a result that broadcasts against the values `x`.

  Array total(const Array& x) const {
    return lanes_ ? take(segment_reduce(x, *lanes_, count_), *lanes_, 0) : sum(x, axis_, true);
  }
  Array largest(const Array& x) const {
    if (!lanes_) return max(x, axis_, true);
    const Array least = full(with_leading(count_, x.shape(), 1),
                             -std::numeric_limits<double>::infinity(), x.dtype());
    return take(subscript_update(least, {*lanes_}, x, Update::maximum), *lanes_, 0);
  }

 private:
  int axis_ = 0;
  OptionalArray lanes_;
  Index count_ = 0;
};

}  // namespace

Tensor sparse_product(const Tensor& sparse, const Tensor& dense) {
  const Entries entries = left_factor(sparse, dense);
  if (sparse.dim() == 2) return product_rows(entries, dense, entries.along(0), sparse.size(0));
  const Array targets = entries.along(0) * sparse.size(1) + entries.along(1);
  return ops::reshape(product_rows(entries, dense, targets, sparse.size(0) * sparse.size(1)),
                      {sparse.size(0), sparse.size(1), dense.size(2)});
}

Tensor ops::_sparse_mm(const Tensor& sparse, const Tensor& dense) {
  require_matrix(sparse);
  return sparse_product(sparse, dense);
}

Tensor ops::_sparse_addmm(const Tensor& self, const Tensor& sparse, const Tensor& dense,
                          const Scalar& beta, const Scalar& alpha) {
  require_same_dtype(self, dense);
  Tensor product = scaled(_sparse_mm(sparse, dense), alpha);
  if (beta.real() == 0) return product;
  return compute({scaled(self, beta), product},
                 [](const Array& c, const Array& p) { return broadcast_to(c, p.shape()) + p; });
}

Tensor ops::hspmm(const Tensor& mat1, const Tensor& mat2) {
  require_matrix(mat1);
  const Entries entries = left_factor(mat1, mat2);
  const Unique rows = unique(entries.along(0));
  return make_sparse(expand_dims(rows.values, 0),
                     product_rows(entries, mat2, rows.inverse, rows.values.size()),
                     {mat1.size(0), mat2.size(1)}, true);
}

Tensor ops::smm(const Tensor& self, const Tensor& mat2) {
  const Entries rows = entries_of(hspmm(self, mat2));
  const Index width = mat2.size(1);
  const Array indices =
      treadle::stack({repeat(rows.along(0), width), tile(steps_along(width), {rows.count()})});
  return make_sparse(indices, reshape(rows.values, {rows.count() * width}), {self.size(0), width},
                     true);
}

Tensor ops::sspaddmm(const Tensor& self, const Tensor& mat1, const Tensor& mat2, const Scalar& beta,
                     const Scalar& alpha) {
  const Tensor product = smm(mat1, mat2);
  const Entries a = entries_of(self);
  const Entries b = entries_of(product);
  require(self.sizes() == product.sizes() && a.sparse_dim() == 2 && self.dtype() == product.dtype(),
          "the first tensor must be a sparse matrix of {} with sizes {}", product.dtype(),
          product.sizes());
  return make_sparse(concatenate({a.indices, b.indices}, 1),
                     cat({scaled(a.values, beta), scaled(b.values, alpha)}, 0), self.sizes(),
                     false);
}

Tensor ops::_sparse_sum(const Tensor& self) { return summed(entries_of(self).values, {}); }

Tensor ops::_sparse_sum(const Tensor& self, Type dtype) {
  return summed(coalesced_entries(self).values, {}, dtype);
}

Tensor ops::_sparse_sum(const Tensor& self, const Shape& dim) {
  const Entries entries = entries_of(self);
  const Remainder rest(entries, self.sizes(), dim);
  const Tensor values =
      rest.value_axes.empty() ? entries.values : summed(entries.values, rest.value_axes);
  if (rest.indices.shape(0) == 0) return summed(values, 0);
  return coalesce(make_sparse(rest.indices, values, rest.sizes, false));
}

Tensor ops::_sparse_sum(const Tensor& self, const Shape& dim, Type dtype) {
  const Entries entries = entries_of(self);
  return _sparse_sum(entries.with(to(entries.values, dtype), self.sizes()), dim);
}

Tensor ops::_sparse_sum_backward(const Tensor& grad, const Tensor& self, const Shape& dim) {
  const Entries entries = coalesced_entries(self);
  const Remainder rest(entries, self.sizes(), dim);
  require(grad.sizes() == rest.sizes, "the gradient must have the sizes {}, got {}", rest.sizes,
          grad.sizes());
  const Tensor values = compute({values_at(grad, rest.indices)}, [&](const Array& g) {
    return full(entries.values.sizes(), expand_dims(g, rest.value_axes));
  });
  return entries.with(values, self.sizes());
}

Tensor ops::native_norm(const Tensor& self, const std::optional<Scalar>& p, const Shape& dim,
                        bool keepdim, std::optional<Type> dtype) {
  require((dim.empty() || std::ssize(wrap_dims(dim, self.dim())) == self.dim()) && !keepdim,
          "the norm of a sparse tensor is over all its dimensions, and keeps none");
  const Tensor values = coalesced_entries(self).values;
  return linalg_norm(reshape(values, {values.numel()}), p, std::nullopt, false, dtype);
}

// Elements without an entry count as minus infinity.
Tensor ops::sparse_softmax_of(bool is_log, const Tensor& self, Index dim, std::optional<Type> dtype,
                              bool half_to_float) {
  const Entries entries = coalesced_entries(self);
  const Dtype result = half_to_float ? Dtype::float32 : to_dtype(dtype, self.dtype());
  require(is_floating(result), "the dtype must be floating, got {}", result);
  const Lanes lanes(entries, self.sizes(), dim);
  const Tensor values = compute({entries.values}, [&](const Array& given) {
    const Array x = astype(given, result);
    const Array shifted = x - lanes.largest(stop_gradient(x));
    const Array total = lanes.total(exp(shifted));
    return is_log ? shifted - log(total) : exp(shifted) / total;
  });
  return entries.with(values, self.sizes());
}

Tensor ops::sparse_softmax_backward(bool is_log, const Tensor& grad_output, const Tensor& output,
                                    Index dim, const Tensor& /*self*/) {
  require(grad_output.sizes() == output.sizes(), "the gradient must have the sizes {}, got {}",
          output.sizes(), grad_output.sizes());
  const Entries entries = coalesced_entries(output);
  const Lanes lanes(entries, output.sizes(), dim);
  const Tensor values =
      compute({values_at(grad_output, entries.indices), entries.values},
              [&](const Array& g, const Array& y) {
                return is_log ? g - exp(y) * lanes.total(g) : y * (g - lanes.total(g * y));
              });
  return entries.with(values, output.sizes());
}

}  // namespace treadle::torch
