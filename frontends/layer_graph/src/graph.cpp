// Building a graph, and asking about it.

#include <algorithm>

#include "graph_state.h"

namespace treadle::graph {
namespace {

Tensors gathered(const Graph& graph, const Layer& layer, Tensors Node::* part) {
  const Turn turn;
  Tensors tensors;
  for (const Node& node : state_of(graph).structure.nodes) {
    if (node.layer == layer)
      tensors.insert(tensors.end(), (node.*part).begin(), (node.*part).end());
  }
  return tensors;
}

/// `text` for the inside of a DOT string.
std::string escaped(const std::string& text) {
  std::string safe;
  for (const char c : text) {
    if (c == '"' || c == '\\') safe += '\\';
    if (c == '&' || c == '\n') {
      safe += c == '&' ? "&amp;" : "\\n";
    } else {
      safe += static_cast<unsigned char>(c) < ' ' ? ' ' : c;
    }
  }
  return safe;
}

BatchCut cut_for(const GraphState& graph, const std::vector<std::pair<Tensor, Data>>& inputs,
                 Index batch_size) {
  if (batch_size == 0) return {};
  BatchAxes::Counts counts;
  bool are_named = graph.program != nullptr;
  for (const auto& [tensor, data] : inputs) {
    counts.emplace_back(tensor, elements_in(data, tensor));
    are_named = are_named && graph.program->named_ids.contains(tensor.id());
  }
  if (are_named) return graph.program->batch_axes.cut(batch_size, counts);
  Structure structure = graph.structure;
  for (const auto& [tensor, data] : inputs) {
    std::string name = tensor.label();
    while (!structure.inputs.emplace(name, tensor).second) name += '\'';
  }
  return BatchAxes(structure).cut(batch_size, counts);
}

}  // namespace

Graph::Graph() : state_(std::make_shared<GraphState>()) {}

Tensor Graph::add(const Layer& layer, const Tensor& source, const NodeOptions& options) {
  return add_with_results(layer, {source}, options)[0];
}

Tensor Graph::add(const Layer& layer, const Tensors& sources, const NodeOptions& options) {
  return add_with_results(layer, sources, options)[0];
}

Tensors Graph::add_with_results(const Layer& layer, const Tensors& sources,
                                const NodeOptions& options) {
  const Turn turn;
  require(!state_->program, layer.kind(), {"no node can be added to a graph that is compiled"});
  return state_->structure.nodes.emplace_back(make_node(layer, sources, options.is_frozen)).results;
}

std::vector<Layer> Graph::layers() const {
  const Turn turn;
  std::vector<Layer> layers;
  Ids seen;
  for (const Node& node : state_->structure.nodes) {
    if (seen.insert(node.layer.id()).second) layers.push_back(node.layer);
  }
  return layers;
}

Tensors Graph::sources_of(const Layer& layer) const {
  return gathered(*this, layer, &Node::sources);
}
Tensors Graph::results_of(const Layer& layer) const {
  return gathered(*this, layer, &Node::results);
}

std::optional<Device> Graph::device() const {
  const std::lock_guard lock(state_->mutex);
  return state_->program ? std::optional(state_->program->device) : std::nullopt;
}

std::string Graph::dot() const {
  const Turn turn;
  const Structure& structure = state_->structure;
  std::string text = "digraph MLCGraph {\n  node [shape=box];\n";
  for (const Layer& layer : layers())
    text += joined(
        {"  layer", layer.id(), " [label=\"", escaped(layer.label()), " (", layer.id(), ")\"];\n"});
  const auto add_tensor = [&](const Tensor& tensor) {
    std::string name = joined({"tensor", tensor.id()});
    text += joined({"  ", name, " [shape=ellipse, label=\"", escaped(tensor.label()), "\"];\n"});
    return name;
  };
  std::map<Id, std::string> origins;
  const auto add_edge = [&](const Tensor& tensor, const std::string& to) {
    const bool is_stopped =
        std::count(structure.stopped.begin(), structure.stopped.end(), tensor) > 0;
    text += joined({"  ", origins[tensor.id()], " -> ", to, " [label=\" ", tensor.shape(), "\"",
                    is_stopped ? ", style=dashed" : "", "];\n"});
  };
  Ids used;
  for (const Node& node : structure.nodes) {
    const std::string name = joined({"layer", node.layer.id()});
    for (const Tensor& source : node.sources) {
      if (!origins.contains(source.id())) origins[source.id()] = add_tensor(source);
      add_edge(source, name);
      used.insert(source.id());
    }
    for (const Tensor& result : node.results) origins[result.id()] = name;
  }
  for (const Node& node : structure.nodes) {
    for (const Tensor& result : node.results) {
      if (!used.contains(result.id())) add_edge(result, add_tensor(result));
    }
  }
  return text + "}\n";
}

void Graph::write(const std::vector<std::pair<Tensor, Data>>& inputs, Index batch_size) {
  const Turn turn;
  const BatchCut cut = cut_for(*state_, inputs, batch_size);
  const auto delivery = std::make_shared<Delivery>(Delivery{state_->id, {}, /*is_bound=*/true});
  std::vector<std::pair<Tensor, Array>> copies;
  for (const auto& [tensor, data] : inputs) {
    const Shape shape = cut.shape_of(tensor);
    cut.check_data(data, tensor);
    // A parameter's own data is older than what training has made of it.
    const bool is_trained =
        state_of(tensor).is_learned && std::ranges::count(state_->structure.parameters, tensor) > 0;
    if (is_trained && state_of(tensor).borrows(Access::address(data))) continue;
    copies.emplace_back(tensor, Access::copy(data, shape, tensor.dtype()));
    delivery->tensors.insert(tensor.id());
  }
  for (const auto& [tensor, copy] : copies) {
    detail::TensorState& state = state_of(tensor);
    if (state.is_learned && state_->role == Role::inference) {  // Training goes on from its own.
      state.fed = copy;
      state.fed_with = delivery;
    } else {
      state.overwrite(copy, delivery);
    }
  }
}

}  // namespace treadle::graph
