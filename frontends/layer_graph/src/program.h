#pragma once

#include "lowering.h"
#include "treadle/graph/graph.h"

namespace treadle::graph {

/// What a graph's user has said about it.
struct Structure {
  std::vector<Node> nodes;
  NamedTensors inputs;
  NamedTensors labels;
  NamedTensors label_weights;
  NamedTensors outputs;
  Tensors stopped;
  Tensors parameters;
};

/// A node, whose results are placeholders of the right shapes.
Node make_node(const Layer& layer, const Tensors& sources, bool is_frozen);

/// The inputs, labels and label weights.
Ids named_ids_of(const Structure& structure);
/// The tensors that layers hold.
Ids held_ids_of(const Structure& structure);
/// Leaves out each loss for whose labels or label weights `is_missing` holds, and all that uses it.
Structure without_losses(Structure structure, const std::function<bool(const Tensor&)>& is_missing);

/// A structure that is ready to run, with what follows from it. It never changes.
struct Executable : Structure {
  Executable(Structure given, const CompileOptions& compile_options, bool can_train);

  /// Whether a gradient can flow through `tensor`.
  bool carries_gradient(const Tensor& tensor) const;
  const Tensor& last_result() const { return nodes.back().results[0]; }

  CompileOptions options;
  Device device;
  BatchAxes batch_axes;
  /// The tensors that nodes read and no node makes, and those of them that a layer holds.
  Tensors leaves;
  Ids leaf_ids;
  Ids held_ids;
  Ids named_ids;
  Ids result_ids;
  Ids stopped_ids;
  /// The weights and parameters, short of frozen ones.
  Tensors trainable;
  Ids trainable_ids;
  /// The results that come of a loss, and that nothing uses.
  Tensors losses;
  /// The padding row of an embedding's weights.
  std::map<Id, std::pair<Index, Index>> fixed_elements;
};

}  // namespace treadle::graph
