#pragma once

// The kernels that slide a window over a channels-last image: convolution and pooling. Images are
// row-major, with three spatial axes. A "line" is a run of pixels along the last of them.

#include "kernels/kernels.h"

namespace treadle::kernels {

/// From `begin` up to `end`, which is not less.
struct Interval {
  Index begin;
  Index end;
};

/// Tap `t` of output `o` reads input `start + o * stride + t * dilation`, if there is one.
struct WindowAxis {
  Index inputs = 1;
  Index outputs = 1;
  Index taps = 1;
  Index start = 0;
  Index stride = 1;
  Index dilation = 1;

  __attribute__((always_inline)) Index input(Index output, Index tap) const {
    return start + output * stride + tap * dilation;
  }
  /// The taps of an output that miss the padding.
  __attribute__((always_inline)) Interval taps_inside(Index output) const {
    return inside(input(output, 0), dilation, taps);
  }
  /// The outputs for which a tap misses the padding.
  __attribute__((always_inline)) Interval outputs_inside(Index tap) const {
    return inside(input(0, tap), stride, outputs);
  }

 private:
  __attribute__((always_inline)) Interval inside(Index first, Index step, Index count) const {
    const Index last = first + (count - 1) * step;
    if (last < 0 || first >= inputs) return {0, 0};
    return {first < 0 ? (step - 1 - first) / step : 0,
            last < inputs ? count : (inputs - first + step - 1) / step};
  }
};

struct Windows {
  Index batch = 0;
  WindowAxis axes[3];
  Index channels = 0;
};

/// `count` neighbouring outputs of one line, from (`z`, `y`, `x`) on.
struct Stretch {
  Index image;
  Index z;
  Index y;
  Index x;
  Index count;
};

/// A part of every window that is adjacent in memory. It begins at taps (`z`, `y`), and `start`
/// elements into the line for output zero.
struct Segment {
  Index z;
  Index y;
  Index start;
  Index length;
};

/// The most elements in a vector, for any instruction set.
inline constexpr Index widest_vector = 16;

/// `c = a * b`, or `c += a * b`. `b` is a row of panels, whose rows are readable up to a whole
/// vector.
template <class T>
struct PanelProduct {
  T* c;
  Index c_stride;
  const T* a;
  Index a_row_stride;
  Index a_depth_stride;
  const T* b;
  Index b_stride;
  Index panel_stride;
  Index rows;
  Index columns;
  Index depth;
  bool accumulate;
  /// Meanwhile, so many elements are prefetched from this far beyond the start of each panel.
  Index ahead = 0;
  Index ahead_length = 0;
};

/// `length` terms of a sum, from `offset` on.
struct Run {
  Index offset;
  Index length;
};

/// The same for a single panel, and an `a` that is read where it lies. Each of its rows starts at
/// an offset, and takes the same runs from there.
template <class T>
struct ScatteredProduct {
  T* c;
  Index c_stride;
  const T* a;
  const Index* row_offsets;
  Index rows;
  const Run* runs;
  Index run_count;
  Index a_depth_stride;
  const T* b;
  Index b_stride;
  Index columns;
  bool accumulate;
};

/// The steps of a convolution as a matmul, in which each window is a row: its "patch".
template <class T>
struct PatchKernels {
  Index panel_columns;
  void (*multiply)(const PanelProduct<T>& product);
  void (*multiply_scattered)(const ScatteredProduct<T>& product);
  /// For few columns: `b` has a row of `depth` values for each, `b_stride` apart, and the rows of
  /// `a` are adjacent terms too.
  void (*multiply_rows)(const PanelProduct<T>& product);
  /// Writes a row for each output: the segments in order, with zeros for padding. It may write
  /// `widest_vector` elements beyond each row.
  void (*gather)(T* out, Index stride, const T* input, const Windows& windows,
                 const Stretch& stretch, const Segment* segments, Index segment_count);
  void (*copy_rows)(T* out, Index out_stride, const T* in, Index in_stride, Index rows,
                    Index columns);
};

/// A line of the input that a line of outputs reads.
struct SourceLine {
  Index offset;  ///< In the input.
  Index tap;     ///< The number of its first tap in the window.
};

/// Some outputs of one line, with the input lines under their windows.
struct LineWindows {
  WindowAxis axis;
  Index channels;
  const SourceLine* lines;
  Index line_count;
  Interval outputs;
  Index result_stride;  ///< From pixel to pixel.
};

/// Loops that keep the channels apart. A result, or its cotangent, is given from the line's first
/// pixel on. Weights are a row for each tap, `weight_stride` apart; a single channel's weight
/// fills `widest_vector` elements.
template <class T>
struct ChannelKernels {
  void (*convolve)(T* out, const T* input, const LineWindows& windows, const T* weights,
                   Index weight_stride);
  /// Adds to `sums`, which are laid out as weights are.
  void (*weight_gradient)(T* sums, Index weight_stride, const T* input, const LineWindows& windows,
                          const T* cotangent);
  void (*maximum)(T* out, const T* input, const LineWindows& windows);
  void (*average)(T* out, const T* input, const LineWindows& windows, T window_size);
  /// Each adds to the gradient for the input, but only in the `written` of the windows' lines.
  void (*maximum_gradient)(T* gradient, Interval written, const LineWindows& windows,
                           const T* cotangent, const T* input, const T* result);
  void (*first_maximum_gradient)(T* gradient, Interval written, const LineWindows& windows,
                                 const T* cotangent, const T* input, const T* result);
  void (*average_gradient)(T* gradient, Interval written, const LineWindows& windows,
                           const T* cotangent, T window_size);
};

/// Winograd's F(2x2, 3x3) maps a square of points to 16 planes, in which convolution is a matmul
/// plane by plane, and back. Each point and plane is a run of `count` values. Points are in
/// row-major order. Planes have room for whole vectors.
struct WinogradKernels {
  using Expand = void (*)(float* planes, Index plane_stride, const float* const* points,
                          Index count);

  Expand input;   ///< From 4x4.
  Expand weight;  ///< From 3x3.
  /// To 2x2. Returns whether all that it wrote is finite.
  bool (*result)(float* const* points, const float* planes, Index plane_stride, Index count);
};

#define TREADLE_DECLARE_WINDOW_KERNELS(isa)            \
  namespace isa {                                      \
  extern const Precisions<PatchKernels> patches;       \
  extern const Precisions<ChannelKernels> channelwise; \
  extern const WinogradKernels winograd;               \
  }

struct WindowKernels {
  const Precisions<PatchKernels>* patches;
  const Precisions<ChannelKernels>* channelwise;
  const WinogradKernels* winograd;
};

/// Those of the instruction set chosen for this process.
const WindowKernels& active_window_kernels();

}  // namespace treadle::kernels
