#pragma once

#include <cstdint>
#include <string_view>

#include "treadle/array.h"

TREADLE_PUBLIC_BEGIN
namespace treadle::nn::losses {

// Each loss gives one value for each element or example. `reduce` makes one number of them.

enum class Reduction : std::uint8_t { none, mean, sum };
/// The reduction called "none", "mean" or "sum".
Reduction reduction_named(std::string_view name);
Array reduce(const Array& losses, Reduction reduction);

// Classification. `weights` has the shape of the result.

/// `targets` holds probabilities, shaped as `logits`, or class numbers, shaped as `logits` without
/// `axis`. `label_smoothing` is the share of each target that is spread evenly over all classes.
Array cross_entropy(const Array& logits, const Array& targets, const OptionalArray& weights = {},
                    int axis = -1, double label_smoothing = 0);
/// `inputs` holds logits, or probabilities, whose logarithms are then kept above -100.
Array binary_cross_entropy(const Array& inputs, const Array& targets,
                           const OptionalArray& weights = {}, bool with_logits = true);
/// Minus the log-probability that each class number in `targets` picks along `axis`.
Array nll_loss(const Array& inputs, const Array& targets, int axis = -1);
/// The divergence KL(targets || inputs) along `axis`. Both hold log-probabilities.
Array kl_div_loss(const Array& inputs, const Array& targets, int axis = -1);
/// `max(0, 1 - inputs * targets)`, for targets of 1 or -1.
Array hinge_loss(const Array& inputs, const Array& targets);

// Regression. The first four refuse to broadcast, which is nearly always a mistake there.

Array l1_loss(const Array& predictions, const Array& targets);
Array mse_loss(const Array& predictions, const Array& targets);
/// `huber_loss / beta`, which is `l1_loss` for a `beta` of zero.
Array smooth_l1_loss(const Array& predictions, const Array& targets, double beta = 1);
/// Minus the log-density of `targets` under normal distributions; its constant term only if `full`.
/// Variances count as at least `eps`.
Array gaussian_nll_loss(const Array& means, const Array& targets, const Array& variances,
                        bool full = false, double eps = 1e-6);
/// Half the squared error up to `delta`, and from there on its tangent.
Array huber_loss(const Array& inputs, const Array& targets, double delta = 1);
/// `log(cosh(inputs - targets))`, without overflow.
Array log_cosh_loss(const Array& inputs, const Array& targets);

// Similarity.

/// The cosine of the angle between the vectors along `axis`; the divisor is at least `eps`.
Array cosine_similarity_loss(const Array& x1, const Array& x2, int axis = 1, double eps = 1e-8);
/// `max(0, margin - targets * (inputs1 - inputs2))`, for targets of 1 or -1.
Array margin_ranking_loss(const Array& inputs1, const Array& inputs2, const Array& targets,
                          double margin = 0);
/// `max(0, margin + d(anchors, positives) - d(anchors, negatives))`, where `d` is the `p`-norm of
/// the difference along `axis`, with `eps` added under the root.
Array triplet_loss(const Array& anchors, const Array& positives, const Array& negatives,
                   int axis = -1, double p = 2, double margin = 1, double eps = 1e-6);

}  // namespace treadle::nn::losses
TREADLE_PUBLIC_END
