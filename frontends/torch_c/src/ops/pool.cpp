// The windows of pooling, and their averages.

#include "ops/pool.h"

#include "families/pool.h"

namespace treadle::torch {
namespace {

Index span_of(const nn::PoolWindow& window, int i) {
  return (window.size[i] - 1) * window.dilation[i] + 1;
}

struct Averaging {
  Pooling pooling;
  bool counts_padding;
  std::optional<Index> divisor = std::nullopt;

  Array of(const Array& x, const Tensor& input) const {
    require(divisor != 0, "the divisor must not be zero");
    const nn::PoolWindow window = pooling.window_on(input);
    const Array images = as_images(x, pooling.rank);
    if (x.dtype() != Dtype::int64) {
      require_floating(input);
      return from_images(of_floats(images, window), input);
    }
    require(all(abs(astype(x, Dtype::float64)) < 0x1p48 / area(window)).item<bool>(),
            "the sums of an int64 average must be below 2^48");
    // A whole quotient may come out a little short, and any other is far from one.
    const Array quotients = of_floats(astype(images, Dtype::float64), window) * (1 + 0x1p-50);
    return from_images(astype(quotients, Dtype::int64), input);
  }

  static double area(const nn::PoolWindow& window) {
    return static_cast<double>(count_of(window.size));
  }

  Array of_floats(Array images, nn::PoolWindow window) const {
    window.counts_padding = counts_padding || divisor;
    if (counts_padding && !divisor && !(window.padding_after == window.padding_before)) {
      // The padding that was asked for counts, and that of `ceil_mode` does not.
      std::vector<std::pair<Index, Index>> widths(images.ndim());
      for (int i = 0; i < pooling.rank; ++i) {
        const Index width = std::exchange(window.padding_before[i], 0);
        widths[i + 1] = {width, width};
        window.padding_after[i] -= width;
      }
      images = pad(images, widths);
      window.counts_padding = false;
    }
    const Array means = nn::pool_general(images, nn::PoolKind::average, window);
    return divisor ? means * (area(window) / static_cast<double>(*divisor)) : means;
  }

