#include <algorithm>

#include "graph_state.h"
#include "treadle/ops.h"

namespace treadle::graph {
namespace {

/// What the gradient of the objective flows into.
Ids reached_by(const Executable& program, const Request& request) {
  Ids reached;
  const auto reach = [&](const Tensors& tensors) {
    for (const Tensor& tensor : tensors) {
      if (program.carries_gradient(tensor)) reached.insert(tensor.id());
    }
  };
  reach(request.summed);
  reach(request.seeded);
  const auto is_reached = [&](const Tensor& tensor) { return reached.contains(tensor.id()); };
  for (auto node = program.nodes.rbegin(); node != program.nodes.rend(); ++node) {
    if (std::none_of(node->results.begin(), node->results.end(), is_reached)) continue;
    reach(node->sources);
    reach(node->layer.weights());
  }
  return reached;
}

bool takes_gradient_of(const GraphState& peer, const Tensor& tensor) {
  return peer.role == Role::training && peer.program->leaf_ids.contains(tensor.id());
}

/// Widens a request to every result, and if it has gradients, to all of them.
Request inspecting(const Executable& program, Request request) {
  request.is_optimized = false;
  request.results.clear();
  for (const Node& node : program.nodes)
    request.results.insert(request.results.end(), node.results.begin(), node.results.end());
  if (!request.is_training) return request;
  request.differentiated.clear();
  for (const Tensors* tensors : {&program.leaves, &std::as_const(request.results)}) {
    for (const Tensor& tensor : *tensors) {
      if (is_floating(tensor.dtype())) request.differentiated.push_back(tensor);
    }
  }
  return request;
}

const Computed& inspection_of(GraphState& graph, Pass& pass) {
  if (!pass.inspection) {
    const std::shared_ptr<const Executable>& program = pass.plan->program();
    Request request = inspecting(*program, pass.plan->request());
    if (!pass.has_gradients) request.differentiated = request.seeded = {};
    Plan plan(program, std::move(request), graph.seed, pass.batch, pass.leaves);
    pass.inspection = plan(pass.leaves, pass.key, pass.has_gradients ? pass.seeds : Arrays{});
  }
  return *pass.inspection;
}

/// What the graph's own last gradient pass gives for a tensor of its own.
std::optional<Value> own_gradient(GraphState& graph, const Tensor& tensor) {
  if (!graph.pass || !graph.pass->has_gradients) return std::nullopt;
  const StreamScope scope(graph.program->device);
  Pass& pass = *graph.pass;
  const Values& known =
      pass.gradients.contains(tensor.id()) ? pass.gradients : inspection_of(graph, pass).gradients;
  const auto found = known.find(tensor.id());
  if (found == known.end()) return std::nullopt;
  return found->second;
}

Value sum_of(const Tensor& tensor, const Value& a, const Value& b) {
  require(a.shape == b.shape, "link",
          {"linked graphs have run with ", tensor, " in the shapes ", a.shape, " and ", b.shape});
  return a.with(a.array + b.packed_as(a.packing()).array);
}

}  // namespace

std::vector<std::shared_ptr<GraphState>> peers_of(const GraphState& graph) {
  std::vector<std::shared_ptr<GraphState>> peers;
  if (!graph.links) return peers;
  for (const std::weak_ptr<GraphState>& link : *graph.links) {
    std::shared_ptr<GraphState> peer = link.lock();
    if (peer && peer.get() != &graph && peer->program) peers.push_back(std::move(peer));
  }
  return peers;
}

void ask_for_gradients(const GraphState& graph, Request& request) {
  const Executable& program = *graph.program;
  const auto peers = peers_of(graph);
  for (const Node& node : program.nodes) {
    for (const Tensor& result : node.results) {
      if (!is_floating(result.dtype())) continue;
      bool is_seeded = graph.user_gradients.contains(result.id());
      for (const auto& peer : peers) is_seeded = is_seeded || takes_gradient_of(*peer, result);
      if (is_seeded) request.seeded.push_back(result);
      if (program.options.debug_layers && node.layer.is_debugged())
        request.differentiated.push_back(result);
    }
  }
  request.summed = program.losses;
  if (request.summed.empty() && request.seeded.empty() &&
      is_floating(program.last_result().dtype()))
    request.summed = {program.last_result()};

  const Ids reached = reached_by(program, request);
  for (const Tensor& leaf : program.leaves) {
    const Id id = leaf.id();
    bool is_wanted = program.trainable_ids.contains(id)
                         ? state_of(leaf).is_updatable
                         : program.options.input_gradients && !program.held_ids.contains(id);
    for (const auto& peer : peers) is_wanted = is_wanted || peer->program->result_ids.contains(id);
    if (is_wanted && reached.contains(id)) request.differentiated.push_back(leaf);
  }
}

Arrays outside_gradients(const GraphState& graph, const Pass& pass) {
  Arrays seeds;
  for (const Tensor& result : pass.plan->request().seeded) {
    const Shape& shape = pass.plan->shape_of(result);
    Value total = zeros(shape, result.dtype());
    if (const auto user = graph.user_gradients.find(result.id());
        user != graph.user_gradients.end())
      total = cut_to_batch(user->second, current_value(user->second).value(), shape);
    for (const auto& peer : peers_of(graph)) {
      if (!takes_gradient_of(*peer, result)) continue;
      require(peer->pass && peer->pass->has_gradients && peer->pass->serial > pass.serial, "link",
              {"a linked graph uses ", result,
               ", and has not run its forward and gradient passes since that was computed"});
      if (const std::optional<Value> part = own_gradient(*peer, result))
        total = sum_of(result, total, *part);
    }
    seeds.push_back(total.plain());
  }
  return seeds;
}

Value summed_with_peers(const GraphState& graph, const Tensor& leaf, Value own) {
  for (const auto& peer : peers_of(graph)) {
    if (!takes_gradient_of(*peer, leaf)) continue;
    if (const std::optional<Value> part = own_gradient(*peer, leaf)) own = sum_of(leaf, own, *part);
  }
  return own;
}

std::optional<Value> recall_result(GraphState& graph, Id id) {
  if (!graph.pass) return std::nullopt;
  const StreamScope scope(graph.program->device);
  graph.watched.insert(id);
  return inspection_of(graph, *graph.pass).results.at(id);
}

std::optional<Value> recall_gradient(GraphState& graph, const Tensor& tensor) {
  std::optional<Value> own = own_gradient(graph, tensor);
  if (!own || graph.program->result_ids.contains(tensor.id())) return own;
  for (const auto& peer : peers_of(graph)) {  // Its maker has the whole sum.
    if (!peer->program->result_ids.contains(tensor.id())) continue;
    if (std::optional<Value> whole = own_gradient(*peer, tensor)) return whole;
  }
  const StreamScope scope(graph.program->device);
  return summed_with_peers(graph, tensor, *own);
}

}  // namespace treadle::graph
