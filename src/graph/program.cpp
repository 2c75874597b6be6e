#include "graph/program.h"

#include <algorithm>

namespace treadle {

Flags Program::outputs_reached_from(Flags values) const {
  for (const Instruction& instruction : instructions) {
    values.push_back(std::any_of(instruction.operands,
                                 instruction.operands + info(instruction.fn).arity,
                                 [&](int operand) { return values[operand]; }));
  }
  Flags reached;
  for (const int output : outputs)
    reached.push_back(values[values.size() - instructions.size() + output]);
  return reached;
}

}  // namespace treadle
