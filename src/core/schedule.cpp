#include "core/schedule.h"

#include <algorithm>

#include "base/error.h"
#include "core/exchange.h"
#include "core/nan_check.h"
#include "core/program.h"
#include "core/trace.h"
#include "core/walk.h"

namespace treadle {
namespace {

constexpr int none = -1;
// A group runs late, where its last member stands, and its inputs stay alive until then.
constexpr int most_waiting_inputs = 8;
// A smaller array stays in a cache, where reading it beats computing it again.
constexpr Index recomputed_from = 1 << 17;
constexpr std::size_t most_recomputed = 12;

// The tasks that read a node. A task is named by the entry at which it runs.
struct Readers {
  int first = none;
  int second = none;
  bool has_more = false;

  void add(int task) {
    if (task == first || task == second) return;
    has_more = second != none;
    second = task;
    if (first == none || task < first) std::swap(first, second);
  }
};

// A lazy node. An elementwise one belongs to a group, which is a task.
struct Entry {
  Node* node;
  std::optional<Fn> fn;
  std::uint32_t uses = 0;
  bool is_root = false;
  Readers readers = {};
  int group = none;
  int next_member = none;
  bool is_stored = true;
  int program = none;  // The last that computed it, and its number there.
  int value = 0;

  // Of the group that this entry names.
  int first_member = none;
  int members = 0;
  int waiting_inputs = 0;
  bool keeps_large_values = false;
  bool recomputes = false;

  // Whether anything but the graph can ask for its value.
  bool is_visible() const {
    return is_root || node->references.load(std::memory_order_relaxed) > uses;
  }
};

using Members = SmallVector<int, Program::most_instructions>;

void drop_graph(Node& done) {
  if (Trace::needs(done)) return;
  done.primitive = nullptr;
  done.inputs.clear();
}

class Planner {
 public:
  explicit Planner(std::span<const Array> roots) {
    const auto is_lazy = [](Node& met) {
      if (met.state.load(std::memory_order_relaxed) == State::lazy) return true;
      if (met.primitive) drop_graph(met);  // It was evaluated during a trace.
      return false;
    };
    const Primitive* const placeholder = shared_primitive<Placeholder>().get();
    const auto add_entry = [&](Node& met) {
      require(
          met.primitive.get() != placeholder, "eval",
          "cannot evaluate an array that depends on an argument of a function being compiled or "
          "vectorized. If it was stored outside that function, name it in compile's outputs");
      met.slot = static_cast<int>(entries_.size());
      entries_.push_back({&met, met.primitive->function()});
    };
    walk_inputs_first(Exchange::reached_from(roots, is_lazy), walk_, is_lazy, add_entry);
    walk_inputs_first(roots, walk_, is_lazy, add_entry);
    for (const Array& root : roots) {
      if (Entry* entry = entry_of(root)) entry->is_root = true;
    }
  }

  Schedule plan() {
    form_groups();
    Schedule tasks;
    tasks.reserve(entries_.size());
    for (int i = 0; i < std::ssize(entries_); ++i) {
      Node& lazy = *entries_[i].node;
      if (!entries_[i].fn) {
        tasks.push_back({lazy.primitive, lazy.inputs, {handle_to(lazy)}});
      } else if (entries_[i].group == i) {
        if (entries_[i].keeps_large_values) recompute_if_it_saves_memory(i);
        tasks.push_back(fuse(i));
      }
    }
    for (const Task& task : tasks) {
      for (const Array& output : task.outputs) {
        node(output).state.store(State::scheduled, std::memory_order_relaxed);
        drop_graph(node(output));
      }
    }
    return tasks;
  }

  std::vector<std::vector<const Node*>> groups() {
    form_groups();
    std::vector<std::vector<const Node*>> found;
    for (const Entry& last : entries_) {
      if (last.members < 2) continue;
      found.emplace_back();
      for (int i = last.first_member; i != none; i = entries_[i].next_member)
        found.back().push_back(entries_[i].node);
    }
    return found;
  }

 private:
  Entry* entry_of(const Array& array) {
    return node(array).walk == walk_ ? &entries_[node(array).slot] : nullptr;
  }

