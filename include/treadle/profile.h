#pragma once

// Where evaluation spends its time. `TREADLE_PROFILE=file` profiles a whole program: at its exit,
// the trace goes to that file and the table to standard error.

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "treadle/extension/visibility.h"

TREADLE_PUBLIC_BEGIN
namespace treadle {

/// The totals for one kind of op. Ops that ran fused are named together.
struct OpProfile {
  std::string name;
  std::int64_t calls = 0;
  double seconds = 0;
  /// Arithmetic, with a multiply-add as two. Zero for ops whose arithmetic is not counted.
  double operations = 0;
  /// Of the operands, each read or written once.
  double bytes = 0;
  /// The most active memory that a call ended with.
  std::size_t peak_memory = 0;
};

/// Records the ops that any thread evaluates, from its construction until `stop`. Profiles may
/// overlap.
class Profile {
 public:
  Profile();
  ~Profile();
  Profile(const Profile&) = delete;
  Profile& operator=(const Profile&) = delete;

  /// Waits for what `async_eval` has queued, and records no more.
  void stop();

  /// The slowest first.
  std::vector<OpProfile> ops() const;
  std::string table() const;
  /// Writes the first million calls in Chrome's trace format, which Perfetto opens. Throws
  /// `FileError`.
  void save_trace(const std::string& path) const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

/// Starts the process's one capture: a profile whose trace `stop_capture` saves to `path`. Throws
/// `FileError` if that cannot be written, and `std::runtime_error` during another capture.
void start_capture(const std::string& path);
/// Does nothing if there is no capture.
void stop_capture();

}  // namespace treadle
TREADLE_PUBLIC_END
