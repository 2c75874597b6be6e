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
constexpr int several = -2;
// A group runs late, where its last member stands, and its inputs stay alive until then.
constexpr int most_waiting_inputs = 8;

// A lazy node. An elementwise one belongs to a group, named by the entry of its last member.
struct Entry {
  Node* node;
  std::optional<Fn> fn;
  std::uint32_t uses = 0;
  bool is_root = false;
  int consumer_group = none;
  int group = none;
  int next_member = none;
  int value = 0;  // Its number in the group's program.

  // Of the group that this entry names.
  int first_member = none;
  int members = 0;
  int waiting_inputs = 0;
};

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

  // A node joins the group that holds all of its consumers. Nothing outside a group then waits for
  // any member but the last, so groups cannot form a cycle.
  void form_groups() {
    for (int i = static_cast<int>(entries_.size()) - 1; i >= 0; --i) {
      Entry& entry = entries_[i];
      if (entry.fn) {
        entry.group = can_join(entry) ? entry.consumer_group : i;
        entry.next_member = std::exchange(entries_[entry.group].first_member, i);
        ++entries_[entry.group].members;
      }
      for (const Array& input : entry.node->inputs) {
        Entry* producer = entry_of(input);
        if (producer == nullptr) continue;
        ++producer->uses;
        const bool agrees =
            producer->consumer_group == none || producer->consumer_group == entry.group;
        producer->consumer_group = entry.fn && agrees ? entry.group : several;
        if (entry.fn && !producer->fn) ++entries_[entry.group].waiting_inputs;
      }
    }
  }

  bool can_join(const Entry& entry) const {
    if (entry.consumer_group < 0 || checks_nans) return false;
    const Entry& last = entries_[entry.consumer_group];
    return last.members < Program::most_instructions && last.waiting_inputs < most_waiting_inputs &&
           last.node->shape == entry.node->shape && last.node->stream == entry.node->stream;
  }

  Task fuse(int group) {
    Task task;
    const auto member = [&](const Array& array) {
      const Entry* entry = entry_of(array);
      return entry != nullptr && entry->group == group ? entry : nullptr;
    };
    const auto input_number = [&](const Array& array) {
      return std::ranges::find(task.inputs, array.id(), &Array::id) - task.inputs.begin();
    };
    for (int i = entries_[group].first_member; i != none; i = entries_[i].next_member) {
      for (const Array& input : entries_[i].node->inputs) {
        if (member(input) == nullptr && input_number(input) == std::ssize(task.inputs)) {
          task.inputs.push_back(input);
        }
      }
    }

    auto program = std::make_shared<Program>();
    for (int i = entries_[group].first_member; i != none; i = entries_[i].next_member) {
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
      // What nothing outside the group can ever ask for is never stored.
      if (i == group || entry.is_root ||
          lazy.references.load(std::memory_order_relaxed) > entry.uses) {
        program->outputs.push_back(static_cast<std::uint8_t>(number));
        task.outputs.push_back(handle_to(lazy));
      }
    }
    task.primitive = std::move(program);
    return task;
  }

  std::uint64_t walk_ = begin_walk();
  std::vector<Entry> entries_;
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

}  // namespace

Schedule schedule(std::span<const Array> roots) { return Planner(roots).plan(); }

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
