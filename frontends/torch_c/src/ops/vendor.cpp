// PyTorch's calls into MKL and NNPACK, which are plain matmuls and convolutions.

#include "families/vendor.h"

#include "families/conv.h"
#include "ops/nn/images.h"

namespace treadle::torch {
namespace {

Array convolved(const Array& x, const Array& weight, const Shape& padding) {
  return channels_first(conv2d(channels_last(x), channels_last(weight), {1}, padding));
}

void check_gradient(const Tensor& gradient, const Tensor& input, const Tensor& weight,
                    const Shape& padding) {
  require_floating(input);
  const Tensor result = ops::convolve_nd(2, input, weight, Tensor(), {1}, padding, {1}, 1, {});
  require_tensor("the gradient", gradient, result.sizes(), result.dtype());
}

}  // namespace

Tensor ops::_nnpack_spatial_convolution_backward_input(const Tensor& input,
                                                       const Tensor& grad_output,
                                                       const Tensor& weight, const Shape& padding) {
  check_gradient(grad_output, input, weight, padding);
  return compute({grad_output, input, weight}, [&](const Array& g, const Array& x, const Array& w) {
    return pull_back([&](const Array& a) { return convolved(a, w, padding); }, x, g);
  });
}

Tensor ops::_nnpack_spatial_convolution_backward_weight(const Tensor& input,
                                                        const Shape& weightsize,
                                                        const Tensor& grad_output,
                                                        const Shape& padding) {
  const Array weight = zeros(weightsize, input.dtype());
  check_gradient(grad_output, input, Tensor(weight), padding);
  return compute({grad_output, input}, [&](const Array& g, const Array& x) {
    return pull_back([&](const Array& w) { return convolved(x, w, padding); }, weight, g);
  });
}

}  // namespace treadle::torch
