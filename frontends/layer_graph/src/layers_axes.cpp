#include <algorithm>

#include "lowering.h"
#include "treadle/nn/activations.h"
#include "treadle/ops.h"

namespace treadle::graph {
namespace {

constexpr Index most_pieces = 65536;

/// Lets an image stay channels-last through an op along its axes.
struct Arrangement {
  Array array_of(const Value& value) const {
    return value.packed_as(is_image ? value.shape : Shape{}).array;
  }
  int axis(int own) const { return !is_image || own == 0 ? own : own == 1 ? 3 : own - 1; }
  Value result(const Array& array) const {
    return is_image ? Value::of_image(array) : Value(array);
  }

  bool is_image;
};

void describe(Softmax& layer, Fields& fields) {
  fields.flag("takes_log", layer.takes_log);
  fields.axis("axis", layer.axis);
}

Results lower(const Softmax& layer, const LayerStep& step) {
  const Arrangement form{step.only_floating().is_image()};
  const Array x = form.array_of(step.value(0));
  const int axis = form.axis(step.axis(layer.axis));
  return {form.result(layer.takes_log ? nn::log_softmax(x, axis) : softmax(x, axis))};
}

Array position_of_extreme(Array x, Axes axes, bool takes_maximum) {
  std::sort(axes.begin(), axes.end());
  Shape shape = x.shape();
  Index count = 1;
  for (std::size_t i = 0; i < axes.size(); ++i) {
    count *= std::exchange(shape[axes[i]], 1);
    x = moveaxis(x, axes[i] - static_cast<int>(i), -1);
  }
  x = reshape(stop_gradient(x), {-1, count});
  return reshape(astype(takes_maximum ? argmax(x, 1) : argmin(x, 1), Dtype::int32), shape);
}

void describe(Reduction& layer, Fields& fields) {
  fields.choice("type", layer.type, ReductionType::all);
  fields.integers("axes", layer.axes, -max_tensor_rank, max_tensor_rank - 1);
  fields.check(!layer.axes.empty(), {"it needs at least one axis"});
}

Results lower(const Reduction& layer, const LayerStep& step) {
  using Type = ReductionType;
  step.expect_sources(1, 1);
  const bool gives_position = layer.type == Type::arg_max || layer.type == Type::arg_min;
  const Arrangement form{step.value(0).is_image() && !gives_position};
  const Array x = form.array_of(step.value(0));
  Axes axes;
  for (const Index given : layer.axes) {
    const int axis = form.axis(step.axis(given));
    step.check(std::count(axes.begin(), axes.end(), axis) == 0,
               {"axis ", given, " is named twice"});
    axes.push_back(axis);
  }
  switch (layer.type) {
    case Type::none: return {step.value(0)};
    case Type::sum: return {form.result(sum(x, axes, true))};
    case Type::mean: return {form.result(mean(x, axes, true))};
    case Type::max: return {form.result(max(x, axes, true))};
    case Type::min: return {form.result(min(x, axes, true))};
    case Type::l1_norm: return {form.result(sum(abs(x), axes, true))};
    case Type::any: return {form.result(any(x, axes, true))};
    case Type::all: return {form.result(all(x, axes, true))};
    default: return {position_of_extreme(x, axes, layer.type == Type::arg_max)};
  }
}

void describe(Concatenation& layer, Fields& fields) { fields.axis("axis", layer.axis); }

Results lower(const Concatenation& layer, const LayerStep& step) {
  step.expect_sources(1, most_pieces);
  const int axis = step.axis(layer.axis);
  Arrangement form{false};
  for (std::size_t i = 0; i < step.source_count(); ++i) {
    Shape shape = step.value(i).shape;
    if (shape.size() == step.value(0).shape.size()) shape[axis] = step.value(0).shape[axis];
    step.check(shape == step.value(0).shape, {"the shapes must agree except along axis ", axis});
    form.is_image = form.is_image || step.value(i).is_image();
  }
  Arrays parts;
  for (std::size_t i = 0; i < step.source_count(); ++i)
    parts.push_back(form.array_of(step.value(i)));
  return {form.result(concatenate(parts, form.axis(axis)))};
}

void describe(Split& layer, Fields& fields) {
  fields.axis("axis", layer.axis);
  fields.integers("lengths", layer.lengths, 1);
  fields.integer("count", layer.count, 1, most_pieces);
}

Results lower(const Split& layer, const LayerStep& step) {
  step.expect_sources(1, 1);
  const int axis = step.axis(layer.axis);
  const Index length = step.value(0).shape[axis];
  std::vector<Index> cuts;
  if (layer.lengths.empty()) {
    const Index piece = (length + layer.count - 1) / layer.count;
    for (Index cut = piece; cut < length; cut += piece) cuts.push_back(cut);
  } else {
    for (const Index piece : layer.lengths)
      cuts.push_back(piece + (cuts.empty() ? 0 : cuts.back()));
    step.check(cuts.back() == length,
               {"the lengths ", layer.lengths, " must add up to that of axis ", axis});
    cuts.pop_back();
  }
  const Arrangement form{step.value(0).is_image()};
  Results results;
  for (const Array& piece : split_at(form.array_of(step.value(0)), cuts, form.axis(axis)))
    results.push_back(form.result(piece));
  return results;
}

void describe(Reshape& layer, Fields& fields) { fields.integers("shape", layer.shape, -1); }

Results lower(const Reshape& layer, const LayerStep& step) {
  step.expect_sources(1, 1);
  const Value& x = step.value(0);
  const Shape& declared = step.declared(0).shape();
  const Shape shape =
      x.shape == declared ? reshape(zeros(declared), layer.shape).shape() : step.result_shape();
  if (x.is_channels_last) return {Value(x.array, shape, true)};
  return {reshape(x.array, shape)};
}

void describe(Transpose& layer, Fields& fields) {
  fields.integers("axes", layer.axes, -max_tensor_rank, max_tensor_rank - 1);
}

Results lower(const Transpose& layer, const LayerStep& step) {
  step.expect_sources(1, 1);
  return {transpose(step.value(0).plain(), Axes(layer.axes.begin(), layer.axes.end()))};
}

void describe(Slice& layer, Fields& fields) {
  fields.integers("start", layer.start, 0);
  fields.integers("end", layer.end, 1);
  fields.integers("stride", layer.stride, 1);
  fields.check(layer.end.size() == layer.start.size() &&
                   (layer.stride.empty() || layer.stride.size() == layer.start.size()),
               {"start, end and stride must be equally long, got ", layer.start, ", ", layer.end,
                " and ", layer.stride});
}

Results lower(const Slice& layer, const LayerStep& step) {
  step.expect_sources(1, 1);
  const Shape& shape = step.declared(0).shape();
  step.check(layer.start.size() == shape.size(), {"it needs an entry for each axis"});
  const Arrangement form{step.value(0).is_image()};
  Shape start = shape;
  Shape end = shape;
  Shape stride = shape;
  for (int axis = 0; axis < std::ssize(shape); ++axis) {
    step.check(layer.start[axis] < layer.end[axis] && layer.end[axis] <= shape[axis],
               {"the range from ", layer.start, " to ", layer.end, " is empty or out of bounds"});
    start[form.axis(axis)] = layer.start[axis];
    end[form.axis(axis)] = layer.end[axis];
    stride[form.axis(axis)] = layer.stride.empty() ? 1 : layer.stride[axis];
  }
  return {form.result(slice(form.array_of(step.value(0)), start, end, stride))};
}

/// A source cut to the shape of `indices`, except along `free_axis`.
Array cut_to(const LayerStep& step, std::size_t source, const Array& indices, int free_axis) {
  const Array x = step.value(source).plain();
  step.check(x.ndim() == indices.ndim(), {"the sources must have equally many axes"});
  Shape end = indices.shape();
  if (free_axis >= 0) end[free_axis] = x.shape(free_axis);
  for (int axis = 0; axis < x.ndim(); ++axis) {
    step.check(end[axis] <= x.shape(axis),
               {"the indices are longer than source ", source, " along axis ", axis});
  }
  return slice(x, Shape(x.ndim(), 0), end);
}

void describe(Gather& layer, Fields& fields) { fields.axis("axis", layer.axis); }

Results lower(const Gather& layer, const LayerStep& step) {
  step.expect_sources(2, 2);
  const int axis = step.axis(layer.axis);
  const Array indices = step.indices(1);
  return {take_along_axis(cut_to(step, 0, indices, axis), indices, axis)};
}

void describe(Scatter& layer, Fields& fields) {
  fields.axis("axis", layer.axis);
  fields.choice("reduction", layer.reduction, ReductionType::sum);
}

Results lower(const Scatter& layer, const LayerStep& step) {
  step.expect_sources(3, 3);
  const int along = step.axis(layer.axis, 2);
  const Array indices = step.indices(1);
  cut_to(step, 2, indices, along);  // Checks the lengths.
  Subscripts places;
  for (int axis = 0; axis < indices.ndim(); ++axis) {
    Shape shape(indices.ndim(), 1);
    shape[axis] = indices.shape(axis);
    places.emplace_back(axis == along ? indices : reshape(arange(shape[axis]), shape));
  }
  return {subscript_update(step.value(2).plain(), places, cut_to(step, 0, indices, -1),
                           layer.reduction == ReductionType::sum ? Update::add : Update::assign)};
}

void describe(MatMul& layer, Fields& fields) {
  fields.real("alpha", layer.alpha);
  fields.flag("transposes_x", layer.transposes_x);
  fields.flag("transposes_y", layer.transposes_y);
}

Results lower(const MatMul& layer, const LayerStep& step) {
  step.expect_sources(2, 2);
  const auto operand = [&](std::size_t source, bool transposes) {
    step.expect_rank(source, 2, max_tensor_rank);
    const Array x = step.value(source).plain();
    return transposes ? swapaxes(x, -1, -2) : x;
  };
  const Array product = matmul(operand(0, layer.transposes_x), operand(1, layer.transposes_y));
  return {layer.alpha == 1 ? product : product * layer.alpha};
}

constexpr Kind kinds[] = {
    kind<Softmax, describe, lower>,       kind<Reduction, describe, lower>,
    kind<Concatenation, describe, lower>, kind<Split, describe, lower>,
    kind<Reshape, describe, lower>,       kind<Transpose, describe, lower>,
    kind<Slice, describe, lower>,         kind<Gather, describe, lower>,
    kind<Scatter, describe, lower>,       kind<MatMul, describe, lower>,
};

}  // namespace

std::span<const Kind> axis_kinds() { return kinds; }

}  // namespace treadle::graph
