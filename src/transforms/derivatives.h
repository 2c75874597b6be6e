#pragma once

#include "graph/trace.h"
#include "treadle/transforms.h"

namespace treadle {

/// Runs `function` on tracers that have the values of `primals`, and records it.
Tape record_with_values(const Function& function, const Arrays& primals, Trace::Kind kind);

/// The cotangent of each tracer, given one for each output. Nothing stands for zero.
Partials backpropagate(const Tape& tape, const Partials& cotangents);

/// Differentiates `function` at `inputs`, by those that are `wanted`. The others get nothing.
Partials partial_vjp(const Function& function, const Inputs& inputs, const Flags& wanted,
                     const Partials& cotangents);

}  // namespace treadle
