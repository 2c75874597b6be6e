#pragma once

#include <set>

#include "lowering.h"
#include "treadle/graph/graph.h"

namespace treadle::graph {

using Ids = std::set<Id>;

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

/// Which axis of an input a smaller batch shortens.
class BatchAxes {
 public:
  explicit BatchAxes(const Structure& structure);

  /// `batch_size`, or for zero the declared size. Throws if it is out of range.
  Index resolve(Index batch_size) const;
  Shape shape_of(const Tensor& tensor, Index batch_size) const;

 private:
  Index declared_ = 1;
  /// For the tensors whose use says which axis it is. -1 is none.
  std::map<Id, int> axes_;
};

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
