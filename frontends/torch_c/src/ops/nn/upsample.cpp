#include "families/upsample.h"

#include <algorithm>
#include <cmath>

#include "mutation.h"
#include "ops/nn/images.h"
#include "treadle/nn/resampling.h"

namespace treadle::torch {
namespace {

using nn::Interpolation;

/// One for each spatial dimension. Unless it is positive, the sizes decide.
using Scales = std::vector<std::optional<double>>;

// The input's lengths and the output's.
std::pair<Shape, Shape> checked_lengths(const Shape& sizes, const Shape& output_size, int rank) {
  require(std::ssize(sizes) == rank + 2 && count_of(lengths_in(sizes, rank + 1)) > 0,
          "the input must have {} dimensions, and only its batch may be empty, got sizes {}",
          rank + 2, sizes);
  return {lengths_in(sizes, rank), per_dimension("the output size", output_size, rank, 1)};
}

double scale_or_ratio(std::optional<double> scale, Index before, Index after) {
  const double given = scale.value_or(0);
  return given > 0 ? given : static_cast<double>(after) / static_cast<double>(before);
}

Array resized(const Array& x, const Shape& lengths, const nn::ResizeOptions& options) {
  return channels_first(astype(nn::resize(channels_last(x), lengths, options), x.dtype()));
}

// PyTorch 1.7.1 ignores the scale where it has a shortcut, and puts a lone output at the edge.
Array resized(const Array& x, Interpolation mode, const Shape& output_size, bool align_corners,
              const Scales& scales) {
  const int rank = static_cast<int>(scales.size());
  const auto [before, after] = checked_lengths(x.shape(), output_size, rank);
  nn::ResizeOptions options{mode, align_corners};
  for (int i = 0; i < rank; ++i) {
    double scale = after[i] == 1 ? HUGE_VAL : scale_or_ratio(scales[i], before[i], after[i]);
    if (mode == Interpolation::nearest && after[i] == 2 * before[i]) scale = 2;
    if (mode == Interpolation::cubic ? before == after : before[i] == after[i]) scale = 1;
    options.scales.push_back(scale);
  }
  return resized(x, after, options);
}

// Whether PyTorch 2 takes the ratio of a dimension's lengths for its scale, whatever is given.
bool ignores_scale(const nn::ResizeOptions& options, const Shape& lengths, Index before,
                   Index after) {
  if (options.mode == Interpolation::linear || options.antialias) return after == before;
  if (options.mode == Interpolation::cubic || options.half_pixel) return false;
  const bool is_small_image = lengths.size() == 2 && lengths[0] + lengths[1] <= 128;
  return is_small_image && (after == before || after == 2 * before);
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

// What all the resizing ops of PyTorch 2 do. Of the scales, there may be too many.
Tensor ops::_resize(const Tensor& self, const Shape& output_size, const std::string& mode,
                    bool align_corners, bool antialias, const Scales& scales) {
  const int rank = std::clamp(self.dim() - 2, 1, 3);
  const std::pair<Shape, Shape> lengths = checked_lengths(self.sizes(), output_size, rank);
  const auto& [before, after] = lengths;
  const bool is_exact = mode == "nearest-exact";
  nn::ResizeOptions options{.mode = nn::interpolation_named(is_exact ? "nearest" : mode),
                            .align_corners = align_corners,
                            .antialias = antialias,
                            .half_pixel = is_exact};
  if (options.mode != Interpolation::nearest) require_floating(self);
  for (int i = 0; i < rank; ++i) {
    const bool is_ignored = ignores_scale(options, after, before[i], after[i]);
    options.scales.push_back(scale_or_ratio(is_ignored ? 0 : scales[i], before[i], after[i]));
  }
  return compute({self}, [&](const Array& x) { return resized(x, lengths.second, options); });
}

Tensor ops::interpolate_backward(std::string_view mode, const Tensor& grad_output,
                                 const Shape& output_size, const Shape& input_size,
                                 bool align_corners, const Scales& scales) {
  return adjoint(grad_output, input_size, [&](const Array& x) {
    return resized(x, nn::interpolation_named(mode), output_size, align_corners, scales);
  });
}

}  // namespace treadle::torch
