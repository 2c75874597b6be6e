#pragma once

// Reads images, which are (batch, positions..., channels), between their pixels.

#include "treadle/nn/module.h"

TREADLE_PUBLIC_BEGIN
namespace treadle::nn {

enum class Interpolation : std::uint8_t { nearest, linear, cubic };
/// The interpolation called "nearest", "linear" or "cubic".
Interpolation interpolation_named(std::string_view name);

struct ResizeOptions {
  Interpolation mode = Interpolation::nearest;
  /// Puts the first and last output on the first and last input. `nearest` ignores it.
  bool align_corners = false;
  /// Widens the filter when shrinking, and takes the cubic with a = -0.5 instead of -0.75. It goes
  /// with neither `nearest` nor `align_corners`.
  bool antialias = false;
  /// The outputs for each input, along each axis. By default, the ratios of the lengths.
  std::vector<double> scales = {};
  /// By default the two grids meet at their first edges, as in PyTorch: output `i` lies at
  /// `(i + 0.5) / scale - 0.5`, and `nearest` takes input `floor(i / scale)`, reckoned in float32.
  /// With this they meet at their centres, and `nearest` enlarges by the closest input, as in MLX.
  bool centered = false;
  /// Makes `nearest` take input `floor((i + 0.5) / scale)`, the one under the output's centre. That
  /// is PyTorch's "nearest-exact". `centered` overrides it.
  bool half_pixel = false;
};
/// Throws if the options contradict each other.
void validate(const ResizeOptions& options);
/// Gives the position axes these `lengths`, or if there are none `floor(length * scale)`. `nearest`
/// keeps the dtype, and the other modes give at least float32.
Array resize(const Array& x, const Shape& lengths, const ResizeOptions& options = {});

/// What lies outside an image.
enum class Surround : std::uint8_t { zeros, edge, reflection };

struct GridOptions {
  /// `nearest` or `linear`.
  Interpolation mode = Interpolation::linear;
  Surround surround = Surround::zeros;
  /// Whether -1 and 1 are the centres of the outermost pixels, and not their outer edges.
  bool align_corners = false;
  /// Halfway between two pixels, `nearest` takes the even one, or else the one further from zero.
  bool ties_to_even = true;
};
/// The values of `x` at the points of `grid`, as (batch, points..., channels). The grid is (batch,
/// points..., coordinates), with the coordinate of the last position axis first.
Array grid_sample(const Array& x, const Array& grid, const GridOptions& options = {});

/// The grid whose points are the pixels of an image of `lengths` under affine maps. For `n`
/// lengths, `maps` is (batch, n, n + 1).
Array affine_grid(const Array& maps, const Shape& lengths, bool align_corners = false);

/// Applies a `centered` `resize`, with one scale for all axes of positions or one for each.
class Upsample : public Stateless {
 public:
  explicit Upsample(double scale, ResizeOptions options = {});
  explicit Upsample(std::vector<double> scales, ResizeOptions options = {});
  Array operator()(const Array& x) const;

 private:
  ResizeOptions options_;
};

}  // namespace treadle::nn
TREADLE_PUBLIC_END
