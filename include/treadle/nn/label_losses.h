#pragma once

// Losses whose targets are class numbers, or lists of them. Each gives one value for each example.

#include "treadle/array.h"

TREADLE_PUBLIC_BEGIN
namespace treadle::nn::losses {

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

}  // namespace treadle::nn::losses
TREADLE_PUBLIC_END
