#pragma once

// What the evaluator asks of the planner, in src/plan.

#include <vector>

#include "graph/primitive.h"

namespace treadle {

/// Holds its inputs until it has run, and no longer, so that the last consumer can take them over.
struct Task {
  PrimitivePtr primitive;
  Inputs inputs;
  SmallVector<Array, 1> outputs;
  /// How many of the tasks that follow may run as one with this.
  int joined = 0;
  /// The same for a longer run, which is tried first.
  int chained = 0;
};
using Schedule = std::vector<Task>;

/// The tasks that compute the lazy part of `roots`, in order. Their outputs become `scheduled`, for
/// `job`. Needs `graph_mutex`, and changes nothing if it throws.
Schedule schedule(std::span<const Array> roots, std::uint64_t job);
/// Makes the outputs of tasks that have not run lazy again. Needs `graph_mutex`.
void unschedule(const Schedule& tasks);
/// The runs of elementwise nodes that `schedule` would fuse now. Needs `graph_mutex`.
std::vector<std::vector<const Node*>> fused_groups(std::span<const Array> roots);

}  // namespace treadle
