#include "treadle/nn/images.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "nn/precision.h"
#include "nn/windows.h"
#include "treadle/ops.h"

namespace treadle::nn {
namespace {

/// Reduces the dilated windows along one axis of an array that is already padded.
Array reduce_taps(const Array& x, bool takes_maximum, int axis, const PoolWindow& window) {
  const Index size = window.size[axis - 1];
  const Index dilation = window.dilation[axis - 1];
  const Index room = x.shape(axis) - (size - 1) * dilation;
  Shape start(x.ndim(), 0);
  Shape stop = x.shape();
  Shape steps(x.ndim(), 1);
  steps[axis] = window.stride[axis - 1];
  Arrays taps;
  for (Index tap = 0; tap < size; ++tap) {
    start[axis] = tap * dilation;
    stop[axis] = start[axis] + room;
    taps.push_back(slice(x, start, stop, steps));
  }
  return takes_maximum ? max(stack(taps), 0) : mean(stack(taps), 0);
}

/// The maximum of each window, or its mean with the padding as zeros.
Array reduce_windows(const Array& x, bool takes_maximum, const PoolWindow& window) {
  const auto pool = takes_maximum ? max_pool : avg_pool;
  const bool is_dense = std::ranges::all_of(window.dilation, [](Index gap) { return gap == 1; });
  if (is_dense && window.padding_before == window.padding_after)
    return pool(x, window.size, window.stride, window.padding_before, {});
  std::vector<std::pair<Index, Index>> widths(x.ndim());
  for (std::size_t i = 0; i < window.size.size(); ++i)
    widths[i + 1] = {window.padding_before[i], window.padding_after[i]};
  Array result = pad(x, widths, "constant", takes_maximum ? -HUGE_VAL : 0.0);
  if (is_dense) return pool(result, window.size, window.stride, {0}, {});
  for (int axis = 1; axis < x.ndim() - 1; ++axis)
    result = reduce_taps(result, takes_maximum, axis, window);
  return result;
}

Array pick_floor(const Array& x, int axis, Index length) {
  const Index inputs = x.shape(axis);
  if (length % inputs == 0) return repeat(x, length / inputs, axis);
  const float step = static_cast<float>(inputs) / static_cast<float>(length);
  const Array sources = astype(arange(0, length, 1, Dtype::float32) * step, Dtype::int64);
  return take(x, minimum(sources, inputs - 1), axis);
}

}  // namespace

void check_window(const char* op, const Array& x, const PoolWindow& window) {
  require(is_floating(x.dtype()) && x.ndim() >= 3, op,
          "the input must be floating, and (batch, positions..., channels), got {} of shape {}",
          x.dtype(), x.shape());
  const auto check = [&](const char* name, const Shape& numbers, Index least) {
    const auto fits = [&](Index number) { return number >= least && number <= INT32_MAX; };
    require(std::ssize(numbers) == x.ndim() - 2 && std::ranges::all_of(numbers, fits), op,
            "the {} must have a number in [{}, 2^31) for each position axis of shape {}, got {}",
            name, least, x.shape(), numbers);
  };
  check("size", window.size, 1);
  check("stride", window.stride, 1);
  check("dilation", window.dilation, 1);
  check("padding", window.padding_before, 0);
  check("padding", window.padding_after, 0);
  for (std::size_t i = 0; i < window.size.size(); ++i) {
    const Index span = (window.size[i] - 1) * window.dilation[i] + 1;
    const Index length = window.padding_before[i] + x.shape()[i + 1] + window.padding_after[i];
    require(span <= length, op, "a window that spans {} does not fit in a padded length of {}",
            span, length);
  }
}

Array pool_general(const Array& x, PoolKind kind, const PoolWindow& window) {
  check_window("pool_general", x, window);
  if (kind == PoolKind::max) return reduce_windows(x, true, window);
  double cells = 1;
  for (const Index size : window.size) cells *= static_cast<double>(size);
  if (kind == PoolKind::l2_norm) {
    const Array squares = reduce_windows(square(widen(x)), false, window) * cells;
    const Array is_zero = squares == 0;  // Kept from the root, for a finite gradient.
    return narrow(where(is_zero, 0, sqrt(where(is_zero, 1, squares))), x);
  }
  const Shape none(window.size.size(), 0);
  if (window.counts_padding || (window.padding_before == none && window.padding_after == none))
    return reduce_windows(x, false, window);
  Shape plane = x.shape();
  plane.front() = plane.back() = 1;
  const Array share = reduce_windows(ones(plane, wide(x.dtype())), false, window);
  return narrow(reduce_windows(widen(x), false, window) / maximum(share, 1 / cells), x);
}

Array resize_to(const Array& x, const Shape& lengths, const UpsampleOptions& options) {
  validate(options);
  require(x.size() > 0 && std::ssize(lengths) == x.ndim() - 2 &&
              std::ranges::all_of(lengths, [](Index length) { return length > 0; }),
          "resize_to", "needs a positive length for each position axis of shape {}, got {}",
          x.shape(), lengths);
  Array nearest = x;
  std::vector<double> scales;
  for (int axis = 1; axis < x.ndim() - 1; ++axis) {
    const auto before = static_cast<double>(x.shape(axis));
    const auto after = static_cast<double>(lengths[axis - 1]);
    const double scale = after / before;  // `upsample` rounds the product down.
    scales.push_back(scale * before < after ? std::nextafter(scale, HUGE_VAL) : scale);
    if (options.mode == Interpolation::nearest)
      nearest = pick_floor(nearest, axis, lengths[axis - 1]);
  }
  return options.mode == Interpolation::nearest ? nearest : upsample(x, scales, options);
}

Array gram_matrix(const Array& x) {
  require(x.ndim() >= 3, "gram_matrix",
          "the input must be (batch, positions..., channels), got shape {}", x.shape());
  const Array rows = flatten(x, 1, -2);
  return matmul(swapaxes(rows, 1, 2), rows);
}

FoldedWeights fold_batch_norm(const Array& weight, const OptionalArray& bias,
                              const Statistics& running, const OptionalArray& gain,
                              const OptionalArray& shift, double eps) {
  require(weight.ndim() >= 2, "fold_batch_norm", "the weight needs two or more axes, got shape {}",
          weight.shape());
  const Index outputs = weight.shape(0);
  const auto normalized = [&](const Array& x, const Array& centre, const OptionalArray& added) {
    const Statistics statistics{flatten(centre), flatten(running.variance)};
    return batch_norm(x, gain, added, statistics, {.training = false, .eps = eps}).output;
  };
  const Array columns = normalized(moveaxis(weight, 0, -1), zeros({outputs}), {});
  const Array offset = bias ? reshape(*bias, {1, -1}) : zeros({1, outputs}, weight.dtype());
  return {astype(moveaxis(columns, -1, 0), weight.dtype()),
          flatten(normalized(offset, running.mean, shift))};
}

}  // namespace treadle::nn
