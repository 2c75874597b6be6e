#include "program.h"

#include <algorithm>

#include "treadle/ops/creation.h"

namespace treadle::graph {
namespace {

std::atomic<std::uint64_t> next_serial{0};

Ids named_ids_of(const Structure& structure) {
  Ids ids;
  for (const NamedTensors* names :
       {&structure.inputs, &structure.labels, &structure.label_weights}) {
    for (const auto& [name, tensor] : *names) ids.insert(tensor.id());
  }
  return ids;
}

bool has_own_value(const Tensor& tensor) {
  const detail::TensorState& state = state_of(tensor);
  return state.is_result || state.borrowed || (state.value && !state.is_from_batch);
}

/// Leaves out each loss whose labels the graph has no way to get, and all that uses it.
Structure without_unlabelled_losses(Structure structure) {
  const Ids named = named_ids_of(structure);
  Ids dropped;
  std::erase_if(structure.nodes, [&](const Node& node) {
    bool drops = false;
    for (std::size_t i = 0; i < node.sources.size(); ++i) {
      const Tensor& source = node.sources[i];
      drops =
          drops || dropped.contains(source.id()) ||
          (i > 0 && is_loss(node.layer) && !named.contains(source.id()) && !has_own_value(source));
    }
    for (const Tensor& result : node.results) {
      if (drops) dropped.insert(result.id());
    }
    return drops;
  });
  return structure;
}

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

int first_long_axis(const Shape& shape) {
  return static_cast<int>(
      std::find_if(shape.begin(), shape.end() - 1, [](Index n) { return n > 1; }) - shape.begin());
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
  for (const Value& result : lower_node(environment, node, 0)) {
    TensorDescriptor descriptor(result.shape, result.array.dtype());
    const TensorDescriptor& first = sources[0].descriptor();
    if (node.results.empty() && !first.sequence_lengths.empty() && result.shape.size() >= 2 &&
        result.shape[0] == first.shape[0] && result.shape[1] == first.shape[1] &&
        !layer.as<Transpose>()) {
      descriptor.sequence_lengths = first.sequence_lengths;
      descriptor.sorted_sequences = first.sorted_sequences;
    }
    node.results.push_back(Tensor::placeholder(descriptor));
    state_of(node.results.back()).is_result = true;
  }
  return node;
}

BatchAxes::BatchAxes(const Structure& structure) {
  const Ids named = named_ids_of(structure);
  if (!structure.nodes.empty()) declared_ = structure.nodes[0].sources[0].shape()[0];
  const auto starts_with_name = [&](const Node& node) {
    return named.contains(node.sources[0].id());
  };
  const auto first = std::find_if(structure.nodes.begin(), structure.nodes.end(), starts_with_name);
  if (first != structure.nodes.end()) declared_ = first->sources[0].shape()[0];

  for (const Tensor& parameter : structure.parameters) axes_[parameter.id()] = -1;
  for (const Node& node : structure.nodes) {
    const Shape& leading = node.sources[0].shape();
    for (std::size_t i = 1; i < node.sources.size() && leading[0] == declared_; ++i) {
      const Tensor& source = node.sources[i];
      int axis = first_long_axis(source.shape());
      if (is_loss(node.layer)) {
        if (i == 2 && label_weights_shape(source.shape(), leading)[0] == 1) axis = -1;
      } else if (const auto* lstm = node.layer.as<Lstm>()) {
        const bool stacks = lstm->layers > 1 || lstm->is_bidirectional;
        const int rank = static_cast<int>(source.shape().size());
        if (stacks && is_floating(source.dtype())) axis = rank >= 3 ? rank - 2 : -1;
      } else if (node.layer.as<MultiheadAttention>()) {
        axis = 0;
      } else {
        continue;
      }
      axes_.emplace(source.id(), axis >= 0 && source.shape()[axis] % declared_ == 0 ? axis : -1);
    }
  }
}

Index BatchAxes::resolve(Index batch_size) const {
  require(batch_size >= 0 && batch_size <= declared_, "run",
          {"the batch size must be from 0 to the declared ", declared_, ", got ", batch_size});
  return batch_size == 0 ? declared_ : batch_size;
}

Shape BatchAxes::shape_of(const Tensor& tensor, Index batch_size) const {
  Shape shape = tensor.shape();
  const auto known = axes_.find(tensor.id());
  const int axis = known != axes_.end() ? known->second : shape[0] == declared_ ? 0 : -1;
  if (axis >= 0) shape[axis] = shape[axis] / declared_ * batch_size;
  return shape;
}

Executable::Executable(Structure given, const CompileOptions& compile_options, bool can_train)
    : Structure(can_train ? std::move(given) : without_unlabelled_losses(std::move(given))),
      options(compile_options),
      device(options.device ? *options.device : default_device()),
      batch_axes(*this),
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
      for (const Tensor& tensor : *held) {
        note_leaf(tensor);
        held_ids.insert(tensor.id());
      }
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
    require(named_ids.contains(id) || held_ids.contains(id) || has_own_value(leaf), "compile",
            {leaf, " has no data, and has not been named as an input or a label"});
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
