#pragma once

// The algorithms for a convolution and for its weight's gradient.

#include <bit>

#include "backends/cpu/images.h"
#include "backends/cpu/interpreter.h"
#include "backends/cpu/panels.h"
#include "treadle/runtime.h"

namespace treadle::cpu {

/// Takes sums through their rounding and their epilogue, while they are in cache.
struct Finisher {
  const Node& out;
  const void* lanes;
  const Interpreter* epilogue;  ///< Or null.

  void finish(Index start, Index rows, Index columns, Index stride) const;
};

/// A convolution whose input is not dilated, and which has a tap, a channel and an output. One with
/// a dilated input is cut into several phases, each of which takes evenly spaced outputs and the
/// taps that do not fall between inputs for them.
struct Phase {
  Windows windows;
  Index groups = 1;
  Index group_channels = 0;
  Index group_outputs = 0;

  /// Where the phase lies in the result, or in its cotangent. A pixel's outputs are adjacent.
  Index result_start = 0;
  Index image_stride = 0;
  Index pixel_strides[3] = {};

  /// Where it lies in the weight. Either the outputs or the channels are adjacent.
  Index weight_start = 0;
  Index output_stride = 0;
  Index tap_strides[3] = {};
  Index channel_stride = 0;

  /// For a convolution, and not for its weight's gradient.
  const Node* weight = nullptr;
  const Finisher* finisher = nullptr;

  /// To be called once the sums are complete for `columns` outputs of `pixels` neighbouring pixels,
  /// from `start` in the result on.
  void finish(Index start, Index pixels, Index columns, Index pixel_stride) const {
    if (finisher != nullptr) finisher->finish(start, pixels, columns, pixel_stride);
  }
  Index outputs() const { return groups * group_outputs; }
  /// The terms of each output's sum, numbered by tap and then by channel.
  Index depth() const { return tap_count(windows) * group_channels; }
  Index result_offset(Index image, Index z, Index y, Index x) const {
    return result_start + image * image_stride + z * pixel_strides[0] + y * pixel_strides[1] +
           x * pixel_strides[2];
  }
  /// Whether the phase's pixels follow each other in the result.
  bool fills_result() const {
    return output_pixels(windows) * outputs() == windows.batch * image_stride;
  }
  Index weight_offset(Index tap) const {
    const Index line = tap / windows.axes[2].taps;
    return weight_start + line / windows.axes[1].taps * tap_strides[0] +
           line % windows.axes[1].taps * tap_strides[1] +
           tap % windows.axes[2].taps * tap_strides[2];
  }
};

/// `count` elements that `pack` makes from the phase's part of the weight, if they are worth
/// keeping.
template <class T, class Pack>
Buffer kept_weight(const Phase& phase, PackingKind kind, Index blocking, Index count,
                   const Pack& pack) {
  const auto& [planes, lines, pixels] = phase.windows.axes;
  return kept_packing<T>(
      *phase.weight, kind,
      {blocking, phase.groups, phase.weight_start, planes.taps, lines.taps, pixels.taps,
       phase.tap_strides[0], phase.tap_strides[1], phase.tap_strides[2]},
      count, pack);
}

/// A block of the weight as the right operand of a matmul: a row for each term, in panels of
/// columns for the outputs.
template <class T>
struct WeightPanels {
  WeightPanels(Index column_count, Index row_count);

  Index size() const { return ceil_div(columns, width) * rows * width; }
  /// Fills `out` with the outputs from `output` on and the terms from `term` on.
  void pack(T* out, const Phase& phase, const T* weight, Index output, Index term) const;

  Index columns;
  Index rows;
  Index width;  ///< Of one panel.
};

/// A weight's gradient as a sum of parts, each with a row of the phase's terms for each output.
template <class T>
class GradientParts {
 public:
  /// `gradient` is row-major.
  GradientParts(const Phase& phase, T* gradient, Index count, Scratch& scratch);

  T* part(Index i) const { return parts_ + i * phase_.outputs() * phase_.depth(); }
  /// Sums them, in order, into the gradient.
  void finish() const;

