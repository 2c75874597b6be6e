#pragma once

// Which axes of a node's sources and results belong together, in the manner of einsum's subscripts.

#include "treadle/graph/layers.h"

namespace treadle::graph {

/// One source or result of a node. Axes with the same label run along the same thing, unless one of
/// them has length one.
struct AxisLabels {
  /// The label of an axis in which the node names positions.
  static constexpr int fixed = -1;
  /// That of an axis which the layer takes for features, steps or pixels.
  static constexpr int feature = -2;

  /// The shape in which the layer sees the tensor's elements, and a label for each axis of it.
  Shape view;
  Axes labels;
  /// Whether the layer takes the part that a smaller batch needs, if it is given the whole.
  bool is_cut_by_layer = false;
};

struct NodeLabels {
  std::vector<AxisLabels> sources;
  std::vector<AxisLabels> results;
};

/// For a node whose shapes have been checked.
NodeLabels label_axes(const Layer& layer, const Tensors& sources,
                      const std::vector<Shape>& results);
/// For the weights of a loss with these predictions.
AxisLabels label_loss_weights(const Tensor& weights, const Tensor& predictions);

}  // namespace treadle::graph
