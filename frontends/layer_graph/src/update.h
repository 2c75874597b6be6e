#pragma once

#include <atomic>

#include "records.h"
#include "tensor_state.h"
#include "treadle/transforms.h"

namespace treadle::graph {

struct detail::OptimizerState {
  UpdateRule rule;
  /// Guards `options`.
  mutable std::mutex mutex;
  OptimizerOptions options;
  /// Changed only in a turn.
  std::atomic<Index> time_step = 1;
};

/// How many arrays the rule remembers for each tensor.
std::size_t state_count(const UpdateRule& rule);
/// Gives `tensor` the state for this kind of rule, with zeros for what it lacks.
void complete_optimizer_state(const Tensor& tensor, const UpdateRule& rule);

/// One tensor's part in an update. All values have the packing of the gradient.
struct Trainee {
  Tensor tensor;
  Value value;
  Value gradient;
  std::vector<Value> state;
  /// Elements that never change, as a range of the flattened tensor.
  std::pair<Index, Index> fixed;
};

/// Compiles the update of one optimizer, and again whenever its trainees or its options change.
class Updater {
 public:
  /// Replaces each trainee's value and state by the next, unevaluated.
  void apply(const UpdateRule& rule, const OptimizerOptions& options, Index time_step,
             std::vector<Trainee>& trainees);

 private:
  std::vector<Index> signature_;
  Function function_;
};

}  // namespace treadle::graph
