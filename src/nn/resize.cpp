#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "graph/trace.h"
#include "nn/precision.h"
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

Index nearest_input(const Resize& resize, Index output, bool centered) {
  if (!centered) {
    const double step = std::min(1 / resize.scale, static_cast<double>(resize.inputs));
    const float position = static_cast<float>(output) * static_cast<float>(step);
    return std::min(static_cast<Index>(position), resize.inputs - 1);
  }
  if (resize.scale <= 1) return output * resize.inputs / resize.outputs;
  // The input whose centre is closest; of two, the even one.
  const auto centre = static_cast<double>((2 * output + 1) * resize.inputs - resize.outputs);
  return static_cast<Index>(std::nearbyint(centre / static_cast<double>(2 * resize.outputs)));
}

Array pick_nearest(const Array& x, const Resize& resize, bool centered) {
  const Index copies = resize.outputs / resize.inputs;
  bool only_repeats = resize.outputs % resize.inputs == 0;
  if (only_repeats && centered) return repeat(x, copies, resize.axis);
  std::vector<Index> sources(resize.outputs);
  for (Index i = 0; i < resize.outputs; ++i) {
    sources[i] = nearest_input(resize, i, centered);
    only_repeats = only_repeats && sources[i] == i / copies;
  }
  return only_repeats ? repeat(x, copies, resize.axis) : take(x, Array::from(sources), resize.axis);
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

/// One term of every output's weighted sum.
struct Tap {
  std::vector<Index> sources;
  std::vector<double> weights;
};

// Past an edge the plain filters repeat the outermost input, and the antialiasing ones are cut off.
std::vector<Tap> filter_taps(const Resize& resize, const ResizeOptions& options) {
  const double stretch = options.antialias ? std::max(1 / resize.scale, 1.0) : 1;
  const double radius = (options.mode == Interpolation::linear ? 1 : 2) * stretch;
  std::vector<Tap> taps(static_cast<std::size_t>(std::ceil(2 * radius)));
  for (Index output = 0; output < resize.outputs; ++output) {
    const double position = position_of(resize, output, options);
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

Array interpolate(const Array& x, const Resize& resize, const ResizeOptions& options) {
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

/// `length` is that of the result, before it is rounded down.
Array resize_axis(const Array& x, int axis, double length, double scale,
                  const ResizeOptions& options) {
  constexpr double longest = 0x1p31;  // Keeps the products of two lengths within an Index.
  require(scale > 0 && length < longest, "resize",
          "a scale must be positive and give a length below 2^31, got {} for axis {} of shape {}",
          scale, axis, x.shape());
  const Resize resize{axis, x.shape(axis), static_cast<Index>(length), scale};
  if (resize.outputs == 0) {
    Shape empty = x.shape();
    empty[axis] = 0;
    return zeros(empty, x.dtype());
  }
  if (options.mode == Interpolation::nearest) return pick_nearest(x, resize, options.centered);
  if (resize.outputs == resize.inputs && (scale == 1 || options.align_corners)) return x;
  require(!options.antialias || length - 0.5 <= scale * static_cast<double>(resize.inputs),
          "resize",
          "antialias needs outputs within the image, got {} of them at the scale {} from {}",
          resize.outputs, scale, resize.inputs);
  return interpolate(x, resize, options);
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
  for (int i = rank; i-- > 0;) {
    const auto inputs = static_cast<double>(x.shape(i + 1));
    require(lengths.empty() || (lengths[i] > 0 && inputs > 0), "resize",
            "cannot resize the positions of shape {} to the lengths {}", x.shape(), lengths);
    const double length = lengths.empty() ? inputs * scales[i] : static_cast<double>(lengths[i]);
    const double scale = scales.empty() ? length / inputs : scales[i];
    result = resize_axis(result, i + 1, length, scale, options);
  }
  return result;
}

}  // namespace treadle::nn
