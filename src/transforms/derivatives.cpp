#include "transforms/derivatives.h"

#include <algorithm>

#include "graph/nan_check.h"
#include "ops/shape/slicing.h"
#include "ops/shape/views.h"
#include "transforms/passing.h"
#include "transforms/recomputation.h"

namespace treadle {
namespace {

// Derivatives by value number. A tuple has one for each of its results, and any other value has
// one.
using Table = std::vector<Partials>;

bool has_any(const Partials& partials) {
  return std::ranges::any_of(partials, [](const OptionalArray& p) { return p.has_value(); });
}

const Output* as_output(const Site& site) {
  return dynamic_cast<const Output*>(site.primitive.get());
}

// A sum of half-precision terms is kept in float32, or one of many uses would soon add nothing.
void accumulate(Partials& sums, std::size_t index, const Array& term) {
  if (sums.size() <= index) sums.resize(index + 1, std::nullopt);
  OptionalArray& sum = sums[index];
  sum = sum ? (is_half(sum->dtype()) ? widened(*sum) : *sum) + term : term;
}

Function decomposition_of(const Site& site) {
  return [&site](const Arrays& inputs) {
    return site.primitive->decompose({inputs.begin(), inputs.end()});
  };
}

// `function` as a function of the `chosen` among `inputs`, traced at their values.
Tape record_partly(const Function& function, const Inputs& inputs, const Flags& chosen) {
  Arrays primals;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (chosen[i]) primals.push_back(inputs[i]);
  }
  const auto with_the_rest = [&](const Arrays& tracers) {
    Arrays all;
    auto next = tracers.begin();
    for (std::size_t i = 0; i < inputs.size(); ++i) all.push_back(chosen[i] ? *next++ : inputs[i]);
    return function(all);
  };
  return record_with_values(with_the_rest, primals, Trace::Kind::derivative);
}

// An integer that is computed from real numbers changes only in steps.
bool passes_derivatives(const Site& site) {
  return site.primitive->is_differentiable() &&
         (is_inexact(site.results()[0].dtype()) || !site.primitive->function() ||
          !is_inexact(site.inputs.back().dtype()));
}

// Whether each value's tangent is needed. What lies behind a custom rule may have no derivative.
std::vector<bool> needed_tangents(const Tape& tape) {
  std::vector<bool> needed(tape.value_count(), false);
  const auto need = [&](int source) {
    if (source != Tape::constant) needed[source] = true;
  };
  std::ranges::for_each(tape.output_sources, need);
  for (std::size_t step = tape.steps.size(); step-- > 0;) {
    const auto& [site, sources] = tape.steps[step];
    if (!needed[tape.tracer_count + step] || !passes_derivatives(site)) {
      needed[tape.tracer_count + step] = false;
      continue;
    }
    const auto* passing = dynamic_cast<const Passing*>(site.primitive.get());
    std::for_each_n(
        sources.begin(),
        passing != nullptr && !passing->passes_tangents() ? passing->first_output : sources.size(),
        need);
  }
  return needed;
}

// Whether a derivative can reach each value from a tracer.
std::vector<bool> reachable(const Tape& tape) {
  std::vector<bool> reached(tape.tracer_count, true);
  for (const Tape::Entry& step : tape.steps) {
    reached.push_back(passes_derivatives(step.site) &&
                      std::ranges::any_of(step.sources, [&](int source) {
                        return source != Tape::constant && reached[source];
                      }));
  }
  return reached;
}

Partials propagate(const Tape& tape, const Partials& tangents);

Partials step_tangents(const Site& site, const Partials& tangents) {
  std::optional<Partials> results = site.primitive->jvp(site, tangents);
  if (results) return *std::move(results);
  Flags moving;
  Partials given;
  for (const OptionalArray& tangent : tangents) {
    moving.push_back(tangent.has_value());
    if (tangent) given.push_back(tangent);
  }
  return propagate(record_partly(decomposition_of(site), site.inputs, moving), given);
}

// The tangent of each output, given one for each tracer.
Partials propagate(const Tape& tape, const Partials& tangents) {
  Table table(tape.value_count());
  const auto tangent_of = [&](int source, std::size_t index = 0) {
    return source != Tape::constant && index < table[source].size() ? table[source][index]
                                                                    : std::nullopt;
  };
  for (int i = 0; i < tape.tracer_count; ++i) table[i] = {tangents[i]};
  const std::vector<bool> needed = needed_tangents(tape);
  std::size_t value = tape.tracer_count;
  for (const auto& [site, sources] : tape.steps) {
    Partials& results = table[value];
    if (!needed[value++]) continue;
    if (const Output* output = as_output(site)) {
      results = {tangent_of(sources[0], output->index)};
      continue;
    }
    Partials incoming;
    for (const int source : sources) incoming.push_back(tangent_of(source));
    if (!has_any(incoming)) continue;
    const StreamScope scope(node(site.output).stream);
    const DerivativeOrigin origin(site);
    results = step_tangents(site, incoming);
    for (std::size_t i = 0; i < results.size(); ++i) {
      const Array& like = site.results()[i];
      if (OptionalArray& result = results[i])
        result = broadcast_to(astype(*result, like.dtype()), like.shape());
    }
  }
  Partials outgoing;
  for (const int source : tape.output_sources) outgoing.push_back(tangent_of(source));
  return outgoing;
}

Partials checked_partials(const char* op, const char* kind, const Arrays& given, const char* role,
                          const Arrays& likes) {
  require(given.size() == likes.size(), op, "there must be one {} for each {}, got {} for {}", kind,
          role, given.size(), likes.size());
  Partials partials;
  for (std::size_t i = 0; i < given.size(); ++i) {
    require(given[i].shape() == likes[i].shape(), op, "{} {} has shape {}, but its {} has shape {}",
            kind, i, given[i].shape(), role, likes[i].shape());
    partials.push_back(astype(given[i], likes[i].dtype()));
  }
  return partials;
}

Arrays or_zeros(const Partials& partials, const Arrays& likes) {
  Arrays arrays;
  for (std::size_t i = 0; i < likes.size(); ++i) {
    const OptionalArray& partial = partials[i];
    arrays.push_back(partial ? *partial : zeros_like(likes[i]));
  }
  return arrays;
}

}  // namespace

