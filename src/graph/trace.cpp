#include "graph/trace.h"

#include <algorithm>

#include "base/error.h"
#include "graph/exchange.h"
#include "graph/walk.h"

namespace treadle {
namespace {

thread_local Trace* innermost = nullptr;

}  // namespace

std::atomic<std::uint64_t> Trace::running[most_running];

Trace::Trace(Kind kind, bool shapeless)
    : kind_(kind), fits_any_shape_(shapeless), outer_(innermost) {
  const std::lock_guard lock(graph_mutex());
  id_ = begin_walk();
  for (const std::uint64_t first = id_; running[id_ % most_running] != 0; id_ = begin_walk()) {
    require<std::runtime_error>(id_ - first < most_running, "trace",
                                "more than {} transforms are running at once", most_running);
  }
  running[id_ % most_running] = id_;
  // Derivatives write lengths into the graph. `vmap` decides for each op.
  if (kind != Kind::batch) fix_shapes();
  shapeless_traces += shapeless ? 1 : 0;
  innermost = this;
}

Trace::~Trace() {
  shapeless_traces -= fits_any_shape_ ? 1 : 0;
  running[id_ % most_running] = 0;
  innermost = outer_;
}

Array Trace::adopt(Array fresh) {
  Node& tracer = node(fresh);
  tracer.trace = std::max(tracer.trace, id_);
  if (tracer.outer_trace == 0) tracer.outer_trace = id_;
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

bool Trace::is_foreign(const Node& node) {
  const auto is_anothers = [](std::uint64_t id) {
    const Trace* own = innermost;
    while (own != nullptr && own->id_ != id) own = own->outer_;
    return own == nullptr && is_running(id);
  };
  return is_anothers(node.trace) || is_anothers(node.outer_trace);
}

bool Trace::needs_any(std::span<const Array> arrays) {
  return std::ranges::any_of(arrays, needs, node);
}

void Trace::show_lengths(const Node& node) {
  if (!is_shapeless()) return;
  for (Trace* trace = innermost; trace != nullptr; trace = trace->outer_)
    trace->has_shown_lengths_ |= node.trace >= trace->id_;
}

}  // namespace treadle
