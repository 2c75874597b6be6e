#pragma once

// Losses whose targets have the shape of the predictions.

#include "treadle/array.h"

TREADLE_PUBLIC_BEGIN
namespace treadle::nn::losses {

/// `weights * log(x)`, which is zero, with finite derivatives, where both are zero.
Array weighted_log(const Array& weights, const Array& x);

/// `targets` with the share `smoothing` of each spread evenly over `classes`.
Array smoothed_targets(const Array& targets, double smoothing, Index classes);

/// `-targets * log(max(probabilities, eps))`, whose sum over the classes is the cross-entropy.
Array categorical_cross_entropy_terms(const Array& probabilities, const Array& targets, double eps);

/// `-targets * log(probabilities + eps) - (1 - targets) * log(1 - probabilities + eps)`.
Array log_loss(const Array& probabilities, const Array& targets, double eps);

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
