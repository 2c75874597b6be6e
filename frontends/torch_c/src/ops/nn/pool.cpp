// Pooling and unpooling.

#include "families/pool.h"

#include "ops/nn/images.h"
#include "treadle/extension/nn.h"
#include "treadle/nn/pooling.h"

namespace treadle::torch {
namespace {

/// The arguments of an op with fixed windows, checked against its input. An empty stride stands for
/// the size. The windows that `ceil_mode` adds get padding at the far end.
struct Pooling {
  Pooling(int rank, const Tensor& input, const Shape& size, const Shape& stride,
          const Shape& padding, bool ceil_mode, const Shape& dilation = {1})
      : window(per_dimension("the kernel size", size, rank, 1)),
        options{.stride = per_dimension("the stride", stride.empty() ? size : stride, rank, 1),
                .padding = per_dimension("the padding", padding, rank, 0),
                .dilation = per_dimension("the dilation", dilation, rank, 1),
                .first_wins = true} {
    require_images(input, rank);
    for (int i = 0; i < rank; ++i) {
      const Index before = options.padding[i];
      require(before <= window[i] / 2,
              "the padding must be at most half of the kernel size, got {} and {}", options.padding,
              window);
      const Index length = input.size(i - rank);
      const Index span = (window[i] - 1) * options.dilation[i] + 1;
      const Index step = options.stride[i];
      const Index room = length + 2 * before - span + (ceil_mode ? step - 1 : 0);
      require(room >= 0, "a kernel of size {} and dilation {} does not fit in an input of sizes {}",
              window, options.dilation, input.sizes());
      Index last = room / step * step - before;
      // PyTorch 1.7.1 drops a window that starts past the input only if there is padding.
      if (before > 0 && last >= length) last -= step;
      options.padding_after.push_back(std::max(before, last + span - length));
      lengths.push_back((last + before) / step + 1);
    }
  }

