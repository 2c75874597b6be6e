#pragma once

// Running the tasks of one schedule.

#include "graph/schedule.h"
#include "runtime/stop.h"

namespace treadle {

struct Errors {
  std::exception_ptr first;           ///< Of a task that has failed for good.
  std::exception_ptr lack_of_memory;  ///< Of the first task that is left.
};

/// Leaves in `tasks` those that `stop`, or a lack of memory, has kept from running. With no `stop`,
/// all run or fail.
Errors run_in_order(Schedule& tasks, std::optional<StopFlags> stop);
/// Runs them on the CPU, unseen by the profiler, and throws the first error.
void run_privately(Schedule& tasks);

/// The GPU's back end, or null until that has been used.
const Backend* gpu();

}  // namespace treadle