Tape record_with_values(const Function& function, const Arrays& primals, Trace::Kind kind) {
  Trace trace(kind);
  Arrays tracers;
  for (const Array& primal : primals) tracers.push_back(trace.adopt(alias_of(primal)));
  return trace.record(function(tracers));
}

Partials backpropagate(const Tape& tape, const Partials& cotangents) {
  const std::vector<bool> reached = reachable(tape);
  const auto is_reached = [&](int source) { return source != Tape::constant && reached[source]; };
  Table table(tape.value_count());
  for (std::size_t i = 0; i < cotangents.size(); ++i) {
    const OptionalArray& cotangent = cotangents[i];
    if (!cotangent || !is_reached(tape.output_sources[i])) continue;
    accumulate(table[tape.output_sources[i]], 0, astype(*cotangent, tape.outputs[i].dtype()));
  }

  Recomputation recomputation(tape);
  for (int step = static_cast<int>(tape.steps.size()); step-- > 0;) {
    const Site& site = recomputation.site_of(step, table);
    const SmallVector<int, 4>& sources = tape.steps[step].sources;
    Partials incoming = std::move(table[tape.tracer_count + step]);
    if (incoming.empty()) continue;
    if (const Output* output = as_output(site)) {
      accumulate(table[sources[0]], output->index, only(incoming));
      continue;
    }
    incoming.resize(site.results().size(), std::nullopt);
    const StreamScope scope(node(site.output).stream);
    for (std::size_t i = 0; i < incoming.size(); ++i) {
      if (OptionalArray& sum = incoming[i]) sum = astype(*sum, site.results()[i].dtype());
    }
    Flags wanted;
    for (const int source : sources) wanted.push_back(is_reached(source));
    const DerivativeOrigin origin(site);
    // Each further slice of an array costs only its own size.
    if (const Region* region = sliced_region(*site.primitive);
        region && has_any(table[sources[0]])) {
      OptionalArray& sum = table[sources[0]][0];
      sum = slice_update(*sum, slice(*sum, *region) + only(incoming), *region);
      continue;
    }
    std::optional<Partials> partials = site.primitive->vjp(site, incoming, wanted);
    if (!partials) partials = partial_vjp(decomposition_of(site), site.inputs, wanted, incoming);
    for (std::size_t i = 0; i < sources.size(); ++i) {
      const OptionalArray& partial = (*partials)[i];
      if (!wanted[i] || !partial) continue;
      accumulate(table[sources[i]], 0,
                 astype(sum_to(*partial, site.inputs[i].shape()), site.inputs[i].dtype()));
    }
  }

  Partials gradients;
  for (int i = 0; i < tape.tracer_count; ++i) {
    const OptionalArray sum = table[i].empty() ? std::nullopt : table[i][0];
    gradients.push_back(sum ? astype(*sum, tape.tracers[i].dtype()) : sum);
  }
  return gradients;
}

