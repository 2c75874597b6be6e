#pragma once

#include "plan.h"
#include "update.h"

namespace treadle::graph {

/// A forward pass, and its gradients if they have been computed. It keeps all that it started from,
/// so that a result which was fused away can be computed when someone asks for it.
struct Pass {
  /// Counts the passes of all graphs.
  std::uint64_t serial;
  BatchCut batch;
  Values leaves;
  /// Those whose values came with a batch.
  Ids fed_leaves;
  Array key;
  std::shared_ptr<Plan> plan = {};

  /// After a forward pass alone: unevaluated gradients, which hold the activations that they need,
  /// and the memory from which they will read the seeds.
  std::optional<Values> pending = {};
  std::vector<std::shared_ptr<std::byte[]>> seed_memory = {};

  bool has_gradients = false;
  Arrays seeds = {};
  Values gradients = {};

  /// Every result and every gradient, unevaluated, once one has been asked for.
  std::optional<Computed> inspection = {};
};

enum class Role : std::uint8_t { plain, inference, training };

/// All of it needs a turn, except to read the two members that `mutex` guards.
struct detail::GraphState : std::enable_shared_from_this<GraphState> {
  using Links = std::vector<std::weak_ptr<GraphState>>;

  static inline std::atomic<Id> next_id{0};

  const Id id = next_id++;
  Role role = Role::plain;
  Structure structure;
  std::optional<Layer> loss;

  std::mutex mutex;
  /// Null until it is compiled.
  std::shared_ptr<const Executable> program;
  std::optional<Optimizer> optimizer;

  /// A training graph's program without its losses, once it has run for inference with no labels.
  std::shared_ptr<const Executable> unlabelled_program;

  /// All graphs that are linked with each other, in order.
  std::shared_ptr<Links> links;
  std::map<Id, Tensor> user_gradients;
  std::map<Id, Tensor> gradient_tensors;
  /// The results that someone reads, which runs therefore store.
  Ids watched;

  std::uint64_t seed = next_seed();
  Index training_passes = 0;
  /// The optimizer's time step at this graph's last update.
  Index updated_at = 0;

  std::map<std::vector<Index>, std::shared_ptr<Plan>> plans;
  Updater updater;
  std::optional<Pass> pass;
  std::vector<LayerTiming> timings;
};
using detail::GraphState;

inline GraphState& state_of(const Graph& graph) { return *Access::pointer(graph); }
/// The other compiled graphs that it is linked with, in order.
std::vector<std::shared_ptr<GraphState>> peers_of(const GraphState& graph);

// In gradients.cpp: what flows between a graph, its user and its peers.

/// Adds to a training request what is differentiated, and what the objective is.
void ask_for_gradients(const GraphState& graph, Request& request);
/// The gradients from outside, for the results that the pass's plan seeds.
Arrays outside_gradients(const GraphState& graph, const Pass& pass);
/// `own`, plus what the peers have found for the same leaf.
Value summed_with_peers(const GraphState& graph, const Tensor& leaf, Value own);
/// From the last pass, whether or not it stored them.
std::optional<Value> recall_result(GraphState& graph, Id id);
std::optional<Value> recall_gradient(GraphState& graph, const Tensor& tensor);

}  // namespace treadle::graph
