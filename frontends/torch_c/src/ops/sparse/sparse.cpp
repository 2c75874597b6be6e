// Making sparse tensors, taking them apart, and the gradients of both.

#include "ops/sparse/sparse.h"

#include "families/convert.h"
#include "families/sparse.h"
#include "graph.h"
#include "mutation.h"
#include "ops/sparse/sparse_gradient.h"
#include "printing.h"

namespace treadle::torch {
namespace {

bool is_followed(const Tensor& tensor) { return tensor.requires_grad() && is_grad_enabled(); }

// `fresh`, which was computed from `source` outside autograd.
Tensor with_history(Tensor fresh, const Tensor& source, Adjoint adjoint) {
  if (is_followed(source))
    fresh.body().edge = {std::make_shared<LinearGradNode>(source.edge(), std::move(adjoint))};
  return fresh;
}

Tensor unchanged(const Tensor& gradient) { return gradient; }

Shape leading(const Shape& sizes, int dims) { return {sizes.begin(), sizes.begin() + dims}; }

Array scattered(const Array& indices, const Array& values, const Shape& sizes) {
  const Index count = count_of(leading(sizes, static_cast<int>(indices.shape(0))));
  return reshape(segment_reduce(values, places_of(indices, sizes), count), sizes);
}

Array gathered(const Array& dense, const Array& indices) {
  const auto dims = static_cast<int>(indices.shape(0));
  const Shape rows = with_leading(count_of(leading(dense.shape(), dims)), dense.shape(), dims);
  return take(reshape(dense, rows), places_of(indices, dense.shape()), 0);
}

Array looked_up(const Tensor& source, const Array& indices) {
  const Entries held = coalesced_entries(detached(source));
  if (held.sparse_dim() != indices.shape(0))
    return gathered(sparse_of(source).dense(source), indices);
  const Array values = held.values.array();
  const Shape sizes = with_leading(indices.shape(1), values.shape(), 1);
  if (held.count() == 0) return zeros(sizes, values.dtype());
  const Array places = places_of(held.indices, source.sizes());
  const Array wanted = places_of(indices, source.sizes());
  const Array nearest =
      minimum(astype(searchsorted(places, wanted), Dtype::int64), held.count() - 1);
  const Array is_held =
      reshape(take(places, nearest) == wanted, with_leading(sizes[0], Shape(sizes.size(), 1), 1));
  return where(is_held, take(values, nearest, 0), constant(0, values.dtype()));
}

void require_indices(const Tensor& indices) {
  require(indices.dim() == 2 && indices.dtype() == Dtype::int64,
          "the indices must be int64 (sparse dimensions, entries), got {} of sizes {}",
          indices.dtype(), indices.sizes());
}

void require_split(const Shape& sizes, Index sparse_dim, Index dense_dim) {
  require(sparse_dim >= 0 && dense_dim >= 0 && sparse_dim == std::ssize(sizes) - dense_dim,
          "sizes {} do not have {} sparse and {} dense dimensions", sizes, sparse_dim, dense_dim);
}

const Sparse& coalesced_sparse_of(const Tensor& self) {
  require(sparse_of(self).is_coalesced, "the tensor must be coalesced; call coalesce first");
  return sparse_of(self);
}

}  // namespace

Array Sparse::dense(const Tensor& self) const {
  return scattered(indices.array(), values.array(), self.sizes());
}

void Sparse::assign(const Tensor& self, const Tensor& value) const {
  require(is_sparse(value), "only a sparse tensor can be written to a sparse one");
  const Entries entries = entries_of(value);
  const Tensor copy = entries.with(ops::to(entries.values, self.type()), value.sizes());
  TensorBody& body = self.body();
  if (is_grad_enabled()) body.edge = copy.edge();
  // Where the entries stay in their places, the tensors that share the values see the new ones.
  if (!copy.requires_grad() && self.sizes() == value.sizes() &&
      is_coalesced == entries.is_coalesced && !values.geometry().is_expanded() &&
      array_equal(indices.array(), entries.indices).item<bool>()) {
    const GradMode off(false);
    return overwrite(values, sparse_of(copy).values);
  }
  body.geometry = copy.geometry();
  body.extension = copy.body().extension;
}

std::string Sparse::describe(const Tensor& self, int line_size) const {
  return std::string(self.device() == cpu ? "[ SparseCPU" : "[ SparseCUDA") + name_of(self.type()) +
         "Type{}\nindices:\n" + torch::describe(indices, line_size) + "\nvalues:\n" +
         torch::describe(values, line_size) +
         formatted("\nsize:\n{}\n]", {self.sizes()}, {.has_brackets = true});
}

bool is_sparse(const Tensor& tensor) {
  return dynamic_cast<const Sparse*>(tensor.body().extension.get()) != nullptr;
}

const Sparse& sparse_of(const Tensor& tensor) {
  require(is_sparse(tensor), "a tensor that must be sparse is not; it has sizes {}",
          tensor.sizes());
  return static_cast<const Sparse&>(*tensor.body().extension);
}

Tensor sparse_sharing(const Tensor& indices, const Tensor& values, const Shape& sizes,
                      bool is_coalesced) {
  require_indices(indices);
  require(!indices.body().extension && !values.body().extension,
          "the indices and the values must be dense");
  count_of(sizes);
  require(
      indices.size(0) <= std::ssize(sizes) &&
          values.sizes() == with_leading(indices.size(1), sizes, static_cast<int>(indices.size(0))),
      "indices of sizes {} and values of sizes {} do not make a tensor of sizes {}",
      indices.sizes(), values.sizes(), sizes);
  settle({indices, values});
  const DeviceScope scope(values.device());
  Tensor made(std::make_shared<Storage>(zeros({0}, values.dtype())), Geometry::contiguous(sizes),
              values.dtype());
  made.body().extension =
      std::make_shared<Sparse>(detached(indices), detached(values), is_coalesced);
  return with_history(made, values,
                      [at = indices.array()](const Tensor& g) { return values_at(g, at); });
}

Tensor make_sparse(const Array& indices, const Tensor& values, const Shape& sizes,
                   bool is_coalesced) {
  const DeviceScope scope(values.device());
  return sparse_sharing(Tensor(indices), compute({values}, [](const Array& x) { return x; }), sizes,
                        is_coalesced);
}

Tensor empty_sparse(const Shape& sizes, Index sparse_dim, Dtype dtype) {
  count_of(sizes);
  const Tensor values(zeros(with_leading(0, sizes, static_cast<int>(sparse_dim)), dtype));
  return make_sparse(zeros({sparse_dim, 0}, Dtype::int64), values, sizes, true);
}

Entries entries_of(const Tensor& sparse) {
  const Sparse& held = sparse_of(sparse);
  if (is_followed(sparse)) return coalesced_entries(sparse);
  return {held.indices.array(), detached(held.values), held.is_coalesced};
}

Entries coalesced_entries(const Tensor& sparse) {
  const Tensor coalesced = ops::coalesce(sparse);
  return {sparse_of(coalesced).indices.array(), ops::values(coalesced), true};
}

Tensor values_at(const Tensor& source, const Array& indices) {
  if (!is_sparse(source))
    return compute({source}, [&](const Array& x) { return gathered(x, indices); });
  return with_history(Tensor(looked_up(source, indices)), source,
                      [indices, sizes = source.sizes()](const Tensor& g) {
                        return make_sparse(indices, g, sizes, false);
                      });
}

Tensor densified(const Tensor& sparse) {
  return with_history(Tensor(sparse_of(sparse).dense(sparse)), sparse, unchanged);
}

Array places_of(const Array& indices, const Shape& sizes) {
  const Shape spanned = leading(sizes, static_cast<int>(indices.shape(0)));
  const auto column = [](const Shape& numbers) {
    return expand_dims(Array::from(std::vector<Index>(numbers.begin(), numbers.end())), 1);
  };
  require(!any((indices < 0) | (indices >= column(spanned))).item<bool>(),
          "an index of the sparse tensor lies outside its sizes {}", sizes);
  return sum(indices * column(Geometry::contiguous(spanned).strides), 0);
}

Shape with_leading(Index count, const Shape& sizes, int dims) {
  Shape result{count};
  result.append(sizes.begin() + dims, sizes.end());
  return result;
}

Tensor ops::sparse_coo_tensor(const Shape& size, const Options& options) {
  return empty_sparse(size, std::ssize(size), options.dtype_or());
}

Tensor ops::sparse_coo_tensor(const Tensor& indices, const Tensor& values, const Options& options) {
  require_indices(indices);
  Shape sizes(indices.size(0), 0);
  if (indices.numel() > 0) {
    const std::vector<Index> ends = (max(indices.array(), 1) + 1).to_vector<Index>();
    sizes = {ends.begin(), ends.end()};
  }
  for (Index& size : sizes) size = std::max<Index>(size, 0);
  if (values.dim() > 0) sizes.append(values.sizes().begin() + 1, values.sizes().end());
  return sparse_coo_tensor(indices, values, sizes, options);
}

Tensor ops::sparse_coo_tensor(const Tensor& indices, const Tensor& values, const Shape& size,
                              const Options& options) {
  Tensor made = _sparse_coo_tensor_unsafe(indices, values, size, options);
  places_of(indices.array(), size);
  return made;
}

Tensor ops::_sparse_coo_tensor_unsafe(const Tensor& indices, const Tensor& values,
                                      const Shape& size, const Options& options) {
  const Tensor listed =
      values.dim() > 0 ? values : make_view(values, [](Geometry& g) { g.insert(0, 1, 1); });
  return sparse_sharing(indices, to(listed, options, false, false), size, false);
}

Tensor ops::_sparse_coo_tensor_with_dims(Index sparse_dim, Index dense_dim, const Shape& size,
                                         const Options& options) {
  require_split(size, sparse_dim, dense_dim);
  return empty_sparse(size, sparse_dim, options.dtype_or());
}

Tensor ops::_sparse_coo_tensor_with_dims_and_tensors(Index sparse_dim, Index dense_dim,
                                                     const Shape& size, const Tensor& indices,
                                                     const Tensor& values, const Options& options) {
  require_split(size, sparse_dim, dense_dim);
  require(indices.size(0) == sparse_dim, "the indices must have {} rows, got sizes {}", sparse_dim,
          indices.sizes());
  return _sparse_coo_tensor_unsafe(indices, values, size, options);
}

Tensor ops::to_sparse(const Tensor& self, Index sparse_dim) {
  require(sparse_dim <= self.dim() && sparse_dim >= std::min(self.dim(), 1),
          "a tensor of sizes {} cannot have {} sparse dimensions", self.sizes(), sparse_dim);
  Axes dense_axes;
  for (auto axis = static_cast<int>(sparse_dim); axis < self.dim(); ++axis)
    dense_axes.push_back(axis);
  const Array is_kept = any(self.array() != 0, dense_axes);
  const Array indices =
      sparse_dim > 0 ? stack(nonzero(is_kept)) : zeros({0, is_kept.item<Index>()}, Dtype::int64);
  const Tensor values(gathered(self.array(), indices));
  return with_history(make_sparse(indices, values, self.sizes(), true), self,
                      [](const Tensor& g) { return is_sparse(g) ? densified(g) : g; });
}

Tensor ops::to_sparse(const Tensor& self) { return to_sparse(self, self.dim()); }

Tensor ops::to_dense(const Tensor& self) {
  const Entries entries = entries_of(self);
  return compute({entries.values},
                 [&](const Array& x) { return scattered(entries.indices, x, self.sizes()); });
}

Tensor ops::to_dense_backward(const Tensor& grad, const Tensor& input) {
  return sparse_mask(grad, coalesce(input));
}

Tensor ops::sparse_mask(const Tensor& self, const Tensor& mask) {
  const Array at = coalesced_sparse_of(mask).indices.array();
  require(self.sizes() == mask.sizes(), "the mask must have the sizes {}, got {}", self.sizes(),
          mask.sizes());
  return make_sparse(at, values_at(self, at), self.sizes(), true);
}

Tensor ops::coalesce(const Tensor& self) {
  const Sparse& held = sparse_of(self);
  if (held.is_coalesced) return self;
  const Unique places = unique(places_of(held.indices.array(), self.sizes()));
  const Tensor sums(segment_reduce(held.values.array(), places.inverse, places.values.size()));
  return with_history(
      make_sparse(take(held.indices.array(), places.index, 1), sums, self.sizes(), true), self,
      unchanged);
}

void ops::_coalesced_(const Tensor& self, bool coalesced) {
  const Sparse& held = sparse_of(self);
  self.body().extension = std::make_shared<Sparse>(held.indices, held.values, coalesced);
}

Tensor ops::_indices(const Tensor& self) { return detached(sparse_of(self).indices); }
Tensor ops::_values(const Tensor& self) { return detached(sparse_of(self).values); }
Tensor ops::indices(const Tensor& self) { return detached(coalesced_sparse_of(self).indices); }

Tensor ops::values(const Tensor& self) {
  const Sparse& held = coalesced_sparse_of(self);
  return with_history(detached(held.values), self,
                      [at = held.indices.array(), sizes = self.sizes()](const Tensor& g) {
                        return make_sparse(at, g, sizes, true);
                      });
}

void ops::copy_sparse_to_sparse_(const Tensor& self, const Tensor& src, bool /*non_blocking*/) {
  sparse_of(self);
  overwrite(self, src);
}

void ops::sparse_resize_and_clear_(const Tensor& self, const Shape& size, Index sparse_dim,
                                   Index dense_dim) {
  sparse_of(self);
  require_split(size, sparse_dim, dense_dim);
  rebind(self, empty_sparse(size, sparse_dim, self.dtype()));
}

void ops::sparse_resize_(const Tensor& self, const Shape& size, Index sparse_dim, Index dense_dim) {
  const Sparse& held = sparse_of(self);
  if (held.count() == 0) return sparse_resize_and_clear_(self, size, sparse_dim, dense_dim);
  require_split(size, sparse_dim, dense_dim);
  require(sparse_dim == held.sparse_dim() && std::ssize(size) == self.dim(),
          "a tensor with entries must keep its numbers of sparse and dense dimensions");
  std::vector<std::pair<Index, Index>> widths(1);
  for (int dim = 0; dim < self.dim(); ++dim) {
    require(size[dim] >= self.size(dim), "a tensor with entries cannot shrink from {} to {}",
            self.sizes(), size);
    if (dim >= sparse_dim) widths.emplace_back(0, size[dim] - self.size(dim));
  }
  const Tensor grown(pad(held.values.array(), widths));
  const bool is_same = grown.sizes() == held.values.sizes();
  rebind(self,
         sparse_sharing(held.indices, is_same ? held.values : grown, size, held.is_coalesced));
}

}  // namespace treadle::torch
