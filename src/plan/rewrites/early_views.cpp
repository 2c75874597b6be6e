// A view costs nothing, and may as well be early. It then no longer holds its source's node, which
// would keep a write from reusing the memory, and the transpose of a weight no longer stands
// between matmuls that could run together.

#include "ops/shape/slicing.h"
#include "ops/shape/views.h"
#include "plan/rewrites.h"

namespace treadle::plan {

void take_views_early(Draft& draft, int step) {
  const Form::Op& op = draft.op(step);
  if (!op.is<Slice>() && !op.is<Transpose>()) return;
  draft.run_after(step, draft.place_of(draft.producer(draft.step(step).inputs[0])));
}

}  // namespace treadle::plan
