#include "backends/cuda/exit.h"

#include <sys/syscall.h>
#include <unistd.h>

#include <cstdlib>

#include "backends/cuda/gpu.h"
#include "base/error.h"

namespace treadle::cuda {
namespace {

long exiting_thread = 0;

void close() noexcept {
  if (is_forked()) return;
  {
    const std::lock_guard lock(work_mutex());
    exiting_thread = syscall(SYS_gettid);
  }
  if (DeviceMemory::instance() != nullptr) Gpu::instance().wait_for_all();
}

}  // namespace

std::mutex& work_mutex() {
  static auto* const mutex = new std::mutex;
  return *mutex;
}

void require_not_exiting() {
  require<std::runtime_error>(exiting_thread == 0 || exiting_thread == syscall(SYS_gettid), "cuda",
                              "the process is exiting");
}

// `exit` destroys its thread's own objects first.
void watch_for_exit() {
  thread_local const struct Watch {
    ~Watch() {
      if (syscall(SYS_gettid) == getpid()) close();
    }
  } watch;
}

void close_at_exit() { [[maybe_unused]] static const int is_registered = std::atexit(close); }

}  // namespace treadle::cuda
