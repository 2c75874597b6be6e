#include <algorithm>

#include "lowering.h"
#include "treadle/extension/nn.h"
#include "treadle/fast.h"
#include "treadle/ops.h"

namespace treadle::graph {
namespace {

using Use = Fields::Use;

/// The only source as (batch, positions..., channels), in at least float32.
Array by_channel(const LayerStep& step, Index channels, int least_rank) {
  const Value& x = step.only_floating();
  step.expect_rank(0, least_rank, max_tensor_rank);
  step.check(x.shape[1] == channels, {"the source must have ", channels, " channels"});
  return astype(x.shape.size() == 4 ? step.only_image() : moveaxis(x.plain(), 1, -1),
                promote_types(x.array.dtype(), Dtype::float32));
}

Results from_channels(const LayerStep& step, const Array& wide) {
  const Array y = astype(wide, step.value(0).array.dtype());
  return {y.ndim() == 4 ? Value::of_image(y) : Value(moveaxis(y, -1, 1))};
}

template <class Norm>
void describe_affine(Norm& layer, Fields& fields, const Shape& shape) {
  fields.tensor("beta", layer.beta, shape, Use::optional);
  fields.tensor("gamma", layer.gamma, shape, Use::optional);
  fields.real("epsilon", layer.epsilon, 0);
}

template <class Norm>
void describe_tracked(Norm& layer, Fields& fields, Use statistics) {
  fields.integer("channels", layer.channels);
  fields.tensor("mean", layer.mean, {layer.channels}, statistics, Fields::Trained::no);
  fields.tensor("variance", layer.variance, {layer.channels}, statistics, Fields::Trained::no);
  fields.check(!layer.mean == !layer.variance, {"mean and variance go together"});
  describe_affine(layer, fields, {layer.channels});
  fields.real("momentum", layer.momentum, 0, 1);
}

/// Normalizes over the axes from `first_axis` up to the channels, or by the running statistics.
template <class Norm>
Results lower_tracked(const Norm& layer, const LayerStep& step, int first_axis) {
  const Array x = by_channel(step, layer.channels, 2 + first_axis);
  const Shape shape{layer.channels};
  const OptionalArray gamma = step.optional_weight(layer.gamma, layer.channels);
  const OptionalArray beta = step.optional_weight(layer.beta, layer.channels);
  const double epsilon = positive(layer.epsilon);
  if (layer.mean && !step.is_training()) {
    const nn::Statistics running{step.weight(layer.mean, shape),
                                 step.weight(layer.variance, shape)};
    return from_channels(
        step, nn::batch_norm(x, gamma, beta, running, {.training = false, .eps = epsilon}).output);
  }
  Axes axes;
  for (int axis = first_axis; axis < x.ndim() - 1; ++axis) axes.push_back(axis);
  const auto [y, seen] = nn::standardize(x, axes, gamma, beta, epsilon);
  const auto track = [&](const Tensor& running, const Array& observed) {
    step.change(running,
                nn::running_average(step.latest(running, shape), observed, 1 - layer.momentum));
  };
  if (layer.mean) {
    track(layer.mean, seen.mean);
    track(layer.variance, seen.variance);
  }
  return from_channels(step, y);
}

void describe(BatchNormalization& layer, Fields& fields) {
  describe_tracked(layer, fields, Use::required);
}

Results lower(const BatchNormalization& layer, const LayerStep& step) {
  return lower_tracked(layer, step, 0);
}

void describe(InstanceNormalization& layer, Fields& fields) {
  describe_tracked(layer, fields, Use::optional);
}

Results lower(const InstanceNormalization& layer, const LayerStep& step) {
  return lower_tracked(layer, step, 1);
}

void describe(GroupNormalization& layer, Fields& fields) {
  fields.integer("channels", layer.channels);
  fields.integer("groups", layer.groups);
  fields.check(layer.channels % layer.groups == 0,
               {layer.groups, " groups must divide the ", layer.channels, " channels"});
  describe_affine(layer, fields, {layer.channels});
}

Results lower(const GroupNormalization& layer, const LayerStep& step) {
  return from_channels(step, nn::group_norm(by_channel(step, layer.channels, 2), layer.groups,
                                            step.optional_weight(layer.gamma, layer.channels),
                                            step.optional_weight(layer.beta, layer.channels),
                                            positive(layer.epsilon), /*consecutive=*/true));
}

void describe(LayerNormalization& layer, Fields& fields) {
  fields.integers("shape", layer.shape, 1);
  fields.check(!layer.shape.empty(), {"the shape must not be empty"});
  describe_affine(layer, fields, layer.shape);
}

Results lower(const LayerNormalization& layer, const LayerStep& step) {
  const Array x = step.only_floating().plain();
  const Shape& last = layer.shape;
  step.check(std::ssize(last) <= x.ndim() &&
                 std::equal(last.begin(), last.end(), x.shape().end() - last.size()),
             {"the source's shape must end in ", last});
  const Index size = element_count(last);
  const Array y = fast::layer_norm(reshape(x, {-1, size}), step.optional_weight(layer.gamma, size),
                                   step.optional_weight(layer.beta, size), positive(layer.epsilon));
  return {reshape(astype(y, x.dtype()), x.shape())};
}

constexpr Kind kinds[] = {
    kind<BatchNormalization, describe, lower>,
    kind<InstanceNormalization, describe, lower>,
    kind<GroupNormalization, describe, lower>,
    kind<LayerNormalization, describe, lower>,
};

}  // namespace

std::span<const Kind> normalization_kinds() { return kinds; }

}  // namespace treadle::graph