 private:
  const Phase& phase_;
  T* gradient_;
  Index count_;
  T* parts_;
};

/// How many parts to cut a sum over `terms` into, if it has `blocks` independent blocks already. It
/// depends on the shape alone.
inline Index part_count(Index terms, Index least_terms, Index blocks) {
  constexpr Index wanted_tasks = 32;
  const Index most = std::clamp<Index>(terms / least_terms, 1, ceil_div(wanted_tasks, blocks));
  return static_cast<Index>(std::bit_floor(static_cast<std::size_t>(most)));
}

/// For the kernels that work line by line: calls `convolve(start, windows)` for all outputs, where
/// `start` is that of the line in the result, and finishes them. `cost` is for one pixel.
template <class F>
void convolve_by_lines(const Phase& phase, Index cost, const F& convolve) {
  const Windows& windows = phase.windows;
  // Whole lines, if there are enough, let the kernel take many pixels abreast.
  const Index unit = output_lines(windows) >= thread_count() ? windows.axes[2].outputs : 1;
  parallel_ranges(output_pixels(windows) / unit, unit * (cost + 8), [&](Index begin, Index end) {
    LineFinder finder(windows, phase.pixel_strides[2]);
    const auto take = [&](const Stretch& s, Index /*done*/) {
      convolve(phase.result_offset(s.image, s.z, s.y, 0), finder.find(s));
      phase.finish(phase.result_offset(s.image, s.z, s.y, s.x), s.count, phase.outputs(),
                   phase.pixel_strides[2]);
    };
    for_each_stretch(windows, begin * unit, (end - begin) * unit, take);
  });
}

/// The same for a weight's gradient: the `size` sums of `add(sums, start, windows)`.
template <class T, class F>
const T* sum_by_lines(const Phase& phase, Index size, Scratch& scratch, const F& add) {
  constexpr Index summed_apart = 512;
  const Windows& windows = phase.windows;
  const Index pixels = output_pixels(windows);
  const Index share = ceil_div(pixels, part_count(pixels, 128, 1));
  const Index parts = ceil_div(pixels, share);
  T* sums = scratch.take<T>(parts * size);
  parallel_each(parts, share * size, [&](Index part) {
    std::fill_n(sums + part * size, size, 0);
    LineFinder finder(windows, phase.pixel_strides[2]);
    const auto take = [&](const Stretch& s, Index /*done*/) {
      add(sums + part * size, phase.result_offset(s.image, s.z, s.y, 0), finder.find(s));
    };
    const Index end = std::min(pixels, (part + 1) * share);
    for (Index first = part * share; first < end; first += summed_apart)
      for_each_stretch(windows, first, std::min(summed_apart, end - first), take);
  });
  const kernels::Loop join = kernels::active().elementwise->function(Fn::add, dtype_of<T>());
  for (Index part = 1; part < parts; ++part) join(sums, sums, sums + part * size, nullptr, size);
  return sums;
}

// With whole groups in the lanes of a vector.
template <class T>
bool has_small_groups(const Phase& phase);
template <class T>
void convolve_small_groups(const Phase& phase, T* result, const T* input, const T* weight);
template <class T>
void small_groups_weight_gradient(const Phase& phase, T* gradient, const T* input,
                                  const T* cotangent);

// As a matmul whose left operand is gathered from the input a few rows at a time.
template <class T>
void convolve_patches(const Phase& phase, T* result, const T* input, const T* weight);
template <class T>
void weight_gradient_by_patches(const Phase& phase, T* gradient, const T* input,
                                const T* cotangent);

// The same, but read in place from a padded input: for few channels, where gathering would cost as
// much as multiplying.
bool has_few_channels(const Phase& phase);
template <class T>
void convolve_in_place(const Phase& phase, T* result, const T* input, const T* weight);
template <class T>
void weight_gradient_in_place(const Phase& phase, T* gradient, const T* input, const T* cotangent);

// By Winograd's F(2x2, 3x3). Returns false, and leaves the result to be computed otherwise, if the
// phase does not suit it or a value is not finite: an infinity would turn into NaN.
bool convolve_tiles(const Phase& phase, float* result, const float* input, const float* weight);

}  // namespace treadle::cpu
