#include "core/trace.h"

#include <algorithm>

#include "core/exchange.h"
#include "core/walk.h"

namespace treadle {
namespace {

thread_local Trace* innermost = nullptr;

// Of all threads. Guarded by `graph_mutex`.
std::vector<std::uint64_t>& active_ids() {
  static auto* const ids = new std::vector<std::uint64_t>;
  return *ids;
}

}  // namespace

Trace::Trace(Kind kind, bool shapeless)
    : kind_(kind), fits_any_shape_(shapeless), outer_(innermost) {
  // Derivatives write lengths into the graph. `vmap` decides for each op.
  if (kind != Kind::batch) fix_shapes();
  shapeless_traces += shapeless ? 1 : 0;
  const std::lock_guard lock(graph_mutex());
  id_ = begin_walk();
  active_ids().push_back(id_);
  innermost = this;
}

Trace::~Trace() {
  shapeless_traces -= fits_any_shape_ ? 1 : 0;
  const std::lock_guard lock(graph_mutex());
  std::erase(active_ids(), id_);
  innermost = outer_;
}

Array Trace::adopt(Array fresh) {
  node(fresh).trace = std::max(node(fresh).trace, id_);
  tracers_.push_back(fresh);
  return fresh;
}

Array Trace::placeholder(const Shape& shape, Dtype dtype) {
  return adopt(make_array(shape, dtype, shared_primitive<Placeholder>(), {}, {}));
}

Tape Trace::record(Arrays outputs) const {
  Tape tape;
  tape.tracers = tracers_;
  tape.outputs = std::move(outputs);
  const std::lock_guard lock(graph_mutex());
  const auto may_depend = [&](const Node& met) { return met.trace >= id_; };
  const Arrays exchanges = Exchange::reached_from(tape.outputs, may_depend);
  const std::uint64_t walk = begin_walk();
  for (const Array& tracer : tracers_) {
    node(tracer).walk = walk;
    node(tracer).slot = tape.tracer_count++;
  }
  const auto source = [&](const Array& a) {
    return node(a).walk == walk ? node(a).slot : Tape::constant;
  };
  const bool is_replayed = kind_ == Kind::replay || kind_ == Kind::description;
  const auto add_step = [&](Node& met) {
    SmallVector<int, 4> sources;
    for (const Array& input : met.inputs) sources.push_back(source(input));
    met.slot = Tape::constant;
    const bool must_repeat = is_replayed && Exchange::of(met.primitive.get()) != nullptr;
    if (std::ranges::count(sources, Tape::constant) == std::ssize(sources) && !must_repeat) return;
    met.slot = static_cast<int>(tape.value_count());
    tape.steps.push_back({{met.primitive, met.inputs, handle_to(met)}, std::move(sources)});
  };
  walk_inputs_first(exchanges, walk, may_depend, add_step);
  walk_inputs_first(tape.outputs, walk, may_depend, add_step);
  for (const Array& output : tape.outputs) tape.output_sources.push_back(source(output));
  return tape;
}

void Trace::give_up_shapeless() {
  for (Trace* trace = innermost; trace != nullptr; trace = trace->outer_)
    trace->fits_any_shape_ = false;
  shapeless_traces = 0;
}

bool Trace::follows(const Node& node) {
  for (const Trace* trace = innermost; trace != nullptr; trace = trace->outer_) {
    if (node.trace >= trace->id_) return true;
  }
  return false;
}

bool Trace::is_active() { return innermost != nullptr; }

bool Trace::rules_will_apply() {
  for (const Trace* trace = innermost; trace != nullptr; trace = trace->outer_) {
    if (trace->kind_ != Kind::replay) return true;
  }
  return false;
}

bool Trace::needs(const Node& node) {
  return !active_ids().empty() &&
         (follows(node) || std::ranges::count(active_ids(), node.trace) > 0);
}

}  // namespace treadle
