#include <algorithm>

#include "base/error.h"
#include "nn/precision.h"
#include "treadle/nn/resampling.h"
#include "treadle/ops.h"

namespace treadle::nn {
namespace {

Array reflected(const Array& position, double low, double span) {
  if (span == 0) return zeros_like(position);
  const Array distance = abs(position - low) % (2 * span);
  return where(distance < span, distance, 2 * span - distance) + low;
}

/// A coordinate in pixels. One that is moved onto an edge, or lies there, has no gradient.
Array in_pixels(const Array& coordinate, Index length, const GridOptions& options) {
  const double low = options.align_corners ? 0 : -0.5;
  const auto last = static_cast<double>(length - 1);
  const double span = last - 2 * low;
  Array position = (coordinate + 1) * (span / 2) + low;
  if (options.surround == Surround::zeros) return position;
  if (options.surround == Surround::reflection) position = reflected(position, low, span);
  return where(position <= 0, 0, where(position >= last, last, position));
}

/// For each point, a pixel that contributes to it.
struct Neighbour {
  /// Counts through the batch.
  Array pixel;
  Array is_inside;
  Array weight;

  /// The one at `position` along the next axis, which has this `length`.
  Neighbour refined(const Array& position, Index length, const Array& share) const {
    const Array fits = (position >= 0) & (position <= length - 1);
    const Array offset = minimum(astype(where(fits, position, 0), Dtype::int64), length - 1);
    return {pixel * length + offset, is_inside & fits, weight * share};
  }
  Array term(const Array& pixels) const {
    return where(expand_dims(is_inside, -1), take(pixels, pixel, 0), 0) * expand_dims(weight, -1);
  }
};

Array nearest_to(const Array& position, const GridOptions& options) {
  if (options.ties_to_even) return round(position);
  const Array whole = trunc(position);
  return where(abs(position - whole) >= 0.5, whole + sign(position), whole);
}

}  // namespace

Array grid_sample(const Array& x, const Array& grid, const GridOptions& options) {
  constexpr const char* op = "grid_sample";
  const int rank = x.ndim() - 2;
  require(rank >= 1 && rank <= 3 && grid.ndim() >= 2 && grid.shape(0) == x.shape(0) &&
              grid.shape(-1) == rank,
          op,
          "needs images with one to three position axes, and a grid with their batch and a "
          "coordinate for each, got shapes {} and {}",
          x.shape(), grid.shape());
  require(options.mode != Interpolation::cubic, op, "the mode must be 'nearest' or 'linear'");
  const Arrays coordinates = unstack(flatten(expand_dims(widen(grid), 1), 1, -2), -1);
  const Array one(1, wide(grid.dtype()));
  const Array images = expand_dims(arange(0, x.shape(0), 1, Dtype::int64), 1);
  std::vector<Neighbour> neighbours{{images, Array(true), one}};
  for (int axis = 1; axis <= rank; ++axis) {
    const Index length = x.shape(axis);
    require(length > 0, op, "the images have no pixels, got shape {}", x.shape());
    const Array position = in_pixels(coordinates[rank - axis], length, options);
    const Array before = floor(stop_gradient(position));
    for (const Neighbour& coarse : std::exchange(neighbours, {})) {
      if (options.mode == Interpolation::nearest) {
        neighbours.push_back(
            coarse.refined(nearest_to(stop_gradient(position), options), length, one));
      } else {
        neighbours.push_back(coarse.refined(before, length, 1 - (position - before)));
        neighbours.push_back(coarse.refined(before + 1, length, position - before));
      }
    }
  }
  const Array pixels = flatten(widen(x), 0, -2);
  Array total = neighbours[0].term(pixels);
  for (std::size_t i = 1; i < neighbours.size(); ++i) total = total + neighbours[i].term(pixels);
  Shape shape = grid.shape();
  shape.back() = x.shape(-1);
  return narrow(reshape(total, shape), x);
}

Array affine_grid(const Array& maps, const Shape& lengths, bool align_corners) {
  const Index rank = std::ssize(lengths);
  require(maps.ndim() == 3 && rank > 0 && maps.shape(1) == rank && maps.shape(2) == rank + 1 &&
              std::ranges::all_of(lengths, [](Index length) { return length >= 0; }),
          "affine_grid", "the lengths {} need maps of (batch, {}, {}), got shape {}", lengths, rank,
          rank + 1, maps.shape());
  const Dtype dtype = wide(maps.dtype());
  Arrays columns;
  Shape along_axis{1};
  for (Index axis = rank; axis-- > 0;) {
    const Index length = along_axis[0] = lengths[axis];
    const Index span = std::max<Index>(align_corners ? length - 1 : length, 1);
    const Array centres = (2 * arange(0, length, 1, dtype) - (length - 1)) / span;
    columns.push_back(broadcast_to(reshape(centres, along_axis), lengths));
    along_axis.push_back(1);
  }
  columns.push_back(ones(lengths, dtype));
  const Array points = flatten(stack(columns, -1), 0, -2);
  return narrow(unflatten(matmul(points, swapaxes(widen(maps), 1, 2)), 1, lengths), maps);
}

}  // namespace treadle::nn
