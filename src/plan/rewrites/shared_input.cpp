// Queries, keys and values, or the two halves of a gated layer, are then one stage of the team, and
// their input is rounded once.

#include <algorithm>

#include "ops/linalg/matmul.h"
#include "ops/quantized/quantized.h"
#include "plan/rewrites.h"

namespace treadle::plan {
namespace {

// All their results are alive at once, from the place of the first on.
constexpr std::size_t most_steps = 8;
constexpr int longest_advance = 64;

bool is_matmul(const Form::Op& op) {
  return op.is_on_cpu && (op.is<Matmul>() || op.is<GatherMatmul>() || op.is<QuantizedMatmul>());
}

// Whether the steps at `from` find their inputs at `to`. Of what is joined there, they may read
// only a matmul that has no epilogue yet, and only in their own epilogue.
bool can_advance(const Draft& draft, int from, int to) {
  const std::span<const int> there = draft.joined_at(to);
  const bool has_epilogue =
      std::ranges::any_of(there, [&](int step) { return draft.op(step).is_elementwise(); });
  for (const int step : draft.joined_at(from)) {
    for (const Step::Input& input : draft.step(step).inputs) {
      const int producer = draft.producer(input);
      if (draft.place_of(producer) < to || draft.place_of(producer) == from) continue;
      if (has_epilogue || !draft.op(step).is_elementwise() ||
          std::ranges::count(there, producer) == 0 ||
          !draft.form().inputs_of(input.reader)[input.position].has_same_shape)
        return false;
    }
  }
  return true;
}

}  // namespace

void join_shared_input(Draft& draft, int step) {
  if (!is_matmul(draft.op(step))) return;
  const int shared = draft.step(step).inputs[0].value;
  const int from = draft.place_of(step);
  const std::span<const int> readers = draft.readers(shared);
  for (auto other = std::ranges::lower_bound(readers, step - longest_advance); *other < step;
       ++other) {
    const int to = draft.place_of(*other);
    if (draft.op(*other).type != draft.op(step).type || !is_matmul(draft.op(*other)) ||
        draft.step(*other).inputs[0].value != shared || to >= from ||
        draft.joined_at(to).size() + draft.joined_at(from).size() > most_steps ||
        !can_advance(draft, from, to))
      continue;
    while (!draft.joined_at(from).empty()) draft.join_behind(draft.joined_at(from)[0], to);
    return;
  }
}

}  // namespace treadle::plan
