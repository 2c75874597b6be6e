#pragma once

// How running work learns that it should stop.

#include <atomic>
#include <cstdint>

#include "treadle/interruption.h"

namespace treadle {

/// Two reasons to stop. Either may be absent.
struct StopFlags {
  const std::atomic<bool>* own = nullptr;     ///< Of the computing thread's `InterruptScope`.
  const std::atomic<int>* waiting = nullptr;  ///< Counts the interrupted threads that wait for it.

  bool is_raised() const {
    return (own != nullptr && own->load(std::memory_order_relaxed)) ||
           (waiting != nullptr && waiting->load(std::memory_order_relaxed) > 0);
  }
  void throw_if_raised() const {
    if (is_raised()) throw Interrupted();
  }
};

/// What the parallel loops of the calling thread heed between their tasks. It is empty unless the
/// running op could be started again.
StopFlags& stop_flags();

/// How far the calling thread's op has come in overwriting an input.
enum class Overwriting : std::uint8_t {
  none,
  allowed,  ///< But no loop has run since, so the input is still whole.
  begun,
};
Overwriting& overwriting();
/// From now on the op runs to its end.
inline void begin_overwriting() {
  stop_flags() = {};
  if (overwriting() == Overwriting::none) overwriting() = Overwriting::allowed;
}
/// For each loop that computes results.
inline void note_loop() {
  if (Overwriting& state = overwriting(); state == Overwriting::allowed) state = Overwriting::begun;
}

/// That of the calling thread's newest `InterruptScope`, or null.
const std::atomic<bool>* interrupt_flag();

}  // namespace treadle
