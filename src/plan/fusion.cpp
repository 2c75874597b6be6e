#include "plan/fusion.h"

#include <algorithm>

#include "graph/program.h"

namespace treadle::plan {
namespace {

// A group runs late, where its last member stands, and its inputs stay alive until then.
constexpr int most_waiting_inputs = 8;
constexpr std::size_t most_recomputed = 12;

// A step that reads an op. It is named by the op at which it runs.
struct Reader {
  int step = none;
  bool has_same_shape = false;
};

// The first two.
struct Readers {
  Reader first;
  Reader second;
  bool has_more = false;

  void add(Reader reader) {
    if (reader.step == first.step || reader.step == second.step) return;
    has_more = second.step != none;
    second = reader;
    if (first.step == none || reader.step < first.step) std::swap(first, second);
  }
};

// An elementwise op belongs to a group, which is a step.
struct Entry {
  Readers readers;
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
};

using Members = SmallVector<int, Program::most_instructions>;

class Fusion {
 public:
  // An op joins the first step that reads it, if that is a group. Its other readers run later, so
  // the order of the ops stays a valid order of the steps.
  Fusion(const Form& form, bool fuses) : form_(form), fuses_(fuses), entries_(form.size()) {
    for (int i = form.size() - 1; i >= 0; --i) {
      const bool is_elementwise = form.ops[i].is_elementwise();
      if (is_elementwise) place(i);
      const int step = is_elementwise ? entries_[i].group : i;
      for (const Form::Edge& input : form.inputs_of(i)) {
        if (!Form::is_lazy(input.source)) continue;
        entries_[input.source].readers.add({step, input.has_same_shape});
        if (is_elementwise && !form.ops[input.source].is_elementwise())
          ++entries_[step].waiting_inputs;
      }
    }
  }

  Plan steps() {
    Plan plan;
    plan.reserve(form_.ops.size());
    for (int i = 0; i < form_.size(); ++i) {
      if (!form_.ops[i].is_elementwise()) {
        Step& step = plan.emplace_back(Step{nullptr, {}, {i}});
        for (const Form::Edge& input : form_.inputs_of(i))
          step.inputs.push_back({input.source, i, static_cast<int>(step.inputs.size())});
      } else if (entries_[i].group == i) {
        if (entries_[i].keeps_large_values) recompute_if_it_saves_memory(i);
        plan.push_back(program_step(i));
      }
    }
    return plan;
  }

  Members members_of(int group) const {
    Members members;
    if (entries_[group].group != group) return members;
    for (int i = entries_[group].first_member; i != none; i = entries_[i].next_member)
      members.push_back(i);
    return members;
  }

 private:
  void place(int i) {
    Entry& entry = entries_[i];
    const auto& [first, second, has_more] = entry.readers;
    const bool joins =
        has_room(first, i, 1) && entries_[first.step].waiting_inputs < most_waiting_inputs;
    entry.group = joins ? first.step : i;
    Entry& last = entries_[entry.group];
    entry.next_member = std::exchange(last.first_member, i);
    ++last.members;
    if (!joins) return;
    if (!has_more && is_final_conversion(second, i) && has_room(first, i, 1)) {
      const int number = std::exchange(entry.readers.second, {}).step;
      Entry& conversion = entries_[number];
      conversion.group = first.step;
      conversion.members = 0;
      conversion.next_member = std::exchange(entry.next_member, number);
      ++last.members;
    }
    entry.is_stored = second.step != none || form_.ops[i].is_visible;
    last.keeps_large_values |= second.step != none && form_.ops[i].is_large;
  }

  bool has_room(const Reader& reader, int op, std::size_t count) const {
    const int step = reader.step;
    return fuses_ && step != none && entries_[step].group == step && reader.has_same_shape &&
           entries_[step].members + count <= Program::most_instructions &&
           form_.ops[step].stream == form_.ops[op].stream;
  }

  // It may as well run early, with what it converts.
  bool is_final_conversion(const Reader& reader, int converted) const {
    return has_room(reader, converted, 0) && form_.ops[reader.step].is_root &&
           form_.ops[reader.step].fn == Fn::astype && entries_[reader.step].members == 1;
  }

