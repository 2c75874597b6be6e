// Pooling by maxima, and unpooling.

#include "families/pool.h"
#include "ops/pool.h"

namespace treadle::torch {
namespace {

Tensor maximum_values(const Tensor& input, const Pooling& pooling) {
  const nn::PoolWindow window = pooling.window_on(input);
  require_floating(input);
  return compute({input}, [&](const Array& x) {
    return from_images(nn::window_maximum_values(as_images(x, pooling.rank), window), input);
  });
}

Tensors maxima(const Tensor& input, int rank, FunctionRef<nn::Maxima(const Array&)> find) {
  require_images(input, rank);
  require_floating(input);
  return compute_all({input}, [&](const Array& x) {
    const nn::Maxima found = find(as_images(x, rank));
    return Arrays{from_images(found.values, input), from_images(found.positions, input)};
  });
}

Tensors window_maxima(const Tensor& input, const Pooling& pooling) {
  const nn::PoolWindow window = pooling.window_on(input);
  return maxima(input, pooling.rank, [&](const Array& x) { return nn::window_maxima(x, window); });
}

Tensors adaptive_maxima(const Tensor& input, int rank, const Shape& output_size) {
  const Shape lengths = per_dimension("the output size", output_size, rank, 0);
  return maxima(input, rank, [&](const Array& x) { return nn::adaptive_maxima(x, lengths); });
}

Tensors fractional_maxima(const Tensor& input, int rank, const Shape& kernel_size,
                          const Shape& output_size, const Tensor& samples) {
  const Shape size = per_dimension("the kernel size", kernel_size, rank, 1);
  const Shape lengths = per_dimension("the output size", output_size, rank, 1);
  return maxima(input, rank, [&](const Array& x) {
    require_tensor("the random samples", samples, {x.shape(0), x.shape(-1), rank}, x.dtype());
    const Array phases = channels_last(samples.array());
    // In two dimensions, the first sample is that of the width.
    return nn::fractional_maxima(x, size, lengths, rank == 2 ? flip(phases, 1) : phases);
  });
}

/// `indices` as images, each checked to be a position in an image of these lengths.
Array positions_in(const Tensor& indices, const Shape& sizes, const Shape& lengths) {
  require_tensor("the indices", indices, sizes, Dtype::int64);
  const Array positions = indices.array();
  require(all((positions >= 0) & (positions < count_of(lengths))).item<bool>(),
          "an index lies outside an image of sizes {}", lengths);
  return as_images(positions, static_cast<int>(lengths.size()));
}

/// `lengths` are those of the pooled images.
Tensor maxima_backward(const Tensor& gradient, const Tensor& input, const Tensor& indices,
                       const Shape& lengths) {
  const int rank = static_cast<int>(lengths.size());
  require_images(input, rank);
  const Shape sizes = with_lengths(input.sizes(), lengths);
  require_tensor("the gradient", gradient, sizes, input.dtype());
  const Array positions = positions_in(indices, sizes, lengths_in(input.sizes(), rank));
  return adjoint(gradient, input.sizes(), [&](const Array& x) {
    return from_images(nn::take_positions(as_images(x, rank), positions), input);
  });
}

Tensor window_maxima_backward(const Tensor& gradient, const Tensor& input, const Tensor& indices,
                              const Pooling& pooling) {
  return maxima_backward(gradient, input, indices,
                         lengths_in(pooling.result_sizes(input), pooling.rank));
}

Tensor adaptive_maxima_backward(const Tensor& gradient, const Tensor& input, const Tensor& indices,
                                int rank) {
  require_images(gradient, rank);
  return maxima_backward(gradient, input, indices, lengths_in(gradient.sizes(), rank));
}

Tensor unpool(const Tensor& input, const Tensor& indices, int rank, const Shape& output_size) {
  require_images(input, rank);
  require_floating(input);
  const Shape lengths = per_dimension("the output size", output_size, rank, 1);
  const Array positions = positions_in(indices, input.sizes(), lengths);
  // Overlapping windows name one position several times, and each gets the gradient.
  const auto rule = [](const Array& g, const Arrays& in, const Array& /*y*/) {
    return Arrays{nn::take_positions(g, in[1]), zeros_like(in[1])};
  };
  return compute({input}, [&](const Array& x) {
    const Array values = as_images(x, rank);
    const Array y = nn::unpool(values, positions, lengths);
    return from_images(with_gradient(y, Arrays{values, positions}, rule), input);
  });
}

Tensor unpool_backward(const Tensor& gradient, const Tensor& input, const Tensor& indices, int rank,
                       const Shape& output_size) {
  require_images(input, rank);
  const Shape lengths = per_dimension("the output size", output_size, rank, 1);
  require_tensor("the gradient", gradient, with_lengths(input.sizes(), lengths), input.dtype());
  const Array positions = positions_in(indices, input.sizes(), lengths);
  return compute({gradient}, [&](const Array& g) {
    return from_images(nn::take_positions(as_images(g, rank), positions), input);
  });
}

/// They have no effect, but PyTorch checks them.
void check_unpooling(const Shape& stride, const Shape& padding) {
  per_dimension("the stride", stride, 3, 1);
  per_dimension("the padding", padding, 3, 0);
}

}  // namespace

Tensor ops::max_pool1d(const Tensor& self, const Shape& kernel_size, const Shape& stride,
                       const Shape& padding, const Shape& dilation, bool ceil_mode) {
  return maximum_values(self, {1, kernel_size, stride, padding, ceil_mode, dilation});
}

Tensor ops::max_pool2d(const Tensor& self, const Shape& kernel_size, const Shape& stride,
                       const Shape& padding, const Shape& dilation, bool ceil_mode) {
  return maximum_values(self, {2, kernel_size, stride, padding, ceil_mode, dilation});
}

Tensor ops::max_pool3d(const Tensor& self, const Shape& kernel_size, const Shape& stride,
                       const Shape& padding, const Shape& dilation, bool ceil_mode) {
  return maximum_values(self, {3, kernel_size, stride, padding, ceil_mode, dilation});
}

Tensors ops::max_pool1d_with_indices(const Tensor& self, const Shape& kernel_size,
                                     const Shape& stride, const Shape& padding,
                                     const Shape& dilation, bool ceil_mode) {
  return window_maxima(self, {1, kernel_size, stride, padding, ceil_mode, dilation});
}

Tensors ops::max_pool2d_with_indices(const Tensor& self, const Shape& kernel_size,
                                     const Shape& stride, const Shape& padding,
                                     const Shape& dilation, bool ceil_mode) {
  return window_maxima(self, {2, kernel_size, stride, padding, ceil_mode, dilation});
}

Tensors ops::max_pool3d_with_indices(const Tensor& self, const Shape& kernel_size,
                                     const Shape& stride, const Shape& padding,
                                     const Shape& dilation, bool ceil_mode) {
  return window_maxima(self, {3, kernel_size, stride, padding, ceil_mode, dilation});
}

Tensor ops::max_pool2d_with_indices_backward(const Tensor& grad_output, const Tensor& self,
                                             const Shape& kernel_size, const Shape& stride,
                                             const Shape& padding, const Shape& dilation,
                                             bool ceil_mode, const Tensor& indices) {
  return window_maxima_backward(grad_output, self, indices,
                                {2, kernel_size, stride, padding, ceil_mode, dilation});
}

Tensor ops::max_pool3d_with_indices_backward(const Tensor& grad_output, const Tensor& self,
                                             const Shape& kernel_size, const Shape& stride,
                                             const Shape& padding, const Shape& dilation,
                                             bool ceil_mode, const Tensor& indices) {
  return window_maxima_backward(grad_output, self, indices,
                                {3, kernel_size, stride, padding, ceil_mode, dilation});
}

Tensors ops::adaptive_max_pool1d(const Tensor& self, const Shape& output_size) {
  return adaptive_maxima(self, 1, output_size);
}

Tensors ops::adaptive_max_pool2d(const Tensor& self, const Shape& output_size) {
  return adaptive_maxima(self, 2, output_size);
}

Tensors ops::adaptive_max_pool3d(const Tensor& self, const Shape& output_size) {
  return adaptive_maxima(self, 3, output_size);
}

Tensor ops::adaptive_max_pool2d_backward(const Tensor& grad_output, const Tensor& self,
                                         const Tensor& indices) {
  return adaptive_maxima_backward(grad_output, self, indices, 2);
}

Tensor ops::adaptive_max_pool3d_backward(const Tensor& grad_output, const Tensor& self,
                                         const Tensor& indices) {
  return adaptive_maxima_backward(grad_output, self, indices, 3);
}

Tensors ops::fractional_max_pool2d(const Tensor& self, const Shape& kernel_size,
                                   const Shape& output_size, const Tensor& random_samples) {
  return fractional_maxima(self, 2, kernel_size, output_size, random_samples);
}

Tensors ops::fractional_max_pool3d(const Tensor& self, const Shape& kernel_size,
                                   const Shape& output_size, const Tensor& random_samples) {
  return fractional_maxima(self, 3, kernel_size, output_size, random_samples);
}

Tensor ops::fractional_max_pool2d_backward(const Tensor& grad_output, const Tensor& self,
                                           const Shape& /*kernel_size*/, const Shape& output_size,
                                           const Tensor& indices) {
  return maxima_backward(grad_output, self, indices,
                         per_dimension("the output size", output_size, 2, 1));
}

Tensor ops::fractional_max_pool3d_backward(const Tensor& grad_output, const Tensor& self,
                                           const Shape& /*kernel_size*/, const Shape& output_size,
                                           const Tensor& indices) {
  return maxima_backward(grad_output, self, indices,
                         per_dimension("the output size", output_size, 3, 1));
}

Tensor ops::max_unpool2d(const Tensor& self, const Tensor& indices, const Shape& output_size) {
  return unpool(self, indices, 2, output_size);
}

Tensor ops::max_unpool3d(const Tensor& self, const Tensor& indices, const Shape& output_size,
                         const Shape& stride, const Shape& padding) {
  check_unpooling(stride, padding);
  return unpool(self, indices, 3, output_size);
}

Tensor ops::max_unpool2d_backward(const Tensor& grad_output, const Tensor& self,
                                  const Tensor& indices, const Shape& output_size) {
  return unpool_backward(grad_output, self, indices, 2, output_size);
}

Tensor ops::max_unpool3d_backward(const Tensor& grad_output, const Tensor& self,
                                  const Tensor& indices, const Shape& output_size,
                                  const Shape& stride, const Shape& padding) {
  check_unpooling(stride, padding);
  return unpool_backward(grad_output, self, indices, 3, output_size);
}

}  // namespace treadle::torch
