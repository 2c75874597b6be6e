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
/// The sum of `max(0, margin - scores[target] + scores[other])^p` over the other classes, divided
/// by the number of all. `scores` is (examples, classes), and `targets` is (examples).
Array multi_margin_loss(const Array& scores, const Array& targets, double p = 1, double margin = 1);
/// The sum of `max(0, 1 - scores[target] + scores[other])` over an example's targets and its other
/// classes, divided by the number of classes. Each row of `targets` ends at a negative number.
Array multilabel_margin_loss(const Array& scores, const Array& targets);

struct CtcResult {
  /// Infinite, and with no gradient, for a target that no path spells.
  Array losses;
  /// (examples, steps, 2 * labels + 1): the log-probability of all paths that have reached each
  /// place of the target, with a blank around each label. It stays as it is after the last step.
  Array log_alphas;
};
/// Connectionist temporal classification: minus the log-probability of all paths that spell the
/// target once repeats and then blanks are dropped. `log_probabilities` is (steps, examples,
/// classes) and `targets` is (examples, labels). What lies past an example's lengths is ignored.
CtcResult ctc_loss(const Array& log_probabilities, const Array& targets, const Shape& input_lengths,
                   const Shape& target_lengths, Index blank = 0);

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

// Terms for targets in the shape of the predictions.

/// `weights * log(x)`, which is zero, with finite derivatives, where the weight is zero.
Array weighted_log(const Array& weights, const Array& x);
/// `targets` with the share `smoothing` of each spread evenly over `classes`.
Array smoothed_targets(const Array& targets, double smoothing, Index classes);
/// `-targets * log(max(probabilities, eps))`, whose sum over the classes is the cross-entropy.
Array categorical_cross_entropy_terms(const Array& probabilities, const Array& targets, double eps);
/// `-targets * log(probabilities + eps) - (1 - targets) * log(1 - probabilities + eps)`.
Array log_loss(const Array& probabilities, const Array& targets, double eps);

// Detection.

struct YoloOptions {
  double position_scale = 10;
  double size_scale = 10;
  double object_scale = 100;
  double no_object_scale = 5;
  double class_scale = 2;
  /// A box counts as an object above this overlap (intersection over union) with a labelled box of
  /// its cell, and as none below `absence_overlap`. In between, its confidence is free.
  double presence_overlap = 0.7;
  double absence_overlap = 0.3;
  /// An object's confidence aims at its best overlap, and not at one.
  bool rescores = true;
};
/// The loss of each box of a single-shot detector. Both arrays are (cells..., anchors, 5 +
/// classes), and `anchors` holds a width and a height for each, in cells.
///
/// A prediction is the logits of x and y within the cell, the logarithms of width and height over
/// the anchor's, and the logits of the confidence and of the classes. A target has x and y
/// themselves, the same logarithms, one for an object or else zero, and the classes' probabilities.
Array yolo_loss(const Array& predictions, const Array& targets, const Array& anchors,
                const YoloOptions& options = {});

}  // namespace treadle::nn::losses
TREADLE_PUBLIC_END
