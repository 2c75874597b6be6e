#include "batch_tracing.h"

#include <algorithm>
#include <tuple>

#include "axis_labels.h"
#include "program.h"

namespace treadle::graph {
namespace {

// Where the batch lies in a tensor is one number, `outer`: the elements are, in order, those of an
// array (outer, batch, rest). A reshape leaves that number as it is.

Index count_before(const Shape& shape, int axis) {
  return element_count(Shape(shape.begin(), shape.begin() + axis));
}

/// The axis of `shape` that holds the whole batch, if one does.
std::optional<int> axis_holding(const Shape& shape, Index outer, Index batch_size) {
  std::optional<int> found;
  for (int axis = 0; axis < std::ssize(shape); ++axis) {
    const Index before = count_before(shape, axis);
    // A batch of one lies in several.
    if (before == outer && shape[axis] == batch_size) return axis;
    if (!found && outer % before == 0 && before * shape[axis] % (outer * batch_size) == 0)
      found = axis;
  }
  return found;
}

struct Operand {
  Tensor tensor;
  AxisLabels axes;
};

/// The graph, as the tracing of each axis reads it.
struct Wiring {
  explicit Wiring(const Structure& described) : structure(described) {
    for (const Node& node : structure.nodes) add(node);
    Ids weights = held_ids_of(structure);
    for (const Tensor& parameter : structure.parameters) weights.insert(parameter.id());
    for (const Id id : named_ids_of(structure)) {
      if (!weights.contains(id)) fed.insert(id);
    }
    for (const NamedTensors* names : {&structure.labels, &structure.label_weights}) {
      for (const auto& [name, tensor] : *names) labels.insert(tensor.id());
    }
  }

  void add(const Node& node) {
    std::vector<Shape> shapes;
    for (const Tensor& result : node.results) {
      shapes.push_back(result.shape());
      results.insert(result.id());
    }
    const NodeLabels labelled = label_axes(node.layer, node.sources, shapes);
    std::vector<Operand>& added = operands.emplace_back();
    for (std::size_t i = 0; i < node.sources.size(); ++i)
      added.push_back({node.sources[i], labelled.sources[i]});
    if (const auto* loss = node.layer.as<Loss>(); loss != nullptr && loss->weights)
      added.push_back({loss->weights, label_loss_weights(loss->weights, node.sources[0])});
    for (std::size_t i = 0; i < node.results.size(); ++i)
      added.push_back({node.results[i], labelled.results[i]});
    for (std::size_t i = 0; i < added.size(); ++i)
      uses[added[i].tensor.id()].emplace_back(operands.size() - 1, i);
  }

  /// A linked graph's results count too.
  bool can_shrink(const Tensor& tensor) const {
    return fed.contains(tensor.id()) || state_of(tensor).is_result;
  }

  /// The leaves whose first axis may be the batch's. With no inputs, those are all sources.
  Tensors starts() const {
    Tensors inputs;
    Tensors others;
    Ids seen = results;
    for (const std::vector<Operand>& node : operands) {
      for (const auto& [tensor, axes] : node) {
        if (axes.is_cut_by_layer || !seen.insert(tensor.id()).second) continue;
        (can_shrink(tensor) && !labels.contains(tensor.id()) ? inputs : others).push_back(tensor);
      }
    }
    return inputs.empty() ? others : inputs;
  }

  const Structure& structure;
  /// Those of each node, and for each tensor the nodes and the positions in which it is one.
  std::vector<std::vector<Operand>> operands;
  std::map<Id, std::vector<std::pair<std::size_t, std::size_t>>> uses;
  Ids results;
  Ids fed;
  Ids labels;
};

/// Follows the first axis of one tensor.
class Tracer {
 public:
  /// The batch is expected on the first axis of `inputs`.
  Tracer(const Wiring& wiring, const Tensor& start, const Ids& inputs)
      : wiring_(wiring), inputs_(inputs) {
    traced_.length = start.shape()[0];
    traced_.start = start;
    reach(start, 1, 0);
  }

  BatchAxis trace() && {
    while (!waiting_.empty()) {
      const auto [id, outer] = waiting_.back();
      waiting_.pop_back();
      for (const auto& [node, position] : wiring_.uses.at(id)) cross(node, position, outer);
    }
    return std::move(traced_);
  }

 private:
  void block(Pieces reason) {
    if (traced_.obstacle.empty()) traced_.obstacle = joined(reason);
  }

