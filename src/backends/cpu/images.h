#pragma once

// What convolution and pooling share: images as row-major lanes, and walks over their windows.

#include "backends/cpu/backend.h"
#include "kernels/windows.h"

namespace treadle::cpu {

using kernels::Interval;
using kernels::Stretch;
using kernels::WindowAxis;
using kernels::Windows;

/// All of `in` as row-major lanes, in place if it is so already.
const void* row_major_lanes(const Node& in, Scratch& scratch);
template <class T>
const T* row_major(const Node& in, Scratch& scratch) {
  return static_cast<const T*>(row_major_lanes(in, scratch));
}

/// Allocates `out`, and gives the place to compute its lanes in. `store_lanes` takes them from it.
void* lanes_for(Node& out, Scratch& scratch);
void store_lanes(Node& out, const void* lanes);

inline Index tap_count(const Windows& w) {
  return w.axes[0].taps * w.axes[1].taps * w.axes[2].taps;
}
inline Index output_lines(const Windows& w) {
  return w.batch * w.axes[0].outputs * w.axes[1].outputs;
}
inline Index output_pixels(const Windows& w) { return output_lines(w) * w.axes[2].outputs; }

/// Calls `f(stretch, done)` for each line's share of `count` outputs from `first` on; `done` counts
/// the outputs before it.
template <class F>
void for_each_stretch(const Windows& windows, Index first, Index count, const F& f) {
  const auto& [planes, lines, pixels] = windows.axes;
  const Index line = first / pixels.outputs;
  const Index plane = line / lines.outputs;
  Stretch stretch{plane / planes.outputs, plane % planes.outputs, line % lines.outputs,
                  first % pixels.outputs, 0};
  for (Index done = 0; done < count; done += stretch.count) {
    stretch.count = std::min(count - done, pixels.outputs - stretch.x);
    f(stretch, done);
    stretch.x = 0;
    if (++stretch.y < lines.outputs) continue;
    stretch.y = 0;
    if (++stretch.z < planes.outputs) continue;
    stretch.z = 0;
    ++stretch.image;
  }
}

/// Describes stretches to the kernels that work line by line.
class LineFinder {
 public:
  LineFinder(const Windows& windows, Index result_stride)
      : windows_(windows), result_stride_(result_stride) {}

  /// Valid until the next call. The lines ascend in memory.
  kernels::LineWindows find(const Stretch& stretch);

 private:
  const Windows& windows_;
  Index result_stride_;
  SmallVector<kernels::SourceLine, 16> lines_;
};

}  // namespace treadle::cpu
