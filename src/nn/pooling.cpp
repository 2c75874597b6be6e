#include "treadle/nn/pooling.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "graph/trace.h"
#include "nn/precision.h"
#include "ops/nn/pooling.h"
#include "treadle/extension/nn.h"
#include "treadle/ops.h"

namespace treadle::nn {
namespace {

Array count_to(Index count) { return arange(0, count, 1, Dtype::int64); }
Array column(Index count) { return expand_dims(count_to(count), 1); }

Shape with_lengths(const Array& x, const Shape& lengths) {
  Shape shape{x.shape(0)};
  shape.append(lengths.begin(), lengths.end());
  shape.push_back(x.shape(-1));
  return shape;
}

void check_lengths(const char* op, const Array& x, const Shape& lengths) {
  Trace::fix_shapes();
  require(is_floating(x.dtype()) && x.ndim() >= 3, op,
          "the input must be floating, and (batch, positions..., channels), got {} of shape {}",
          x.dtype(), x.shape());
  require(std::ssize(lengths) == x.ndim() - 2, op,
          "needs a length for each position axis of shape {}, got {}", x.shape(), lengths);
  for (int axis = 1; axis < x.ndim() - 1; ++axis) {
    require(x.shape(axis) > 0 && lengths[axis - 1] >= 0 && lengths[axis - 1] <= INT32_MAX, op,
            "cannot pool the positions of shape {} to the lengths {}", x.shape(), lengths);
  }
}

/// Each table lists the inputs of the windows along one axis, as (outputs, taps) or, if they differ
/// between images, as (batch, outputs, taps, channels). A short window repeats an earlier tap.
Array argmax_among(const Array& x, const Arrays& tables) {
  Array candidates = zeros({1, 1, 1, 1}, Dtype::int64);
  Shape lengths;
  for (int axis = 1; axis < x.ndim() - 1; ++axis) {
    const Array& given = tables[axis - 1];
    const Array table = given.ndim() == 2 ? expand_dims(given, {0, 3}) : given;
    const Array pairs =
        expand_dims(candidates, {2, 4}) * x.shape(axis) + expand_dims(table, {1, 3});
    candidates = flatten(flatten(pairs, 3, 4), 1, 2);
    lengths.push_back(table.shape(1));
  }
  const Array pixels = flatten(stop_gradient(x), 1, -2);
  const Array taps = candidates.shape(0) == 1 && candidates.shape(3) == 1
                         ? take(pixels, squeeze(candidates, {0, 3}), 1)
                         : take_along_axis(expand_dims(pixels, 2), candidates, 1);
  // Two plain reductions run along the channels, and so beat one `argmax` across them.
  const Array is_top = (taps == max(taps, 2, /*keepdims=*/true)) | isnan(taps);
  const Index beyond = pixels.shape(1);
  const Array narrowed = astype(candidates, beyond <= INT32_MAX ? Dtype::int32 : Dtype::int64);
  const Array winners = min(where(is_top, narrowed, beyond), 2);
  return reshape(astype(winners, Dtype::int64), with_lengths(x, lengths));
}

/// The adaptive windows along one axis.
struct Bins {
  Bins(Index inputs, Index outputs)
      : begin(floor_divide(column(outputs) * inputs, std::max<Index>(outputs, 1))),
        end(floor_divide((column(outputs) + 1) * inputs + (outputs - 1),
                         std::max<Index>(outputs, 1))),
        taps(begin + count_to(widest(inputs, outputs))) {}

  static Index widest(Index inputs, Index outputs) {
    if (outputs == 0) return 1;
    return inputs / outputs + (inputs % outputs == 0 ? 0 : 2);
  }
  Array table() const { return minimum(taps, end - 1); }

