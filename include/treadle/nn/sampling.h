#pragma once

// Reads images, which are (batch, positions..., channels), between their pixels.

#include "treadle/nn/functional.h"

TREADLE_PUBLIC_BEGIN
namespace treadle::nn {

/// `upsample` to the given `lengths`, with outputs that lie `steps` inputs apart along each axis.
/// Output `i` is at `(i + 0.5) * step - 0.5`, and `nearest` takes input `floor(i * step)`, reckoned
/// in float32. The other modes ignore the steps if they `align_corners`.
Array resample(const Array& x, const Shape& lengths, const std::vector<double>& steps,
               Interpolation mode, bool align_corners = false);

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

}  // namespace treadle::nn
TREADLE_PUBLIC_END
