#include "feeding.h"

#include <algorithm>

namespace treadle::graph {
namespace {

bool is_fed_by(const GraphState& graph, const detail::TensorState& state) {
  return state.fed && state.fed_with->graph == graph.id;
}

void feed(const Load& load, const std::shared_ptr<const Delivery>& delivery) {
  detail::TensorState& state = state_of(load.tensor);
  const bool replaces_own =
      state.is_result || (state.written_with && state.written_with->graph == delivery->graph);
  if (replaces_own) {
    state.value.reset();
    state.written_with.reset();
  }
  state.fed.reset();  // So that the copy can take its memory.
  (state.is_result ? state.value : state.fed) =
      Access::copy(load.data, load.shape, load.tensor.dtype());
  state.fed_with = delivery;
}

}  // namespace

Feeding::Origin Feeding::origin_of(const Tensor& leaf) const {
  const detail::TensorState& state = state_of(leaf);
  if (const auto load = std::ranges::find(job_.loads, leaf, &Load::tensor);
      load != job_.loads.end()) {
    // A parameter's own data is older than what training has made of it.
    const bool is_older = program_.trainable_ids.contains(state.id) && state.borrows(load->address);
    return is_older ? Origin::own : Origin::job;
  }
  if (!state.fed) return Origin::own;
  const bool reuses = job_.options.reuses_inputs;
  if (is_fed_by(graph_, state)) {
    if (reuses || state.fed_with->is_bound) return Origin::earlier_run;
    return state.is_learned ? Origin::own : Origin::none;
  }
  // What another graph was fed does not take the place of a weight, a constant or bound data.
  const bool keeps_own = state.is_learned || state.written_with ||
                         program_.held_ids.contains(state.id) ||
                         !program_.named_ids.contains(state.id);
  if (keeps_own && (state.value || state.borrowed)) return Origin::own;
  return reuses ? Origin::earlier_run : Origin::none;
}

const Delivery* Feeding::delivery_of(const Tensor& leaf) const {
  switch (origin_of(leaf)) {
    case Origin::own: return state_of(leaf).written_with.get();
    case Origin::earlier_run: return state_of(leaf).fed_with.get();
    default: return nullptr;
  }
}

std::optional<Value> Feeding::held_value(const Tensor& leaf) const {
  if (origin_of(leaf) != Origin::own && !state_of(leaf).is_result) return state_of(leaf).fed;
  return program_.held_ids.contains(leaf.id()) ? settled_value(leaf) : own_value(leaf);
}

bool Feeding::has_outlived_its_inputs(const Tensor& labels) const {
  const Delivery* delivery = delivery_of(labels);
  if (delivery == nullptr) return false;
  return std::ranges::any_of(program_.inputs, [&](const auto& named) {
    const Tensor& input = named.second;
    if (state_of(input).is_result || program_.trainable_ids.contains(input.id())) return false;
    return delivery->tensors.contains(input.id()) && delivery_of(input) != delivery &&
           program_.batch_axes.are_labels_of(labels, input);
  });
}

bool Feeding::has_labels() const {
  return std::ranges::any_of(program_.labels, [&](const auto& named) {
    const Tensor& labels = named.second;
    const detail::TensorState& state = state_of(labels);
    switch (origin_of(labels)) {
      case Origin::job: return true;
      case Origin::none: return false;
      case Origin::earlier_run: return !has_outlived_its_inputs(labels);
      case Origin::own: break;
    }
    if (state.written_with) return job_.loads.empty() && !has_outlived_its_inputs(labels);
    return state.value || state.borrowed || state.recall;
  });
}

BatchCut Feeding::batch() const {
  BatchAxes::Counts counts;
  if (!job_.batch) {
    for (const Tensor& leaf : program_.leaves) {
      if (const std::optional<Value> value = held_value(leaf))
        counts.emplace_back(leaf, value->array.size());
    }
  }
  BatchCut cut =
      job_.batch ? *job_.batch : program_.batch_axes.cut(job_.options.batch_size, counts);
  for (const auto& axis : cut.axes) {
    require(axis->obstacle.empty(), "run",
            {"the graph runs only with its declared batch of ", axis->length, ", not with ",
             cut.size, ": ", axis->obstacle});
  }
  return cut;
}

void Feeding::check_data() const {
  for (const Tensor& leaf : program_.leaves) {
    if (origin_of(leaf) == Origin::none) fail("run", {"the batch has no data for ", name_of(leaf)});
  }
  for (const NamedTensors* names : {&program_.labels, &program_.label_weights}) {
    for (const auto& [name, labels] : *names) {
      require(
          !has_outlived_its_inputs(labels), "run",
          {"the batch has no data for the labels '", name, "', which came with earlier inputs"});
    }
  }
}

Values Feeding::load(const BatchCut& cut) const {
  check_data();
  const auto delivery = std::make_shared<Delivery>(Delivery{graph_.id, {}});
  for (const Load& given : job_.loads) {
    if (origin_of(given.tensor) != Origin::job) continue;
    delivery->tensors.insert(given.tensor.id());
    feed(given, delivery);
  }
  Values leaves;
  for (const Tensor& leaf : program_.leaves) {
    detail::TensorState& state = state_of(leaf);
    const std::optional<Value> value = held_value(leaf);
    if (!value) fail("run", {"there is no data for ", name_of(leaf)});
    if (origin_of(leaf) == Origin::own && is_fed_by(graph_, state)) state.fed.reset();
    leaves.emplace(leaf.id(), cut.part_of(leaf, *value));
  }
  return leaves;
}

Ids Feeding::fed_leaves() const {
  Ids ids;
  for (const Tensor& leaf : program_.leaves) {
    if (origin_of(leaf) != Origin::own && !state_of(leaf).is_result) ids.insert(leaf.id());
  }
  return ids;
}

std::string Feeding::name_of(const Tensor& leaf) const {
  for (const NamedTensors* names : {&program_.inputs, &program_.labels, &program_.label_weights}) {
    for (const auto& [name, tensor] : *names) {
      if (tensor == leaf)
        return joined({names == &program_.inputs ? "the input '" : "the labels '", name, "'"});
    }
  }
  return joined({leaf, ", which has not been named as an input or a label"});
}

}  // namespace treadle::graph
