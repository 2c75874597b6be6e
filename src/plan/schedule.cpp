// Makes tasks from a plan, which is made only if no graph of the same form has had one.

#include "graph/schedule.h"

#include <unordered_map>

#include "graph/nan_check.h"
#include "graph/program.h"
#include "plan/fusion.h"
#include "plan/rewrites.h"
#include "treadle/extension/diagnostics.h"

namespace treadle {
namespace {

using plan::Form;
using plan::Plan;

struct HashOfForm {
  std::size_t operator()(const Form& form) const { return form.hash(); }
};

// Guarded by `graph_mutex`.
class Planner {
 public:
  // The form and the nodes of the latest graph, whose memory serves the next.
  Form form;
  std::vector<Node*> nodes;

  /// Valid until the next call.
  const Plan& plan() {
    if (const auto found = plans_.find(form); found != plans_.end()) return found->second;
    ++plans_made_;
    if (kept_ops_ + form.ops.size() > most_kept_ops) forget();
    Plan made = plan::fuse_elementwise(form, rewrites_);
    if (rewrites_ && made.size() > 1) {
      plan::Draft draft(form, std::move(made));
      for (const plan::Rewrite rewrite : plan::rewrites) {
        for (int step = 0; step < draft.size(); ++step) rewrite(draft, step);
      }
      made = draft.finish();
      plan::take_reductions_early(form, made);
      plan::chain_slices(form, made);
    }
    kept_ops_ += form.ops.size();
    return plans_.emplace(form, std::move(made)).first->second;
  }

  void set_rewrites(bool enabled) {
    rewrites_ = enabled && !checks_nans;
    forget();
  }
  std::uint64_t plans_made() const { return plans_made_; }

 private:
  static constexpr std::size_t most_kept_ops = 1 << 16;  // About 12 MB.

  void forget() {
    plans_.clear();
    kept_ops_ = 0;
  }

  std::unordered_map<Form, Plan, HashOfForm> plans_;
  std::size_t kept_ops_ = 0;
  std::uint64_t plans_made_ = 0;
  bool rewrites_ = !checks_nans;
};

// Never destroyed: threads may evaluate while the process exits.
Planner& planner() {
  static Planner* const instance = new Planner;
  return *instance;
}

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

Schedule schedule(std::span<const Array> roots, std::uint64_t job) {
  Planner& planning = planner();
  plan::read_form(roots, planning.form, planning.nodes);
  if (planning.nodes.empty()) return {};
  const Plan& steps = planning.plan();
  const std::vector<Node*>& nodes = planning.nodes;
  Schedule tasks(steps.size());
  auto task = tasks.begin();
  for (const plan::Step& step : steps) {
    task->primitive = step.program ? step.program : nodes[step.outputs[0]]->primitive;
    for (const auto& [value, reader, position] : step.inputs)
      task->inputs.push_back(nodes[reader]->inputs[position]);
    for (const int output : step.outputs) task->outputs.push_back(handle_to(*nodes[output]));
    task->joined = step.joined;
    (task++)->chained = step.chained;
  }
  for (const Task& made : tasks) {
    for (const Array& output : made.outputs) {
      node(output).state.store(State::scheduled, std::memory_order_relaxed);
      node(output).job = job;
      plan::drop_graph(node(output));
    }
  }
  return tasks;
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
  Planner& planning = planner();
  plan::read_form(roots, planning.form, planning.nodes);
  std::vector<std::vector<const Node*>> groups;
  for (const std::vector<int>& members : plan::elementwise_groups(planning.form)) {
    groups.emplace_back();
    for (const int member : members) groups.back().push_back(planning.nodes[member]);
  }
  return groups;
}

void set_rewrites_enabled(bool enabled) {
  const std::lock_guard lock(graph_mutex());
  planner().set_rewrites(enabled);
}

std::uint64_t plans_made() {
  const std::lock_guard lock(graph_mutex());
  return planner().plans_made();
}

}  // namespace treadle
