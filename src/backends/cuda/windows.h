#pragma once

#include "backends/cuda/view.h"

namespace treadle::cuda {

/// Windows of one tap that step by one, over the spatial axes of two channels-last shapes. Spatial
/// axis `i` is `axes[3 - rank + i]`.
inline Windows windows_between(const Shape& input, const Shape& result) {
  const Divisor one = divisor(1);
  Windows windows{};
  for (int axis = 0; axis < 3; ++axis) {
    const int at = axis + static_cast<int>(input.size()) - 4;
    windows.axes[axis] = {
        divisor(at > 0 ? input[at] : 1), divisor(at > 0 ? result[at] : 1), one, one, one, 0, 1};
  }
  return windows;
}

}  // namespace treadle::cuda
