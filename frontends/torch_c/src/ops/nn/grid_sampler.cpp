#include "families/upsample.h"
#include "ops/nn/images.h"
#include "treadle/nn/resampling.h"

namespace treadle::torch {
namespace {

struct Sampling {
  int rank;
  Index interpolation_mode;
  Index padding_mode;
  bool align_corners;

  void check(const Tensor& input, const Tensor& grid) const {
    require(input.dim() == rank + 2 && grid.dim() == rank + 2 && grid.size(0) == input.size(0) &&
                grid.size(-1) == rank,
            "the input and the grid must have {} dimensions and one batch size, and the grid {} "
            "coordinates, got sizes {} and {}",
            rank + 2, rank, input.sizes(), grid.sizes());
    require_floating(input);
    require_tensor("the grid", grid, grid.sizes(), input.dtype());
    require(interpolation_mode == 0 || interpolation_mode == 1,
            "the interpolation mode must be 0 (bilinear) or 1 (nearest), got {}",
            interpolation_mode);
    require(padding_mode >= 0 && padding_mode <= 2,
            "the padding mode must be 0 (zeros), 1 (border) or 2 (reflection), got {}",
            padding_mode);
  }

  Array of(const Array& x, const Array& grid) const {
    const nn::GridOptions options{
        .mode = interpolation_mode == 0 ? nn::Interpolation::linear : nn::Interpolation::nearest,
        .surround = static_cast<nn::Surround>(padding_mode),
        .align_corners = align_corners,
        .ties_to_even = rank == 2};
    return channels_first(nn::grid_sample(channels_last(x), grid, options));
  }
};

/// The spatial ones of the sizes of a batch of images.
Shape grid_lengths(const Shape& size) {
  require(size.size() == 4 || size.size() == 5, "the size must have 4 or 5 numbers, got {}", size);
  return lengths_in(size, static_cast<int>(size.size()) - 2);
}

}  // namespace

Tensor ops::grid_sampler(const Tensor& input, const Tensor& grid, Index interpolation_mode,
                         Index padding_mode, bool align_corners) {
  return grid_sampler_nd(input.dim() == 5 ? 3 : 2, input, grid, interpolation_mode, padding_mode,
                         align_corners);
}

Tensor ops::grid_sampler_nd(int rank, const Tensor& input, const Tensor& grid,
                            Index interpolation_mode, Index padding_mode, bool align_corners) {
  const Sampling sampling{rank, interpolation_mode, padding_mode, align_corners};
  sampling.check(input, grid);
  return compute({input, grid},
                 [&](const Array& x, const Array& points) { return sampling.of(x, points); });
}

Tensors ops::grid_sampler_nd_backward(int rank, const Tensor& grad_output, const Tensor& input,
                                      const Tensor& grid, Index interpolation_mode,
                                      Index padding_mode, bool align_corners) {
  const Sampling sampling{rank, interpolation_mode, padding_mode, align_corners};
  sampling.check(input, grid);
  return compute_all(
      {grad_output, input, grid}, [&](const Array& g, const Array& x, const Array& points) {
        require_tensor("the gradient", grad_output, sampling.of(x, points).shape(), x.dtype());
        return Arrays{pull_back([&](const Array& a) { return sampling.of(a, points); }, x, g),
                      pull_back([&](const Array& a) { return sampling.of(x, a); }, points, g)};
      });
}

Tensor ops::affine_grid_generator(const Tensor& theta, const Shape& size, bool align_corners) {
  const Shape lengths = grid_lengths(size);
  const Index rank = std::ssize(lengths);
  require_floating(theta);
  require_tensor("theta", theta, {size[0], rank, rank + 1}, theta.dtype());
  return compute({theta},
                 [&](const Array& maps) { return nn::affine_grid(maps, lengths, align_corners); });
}

Tensor ops::affine_grid_generator_backward(const Tensor& grad, const Shape& size,
                                           bool align_corners) {
  const Shape lengths = grid_lengths(size);
  const Index rank = std::ssize(lengths);
  return adjoint(grad, {size[0], rank, rank + 1},
                 [&](const Array& maps) { return nn::affine_grid(maps, lengths, align_corners); });
}

}  // namespace treadle::torch
