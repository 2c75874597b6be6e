#pragma once

// Which value each leaf of a forward pass has: the job's data, its own, or an earlier batch.

#include "run.h"

namespace treadle::graph {

/// All of it needs a turn.
class Feeding {
 public:
  Feeding(const GraphState& graph, const Executable& program, const Job& job)
      : graph_(graph), program_(program), job_(job) {}

  /// Whether a pass for inference has labels that belong to its inputs.
  bool has_labels() const;
  /// Throws if the graph cannot run with that batch size.
  BatchCut batch() const;
  /// Copies the job's data into its tensors, unless data is missing, and gives all leaves.
  Values load(const BatchCut& cut) const;
  /// The leaves that get a batch's data, and not their own value.
  Ids fed_leaves() const;

 private:
  enum class Origin : std::uint8_t { job, own, earlier_run, none };

  Origin origin_of(const Tensor& leaf) const;
  const Delivery* delivery_of(const Tensor& leaf) const;
  std::optional<Value> held_value(const Tensor& leaf) const;
  bool has_outlived_its_inputs(const Tensor& labels) const;
  void check_data() const;
  std::string name_of(const Tensor& leaf) const;

  const GraphState& graph_;
  const Executable& program_;
  const Job& job_;
};

}  // namespace treadle::graph