  /// (outputs, 1)
  Array begin;
  Array end;
  /// (outputs, taps), of which some are past `end`.
  Array taps;
};

Array average_bins(const Array& x, int axis, Index outputs) {
  const Bins bins(x.shape(axis), outputs);
  const auto aligned = [&](Array table) {
    for (int later = axis + 1; later < x.ndim(); ++later) table = expand_dims(table, -1);
    return table;
  };
  const Array taps = where(aligned(bins.taps < bins.end), take(x, bins.table(), axis), 0);
  return sum(taps, axis + 1) / aligned(astype(flatten(bins.end - bins.begin), x.dtype()));
}

/// The one window that the adaptive ones equal, if the pooling kernels have it.
std::optional<Shape> even_window(const Array& x, const Shape& lengths) {
  Shape window;
  for (std::size_t i = 0; i < lengths.size(); ++i) {
    const Index inputs = x.shape()[i + 1];
    if (i == 3 || lengths[i] == 0 || inputs % lengths[i] != 0) return std::nullopt;
    window.push_back(inputs / lengths[i]);
  }
  return window;
}

}  // namespace

Array argmax_pool(const Array& x, const Shape& window, const PoolOptions& options) {
  constexpr const char* op = "argmax_pool";
  const PoolShape pool(op, x.shape(), window, options);
  const Shape lengths = part(pool.result_for(op, x.shape()), 1, -1);
  check_lengths(op, x, lengths);
  Arrays tables;
  for (std::size_t i = 0; i < window.size(); ++i) {
    const Index inputs = x.shape()[i + 1];
    const Index dilation = pool.dilation[i];
    const Array start = column(lengths[i]) * pool.stride[i] - pool.padding[i];
    const Array taps = start + count_to(window[i]) * dilation;
    const Array first = minimum(where(start < 0, start % dilation, start), inputs - 1);
    tables.push_back(where((taps >= 0) & (taps < inputs), taps, first));
  }
  return argmax_among(x, tables);
}

Array lp_pool(const Array& x, double p, const Shape& window, const PoolOptions& options) {
  require(p > 0 && std::isfinite(p), "lp_pool", "p must be positive and finite, got {}", p);
  PoolOptions summing = options;
  summing.counts_padding = true;
  const Array means = avg_pool(p == 2 ? square(widen(x)) : power(widen(x), p), window, summing);
  const Array sums = means * element_count(window);
  const Array is_zero = sums == 0;  // Kept from the root, for a finite gradient.
  const Array nonzero = where(is_zero, 1, sums);
  return narrow(where(is_zero, 0, p == 2 ? sqrt(nonzero) : power(nonzero, 1 / p)), x);
}

Maxima adaptive_max_pool(const Array& x, const Shape& lengths) {
  check_lengths("adaptive_max_pool", x, lengths);
  Arrays tables;
  for (int axis = 1; axis < x.ndim() - 1; ++axis)
    tables.push_back(Bins(x.shape(axis), lengths[axis - 1]).table());
  const Array positions = argmax_among(x, tables);
  const std::optional<Shape> window = even_window(x, lengths);
  return {window ? max_pool(x, *window, {.first_wins = true}) : take_positions(x, positions),
          positions};
}

Array adaptive_avg_pool(const Array& x, const Shape& lengths) {
  check_lengths("adaptive_avg_pool", x, lengths);
  if (const std::optional<Shape> window = even_window(x, lengths)) return avg_pool(x, *window);
  Array result = widen(x);
  for (int axis = 1; axis < x.ndim() - 1; ++axis)
    result = average_bins(result, axis, lengths[axis - 1]);
  return narrow(result, x);
}

Maxima fractional_max_pool(const Array& x, const Shape& size, const Shape& lengths,
                           const Array& phases) {
  constexpr const char* op = "fractional_max_pool";
  check_lengths(op, x, lengths);
  const Shape wanted{x.shape(0), x.ndim() - 2, x.shape(-1)};
  require(phases.shape() == wanted && size.size() == lengths.size(), op,
          "needs phases of shape {} and a size for each position axis, got {} and {}", wanted,
          phases.shape(), size);
  Arrays tables;
  for (const Array& along_axis : unstack(widen(stop_gradient(phases)), 1)) {
    const std::size_t i = tables.size();
    const Index outputs = lengths[i];
    require(size[i] > 0 && outputs > 0 && outputs - 1 <= x.shape()[i + 1] - size[i], op,
            "{} windows of size {} do not fit in a length of {}", outputs, size[i],
            x.shape()[i + 1]);
    const Index last = x.shape()[i + 1] - size[i];
    const double stride =
        static_cast<double>(last) / static_cast<double>(std::max<Index>(outputs - 1, 1));
    const Array phase = expand_dims(along_axis, {1, 2});
    const Array number = reshape(count_to(outputs), {outputs, 1, 1});
    const Array spaced =
        floor((astype(number, phase.dtype()) + phase) * stride) - floor(phase * stride);
    const Array start = minimum(maximum(astype(spaced, Dtype::int64), 0), last);
    tables.push_back(where(number == outputs - 1, last, start) + column(size[i]));
  }
  const Array positions = argmax_among(x, tables);
  return {take_positions(x, positions), positions};
}

Array take_positions(const Array& x, const Array& positions) {
  require(x.ndim() >= 3 && positions.ndim() >= 3 && x.shape(0) == positions.shape(0) &&
              x.shape(-1) == positions.shape(-1),
          "take_positions",
          "the positions must have the batch and the channels of shape {}, got {}", x.shape(),
          positions.shape());
  return reshape(take_along_axis(flatten(x, 1, -2), flatten(positions, 1, -2), 1),
                 positions.shape());
}

Array max_unpool(const Array& values, const Array& positions, const Shape& lengths) {
  require(values.ndim() >= 3 && values.shape() == positions.shape() && !lengths.empty(),
          "max_unpool",
          "needs images, a position for each value and lengths, got shapes {} and {}, and {}",
          values.shape(), positions.shape(), lengths);
  Trace::fix_shapes();
  const Array blank = zeros(with_lengths(values, lengths), values.dtype());
  return reshape(
      put_along_axis(flatten(blank, 1, -2), flatten(positions, 1, -2), flatten(values, 1, -2), 1),
      blank.shape());
}

}  // namespace treadle::nn