  Shape window;
  PoolOptions options;
  /// Of the result.
  Shape lengths;
};

Array float_averages(Array images, const Pooling& pooling, bool counts_padding,
                     std::optional<Index> divisor) {
  PoolOptions options = pooling.options;
  options.counts_padding = counts_padding || divisor;
  if (counts_padding && !divisor && options.padding_after != options.padding) {
    // The padding that was asked for counts, and that of `ceil_mode` does not.
    std::vector<std::pair<Index, Index>> widths(images.ndim());
    for (std::size_t i = 0; i < pooling.window.size(); ++i) {
      const Index width = std::exchange(options.padding[i], 0);
      widths[i + 1] = {width, width};
      options.padding_after[i] -= width;
    }
    images = pad(images, widths);
    options.counts_padding = false;
  }
  const Array means = avg_pool(images, pooling.window, options);
  const auto area = static_cast<double>(count_of(pooling.window));
  return divisor ? means * (area / static_cast<double>(*divisor)) : means;
}

Array averages(const Array& x, const Tensor& input, const Pooling& pooling, bool counts_padding,
               std::optional<Index> divisor) {
  require(divisor != 0, "the divisor must not be zero");
  const Array images = as_images(x, static_cast<int>(pooling.window.size()));
  if (x.dtype() != Dtype::int64) {
    require_floating(input);
    return from_images(float_averages(images, pooling, counts_padding, divisor), input);
  }
  const Array reals = astype(images, Dtype::float64);
  require(all(abs(reals) * count_of(pooling.window) < 0x1p48).item<bool>(),
          "the sums of an int64 average must be below 2^48");
  // A whole quotient may come out a little short, and any other is far from one.
  const Array quotients = float_averages(reals, pooling, counts_padding, divisor) * (1 + 0x1p-50);
  return from_images(astype(quotients, Dtype::int64), input);
}

Array adaptive_averages(const Array& x, const Tensor& input, int rank, const Shape& output_size) {
  require_images(input, rank);
  require_floating(input);
  const Shape lengths = per_dimension("the output size", output_size, rank, 0);
  return from_images(nn::adaptive_avg_pool(as_images(x, rank), lengths), input);
}

Tensors maxima(const Tensor& input, int rank, FunctionRef<nn::Maxima(const Array&)> find) {
  require_images(input, rank);
  require_floating(input);
  return compute_all({input}, [&](const Array& x) {
    const nn::Maxima found = find(as_images(x, rank));
    return Arrays{from_images(found.values, input), from_images(found.positions, input)};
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

/// They have no effect, but PyTorch checks them.
void check_unpooling(const Shape& stride, const Shape& padding) {
  per_dimension("the stride", stride, 3, 1);
  per_dimension("the padding", padding, 3, 0);
}

}  // namespace

Tensor ops::avg_pool_nd(int rank, const Tensor& self, const Shape& kernel_size, const Shape& stride,
                        const Shape& padding, bool ceil_mode, bool count_include_pad,
                        std::optional<Index> divisor_override) {
  const Pooling pooling(rank, self, kernel_size, stride, padding, ceil_mode);
  return compute({self}, [&](const Array& x) {
    return averages(x, self, pooling, count_include_pad, divisor_override);
  });
}

Tensor ops::avg_pool_nd_backward(int rank, const Tensor& grad_output, const Tensor& self,
                                 const Shape& kernel_size, const Shape& stride,
                                 const Shape& padding, bool ceil_mode, bool count_include_pad,
                                 std::optional<Index> divisor_override) {
  const Pooling pooling(rank, self, kernel_size, stride, padding, ceil_mode);
  require_tensor("the gradient", grad_output, with_lengths(self.sizes(), pooling.lengths),
                 self.dtype());
  return adjoint(grad_output, self.sizes(), [&](const Array& x) {
    return averages(x, self, pooling, count_include_pad, divisor_override);
  });
}

Tensor ops::adaptive_avg_pool_nd(int rank, const Tensor& self, const Shape& output_size) {
  return compute({self},
                 [&](const Array& x) { return adaptive_averages(x, self, rank, output_size); });
}

Tensor ops::adaptive_avg_pool_nd_backward(int rank, const Tensor& grad_output, const Tensor& self) {
  require_images(grad_output, rank);
  const Shape lengths = lengths_in(grad_output.sizes(), rank);
  return adjoint(grad_output, self.sizes(),
                 [&](const Array& x) { return adaptive_averages(x, self, rank, lengths); });
}

Tensor ops::max_pool_nd(int rank, const Tensor& self, const Shape& kernel_size, const Shape& stride,
                        const Shape& padding, const Shape& dilation, bool ceil_mode) {
  const Pooling pooling(rank, self, kernel_size, stride, padding, ceil_mode, dilation);
  require_floating(self);
  return compute({self}, [&](const Array& x) {
    return from_images(max_pool(as_images(x, rank), pooling.window, pooling.options), self);
  });
}

Tensors ops::max_pool_nd_with_indices(int rank, const Tensor& self, const Shape& kernel_size,
                                      const Shape& stride, const Shape& padding,
                                      const Shape& dilation, bool ceil_mode) {
  const Pooling pooling(rank, self, kernel_size, stride, padding, ceil_mode, dilation);
  return maxima(self, rank, [&](const Array& x) {
    return nn::Maxima{max_pool(x, pooling.window, pooling.options),
                      nn::argmax_pool(x, pooling.window, pooling.options)};
  });
}

Tensor ops::max_pool_nd_with_indices_backward(int rank, const Tensor& grad_output,
                                              const Tensor& self, const Shape& kernel_size,
                                              const Shape& stride, const Shape& padding,
                                              const Shape& dilation, bool ceil_mode,
                                              const Tensor& indices) {
  const Pooling pooling(rank, self, kernel_size, stride, padding, ceil_mode, dilation);
  return maxima_backward(grad_output, self, indices, pooling.lengths);
}

Tensors ops::adaptive_max_pool_nd(int rank, const Tensor& self, const Shape& output_size) {
  const Shape lengths = per_dimension("the output size", output_size, rank, 0);
  return maxima(self, rank, [&](const Array& x) { return nn::adaptive_max_pool(x, lengths); });
}

Tensor ops::adaptive_max_pool_nd_backward(int rank, const Tensor& grad_output, const Tensor& self,
                                          const Tensor& indices) {
  require_images(grad_output, rank);
  return maxima_backward(grad_output, self, indices, lengths_in(grad_output.sizes(), rank));
}

Tensors ops::fractional_max_pool_nd(int rank, const Tensor& self, const Shape& kernel_size,
                                    const Shape& output_size, const Tensor& random_samples) {
  const Shape size = per_dimension("the kernel size", kernel_size, rank, 1);
  const Shape lengths = per_dimension("the output size", output_size, rank, 1);
  return maxima(self, rank, [&](const Array& x) {
    require_tensor("the random samples", random_samples, {x.shape(0), x.shape(-1), rank},
                   x.dtype());
    const Array phases = channels_last(random_samples.array());
    // In two dimensions, the first sample is that of the width.
    return nn::fractional_max_pool(x, size, lengths, rank == 2 ? flip(phases, 1) : phases);
  });
}

Tensor ops::fractional_max_pool_nd_backward(int rank, const Tensor& grad_output, const Tensor& self,
                                            const Shape& /*kernel_size*/, const Shape& output_size,
                                            const Tensor& indices) {
  return maxima_backward(grad_output, self, indices,
                         per_dimension("the output size", output_size, rank, 1));
}

Tensor ops::max_unpool_nd(int rank, const Tensor& self, const Tensor& indices,
                          const Shape& output_size) {
  require_images(self, rank);
  require_floating(self);
  const Shape lengths = per_dimension("the output size", output_size, rank, 1);
  const Array positions = positions_in(indices, self.sizes(), lengths);
  // Overlapping windows name one position several times, and each gets the gradient.
  const auto rule = [](const Array& g, const Arrays& in, const Array& /*y*/) {
    return Arrays{nn::take_positions(g, in[1]), zeros_like(in[1])};
  };
  return compute({self}, [&](const Array& x) {
    const Array values = as_images(x, rank);
    const Array y = nn::max_unpool(values, positions, lengths);
    return from_images(with_gradient(y, Arrays{values, positions}, rule), self);
  });
}

Tensor ops::max_unpool_nd_backward(int rank, const Tensor& grad_output, const Tensor& self,
                                   const Tensor& indices, const Shape& output_size) {
  require_images(self, rank);
  const Shape lengths = per_dimension("the output size", output_size, rank, 1);
  require_tensor("the gradient", grad_output, with_lengths(self.sizes(), lengths), self.dtype());
  const Array positions = positions_in(indices, self.sizes(), lengths);
  return compute({grad_output}, [&](const Array& g) {
    return from_images(nn::take_positions(as_images(g, rank), positions), self);
  });
}

Tensor ops::max_unpool3d(const Tensor& self, const Tensor& indices, const Shape& output_size,
                         const Shape& stride, const Shape& padding) {
  check_unpooling(stride, padding);
  return max_unpool_nd(3, self, indices, output_size);
}

Tensor ops::max_unpool3d_backward(const Tensor& grad_output, const Tensor& self,
                                  const Tensor& indices, const Shape& output_size,
                                  const Shape& stride, const Shape& padding) {
  check_unpooling(stride, padding);
  return max_unpool_nd_backward(3, grad_output, self, indices, output_size);
}

}  // namespace treadle::torch
