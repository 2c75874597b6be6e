#include "treadle/nn/losses.h"

#include <cmath>
#include <numbers>

#include "base/error.h"
#include "nn/precision.h"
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
  return losses * *weights;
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
  const Array size = abs(error);
  return where(size <= delta, 0.5 * square(error), delta * (size - 0.5 * delta));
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
      return smooth_labels(-sum(probabilities * log_softmax(x), -1), x, label_smoothing);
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
    if (with_logits) return softplus(x) - x * target;
    return (target - 1) * bounded_log(1 - x) - target * bounded_log(x);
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
    return sum(exp(target) * (target - x), axis);
  });
}

Array hinge_loss(const Array& inputs, const Array& targets) { return relu(1 - inputs * targets); }

Array l1_loss(const Array& predictions, const Array& targets) {
  require_same_shape("l1_loss", "predictions and targets", predictions, targets);
  return abs(predictions - targets);
}

Array mse_loss(const Array& predictions, const Array& targets) {
  require_same_shape("mse_loss", "predictions and targets", predictions, targets);
  return square(predictions - targets);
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
  return in_wide_precision(means - targets, variances, [&](const Array& error, const Array& raw) {
    const Array variance = maximum(raw, eps);
    const Array loss = 0.5 * (log(variance) + square(error) / variance);
    return full ? loss + 0.5 * std::log(2 * std::numbers::pi) : loss;
  });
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
    return logaddexp(error, -error) - std::numbers::ln2;
  });
}

Array cosine_similarity_loss(const Array& x1, const Array& x2, int axis, double eps) {
  return in_wide_precision(x1, x2, [&](const Array& a, const Array& b) {
    return sum(a * b, axis) / maximum(linalg::norm(a, {}, axis) * linalg::norm(b, {}, axis), eps);
  });
}

Array margin_ranking_loss(const Array& inputs1, const Array& inputs2, const Array& targets,
                          double margin) {
  require_same_shape("margin_ranking_loss", "both inputs", inputs1, inputs2);
  require_same_shape("margin_ranking_loss", "inputs and targets", inputs1, targets);
  return relu(margin - targets * (inputs1 - inputs2));
}

Array triplet_loss(const Array& anchors, const Array& positives, const Array& negatives, int axis,
                   double p, double margin, double eps) {
  require(p > 0, "triplet_loss", "p must be positive, got {}", p);
  const auto length = [&](const Array& v) {
    if (p == 2) return sqrt(sum(square(v), axis) + eps);
    return power(sum(power(abs(v), p), axis) + eps, 1 / p);
  };
  const auto formula = [&](const Array& to_positive, const Array& to_negative) {
    return relu(length(to_positive) - length(to_negative) + margin);
  };
  return in_wide_precision(anchors - positives, anchors - negatives, formula);
}

}  // namespace treadle::nn::losses