  // And theirs in turn.
  void add_unstored_inputs(Members& members) const {
    for (std::size_t i = 0; i < members.size(); ++i) {
      for (const Form::Edge& input : form_.inputs_of(members[i])) {
        if (Form::is_lazy(input.source) && !entries_[input.source].is_stored &&
            std::ranges::count(members, input.source) == 0)
          members.push_back(input.source);
      }
    }
  }

  // What a group keeps only for one later group, such as an activation's terms for its gradient, is
  // computed again there if its own inputs take less memory.
  void recompute_if_it_saves_memory(int group) {
    Members kept;
    Reader later;
    Index saved = 0;
    for (const int i : members_of(group)) {
      const auto& [first, second, has_more] = entries_[i].readers;
      if (i >= group || has_more || form_.ops[i].is_visible || !has_room(second, i, 0)) continue;
      if (later.step != none && second.step != later.step) continue;
      later = second;
      kept.push_back(i);
      saved += static_cast<Index>(size_of(form_.ops[i].dtype));
    }
    if (kept.empty()) return;
    Members repeated = kept;
    add_unstored_inputs(repeated);
    SmallVector<int, 8> sources;
    for (const int i : repeated) {
      for (const Form::Edge& input : form_.inputs_of(i)) {
        if (input.is_smaller || std::ranges::count(repeated, input.source) > 0 ||
            std::ranges::count(sources, input.source) > 0)
          continue;
        sources.push_back(input.source);
        saved -= static_cast<Index>(size_of(input.dtype));
      }
    }
    if (saved <= 0 || repeated.size() > most_recomputed || !has_room(later, group, repeated.size()))
      return;
    entries_[later.step].members += static_cast<int>(repeated.size());
    entries_[later.step].recomputes = true;
    for (const int i : kept) entries_[i].is_stored = false;
  }

  Step program_step(int group) {
    Members members = members_of(group);
    if (entries_[group].recomputes) {
      add_unstored_inputs(members);
      std::ranges::sort(members);
    }
    for (const int i : members) entries_[i].program = group;

    Step step;
    const auto is_member = [&](int value) {
      return Form::is_lazy(value) && entries_[value].program == group;
    };
    const auto input_number = [&](int value) {
      return std::ranges::find(step.inputs, value, &Step::Input::value) - step.inputs.begin();
    };
    for (const int i : members) {
      int position = 0;
      for (const Form::Edge& input : form_.inputs_of(i)) {
        if (!is_member(input.source) && input_number(input.source) == std::ssize(step.inputs))
          step.inputs.push_back({input.source, i, position});
        ++position;
      }
    }

    auto program = std::make_shared<Program>();
    for (const int i : members) {
      const std::size_t number = program->instructions.size();
      const std::span<const Form::Edge> inputs = form_.inputs_of(i);
      entries_[i].value = static_cast<int>(step.inputs.size() + number);
      Program::Instruction instruction{
          form_.ops[i].fn, form_.ops[i].dtype, inputs.back().dtype, {}};
      std::ranges::transform(inputs, instruction.operands, [&](const Form::Edge& input) {
        return static_cast<std::uint8_t>(is_member(input.source) ? entries_[input.source].value
                                                                 : input_number(input.source));
      });
      program->instructions.push_back(instruction);
      if (entries_[i].is_stored) {
        program->outputs.push_back(static_cast<std::uint8_t>(number));
        step.outputs.push_back(i);
      }
    }
    step.program = std::move(program);
    return step;
  }

  const Form& form_;
  bool fuses_;
  std::vector<Entry> entries_;
};

}  // namespace

Plan fuse_elementwise(const Form& form, bool fuses) { return Fusion(form, fuses).steps(); }

std::vector<std::vector<int>> elementwise_groups(const Form& form) {
  const Fusion fusion(form, true);
  std::vector<std::vector<int>> groups;
  for (int i = 0; i < form.size(); ++i) {
    const Members members = fusion.members_of(i);
    if (members.size() > 1) groups.emplace_back(members.begin(), members.end());
  }
  return groups;
}

}  // namespace treadle::plan
