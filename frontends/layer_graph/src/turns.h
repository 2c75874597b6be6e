#pragma once

// Graphs share tensors freely, so all runs, and all else that touches a value, take turns in the
// order of asking. That order is the only lock on them.

#include <cstddef>
#include <functional>

namespace treadle::graph {

/// Waits for all earlier turns, and keeps later ones waiting while it lives. Turns nest.
class Turn {
 public:
  Turn();
  ~Turn();
  Turn(const Turn&) = delete;
  Turn& operator=(const Turn&) = delete;
};

/// Has a background thread do `work` in the next turn. What it throws is kept for `wait_for_runs`.
/// The caller waits only while too many `bytes` are queued.
void queue_turn(std::function<void()> work, std::size_t bytes);

}  // namespace treadle::graph
