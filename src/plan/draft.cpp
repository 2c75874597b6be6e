#include "plan/draft.h"

#include <algorithm>

namespace treadle::plan {

Draft::Draft(const Form& form, Plan steps)
    : form_(form), steps_(std::move(steps)), producers_(form.size(), none) {
  for (const Form::Edge& edge : form.edges) lowest_value_ = std::min(lowest_value_, edge.source);
  readers_.resize(form.size() - lowest_value_);
  followers_.resize(size() + 1);
  for (int i = 0; i < size(); ++i) {
    for (const int output : steps_[i].outputs) producers_[output] = i;
    for (const Step::Input& input : steps_[i].inputs)
      readers_[input.value - lowest_value_].push_back(i);
    places_.push_back(i);
    joined_.push_back({i});
  }
}

bool Draft::can_wait_until(int step, int place, int other) const {
  return std::ranges::all_of(steps_[step].outputs, [&](int output) {
    return std::ranges::all_of(
        readers(output), [&](int reader) { return reader == other || place_of(reader) >= place; });
  });
}

void Draft::take_out(int step, int place) {
  SmallVector<int, 2>& others = joined_[places_[step]];
  others.erase_at(std::ranges::find(others, step) - others.begin());
  places_[step] = place;
}

void Draft::join_in_front(int step, int place) {
  take_out(step, place);
  joined_[place].insert_at(0, step);
}

void Draft::join_behind(int step, int place) {
  take_out(step, place);
  joined_[place].push_back(step);
}

void Draft::run_after(int step, int place) {
  take_out(step, place);
  followers_[place - start].push_back(step);
}

Plan Draft::finish() {
  Plan plan;
  plan.reserve(steps_.size());
  for (int place = start; place < size(); ++place) {
    if (place != start && !joined_[place].empty()) {
      steps_[joined_[place][0]].joined = static_cast<int>(joined_[place].size()) - 1;
      for (const int step : joined_[place]) plan.push_back(std::move(steps_[step]));
    }
    for (const int step : followers_[place - start]) plan.push_back(std::move(steps_[step]));
  }
  return plan;
}

}  // namespace treadle::plan
