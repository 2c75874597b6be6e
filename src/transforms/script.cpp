#include "transforms/script.h"

#include <algorithm>
#include <map>

#include "base/error.h"
#include "graph/walk.h"

namespace treadle {
namespace {

bool is_worth_unfolding(const Node& constant) {
  if (constant.state.load(std::memory_order_relaxed) != State::lazy) return false;
  const std::string_view name = constant.primitive->name();
  if (!constant.primitive->function() && name != "Transpose" && name != "Reshape" &&
      name != "Broadcast")
    return false;
  std::size_t bytes = 0;
  for (const Array& input : constant.inputs) bytes += input.ndim() > 0 ? input.nbytes() : 0;
  return !constant.shape.empty() && bytes <= constant.size * size_of(constant.dtype);
}

std::vector<Site> sites_to_unfold(const Arrays& constants) {
  std::vector<Site> sites;
  const std::lock_guard lock(graph_mutex());
  walk_inputs_first(constants, begin_walk(), is_worth_unfolding, [&](Node& met) {
    sites.push_back({met.primitive, met.inputs, handle_to(met)});
  });
  return sites;
}

}  // namespace

void Script::unfold_constants(Index argument_count) {
  const std::vector<Site> sites = sites_to_unfold(constants);
  std::map<std::uintptr_t, Index> numbers;
  for (const Site& site : sites) numbers[site.output.id()] = 0;  // Until the constants are counted.
  Arrays kept;
  const auto keep = [&](const Array& array) {
    if (numbers.emplace(array.id(), argument_count + std::ssize(kept)).second)
      kept.push_back(array);
  };
  std::ranges::for_each(constants, keep);
  for (const Site& site : sites) std::ranges::for_each(site.inputs, keep);

  std::vector<Instruction> leading;
  for (const Site& site : sites) {
    numbers[site.output.id()] = argument_count + std::ssize(kept) + std::ssize(leading);
    leading.push_back({site.primitive->recipe(site), {}});
    for (const Array& input : site.inputs) leading.back().sources.push_back(numbers[input.id()]);
  }
  const auto renumber = [&](Index& number) {
    if (number >= argument_count + std::ssize(constants)) {
      number += std::ssize(kept) + std::ssize(leading) - std::ssize(constants);
    } else if (number >= argument_count) {
      number = numbers[constants[number - argument_count].id()];
    }
  };
  for (Instruction& step : steps) std::ranges::for_each(step.sources, renumber);
  std::ranges::for_each(outputs, renumber);
  steps.insert(steps.begin(), leading.begin(), leading.end());
  constants = std::move(kept);
}

// The results of the first step are numbered right after the constants, so no number changes.
void Script::fold_constants(Index argument_count) {
  const auto is_constant = [&](Index number) {
    return number >= argument_count && number < argument_count + std::ssize(constants);
  };
  auto step = steps.begin();
  for (; step != steps.end() && std::ranges::all_of(step->sources, is_constant); ++step) {
    Arrays inputs;
    for (const Index number : step->sources) inputs.push_back(constants[number - argument_count]);
    for (Array& result : build(step->recipe, inputs)) constants.push_back(std::move(result));
  }
  steps.erase(steps.begin(), step);
}

Arrays Script::run(Arrays values) const {
  values.insert(values.end(), constants.begin(), constants.end());
  const auto fetch = [&](const std::vector<Index>& numbers) {
    Arrays found;
    for (const Index number : numbers) {
      require(number >= 0 && number < std::ssize(values), "import_function",
              "value {} is used before it is made", number);
      found.push_back(values[number]);
    }
    return found;
  };
  for (const Instruction& step : steps) {
    for (Array& result : build(step.recipe, fetch(step.sources)))
      values.push_back(std::move(result));
  }
  return fetch(outputs);
}

}  // namespace treadle
