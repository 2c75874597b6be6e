#pragma once

#include "graph_state.h"

namespace treadle::graph {

/// Data for a tensor, which has been checked.
struct Load {
  Tensor tensor;
  Shape shape;
  Data data;
  /// Where the caller had it.
  const void* address;
};

/// One call of `run`, or of one of its parts.
struct Job {
  bool has_forward = false;
  bool has_backward = false;
  bool has_update = false;
  RunOptions options = {};
  std::vector<Load> loads = {};
  /// Unless it takes the values that the tensors hold to tell.
  std::optional<BatchCut> batch = {};
  /// The optimizer, and its options when the call was made.
  std::optional<Optimizer> optimizer = {};
  OptimizerOptions optimizer_options = {};
};

/// Gives the last result. Needs a turn. No weight and no state changes until all has been computed.
Tensor execute(GraphState& graph, const Job& job);

}  // namespace treadle::graph
