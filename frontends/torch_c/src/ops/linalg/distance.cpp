// Distances between vectors, and the losses that are made of them.

#include "families/distance.h"

#include <algorithm>

#include "families/loss.h"
#include "ops/loss/losses.h"
#include "ops/reduce/folding.h"
#include "ops/shape/places.h"
#include "treadle/extension/gradients.h"
#include "treadle/linalg.h"

namespace treadle::torch {
namespace {

void require_points(const Tensor& x1, const Tensor& x2, double p) {
  require_floating(x1);
  require_same_dtype(x1.array(), x2.array());
  require(x1.dim() >= 2 && x2.dim() >= 2 && x1.size(-1) == x2.size(-1),
          "both inputs must be matrices with as many columns, got sizes {} and {}", x1.sizes(),
          x2.sizes());
  require(p >= 0, "p must not be negative, got {}", p);
}

void require_one_set(const Tensor& self, double p) {
  require(self.dim() == 2, "the input must be a matrix, got sizes {}", self.sizes());
  require_points(self, self, p);
}

Dtype inexact_result(TensorList inputs) {
  const Dtype common = result_type(inputs);
  return is_inexact(common) ? common : Dtype::float32;
}

Array row_distances(const Array& a, const Array& b, double p, double eps, bool keepdim) {
  const Array differences = a - b + eps;
  return vector_norm(differences, p, folded_axes({1}, differences.ndim()), keepdim);
}

}  // namespace

Tensor ops::cdist(const Tensor& x1, const Tensor& x2, double p, std::optional<Index> compute_mode) {
  require_points(x1, x2, p);
  const Index mode = compute_mode.value_or(0);
  require(mode >= 0 && mode <= 2, "compute_mode must be 0, 1 or 2, got {}", mode);
  const bool has_many_rows = std::max(x1.size(-2), x2.size(-2)) > 25;
  const bool by_matmul = p == 2 && (mode == 1 || (mode == 0 && has_many_rows));
  return compute({x1, x2},
                 [&](const Array& a, const Array& b) { return linalg::cdist(a, b, p, by_matmul); });
}

Tensor ops::_euclidean_dist(const Tensor& x1, const Tensor& x2) { return cdist(x1, x2, 2, 1); }

// The result has exactly one batch dimension.
Tensor ops::_cdist_backward(const Tensor& grad, const Tensor& x1, const Tensor& x2, double p,
                            const Tensor& cdist) {
  require_points(x1, x2, p);
  require(grad.sizes() == cdist.sizes() && grad.dim() >= 2 && grad.size(-2) == x1.size(-2) &&
              grad.size(-1) == x2.size(-2),
          "a gradient of sizes {} and distances of sizes {} do not match the inputs", grad.sizes(),
          cdist.sizes());
  return compute({grad, x1, x2, cdist},
                 [&](const Array& g, const Array& a, const Array& b, const Array& y) {
                   return flatten(expand_dims(linalg::cdist_gradient(g, a, b, y, p), 0), 0, -3);
                 });
}

Tensor ops::pdist(const Tensor& self, double p) {
  require_one_set(self, p);
  return compute({self}, [&](const Array& x) { return linalg::pdist(x, p); });
}

Tensor ops::_pdist_backward(const Tensor& grad, const Tensor& self, double p, const Tensor& pdist) {
  require_one_set(self, p);
  const Index count = self.size(0);
  const Places pairs{{0, 1}, nonzero(steps_along(count, 0, 2) < steps_along(count, 1, 2))};
  const Shape& sizes = pairs.positions[0].shape();
  require(grad.sizes() == sizes && pdist.sizes() == sizes,
          "the gradient and the distances must have sizes {}, got {} and {}", sizes, grad.sizes(),
          pdist.sizes());
  const auto symmetric = [&](const Array& listed) {
    const Array upper = pairs.write(zeros({count, count}, self.dtype()), listed, Update::add);
    return upper + transpose(upper);
  };
  return compute({grad, self, pdist}, [&](const Array& g, const Array& x, const Array& y) {
    return linalg::cdist_gradient(symmetric(g), x, x, symmetric(y), p);
  });
}

Tensor ops::dist(const Tensor& self, const Tensor& other, const Scalar& p) {
  const Dtype dtype = result_type({self, other});
  require(is_inexact(dtype), "the inputs must be floating or complex, got {}", dtype);
  return compute({self, other}, [&](const Array& a, const Array& b) {
    return astype(vector_norm(astype(a, dtype) - astype(b, dtype), p.real(), {}, false), dtype);
  });
}

Tensor ops::pairwise_distance(const Tensor& x1, const Tensor& x2, double p, double eps,
                              bool keepdim) {
  const Dtype dtype = inexact_result({x1, x2});
  return compute({x1, x2}, [&](const Array& a, const Array& b) {
    return row_distances(astype(a, dtype), astype(b, dtype), p, eps, keepdim);
  });
}

Tensor ops::cosine_similarity(const Tensor& x1, const Tensor& x2, Index dim, double eps) {
  const Dtype dtype = result_type({x1, x2});
  require(is_floating(dtype), "the inputs must be floating, got {}", dtype);
  const Dtype wide = is_half(dtype) ? Dtype::float32 : dtype;
  const auto length = [&](const Array& x) {
    return vector_norm(astype(x, wide), 2, folded_axes({dim}, x.ndim()), false);
  };
  return compute({x1, x2}, [&](const Array& a, const Array& b) {
    const Array products = astype(a, wide) * astype(b, wide);
    const Array inner = sum(products, folded_axes({dim}, products.ndim()));
    return astype(inner / maximum(eps, length(a) * length(b)), dtype);
  });
}

Tensor ops::cosine_embedding_loss(const Tensor& input1, const Tensor& input2, const Tensor& target,
                                  double margin, Index reduction) {
  const Dtype dtype = inexact_result({input1, input2});
  return compute({input1, input2}, [&](const Array& first, const Array& second) {
    const Array a = astype(first, dtype);
    const Array b = astype(second, dtype);
    const Array cosine =
        sum(a * b, 1) / sqrt((sum(square(a), 1) + 1e-12) * (sum(square(b), 1) + 1e-12));
    const Array signs = target.array();
    return reduced(
        where(signs == 1, 1 - cosine, where(signs == -1, maximum(0, cosine - margin), 0)),
        reduction);
  });
}

Tensor ops::triplet_margin_loss(const Tensor& anchor, const Tensor& positive,
                                const Tensor& negative, double margin, double p, double eps,
                                bool swap, Index reduction) {
  const Dtype dtype = inexact_result({anchor, positive, negative});
  return compute({anchor, positive, negative}, [&](const Operands& in) {
    const auto between = [&](std::size_t i, std::size_t j) {
      return row_distances(astype(in[i], dtype), astype(in[j], dtype), p, eps, false);
    };
    const Array to_negative = swap ? minimum(between(0, 2), between(1, 2)) : between(0, 2);
    return reduced(maximum(0, margin + between(0, 1) - to_negative), reduction);
  });
}

}  // namespace treadle::torch
