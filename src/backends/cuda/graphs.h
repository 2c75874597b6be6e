#pragma once

#include <string>
#include <unordered_map>

#include "backends/cuda/commands.h"

namespace treadle::cuda {

/// The CUDA graphs of segments that recur. Two segments share one if they have the same place in
/// their batches, the same kernels, and the very same library calls.
class Graphs {
 public:
  Graphs();

  /// False if the segment has no graph yet, and must be sent command by command.
  bool replay(const Segment& segment, unsigned place, Handle stream);

 private:
  struct Graph {
    Graph() = default;
    Graph(const Graph&) = delete;
    Graph& operator=(const Graph&) = delete;
    ~Graph();

    int sightings = 0;
    std::uint64_t last_use = 0;
    Handle captured = nullptr;
    Handle executable = nullptr;
    /// For each command that is a kernel.
    std::vector<Handle> nodes;
    /// What the executable graph now runs.
    Segment held;
  };

  void capture(Graph& graph, const Segment& segment) const;
  void forget_older_half();

  Handle capture_stream_ = nullptr;
  std::unordered_map<std::string, Graph> graphs_;
  std::string key_;
  std::uint64_t clock_ = 0;
};

}  // namespace treadle::cuda
