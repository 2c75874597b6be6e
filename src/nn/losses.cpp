#include "treadle/nn/losses.h"

#include <cmath>
#include <numbers>

#include "base/error.h"
#include "nn/precision.h"
#include "ops/math/magnitude.h"
#include "treadle/fast.h"
#include "treadle/linalg.h"
#include "treadle/nn/activations.h"
#include "treadle/ops.h"

namespace treadle::nn::losses {
namespace {

void require_same_shape(const char* op, const char* names, const Array& a, const Array& b) {
  require(a.shape() == b.shape(), op, "{} must have the same shape, got {} and {}", names,
          a.shape(), b.shape());
}

void require_class_axis(const char* op, const Array& scores, int axis) {
  require(-scores.ndim() <= axis && axis < scores.ndim(), op,
          "the class axis {} is out of range for shape {}", axis, scores.shape());
}

void require_class_numbers(const char* op, const Array& targets) {
  require(!is_inexact(targets.dtype()), op, "class numbers must be integers, got {}",
          targets.dtype());
}

Array weigh(const char* op, const Array& losses, const OptionalArray& weights) {
  if (!weights) return losses;
  require_same_shape(op, "weights and losses", *weights, losses);
  return weighted(*weights, losses);
}

/// Applies `formula` to `a` and `b` in at least float32, and rounds to their common precision.
template <class Formula>
Array in_wide_precision(const Array& a, const Array& b, const Formula& formula) {
  const Dtype dtype = inexact(promote_types(a.dtype(), b.dtype()));
  return astype(formula(astype(a, wide(dtype)), astype(b, wide(dtype))), dtype);
}

/// `loss` as it is when a share `smoothing` of the targets goes evenly to the classes, which lie
/// along the last axis of `logits`.
Array smooth_labels(const Array& loss, const Array& logits, double smoothing) {
  if (smoothing == 0) return loss;
  return (1 - smoothing) * loss - smoothing * mean(log_softmax(widen(logits)), -1);
}

Array bounded_log(const Array& probability) {
  constexpr double lowest = -100;
  const Array impossible = probability == 0;  // Kept from the logarithm, for a finite gradient.
  return where(impossible, lowest, maximum(log(where(impossible, 1, probability)), lowest));
}

Array huber(const Array& error, double delta) {
  const Array slope = clip(error, -delta, delta);
  return weighted(slope, error - 0.5 * slope);
}

/// Applies `formula` to the arrays in at least float32, and rounds to their common precision.
/// Integers stay as they are.
template <class Formula, class... Others>
Array rounded_once(const Formula& formula, const Array& first, const Others&... others) {
  Dtype dtype = first.dtype();
  ((dtype = promote_types(dtype, others.dtype())), ...);
  if (!is_half(dtype)) return formula(first, others...);
  return astype(formula(widen(first), widen(others)...), dtype);
}

}  // namespace

Reduction reduction_named(std::string_view name) {
  if (name == "none") return Reduction::none;
  if (name == "mean") return Reduction::mean;
  if (name == "sum") return Reduction::sum;
  fail("losses", "reduction must be 'none', 'mean' or 'sum', got '{}'", name);
}

Array reduce(const Array& losses, Reduction reduction) {
  if (reduction == Reduction::none) return losses;
  return reduction == Reduction::mean ? mean(losses) : sum(losses);
}

Array cross_entropy(const Array& logits, const Array& targets, const OptionalArray& weights,
                    int axis, double label_smoothing) {
  constexpr const char* op = "cross_entropy";
  require(0 <= label_smoothing && label_smoothing < 1, op,
          "label_smoothing must be in [0, 1), got {}", label_smoothing);
  require_class_axis(op, logits, axis);
  const Array scores = astype(moveaxis(logits, axis, -1), inexact(logits.dtype()));

  if (targets.shape() == logits.shape()) {
    const auto formula = [&](const Array& x, const Array& probabilities) {
      return smooth_labels(-sum(weighted(probabilities, log_softmax(x)), -1), x, label_smoothing);
    };
    return weigh(op, in_wide_precision(scores, moveaxis(targets, axis, -1), formula), weights);
  }

  Shape examples = scores.shape();
  examples.pop_back();
  require(targets.shape() == examples, op,
          "targets must be class numbers of shape {} or probabilities of shape {}, got {}",
          examples, logits.shape(), targets.shape());
  require_class_numbers(op, targets);
  const Array loss = smooth_labels(fast::cross_entropy(scores, targets), scores, label_smoothing);
  return weigh(op, narrow(loss, scores), weights);
}

Array binary_cross_entropy(const Array& inputs, const Array& targets, const OptionalArray& weights,
                           bool with_logits) {
  constexpr const char* op = "binary_cross_entropy";
  require_same_shape(op, "inputs and targets", inputs, targets);
  const auto formula = [&](const Array& x, const Array& target) {
    if (!with_logits) return (target - 1) * bounded_log(1 - x) - target * bounded_log(x);
    // softplus(x) - x * target, with no two large terms to cancel.
    return softplus(minimum(x, -x)) + weighted(where(x < 0, -target, 1 - target), x);
  };
  return weigh(op, in_wide_precision(inputs, targets, formula), weights);
}

Array nll_loss(const Array& inputs, const Array& targets, int axis) {
  require_class_axis("nll_loss", inputs, axis);
  require_class_numbers("nll_loss", targets);
  require(targets.ndim() == inputs.ndim() - 1, "nll_loss",
          "targets must have one axis fewer than inputs, got shapes {} and {}", targets.shape(),
          inputs.shape());
  return -squeeze(take_along_axis(inputs, expand_dims(targets, axis), axis), axis);
}

Array kl_div_loss(const Array& inputs, const Array& targets, int axis) {
  return in_wide_precision(inputs, targets, [&](const Array& x, const Array& target) {
    const Array probability = exp(target);
    const Array is_ruled_out = probability == 0;
    return sum(probability * (where(is_ruled_out, 0, target) - where(is_ruled_out, 0, x)), axis);
  });
}

Array hinge_loss(const Array& inputs, const Array& targets) {
  return rounded_once([](const Array& x, const Array& target) { return relu(1 - x * target); },
                      inputs, targets);
}

Array l1_loss(const Array& predictions, const Array& targets) {
  require_same_shape("l1_loss", "predictions and targets", predictions, targets);
  return abs(predictions - targets);
}

Array mse_loss(const Array& predictions, const Array& targets) {
  require_same_shape("mse_loss", "predictions and targets", predictions, targets);
  return rounded_once([](const Array& x, const Array& target) { return square(x - target); },
                      predictions, targets);
}

Array smooth_l1_loss(const Array& predictions, const Array& targets, double beta) {
  require_same_shape("smooth_l1_loss", "predictions and targets", predictions, targets);
  require(beta >= 0, "smooth_l1_loss", "beta must not be negative, got {}", beta);
  return in_wide_precision(predictions, targets, [&](const Array& x, const Array& target) {
    return beta == 0 ? abs(x - target) : huber(x - target, beta) / beta;
  });
}

Array gaussian_nll_loss(const Array& means, const Array& targets, const Array& variances, bool full,
                        double eps) {
  require_same_shape("gaussian_nll_loss", "inputs and targets", means, targets);
  require_same_shape("gaussian_nll_loss", "inputs and variances", means, variances);
  const auto formula = [&](const Array& mean, const Array& target, const Array& raw) {
    const Array variance = maximum(widen(raw), eps);
    const Array error = mean - target;
    const Array loss = 0.5 * (log(variance) + error * (error / variance));
    return full ? loss + 0.5 * std::log(2 * std::numbers::pi) : loss;
  };
  return rounded_once(formula, means, targets, variances);
}

Array huber_loss(const Array& inputs, const Array& targets, double delta) {
  require(delta >= 0, "huber_loss", "delta must not be negative, got {}", delta);
  return in_wide_precision(inputs, targets, [&](const Array& x, const Array& target) {
    return huber(x - target, delta);
  });
}

Array log_cosh_loss(const Array& inputs, const Array& targets) {
  return in_wide_precision(inputs, targets, [](const Array& x, const Array& target) {
    const Array error = x - target;
    const Array is_small = abs(error) < 1;  // There, the two terms of the general form cancel.
    return where(is_small, -0.5 * log1p(-square(tanh(where(is_small, error, 0)))),
                 logaddexp(error, -error) - std::numbers::ln2);
  });
}

Array cosine_similarity_loss(const Array& x1, const Array& x2, int axis, double eps) {
  return in_wide_precision(x1, x2, [&](const Array& a, const Array& b) {
    // Each vector is brought near to length one. The lower bound keeps `eps` in range.
    const auto scale_of = [&](const Array& v) {
      return maximum(binary_scale(largest_magnitude(abs(v), axis)), 0x1p-40);
    };
    const Array a_scale = scale_of(a);
    const Array b_scale = scale_of(b);
    const Array u = a / a_scale;
    const Array v = b / b_scale;
    const Array lengths = maximum(linalg::norm(u, {}, axis) * linalg::norm(v, {}, axis),
                                  eps / squeeze(a_scale, axis) / squeeze(b_scale, axis));
    return sum(u * v, axis) / where(lengths == 0, 1, lengths);
  });
}

Array margin_ranking_loss(const Array& inputs1, const Array& inputs2, const Array& targets,
                          double margin) {
  require_same_shape("margin_ranking_loss", "both inputs", inputs1, inputs2);
  require_same_shape("margin_ranking_loss", "inputs and targets", inputs1, targets);
  const auto formula = [&](const Array& first, const Array& second, const Array& target) {
    return relu(margin - target * (first - second));
  };
  return rounded_once(formula, inputs1, inputs2, targets);
}

Array triplet_loss(const Array& anchors, const Array& positives, const Array& negatives, int axis,
                   double p, double margin, double eps) {
  require(p > 0, "triplet_loss", "p must be positive, got {}", p);
  const auto length = [&](const Array& v) {  // `eps` is one more term under the root.
    const Array plain = linalg::norm(v, p, axis);
    return linalg::norm(stack({plain, full_like(plain, std::pow(eps, 1 / p))}), p, 0);
  };
  const auto formula = [&](const Array& anchor, const Array& positive, const Array& negative) {
    return relu(length(anchor - positive) - length(anchor - negative) + margin);
  };
  return rounded_once(formula, anchors, positives, negatives);
}

Array weighted_log(const Array& weights, const Array& x) {
  return weights * log(where((weights == 0) & ((x <= 0) | isinf(x)), 1, x));
}

Array smoothed_targets(const Array& targets, double smoothing, Index classes) {
  require(smoothing >= 0 && smoothing <= 1 && classes > 0, "smoothed_targets",
          "needs a smoothing in [0, 1] and a positive number of classes, got {} and {}", smoothing,
          classes);
  if (smoothing == 0) return targets;
  return targets * (1 - smoothing) + smoothing / static_cast<double>(classes);
}

Array categorical_cross_entropy_terms(const Array& probabilities, const Array& targets,
                                      double eps) {
  return narrow(weighted_log(-targets, maximum(widen(probabilities), eps)), probabilities);
}

Array log_loss(const Array& probabilities, const Array& targets, double eps) {
  const Array p = widen(probabilities);
  return narrow(weighted_log(targets - 1, 1 - p + eps) - weighted_log(targets, p + eps),
                probabilities);
}

}  // namespace treadle::nn::losses
