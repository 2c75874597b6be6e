#include "treadle/traced_graph.h"

#include <unordered_map>

#include "base/error.h"
#include "base/shape.h"
#include "graph/trace.h"
#include "graph/walk.h"

namespace treadle {
namespace {

// The ops behind `outputs`, each after its inputs.
std::vector<Site> sites_behind(const Arrays& outputs) {
  std::vector<Site> sites;
  const std::lock_guard lock(graph_mutex());
  walk_inputs_first(
      outputs, begin_walk(), [](const Node& met) { return static_cast<bool>(met.primitive); },
      [&](Node& met) { sites.push_back({met.primitive, met.inputs, handle_to(met)}); });
  return sites;
}

bool is_stand_in(const Array& array) {
  const std::lock_guard lock(graph_mutex());
  return node(array).primitive == shared_primitive<Placeholder>();
}

Arrays rebuild(const TracedGraph& graph, const Arrays& arguments) {
  const char* op = "function_of";
  require(arguments.size() == graph.inputs.size(), op, "the graph has {} inputs, got {}",
          graph.inputs.size(), arguments.size());
  std::unordered_map<std::uintptr_t, Arrays> rebuilt;  // A tuple has several values.
  for (std::size_t i = 0; i < arguments.size(); ++i) {
    const Array& traced = graph.inputs[i];
    if (arguments[i].id() == traced.id()) continue;
    require(is_stand_in(traced), op, "argument {} must be the array that was traced", i);
    require(arguments[i].shape() == traced.shape() && arguments[i].dtype() == traced.dtype(), op,
            "argument {} must be {} of shape {}, got {} of shape {}", i, traced.dtype(),
            traced.shape(), arguments[i].dtype(), arguments[i].shape());
    rebuilt[traced.id()] = {arguments[i]};
  }
  Trace::fix_shapes();
  for (const Site& site : sites_behind(graph.outputs)) {
    const auto* output = dynamic_cast<const Output*>(site.primitive.get());
    Inputs inputs = site.inputs;
    bool has_changed = false;
    for (Array& input : inputs) {
      const auto found = rebuilt.find(input.id());
      if (found == rebuilt.end()) continue;
      input = found->second[output != nullptr ? output->index : 0];
      has_changed = true;
    }
    if (!has_changed) continue;
    const Array applied = output != nullptr ? inputs[0] : site.reapply(std::move(inputs));
    const bool is_tuple = !node(site.output).results.empty();
    rebuilt[site.output.id()] = is_tuple ? outputs_of(applied) : Arrays{applied};
  }
  Arrays outputs = graph.outputs;
  for (Array& output : outputs) {
    if (rebuilt.contains(output.id())) output = rebuilt[output.id()][0];
  }
  return outputs;
}

}  // namespace

TracedGraph trace_one_entry(const Function& function, const Arrays& arguments,
                            const std::vector<std::optional<int>>& axes) {
  require(axes.size() == arguments.size(), "vmap", "there are {} axes for {} arguments",
          axes.size(), arguments.size());
  Trace trace(Trace::Kind::batch);
  Arrays inputs = arguments;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (!axes[i]) continue;
    const Shape& shape = arguments[i].shape();
    const int axis = normalize_axis("vmap", *axes[i], arguments[i].ndim());
    inputs[i] =
        trace.placeholder(join(part(shape, 0, axis), part(shape, axis + 1)), arguments[i].dtype());
  }
  return {inputs, function(inputs)};
}

Function function_of(TracedGraph graph) {
  return [graph = std::move(graph)](const Arrays& arguments) { return rebuild(graph, arguments); };
}

std::string graph_text(const Arrays& outputs, const std::map<std::string, Array>& named) {
  std::unordered_map<std::uintptr_t, std::string> names;
  for (const auto& [name, array] : named) names.emplace(array.id(), name);
  std::size_t count = 0;
  const auto name_of = [&](const Array& array) {
    const auto [entry, is_new] = names.try_emplace(array.id());
    while (is_new && (entry->second.empty() || named.contains(entry->second))) {
      entry->second = '%' + std::to_string(count++);
    }
    return entry->second;
  };
  const auto names_of = [&](const auto& arrays) {
    std::string list;
    for (const Array& array : arrays) list.append(list.empty() ? "" : ", ").append(name_of(array));
    return list;
  };
  std::string text;
  for (const Site& site : sites_behind(outputs)) {
    const std::string inputs = names_of(site.inputs);
    text += name_of(site.output) + " = " + site.primitive->name() + "(" + inputs + ")\n";
  }
  return text + "outputs: " + names_of(outputs) + "\n";
}

}  // namespace treadle
