#include "transforms/graph.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <map>
#include <numeric>

#include "base/shape.h"
#include "graph/exchange.h"
#include "treadle/extension/sharing.h"

namespace treadle {
namespace {

using Key = std::vector<std::uint64_t>;

// Plain numbers are the same if their bits are; any other array is only itself.
Key constant_key(const Array& constant) {
  if (!constant.is_evaluated() || constant.ndim() > 0 || node(constant).trace != 0)
    return {constant.id()};
  std::uint64_t bits = 0;
  std::memcpy(&bits, constant.data(), constant.itemsize());
  return {bits, static_cast<std::uint64_t>(constant.dtype())};
}

// Two primitives are equal if they have one type and one recipe. Those with rules of their own, or
// with no recipe, are only themselves.
Key primitive_key(const Site& site) {
  const Primitive& primitive = *site.primitive;
  // A result can be taken out of its tuple only once, so merged tuples must share their outputs.
  if (const auto* output = dynamic_cast<const Output*>(&primitive)) return {0, output->index};
  Key itself{1, reinterpret_cast<std::uintptr_t>(&primitive)};
  if (primitive.function() || Exchange::of(&primitive) != nullptr ||
      !node(site.output).results.empty())
    return itself;
  Recipe recipe;
  try {
    recipe = primitive.recipe(site);
  } catch (const std::invalid_argument&) {
    return itself;
  }
  Key key{reinterpret_cast<std::uintptr_t>(typeid(primitive).name()), recipe.op.size()};
  key.insert(key.end(), recipe.op.begin(), recipe.op.end());
  key.push_back(recipe.attributes.size());
  for (const Attribute& attribute : recipe.attributes) {
    if (const auto* list = std::get_if<Shape>(&attribute)) {
      key.push_back(list->size());
      key.insert(key.end(), list->begin(), list->end());
    } else if (const auto* real = std::get_if<double>(&attribute)) {
      key.push_back(std::bit_cast<std::uint64_t>(*real));
    } else {
      key.push_back(std::get<Index>(attribute));
    }
  }
  return key;
}

}  // namespace

Graph::Graph(const Tape& tape) : arguments_(specs_of(tape.tracers)) {
  std::map<Key, int> constant_numbers;
  const auto constant_number = [&](const Array& constant) {
    const auto [entry, is_new] =
        constant_numbers.emplace(constant_key(constant), tape.tracer_count + constants_.size());
    if (is_new) constants_.push_back(constant);
    return entry->second;
  };
  // Constants are numbered before the steps, so all must be known first.
  const auto note_constants = [&](const auto& arrays, const auto& sources) {
    for (std::size_t i = 0; i < sources.size(); ++i) {
      if (sources[i] == Tape::constant) constant_number(arrays[i]);
    }
  };
  for (const Tape::Entry& step : tape.steps) note_constants(step.site.inputs, step.sources);
  note_constants(tape.outputs, tape.output_sources);

  const Axes tracers = other_axes({}, tape.tracer_count);
  std::vector<int> numbers(tracers.begin(), tracers.end());
  const auto number_of = [&](const Array& array, int source) {
    return source == Tape::constant ? constant_number(array) : numbers[source];
  };
  std::map<Key, int> step_numbers;
  for (const auto& [site, sources] : tape.steps) {
    const Node& traced = node(site.output);
    Op step{
        site.primitive, {traced.shape, traced.dtype}, specs_of(traced.results), traced.stream, {}};

    for (std::size_t i = 0; i < sources.size(); ++i)
      step.sources.push_back(number_of(site.inputs[i], sources[i]));

    Key key = primitive_key(site);
    key.insert(key.end(), {static_cast<std::uint64_t>(traced.dtype),
                           static_cast<std::uint64_t>(traced.stream.index()), sources.size()});
    key.insert(key.end(), step.sources.begin(), step.sources.end());
    key.insert(key.end(), traced.shape.begin(), traced.shape.end());
    const auto [entry, is_new] =
        step_numbers.emplace(key, tape.tracer_count + constants_.size() + steps_.size());
    numbers.push_back(entry->second);
    if (is_new) steps_.push_back(std::move(step));
  }
  for (std::size_t i = 0; i < tape.outputs.size(); ++i)
    outputs_.push_back(number_of(tape.outputs[i], tape.output_sources[i]));
}

void Graph::freeze_constants() {
  for (Array& constant : constants_) constant = snapshot(constant);
}

Arrays Graph::replay_all(Arrays values) const {
  values.reserve(values.size() + steps_.size());
  for (const Op& step : steps_) {
    Inputs inputs;
    for (const int source : step.sources) inputs.push_back(values[source]);
    values.push_back(
        step.results.empty()
            ? make_array(step.spec.shape, step.spec.dtype, step.primitive, std::move(inputs),
                         step.stream)
            : make_tuple_node(step.results, step.primitive, std::move(inputs), step.stream));
  }
  return values;
}

Arrays Graph::replay(Arrays values) const {
  values = replay_all(std::move(values));
  Arrays outputs;
  outputs.reserve(outputs_.size());
  for (const int source : outputs_) outputs.push_back(values[source]);
  return outputs;
}

Script Graph::script() const {
  // A recipe may look at the shapes around its primitive, so the graph is built once more.
  Arrays values;
  for (const Spec& spec : arguments_)
    values.push_back(make_array(spec.shape, spec.dtype, shared_primitive<Placeholder>(), {}, {}));
  values.insert(values.end(), constants_.begin(), constants_.end());
  values = replay_all(std::move(values));

  Script script{constants_, {}, {}};
  std::vector<Index> numbers(input_count());  // In the script; for a tuple, of its first result.
  std::iota(numbers.begin(), numbers.end(), 0);
  Index next = std::ssize(numbers);
  for (const Op& step : steps_) {
    if (const auto* output = dynamic_cast<const Output*>(step.primitive.get())) {
      numbers.push_back(numbers[step.sources[0]] + static_cast<Index>(output->index));
      continue;
    }
    const Array& result = values[numbers.size()];
    const Site site{step.primitive, node(result).inputs, result};
    Script::Instruction& written =
        script.steps.emplace_back(Script::Instruction{step.primitive->recipe(site), {}});
    for (const int source : step.sources) written.sources.push_back(numbers[source]);
    numbers.push_back(std::exchange(next, next + std::ssize(site.results())));
  }
  for (const int source : outputs_) script.outputs.push_back(numbers[source]);
  return script;
}

TracedCall trace_call(const Function& function, const Arrays& arguments, Trace::Kind kind,
                      bool shapeless) {
  Trace trace(kind, shapeless);
  const Exchange::Capture capture;
  Arrays placeholders;
  for (const Array& a : arguments) placeholders.push_back(trace.placeholder(a.shape(), a.dtype()));
  const Tape tape = trace.record(function(placeholders));
  // An op that another thread built has not told this trace of the lengths that it fixed.
  const bool all_adapt = std::ranges::all_of(
      tape.steps, [](const Tape::Entry& step) { return step.site.primitive->adapts_to_shapes(); });
  return {Graph(tape), trace.fits_any_shape() && all_adapt, trace.has_shown_lengths()};
}

std::vector<Spec> specs_of(const Arrays& arrays) {
  std::vector<Spec> specs;
  for (const Array& a : arrays) specs.push_back({a.shape(), a.dtype()});
  return specs;
}

bool matches(const Spec& spec, const Array& array, bool any_shape) {
  return spec.dtype == array.dtype() &&
         (any_shape ? spec.shape.size() == array.shape().size() : spec.shape == array.shape());
}

}  // namespace treadle