  // A node joins the first task that reads it, if that is a group. Its other readers run later, so
  // the order of the entries stays a valid order of the tasks.
  void form_groups() {
    for (int i = static_cast<int>(entries_.size()) - 1; i >= 0; --i) {
      Entry& entry = entries_[i];
      if (entry.fn) place(i);
      for (const Array& input : entry.node->inputs) {
        Entry* producer = entry_of(input);
        if (producer == nullptr) continue;
        ++producer->uses;
        producer->readers.add(entry.fn ? entry.group : i);
        if (entry.fn && !producer->fn) ++entries_[entry.group].waiting_inputs;
      }
    }
  }

  void place(int i) {
    Entry& entry = entries_[i];
    const auto& [first, second, has_more] = entry.readers;
    const bool joins =
        has_room(first, entry, 1) && entries_[first].waiting_inputs < most_waiting_inputs;
    entry.group = joins ? first : i;
    Entry& last = entries_[entry.group];
    entry.next_member = std::exchange(last.first_member, i);
    ++last.members;
    if (!joins) return;
    if (!has_more && is_final_conversion(second, entry) && has_room(first, entry, 1)) {
      Entry& conversion = entries_[std::exchange(entry.readers.second, none)];
      conversion.group = first;
      conversion.members = 0;
      conversion.next_member = std::exchange(entry.next_member, conversion.node->slot);
      ++last.members;
    }
    entry.is_stored = second != none || entry.is_visible();
    last.keeps_large_values |= second != none && entry.node->size >= recomputed_from;
  }

  bool has_room(int task, const Entry& entry, std::size_t count) const {
    if (task == none || entries_[task].group != task || checks_nans) return false;
    const Entry& last = entries_[task];
    return last.members + count <= Program::most_instructions &&
           last.node->shape == entry.node->shape && last.node->stream == entry.node->stream;
  }

  // It may as well run early, with what it converts.
  bool is_final_conversion(int task, const Entry& converted) const {
    if (!has_room(task, converted, 0)) return false;
    const Entry& entry = entries_[task];
    return entry.is_root && entry.fn == Fn::astype && entry.members == 1;
  }

  // And theirs in turn.
  void add_unstored_inputs(Members& members) {
    for (std::size_t i = 0; i < members.size(); ++i) {
      for (const Array& input : entries_[members[i]].node->inputs) {
        const Entry* producer = entry_of(input);
        if (producer != nullptr && !producer->is_stored &&
            std::ranges::count(members, node(input).slot) == 0)
          members.push_back(node(input).slot);
      }
    }
  }

  // What a group keeps only for one later group, such as an activation's terms for its gradient, is
  // computed again there if its own inputs take less memory.
  void recompute_if_it_saves_memory(int group) {
    Members kept;
    int later = none;
    Index saved = 0;
    for (int i = entries_[group].first_member; i != none; i = entries_[i].next_member) {
      const Entry& entry = entries_[i];
      const auto& [first, second, has_more] = entry.readers;
      if (i >= group || has_more || entry.is_visible() || !has_room(second, entry, 0)) continue;
      if (later != none && second != later) continue;
      later = second;
      kept.push_back(i);
      saved += static_cast<Index>(size_of(entry.node->dtype));
    }
    if (kept.empty()) return;
    Members repeated = kept;
    add_unstored_inputs(repeated);
    SmallVector<const Node*, 8> sources;
    for (const int i : repeated) {
      for (const Array& input : entries_[i].node->inputs) {
        const bool is_source =
            entry_of(input) == nullptr || std::ranges::count(repeated, node(input).slot) == 0;
        if (!is_source || input.size() < entries_[i].node->size ||
            std::ranges::count(sources, &node(input)) > 0)
          continue;
        sources.push_back(&node(input));
        saved -= static_cast<Index>(input.itemsize());
      }
    }
    if (saved <= 0 || repeated.size() > most_recomputed ||
        !has_room(later, entries_[group], repeated.size()))
      return;
    entries_[later].members += static_cast<int>(repeated.size());
    entries_[later].recomputes = true;
    for (const int i : kept) entries_[i].is_stored = false;
  }

