#include "families/upsample.h"

#include "mutation.h"
#include "ops/images.h"
#include "treadle/nn/sampling.h"

namespace treadle::torch {
namespace {

using nn::Interpolation;

struct Resizing {
  Interpolation mode;
  Shape output_size;
  /// One for each spatial dimension. Unless it is positive, the sizes decide.
  SmallVector<std::optional<double>, 3> scales;
  bool align_corners = false;

  int rank() const { return static_cast<int>(scales.size()); }

  /// PyTorch 1.7.1 ignores the scale where it has a shortcut, and puts a lone output at the edge.
  double step(int i, const Shape& before, const Shape& after) const {
    if (mode == Interpolation::cubic ? before == after : before[i] == after[i]) return 1;
    if (mode == Interpolation::nearest && after[i] == 2 * before[i]) return 0.5;
    if (after[i] == 1) return 0;
    const double scale = scales[i].value_or(0);
    return scale > 0 ? 1 / scale : static_cast<double>(before[i]) / static_cast<double>(after[i]);
  }

  Array of(const Array& x) const {
    require(x.ndim() == rank() + 2 && count_of(lengths_in(x.shape(), rank() + 1)) > 0,
            "the input must have {} dimensions, and only its batch may be empty, got sizes {}",
            rank() + 2, x.shape());
    const Shape before = lengths_in(x.shape(), rank());
    const Shape after = per_dimension("the output size", output_size, rank(), 1);
    std::vector<double> steps(scales.size());
    for (int i = 0; i < rank(); ++i) steps[i] = step(i, before, after);
    const Array y = nn::resample(channels_last(x), after, steps, mode, align_corners);
    return channels_first(astype(y, x.dtype()));
  }

  Tensor forward(const Tensor& input) const {
    if (mode != Interpolation::nearest) require_floating(input);
    return compute({input}, [&](const Array& x) { return of(x); });
  }
  Tensor backward(const Tensor& gradient, const Shape& input_size) const {
    return adjoint(gradient, input_size, [&](const Array& x) { return of(x); });
  }
};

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

Tensor ops::upsample_nearest1d(const Tensor& self, const Shape& output_size,
                               std::optional<double> scales) {
  return Resizing{Interpolation::nearest, output_size, {scales}}.forward(self);
}

Tensor ops::upsample_nearest1d_backward(const Tensor& grad_output, const Shape& output_size,
                                        const Shape& input_size, std::optional<double> scales) {
  return Resizing{Interpolation::nearest, output_size, {scales}}.backward(grad_output, input_size);
}

Tensor ops::upsample_nearest2d(const Tensor& self, const Shape& output_size,
                               std::optional<double> scales_h, std::optional<double> scales_w) {
  return Resizing{Interpolation::nearest, output_size, {scales_h, scales_w}}.forward(self);
}

Tensor ops::upsample_nearest2d_backward(const Tensor& grad_output, const Shape& output_size,
                                        const Shape& input_size, std::optional<double> scales_h,
                                        std::optional<double> scales_w) {
  return Resizing{Interpolation::nearest, output_size, {scales_h, scales_w}}.backward(grad_output,
                                                                                      input_size);
}

Tensor ops::upsample_nearest3d(const Tensor& self, const Shape& output_size,
                               std::optional<double> scales_d, std::optional<double> scales_h,
                               std::optional<double> scales_w) {
  return Resizing{Interpolation::nearest, output_size, {scales_d, scales_h, scales_w}}.forward(
      self);
}

Tensor ops::upsample_nearest3d_backward(const Tensor& grad_output, const Shape& output_size,
                                        const Shape& input_size, std::optional<double> scales_d,
                                        std::optional<double> scales_h,
                                        std::optional<double> scales_w) {
  return Resizing{Interpolation::nearest, output_size, {scales_d, scales_h, scales_w}}.backward(
      grad_output, input_size);
}

Tensor ops::upsample_linear1d(const Tensor& self, const Shape& output_size, bool align_corners,
                              std::optional<double> scales) {
  return Resizing{Interpolation::linear, output_size, {scales}, align_corners}.forward(self);
}

Tensor ops::upsample_linear1d_backward(const Tensor& grad_output, const Shape& output_size,
                                       const Shape& input_size, bool align_corners,
                                       std::optional<double> scales) {
  return Resizing{Interpolation::linear, output_size, {scales}, align_corners}.backward(grad_output,
                                                                                        input_size);
}

Tensor ops::upsample_bilinear2d(const Tensor& self, const Shape& output_size, bool align_corners,
                                std::optional<double> scales_h, std::optional<double> scales_w) {
  return Resizing{Interpolation::linear, output_size, {scales_h, scales_w}, align_corners}.forward(
      self);
}

Tensor ops::upsample_bilinear2d_backward(const Tensor& grad_output, const Shape& output_size,
                                         const Shape& input_size, bool align_corners,
                                         std::optional<double> scales_h,
                                         std::optional<double> scales_w) {
  return Resizing{Interpolation::linear, output_size, {scales_h, scales_w}, align_corners}.backward(
      grad_output, input_size);
}

Tensor ops::upsample_trilinear3d(const Tensor& self, const Shape& output_size, bool align_corners,
                                 std::optional<double> scales_d, std::optional<double> scales_h,
                                 std::optional<double> scales_w) {
  return Resizing{Interpolation::linear, output_size, {scales_d, scales_h, scales_w}, align_corners}
      .forward(self);
}

Tensor ops::upsample_trilinear3d_backward(const Tensor& grad_output, const Shape& output_size,
                                          const Shape& input_size, bool align_corners,
                                          std::optional<double> scales_d,
                                          std::optional<double> scales_h,
                                          std::optional<double> scales_w) {
  return Resizing{Interpolation::linear, output_size, {scales_d, scales_h, scales_w}, align_corners}
      .backward(grad_output, input_size);
}

Tensor ops::upsample_bicubic2d(const Tensor& self, const Shape& output_size, bool align_corners,
                               std::optional<double> scales_h, std::optional<double> scales_w) {
  return Resizing{Interpolation::cubic, output_size, {scales_h, scales_w}, align_corners}.forward(
      self);
}

Tensor ops::upsample_bicubic2d_backward(const Tensor& grad_output, const Shape& output_size,
                                        const Shape& input_size, bool align_corners,
                                        std::optional<double> scales_h,
                                        std::optional<double> scales_w) {
  return Resizing{Interpolation::cubic, output_size, {scales_h, scales_w}, align_corners}.backward(
      grad_output, input_size);
}

}  // namespace treadle::torch
