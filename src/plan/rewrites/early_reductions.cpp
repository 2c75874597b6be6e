// Steps are in the order in which the roots need them. If a recurrence's last state is asked for
// before its outputs, all its states would wait in memory for the sums that read them. So a sum
// that is the last to read a large value moves up to it, and takes along the few steps it needs.

#include <algorithm>
#include <numeric>

#include "ops/reduce/reduce.h"
#include "plan/rewrites.h"

namespace treadle::plan {
namespace {

constexpr std::size_t most_moved = 32;

// Steps that are joined move as one, and are named by the first of them.
class Mover {
 public:
  Mover(const Form& form, const Plan& plan)
      : form_(form), plan_(plan), producers_(form.size()), last_readers_(form.size()) {
    for (int first = 0; first < std::ssize(plan); first += 1 + plan[first].joined) {
      for (const Step& step : joined_with(first)) {
        places_.push_back(first);
        for (const int output : step.outputs) producers_[output] = first;
        for (const Step::Input& input : step.inputs) {
          if (Form::is_lazy(input.value)) last_readers_[input.value] = first;
        }
      }
    }
  }

  /// For each step, the one after which it now runs.
  const std::vector<int>& places() const { return places_; }

  void try_to_move(int first) {
    const Form::Op& last = form_.ops[joined_with(first).back().outputs.back()];
    if (!last.is<Reduce>() || last.is_large) return;
    const int place = place_of_freed_value(first);
    if (place == none || first - place <= longest_delay) return;
    SmallVector<int, most_moved> moved{first};
    for (std::size_t i = 0; i < moved.size(); ++i) {
      for (const Step& step : joined_with(moved[i])) {
        const Form::Op& op = form_.ops[step.outputs.back()];
        if (!op.is_on_cpu || op.is_exchange || moved.size() > most_moved) return;
        for (const Step::Input& input : step.inputs) {
          const int producer = Form::is_lazy(input.value) ? producers_[input.value] : none;
          if (producer != none && places_[producer] > place &&
              std::ranges::count(moved, producer) == 0)
            moved.push_back(producer);
        }
      }
    }
    for (const int step : moved) std::fill_n(&places_[step], joined_with(step).size(), place);
  }

 private:
  std::span<const Step> joined_with(int first) const {
    return std::span(plan_).subspan(first, 1 + plan_[first].joined);
  }

  // Of the latest large input that nothing else reads later, or `none`.
  int place_of_freed_value(int first) const {
    int place = none;
    for (const Step::Input& input : plan_[first].inputs) {
      const int value = input.value;
      if (Form::is_lazy(value) && form_.ops[value].is_large && !form_.ops[value].is_visible &&
          last_readers_[value] == first)
        place = std::max(place, places_[producers_[value]]);
    }
    return place;
  }

  const Form& form_;
  const Plan& plan_;
  std::vector<int> producers_;
  std::vector<int> last_readers_;
  std::vector<int> places_;
};

}  // namespace

void take_reductions_early(const Form& form, Plan& plan) {
  Mover mover(form, plan);
  for (int first = 0; first < std::ssize(plan); first += 1 + plan[first].joined)
    mover.try_to_move(first);
  const std::vector<int>& places = mover.places();
  if (std::ranges::is_sorted(places)) return;
  std::vector<int> order(plan.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](int step) { return places[step]; });
  Plan sorted;
  sorted.reserve(plan.size());
  for (const int step : order) sorted.push_back(std::move(plan[step]));
  plan = std::move(sorted);
}

}  // namespace treadle::plan
