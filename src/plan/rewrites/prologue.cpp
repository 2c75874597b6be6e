// The consumer asks the program for each run of values as it needs them, and adds them up in its
// usual order. A sum over a broadcast, as for distances between all pairs, then takes no memory for
// its terms.

#include "ops/nn/normalization.h"
#include "ops/nn/softmax.h"
#include "ops/reduce/reduce.h"
#include "ops/shape/views.h"
#include "plan/rewrites.h"

namespace treadle::plan {

void join_prologue(Draft& draft, int step) {
  const Form::Op& op = draft.op(step);
  if (!op.is_on_cpu || !(op.is<Reduce>() || op.is<Norm>() || op.is<Softmax>())) return;
  const auto can_join = [&](int producer, int reader) {
    return producer != none && step - producer <= longest_delay && draft.op(producer).is_on_cpu &&
           draft.stands_alone(producer) && draft.can_wait_until(producer, step, reader);
  };
  int program = draft.producer(draft.step(step).inputs[0]);
  int reshape = none;
  if (can_join(program, none) && draft.op(program).is<Reshape>())
    reshape = std::exchange(program, draft.producer(draft.step(program).inputs[0]));
  if (!can_join(program, reshape) || !draft.step(program).program) return;
  if (reshape != none) draft.join_in_front(reshape, step);
  draft.join_in_front(program, step);
}

}  // namespace treadle::plan
