#include "axis_labels.h"

#include <algorithm>

#include "lowering.h"

namespace treadle::graph {
namespace {

/// A label that no axis has by its position.
constexpr int spare_label = max_tensor_rank;

int rank_of(const Shape& shape) { return static_cast<int>(shape.size()); }
int from_start(Index axis, int rank) { return static_cast<int>(axis < 0 ? axis + rank : axis); }

/// The first `count` axes are labelled by their positions, and the others are features.
AxisLabels by_position(const Shape& shape, int count = max_tensor_rank) {
  AxisLabels made{shape, {}};
  for (int axis = 0; axis < rank_of(shape); ++axis)
    made.labels.push_back(axis < count ? axis : AxisLabels::feature);
  return made;
}

AxisLabels cut_by_layer(AxisLabels labels) {
  labels.is_cut_by_layer = true;
  return labels;
}

/// Starts with each axis labelled by its position, which each rule then amends.
class Labeller {
 public:
  Labeller(const Tensors& sources, const std::vector<Shape>& results)
      : sources_(sources), shape_(sources[0].shape()), rank_(rank_of(shape_)) {
    for (const Tensor& source : sources) made_.sources.push_back(by_position(source.shape()));
    for (const Shape& result : results) made_.results.push_back(by_position(result));
  }

  NodeLabels label(const Layer& layer) && {
    if (layer.as<Arithmetic>() || layer.as<Comparison>() || layer.as<Selection>()) {
      align_at_end();
    } else if (layer.as<Reshape>()) {
      made_.results[0] = made_.sources[0];
    } else if (const auto* transpose = layer.as<Transpose>()) {
      label_transpose(*transpose);
    } else if (const auto* matmul = layer.as<MatMul>()) {
      label_matmul(*matmul);
    } else if (const auto* concatenation = layer.as<Concatenation>()) {
      label_concatenation(from_start(concatenation->axis, rank_));
    } else if (layer.as<Split>() || layer.as<Slice>()) {
      fix_shortened_axes();
    } else if (const auto* gather = layer.as<Gather>()) {
      made_.sources[0].labels[from_start(gather->axis, rank_)] = AxisLabels::fixed;
    } else if (const auto* scatter = layer.as<Scatter>()) {
      const int axis = from_start(scatter->axis, rank_);
      made_.sources[2].labels[axis] = made_.results[0].labels[axis] = AxisLabels::fixed;
    } else if (const auto* lstm = layer.as<Lstm>()) {
      label_lstm(*lstm);
    } else if (layer.as<MultiheadAttention>()) {
      label_attention();
    } else if (is_loss(layer)) {
      label_loss(layer.as<YoloLoss>() ? 1 : rank_);
    } else {
      keep_leading(independent_axes(layer));
    }
    return std::move(made_);
  }

 private:
  /// How many axes, from the first on, a layer of one source takes in any length.
  int independent_axes(const Layer& layer) const {
    if (layer.as<Activation>() || layer.as<Dropout>() || layer.as<Softmax>() ||
        layer.as<Reduction>() || layer.as<Embedding>())
      return rank_;
    if (layer.as<Padding>()) return rank_ - 2;
    if (const auto* norm = layer.as<LayerNormalization>()) return rank_ - rank_of(norm->shape);
    const auto* dense = layer.as<FullyConnected>();
    return dense != nullptr && maps_last_axis(*dense, shape_) ? rank_ - 1 : 1;
  }

  void keep_leading(int count) {
    for (std::vector<AxisLabels>* side : {&made_.sources, &made_.results}) {
      for (AxisLabels& operand : *side) operand = by_position(operand.view, count);
    }
  }

  /// Labels each axis by its distance from the last, as broadcasting lines them up.
  void align_at_end() {
    for (std::vector<AxisLabels>* side : {&made_.sources, &made_.results}) {
      for (AxisLabels& operand : *side) std::reverse(operand.labels.begin(), operand.labels.end());
    }
  }

  void label_transpose(const Transpose& layer) {
    for (int axis = 0; axis < rank_; ++axis) {
      made_.results[0].labels[axis] =
          layer.axes.empty() ? rank_ - 1 - axis : from_start(layer.axes[axis], rank_);
    }
  }

  void label_matmul(const MatMul& layer) {
    align_at_end();
    Axes& x = made_.sources[0].labels;
    Axes& y = made_.sources[1].labels;
    x[x.size() - 1] = y[y.size() - 2] = spare_label;
    if (layer.transposes_x) std::swap(x[x.size() - 1], x[x.size() - 2]);
    if (layer.transposes_y) std::swap(y[y.size() - 1], y[y.size() - 2]);
  }

  /// Sources of one shape are stacked. Any others have their places in the result.
  void label_concatenation(int axis) {
    AxisLabels& result = made_.results[0];
    const auto is_alike = [&](const Tensor& source) { return source.shape() == shape_; };
    if (std::ranges::all_of(sources_, is_alike)) {
      result = by_position(shape_);
      result.view.insert_at(axis, std::ssize(sources_));
      result.labels.insert_at(axis, AxisLabels::fixed);
      return;
    }
    result.labels[axis] = AxisLabels::fixed;
    for (AxisLabels& source : made_.sources) source.labels[axis] = AxisLabels::fixed;
  }

  void fix_shortened_axes() {
    for (AxisLabels& result : made_.results) {
      for (int axis = 0; axis < rank_; ++axis) {
        if (result.view[axis] != shape_[axis])
          made_.sources[0].labels[axis] = result.labels[axis] = AxisLabels::fixed;
      }
    }
  }

  void label_lstm(const Lstm& layer) {
    keep_leading(1);
    const AxisLabels state{
        {layer.layers * (layer.is_bidirectional ? 2 : 1), shape_[0], layer.hidden},
        {AxisLabels::feature, 0, AxisLabels::feature}};
    for (std::size_t i = 1; i < sources_.size(); ++i) {
      const bool holds_lengths = is_integer(sources_[i].dtype());
      made_.sources[i] = cut_by_layer(holds_lengths ? by_position({shape_[0]}) : state);
    }
    std::fill(made_.results.begin() + 1, made_.results.end(), state);
  }

  void label_attention() {
    keep_leading(1);
    for (std::size_t i = 3; i < sources_.size(); ++i) {
      const Shape& mask = sources_[i].shape();
      const Index examples = mask[0] == 1 ? 1 : shape_[0];
      made_.sources[i] = cut_by_layer(by_position({examples, element_count(mask) / examples}, 1));
    }
  }

  void label_loss(int free_axes) {
    keep_leading(free_axes);
    made_.sources[1] = cut_by_layer(made_.sources[0]);
    if (sources_.size() > 2) made_.sources[2] = label_loss_weights(sources_[2], sources_[0]);
  }

  const Tensors& sources_;
  /// Of the first source.
  const Shape& shape_;
  int rank_;
  NodeLabels made_;
};

}  // namespace

NodeLabels label_axes(const Layer& layer, const Tensors& sources,
                      const std::vector<Shape>& results) {
  return Labeller(sources, results).label(layer);
}

AxisLabels label_loss_weights(const Tensor& weights, const Tensor& predictions) {
  return cut_by_layer(by_position(label_weights_shape(weights.shape(), predictions.shape())));
}

}  // namespace treadle::graph
