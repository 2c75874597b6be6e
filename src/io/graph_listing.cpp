// Graphs for people and for other programs.

#include <map>
#include <ostream>
#include <set>

#include "graph/schedule.h"
#include "graph/walk.h"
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
void describe_function(GraphListing::Op& step, Fn fn) {
  if (fn == Fn::astype) step.arguments = {step.outputs[0].dtype};
  if (fn == Fn::equal) step.arguments = {Index{0}};
  if (fn == Fn::sqrt || fn == Fn::rsqrt) {
    step.name = "Sqrt";
    step.arguments = {Index{fn == Fn::rsqrt}};
  }
  if (fn != Fn::log && fn != Fn::log2 && fn != Fn::log10) return;
  step.name = "Log";
  step.arguments = {Index{fn == Fn::log2 ? 0 : fn == Fn::log10 ? 1 : 2}};
}

// Draws the graph's nodes, each after its inputs. It needs `graph_mutex`.
class Drawing {
 public:
  Drawing(const Arrays& roots, const NamedArrays& named) : named_(named) {
    for (const Array& root : roots) roots_.insert(&node(root));
    for (const auto& [name, array] : named) names_.emplace(&node(array), quoted(name));
  }

  void add(const Node& met) {
    const std::string name = name_for(met);
    const char* rank = !met.primitive          ? "rank=source; "
                       : roots_.contains(&met) ? "rank=sink; "
                                               : "";
    text += std::string("{ ") + rank + name + "; }\n";
    if (!met.primitive) return;
    // In DOT a number and that number quoted are one identifier, so an op's must be no array's
    // name.
    std::string& step = steps_[&met];
    while (step.empty() || named_.contains(step)) step = std::to_string(++step_count_);
    text += "{ " + step + " [label =" + quoted(met.primitive->name()) + ", shape=rectangle]; }\n";
    for (const Array& input : met.inputs) text += name_for(node(input)) + " -> " + step + "\n";
    text += step + " -> " + name + "\n";
  }

  // A frame around ops that run as one loop, titled as MLX names such a kernel. A broadcast operand
  // counts among them, since the loop does its repeating.
  void frame(const std::vector<const Node*>& group) {
    std::string title = "Compiled";
    std::string members;
    for (const Node* member : group) {
      for (const Array& input : member->inputs) {
        const PrimitivePtr& source = node(input).primitive;
        if (source && source->name() == std::string_view("Broadcast")) title += source->name();
      }
      title += member->primitive->name();
      members += steps_[member] + "; ";
    }
    text += "subgraph cluster_" + steps_[group.back()] + " { label=" + quoted(title) + "; " +
            members + "}\n";
  }

  std::string text;

 private:
  const std::string& name_for(const Node& met) {
    while (!names_.contains(&met)) {
      const std::string name = letters(name_count_++);
      if (!named_.contains(name)) names_.emplace(&met, quoted(name));
    }
    return names_[&met];
  }

  const NamedArrays& named_;
  std::set<const Node*> roots_;
  std::map<const Node*, std::string> names_;
  std::map<const Node*, std::string> steps_;
  std::size_t name_count_ = 0;
  std::size_t step_count_ = 0;
};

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
    GraphListing::Op step{site.primitive->name(), {}, {}, {}};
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
  for (const auto& [name, array] : named) roots.push_back(array);
  Drawing drawing(roots, named);
  bool can_run = true;
  std::unique_lock lock(graph_mutex());
  walk_inputs_first(
      roots, begin_walk(), [](const Node& /*met*/) { return true; },
      [&](const Node& met) {
        drawing.add(met);
        can_run = can_run && met.primitive != shared_primitive<Placeholder>();
      });
  if (can_run) {
    for (const std::vector<const Node*>& group : fused_groups(roots)) drawing.frame(group);
  }
  lock.unlock();
  out << "digraph {\n" << drawing.text << "}\n";
}

}  // namespace treadle