  Task fuse(int group) {
    Members members;
    for (int i = entries_[group].first_member; i != none; i = entries_[i].next_member)
      members.push_back(i);
    if (entries_[group].recomputes) {
      add_unstored_inputs(members);
      std::ranges::sort(members);
    }
    for (const int i : members) entries_[i].program = group;

    Task task;
    const auto member = [&](const Array& array) {
      const Entry* entry = entry_of(array);
      return entry != nullptr && entry->program == group ? entry : nullptr;
    };
    const auto input_number = [&](const Array& array) {
      return std::ranges::find(task.inputs, array.id(), &Array::id) - task.inputs.begin();
    };
    for (const int i : members) {
      for (const Array& input : entries_[i].node->inputs) {
        if (member(input) == nullptr && input_number(input) == std::ssize(task.inputs)) {
          task.inputs.push_back(input);
        }
      }
    }

    auto program = std::make_shared<Program>();
    for (const int i : members) {
      Entry& entry = entries_[i];
      Node& lazy = *entry.node;
      const std::size_t number = program->instructions.size();
      entry.value = static_cast<int>(task.inputs.size() + number);
      Program::Instruction instruction{
          entry.fn.value_or(Fn::full), lazy.dtype, lazy.inputs.back().dtype(), {}};
      std::ranges::transform(lazy.inputs, instruction.operands, [&](const Array& input) {
        const Entry* producer = member(input);
        return static_cast<std::uint8_t>(producer != nullptr ? producer->value
                                                             : input_number(input));
      });
      program->instructions.push_back(instruction);
      if (entry.is_stored) {
        program->outputs.push_back(static_cast<std::uint8_t>(number));
        task.outputs.push_back(handle_to(lazy));
      }
    }
    task.primitive = std::move(program);
    return task;
  }

  std::uint64_t walk_ = begin_walk();
  SmallVector<Entry, 8> entries_;
};

// Gives `lazy`, which is output `index` of a fused task, a program of its own. Zero stands for each
// input that it does not need, whose failure must not reach it.
void compute_alone(Node& lazy, const Task& task, std::size_t index) {
  const auto& whole = static_cast<const Program&>(*task.primitive);
  auto part = std::make_shared<Program>();
  part->instructions = whole.instructions;
  part->outputs = {whole.outputs[index]};
  for (std::size_t i = 0; i < task.inputs.size(); ++i) {
    Flags marked(task.inputs.size(), false);
    marked[i] = true;
    const Array& input = task.inputs[i];
    lazy.inputs.push_back(part->outputs_reached_from(marked)[0] ? input : Array(0, input.dtype()));
  }
  lazy.primitive = std::move(part);
}

// What an eager front end mostly asks for, which needs no plan.
std::optional<Fn> lone_function(const Node& root) {
  const bool is_lazy = root.state.load(std::memory_order_relaxed) == State::lazy;
  const auto has_graph = [](const Array& input) { return node(input).primitive != nullptr; };
  if (!is_lazy || std::ranges::any_of(root.inputs, has_graph)) return std::nullopt;
  return root.primitive->function();
}

Schedule schedule_alone(const Array& root, Fn fn) {
  Node& lazy = node(root);
  auto program = std::make_shared<Program>();
  Program::Instruction instruction{fn, lazy.dtype, lazy.inputs.back().dtype(), {}};
  Schedule tasks(1);
  Inputs& inputs = tasks[0].inputs;
  std::ranges::transform(lazy.inputs, instruction.operands, [&](const Array& input) {
    const auto number = std::ranges::find(inputs, input.id(), &Array::id) - inputs.begin();
    if (number == std::ssize(inputs)) inputs.push_back(input);
    return static_cast<std::uint8_t>(number);
  });
  program->instructions.push_back(instruction);
  program->outputs.push_back(0);
  tasks[0].primitive = std::move(program);
  tasks[0].outputs.push_back(root);
  lazy.state.store(State::scheduled, std::memory_order_relaxed);
  drop_graph(lazy);
  return tasks;
}

}  // namespace

Schedule schedule(std::span<const Array> roots) {
  const std::optional<Fn> fn = roots.size() == 1 ? lone_function(node(roots[0])) : std::nullopt;
  return fn ? schedule_alone(roots[0], *fn) : Planner(roots).plan();
}

void unschedule(const Schedule& tasks) {
  for (const Task& task : tasks) {
    for (std::size_t i = 0; i < task.outputs.size(); ++i) {
      Node& lazy = node(task.outputs[i]);
      lazy.state.store(State::lazy, std::memory_order_relaxed);
      if (lazy.primitive) continue;  // A trace had it keep its graph.
      if (task.outputs.size() > 1) {
        compute_alone(lazy, task, i);
      } else {
        lazy.primitive = task.primitive;
        lazy.inputs = task.inputs;
      }
    }
  }
}

std::vector<std::vector<const Node*>> fused_groups(std::span<const Array> roots) {
  return Planner(roots).groups();
}

}  // namespace treadle
