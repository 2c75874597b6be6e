#include "backends/cuda/exit.h"

#include <cstdlib>

#include "backends/cuda/gpu.h"
#include "base/error.h"
#include "base/thread_id.h"

namespace treadle::cuda {
namespace {

long exiting_thread = 0;

void close() noexcept {
  if (is_forked()) return;
  {
    const std::lock_guard lock(work_mutex());
    exiting_thread = thread_id();
  }
  if (DeviceMemory::instance() != nullptr) Gpu::instance().wait_for_all();
}

}  // namespace

std::mutex& work_mutex() {
  static auto* const mutex = new std::mutex;
  return *mutex;
}

void require_not_exiting() {
  require<std::runtime_error>(exiting_thread == 0 || exiting_thread == thread_id(), "cuda",
                              "the process is exiting");
}

// `exit` destroys its thread's own objects first.
void watch_for_exit() {
  thread_local const struct Watch {
    ~Watch() {
      if (thread_id() == getpid()) close();
    }
  } watch;
}

void close_at_exit() { [[maybe_unused]] static const int is_registered = std::atexit(close); }

}  // namespace treadle::cuda
