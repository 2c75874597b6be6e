#pragma once

// A GPU survives a stray read or a division by zero, so kernels are written that do both. Here the
// signal that follows ends the kernel and spares the process.

#include <csignal>
#include <mutex>

namespace treadle::jit {

/// Holds the handlers of SIGSEGV, SIGBUS and SIGFPE while it lives, and passes on the signals of
/// other code. A second one waits for the first to end.
class FaultTrap {
 public:
  FaultTrap();
  ~FaultTrap();
  FaultTrap(const FaultTrap&) = delete;
  FaultTrap& operator=(const FaultTrap&) = delete;

  /// Calls `work` on this thread, and gives the signal that ended it, or zero. A signal skips the
  /// destructors of its frames.
  template <class F>
  int run(const F& work) const {
    return run([](const void* context) { (*static_cast<const F*>(context))(); }, &work);
  }

 private:
  static int run(void (*work)(const void* context), const void* context);

  std::lock_guard<std::mutex> lock_;
};

}  // namespace treadle::jit
