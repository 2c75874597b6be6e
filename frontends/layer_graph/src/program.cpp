#include "program.h"

#include <algorithm>

#include "axis_labels.h"
#include "treadle/ops/creation.h"

namespace treadle::graph {
namespace {

std::atomic<std::uint64_t> next_serial{0};

Tensors unused_losses(const std::vector<Node>& nodes) {
  Tensors losses;
  Ids descendants;
  for (const Node& node : nodes) {
    if (!is_floating(node.results[0].dtype())) continue;
    bool descends = is_loss(node.layer);
    for (const Tensor& source : node.sources) {
      descends = descends || descendants.contains(source.id());
      std::erase(losses, source);
    }
    if (!descends) continue;
    for (const Tensor& result : node.results) {
      descendants.insert(result.id());
      losses.push_back(result);
    }
  }
  return losses;
}

/// Whether a result has the sequences and the steps of a source as its first two axes. Layers that
/// take these for features pass them on from their first source to their first result.
bool keeps_steps(const NodeLabels& labels, std::size_t source, std::size_t result) {
  const AxisLabels& from = labels.sources[source];
  const AxisLabels& to = labels.results[result];
  if (from.is_cut_by_layer) return false;
  for (int axis = 0; axis < 2; ++axis) {
    const bool are_labelled = from.labels[axis] >= 0 && to.labels[axis] >= 0;
    if (are_labelled ? from.labels[axis] != to.labels[axis] : source + result > 0) return false;
  }
  return true;
}

/// A step counts if it does in each source that has lengths.
void inherit_lengths(TensorDescriptor& result, const TensorDescriptor& source) {
  Shape& lengths = result.sequence_lengths;
  if (lengths.empty()) {
    lengths = source.sequence_lengths;
    result.sorted_sequences = true;
  }
  for (std::size_t i = 0; i < lengths.size(); ++i)
    lengths[i] = std::min(lengths[i], source.sequence_lengths[i]);
  result.sorted_sequences = result.sorted_sequences && source.sorted_sequences;
}

std::vector<TensorDescriptor> describe_results(const Node& node, const Results& results) {
  std::vector<Shape> shapes;
  for (const Value& result : results) shapes.push_back(result.shape);
  const NodeLabels labels = label_axes(node.layer, node.sources, shapes);
  std::vector<TensorDescriptor> described;
  for (std::size_t result = 0; result < results.size(); ++result) {
    const Shape& shape = shapes[result];
    described.emplace_back(shape, results[result].array.dtype());
    for (std::size_t source = 0; source < node.sources.size() && shape.size() >= 2; ++source) {
      const TensorDescriptor& given = node.sources[source].descriptor();
      if (!given.sequence_lengths.empty() && given.shape[0] == shape[0] &&
          given.shape[1] == shape[1] && keeps_steps(labels, source, result))
        inherit_lengths(described.back(), given);
    }
  }
  return described;
}

}  // namespace

Node make_node(const Layer& layer, const Tensors& sources, bool is_frozen) {
  const StreamScope scope(DeviceType::cpu);
  Node node{layer, sources, {}, is_frozen, next_serial++};
  Environment environment;
  for (const Tensors* tensors :
       {&sources, &layer.weights(), &std::as_const(state_of(layer).untrained)}) {
    for (const Tensor& tensor : *tensors) {
      require(static_cast<bool>(tensor), layer.kind(), {"a source is missing"});
      environment.values.emplace(tensor.id(), zeros(tensor.shape(), tensor.dtype()));
    }
  }
  for (const TensorDescriptor& descriptor :
       describe_results(node, lower_node(environment, node, 0))) {
    node.results.push_back(Tensor::placeholder(descriptor));
    state_of(node.results.back()).is_result = true;
  }
  return node;
}

Ids named_ids_of(const Structure& structure) {
  Ids ids;
  for (const NamedTensors* names :
       {&structure.inputs, &structure.labels, &structure.label_weights}) {
    for (const auto& [name, tensor] : *names) ids.insert(tensor.id());
  }
  return ids;
}

Ids held_ids_of(const Structure& structure) {
  Ids ids;
  for (const Node& node : structure.nodes) {
    for (const Tensor& tensor : node.layer.weights()) ids.insert(tensor.id());
    for (const Tensor& tensor : state_of(node.layer).untrained) ids.insert(tensor.id());
  }
  return ids;
}

Structure without_losses(Structure structure,
                         const std::function<bool(const Tensor&)>& is_missing) {
  Ids dropped;
  std::erase_if(structure.nodes, [&](const Node& node) {
    bool drops = false;
    for (std::size_t i = 0; i < node.sources.size(); ++i) {
      const Tensor& source = node.sources[i];
      drops = drops || dropped.contains(source.id()) ||
              (i > 0 && is_loss(node.layer) && is_missing(source));
    }
    for (const Tensor& result : node.results) {
      if (drops) dropped.insert(result.id());
    }
    return drops;
  });
  return structure;
}

Executable::Executable(Structure given, const CompileOptions& compile_options, bool can_train)
    : Structure(std::move(given)),
      options(compile_options),
      device(options.device ? *options.device : default_device()),
      batch_axes(*this),
      held_ids(held_ids_of(*this)),
      named_ids(named_ids_of(*this)),
      losses(unused_losses(nodes)) {
  require(!nodes.empty(), "compile", {"the graph has no node to run"});
  const auto note_leaf = [&](const Tensor& tensor) {
    if (!result_ids.contains(tensor.id()) && leaf_ids.insert(tensor.id()).second)
      leaves.push_back(tensor);
  };
  Ids frozen;
  Ids weights;
  for (const Node& node : nodes) {
    for (const Tensor& source : node.sources) note_leaf(source);
    for (const Tensors* held :
         {&node.layer.weights(), &std::as_const(state_of(node.layer).untrained)}) {
      for (const Tensor& tensor : *held) note_leaf(tensor);
    }
    for (const Tensor& weight : node.layer.weights())
      (node.is_frozen ? frozen : weights).insert(weight.id());
    for (const Tensor& result : node.results) result_ids.insert(result.id());
    if (const auto* table = node.layer.as<Embedding>(); table != nullptr && table->padding_index) {
      const Index first = *table->padding_index * table->dimension;
      fixed_elements[table->weights.id()] = {first, first + table->dimension};
    }
  }
  for (const Tensor& tensor : stopped) stopped_ids.insert(tensor.id());
  for (const Tensor& tensor : parameters) {
    require(leaf_ids.contains(tensor.id()), "compile",
            {"the parameter ", tensor, " is not an input or a weight of this graph"});
    weights.insert(tensor.id());
  }
  for (const Tensor& leaf : leaves) {
    const Id id = leaf.id();
    if (!can_train || !weights.contains(id) || frozen.contains(id) || state_of(leaf).is_result)
      continue;
    trainable.push_back(leaf);
    trainable_ids.insert(id);
  }
  for (const NamedTensors* names : {&inputs, &labels, &label_weights}) {
    for (const auto& [name, tensor] : *names) {
      require(!result_ids.contains(tensor.id()), "compile",
              {"the input '", name, "' is a result of this graph"});
    }
  }
}

bool Executable::carries_gradient(const Tensor& tensor) const {
  return is_floating(tensor.dtype()) && !stopped_ids.contains(tensor.id());
}

}  // namespace treadle::graph
