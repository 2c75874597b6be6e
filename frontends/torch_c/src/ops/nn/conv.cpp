#include "families/conv.h"

#include "ops/nn/images.h"

namespace treadle::torch {
namespace {

struct Convolution {
  Shape stride;
  Shape padding;
  Shape dilation = {1};
  Index groups = 1;
  /// Only a transposed convolution has it.
  std::optional<Shape> output_padding = std::nullopt;
};

Convolution checked(const Convolution& given, int rank) {
  Convolution form{per_dimension("the stride", given.stride, rank, 1),
                   per_dimension("the padding", given.padding, rank, 0),
                   per_dimension("the dilation", given.dilation, rank, 1), given.groups};
  require(form.groups > 0, "groups must be positive, got {}", form.groups);
  if (!given.output_padding) return form;
  const Shape extra = per_dimension("the output padding", *given.output_padding, rank, 0);
  for (int i = 0; i < rank; ++i) {
    require(extra[i] < std::max(form.stride[i], form.dilation[i]),
            "the output padding must be smaller than the stride or the dilation, got {}, {} and {}",
            extra, form.stride, form.dilation);
  }
  form.output_padding = extra;
  return form;
}

void check_tensors(const Tensor& input, const Tensor& weight, const Tensor& bias,
                   const Convolution& form) {
  const int rank = static_cast<int>(form.stride.size());
  require(weight.dim() == rank + 2, "the weight must have {} dimensions, got sizes {}", rank + 2,
          weight.sizes());
  require(input.dtype() == weight.dtype(), "the input is {}, but the weight is {}", input.dtype(),
          weight.dtype());
  if (input.dtype() != Dtype::int64) require_floating(input);
  const Index channels = input.size(-rank - 1);
  const bool fits = form.output_padding
                        ? channels == weight.size(0)
                        : channels % form.groups == 0 && channels / form.groups == weight.size(1);
  require(fits && weight.size(0) % form.groups == 0 && weight.numel() > 0,
          "a weight of sizes {} in {} group(s) does not fit the channels of an input of sizes {}",
          weight.sizes(), form.groups, input.sizes());
  const Index outputs = form.output_padding ? weight.size(1) * form.groups : weight.size(0);
  if (bias.is_defined()) require_tensor("the bias", bias, {outputs}, weight.dtype());
}

Array convolve_floats(const Array& x, const Array& weight, const Convolution& form) {
  if (!form.output_padding) {
    return conv_general(x, weight,
                        {form.stride, form.padding, form.padding, form.dilation, {1}, form.groups});
  }
  // A transposed convolution's weight has the inputs first, and the outputs of a group last.
  const Array w = flatten(swapaxes(unflatten(weight, 0, {form.groups, -1}), 1, -1), 0, 1);
  const Shape& extra = *form.output_padding;
  if (x.ndim() == 3) {
    return conv_transpose1d(x, w, form.stride[0], form.padding[0], form.dilation[0], extra[0],
                            form.groups);
  }
  const auto transposed = x.ndim() == 4 ? treadle::conv_transpose2d : treadle::conv_transpose3d;
  return transposed(x, w, form.stride, form.padding, form.dilation, extra, form.groups, {});
}

Array convolve_integers(const Array& x, const Array& weight, const Convolution& form) {
  const Array wide_x = astype(x, Dtype::float64);
  const Array wide_weight = astype(weight, Dtype::float64);
  const Array bounds = convolve_floats(abs(wide_x), abs(wide_weight), form);
  require(all(bounds < 0x1p53).item<bool>(), "the sums of an int64 convolution must be below 2^53");
  return astype(convolve_floats(wide_x, wide_weight, form), Dtype::int64);
}

/// The input's batch may be absent.
Tensor convolve_images(int rank, const Tensor& input, const Tensor& weight, const Tensor& bias,
                       const Convolution& given) {
  const Convolution form = checked(given, rank);
  require_images(input, rank);
  check_tensors(input, weight, bias, form);
  keep_channels_last(weight);
  const auto convolve_as = input.dtype() == Dtype::int64 ? convolve_integers : convolve_floats;
  return compute({input, weight, bias}, [&](const Operands& in) {
    const Array y = convolve_as(as_images(in[0], rank), channels_last(in[1]), form);
    return from_images(in.optional(2) ? y + in[2] : y, input);
  });
}

const Tensor& of_size(const Tensor& weight, const Shape& kernel_size, int rank) {
  require(weight.dim() == rank + 2 && lengths_in(weight.sizes(), rank) ==
                                          per_dimension("the kernel size", kernel_size, rank, 1),
          "a weight of sizes {} does not have the kernel size {}", weight.sizes(), kernel_size);
  return weight;
}

void check_time_first(const Tensor& input, const Tensor& weight, const Tensor& bias) {
  require(input.dim() == 3 && weight.dim() == 3 && input.size(2) == weight.size(1),
          "the input must be (time, batch, channels) and the weight (width, channels, outputs), "
          "got sizes {} and {}",
          input.sizes(), weight.sizes());
  require_tensor("the weight", weight, weight.sizes(), input.dtype());
  require_tensor("the bias", bias, {weight.size(2)}, input.dtype());
}

Array convolve_time_first(const Array& x, const Array& weight, Index padding) {
  return swapaxes(conv1d(swapaxes(x, 0, 1), moveaxis(weight, 2, 0), 1, padding), 0, 1);
}

}  // namespace

Tensor ops::convolve_nd(Index rank, const Tensor& input, const Tensor& weight, const Tensor& bias,
                        const Shape& stride, const Shape& padding, const Shape& dilation,
                        Index groups, const std::optional<Shape>& output_padding) {
  require(input.dim() == rank + 2,
          "the input must have {} dimensions for a weight of sizes {}, got sizes {}", rank + 2,
          weight.sizes(), input.sizes());
  return convolve_images(input.dim() - 2, input, weight, bias,
                         {stride, padding, dilation, groups, output_padding});
}

Tensor ops::convolution(const Tensor& input, const Tensor& weight, const Tensor& bias,
                        const Shape& stride, const Shape& padding, const Shape& dilation,
                        bool transposed, const Shape& output_padding, Index groups) {
  require(weight.dim() >= 3 && weight.dim() <= 5,
          "the weight must have 3 to 5 dimensions, got sizes {}", weight.sizes());
  return convolve_nd(weight.dim() - 2, input, weight, bias, stride, padding, dilation, groups,
                     transposed ? std::optional(output_padding) : std::nullopt);
}

Tensor ops::slow_conv3d(const Tensor& self, const Tensor& weight, const Shape& kernel_size,
                        const Tensor& bias, const Shape& stride, const Shape& padding) {
  const Index each = std::max<Index>(of_size(weight, kernel_size, 3).size(1), 1);
  const Index groups = std::max<Index>(self.size(1) / each, 1);
  return convolve_nd(3, self, weight, bias, stride, padding, {1}, groups, {});
}

Tensor ops::slow_convolve_nd(Index rank, const Tensor& self, const Tensor& weight,
                             const Shape& kernel_size, const Tensor& bias, const Shape& stride,
                             const Shape& padding, const Shape& dilation,
                             const std::optional<Shape>& output_padding) {
  const auto axes = static_cast<int>(rank);
  return convolve_images(axes, self, of_size(weight, kernel_size, axes), bias,
                         {stride, padding, dilation, 1, output_padding});
}

Tensor ops::conv_tbc(const Tensor& self, const Tensor& weight, const Tensor& bias, Index pad) {
  check_time_first(self, weight, bias);
  return compute({self, weight, bias}, [&](const Array& x, const Array& w, const Array& b) {
    return convolve_time_first(x, w, pad) + b;
  });
}

Tensors ops::conv_tbc_backward(const Tensor& self, const Tensor& input, const Tensor& weight,
                               const Tensor& bias, Index pad) {
  check_time_first(input, weight, bias);
  return compute_all({self, input, weight}, [&](const Array& g, const Array& x, const Array& w) {
    require_tensor("the gradient", self, convolve_time_first(x, w, pad).shape(), x.dtype());
    return Arrays{pull_back([&](const Array& a) { return convolve_time_first(a, w, pad); }, x, g),
                  pull_back([&](const Array& a) { return convolve_time_first(x, a, pad); }, w, g),
                  sum(g, {0, 1})};
  });
}

}  // namespace treadle::torch
