#pragma once

// A plan while it is being rewritten. A rewrite only moves steps, and joins them so that the back
// end can run them as one. Each step still computes what it did, so no bit changes.

#include "plan/plan.h"

namespace treadle::plan {

/// Each step stands at a place, at first its own number. Those at one place run in order.
class Draft {
 public:
  /// Before all others. Nothing that stands there is joined.
  static constexpr int start = -1;

  Draft(const Form& form, Plan steps);

  int size() const { return static_cast<int>(steps_.size()); }
  const Form& form() const { return form_; }
  const Step& step(int number) const { return steps_[number]; }
  /// The op of the step's last output.
  const Form::Op& op(int step) const { return form_.ops[steps_[step].outputs.back()]; }
  /// The step that computes an input, or `none`.
  int producer(const Step::Input& input) const {
    return Form::is_lazy(input.value) ? producers_[input.value] : none;
  }
  /// The steps that read a value, in their first order.
  std::span<const int> readers(int value) const { return readers_[value - lowest_value_]; }

  /// `start` for `none`.
  int place_of(int step) const { return step == none ? start : places_[step]; }
  std::span<const int> joined_at(int place) const { return joined_[place]; }
  bool stands_alone(int step) const { return place_of(step) == step && joined_[step].size() == 1; }
  /// Whether no step before `place` reads what `step` computes, but for `other`.
  bool can_wait_until(int step, int place, int other = none) const;

  /// Moves `step` to be the first of those joined at `place`, or the last.
  void join_in_front(int step, int place);
  void join_behind(int step, int place);
  /// Moves `step` to run by itself, after those at `place`.
  void run_after(int step, int place);

  Plan finish();

 private:
  void take_out(int step, int place);

  const Form& form_;
  Plan steps_;
  int lowest_value_ = 0;
  std::vector<int> producers_;
  std::vector<SmallVector<int, 2>> readers_;
  std::vector<int> places_;
  std::vector<SmallVector<int, 2>> joined_;
  std::vector<SmallVector<int, 2>> followers_;  // From `start` on.
};

}  // namespace treadle::plan
