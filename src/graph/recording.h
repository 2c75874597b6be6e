#pragma once

// Tells profiles what the evaluator has run.

#include <atomic>
#include <chrono>
#include <string>

#include "graph/primitive.h"

namespace treadle {

enum class Outcome : std::uint8_t {
  computed,
  view,         ///< No data has moved.
  left_to_cpu,  ///< Its stream is a GPU's.
};

struct Event {
  std::string name;
  std::string operands;
  std::chrono::steady_clock::time_point start;
  double seconds;
  Work work;
  std::size_t memory;
  int thread;
};

/// A fused program goes by the first few of its functions.
std::string name_of_call(const Call& call);
/// Such as "float32(2, 3), float32(3,) -> float32(2,)".
std::string operands_of(const Call& call);

class Recorder {
 public:
  /// Called with `mutex()` held.
  virtual void add(const Event& event) = 0;

  void start();
  /// Does nothing unless it has started.
  void stop();

  static bool any_active() { return active_count.load(std::memory_order_relaxed) > 0; }
  /// Hands calls that have just ended, and ran as one, to all active recorders.
  static void record(std::span<const Call> calls, std::chrono::steady_clock::time_point start,
                     Outcome outcome);
  static std::mutex& mutex();

 protected:
  ~Recorder() = default;

 private:
  static inline std::atomic<int> active_count{0};
};

}  // namespace treadle
