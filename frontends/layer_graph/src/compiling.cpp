// Naming, compiling and linking a graph, and choosing what it trains.

#include <algorithm>

#include "graph_state.h"
#include "treadle/ops.h"

namespace treadle::graph {
namespace {

void take_nodes(GraphState& state, const std::vector<Graph>& graphs) {
  const Turn turn;
  std::map<std::uint64_t, const Node*> in_order;
  for (const Graph& graph : graphs) {
    for (const Node& node : state_of(graph).structure.nodes) in_order.emplace(node.serial, &node);
  }
  for (const auto& [serial, node] : in_order) state.structure.nodes.push_back(*node);
}

void add_names(NamedTensors& known, const NamedTensors& added) {
  for (const auto& [name, tensor] : added) {
    require(static_cast<bool>(tensor), "Graph", {"the tensor for '", name, "' is missing"});
    require(known.emplace(name, tensor).first->second == tensor, "Graph",
            {"the name '", name, "' belongs to another tensor"});
  }
}

/// Does nothing until a label has been named.
void attach_loss(Structure& structure, const Layer& loss) {
  NamedTensors unused = structure.labels;
  for (const Node& node : structure.nodes) {
    if (node.layer == loss) return;
    for (std::size_t i = 1; i < node.sources.size() && is_loss(node.layer); ++i)
      std::erase_if(unused, [&](const auto& named) { return named.second == node.sources[i]; });
  }
  require(!structure.nodes.empty(), "compile", {"the graph has no node to run"});
  if (unused.empty()) return;
  require(unused.size() == 1, "compile", {"the loss layer needs one label, got ", unused.size()});
  structure.nodes.push_back(
      make_node(loss, {structure.nodes.back().results[0], unused.begin()->second}, false));
}

void attach_label_weights(Structure& structure) {
  const NamedTensors& labels = structure.labels;
  for (const auto& [name, weights] : structure.label_weights) {
    const auto label = labels.size() == 1 ? labels.begin() : labels.find(name);
    bool is_used = false;
    for (Node& node : structure.nodes) {
      if (label != labels.end() && is_loss(node.layer) && node.sources.size() == 2 &&
          node.sources[1] == label->second) {
        node.sources.push_back(weights);
        make_node(node.layer, node.sources, false);  // Checks the shape.
      }
      is_used = is_used || std::count(node.sources.begin(), node.sources.end(), weights) > 0;
    }
    require(is_used, "compile", {"no loss has a label for the label weights '", name, "'"});
  }
}

void prepare_optimizer_state(const GraphState& state) {
  if (!state.program || !state.optimizer) return;
  const StreamScope scope(state.program->device);
  for (const Tensor& tensor : state.program->trainable)
    complete_optimizer_state(tensor, state.optimizer->rule());
}

/// An inference graph leaves out each loss whose labels it has no way to get. Those that were bound
/// through another graph belong to that one's batch.
Structure runnable_part(const GraphState& graph, const Structure& structure) {
  if (graph.role == Role::training) return structure;
  const Ids named = named_ids_of(structure);
  return without_losses(structure, [&](const Tensor& labels) {
    const detail::TensorState& state = state_of(labels);
    if (named.contains(state.id) || state.is_result) return false;
    if (state.written_with) return state.written_with->graph.value_or(graph.id) != graph.id;
    return !state.value && !state.borrowed;
  });
}

void mark_device(const Executable& program) {
  for (const Tensor& leaf : program.leaves) state_of(leaf).device = program.device;
  for (const Node& node : program.nodes) {
    state_of(node.layer).device = program.device;
    for (const Tensor& result : node.results) state_of(result).device = program.device;
  }
}

/// Replaces the structure, and with it the program if there are `options`.
void install(GraphState& state, Structure structure, const CompileOptions* options) {
  if (options != nullptr) {
    if (state.loss) attach_loss(structure, *state.loss);
    attach_label_weights(structure);
    std::shared_ptr<const Executable> program = std::make_shared<Executable>(
        runnable_part(state, structure), *options, state.role == Role::training);
    mark_device(*program);
    const std::lock_guard lock(state.mutex);
    state.program.swap(program);
  }
  state.structure = std::move(structure);
  state.unlabelled_program.reset();
  state.plans.clear();
  if (state.pass) state.pass->pending.reset();
  prepare_optimizer_state(state);
}

void amend(GraphState& state, Structure structure) {
  install(state, std::move(structure), state.program ? &state.program->options : nullptr);
}

void clear_padding_row(const Tensor& table, std::pair<Index, Index> row) {
  const std::optional<Value> value = own_value(table);
  if (!value) return;
  const Array cleared = reshape(
      subscript_update(flatten(value->plain()), {Range{row.first, row.second}}, 0), table.shape());
  eval({cleared});
  state_of(table).value = cleared;
}

/// Compiling has copied the data of inputs that had no name yet, as it does with constants.
void follow_borrowed_inputs(const Executable& program) {
  for (const Tensor& leaf : program.leaves) {
    detail::TensorState& state = state_of(leaf);
    const bool is_input =
        program.named_ids.contains(state.id) && !program.held_ids.contains(state.id);
    if (is_input && state.borrowed && !state.written_with && !state.is_learned) state.value.reset();
  }
}

NamedTensors names_of(const Graph& graph, NamedTensors Structure::* part) {
  const Turn turn;
  return state_of(graph).structure.*part;
}

bool is_result_of(const Structure& structure, const Tensor& tensor) {
  return std::any_of(structure.nodes.begin(), structure.nodes.end(), [&](const Node& node) {
    return std::count(node.results.begin(), node.results.end(), tensor) > 0;
  });
}

std::size_t bytes_of(const Tensor& tensor) {
  return element_count(tensor.shape()) * size_of(tensor.dtype());
}

}  // namespace

void RunnableGraph::add_inputs(const NamedTensors& inputs, const NamedTensors& labels,
                               const NamedTensors& label_weights) {
  const Turn turn;
  GraphState& state = state_of(*this);
  Structure structure = state.structure;
  add_names(structure.inputs, inputs);
  add_names(structure.labels, labels);
  add_names(structure.label_weights, label_weights);
  amend(state, std::move(structure));
  if (state.program) follow_borrowed_inputs(*state.program);
}

void RunnableGraph::add_outputs(const NamedTensors& outputs) {
  const Turn turn;
  Structure structure = state_of(*this).structure;
  add_names(structure.outputs, outputs);
  amend(state_of(*this), std::move(structure));
}

NamedTensors RunnableGraph::inputs() const { return names_of(*this, &Structure::inputs); }
NamedTensors RunnableGraph::labels() const { return names_of(*this, &Structure::labels); }
NamedTensors RunnableGraph::outputs() const { return names_of(*this, &Structure::outputs); }
NamedTensors RunnableGraph::label_weights() const {
  return names_of(*this, &Structure::label_weights);
}

void RunnableGraph::compile(const CompileOptions& options) {
  const Turn turn;
  GraphState& state = state_of(*this);
  CompileOptions resolved = options;
  resolved.device = options.device ? *options.device : default_device();
  const StreamScope scope(*resolved.device);
  require(options.link_graphs || !state.links, "compile",
          {"a linked graph needs the option to link graphs"});
  install(state, state.structure, &resolved);
  state.pass.reset();

  const Executable& program = *state.program;
  for (const Tensor& leaf : program.leaves) {
    if (!program.named_ids.contains(leaf.id()) && !state_of(leaf).is_result) settled_value(leaf);
    const auto row = program.fixed_elements.find(leaf.id());
    if (row != program.fixed_elements.end()) clear_padding_row(leaf, row->second);
  }
}

void RunnableGraph::link(const std::vector<RunnableGraph>& later) {
  const Turn turn;
  std::vector<std::shared_ptr<GraphState>> members;
  const auto join = [&](const RunnableGraph& graph) {
    const std::shared_ptr<GraphState>& state = Access::pointer(graph);
    require(!state->program || state->program->options.link_graphs, "link",
            {"each graph must be compiled with the option to link graphs"});
    for (const auto& link : state->links ? *state->links : GraphState::Links{state}) {
      const std::shared_ptr<GraphState> member = link.lock();
      if (member && std::count(members.begin(), members.end(), member) == 0)
        members.push_back(member);
    }
  };
  join(*this);
  for (const RunnableGraph& graph : later) {
    require(&state_of(graph) != &state_of(*this), "link", {"a graph cannot be linked with itself"});
    join(graph);
  }
  const auto links = std::make_shared<GraphState::Links>(members.begin(), members.end());
  for (const auto& member : members) {
    member->links = links;
    for (const auto& other : members) {
      if (other == member) continue;
      for (const Node& node : other->structure.nodes) {
        for (const Tensor& source : node.sources) member->watched.insert(source.id());
      }
    }
  }
}

std::size_t RunnableGraph::device_memory_size() const {
  const Turn turn;
  const GraphState& state = state_of(*this);
  const bool trains = state.role == Role::training;
  std::size_t bytes = 0;
  for (const Node& node : state.program ? state.program->nodes : state.structure.nodes) {
    for (const Tensor& result : node.results)
      bytes += bytes_of(result) * (trains && is_floating(result.dtype()) ? 2 : 1);
  }
  if (!state.program) return bytes;
  const std::size_t remembered = state.optimizer ? state_count(state.optimizer->rule()) : 0;
  for (const Tensor& tensor : state.program->trainable)
    bytes += bytes_of(tensor) +
             remembered * element_count(tensor.shape()) * size_of(optimizer_state_dtype(tensor));
  return bytes;
}

std::vector<LayerTiming> RunnableGraph::layer_timings() const {
  const Turn turn;
  return state_of(*this).timings;
}

InferenceGraph::InferenceGraph(const std::vector<Graph>& graphs) {
  state_of(*this).role = Role::inference;
  take_nodes(state_of(*this), graphs);
}

TrainingGraph::TrainingGraph(const std::vector<Graph>& graphs, const std::optional<Layer>& loss,
                             const std::optional<Optimizer>& optimizer) {
  if (loss)
    require(is_loss(*loss), "TrainingGraph", {"a layer of kind ", loss->kind(), " is not a loss"});
  GraphState& state = state_of(*this);
  state.role = Role::training;
  state.loss = loss;
  state.optimizer = optimizer;
  take_nodes(state, graphs);
}

std::optional<Optimizer> TrainingGraph::optimizer() const {
  const std::lock_guard lock(state_of(*this).mutex);
  return state_of(*this).optimizer;
}

void TrainingGraph::set_optimizer(const Optimizer& optimizer) {
  const Turn turn;
  GraphState& state = state_of(*this);
  {
    const std::lock_guard lock(state.mutex);
    state.optimizer = optimizer;
  }
  state.updater = {};
  state.updated_at = 0;
  prepare_optimizer_state(state);
}

void TrainingGraph::set_parameters(const Tensors& parameters) {
  const Turn turn;
  for (const Tensor& tensor : parameters) {
    require(is_floating(tensor.dtype()) && !state_of(tensor).is_result, "TrainingGraph",
            {tensor, " cannot be trained: it is not floating, or is a layer's result"});
  }
  Structure structure = state_of(*this).structure;
  structure.parameters = parameters;
  amend(state_of(*this), std::move(structure));
}

void TrainingGraph::stop_gradients(const Tensors& tensors) {
  const Turn turn;
  Structure structure = state_of(*this).structure;
  for (const Tensor& tensor : tensors) {
    bool is_known = is_result_of(structure, tensor);
    for (const Node& node : structure.nodes) {
      for (const Tensors* read : {&node.sources, &node.layer.weights()})
        is_known = is_known || std::count(read->begin(), read->end(), tensor) > 0;
    }
    require(is_known, "TrainingGraph", {tensor, " is not part of this graph"});
    structure.stopped.push_back(tensor);
  }
  amend(state_of(*this), std::move(structure));
}

Tensor TrainingGraph::gradient_of(const Tensor& tensor) const {
  const Turn turn;
  GraphState& state = state_of(*this);
  require(state.program != nullptr, "TrainingGraph", {"the graph has not been compiled"});
  const Executable& program = *state.program;
  const Id id = tensor.id();
  require(program.result_ids.contains(id) || program.leaf_ids.contains(id), "TrainingGraph",
          {tensor, " is not part of this graph"});
  const bool exists = state_of(tensor).is_result ||
                      (program.trainable_ids.contains(id) && state_of(tensor).is_updatable) ||
                      (program.options.input_gradients && !program.held_ids.contains(id));
  if (!exists || !is_floating(tensor.dtype())) return {};
  Tensor& gradient = state.gradient_tensors[id];
  if (gradient) return gradient;
  gradient = Tensor::placeholder(tensor.descriptor());
  state_of(gradient).device = program.device;
  state_of(gradient).recall = [owner = state.weak_from_this(), tensor] {
    const std::shared_ptr<GraphState> graph = owner.lock();
    return graph ? recall_gradient(*graph, tensor) : std::nullopt;
  };
  return gradient;
}

Tensor TrainingGraph::user_gradient_of(const Tensor& result) {
  const Turn turn;
  GraphState& state = state_of(*this);
  require(is_floating(result.dtype()) && is_result_of(state.structure, result), "TrainingGraph",
          {result, " is not a floating result of this graph"});
  if (!state.user_gradients.contains(result.id()))
    state.user_gradients[result.id()] = Tensor::filled(result.descriptor(), 0);
  state.watched.insert(result.id());
  return state.user_gradients[result.id()];
}

void TrainingGraph::synchronize() const {
  const Turn turn;
  const std::shared_ptr<const Executable> program = state_of(*this).program;
  if (!program) return;
  for (const Tensor& leaf : program->leaves) {
    if (program->held_ids.contains(leaf.id()) || program->trainable_ids.contains(leaf.id()))
      leaf.synchronize();
  }
}

}  // namespace treadle::graph
