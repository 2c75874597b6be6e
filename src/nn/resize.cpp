#include <algorithm>
#include <cmath>
#include <span>

#include "base/error.h"
#include "graph/trace.h"
#include "nn/precision.h"
#include "ops/sparse/bags.h"
#include "treadle/nn/resampling.h"
#include "treadle/ops.h"

namespace treadle::nn {
namespace {

/// How one axis is resized. The filters are separable, so the axes are resized one by one.
struct Resize {
  int axis;
  Index inputs;
  Index outputs;
  double scale;
};

Index nearest_input(const Resize& resize, Index output, const ResizeOptions& options) {
  if (!options.centered) {
    const double step = std::min(1 / resize.scale, static_cast<double>(resize.inputs));
    const float place = static_cast<float>(output) + (options.half_pixel ? 0.5F : 0.0F);
    const float position = place * static_cast<float>(step);
    return std::min(static_cast<Index>(position), resize.inputs - 1);
  }
  if (resize.scale <= 1) return output * resize.inputs / resize.outputs;
  // The input whose centre is closest; of two, the even one.
  const auto centre = static_cast<double>((2 * output + 1) * resize.inputs - resize.outputs);
  return static_cast<Index>(std::nearbyint(centre / static_cast<double>(2 * resize.outputs)));
}

// The input of each output. Empty if each input is repeated equally often.
std::vector<Index> nearest_inputs(const Resize& resize, const ResizeOptions& options) {
  const Index copies = resize.outputs / resize.inputs;
  bool only_repeats = resize.outputs % resize.inputs == 0;
  if (only_repeats && options.centered) return {};
  std::vector<Index> sources(resize.outputs);
  for (Index i = 0; i < resize.outputs; ++i) {
    sources[i] = nearest_input(resize, i, options);
    only_repeats = only_repeats && sources[i] == i / copies;
  }
  if (only_repeats) sources.clear();
  return sources;
}

// The repeats along all axes are one copy.
Array pick_nearest(Array x, const std::vector<Resize>& resizes, const ResizeOptions& options) {
  Shape copies(x.ndim(), 1);
  for (const Resize& resize : resizes) {
    const std::vector<Index> sources = nearest_inputs(resize, options);
    if (sources.empty()) {
      copies[resize.axis] = resize.outputs / resize.inputs;
    } else {
      x = take(x, Array::from(sources), resize.axis);
    }
  }
  Shape single;
  Shape spread;
  Shape result = x.shape();
  for (int axis = 0; axis < x.ndim(); ++axis) {
    single.push_back(x.shape(axis));
    spread.push_back(x.shape(axis));
    if (copies[axis] == 1) continue;
    single.push_back(1);
    spread.push_back(copies[axis]);
    result[axis] *= copies[axis];
  }
  return reshape(broadcast_to(reshape(x, single), spread), result);
}

/// Where an output lies on the grid of the inputs.
double position_of(const Resize& resize, Index output, const ResizeOptions& options) {
  const auto i = static_cast<double>(output);
  const auto last_input = static_cast<double>(resize.inputs - 1);
  const auto last_output = static_cast<double>(resize.outputs - 1);
  if (options.align_corners) return output == 0 ? 0 : i * last_input / last_output;
  const double position = options.centered ? last_input / 2 + (i - last_output / 2) / resize.scale
                                           : (i + 0.5) / resize.scale - 0.5;
  return std::clamp(position, -2.0, last_input + 2);  // Further out, all taps are on the edge.
}

/// The triangle, or Keys' cubic.
double filter_at(double distance, const ResizeOptions& options) {
  if (options.mode == Interpolation::linear) return std::max(1 - distance, 0.0);
  const double a = options.antialias ? -0.5 : -0.75;
  if (distance <= 1) return 1 + distance * distance * ((a + 2) * distance - (a + 3));
  return distance < 2 ? a * (distance - 1) * (distance - 2) * (distance - 2) : 0;
}

/// For each output in turn, the `count` terms of its weighted sum.
struct Taps {
  Index count;
  std::vector<Index> sources = {};
  std::vector<double> weights = {};
};

// Past an edge the plain filters repeat the outermost input, and the antialiasing ones are cut off.
Taps filter_taps(const Resize& resize, const ResizeOptions& options) {
  const double stretch = options.antialias ? std::max(1 / resize.scale, 1.0) : 1;
  const double radius = (options.mode == Interpolation::linear ? 1 : 2) * stretch;
  Taps taps{static_cast<Index>(std::ceil(2 * radius))};
  for (Index output = 0; output < resize.outputs; ++output) {
    const double position = position_of(resize, output, options);
    auto input = static_cast<Index>(std::floor(position - radius));
    double total = 0;
    for (Index tap = 0; tap < taps.count; ++tap) {
      const Index source = std::clamp<Index>(++input, 0, resize.inputs - 1);
      const double distance = std::abs(static_cast<double>(input) - position) / stretch;
      const double weight = options.antialias && source != input ? 0 : filter_at(distance, options);
      taps.sources.push_back(source);
      taps.weights.push_back(weight);
      total += weight;
    }
    for (double& weight : std::span(taps.weights).last(taps.count)) weight /= total;
  }
  return taps;
}

Array interpolate(const Array& x, const Resize& resize, const ResizeOptions& options) {
  if (resize.outputs == resize.inputs && (resize.scale == 1 || options.align_corners)) return x;
  const Taps taps = filter_taps(resize, options);
  const Array sources = Array::from(taps.sources);
  const Array weights = astype(Array::from(taps.weights), x.dtype());
  if (can_read_bags(x)) {
    const Array bounds = positions(resize.outputs + 1, 0, 1) * taps.count;
    return bag_sums("resize", x, resize.axis, {sources, bounds, weights});
  }
  Shape along_axis(x.ndim(), 1);
  along_axis[resize.axis] = resize.outputs;
  const auto term = [&](Index tap) {
    const Range each{.start = tap, .step = taps.count};
    return take(x, subscript(sources, {each}), resize.axis) *
           reshape(subscript(weights, {each}), along_axis);
  };
  Array total = term(0);
  for (Index tap = 1; tap < taps.count; ++tap) total = total + term(tap);
  return total;
}

/// `length` is that of the result, before it is rounded down.
Resize checked_resize(const Array& x, int axis, double length, double scale,
                      const ResizeOptions& options) {
  constexpr double longest = 0x1p31;  // Keeps the products of two lengths within an Index.
  require(scale > 0 && length < longest, "resize",
          "a scale must be positive and give a length below 2^31, got {} for axis {} of shape {}",
          scale, axis, x.shape());
  const Resize resize{axis, x.shape(axis), static_cast<Index>(length), scale};
  require(!options.antialias || length - 0.5 <= scale * static_cast<double>(resize.inputs),
          "resize",
          "antialias needs outputs within the image, got {} of them at the scale {} from {}",
          resize.outputs, scale, resize.inputs);
  return resize;
}

}  // namespace

Interpolation interpolation_named(std::string_view name) {
  if (name == "nearest") return Interpolation::nearest;
  if (name == "linear") return Interpolation::linear;
  if (name == "cubic") return Interpolation::cubic;
  fail("resize", "mode must be 'nearest', 'linear' or 'cubic', got '{}'", name);
}

void validate(const ResizeOptions& options) {
  if (!options.antialias) return;
  require(options.mode != Interpolation::nearest, "resize",
          "antialias needs the mode 'linear' or 'cubic', got 'nearest'");
  require(!options.align_corners, "resize", "antialias cannot be combined with align_corners");
}

Array resize(const Array& x, const Shape& lengths, const ResizeOptions& options) {
  validate(options);
  require(x.ndim() >= 3, "resize",
          "the input must be (batch, positions..., channels), got shape {}", x.shape());
  const std::vector<double>& scales = options.scales;
  const int rank = x.ndim() - 2;
  require(std::ssize(scales) == rank || (scales.empty() && !lengths.empty()), "resize",
          "got {} scales for the {} spatial axes of shape {}", scales.size(), rank, x.shape());
  require(lengths.empty() || std::ssize(lengths) == rank, "resize",
          "needs a length for each spatial axis of shape {}, got {}", x.shape(), lengths);
  Trace::fix_shapes();
  Array result = options.mode == Interpolation::nearest ? x : widen(x);
  Shape shape = x.shape();
  std::vector<Resize> resizes;
  for (int i = rank; i-- > 0;) {
    const auto inputs = static_cast<double>(x.shape(i + 1));
    require(lengths.empty() || (lengths[i] > 0 && inputs > 0), "resize",
            "cannot resize the positions of shape {} to the lengths {}", x.shape(), lengths);
    const double length = lengths.empty() ? inputs * scales[i] : static_cast<double>(lengths[i]);
    const double scale = scales.empty() ? length / inputs : scales[i];
    resizes.push_back(checked_resize(x, i + 1, length, scale, options));
    shape[i + 1] = resizes.back().outputs;
  }
  if (std::ranges::count(resizes, 0, &Resize::outputs) > 0) return zeros(shape, result.dtype());
  if (options.mode == Interpolation::nearest) return pick_nearest(x, resizes, options);
  for (const Resize& each : resizes) result = interpolate(result, each, options);
  return result;
}

}  // namespace treadle::nn
