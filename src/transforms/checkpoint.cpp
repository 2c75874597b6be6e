#include "ops/rules.h"
#include "transforms/derivatives.h"
#include "transforms/graph.h"
#include "transforms/passing.h"

namespace treadle {
namespace {

// Leading inputs: the graph's arguments and constants. A cotangent goes through a replay of the
// graph, so the first run's intermediate values need not be kept.
struct Checkpoint final : Passing {
  explicit Checkpoint(Graph traced) : Passing(traced.input_count()), graph(std::move(traced)) {}
  const char* name() const override { return "Checkpoint"; }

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

  Graph graph;
};

}  // namespace

Function checkpoint(Function function) {
  return [function = std::move(function)](const Arrays& arguments) {
    if (!Trace::is_active()) return function(arguments);
    const Tape tape = record_with_values(function, arguments, Trace::Kind::replay);
    auto saved = std::make_shared<const Checkpoint>(Graph(tape));
    Inputs inputs(arguments.begin(), arguments.end());
    inputs.append(saved->graph.constants().begin(), saved->graph.constants().end());
    return pass(std::move(saved), std::move(inputs), tape.outputs);
  };
}

}  // namespace treadle
