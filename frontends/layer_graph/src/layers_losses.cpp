#include <algorithm>
#include <cmath>

#include "lowering.h"
#include "treadle/nn/activations.h"
#include "treadle/ops.h"

namespace treadle::graph {
namespace {

namespace losses = nn::losses;

/// The predictions in at least float32, and the labels in their shape and dtype.
std::pair<Array, Array> predictions_and_labels(const LayerStep& step) {
  step.check(is_floating(step.declared(0).dtype()), {"the predictions must be floating"});
  step.check(element_count(step.declared(1).shape()) == element_count(step.declared(0).shape()),
             {"the labels must have as many elements as the predictions"});
  const Dtype dtype = promote_types(step.declared(0).dtype(), Dtype::float32);
  const Array y = astype(step.value(0).plain(), dtype);
  const Array labels = batch_part(step.value(1).plain(), step.declared(0).shape(), y.shape());
  return {y, astype(labels, dtype)};
}

bool sums_over_classes(LossType type) {
  return type == LossType::softmax_cross_entropy || type == LossType::categorical_cross_entropy ||
         type == LossType::cosine_distance;
}

Array terms_of(const Loss& layer, const Array& y, const Array& labels) {
  using enum LossType;
  const auto smoothed = [&](Index classes) {
    return losses::smoothed_targets(labels, layer.label_smoothing,
                                    classes == 1 ? y.shape(1) : classes);
  };
  switch (layer.type) {
    case mean_absolute_error: return losses::l1_loss(y, labels);
    case mean_squared_error: return losses::mse_loss(y, labels);
    case softmax_cross_entropy: return -smoothed(layer.classes) * nn::log_softmax(y, 1);
    case sigmoid_cross_entropy: return losses::binary_cross_entropy(y, smoothed(2));
    case categorical_cross_entropy:
      return losses::categorical_cross_entropy_terms(y, smoothed(layer.classes), layer.epsilon);
    case hinge: return losses::hinge_loss(y, where(labels > 0, 1.0, -1.0));
    case huber: return losses::huber_loss(y, labels, layer.delta);
    case cosine_distance: return 1 / static_cast<double>(y.shape(1)) - y * labels;
    default: return losses::log_loss(y, labels, layer.epsilon);
  }
}

/// `held`, which is the value of the label weights `tensor`, shaped to broadcast to the
/// predictions.
Array arranged_weights(const LayerStep& step, const Tensor& tensor, const Array& held) {
  const Shape& predictions = step.declared(0).shape();
  const Shape whole = label_weights_shape(tensor.shape(), predictions);
  step.check(!whole.empty(), {"the weights ", tensor, " do not broadcast to the predictions"});
  Shape shape = whole;
  for (std::size_t axis = 0; axis < shape.size(); ++axis)
    shape[axis] = std::min(shape[axis], step.value(0).shape[axis]);
  return batch_part(held, whole, shape);
}

void describe(Loss& layer, Fields& fields) {
  fields.choice("type", layer.type, LossType::log);
  fields.choice("reduction", layer.reduction, ReductionType::mean);
  fields.real("weight", layer.weight);
  fields.real("label_smoothing", layer.label_smoothing, 0, 1);
  fields.integer("classes", layer.classes);
  fields.real("epsilon", layer.epsilon, 0);
  fields.real("delta", layer.delta, 0);
  fields.tensor("weights", layer.weights, {}, Fields::Use::optional, Fields::Trained::no);
}

Results lower(const Loss& layer, const LayerStep& step) {
  step.check(step.source_count() >= 2, {"it needs predictions and labels"});
  step.expect_sources(2, 3);
  if (sums_over_classes(layer.type)) step.expect_rank(0, 2, max_tensor_rank);
  const auto [y, labels] = predictions_and_labels(step);
  Array terms = terms_of(layer, y, labels);
  if (layer.weight != 1) terms = terms * layer.weight;
  if (layer.weights)
    terms = terms * arranged_weights(step, layer.weights, step.weight(layer.weights, {-1}));
  if (step.source_count() == 3)
    terms = terms * arranged_weights(step, step.declared(2), step.value(2).plain());
  if (sums_over_classes(layer.type)) terms = sum(terms, 1, /*keepdims=*/true);
  if (layer.reduction != ReductionType::none)
    terms = reshape(layer.reduction == ReductionType::sum ? sum(terms) : mean(terms), {1});
  return {astype(terms, step.declared(0).dtype())};
}

void describe(YoloLoss& layer, Fields& fields) {
  fields.reals("anchors", layer.anchors);
  bool are_sizes = !layer.anchors.empty() && layer.anchors.size() % 2 == 0;
  for (const double side : layer.anchors) are_sizes = are_sizes && side > 0 && std::isfinite(side);
  fields.check(are_sizes, {"it needs a positive width and height for each of its anchors"});
  losses::YoloOptions& options = layer.options;
  fields.real("position_scale", options.position_scale);
  fields.real("size_scale", options.size_scale);
  fields.real("object_scale", options.object_scale);
  fields.real("no_object_scale", options.no_object_scale);
  fields.real("class_scale", options.class_scale);
  fields.real("presence_overlap", options.presence_overlap);
  fields.real("absence_overlap", options.absence_overlap);
  fields.flag("rescores", options.rescores);
}

Results lower(const YoloLoss& layer, const LayerStep& step) {
  step.expect_sources(2, 2);
  const Index count = std::ssize(layer.anchors) / 2;
  const Shape& shape = step.value(0).shape;
  step.check(shape.size() == 4 && shape[1] % count == 0 && shape[1] >= 5 * count,
             {"the predictions must be [batch, ", count, " * (5 + classes), height, width]"});
  const auto [y, labels] = predictions_and_labels(step);
  const auto by_box = [&](const Array& x) { return unflatten(moveaxis(x, 1, 3), 3, {count, -1}); };
  const std::vector<float> sizes(layer.anchors.begin(), layer.anchors.end());
  const Array boxes = losses::yolo_loss(by_box(y), by_box(labels),
                                        Array::from(sizes, Shape{count, 2}), layer.options);
  return {astype(reshape(sum(boxes) / shape[0], {1}), step.declared(0).dtype())};
}

constexpr Kind kinds[] = {kind<Loss, describe, lower>, kind<YoloLoss, describe, lower>};

}  // namespace

std::span<const Kind> loss_kinds() { return kinds; }

Shape label_weights_shape(const Shape& shape, const Shape& predictions) {
  if (element_count(shape) == element_count(predictions)) return predictions;
  const std::size_t rank = predictions.size();
  // As in NumPy; or else lined up from the first axis; or else one for each class, or example.
  Shape from_last = shape;
  Shape from_first = shape;
  while (from_last.size() < rank) from_last.insert_at(0, 1);
  while (from_first.size() < rank) from_first.push_back(1);
  while (from_first.size() > rank && from_first.back() == 1) from_first.pop_back();
  Shape by_class(rank, 1);
  Shape by_example(rank, 1);
  by_class[rank > 1 ? 1 : 0] = by_example[0] = element_count(shape);
  if (shape.size() == 1 && from_last.back() != predictions.back()) from_last = by_class;
  for (const Shape& tried : {from_last, from_first, by_class, by_example}) {
    bool fits = tried.size() == rank;
    for (std::size_t i = 0; fits && i < rank; ++i)
      fits = tried[i] == 1 || tried[i] == predictions[i];
    if (fits) return tried;
  }
  return {};
}

}  // namespace treadle::graph
