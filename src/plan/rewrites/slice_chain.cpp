// A chain of small ops over independent slices, such as a recurrence over heads, runs slice by
// slice in cache. The steps between its members move out of the way: ahead of it if they read
// nothing of it, and else behind it.

#include <algorithm>

#include "ops/reduce/reduce.h"
#include "ops/shape/slicing.h"
#include "ops/shape/views.h"
#include "plan/rewrites.h"

namespace treadle::plan {
namespace {

// All that a chain reads and writes is alive at once.
constexpr std::size_t most_members = 512;
constexpr int longest_gap = 64;

enum class Role : std::uint8_t { ahead, member, behind };

// Steps that are joined already.
struct Group {
  std::span<Step> steps;
  Role role;
  bool is_heavy;  // Whether it works on large values, so that the chain speeds it up.
};

class Chainer {
 public:
  explicit Chainer(const Form& form)
      : form_(form), roles_(form.size(), Role::ahead), is_needed_(form.size(), false) {}

  /// Makes a chain of the first of `steps`, if they allow one. Returns how many it is done with.
  std::size_t chain(std::span<Step> steps) {
    const std::span<Step> first_group = steps.first(1 + steps[0].joined);
    if (!is_large_program(steps[0]) || !can_join(first_group)) return first_group.size();
    std::vector<Group> groups = gather(steps);
    const bool feeds_program = keep_needed_members(groups);
    for (const Group& group : groups) mark(group, Role::ahead);
    while (!groups.back().is_heavy) groups.pop_back();
    const std::size_t count =
        groups.back().steps.data() + groups.back().steps.size() - steps.data();
    if (!feeds_program) return count;
    Plan sorted;
    for (const Role role : {Role::ahead, Role::member, Role::behind}) {
      const std::size_t first = sorted.size();
      for (const Group& group : groups) {
        if (group.role == role) std::ranges::move(group.steps, std::back_inserter(sorted));
      }
      if (role == Role::member) sorted[first].chained = static_cast<int>(sorted.size() - first) - 1;
    }
    std::ranges::move(sorted, steps.begin());
    return count;
  }

 private:
  const Form::Op& op(const Step& step) const { return form_.ops[step.outputs.back()]; }
  bool is_large_program(const Step& step) const {
    return step.program && op(step).is_large && op(step).is_on_cpu;
  }
  template <class... P>
  bool are_all(std::span<const Step> steps, bool or_programs) const {
    return std::ranges::all_of(steps, [&](const Step& step) {
      return op(step).is_on_cpu &&
             (step.program ? or_programs : (op(step).template is<P>() || ...));
    });
  }
  bool can_join(std::span<const Step> steps) const {
    return are_all<Reduce, Reshape, Broadcast>(steps, true);
  }
  bool is_view(std::span<const Step> steps) const {
    return are_all<Reshape, Broadcast, Slice, Transpose, Alias, StopGradient>(steps, false);
  }

  void mark(const Group& group, Role role) {
    for (const Step& step : group.steps) {
      for (const int output : step.outputs) {
        roles_[output] = role;
        is_needed_[output] = false;
      }
    }
  }

  // Nothing if the chain must end before these steps. No large value lives longer by a move.
  std::optional<Group> place(std::span<Step> steps) const {
    Role latest = Role::ahead;
    bool is_heavy = can_join(steps) && is_large_program(steps[0]);
    for (const Step& step : steps) {
      for (const Step::Input& input : step.inputs) {
        if (!Form::is_lazy(input.value)) continue;
        latest = std::max(latest, roles_[input.value]);
        is_heavy |= roles_[input.value] == Role::member && form_.ops[input.value].is_large;
      }
    }
    if (latest == Role::ahead && !is_heavy) {
      const bool is_small =
          std::ranges::none_of(steps, [&](const Step& s) { return op(s).is_large; });
      if (is_small || is_view(steps)) return Group{steps, Role::ahead, false};
    } else if (can_join(steps) && latest != Role::behind) {
      return Group{steps, Role::member, is_heavy};
    } else if (!is_heavy &&
               (can_join(steps) || is_view(steps) || are_all<SliceUpdate>(steps, false))) {
      return Group{steps, Role::behind, false};
    }
    return std::nullopt;
  }

  std::vector<Group> gather(std::span<Step> steps) {
    std::vector<Group> groups;
    std::size_t members = 0;
    for (int gap = 0; !steps.empty() && members < most_members && gap < longest_gap;) {
      const std::optional<Group> group = place(steps.first(1 + steps[0].joined));
      if (!group) break;
      mark(*group, group->role);
      members += group->role == Role::member ? group->steps.size() : 0;
      gap = group->is_heavy ? 0 : gap + 1;
      steps = steps.subspan(group->steps.size());
      groups.push_back(*group);
    }
    return groups;
  }

  // A light member stays only if a heavy one needs it. Returns whether one needs a reduction.
  bool keep_needed_members(std::span<Group> groups) {
    bool needs_reduction = false;
    for (std::size_t number = groups.size(); number-- > 0;) {
      Group& group = groups[number];
      if (group.role != Role::member) continue;
      bool is_needed = group.is_heavy;
      for (const Step& step : group.steps) {
        const bool is_read =
            std::ranges::any_of(step.outputs, [&](int i) { return is_needed_[i]; });
        is_needed |= is_read;
        needs_reduction |= is_read && op(step).is<Reduce>();
      }
      if (!is_needed) {
        group.role = Role::behind;
        continue;
      }
      for (const Step& step : group.steps) {
        for (const Step::Input& input : step.inputs) {
          if (Form::is_lazy(input.value) && roles_[input.value] == Role::member)
            is_needed_[input.value] = true;
        }
      }
    }
    return needs_reduction;
  }

  const Form& form_;
  // For each value. Those outside the chain at hand are `ahead`, and not needed.
  std::vector<Role> roles_;
  std::vector<bool> is_needed_;
};

}  // namespace

void chain_slices(const Form& form, Plan& plan) {
  Chainer chainer(form);
  for (std::span<Step> rest = plan; !rest.empty();) rest = rest.subspan(chainer.chain(rest));
}

}  // namespace treadle::plan
