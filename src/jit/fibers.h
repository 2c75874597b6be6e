#pragma once

// Runs the threads of one threadgroup as fibers on the calling thread.

#include <atomic>
#include <stdexcept>

#include "jit/prelude/abi.h"

namespace treadle::jit {

inline constexpr unsigned most_group_threads = 1024;

/// Its message says where the threads wait.
class Deadlock : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// Runs the groups from `first` up to `last`, unless `is_abandoned` is set meanwhile. Its frames
/// need no destructors. With `has_lane_loops`, one fiber runs a whole SIMD group. Throws
/// `Deadlock`.
void run_fibers(abi::FiberEntry entry, bool has_lane_loops, const abi::Launch& launch,
                abi::Word first, abi::Word last, const std::atomic<bool>& is_abandoned);

}  // namespace treadle::jit
