#pragma once

// NVIDIA's libraries register handlers for `exit` at any time, such as in the middle of a
// compilation, and crash if a thread is still inside them when those run. So other threads are
// shut out first.

#include <mutex>

namespace treadle::cuda {

/// Held by a routine, and while commands are sent.
std::mutex& work_mutex();

/// Throws if another thread is ending the process. The caller holds `work_mutex`.
void require_not_exiting();

/// On the main thread, has `exit` close the GPU before it runs any handler.
void watch_for_exit();
/// For a process that another thread ends: closes it before the handlers that there are now.
void close_at_exit();

}  // namespace treadle::cuda
