#include <algorithm>
#include <cmath>

#include "lowering.h"
#include "treadle/nn/linear.h"
#include "treadle/nn/pooling.h"
#include "treadle/nn/resampling.h"
#include "treadle/ops.h"

namespace treadle::graph {
namespace {

using Use = Fields::Use;

constexpr Index longest_side = 1 << 20;

void describe(Window& window, Fields& fields) {
  const auto pair = [&](const char* name, Shape& numbers, Index least) {
    fields.integers(name, numbers, least, longest_side);
    fields.check(numbers.size() == 1 || numbers.size() == 2,
                 {name, " needs a height and a width, or one number for both, got ", numbers});
    numbers = {numbers.front(), numbers.back()};
    fields.record[name].numbers = {numbers[0], numbers[1]};
  };
  pair("size", window.size, 1);
  pair("stride", window.stride, 1);
  pair("dilation", window.dilation, 1);
  pair("padding", window.padding, 0);
  fields.choice("policy", window.policy, PaddingPolicy::given);
}

Index span_of(const Window& window, int axis) {
  return window.dilation[axis] * (window.size[axis] - 1) + 1;
}

struct Margins {
  Shape before{0, 0};
  Shape after{0, 0};
};

/// The padding of a channels-last image, into which the window must then fit.
Margins margins_for(const Window& window, const Array& image, const LayerStep& step) {
  Margins margins;
  for (int axis = 0; axis < 2; ++axis) {
    const Index length = image.shape(axis + 1);
    const Index span = span_of(window, axis);
    Index total = window.policy == PaddingPolicy::given ? 2 * window.padding[axis] : 0;
    if (window.policy == PaddingPolicy::same)
      total = std::max<Index>(span - 1 - (length - 1) % window.stride[axis], 0);
    step.check(span <= length + total, {"a window that spans ", span,
                                        " does not fit in a padded length of ", length + total});
    margins.before[axis] = total / 2;
    margins.after[axis] = total - total / 2;
  }
  return margins;
}

/// Those of the plain convolution that a transposed one equals, on its dilated input.
Margins transposed_margins(const Window& window) {
  Margins margins;
  for (int axis = 0; axis < 2; ++axis) {
    const Index span = span_of(window, axis);
    Index cropped = window.policy == PaddingPolicy::given ? 2 * window.padding[axis] : 0;
    if (window.policy == PaddingPolicy::same) cropped = span - window.stride[axis];
    const Index at_start = std::max<Index>(cropped, 0) / 2;
    margins.before[axis] = span - 1 - at_start;
    margins.after[axis] = span - 1 - (cropped - at_start);
  }
  return margins;
}

Shape weights_shape(const Convolution& layer) {
  const Shape& size = layer.window.size;
  if (layer.type == ConvolutionType::transposed)
    return {layer.inputs, layer.outputs / layer.groups, size[0], size[1]};
  return {layer.outputs, layer.inputs / layer.groups, size[0], size[1]};
}

void describe(Convolution& layer, Fields& fields) {
  fields.choice("type", layer.type, ConvolutionType::depthwise);
  fields.integer("inputs", layer.inputs);
  fields.integer("outputs", layer.outputs);
  fields.integer("groups", layer.groups);
  if (layer.type == ConvolutionType::depthwise) layer.groups = layer.inputs;
  fields.check(layer.inputs % layer.groups == 0 && layer.outputs % layer.groups == 0,
               {layer.groups, " groups must divide the ", layer.inputs, " inputs and the ",
                layer.outputs, " outputs"});
  describe(layer.window, fields);
  fields.tensor("weights", layer.weights, weights_shape(layer), Use::required);
  fields.tensor("biases", layer.biases, {layer.outputs}, Use::optional);
}

Array transposed_convolution(const Convolution& layer, const Array& x, const LayerStep& step) {
  const Window& window = layer.window;
  const Array by_group = unflatten(step.weight(layer.weights, weights_shape(layer)), 0,
                                   {layer.groups, layer.inputs / layer.groups});
  const auto [before, after] = transposed_margins(window);
  return conv_general(x, flatten(transpose(by_group, {0, 2, 3, 4, 1}), 0, 1),
                      {{1}, before, after, window.dilation, window.stride, layer.groups, true});
}

Array plain_convolution(const Convolution& layer, const Array& x, const LayerStep& step) {
  const Window& window = layer.window;
  const auto [before, after] = margins_for(window, x, step);
  return conv_general(x, step.filter(layer.weights, weights_shape(layer)),
                      {window.stride, before, after, window.dilation, {1}, layer.groups});
}

Results lower(const Convolution& layer, const LayerStep& step) {
  const Array x = step.only_image();
  step.check(x.shape(3) == layer.inputs, {"the source must have ", layer.inputs, " channels"});
  Array y = layer.type == ConvolutionType::transposed ? transposed_convolution(layer, x, step)
                                                      : plain_convolution(layer, x, step);
  if (layer.biases) y = y + step.weight(layer.biases, {layer.outputs});
  return {Value::of_image(astype(y, x.dtype()))};
}

void describe(FullyConnected& layer, Fields& fields) {
  fields.integer("inputs", layer.inputs);
  fields.integer("outputs", layer.outputs);
  fields.tensor("weights", layer.weights, {layer.outputs, layer.inputs}, Use::required);
  fields.tensor("biases", layer.biases, {layer.outputs}, Use::optional);
}

Results lower(const FullyConnected& layer, const LayerStep& step) {
  const Value& x = step.only_floating();
  Shape shape = x.shape;
  if (maps_last_axis(layer, step.declared(0).shape())) {
    shape.back() = layer.outputs;
  } else {
    step.check(x.array.size() / shape[0] == layer.inputs,
               {"the last axis, or all after the first, must hold ", layer.inputs, " elements"});
    shape =
        shape.size() == 4 ? Shape{shape[0], layer.outputs, 1, 1} : Shape{shape[0], layer.outputs};
  }
  // Whole channels-last images meet weights that are kept in the same order.
  Shape filter = x.packing();
  const bool takes_images = !filter.empty() && x.array.size() / filter[0] == layer.inputs;
  if (takes_images) filter[0] = layer.outputs;
  const Array weights = takes_images ? flatten(step.filter(layer.weights, filter), 1)
                                     : step.weight(layer.weights, {layer.outputs, layer.inputs});
  const Array rows = reshape(takes_images ? x.array : x.plain(), {-1, layer.inputs});
  const Array y = nn::linear(rows, weights, step.optional_weight(layer.biases, layer.outputs));
  return {reshape(astype(y, rows.dtype()), shape)};
}

void describe(Pooling& layer, Fields& fields) {
  fields.choice("type", layer.type, PoolingType::l2_norm, PoolingType::max);
  describe(layer.window, fields);
  fields.flag("counts_padding", layer.counts_padding);
  const Window& window = layer.window;
  for (int axis = 0; axis < 2; ++axis) {
    fields.check(
        window.policy != PaddingPolicy::given || window.padding[axis] < span_of(window, axis),
        {"the padding ", window.padding, " must be shorter than the window"});
  }
}

Results lower(const Pooling& layer, const LayerStep& step) {
  const Array x = step.only_image();
  const Window& window = layer.window;
  const auto [before, after] = margins_for(window, x, step);
  const PoolOptions options{.stride = window.stride,
                            .padding = before,
                            .padding_after = after,
                            .dilation = window.dilation,
                            .counts_padding = layer.counts_padding};
  if (layer.type == PoolingType::l2_norm)
    return {Value::of_image(nn::lp_pool(x, 2, window.size, options))};
  const auto pool = layer.type == PoolingType::max ? max_pool : avg_pool;
  return {Value::of_image(pool(x, window.size, options, {}))};
}

void describe(Padding& layer, Fields& fields) {
  fields.choice("type", layer.type, PaddingType::constant);
  Shape& sizes = layer.sizes;
  fields.integers("sizes", sizes, 0, longest_side);
  if (sizes.size() == 1 || sizes.size() == 2)
    sizes = {sizes.front(), sizes.front(), sizes.back(), sizes.back()};
  fields.check(sizes.size() == 4, {"it needs one, two or four sizes, got ", sizes});
  fields.record["sizes"].numbers = {sizes[0], sizes[1], sizes[2], sizes[3]};
  fields.real("value", layer.value, -HUGE_VAL, HUGE_VAL);
}

Results lower(const Padding& layer, const LayerStep& step) {
  step.expect_sources(1, 1);
  step.expect_rank(0, 2, max_tensor_rank);
  const Value& x = step.value(0);
  std::vector<std::pair<Index, Index>> widths(x.shape.size());
  const std::size_t height = x.is_image() ? 1 : widths.size() - 2;
  widths[height] = {layer.sizes[0], layer.sizes[1]};
  widths[height + 1] = {layer.sizes[2], layer.sizes[3]};
  const char* const modes[] = {"constant", "reflect", "symmetric", "constant"};
  const Array filler(layer.type == PaddingType::constant ? layer.value : 0.0, x.array.dtype());
  const Array y =
      pad(x.is_image() ? x.array : x.plain(), widths, modes[static_cast<int>(layer.type)], filler);
  return {x.is_image() ? Value::of_image(y) : Value(y)};
}

void describe(Upsample& layer, Fields& fields) {
  fields.integers("size", layer.size, 1, longest_side);
  fields.check(layer.size.size() == 1 || layer.size.size() == 2,
               {"it needs a width, or a height and a width, got ", layer.size});
  fields.choice("mode", layer.mode, SampleMode::linear);
  fields.flag("aligns_corners", layer.aligns_corners);
}

Results lower(const Upsample& layer, const LayerStep& step) {
  const Value& x = step.only_floating();
  const auto resized = [&](const Array& array, const Shape& lengths) {
    const auto mode =
        layer.mode == SampleMode::linear ? nn::Interpolation::linear : nn::Interpolation::nearest;
    return astype(nn::resize(array, lengths, {mode, layer.aligns_corners}), array.dtype());
  };
  if (x.shape.size() == 3 && layer.size.size() == 1)
    return {swapaxes(resized(swapaxes(x.plain(), 1, 2), layer.size), 1, 2)};
  const Array image = step.only_image();
  const Index height = layer.size.size() == 2 ? layer.size[0] : image.shape(1);
  return {Value::of_image(resized(image, {height, layer.size.back()}))};
}

void describe(GramMatrix& layer, Fields& fields) { fields.real("scale", layer.scale); }

Results lower(const GramMatrix& layer, const LayerStep& step) {
  return {expand_dims(nn::gram_matrix(step.only_image()) * layer.scale, 2)};
}

constexpr Kind kinds[] = {
    kind<Convolution, describe, lower>, kind<FullyConnected, describe, lower>,
    kind<Pooling, describe, lower>,     kind<Padding, describe, lower>,
    kind<Upsample, describe, lower>,    kind<GramMatrix, describe, lower>,
};

}  // namespace

std::span<const Kind> image_kinds() { return kinds; }

bool maps_last_axis(const FullyConnected& layer, const Shape& shape) {
  const bool is_pixel = shape == Shape{shape[0], layer.inputs, 1, 1};
  return !is_pixel && shape.back() == layer.inputs;
}

}  // namespace treadle::graph
