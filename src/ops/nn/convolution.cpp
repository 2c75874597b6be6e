#include "ops/nn/convolution.h"

#include <algorithm>

#include "graph/trace.h"

namespace treadle {
namespace {

// Bounds the options, and the positions that they lead to, far enough below the range of an index
// that sums of a few of them are safe.
constexpr Index largest_option = Index{1} << 48;
constexpr double largest_position = 0x1p59;

int spatial_rank(const char* op, const Shape& input, const Shape& weight) {
  require(input.size() >= 3 && input.size() <= 5, op,
          "the input must be (batch, spatial..., channels) with one to three spatial axes, got "
          "shape {}",
          input);
  require(weight.size() == input.size(), op,
          "the weight must have as many axes as the input, got input {} and weight {}", input,
          weight);
  return static_cast<int>(input.size()) - 2;
}

ConvOptions for_each_axis(const char* op, const ConvOptions& given, int rank) {
  return {for_each_spatial_axis(op, "stride", given.stride, rank, 1),
          for_each_spatial_axis(op, "padding", given.padding_before, rank, -largest_option),
          for_each_spatial_axis(op, "padding", given.padding_after, rank, -largest_option),
          for_each_spatial_axis(op, "dilation", given.kernel_dilation, rank, 1),
          for_each_spatial_axis(op, "input dilation", given.input_dilation, rank, 1),
          given.groups,
          given.flip};
}

void check_channels(const char* op, const Shape& input, const Shape& weight, Index groups) {
  require(groups > 0, op, "groups must be positive, got {}", groups);
  require(input.back() % groups == 0 && weight[0] % groups == 0, op,
          "groups must divide the input's channels and the weight's outputs, got {} groups for "
          "input {} and weight {}",
          groups, input, weight);
  require(input.back() / groups == weight.back(), op,
          "the input's channels in each of {} group(s) must match the weight's last axis, got "
          "input {} and weight {}. Channels come last; move those of a channels-first input with "
          "moveaxis(x, 1, -1).",
          groups, input, weight);
}

// The length of `count` points that are `step` apart.
Index dilated(const char* op, Index count, Index step) {
  require(static_cast<double>(count) * static_cast<double>(step) < largest_position, op,
          "a length of {} is too large to dilate by {}", count, step);
  return count == 0 ? 0 : (count - 1) * step + 1;
}

Shape result_shape(const char* op, const Shape& input, const Shape& weight,
                   const ConvOptions& options) {
  check_channels(op, input, weight, options.groups);
  Shape shape{input[0]};
  for (std::size_t i = 0; i < options.stride.size(); ++i) {
    require(weight[i + 1] > 0, op, "the weight's spatial axes must not be empty, got shape {}",
            weight);
    const Index before = options.padding_before[i];
    const Index after = options.padding_after[i];
    const Index length = dilated(op, input[i + 1], options.input_dilation[i]);
    const Index window = dilated(op, weight[i + 1], options.kernel_dilation[i]);
    require(window <= before + length + after, op,
            "the dilated weight must fit in the padded input, got lengths {} and {} along axis {} "
            "of input {} and weight {}",
            window, before + length + after, i + 1, input, weight);
    const Index reach = std::abs(before) + length + std::abs(after) + options.stride[i];
    require(static_cast<double>(reach) * static_cast<double>(input.back()) < largest_position, op,
            "the padding, stride or dilation is too large: axis {} of input {} would span {}",
            i + 1, input, reach);
    shape.push_back((before + length + after - window) / options.stride[i] + 1);
  }
  shape.push_back(weight[0]);
  checked_count(op, shape);
  return shape;
}

Dtype common_dtype(const char* op, const Array& a, const Array& b) {
  const Dtype dtype = promote_types(a.dtype(), b.dtype());
  require(is_floating(dtype), op, "the arrays must be floating, got {} and {}", a.dtype(),
          b.dtype());
  return dtype;
}

Array convolution(const char* op, const Array& input, const Array& weight, const ConvOptions& given,
                  Stream s = {}) {
  ConvOptions options = for_each_axis(op, given, spatial_rank(op, input.shape(), weight.shape()));
  const Dtype dtype = common_dtype(op, input, weight);
  Shape shape = result_shape(op, input.shape(), weight.shape(), options);
  return make_array(std::move(shape), dtype, primitive<Convolution>(std::move(options)),
                    {astype(input, dtype, s), astype(weight, dtype, s)}, s);
}

Array weight_gradient(const Array& input, const Array& cotangent, const Shape& weight,
                      const ConvOptions& given) {
  const char* op = "convolution_weight_gradient";
  checked_count(op, weight);
  ConvOptions options = for_each_axis(op, given, spatial_rank(op, input.shape(), weight));
  const Dtype dtype = common_dtype(op, input, cotangent);
  const Shape shape = result_shape(op, input.shape(), weight, options);
  require(cotangent.shape() == shape, op, "the cotangent must have shape {}, got {}", shape,
          cotangent.shape());
  return make_array(weight, dtype, primitive<ConvolutionWeightGradient>(std::move(options)),
                    {astype(input, dtype), astype(cotangent, dtype)}, {});
}

// The convolution with the roles of stride and input dilation, and of outputs and channels,
// exchanged.
OptionalArray input_gradient(const Array& cotangent, const Array& weight, const Shape& input,
                             const ConvOptions& forward) {
  if (cotangent.size() == 0 || element_count(input) == 0) return std::nullopt;
  ConvOptions options = forward;
  std::swap(options.stride, options.input_dilation);
  options.flip = !forward.flip;
  for (std::size_t i = 0; i < forward.stride.size(); ++i) {
    const Index before = forward.padding_before[i];
    options.padding_before[i] = (weight.shape()[i + 1] - 1) * forward.kernel_dilation[i] - before;
    options.padding_after[i] = (input[i + 1] - 1) * forward.input_dilation[i] -
                               (cotangent.shape()[i + 1] - 1) * forward.stride[i] + before;
  }
  const Array swapped = flatten(swapaxes(unflatten(weight, 0, {forward.groups, -1}), 1, -1), 0, 1);
  return convolution("vjp", cotangent, swapped, options);
}

// A batch of images as one image, with each entry's channels after the last one's.
Array side_by_side(const Array& images) { return flatten(moveaxis(images, 0, -2), -2); }

ConvOptions with_more_groups(ConvOptions options, Index factor) {
  options.groups *= factor;
  return options;
}

void require_rank(const char* op, const Array& input, int rank) {
  require(input.ndim() == rank + 2, op,
          "the input must have {} axes, (batch, spatial..., channels), got shape {}", rank + 2,
          input.shape());
}

Array plain_convolution(const char* op, int rank, const Array& input, const Array& weight,
                        const Shape& stride, const Shape& padding, const Shape& dilation,
                        Index groups, Stream s) {
  require_rank(op, input, rank);
  return convolution(op, input, weight, {stride, padding, padding, dilation, {1}, groups}, s);
}

Array transposed_convolution(const char* op, int rank, const Array& input, const Array& weight,
                             const Shape& stride, const Shape& padding, const Shape& dilation,
                             const Shape& output_padding, Index groups, Stream s) {
  require_rank(op, input, rank);
  spatial_rank(op, input.shape(), weight.shape());
  ConvOptions options = for_each_axis(op, {stride, padding, padding, dilation, {1}, groups}, rank);
  const Shape extra =
      for_each_spatial_axis(op, "output padding", output_padding, rank, -largest_option);
  std::swap(options.stride, options.input_dilation);
  options.flip = true;
  for (int i = 0; i < rank; ++i) {
    const Index window = dilated(op, weight.shape(i + 1), options.kernel_dilation[i]);
    options.padding_before[i] = window - 1 - options.padding_before[i];
    options.padding_after[i] = options.padding_before[i] + extra[i];
  }
  if (Trace::follows(node(weight))) Trace::fix_shapes();
  return convolution(op, input, weight, options, s);
}

Recipe recipe_for(const char* op, const ConvOptions& o) {
  return {op,
          {o.stride, o.padding_before, o.padding_after, o.kernel_dilation, o.input_dilation,
           o.groups, Index{o.flip}}};
}

ConvOptions options_in(const Ingredients& in) {
  return {in.shape(0), in.shape(1), in.shape(2), in.shape(3), in.shape(4), in.index(5), in.flag(6)};
}

const Builder convolution_builder("convolution", [](const Ingredients& in) -> Arrays {
  return {conv_general(in.input(0), in.input(1), options_in(in))};
});

const Builder gradient_builder("convolution_weight_gradient", [](const Ingredients& in) -> Arrays {
  return {weight_gradient(in.input(0), in.input(1), in.shape(7), options_in(in))};
});

}  // namespace

Shape for_each_spatial_axis(const char* op, const char* name, const Shape& values, int rank,
                            Index least) {
  require(values.size() == 1 || std::ssize(values) == rank, op,
          "the {} must have one number, or one for each of {} spatial axes, got {}", name, rank,
          values);
  for (const Index value : values) {
    require(value >= least, op, "the {} must be at least {}, got {}", name, least, values);
    require(value <= largest_option, op, "the {} must be at most {}, got {}", name, largest_option,
            values);
  }
  return values.size() == 1 ? Shape(rank, values[0]) : values;
}

Recipe Convolution::recipe(const Site& /*site*/) const {
  return recipe_for("convolution", options);
}

OptionalArray Convolution::pull_back(const Site& site, const Array& cotangent,
                                     std::size_t input) const {
  const Array& x = site.inputs[0];
  const Array& weight = site.inputs[1];
  return input == 0 ? input_gradient(cotangent, weight, x.shape(), options)
                    : weight_gradient(x, cotangent, weight.shape(), options);
}

std::optional<Arrays> Convolution::vmap(const Site& site, const Inputs& inputs,
                                        const Flags& batched) const {
  const Index size = batch_size(inputs, batched);
  const Shape shape = join({size}, site.output.shape());
  if (checked_count("vmap", shape) == 0) return Arrays{zeros(shape, site.output.dtype())};
  if (!batched[1])
    return Arrays{reshape(conv_general(flatten(inputs[0], 0, 1), inputs[1], options), shape)};
  if (batched[0]) {
    const Array result = conv_general(side_by_side(inputs[0]), flatten(inputs[1], 0, 1),
                                      with_more_groups(options, size));
    return Arrays{moveaxis(unflatten(result, -1, {size, -1}), -2, 0)};
  }
  // Each group has the outputs of the whole batch.
  const Shape parts{options.groups, size, shape.back() / options.groups};
  const Array weight = swapaxes(unflatten(inputs[1], 1, {parts[0], parts[2]}), 0, 1);
  const Array result = conv_general(inputs[0], flatten(weight, 0, 2), options);
  return Arrays{reshape(moveaxis(unflatten(result, -1, parts), -2, 0), shape)};
}

Recipe ConvolutionWeightGradient::recipe(const Site& site) const {
  Recipe recipe = recipe_for("convolution_weight_gradient", options);
  recipe.attributes.emplace_back(site.output.shape());
  return recipe;
}

OptionalArray ConvolutionWeightGradient::pull_back(const Site& site, const Array& cotangent,
                                                   std::size_t input) const {
  const Array& x = site.inputs[0];
  return input == 0 ? input_gradient(site.inputs[1], cotangent, x.shape(), options)
                    : conv_general(x, cotangent, options);
}

std::optional<Arrays> ConvolutionWeightGradient::vmap(const Site& site, const Inputs& inputs,
                                                      const Flags& batched) const {
  const Index size = batch_size(inputs, batched);
  const Shape shape = join({size}, site.output.shape());
  if (checked_count("vmap", shape) == 0) return Arrays{zeros(shape, site.output.dtype())};
  const Array result =
      weight_gradient(side_by_side(with_batch(inputs[0], batched[0], size)),
                      side_by_side(with_batch(inputs[1], batched[1], size)),
                      join({size * shape[1]}, part(shape, 2)), with_more_groups(options, size));
  return Arrays{reshape(result, shape)};
}

Array conv_general(const Array& input, const Array& weight, const ConvOptions& options, Stream s) {
  return convolution("conv_general", input, weight, options, s);
}

// As in MLX, this one takes more spatial axes too, and gives each the same options.
Array conv1d(const Array& input, const Array& weight, Index stride, Index padding, Index dilation,
             Index groups, Stream s) {
  return convolution("conv1d", input, weight,
                     {{stride}, {padding}, {padding}, {dilation}, {1}, groups}, s);
}

Array conv2d(const Array& input, const Array& weight, const Shape& stride, const Shape& padding,
             const Shape& dilation, Index groups, Stream s) {
  return plain_convolution("conv2d", 2, input, weight, stride, padding, dilation, groups, s);
}

Array conv3d(const Array& input, const Array& weight, const Shape& stride, const Shape& padding,
             const Shape& dilation, Index groups, Stream s) {
  return plain_convolution("conv3d", 3, input, weight, stride, padding, dilation, groups, s);
}

Array conv_transpose1d(const Array& input, const Array& weight, Index stride, Index padding,
                       Index dilation, Index output_padding, Index groups, Stream s) {
  return transposed_convolution("conv_transpose1d", 1, input, weight, {stride}, {padding},
                                {dilation}, {output_padding}, groups, s);
}

Array conv_transpose2d(const Array& input, const Array& weight, const Shape& stride,
                       const Shape& padding, const Shape& dilation, const Shape& output_padding,
                       Index groups, Stream s) {
  return transposed_convolution("conv_transpose2d", 2, input, weight, stride, padding, dilation,
                                output_padding, groups, s);
}

Array conv_transpose3d(const Array& input, const Array& weight, const Shape& stride,
                       const Shape& padding, const Shape& dilation, const Shape& output_padding,
                       Index groups, Stream s) {
  return transposed_convolution("conv_transpose3d", 3, input, weight, stride, padding, dilation,
                                output_padding, groups, s);
}

Array convolve(const Array& a, const Array& v, std::string_view mode, Stream s) {
  const char* op = "convolve";
  require(a.ndim() == 1 && v.ndim() == 1 && a.size() > 0 && v.size() > 0, op,
          "the arrays must be vectors that are not empty, got shapes {} and {}", a.shape(),
          v.shape());
  require(mode == "full" || mode == "same" || mode == "valid", op,
          "the mode must be 'full', 'same' or 'valid', got '{}'", mode);
  const StreamScope scope(s);
  const Array& signal = a.size() >= v.size() ? a : v;
  const Array& filter = a.size() >= v.size() ? v : a;
  const Index overhang = mode == "valid" ? 0 : filter.size() - 1;
  const Index after = mode == "same" ? overhang / 2 : overhang;
  const Index before = mode == "same" ? overhang - after : overhang;
  const ConvOptions options{.padding_before = {before}, .padding_after = {after}, .flip = true};
  return flatten(convolution(op, reshape(signal, {1, signal.size(), 1}),
                             reshape(filter, {1, filter.size(), 1}), options));
}

}  // namespace treadle
