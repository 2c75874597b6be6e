#include "families/embedding.h"

#include "mutation.h"
#include "ops/reduce/folding.h"
#include "ops/shape/places.h"
#include "ops/sparse/sparse_gradient.h"
#include "treadle/extension/nn.h"

namespace treadle::torch {
namespace {

// The rows of `table` at `indices`. The padding row gets no gradient.
Array looked_up(const Array& table, const Array& indices, Index padding_index, bool by_frequency) {
  Array rows = take(table, indices, 0);
  if (!is_recording() || (padding_index < 0 && !by_frequency)) return rows;
  Shape column = indices.shape();
  column.resize(rows.ndim(), 1);
  const Dtype wide = rows.dtype() == Dtype::float64 ? Dtype::float64 : Dtype::float32;
  const Array scales =
      nn::lookup_gradient_scales(indices, table.shape(0), padding_index, by_frequency, wide);
  return with_gradient(rows, Arrays{rows, astype(reshape(scales, column), rows.dtype())},
                       [](const Array& g, const Arrays& in, const Array&) {
                         return Arrays{where(in[1] == 0, 0, g * in[1]), zeros_like(in[1])};
                       });
}

}  // namespace

Tensor ops::embedding(const Tensor& weight, const Tensor& indices, Index padding_idx,
                      bool scale_grad_by_freq, bool sparse) {
  require(weight.dim() > 0, "the weight must have a dimension");
  const Array positions = checked_positions(indices.array(), weight.size(0));
  Tensor rows = compute({weight}, [&](const Array& table) {
    return looked_up(table, positions, padding_idx, scale_grad_by_freq);
  });
  if (!sparse || weight.dim() != 2) return rows;
  use_sparse_gradient(rows, weight, [=, count = weight.size(0)](const Tensor& g) {
    return embedding_sparse_backward(g, Tensor(positions), count, padding_idx, scale_grad_by_freq);
  });
  return rows;
}

Tensor ops::embedding_dense_backward(const Tensor& grad_output, const Tensor& indices,
                                     Index num_weights, Index padding_idx,
                                     bool scale_grad_by_freq) {
  require_floating(grad_output);
  const Array positions = flatten(checked_positions(indices.array(), num_weights));
  const Index width = grad_output.size(-1);
  return compute({grad_output}, [&](const Array& g) {
    const auto lookup = [&](const Array& table) {
      return looked_up(table, positions, padding_idx, scale_grad_by_freq);
    };
    return pull_back(lookup, zeros({num_weights, width}, g.dtype()),
                     reshape(g, {positions.size(), width}));
  });
}

void ops::embedding_renorm_(const Tensor& self, const Tensor& indices, double max_norm,
                            double norm_type) {
  require_floating(self);
  require(self.dim() == 2, "the weight must be a matrix, got sizes {}", self.sizes());
  const Places rows{{0}, {flatten(checked_positions(indices.array(), self.size(0), true))}};
  Tensor limited = compute({self}, [&](const Array& table) {
    return subscript_update(table, {rows.positions[0]},
                            with_limited_norms(rows.read(table), norm_type, 0, max_norm));
  });
  limited.storage().is_certain = true;
  overwrite(self, std::move(limited));
}

}  // namespace treadle::torch
