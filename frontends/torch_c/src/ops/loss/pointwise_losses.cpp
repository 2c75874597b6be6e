// Losses that compare each element with a target of its own.

#include <numbers>

#include "families/loss.h"
#include "ops/loss/losses.h"
#include "ops/reduce/folding.h"
#include "ops/shape/places.h"
#include "treadle/nn/activations.h"

namespace treadle::torch {
namespace {

// The loss of each element. The input and the target have one shape and dtype.
using Terms = FunctionRef<Array(const Array& x, const Array& target)>;

Dtype loss_dtype(const Tensor& self, const Tensor& target) {
  const Dtype dtype = result_type({self, target});
  require(is_floating(dtype), "the input must be floating, got {}", dtype);
  return dtype;
}

Tensor loss_of(const Tensor& self, const Tensor& target, Index reduction, Terms terms) {
  const Dtype dtype = loss_dtype(self, target);
  return compute({self, target}, [&](const Array& x, const Array& t) {
    const Arrays both = broadcast_arrays({astype(x, dtype), astype(t, dtype)});
    return reduced(terms(both[0], both[1]), reduction);
  });
}

Tensor gradient_of(const Tensor& grad, const Tensor& self, const Tensor& target, Index reduction,
                   Terms terms) {
  const Dtype dtype = loss_dtype(self, target);
  const Index divisor = reduction_of(reduction) == Reduction::mean ? self.numel() : 1;
  return compute({grad, self, target}, [&](const Array& g, const Array& x, const Array& t) {
    const Arrays all =
        broadcast_arrays({astype(g, dtype) / divisor, astype(x, dtype), astype(t, dtype)});
    return pull_back([&](const Array& a) { return terms(a, all[2]); }, all[1], all[0]);
  });
}

// Weights have no gradient, and do not change the sizes or the dtype of the loss.
Array weights_for(const Tensor& weight, const Array& x) {
  require(!weight.requires_grad() || !is_recording(), "a loss has no derivative by its weights");
  require(expands_to(weight.sizes(), x.shape()), "weights of sizes {} do not expand to {}",
          weight.sizes(), x.shape());
  return astype(weight.array(), x.dtype());
}

Array weighed(const Array& terms, const Tensor& weight) {
  return weight.is_defined() ? terms * weights_for(weight, terms) : terms;
}

const auto squared_errors = [](const Array& x, const Array& t) {
  return nn::losses::mse_loss(x, t);
};
const auto soft_margins = [](const Array& x, const Array& t) { return nn::softplus(-x * t); };

Array divergences(const Array& x, const Array& t, bool log_target) {
  if (log_target) return exp(t) * (t - x);
  return where(t > 0, t * (log(where(t > 0, t, 1)) - x), 0);
}

// The derivative is kept finite at zero and one, where the clamped logarithms have none.
Array cross_entropies(const Array& x, const Array& t) {
  const auto rule = [](const Array& g, const Arrays& in, const Array&) {
    const Array& p = in[0];
    const double least = p.dtype() == Dtype::float16 ? finfo(p.dtype()).smallest_normal : 1e-12;
    return Arrays{g * (p - in[1]) / maximum((1 - p) * p, least),
                  g * (maximum(log1p(-p), -100) - maximum(log(p), -100))};
  };
  return with_gradient(nn::losses::binary_cross_entropy(x, t, {}, false), Arrays{x, t}, rule);
}

// Dimensions of size one do not count, so a column may have a vector of targets.
Tensor shaped_like(const Tensor& target, const Tensor& self) {
  require_same_dtype(self.array(), target.array());
  if (target.sizes() == self.sizes()) return target;
  const Shape essential = squeeze(self.array()).shape();
  return compute({target}, [&](const Array& t) {
    require(expands_to(squeeze(t).shape(), essential),
            "a target of sizes {} does not match an input of sizes {}", t.shape(), self.sizes());
    return reshape(broadcast_to(squeeze(t), essential), self.sizes());
  });
}

Array logit_cross_entropies(const Array& x, const Array& t, const Tensor& weight,
                            const Tensor& pos_weight) {
  Array terms = nn::losses::binary_cross_entropy(x, t);
  if (pos_weight.is_defined())
    terms = terms + (weights_for(pos_weight, x) - 1) * t * nn::softplus(-x);
  return weighed(terms, weight);
}

}  // namespace

Tensor ops::mse_loss(const Tensor& self, const Tensor& target, Index reduction) {
  return loss_of(self, target, reduction, squared_errors);
}
Tensor ops::mse_loss_backward(const Tensor& grad_output, const Tensor& self, const Tensor& target,
                              Index reduction) {
  return gradient_of(grad_output, self, target, reduction, squared_errors);
}

Tensor ops::smooth_l1_loss(const Tensor& self, const Tensor& target, Index reduction, double beta) {
  return loss_of(self, target, reduction, [&](const Array& x, const Array& t) {
    return nn::losses::smooth_l1_loss(x, t, beta);
  });
}
Tensor ops::smooth_l1_loss_backward(const Tensor& grad_output, const Tensor& self,
                                    const Tensor& target, Index reduction, double beta) {
  return gradient_of(grad_output, self, target, reduction, [&](const Array& x, const Array& t) {
    return nn::losses::smooth_l1_loss(x, t, beta);
  });
}

Tensor ops::soft_margin_loss(const Tensor& self, const Tensor& target, Index reduction) {
  return loss_of(self, target, reduction, soft_margins);
}
Tensor ops::soft_margin_loss_backward(const Tensor& grad_output, const Tensor& self,
                                      const Tensor& target, Index reduction) {
  return gradient_of(grad_output, self, target, reduction, soft_margins);
}

Tensor ops::kl_div(const Tensor& self, const Tensor& target, Index reduction, bool log_target) {
  return loss_of(self, target, reduction,
                 [&](const Array& x, const Array& t) { return divergences(x, t, log_target); });
}
Tensor ops::kl_div_backward(const Tensor& grad_output, const Tensor& self, const Tensor& target,
                            Index reduction, bool log_target) {
  return gradient_of(grad_output, self, target, reduction,
                     [&](const Array& x, const Array& t) { return divergences(x, t, log_target); });
}

Tensor ops::binary_cross_entropy(const Tensor& self, const Tensor& target, const Tensor& weight,
                                 Index reduction) {
  require_floating(self);
  const Array probabilities = self.array();
  require(all((probabilities >= 0) & (probabilities <= 1)).item<bool>(),
          "all elements of the input must be between 0 and 1");
  return loss_of(self, shaped_like(target, self), reduction, [&](const Array& x, const Array& t) {
    return weighed(cross_entropies(x, t), weight);
  });
}
Tensor ops::binary_cross_entropy_backward(const Tensor& grad_output, const Tensor& self,
                                          const Tensor& target, const Tensor& weight,
                                          Index reduction) {
  return gradient_of(
      grad_output, self, shaped_like(target, self), reduction,
      [&](const Array& x, const Array& t) { return weighed(cross_entropies(x, t), weight); });
}

Tensor ops::binary_cross_entropy_with_logits(const Tensor& self, const Tensor& target,
                                             const Tensor& weight, const Tensor& pos_weight,
                                             Index reduction) {
  require(expands_to(self.sizes(), target.sizes()),
          "a target of sizes {} does not match an input of sizes {}", target.sizes(), self.sizes());
  return loss_of(self, target, reduction, [&](const Array& x, const Array& t) {
    return logit_cross_entropies(x, t, weight, pos_weight);
  });
}
Tensor ops::binary_cross_entropy_with_logits_backward(const Tensor& grad_output, const Tensor& self,
                                                      const Tensor& target, const Tensor& weight,
                                                      const Tensor& pos_weight, Index reduction) {
  return gradient_of(grad_output, self, target, reduction, [&](const Array& x, const Array& t) {
    return logit_cross_entropies(x, t, weight, pos_weight);
  });
}

Tensor ops::hinge_embedding_loss(const Tensor& self, const Tensor& target, double margin,
                                 Index reduction) {
  require_floating(self);
  return compute({self, target}, [&](const Array& x, const Array& t) {
    return reduced(where(t != 1, maximum(0, margin - x), 0) + where(t != -1, x, 0), reduction);
  });
}

Tensor ops::margin_ranking_loss(const Tensor& input1, const Tensor& input2, const Tensor& target,
                                double margin, Index reduction) {
  const Dtype common = result_type({input1, input2, target});
  const Dtype dtype = is_inexact(common) ? common : Dtype::float32;
  return compute({input1, input2, target}, [&](const Array& a, const Array& b, const Array& t) {
    const Array lead = astype(t, dtype) * (astype(a, dtype) - astype(b, dtype));
    return reduced(maximum(0, margin - lead), reduction);  // At the kink the gradient passes.
  });
}

Tensor ops::poisson_nll_loss(const Tensor& input, const Tensor& target, bool log_input, bool full,
                             double eps, Index reduction) {
  require_floating(input);
  return loss_of(input, target, reduction, [&](const Array& x, const Array& t) {
    Array terms = log_input ? exp(x) - t * where((t == 0) & isneginf(x), 0, x)
                            : x - nn::losses::weighted_log(t, x + eps);
    if (!full) return terms;
    const Array count = where(t > 1, t, 1);
    const Array stirling = count * log(count) - count + 0.5 * log(2 * std::numbers::pi * count);
    return terms + where(t > 1, stirling, 0);
  });
}

}  // namespace treadle::torch
