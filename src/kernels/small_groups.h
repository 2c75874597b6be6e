#pragma once

// Convolution in groups of a few channels and as many outputs, with whole groups in the lanes.
//
// Each channel stays in its lane, and has a sum for each of the group's outputs: in turn `t` for
// that of `partner(lane, t, size)`. Only the finished sums move to their outputs' lanes.

#include "kernels/windows.h"

namespace treadle::kernels {

/// The lane `turn` on from `lane`, within its group. Most shuffles of a power of two are cheap.
__attribute__((always_inline)) constexpr int partner(int lane, int turn, int size) {
  const bool is_power_of_two = (size & (size - 1)) == 0;
  return is_power_of_two ? lane ^ turn : lane / size * size + (lane + turn) % size;
}

template <class T>
struct SmallGroupKernels {
  /// A group has from two channels up to eight, and no more than this.
  int lanes;
  /// As that of `ChannelKernels`. The channels are taken in strips of as many groups as a vector
  /// holds. For each strip, tap and turn, `weights` has a vector.
  void (*convolve)(T* out, const T* input, const LineWindows& windows, const T* weights, Index taps,
                   int size);
  /// Adds to `sums`, which are laid out as the weights are.
  void (*weight_gradient)(T* sums, const T* input, const LineWindows& windows, const T* cotangent,
                          Index taps, int size);
};
inline constexpr int largest_small_group = 8;

/// Those of the instruction set chosen for this process.
const Precisions<SmallGroupKernels>& small_group_kernels();

}  // namespace treadle::kernels
