#pragma once

// Sparse tensors in coordinate form. Their gradients are sparse or dense tensors of the same sizes.
// An op takes the `Entries` of its inputs, computes with their dense values, and makes a sparse
// tensor of the results, so that autograd needs rules for only those two steps.

#include "compute.h"

namespace treadle::torch {

class Sparse final : public Extension {
 public:
  Sparse(Tensor coordinates, Tensor elements, bool is_sorted)
      : indices(std::move(coordinates)), values(std::move(elements)), is_coalesced(is_sorted) {}

  const char* kind() const override { return "sparse"; }
  bool intercept(const Operator& op, const Value* arguments, Value& result) const override;
  Array dense(const Tensor& self) const override;
  void assign(const Tensor& self, const Tensor& value) const override;
  std::string describe(const Tensor& self, int line_size) const override;

  int sparse_dim() const { return static_cast<int>(indices.size(0)); }
  Index count() const { return indices.size(1); }

  /// (sparse dimensions, entries), in int64.
  const Tensor indices;
  /// (entries, dense dimensions...), with no history.
  const Tensor values;
  /// Whether the indices are distinct and in row-major order. Entries at one place add up.
  const bool is_coalesced;
};

bool is_sparse(const Tensor& tensor);
/// Throws unless `tensor` is sparse.
const Sparse& sparse_of(const Tensor& tensor);

/// A sparse tensor that shares the storages of `indices` and `values`, whose sizes it checks.
Tensor sparse_sharing(const Tensor& indices, const Tensor& values, const Shape& sizes,
                      bool is_coalesced);
/// The same, but it shares nothing.
Tensor make_sparse(const Array& indices, const Tensor& values, const Shape& sizes,
                   bool is_coalesced);
Tensor empty_sparse(const Shape& sizes, Index sparse_dim, Dtype dtype);

struct Entries {
  Array indices;
  /// With the history of the sparse tensor.
  Tensor values;
  bool is_coalesced;

  int sparse_dim() const { return static_cast<int>(indices.shape(0)); }
  Index count() const { return indices.shape(1); }
  /// The entries' coordinates along one sparse dimension.
  Array along(Index dim) const { return subscript(indices, {dim}); }
  /// A tensor with other values at the same places.
  Tensor with(const Tensor& others, const Shape& sizes) const {
    return make_sparse(indices, others, sizes, is_coalesced);
  }
};
/// They are coalesced if a gradient may be asked for.
Entries entries_of(const Tensor& sparse);
Entries coalesced_entries(const Tensor& sparse);

/// The elements of a sparse or a dense tensor at `indices`, as the values of entries.
Tensor values_at(const Tensor& source, const Array& indices);
/// A dense copy, whose gradient goes to `sparse` whole, and not only where it has entries.
Tensor densified(const Tensor& sparse);

/// The row-major position of each column of `indices` in the leading `sizes`. Throws if one lies
/// outside them.
Array places_of(const Array& indices, const Shape& sizes);
/// `sizes` with `count` in the place of its first `dims`.
Shape with_leading(Index count, const Shape& sizes, int dims);

/// `sparse @ dense`, for two matrices or two batches of them.
Tensor sparse_product(const Tensor& sparse, const Tensor& dense);

}  // namespace treadle::torch
