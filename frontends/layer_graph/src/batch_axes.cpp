#include "batch_axes.h"

#include <algorithm>

#include "batch_tracing.h"
#include "program.h"
#include "treadle/ops/indexing.h"
#include "treadle/ops/layout.h"

namespace treadle::graph {
namespace {

using SharedAxis = std::shared_ptr<const BatchAxis>;

/// Whether `a` comes first in a tensor in which `b` is misplaced.
bool speaks_against(const BatchAxis& a, const BatchAxis& b) {
  return std::ranges::any_of(b.misplaced_in, [&](Id id) { return a.is_first_axis_of(id); });
}

/// Leaves out those that run along another's features, such as the first axis of a fed bias.
std::vector<SharedAxis> plausible(const std::vector<BatchAxis>& traced) {
  std::vector<SharedAxis> kept;
  for (const BatchAxis& axis : traced) {
    const auto overrules = [&](const BatchAxis& other) {
      return speaks_against(other, axis) && !speaks_against(axis, other);
    };
    if (std::ranges::none_of(traced, overrules)) kept.push_back(std::make_shared<BatchAxis>(axis));
  }
  if (kept.empty() && !traced.empty()) kept.push_back(std::make_shared<BatchAxis>(traced[0]));
  return kept;
}

/// Whether they are equally long, and belong to parts of the graph that never meet.
bool are_side_by_side(const std::vector<SharedAxis>& axes, const Structure& structure) {
  std::map<Id, const BatchAxis*> owners;
  const auto claim = [&](Id id, const BatchAxis* axis) {
    return owners.emplace(id, axis).first->second == axis;
  };
  for (const SharedAxis& axis : axes) {
    if (axis->length != axes[0]->length) return false;
    for (const auto& [id, places] : axis->axes) {
      if (!claim(id, axis.get())) return false;
    }
  }
  for (const Node& node : structure.nodes) {
    for (const Tensor& source : node.sources) {
      const auto owner = owners.find(source.id());
      if (owner != owners.end() && !claim(node.results[0].id(), owner->second)) return false;
    }
  }
  return true;
}

}  // namespace

bool BatchAxis::is_first_axis_of(Id tensor) const {
  const auto found = axes.find(tensor);
  return found != axes.end() && std::ranges::count(found->second, 0) > 0;
}

Shape BatchAxis::shortened(Shape shape, Id tensor, Index batch_size) const {
  if (const auto found = axes.find(tensor); found != axes.end()) {
    for (const int axis : found->second) shape[axis] = shape[axis] / length * batch_size;
  }
  return shape;
}

Shape BatchCut::shape_of(const Tensor& tensor) const {
  Shape shape = tensor.shape();
  for (const SharedAxis& axis : axes) shape = axis->shortened(shape, tensor.id(), size);
  return shape;
}

Value BatchCut::part_of(const Tensor& tensor, const Value& held) const {
  const Shape shape = shape_of(tensor);
  for (const SharedAxis& axis : axes) {
    const auto recurs = axis->interleaved.find(tensor.id());
    if (recurs == axis->interleaved.end() || held.shape == shape) continue;
    // They may share their axis, as in (steps * batch, features).
    const Index examples = held.array.size() * axis->length / element_count(tensor.shape());
    const Array apart = reshape(held.plain(), {recurs->second, examples, -1});
    const Shape wanted{recurs->second, size, apart.shape(2)};
    return reshape(cut_to_batch(tensor, apart, wanted).array, shape);
  }
  return cut_to_batch(tensor, held, shape);
}

void BatchCut::check_data(const Data& data, const Tensor& tensor) const {
  const Shape shape = shape_of(tensor);
  Access::check(data, tensor, shape, tensor.dtype());
  const bool is_interleaved = std::ranges::any_of(
      axes, [&](const SharedAxis& axis) { return axis->interleaved.contains(tensor.id()); });
  require(
      !is_interleaved || elements_in(data, tensor) < element_count(tensor.shape()), "Data",
      {"the batch does not come first in ", tensor, ", so give only the bytes of shape ", shape});
}

Value cut_to_batch(const Tensor& tensor, const Value& value, const Shape& shape) {
  if (value.shape == shape) return value;
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    require(value.shape[axis] >= shape[axis], "run",
            {tensor, " holds only a batch of shape ", value.shape, ", and the run needs ", shape});
  }
  return slice(value.plain(), Shape(shape.size(), 0), shape);
}

BatchAxes::BatchAxes(const Structure& structure) {
  const std::vector<BatchAxis> traced = trace_batch_axes(structure);
  for (const BatchAxis& axis : traced) lengths_.insert(axis.length);
  axes_ = plausible(traced);
  for (const SharedAxis& axis : axes_) longest_ = std::max(longest_, axis->length);
  is_ambiguous_ = !are_side_by_side(axes_, structure);
}

bool BatchAxes::is_declared(Index batch_size) const {
  if (batch_size > longest_) return lengths_.contains(batch_size);
  return batch_size == 0 || std::ranges::count(axes_, batch_size, &BatchAxis::length) > 0;
}

void BatchAxes::check(Index batch_size) const {
  require((batch_size >= 0 && batch_size <= longest_) || is_declared(batch_size), "run",
          {"the batch size must be from 0 to the declared ", longest_, ", got ", batch_size});
}

BatchCut BatchAxes::cut(Index batch_size, const Counts& given) const {
  check(batch_size);
  if (batch_size == 0) return {longest_};
  BatchCut made{batch_size};
  add_axes_of_short_data(made, given);
  if (made.axes.empty() && !is_declared(batch_size)) {
    if (is_ambiguous_) {
      fail("run", {"the batch of ", batch_size, " could run along ", axes_[0]->start, " or ",
                   axes_[1]->start, "; give its inputs only as many bytes as it has"});
    }
    made.axes = axes_;
  }
  return made;
}

// Data that is too short for its tensor needs one of that tensor's axes shortened. Where there is
// a choice, and no other data has made it, the exact length does.
void BatchAxes::add_axes_of_short_data(BatchCut& cut, const Counts& given) const {
  for (const bool goes_by_length : {false, true}) {
    for (const auto& [tensor, count] : given) {
      const Shape& declared = tensor.shape();
      if (count >= element_count(declared) || cut.shape_of(tensor) != declared) continue;
      std::vector<SharedAxis> choices;
      for (const SharedAxis& axis : axes_) {
        if (axis->length <= cut.size || !axis->axes.contains(tensor.id())) continue;
        if (!goes_by_length ||
            element_count(axis->shortened(declared, tensor.id(), cut.size)) == count)
          choices.push_back(axis);
      }
      if (choices.size() == 1 || (goes_by_length && !choices.empty()))
        cut.axes.push_back(choices[0]);
    }
  }
}

bool BatchAxes::are_labels_of(const Tensor& labels, const Tensor& input) const {
  return std::ranges::any_of(axes_, [&](const SharedAxis& axis) {
    return axis->axes.contains(input.id()) && axis->axes.contains(labels.id()) &&
           (axes_.size() == 1 || axis->is_first_axis_of(labels.id()));
  });
}

}  // namespace treadle::graph