  void reach(const Tensor& tensor, Index outer, int axis) {
    std::set<Index>& known = outers_[tensor.id()];
    if (known.contains(outer)) return;
    for (const Index other : known) {
      if (std::max(outer, other) % (std::min(outer, other) * traced_.length) != 0)
        return block({"the examples lie in ", tensor, " in two ways"});
    }
    known.insert(outer);
    traced_.axes[tensor.id()].push_back(axis);
    waiting_.emplace_back(tensor.id(), outer);
    if (axis != 0 && inputs_.contains(tensor.id())) traced_.misplaced_in.insert(tensor.id());
    if (outer > 1) traced_.interleaved[tensor.id()] = outer;
    if (!wiring_.can_shrink(tensor))
      block({tensor, " has entries for each example, and is not fed with the batch"});
  }

  /// From one operand of a node to the others.
  void cross(std::size_t node, std::size_t position, Index outer) {
    const Layer& layer = wiring_.structure.nodes[node].layer;
    const auto& [tensor, axes] = wiring_.operands[node][position];
    const std::optional<int> axis = axis_holding(axes.view, outer, traced_.length);
    const int label = axis ? axes.labels[*axis] : AxisLabels::fixed;
    if (label == AxisLabels::feature) traced_.misplaced_in.insert(tensor.id());
    if (!axis || label < 0)
      return block({"the layer '", layer.label(), "' needs all examples of ", tensor});
    const Index outer_in_axis = outer / count_before(axes.view, *axis);
    if (!crossed_.emplace(node, label, axes.view[*axis], outer_in_axis).second) return;
    for (const Operand& other : wiring_.operands[node]) {
      const Axes& labels = other.axes.labels;
      const auto match = static_cast<int>(std::ranges::find(labels, label) - labels.begin());
      if (match == std::ssize(labels)) continue;
      const Index length = other.axes.view[match];
      if (length == axes.view[*axis]) {
        enter(other, count_before(other.axes.view, match) * outer_in_axis, outer_in_axis == 1);
      } else if (axes.view[*axis] == 1) {
        traced_.misplaced_in.insert(other.tensor.id());  // It is broadcast.
      } else if (length > 1) {
        block({"the layer '", layer.label(), "' needs all examples of ", tensor});
      }
    }
  }

  void enter(const Operand& operand, Index outer, bool starts_axis) {
    const Tensor& tensor = operand.tensor;
    const std::optional<int> axis = axis_holding(tensor.shape(), outer, traced_.length);
    const bool can_stay_whole = operand.axes.is_cut_by_layer && starts_axis;
    if (can_stay_whole && !(axis && wiring_.can_shrink(tensor))) return;
    if (!axis) return block({"no axis of ", tensor, " holds whole examples"});
    reach(tensor, outer, *axis);
  }

  const Wiring& wiring_;
  const Ids& inputs_;
  BatchAxis traced_;
  std::map<Id, std::set<Index>> outers_;
  std::vector<std::pair<Id, Index>> waiting_;
  /// So that a split into many pieces is not crossed again from each.
  std::set<std::tuple<std::size_t, int, Index, Index>> crossed_;
};

/// Such as the labels of a loss that compiling has yet to add.
void add_unused_inputs(BatchAxis& traced, const Wiring& wiring) {
  const Structure& structure = wiring.structure;
  for (const NamedTensors* names :
       {&structure.inputs, &structure.labels, &structure.label_weights}) {
    for (const auto& [name, tensor] : *names) {
      const bool is_unused = wiring.fed.contains(tensor.id()) && !wiring.uses.contains(tensor.id());
      if (is_unused && tensor.shape()[0] == traced.length) traced.axes[tensor.id()] = {0};
    }
  }
}

}  // namespace

std::vector<BatchAxis> trace_batch_axes(const Structure& structure) {
  const Wiring wiring(structure);
  const Tensors starts = wiring.starts();
  Ids inputs;
  for (const Tensor& start : starts) inputs.insert(start.id());
  std::vector<BatchAxis> found;
  for (const Tensor& start : starts) {
    const auto covers = [&](const BatchAxis& known) {
      return known.length == start.shape()[0] && known.is_first_axis_of(start.id());
    };
    if (std::ranges::none_of(found, covers)) found.push_back(Tracer(wiring, start, inputs).trace());
  }
  // Inputs may come time-major, and then only the labels have the batch first.
  const Ids no_inputs;
  for (const Node& node : structure.nodes) {
    const Tensor& start = node.sources[0];
    const auto covers = [&](const BatchAxis& known) { return known.is_first_axis_of(start.id()); };
    if (is_loss(node.layer) && start.shape()[0] > 1 && std::ranges::none_of(found, covers))
      found.push_back(Tracer(wiring, start, no_inputs).trace());
  }
  for (BatchAxis& traced : found) add_unused_inputs(traced, wiring);
  return found;
}

}  // namespace treadle::graph
