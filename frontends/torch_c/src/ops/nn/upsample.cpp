#include "families/upsample.h"

#include <cmath>

#include "mutation.h"
#include "ops/nn/images.h"
#include "treadle/nn/resampling.h"

namespace treadle::torch {
namespace {

using nn::Interpolation;

/// One for each spatial dimension. Unless it is positive, the sizes decide.
using Scales = std::vector<std::optional<double>>;

Array resized(const Array& x, Interpolation mode, const Shape& output_size, bool align_corners,
              const Scales& scales) {
  const int rank = static_cast<int>(scales.size());
  require(x.ndim() == rank + 2 && count_of(lengths_in(x.shape(), rank + 1)) > 0,
          "the input must have {} dimensions, and only its batch may be empty, got sizes {}",
          rank + 2, x.shape());
  const Shape before = lengths_in(x.shape(), rank);
  const Shape after = per_dimension("the output size", output_size, rank, 1);
  // PyTorch 1.7.1 ignores the scale where it has a shortcut, and puts a lone output at the edge.
  const auto scale_of = [&](int i) -> double {
    if (mode == Interpolation::cubic ? before == after : before[i] == after[i]) return 1;
    if (mode == Interpolation::nearest && after[i] == 2 * before[i]) return 2;
    if (after[i] == 1) return HUGE_VAL;
    const double given = scales[i].value_or(0);
    return given > 0 ? given : static_cast<double>(after[i]) / static_cast<double>(before[i]);
  };
  nn::ResizeOptions options{mode, align_corners};
  for (int i = 0; i < rank; ++i) options.scales.push_back(scale_of(i));
  return channels_first(astype(nn::resize(channels_last(x), after, options), x.dtype()));
}

}  // namespace

Tensor ops::pixel_shuffle(const Tensor& self, Index upscale_factor) {
  const Index factor = upscale_factor;
  require(self.dim() == 4, "the input must have 4 dimensions, got sizes {}", self.sizes());
  require(factor > 0 && factor <= INT32_MAX && self.size(1) % (factor * factor) == 0,
          "the factor must be positive, and its square must divide the {} channels, got {}",
          self.size(1), factor);
  if (factor == 1) return make_view(self, [](Geometry& /*whole*/) {});
  return compute({self}, [&](const Array& x) {
    const Array blocks =
        unflatten(channels_last(x), 3, {x.shape(1) / (factor * factor), factor, factor});
    return channels_first(flatten(flatten(transpose(blocks, {0, 1, 4, 2, 5, 3}), 3, 4), 1, 2));
  });
}

Tensor ops::upsample_nearest(const Tensor& self, const Shape& output_size, const Scales& scales) {
  return interpolate("nearest", self, output_size, false, scales);
}

Tensor ops::upsample_nearest_backward(const Tensor& grad_output, const Shape& output_size,
                                      const Shape& input_size, const Scales& scales) {
  return interpolate_backward("nearest", grad_output, output_size, input_size, false, scales);
}

Tensor ops::interpolate(std::string_view mode, const Tensor& self, const Shape& output_size,
                        bool align_corners, const Scales& scales) {
  if (mode != "nearest") require_floating(self);
  return compute({self}, [&](const Array& x) {
    return resized(x, nn::interpolation_named(mode), output_size, align_corners, scales);
  });
}

Tensor ops::interpolate_backward(std::string_view mode, const Tensor& grad_output,
                                 const Shape& output_size, const Shape& input_size,
                                 bool align_corners, const Scales& scales) {
  return adjoint(grad_output, input_size, [&](const Array& x) {
    return resized(x, nn::interpolation_named(mode), output_size, align_corners, scales);
  });
}

}  // namespace treadle::torch
