#include "ops/sparse/sparse_gradient.h"

#include "families/embedding.h"
#include "families/index.h"
#include "families/shape.h"
#include "families/sparse.h"
#include "ops/shape/places.h"

namespace treadle::torch {
namespace {

// It shares the storages of both, as in PyTorch.
Tensor sparse_from(const Tensor& indices, const Tensor& values, const Shape& sizes) {
  settle({indices, values});
  return ops::_sparse_coo_tensor_unsafe(indices, values, sizes, {.type = values.type()});
}

}  // namespace

void use_sparse_gradient(const Tensor& result, const Tensor& source, Adjoint rule) {
  if (!result.requires_grad() || !is_leaf(source)) return;
  result.body().edge = {std::make_shared<LinearGradNode>(source.edge(), std::move(rule))};
}

Tensor ops::embedding_sparse_backward(const Tensor& grad, const Tensor& indices, Index num_weights,
                                      Index padding_idx, bool scale_grad_by_freq) {
  require(!scale_grad_by_freq, "a sparse gradient cannot be scaled by frequency");
  const Array rows = flatten(checked_positions(indices.array(), num_weights));
  const Index width = grad.size(-1);
  const Tensor coordinates = reshape(indices, {1, rows.size()});
  const Tensor values = reshape(grad, {rows.size(), width});
  if (padding_idx == -1) return sparse_from(coordinates, values, {num_weights, width});
  const Tensor kept(nonzero(rows != padding_idx)[0]);
  return sparse_from(index_select(coordinates, 1, kept), index_select(values, 0, kept),
                     {num_weights, width});
}

Tensor ops::embedding_backward(const Tensor& grad, const Tensor& indices, Index num_weights,
                               Index padding_idx, bool scale_grad_by_freq, bool sparse) {
  const auto backward = sparse ? embedding_sparse_backward : embedding_dense_backward;
  return backward(grad, indices, num_weights, padding_idx, scale_grad_by_freq);
}

Tensor ops::gather_backward(const Tensor& grad, const Tensor& self, Index dim, const Tensor& index,
                            bool sparse_grad) {
  const int axis = wrap_dim(dim, self.dim());
  const Array origin = zeros(self.sizes(), grad.dtype());
  if (!sparse_grad) return scatter_add(Tensor(origin), dim, index, grad);
  require(grad.sizes() == index.sizes(), "the gradient must have sizes {}, got {}", index.sizes(),
          grad.sizes());
  const Places places = places_along(atleast_1d(origin), axis, atleast_1d(index.array()));
  const Array coordinates = flatten(stack(broadcast_arrays(places.positions)), 1);
  return sparse_from(Tensor(sliced_along(coordinates, 0, {.stop = self.dim()})),
                     reshape(grad, {grad.numel()}), self.sizes());
}

}  // namespace treadle::torch
