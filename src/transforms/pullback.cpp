#include "treadle/extension/pullback.h"

#include <algorithm>
#include <unordered_set>

#include "base/error.h"
#include "graph/walk.h"
#include "transforms/derivatives.h"
#include "treadle/ops/creation.h"
#include "treadle/ops/layout.h"

namespace treadle {
namespace {

Array placeholder_for(const Array& value) {
  return broadcast_to(Array(0, value.dtype()), value.shape());
}

// The nodes that evaluating `arrays` would compute or read.
std::unordered_set<const Node*> nodes_behind(const Arrays& arrays) {
  std::unordered_set<const Node*> met;
  const auto enter = [&](const Node& source) {
    met.insert(&source);
    return source.state.load(std::memory_order_acquire) == State::lazy;
  };
  const std::lock_guard lock(graph_mutex());
  walk_inputs_first(arrays, begin_walk(), enter, [](const Node& /*left*/) {});
  return met;
}

}  // namespace

struct Pullback::Record {
  struct Op {
    PrimitivePtr primitive;
    SmallVector<int, 4> sources;
    Inputs constants;
    Spec spec;
    Stream stream;
    /// Nothing if the value is cheaper to compute again than to store.
    OptionalArray output;
  };

  Arrays primals;
  Arrays outputs;
  std::vector<Op> steps;
  std::vector<int> output_sources;

  Tape tape_at(const Arrays& start, bool uses_stored_values) const {
    Tape tape{start, static_cast<int>(start.size()), {}, outputs, output_sources};
    tape.steps.reserve(steps.size());
    const auto value = [&](int number) -> const Array& {
      return number < tape.tracer_count ? start[number]
                                        : tape.steps[number - tape.tracer_count].site.output;
    };
    for (const Op& step : steps) {
      Inputs inputs;
      const Array* constant = step.constants.begin();
      for (const int source : step.sources)
        inputs.push_back(source == Tape::constant ? *constant++ : value(source));
      Site site{step.primitive, inputs,
                step.output ? *step.output
                            : make_array(step.spec.shape, step.spec.dtype, step.primitive, inputs,
                                         step.stream)};
      if (step.output && !uses_stored_values) site.output = site.reapply(inputs);
      tape.steps.push_back({std::move(site), step.sources});
    }
    return tape;
  }

  Cotangents pull(const Tape& tape, const Cotangents& cotangents) const {
    require(cotangents.size() == outputs.size(), "pullback",
            "there must be one cotangent for each output, got {} for {}", cotangents.size(),
            outputs.size());
    for (std::size_t i = 0; i < outputs.size(); ++i) {
      if (const OptionalArray& given = cotangents[i]) {
        require(given->shape() == outputs[i].shape(), "pullback",
                "cotangent {} has shape {}, but its output has shape {}", i, given->shape(),
                outputs[i].shape());
      }
    }
    const Partials found = backpropagate(tape, {cotangents.begin(), cotangents.end()});
    return {found.begin(), found.end()};
  }
};

Pullback::Pullback(const Function& function, const Arrays& primals) {
  Tape tape = record_with_values(function, primals, Trace::Kind::derivative);
  // A tracer of a value that is there already needs no task of its own.
  for (std::size_t i = 0; i < primals.size(); ++i) {
    Node& tracer = node(tape.tracers[i]);
    if (!primals[i].is_evaluated() || tracer.state.load() != State::lazy) continue;
    share(tracer, node(primals[i]), node(primals[i]).strides);
    tracer.state.store(State::ready, std::memory_order_release);
  }
  // An elementwise value reaches memory anyway if it is an output or feeds another kind of op.
  Flags is_stored(tape.value_count(), false);
  const auto store = [&](int source) {
    if (source != Tape::constant) is_stored[source] = true;
  };
  std::ranges::for_each(tape.output_sources, store);
  for (const Tape::Entry& step : tape.steps) {
    if (!step.site.primitive->function()) std::ranges::for_each(step.sources, store);
  }

  auto record = std::make_shared<Record>();
  record->steps.reserve(tape.steps.size());
  for (const auto& [site, sources] : tape.steps) {
    Inputs constants;
    for (std::size_t i = 0; i < sources.size(); ++i) {
      if (sources[i] == Tape::constant) constants.push_back(site.inputs[i]);
    }
    const bool is_kept =
        !site.primitive->function() || is_stored[tape.tracer_count + record->steps.size()];
    record->steps.push_back({site.primitive,
                             sources,
                             std::move(constants),
                             {site.output.shape(), site.output.dtype()},
                             node(site.output).stream,
                             is_kept ? OptionalArray(site.output) : std::nullopt});
  }
  record->primals = primals;
  record->outputs = std::move(tape.outputs);
  record->output_sources = std::move(tape.output_sources);
  record_ = std::move(record);
}

const Arrays& Pullback::primals() const { return record_->primals; }
const Arrays& Pullback::outputs() const { return record_->outputs; }

Pullback::Cotangents Pullback::operator()(const Cotangents& cotangents) const {
  return record_->pull(record_->tape_at(primals(), true), cotangents);
}

Pullback::Cotangents Pullback::at(const Arrays& others, const Cotangents& cotangents) const {
  const auto is_like = [](const Array& a, const Array& b) {
    return a.shape() == b.shape() && a.dtype() == b.dtype();
  };
  require(std::ranges::equal(others, primals(), is_like), "pullback",
          "the primals must have the number, shapes and dtypes of those that were recorded");
  return record_->pull(record_->tape_at(others, false), cotangents);
}

Pullback Pullback::replaced(const std::function<Array(const Array&)>& replace) const {
  auto record = std::make_shared<Record>(*record_);
  for (Array& primal : record->primals) primal = replace(primal);
  for (Array& output : record->outputs) output = replace(output);
  for (Record::Op& step : record->steps) {
    for (Array& constant : step.constants) constant = replace(constant);
  }
  const Tape tape = record->tape_at(record->primals, false);
  for (std::size_t i = 0; i < record->steps.size(); ++i) {
    if (OptionalArray& stored = record->steps[i].output) stored = tape.steps[i].site.output;
  }
  for (std::size_t i = 0; i < record->outputs.size(); ++i) {
    const int source = record->output_sources[i];
    if (source == Tape::constant || source < tape.tracer_count) continue;
    record->steps[source - tape.tracer_count].output = record->outputs[i];
  }
  return Pullback(std::move(record));
}

std::optional<Pullback> Pullback::without_values() const {
  Cotangents seeds;
  for (const Array& output : outputs())
    seeds.push_back(is_inexact(output.dtype()) ? placeholder_for(output) : OptionalArray());
  Arrays gradients;
  for (const OptionalArray& gradient : (*this)(seeds)) {
    if (gradient) gradients.push_back(*gradient);
  }
  const std::unordered_set<const Node*> read = nodes_behind(gradients);
  const auto is_read = [&](const Array& value) { return read.contains(&node(value)); };
  const auto has_read_output = [&](const Record::Op& step) {
    if (!step.output) return false;
    return is_read(*step.output) || std::ranges::any_of(node(*step.output).results, is_read);
  };
  if (std::ranges::any_of(primals(), is_read) ||
      std::ranges::any_of(record_->steps, has_read_output))
    return std::nullopt;
  return replaced([&](const Array& value) {
    return is_inexact(value.dtype()) && !is_read(value) ? placeholder_for(value) : value;
  });
}

}  // namespace treadle
