#pragma once

#include <atomic>
#include <stdexcept>

#include "treadle/extension/visibility.h"

TREADLE_PUBLIC_BEGIN
namespace treadle {

/// An evaluation was stopped. Every array stays usable: all that was queued and not yet computed,
/// in the background too, is lazy again.
class Interrupted : public std::runtime_error {
 public:
  Interrupted() : std::runtime_error("[eval] the evaluation was interrupted") {}
};

/// While it lives, the thread that made it throws `Interrupted` from an evaluation soon after
/// `flag` becomes true. Another thread or a signal handler may set that. Work that other processes
/// wait for is never interrupted.
class InterruptScope {
 public:
  explicit InterruptScope(const std::atomic<bool>& flag);
  ~InterruptScope();
  InterruptScope(const InterruptScope&) = delete;
  InterruptScope& operator=(const InterruptScope&) = delete;

 private:
  const std::atomic<bool>* outer_;
};

}  // namespace treadle
TREADLE_PUBLIC_END
