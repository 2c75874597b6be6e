#include "ops/rules.h"
#include "transforms/derivatives.h"
#include "transforms/graph.h"

namespace treadle {
namespace {

// Inputs: the graph's arguments and constants, then its outputs, which it passes on. A cotangent
// goes through a replay of the graph, so the first run's intermediate values need not be kept.
struct Checkpoint final : Primitive {
  explicit Checkpoint(const Tape& tape)
      : graph(tape), first_output(tape.tracer_count + graph.constants().size()) {}
  const char* name() const override { return "Checkpoint"; }

  bool evaluate_directly(const Call& call) const override {
    for (std::size_t i = 0; i < call.outputs.size(); ++i) {
      share(call.out(i), call.in(first_output + i), call.in(first_output + i).strides);
    }
    return true;
  }

  std::optional<Partials> vjp(const Site& site, const Partials& cotangents,
                              const Flags& wanted) const override {
    // The replay waits for the cotangents, so that only one checkpoint's values are alive at a
    // time.
    Arrays awaited;
    for (const OptionalArray& cotangent : cotangents) {
      if (cotangent) awaited.push_back(*cotangent);
    }
    const Arrays values =
        depends({site.inputs.begin(), site.inputs.begin() + first_output}, awaited);
    Partials partials =
        partial_vjp([this](const Arrays& inputs) { return graph.replay(inputs); },
                    {values.begin(), values.end()},
                    Flags(wanted.begin(), wanted.begin() + first_output), cotangents);
    partials.resize(wanted.size(), std::nullopt);
    return partials;
  }

  std::optional<Partials> jvp(const Site& /*site*/, const Partials& tangents) const override {
    return Partials(tangents.begin() + first_output, tangents.end());
  }

  std::optional<Arrays> vmap(const Site& /*site*/, const Inputs& inputs,
                             const Flags& batched) const override {
    Arrays outputs;
    for (std::size_t i = first_output; i < inputs.size(); ++i) {
      outputs.push_back(with_batch(inputs[i], batched[i], batch_size(inputs, batched)));
    }
    return outputs;
  }

  Graph graph;
  std::size_t first_output;
};

}  // namespace

Function checkpoint(Function function) {
  return [function = std::move(function)](const Arrays& arguments) {
    if (!Trace::is_active()) return function(arguments);
    const Tape tape = record_with_values(function, arguments, Trace::Kind::replay);
    auto saved = std::make_shared<const Checkpoint>(tape);
    Inputs inputs(arguments.begin(), arguments.end());
    inputs.append(saved->graph.constants().begin(), saved->graph.constants().end());
    inputs.append(tape.outputs.begin(), tape.outputs.end());
    std::vector<Spec> specs;
    for (const Array& output : tape.outputs) specs.push_back({output.shape(), output.dtype()});
    return make_arrays(specs, std::move(saved), std::move(inputs), {});
  };
}

}  // namespace treadle
