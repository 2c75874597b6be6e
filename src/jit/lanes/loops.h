#pragma once

// Rewrites a kernel so that one flow of control runs a whole SIMD group. What all lanes do alike
// runs once, and the rest as loops over the lanes, which the compiler can vectorise. A mask follows
// the lanes through branches and loops. The result is still Metal or CUDA, and calls
// `prelude/lanes.h`.

#include <optional>

#include "jit/source.h"

namespace treadle::jit {

struct LaneLoops {
  std::string header;
  std::string body;
  bool has_barriers;
};

/// Nothing if the kernel never waits, or if the loops cannot be shown to mean the same. What only a
/// compiler can show is asserted in the code, which then does not compile.
std::optional<LaneLoops> write_lane_loops(const Source& source);

}  // namespace treadle::jit
