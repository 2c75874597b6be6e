#include "treadle/nn/pooling.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "nn/precision.h"
#include "nn/windows.h"
#include "treadle/ops.h"
#include "treadle/ops/first_max_pool.h"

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
Maxima maxima_among(const Array& x, const Arrays& tables) {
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
  const Array positions = reshape(astype(winners, Dtype::int64), with_lengths(x, lengths));
  return {take_positions(x, positions), positions};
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

}  // namespace

Maxima window_maxima(const Array& x, const PoolWindow& window) {
  check_window("window_maxima", x, window);
  Arrays tables;
  Array is_filled(true);
  for (std::size_t i = 0; i < window.size.size(); ++i) {
    const Index inputs = x.shape()[i + 1];
    require(inputs > 0, "window_maxima", "the input has no positions, got shape {}", x.shape());
    const Index dilation = window.dilation[i];
    const Index reach = (window.size[i] - 1) * dilation;
    const Index room = window.padding_before[i] + inputs + window.padding_after[i] - reach - 1;
    const Array start =
        column(room / window.stride[i] + 1) * window.stride[i] - window.padding_before[i];
    const Array taps = start + count_to(window.size[i]) * dilation;
    const Array is_inside = (taps >= 0) & (taps < inputs);
    const Array first = minimum(where(start < 0, start % dilation, start), inputs - 1);
    tables.push_back(where(is_inside, taps, first));
    is_filled = expand_dims(is_filled, -1) & any(is_inside, 1);
  }
  const Maxima found = maxima_among(x, tables);
  return {where(expand_dims(is_filled, -1), found.values, -HUGE_VAL), found.positions};
}

Array window_maximum_values(const Array& x, const PoolWindow& window) {
  check_window("window_maximum_values", x, window);
  if (x.ndim() > 5 || std::ranges::any_of(window.dilation, [](Index gap) { return gap > 1; }))
    return window_maxima(x, window).values;
  if (window.padding_before == window.padding_after)
    return first_max_pool(x, window.size, window.stride, window.padding_before);
  std::vector<std::pair<Index, Index>> widths(x.ndim());
  for (std::size_t i = 0; i < window.size.size(); ++i)
    widths[i + 1] = {window.padding_before[i], window.padding_after[i]};
  return first_max_pool(pad(x, widths, "constant", -HUGE_VAL), window.size, window.stride);
}

Maxima adaptive_maxima(const Array& x, const Shape& lengths) {
  check_lengths("adaptive_maxima", x, lengths);
  Arrays tables;
  for (int axis = 1; axis < x.ndim() - 1; ++axis)
    tables.push_back(Bins(x.shape(axis), lengths[axis - 1]).table());
  return maxima_among(x, tables);
}

Array adaptive_average(const Array& x, const Shape& lengths) {
  check_lengths("adaptive_average", x, lengths);
  Shape window;
  for (std::size_t i = 0; i < lengths.size(); ++i) {
    const Index inputs = x.shape()[i + 1];
    if (lengths[i] > 0 && inputs % lengths[i] == 0) window.push_back(inputs / lengths[i]);
  }
  if (window.size() == lengths.size() && window.size() <= 3) return avg_pool(x, window);
  Array result = widen(x);
  for (int axis = 1; axis < x.ndim() - 1; ++axis)
    result = average_bins(result, axis, lengths[axis - 1]);
  return narrow(result, x);
}

Maxima fractional_maxima(const Array& x, const Shape& size, const Shape& lengths,
                         const Array& phases) {
  constexpr const char* op = "fractional_maxima";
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
  return maxima_among(x, tables);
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

Array unpool(const Array& values, const Array& positions, const Shape& lengths) {
  require(values.ndim() >= 3 && values.shape() == positions.shape() && !lengths.empty(), "unpool",
          "needs images, a position for each value and lengths, got shapes {} and {}, and {}",
          values.shape(), positions.shape(), lengths);
  const Array blank = zeros(with_lengths(values, lengths), values.dtype());
  return reshape(
      put_along_axis(flatten(blank, 1, -2), flatten(positions, 1, -2), flatten(values, 1, -2), 1),
      blank.shape());
}

}  // namespace treadle::nn
