#include "transforms/graph.h"

#include <cstring>
#include <map>

#include "base/shape.h"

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

}  // namespace

Graph::Graph(const Tape& tape) {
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
  for (const Tape::Step& step : tape.steps) note_constants(step.site.inputs, step.sources);
  note_constants(tape.outputs, tape.output_sources);

  const Axes tracers = other_axes({}, tape.tracer_count);
  std::vector<int> numbers(tracers.begin(), tracers.end());
  const auto number_of = [&](const Array& array, int source) {
    return source == Tape::constant ? constant_number(array) : numbers[source];
  };
  std::map<Key, int> step_numbers;
  for (const auto& [site, sources] : tape.steps) {
    const Node& traced = node(site.output);
    Step step{site.primitive, {traced.shape, traced.dtype}, {}, traced.stream, {}};
    for (const Array& result : traced.results)
      step.results.push_back({result.shape(), result.dtype()});
    for (std::size_t i = 0; i < sources.size(); ++i)
      step.sources.push_back(number_of(site.inputs[i], sources[i]));

    Key key{reinterpret_cast<std::uintptr_t>(site.primitive.get()),
            static_cast<std::uint64_t>(traced.dtype),
            static_cast<std::uint64_t>(traced.stream.index()), sources.size()};
    key.insert(key.end(), step.sources.begin(), step.sources.end());
    key.insert(key.end(), traced.shape.begin(), traced.shape.end());
    const auto [entry, is_new] =
        step_numbers.emplace(key, tape.tracer_count + constants_.size() + steps_.size());
    numbers.push_back(entry->second);
    if (is_new) steps_.push_back(std::move(step));
    is_elementwise_ = is_elementwise_ && site.primitive->function().value_or(Fn::full) != Fn::full;
  }
  for (std::size_t i = 0; i < tape.outputs.size(); ++i)
    outputs_.push_back(number_of(tape.outputs[i], tape.output_sources[i]));
}

Arrays Graph::replay(Arrays values, bool infer_shapes) const {
  values.reserve(values.size() + steps_.size());
  for (const Step& step : steps_) {
    Inputs inputs;
    Shape shape = infer_shapes ? Shape() : step.spec.shape;
    for (const int source : step.sources) {
      inputs.push_back(values[source]);
      if (infer_shapes) shape = broadcast_shapes("compile", shape, inputs.back().shape());
    }
    values.push_back(
        step.results.empty()
            ? make_array(std::move(shape), step.spec.dtype, step.primitive, std::move(inputs),
                         step.stream)
            : make_tuple_node(step.results, step.primitive, std::move(inputs), step.stream));
  }
  Arrays outputs;
  outputs.reserve(outputs_.size());
  for (const int source : outputs_) outputs.push_back(values[source]);
  return outputs;
}

}  // namespace treadle
