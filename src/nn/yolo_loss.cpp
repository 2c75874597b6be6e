#include "base/error.h"
#include "nn/precision.h"
#include "treadle/nn/activations.h"
#include "treadle/nn/losses.h"
#include "treadle/ops.h"

namespace treadle::nn::losses {
namespace {

struct Boxes {
  Array centres;
  Array sizes;
};

/// The intersection over union of each of `a` with each of `b`.
Array overlaps(const Boxes& a, const Boxes& b) {
  const auto edge = [](const Boxes& boxes, double side, int axis) {
    return expand_dims(boxes.centres + side * boxes.sizes, axis);
  };
  const Array low = maximum(edge(a, -0.5, -2), edge(b, -0.5, -3));
  const Array high = minimum(edge(a, 0.5, -2), edge(b, 0.5, -3));
  const Array shared = prod(relu(high - low), -1);
  const Array both = expand_dims(prod(a.sizes, -1), -1) + expand_dims(prod(b.sizes, -1), -2);
  return where(shared > 0, shared / (both - shared), 0);
}

}  // namespace

Array yolo_loss(const Array& predictions, const Array& targets, const Array& anchors,
                const YoloOptions& options) {
  require(predictions.ndim() >= 2 && predictions.shape(-1) >= 5 &&
              targets.shape() == predictions.shape() &&
              anchors.shape() == Shape{predictions.shape(-2), 2},
          "yolo_loss",
          "needs predictions and targets of (cells..., anchors, 5 + classes) and anchors of "
          "(anchors, 2), got {}, {} and {}",
          predictions.shape(), targets.shape(), anchors.shape());
  // Position, size, confidence and classes.
  const Arrays given = split_at(widen(predictions), {2, 4, 5}, -1);
  const Arrays wanted = split_at(widen(targets), {2, 4, 5}, -1);
  const Array centres = sigmoid(given[0]);
  const Array is_labelled = squeeze(wanted[2], -1) > 0.5;

  Array box = options.position_scale * sum(mse_loss(centres, wanted[0]), -1) +
              options.size_scale * sum(huber_loss(given[1], wanted[1]), -1);
  if (given[3].size() > 0) box = box + options.class_scale * cross_entropy(given[3], wanted[3]);

  const Array pairs =
      overlaps({centres, anchors * exp(given[1])}, {wanted[0], anchors * exp(wanted[1])});
  const Array best = stop_gradient(max(where(expand_dims(is_labelled, -2), pairs, 0), -1));
  const Array is_object = is_labelled | (best > options.presence_overlap);
  const Array aim = where(is_object, options.rescores ? best : ones_like(best), 0);
  const Array scale = where(is_object, options.object_scale,
                            where(best < options.absence_overlap, options.no_object_scale, 0.0));
  const Array confidence = scale * binary_cross_entropy(squeeze(given[2], -1), aim);
  return narrow(where(is_labelled, box, 0) + confidence, predictions);
}

}  // namespace treadle::nn::losses
