#pragma once

#include "plan/form.h"

namespace treadle::plan {

/// What one task does, in terms of a form.
struct Step {
  struct Input {
    int value;
    /// Where the array is found: among the inputs of this op, at this position.
    int reader;
    int position;
  };

  /// For elementwise ops. Otherwise null, and the primitive is that of the only output.
  PrimitivePtr program;
  SmallVector<Input, 3> inputs;
  SmallVector<int, 1> outputs;
  /// How many of the steps that follow may run as one with this.
  int joined = 0;
  /// The same for a slice chain, which is tried first.
  int chained = 0;
};
using Plan = std::vector<Step>;

}  // namespace treadle::plan
