// Sums, means and maxima of groups of embeddings.

#include "families/embedding.h"
#include "ops/reduce/folding.h"
#include "ops/shape/places.h"
#include "treadle/extension/bags.h"

namespace treadle::torch {
namespace {

enum class Pooling : std::uint8_t { sum, mean, max };

Pooling pooling_of(Index mode) {
  require(mode >= 0 && mode <= 2, "the mode must be 0 (sum), 1 (mean) or 2 (max), got {}", mode);
  return static_cast<Pooling>(mode);
}

struct Bags {
  Array of_lookup;
  Array sizes;
  Array bounds;

  // `offsets` has the start of each bag, and may have the end of the last.
  static Bags from(const Tensor& indices, const Tensor& offsets, bool has_end) {
    require(indices.dim() == 1 && offsets.dim() == 1,
            "indices and offsets must be vectors, got sizes {} and {}", indices.sizes(),
            offsets.sizes());
    require_int64(offsets.array());
    const Index lookups = indices.numel();
    const Array bounds =
        has_end ? offsets.array() : concatenate({offsets.array(), Array::from<Index>({lookups})});
    return {segment_ids(bounds, lookups), diff(bounds), bounds};
  }

  // For a backward op, whose gradient has a row for each bag.
  static Bags behind(const Tensor& grad, const Tensor& indices, const Tensor& offsets) {
    require_floating(grad);
    require(
        grad.dim() == 2 && (offsets.numel() == grad.size(0) || offsets.numel() == grad.size(0) + 1),
        "a gradient of sizes {} does not match {} offsets", grad.sizes(), offsets.numel());
    return from(indices, offsets, offsets.numel() > grad.size(0));
  }
};

void require_sample_weights(const Tensor& weights, const Tensor& indices, const Tensor& like,
                            Pooling pooling) {
  if (!weights.is_defined()) return;
  require(pooling == Pooling::sum, "per_sample_weights needs the mode 0 (sum)");
  require(weights.sizes() == indices.sizes(), "per_sample_weights must have sizes {}, got {}",
          indices.sizes(), weights.sizes());
  require_same_dtype(like.array(), weights.array());
}

Array weighed(const Array& rows, const OptionalArray& weights) {
  return weights ? rows * expand_dims(*weights, 1) : rows;
}

// The gradient of each row that was looked up for a sum or a mean.
Tensor lookup_gradients(const Tensor& grad, const Tensor& indices, const Tensor& offsets,
                        Pooling pooling, const Tensor& weights) {
  const Bags bags = Bags::behind(grad, indices, offsets);
  require_sample_weights(weights, indices, grad, pooling);
  return compute({grad, weights}, [&](const Operands& in) {
    const Array sizes = astype(expand_dims(maximum(bags.sizes, 1), 1), grad.dtype());
    const Array each = pooling == Pooling::mean ? in[0] / sizes : in[0];
    return weighed(take(each, bags.of_lookup, 0), in.optional(1));
  });
}

}  // namespace

Tensors ops::embedding_bag(const Tensor& weight, const Tensor& indices, const Tensor& offsets,
                           bool scale_grad_by_freq, Index mode, bool sparse,
                           const Tensor& per_sample_weights, bool include_last_offset) {
  require_floating(weight);
  require(weight.dim() == 2, "the weight must be a matrix, got sizes {}", weight.sizes());
  const Pooling pooling = pooling_of(mode);
  const Bags bags = Bags::from(indices, offsets, include_last_offset);
  require_sample_weights(per_sample_weights, indices, weight, pooling);
  const Array lookups = checked_positions(indices.array(), weight.size(0));
  const Tensor sizes(bags.sizes);
  if (pooling == Pooling::max) {
    const Tensors maxima = compute_all({weight}, [&](const Array& table) {
      const auto [values, rows] = bag_maxima(lookups, table, bags.bounds);
      return Arrays{values, rows};
    });
    return {maxima[0], Tensor(bags.of_lookup), sizes, maxima[1]};
  }
  const char* reduction = pooling == Pooling::mean ? "mean" : "sum";
  if (!scale_grad_by_freq && !sparse) {
    const Tensor pooled = compute({weight, per_sample_weights}, [&](const Operands& in) {
      const Array starts = subscript(bags.bounds, {Range{.stop = -1}});
      return treadle::embedding_bag(lookups, in[0], starts, reduction, in.optional(1));
    });
    return {pooled, Tensor(bags.of_lookup), sizes, sizes};
  }
  // These options shape the gradient of the lookup, which is therefore a step of its own.
  const Tensor rows = embedding(weight, indices, -1, scale_grad_by_freq, sparse);
  const Tensor pooled = compute({rows, per_sample_weights}, [&](const Operands& in) {
    return segment_reduce(weighed(in[0], in.optional(1)), bags.of_lookup, sizes.numel(), reduction);
  });
  return {pooled, Tensor(bags.of_lookup), sizes, sizes};
}

// The backward ops take the bags from the offsets: PyTorch leaves the other two unset for a sum.

Tensor ops::_embedding_bag_dense_backward(const Tensor& grad, const Tensor& indices,
                                          const Tensor& offsets, const Tensor& /*offset2bag*/,
                                          const Tensor& /*bag_size*/, const Tensor& maximum_indices,
                                          Index num_weights, bool scale_grad_by_freq, Index mode,
                                          const Tensor& per_sample_weights) {
  const Pooling pooling = pooling_of(mode);
  if (pooling != Pooling::max) {
    return embedding_dense_backward(
        lookup_gradients(grad, indices, offsets, pooling, per_sample_weights), indices, num_weights,
        -1, scale_grad_by_freq);
  }
  const Array is_filled = expand_dims(Bags::behind(grad, indices, offsets).sizes > 0, 1);
  require(maximum_indices.sizes() == grad.sizes(), "maximum_indices must have sizes {}, got {}",
          grad.sizes(), maximum_indices.sizes());
  return compute({grad}, [&](const Array& g) {
    return scattered(zeros({num_weights, g.shape(1)}, g.dtype()), 0,
                     where(is_filled, maximum_indices.array(), 0), where(is_filled, g, 0),
                     Update::add);
  });
}

Tensor ops::_embedding_bag_sparse_backward(const Tensor& grad, const Tensor& indices,
                                           const Tensor& offsets, const Tensor& /*offset2bag*/,
                                           const Tensor& /*bag_size*/, Index num_weights,
                                           bool scale_grad_by_freq, Index mode,
                                           const Tensor& per_sample_weights) {
  const Pooling pooling = pooling_of(mode);
  require(pooling != Pooling::max, "the mode 2 (max) has no sparse gradient");
  return embedding_sparse_backward(
      lookup_gradients(grad, indices, offsets, pooling, per_sample_weights), indices, num_weights,
      -1, scale_grad_by_freq);
}

Tensor ops::_embedding_bag_backward(const Tensor& grad, const Tensor& indices,
                                    const Tensor& offsets, const Tensor& offset2bag,
                                    const Tensor& bag_size, const Tensor& maximum_indices,
                                    Index num_weights, bool scale_grad_by_freq, Index mode,
                                    bool sparse, const Tensor& per_sample_weights) {
  if (sparse) {
    return _embedding_bag_sparse_backward(grad, indices, offsets, offset2bag, bag_size, num_weights,
                                          scale_grad_by_freq, mode, per_sample_weights);
  }
  return _embedding_bag_dense_backward(grad, indices, offsets, offset2bag, bag_size,
                                       maximum_indices, num_weights, scale_grad_by_freq, mode,
                                       per_sample_weights);
}

Tensor ops::_embedding_bag_per_sample_weights_backward(const Tensor& grad, const Tensor& weight,
                                                       const Tensor& indices, const Tensor& offsets,
                                                       const Tensor& /*offset2bag*/, Index mode) {
  require(pooling_of(mode) == Pooling::sum, "per_sample_weights needs the mode 0 (sum)");
  const Tensor gradients = lookup_gradients(grad, indices, offsets, Pooling::sum, {});
  require(weight.dim() == 2 && weight.size(1) == grad.size(1),
          "a gradient of sizes {} does not match a weight of sizes {}", grad.sizes(),
          weight.sizes());
  return compute({gradients, embedding(weight, indices, -1, false, false)},
                 [](const Array& g, const Array& rows) { return sum(g * rows, 1); });
}

}  // namespace treadle::torch
