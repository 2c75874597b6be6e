#pragma once

#include <vector>

#include "core/primitive.h"

namespace treadle {

/// Holds its inputs until it has run, and no longer, so that the last consumer can take them over.
struct Task {
  PrimitivePtr primitive;
  Inputs inputs;
  SmallVector<Array, 1> outputs;
};
using Schedule = std::vector<Task>;

/// The tasks that compute the lazy part of `roots`, in order and with elementwise nodes fused.
/// Their outputs become `scheduled`. Needs `graph_mutex`, and changes nothing if it throws.
Schedule schedule(std::span<const Array> roots);
/// Makes the outputs of tasks that have not run lazy again. Needs `graph_mutex`.
void unschedule(const Schedule& tasks);
/// The runs of elementwise nodes that `schedule` would fuse now. Needs `graph_mutex`.
std::vector<std::vector<const Node*>> fused_groups(std::span<const Array> roots);

}  // namespace treadle
