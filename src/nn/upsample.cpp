#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "core/trace.h"
#include "nn/precision.h"
#include "treadle/nn/functional.h"
#include "treadle/nn/sampling.h"
#include "treadle/ops.h"

namespace treadle::nn {
namespace {

/// How one axis is resized. The filters are separable, so the axes are resized one by one.
struct Resize {
  int axis;
  Index inputs;
  Index outputs;
  double scale;
  /// The distance between outputs, if the two grids meet at their first edges and not their
  /// centres.
  std::optional<double> step = std::nullopt;
};

Index nearest_input(const Resize& resize, Index output) {
  if (resize.scale <= 1) return output * resize.inputs / resize.outputs;
  // The input whose centre is closest; of two, the even one.
  const auto centre = static_cast<double>((2 * output + 1) * resize.inputs - resize.outputs);
  return static_cast<Index>(std::nearbyint(centre / static_cast<double>(2 * resize.outputs)));
}

Array pick_nearest(const Array& x, const Resize& resize) {
  if (resize.outputs % resize.inputs == 0) {
    return repeat(x, resize.outputs / resize.inputs, resize.axis);
  }
  std::vector<Index> sources(resize.outputs);
  for (Index i = 0; i < resize.outputs; ++i) sources[i] = nearest_input(resize, i);
  return take(x, Array::from(sources), resize.axis);
}

Array pick_by_step(const Array& x, int axis, Index outputs, double step) {
  const Index inputs = x.shape(axis);
  const Index copies = outputs / inputs;
  const auto narrow_step = static_cast<float>(std::min(step, static_cast<double>(inputs)));
  bool only_repeats = outputs % inputs == 0;
  std::vector<Index> sources(outputs);
  for (Index i = 0; i < outputs; ++i) {
    sources[i] = std::min(static_cast<Index>(static_cast<float>(i) * narrow_step), inputs - 1);
    only_repeats = only_repeats && sources[i] == i / copies;
  }
  return only_repeats ? repeat(x, copies, axis) : take(x, Array::from(sources), axis);
}

/// Where an output lies on the grid of the inputs.
double position_of(const Resize& resize, Index output, bool align_corners) {
  const auto i = static_cast<double>(output);
  const auto last_input = static_cast<double>(resize.inputs - 1);
  const auto last_output = static_cast<double>(resize.outputs - 1);
  if (align_corners) return output == 0 ? 0 : i * last_input / last_output;
  if (resize.step) return std::min((i + 0.5) * *resize.step - 0.5, last_input + 2);
  return last_input / 2 + (i - last_output / 2) / resize.scale;
}

/// The triangle, or Keys' cubic.
double filter_at(double distance, const UpsampleOptions& options) {
  if (options.mode == Interpolation::linear) return std::max(1 - distance, 0.0);
  const double a = options.antialias ? -0.5 : -0.75;
  if (distance <= 1) return 1 + distance * distance * ((a + 2) * distance - (a + 3));
  return distance < 2 ? a * (distance - 1) * (distance - 2) * (distance - 2) : 0;
}

/// One term of every output's weighted sum.
struct Tap {
  std::vector<Index> sources;
  std::vector<double> weights;
};

// Past an edge the plain filters repeat the outermost input, and the antialiasing ones are cut off.
std::vector<Tap> filter_taps(const Resize& resize, const UpsampleOptions& options) {
  const double stretch = options.antialias ? std::max(1 / resize.scale, 1.0) : 1;
  const double radius = (options.mode == Interpolation::linear ? 1 : 2) * stretch;
  std::vector<Tap> taps(static_cast<std::size_t>(std::ceil(2 * radius)));
  for (Index output = 0; output < resize.outputs; ++output) {
    const double position = position_of(resize, output, options.align_corners);
    auto input = static_cast<Index>(std::floor(position - radius));
    double total = 0;
    for (Tap& tap : taps) {
      const Index source = std::clamp<Index>(++input, 0, resize.inputs - 1);
      const double distance = std::abs(static_cast<double>(input) - position) / stretch;
      const double weight = options.antialias && source != input ? 0 : filter_at(distance, options);
      tap.sources.push_back(source);
      tap.weights.push_back(weight);
      total += weight;
    }
    for (Tap& tap : taps) tap.weights.back() /= total;
  }
  return taps;
}

Array interpolate(const Array& x, const Resize& resize, const UpsampleOptions& options) {
  Shape along_axis(x.ndim(), 1);
  along_axis[resize.axis] = resize.outputs;
  const auto term = [&](const Tap& tap) {
    const Array weights = astype(Array::from(tap.weights, along_axis), x.dtype());
    return take(x, Array::from(tap.sources), resize.axis) * weights;
  };
  const std::vector<Tap> taps = filter_taps(resize, options);
  Array total = term(taps[0]);
  for (std::size_t i = 1; i < taps.size(); ++i) total = total + term(taps[i]);
  return total;
}

Array resize_axis(const Array& x, int axis, double scale, const UpsampleOptions& options) {
  constexpr double longest = 0x1p31;  // Keeps the products of two lengths within an Index.
  const double length = scale * static_cast<double>(x.shape(axis));
  require(scale > 0 && length < longest, "upsample",
          "a scale must be positive and give a length below 2^31, got {} for axis {} of shape {}",
          scale, axis, x.shape());
  const Resize resize{axis, x.shape(axis), static_cast<Index>(length), scale};
  if (resize.outputs == 0) {
    Shape empty = x.shape();
    empty[axis] = 0;
    return zeros(empty, x.dtype());
  }
  if (scale == 1) return x;
  return options.mode == Interpolation::nearest ? pick_nearest(x, resize)
                                                : interpolate(x, resize, options);
}

}  // namespace

Interpolation interpolation_named(std::string_view name) {
  if (name == "nearest") return Interpolation::nearest;
  if (name == "linear") return Interpolation::linear;
  if (name == "cubic") return Interpolation::cubic;
  fail("upsample", "mode must be 'nearest', 'linear' or 'cubic', got '{}'", name);
}

void validate(const UpsampleOptions& options) {
  if (!options.antialias) return;
  require(options.mode != Interpolation::nearest, "upsample",
          "antialias needs the mode 'linear' or 'cubic', got 'nearest'");
  require(!options.align_corners, "upsample", "antialias cannot be combined with align_corners");
}

Array upsample(const Array& x, const std::vector<double>& scales, const UpsampleOptions& options) {
  validate(options);
  require(x.ndim() >= 3, "upsample",
          "the input must be (batch, positions..., channels), got shape {}", x.shape());
  const int spatial_axes = x.ndim() - 2;
  require(std::ssize(scales) == spatial_axes, "upsample",
          "got {} scales for the {} spatial axes of shape {}", scales.size(), spatial_axes,
          x.shape());
  Trace::fix_shapes();
  Array result = options.mode == Interpolation::nearest ? x : widen(x);
  for (int axis = spatial_axes; axis > 0; --axis) {
    result = resize_axis(result, axis, scales[axis - 1], options);
  }
  return result;
}

Array resample(const Array& x, const Shape& lengths, const std::vector<double>& steps,
               Interpolation mode, bool align_corners) {
  require(std::ssize(lengths) == x.ndim() - 2 && steps.size() == lengths.size(), "resample",
          "got {} lengths and {} steps for the position axes of shape {}", lengths.size(),
          steps.size(), x.shape());
  Trace::fix_shapes();
  Array result = mode == Interpolation::nearest ? x : widen(x);
  for (int axis = x.ndim() - 2; axis > 0; --axis) {
    const Index outputs = lengths[axis - 1];
    const double step = steps[axis - 1];
    require(x.shape(axis) > 0 && outputs > 0 && outputs <= INT32_MAX && step >= 0, "resample",
            "cannot resize a length of {} to {} in steps of {}", x.shape(axis), outputs, step);
    if (mode == Interpolation::nearest) {
      result = pick_by_step(result, axis, outputs, step);
    } else if (outputs != x.shape(axis) || (step != 1 && !align_corners)) {
      result = interpolate(result, {axis, x.shape(axis), outputs, 1, step}, {mode, align_corners});
    }
  }
  return result;
}

}  // namespace treadle::nn
