// Graphs for people and for other programs.

#include <algorithm>
#include <map>
#include <ostream>

#include "core/walk.h"
#include "io/traced_call.h"

namespace treadle {
namespace {

// A, B, ..., Z, AA, AB, ...
std::string letters(std::size_t number) {
  std::string name;
  for (++number; number > 0; number = (number - 1) / 26)
    name.insert(name.begin(), static_cast<char>('A' + (number - 1) % 26));
  return name;
}

std::string quoted(const std::string& text) {
  std::string result = "\"";
  for (const char c : text) {
    if (c == '"' || c == '\\' || c == '\n') result += '\\';
    result += c == '\n' ? 'n' : c == '\0' ? ' ' : c;
  }
  return result + '"';
}

// MLX lists an elementwise op by its name alone, but for these.
void describe_function(GraphListing::Step& step, Fn fn) {
  if (fn == Fn::astype) step.arguments = {step.outputs[0].dtype};
  if (fn != Fn::log && fn != Fn::log2 && fn != Fn::log10) return;
  step.name = "Log";
  step.arguments = {Index{fn == Fn::log2 ? 0 : fn == Fn::log10 ? 1 : 2}};
}

}  // namespace

GraphListing list_graph(const KeywordFunction& function, const Arrays& args,
                        const NamedArrays& kwargs) {
  const FlatCall call(args, kwargs);
  Trace trace(Trace::Kind::description);
  Arrays placeholders;
  for (const Array& a : call.arguments)
    placeholders.push_back(trace.placeholder(a.shape(), a.dtype()));
  const Tape tape = trace.record(call.apply(function, placeholders));

  GraphListing listing;
  std::map<std::uintptr_t, std::string> names;
  const auto value = [&](const Array& array, int source) {
    // An output of a tuple goes by the name of the tuple's result.
    const bool is_step = source >= tape.tracer_count;
    const Site* site = is_step ? &tape.steps[source - tape.tracer_count].site : nullptr;
    const auto* output = is_step ? dynamic_cast<const Output*>(site->primitive.get()) : nullptr;
    const Array& named = output != nullptr ? node(site->inputs[0]).results[output->index] : array;
    const auto [entry, is_new] = names.emplace(named.id(), letters(names.size()));
    if (is_new && source == Tape::constant) listing.constants.emplace_back(entry->second, array);
    return GraphListing::Value{entry->second, array.shape(), array.dtype()};
  };
  for (const Array& placeholder : placeholders) listing.inputs.push_back(value(placeholder, 0));
  for (const auto& [site, sources] : tape.steps) {
    if (dynamic_cast<const Output*>(site.primitive.get()) != nullptr) continue;
    GraphListing::Step step{site.primitive->name(), {}, {}, {}};
    for (std::size_t i = 0; i < sources.size(); ++i)
      step.inputs.push_back(value(site.inputs[i], sources[i]));
    for (const Array& result : site.results()) step.outputs.push_back(value(result, 0));
    if (const std::optional<Fn> fn = site.primitive->function()) {
      describe_function(step, *fn);
    } else {
      for (const Attribute& attribute : site.primitive->recipe(site).attributes) {
        std::visit([&](const auto& held) { step.arguments.emplace_back(held); }, attribute);
      }
    }
    listing.steps.push_back(std::move(step));
  }
  for (std::size_t i = 0; i < tape.outputs.size(); ++i)
    listing.outputs.push_back(value(tape.outputs[i], tape.output_sources[i]));
  return listing;
}

void export_to_dot(std::ostream& out, const Arrays& outputs, const NamedArrays& named) {
  Arrays roots = outputs;
  std::map<const Node*, std::string> names;
  for (const auto& [name, array] : named) {
    roots.push_back(array);
    names.emplace(&node(array), quoted(name));
  }
  std::size_t next_name = 0;
  const auto name_of_node = [&](const Node& met) {
    while (!names.contains(&met)) {
      const std::string name = letters(next_name++);
      if (!named.contains(name)) names.emplace(&met, quoted(name));
    }
    return names[&met];
  };

  std::string text = "digraph {\n";
  std::size_t steps = 0;
  std::unique_lock lock(graph_mutex());
  walk_inputs_first(
      roots, begin_walk(), [](const Node& /*met*/) { return true; },
      [&](const Node& met) {
        const bool is_root =
            std::ranges::any_of(roots, [&](const Array& root) { return &node(root) == &met; });
        const std::string name = name_of_node(met);
        text += std::string("{ ") +
                (!met.primitive ? "rank=source; "
                 : is_root      ? "rank=sink; "
                                : "") +
                name + "; }\n";
        if (!met.primitive) return;
        // An op's identifier is a number, and in DOT equals that number quoted, so it must be no
        // name.
        while (named.contains(std::to_string(++steps))) {
        }
        const std::string step = std::to_string(steps);
        text +=
            "{ " + step + " [label =" + quoted(met.primitive->name()) + ", shape=rectangle]; }\n";
        for (const Array& input : met.inputs)
          text += name_of_node(node(input)) + " -> " + step + "\n";
        text += step + " -> " + name + "\n";
      });
  lock.unlock();
  out << text << "}\n";
}

}  // namespace treadle
