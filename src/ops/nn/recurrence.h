#pragma once

// The steps of a recurrent layer, along the second axis from the end.

#include <functional>

#include "graph/program.h"

namespace treadle {

/// Gives the next states. `term` comes from the input, and `recalled` is the last of the states
/// times the weight; both hold all gates side by side.
using Cell = std::function<Arrays(const Array& term, const Array& recalled, const Arrays& states,
                                  const Arrays& parameters)>;

struct RecurrenceOperands {
  Array terms;        ///< (..., steps, gates * width)
  Array weight;       ///< (gates * width, width)
  Arrays states;      ///< (..., width)
  Arrays parameters;  ///< Each broadcasts with a state.
};

/// Each of the states after every step, from ops for each step.
Arrays unroll_recurrence(const Cell& cell, const RecurrenceOperands& operands);
/// The same bits, as one op unless a transform needs the steps. `cell` must be a pure function that
/// only splits by gate and works elementwise, and no state that it gives may need a later one.
Arrays recurrence(const Cell& cell, const RecurrenceOperands& operands);

/// Inputs: the operands in their order, with one batch axis, and each parameter as one row.
struct Recurrence final : Primitive {
  const char* name() const override { return "Recurrence"; }
  Work work(const Call& call) const override {
    return {2.0 * static_cast<double>(call.in(0).size * call.in(1).shape[1]),
            Primitive::work(call).bytes};
  }
  Arrays decompose(const Inputs& inputs) const override;

  Cell cell;
  /// The cell. It takes each gate of the term, each gate of what is recalled, the states, the
  /// parameters and the constants.
  Program program;
  Arrays constants;
};

}  // namespace treadle
