#include "families/conv.h"

#include "ops/images.h"

namespace treadle::torch {
namespace {

Tensor convolve_over(int rank, const Tensor& input, const Tensor& weight, const Tensor& bias,
                     const ConvOptions& options) {
  require(input.dim() == rank + 2 && weight.dim() == rank + 2,
          "the input and the weight must have {} dimensions, got sizes {} and {}", rank + 2,
          input.sizes(), weight.sizes());
  require(options.groups > 0 && input.size(1) % options.groups == 0 &&
              input.size(1) / options.groups == weight.size(1),
          "a weight of sizes {} in {} group(s) does not fit the channels of an input of sizes {}",
          weight.sizes(), options.groups, input.sizes());
  require(input.dtype() == weight.dtype(), "the input is {}, but the weight is {}", input.dtype(),
          weight.dtype());
  for (const Index padding : options.padding_before)
    require(padding >= 0, "the padding must not be negative, got {}", options.padding_before);
  if (bias.is_defined()) {
    require(bias.sizes() == Shape{weight.size(0)} && bias.dtype() == weight.dtype(),
            "the bias must be {} with sizes [{}], got {} with sizes {}", weight.dtype(),
            weight.size(0), bias.dtype(), bias.sizes());
  }
  keep_channels_last(weight);
  return compute({input, weight, bias}, [&](const Operands& in) {
    const Array y = conv_general(channels_last(in[0]), channels_last(in[1]), options);
    return channels_first(in.optional(2) ? y + in[2] : y);
  });
}

}  // namespace

Tensor ops::conv1d(const Tensor& input, const Tensor& weight, const Tensor& bias,
                   const Shape& stride, const Shape& padding, const Shape& dilation, Index groups) {
  return convolve_over(1, input, weight, bias, {stride, padding, padding, dilation, {1}, groups});
}

Tensor ops::conv2d(const Tensor& input, const Tensor& weight, const Tensor& bias,
                   const Shape& stride, const Shape& padding, const Shape& dilation, Index groups) {
  return convolve_over(2, input, weight, bias, {stride, padding, padding, dilation, {1}, groups});
}

Tensor ops::conv3d(const Tensor& input, const Tensor& weight, const Tensor& bias,
                   const Shape& stride, const Shape& padding, const Shape& dilation, Index groups) {
  return convolve_over(3, input, weight, bias, {stride, padding, padding, dilation, {1}, groups});
}

}  // namespace treadle::torch
