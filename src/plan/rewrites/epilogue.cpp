// Each block of the result goes through the program while it is still in cache: a bias, a batch
// norm, an activation or a residual then costs no pass over memory, and no wait of the team.

#include "ops/linalg/matmul.h"
#include "ops/nn/convolution.h"
#include "ops/quantized/quantized.h"
#include "plan/rewrites.h"

namespace treadle::plan {

void join_epilogue(Draft& draft, int step) {
  // An epilogue overwrites only its result, so an optimizer's many outputs would need new memory.
  constexpr std::size_t most_outputs = 2;
  const Step& program = draft.step(step);
  if (!program.program || program.outputs.size() > most_outputs || !draft.op(step).is_on_cpu)
    return;
  int latest = none;
  for (const Step::Input& input : program.inputs) {
    const int producer = draft.producer(input);
    if (producer <= latest || step - producer > longest_delay) continue;
    const Form::Op& op = draft.op(producer);
    const bool is_product = op.is<Matmul>() || op.is<GatherMatmul>() || op.is<QuantizedMatmul>() ||
                            op.is<Convolution>();
    if (is_product && op.is_on_cpu && draft.stands_alone(producer) &&
        draft.form().inputs_of(input.reader)[input.position].has_same_shape &&
        draft.can_wait_until(producer, step))
      latest = producer;
  }
  if (latest != none) draft.join_in_front(latest, step);
}

}  // namespace treadle::plan