  Tensor forward(const Tensor& input) const {
    return compute({input}, [&](const Array& x) { return of(x, input); });
  }
  Tensor backward(const Tensor& gradient, const Tensor& input) const {
    require_tensor("the gradient", gradient, pooling.result_sizes(input), input.dtype());
    return adjoint(gradient, input.sizes(), [&](const Array& x) { return of(x, input); });
  }
};

Array adaptive_average(const Array& x, const Tensor& input, int rank, const Shape& output_size) {
  require_images(input, rank);
  require_floating(input);
  const Shape lengths = per_dimension("the output size", output_size, rank, 0);
  return from_images(nn::adaptive_average(as_images(x, rank), lengths), input);
}

Tensor average_adaptively(const Tensor& input, int rank, const Shape& output_size) {
  return compute({input},
                 [&](const Array& x) { return adaptive_average(x, input, rank, output_size); });
}

Tensor adaptive_average_backward(const Tensor& gradient, const Tensor& input, int rank) {
  require_images(gradient, rank);
  const Shape lengths = lengths_in(gradient.sizes(), rank);
  return adjoint(gradient, input.sizes(),
                 [&](const Array& x) { return adaptive_average(x, input, rank, lengths); });
}

}  // namespace

nn::PoolWindow Pooling::window_on(const Tensor& input) const {
  require_images(input, rank);
  const Shape before = per_dimension("the padding", padding, rank, 0);
  nn::PoolWindow window{per_dimension("the kernel size", size, rank, 1),
                        per_dimension("the stride", stride.empty() ? size : stride, rank, 1),
                        per_dimension("the dilation", dilation, rank, 1), before, before};
  for (int i = 0; i < rank; ++i) {
    require(before[i] <= window.size[i] / 2,
            "the padding must be at most half of the kernel size, got {} and {}", before,
            window.size);
    const Index length = input.size(i - rank);
    const Index step = window.stride[i];
    const Index room = length + 2 * before[i] - span_of(window, i) + (ceil_mode ? step - 1 : 0);
    require(room >= 0, "a kernel of size {} and dilation {} does not fit in an input of sizes {}",
            window.size, window.dilation, input.sizes());
    Index last = room / step * step - before[i];
    // PyTorch 1.7.1 drops a window that starts past the input only if there is padding.
    if (before[i] > 0 && last >= length) last -= step;
    window.padding_after[i] = std::max(before[i], last + span_of(window, i) - length);
  }
  return window;
}

Shape Pooling::result_sizes(const Tensor& input) const {
  const nn::PoolWindow window = window_on(input);
  Shape lengths = lengths_in(input.sizes(), rank);
  for (int i = 0; i < rank; ++i) {
    const Index padded = window.padding_before[i] + lengths[i] + window.padding_after[i];
    lengths[i] = (padded - span_of(window, i)) / window.stride[i] + 1;
  }
  return with_lengths(input.sizes(), lengths);
}

Tensor ops::avg_pool1d(const Tensor& self, const Shape& kernel_size, const Shape& stride,
                       const Shape& padding, bool ceil_mode, bool count_include_pad) {
  return Averaging{{1, kernel_size, stride, padding, ceil_mode}, count_include_pad}.forward(self);
}

Tensor ops::avg_pool2d(const Tensor& self, const Shape& kernel_size, const Shape& stride,
                       const Shape& padding, bool ceil_mode, bool count_include_pad,
                       std::optional<Index> divisor_override) {
  const Pooling pooling{2, kernel_size, stride, padding, ceil_mode};
  return Averaging{pooling, count_include_pad, divisor_override}.forward(self);
}

Tensor ops::avg_pool3d(const Tensor& self, const Shape& kernel_size, const Shape& stride,
                       const Shape& padding, bool ceil_mode, bool count_include_pad,
                       std::optional<Index> divisor_override) {
  const Pooling pooling{3, kernel_size, stride, padding, ceil_mode};
  return Averaging{pooling, count_include_pad, divisor_override}.forward(self);
}

Tensor ops::avg_pool2d_backward(const Tensor& grad_output, const Tensor& self,
                                const Shape& kernel_size, const Shape& stride, const Shape& padding,
                                bool ceil_mode, bool count_include_pad,
                                std::optional<Index> divisor_override) {
  const Pooling pooling{2, kernel_size, stride, padding, ceil_mode};
  return Averaging{pooling, count_include_pad, divisor_override}.backward(grad_output, self);
}

Tensor ops::avg_pool3d_backward(const Tensor& grad_output, const Tensor& self,
                                const Shape& kernel_size, const Shape& stride, const Shape& padding,
                                bool ceil_mode, bool count_include_pad,
                                std::optional<Index> divisor_override) {
  const Pooling pooling{3, kernel_size, stride, padding, ceil_mode};
  return Averaging{pooling, count_include_pad, divisor_override}.backward(grad_output, self);
}

Tensor ops::adaptive_avg_pool1d(const Tensor& self, const Shape& output_size) {
  return average_adaptively(self, 1, output_size);
}

Tensor ops::adaptive_avg_pool2d(const Tensor& self, const Shape& output_size) {
  return average_adaptively(self, 2, output_size);
}

Tensor ops::adaptive_avg_pool3d(const Tensor& self, const Shape& output_size) {
  return average_adaptively(self, 3, output_size);
}

Tensor ops::_adaptive_avg_pool2d_backward(const Tensor& grad_output, const Tensor& self) {
  return adaptive_average_backward(grad_output, self, 2);
}

Tensor ops::adaptive_avg_pool3d_backward(const Tensor& grad_output, const Tensor& self) {
  return adaptive_average_backward(grad_output, self, 3);
}

}  // namespace treadle::torch
