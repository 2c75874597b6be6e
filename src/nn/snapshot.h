#pragma once

#include "treadle/nn/module.h"
#include "treadle/random.h"

namespace treadle::nn {

/// The states of some holders and the thread's random key, at one moment.
struct Snapshot {
  explicit Snapshot(const Holders& holders) {
    for (const Stateful& holder : holders) states.push_back(holder.state());
  }

  void restore(const Holders& holders) const {
    for (std::size_t i = 0; i < holders.size(); ++i) holders[i].get().set_state(states[i]);
    random::set_state(key);
  }

  /// `arrays`, followed by those of this snapshot.
  Arrays appended_to(Arrays arrays) const {
    arrays.push_back(key);
    for (const NamedArrays& state : states) {
      for (const auto& [name, array] : state) arrays.push_back(array);
    }
    return arrays;
  }

  /// Undoes `appended_to`: moves the last of `arrays` into this snapshot, and gives the rest.
  Arrays take_from(Arrays arrays) {
    const auto take = [&](Array& place) {
      place = std::move(arrays.back());
      arrays.pop_back();
    };
    for (auto state = states.rbegin(); state != states.rend(); ++state) {
      for (auto entry = state->rbegin(); entry != state->rend(); ++entry) take(entry->second);
    }
    take(key);
    return arrays;
  }

  std::vector<NamedArrays> states;
  Array key = random::state();
};

}  // namespace treadle::nn