Partials partial_vjp(const Function& function, const Inputs& inputs, const Flags& wanted,
                     const Partials& cotangents) {
  const Partials found = backpropagate(record_partly(function, inputs, wanted), cotangents);
  const OptionalArray* next = found.begin();
  Partials partials;
  for (const bool is_wanted : wanted) partials.push_back(is_wanted ? *next++ : std::nullopt);
  return partials;
}

Derivatives vjp(const Function& function, const Arrays& primals, const Arrays& cotangents) {
  const Tape tape = record_with_values(function, primals, Trace::Kind::derivative);
  const Partials seeds = checked_partials("vjp", "cotangent", cotangents, "output", tape.outputs);
  return {tape.outputs, or_zeros(backpropagate(tape, seeds), primals)};
}

Derivatives jvp(const Function& function, const Arrays& primals, const Arrays& tangents) {
  const Partials seeds = checked_partials("jvp", "tangent", tangents, "primal", primals);
  const Tape tape = record_with_values(function, primals, Trace::Kind::derivative);
  Arrays changes = or_zeros(propagate(tape, seeds), tape.outputs);
  for (Array& change : changes) {  // A truth value does not move, and its zero is a number.
    if (change.dtype() == Dtype::bool_ && !primals.empty())
      change = astype(change, primals[0].dtype());
  }
  return {tape.outputs, changes};
}

std::function<Derivatives(const Arrays&)> value_and_grad(Function function,
                                                         std::vector<int> argnums) {
  return [function = std::move(function), argnums = std::move(argnums)](const Arrays& arguments) {
    const int count = static_cast<int>(arguments.size());
    Axes chosen = argnums.empty() ? other_axes({}, count) : Axes(argnums.begin(), argnums.end());
    Flags wanted(count, false);
    for (int& number : chosen) {
      require(number >= -count && number < count, "grad", "argument {} does not exist among {}",
              number, count);
      number += number < 0 ? count : 0;
      require(!std::exchange(wanted[number], true), "grad", "argument {} is named twice", number);
    }
    Derivatives result;
    const auto first_output = [&](const Arrays& inputs) {
      result.outputs = function(inputs);
      require(!result.outputs.empty(), "grad", "the function returned no array");
      require(result.outputs[0].ndim() == 0, "grad",
              "the function must return a scalar, got shape {}", result.outputs[0].shape());
      return Arrays{result.outputs[0]};
    };
    const Partials partials =
        partial_vjp(first_output, {arguments.begin(), arguments.end()}, wanted, {Array(1)});
    for (const int number : chosen) {
      const OptionalArray& partial = partials[number];
      result.gradients.push_back(partial ? *partial : zeros_like(arguments[number]));
    }
    return result;
  };
}

Function grad(ScalarFunction function, std::vector<int> argnums) {
  const auto both = value_and_grad(
      [function = std::move(function)](const Arrays& x) { return Arrays{function(x)}; },
      std::move(argnums));
  return [both](const Arrays& arguments) { return both(arguments).gradients; };
}

}  // namespace treadle
