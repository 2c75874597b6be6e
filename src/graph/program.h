#pragma once

#include "graph/primitive.h"

namespace treadle {

/// Elementwise nodes of one shape, run in a single pass. Its values are numbered: first the inputs,
/// which broadcast to the outputs' shape, then the instructions. Each result is rounded to its
/// dtype, so fusing changes no bit.
struct Program final : Primitive {
  static constexpr int most_instructions = 48;
  static constexpr int most_values = 4 * most_instructions;

  struct Instruction {
    Fn fn;
    Dtype dtype;
    /// Of the operands; of the last two for `where`.
    Dtype operand_dtype;
    std::uint8_t operands[3];
  };

  const char* name() const override { return "Fused"; }
  Work work(const Call& call) const override {
    return {static_cast<double>(call.out().size) * instructions.size(),
            Primitive::work(call).bytes};
  }

  /// Which outputs depend on the inputs that are marked.
  Flags outputs_reached_from(Flags values) const;

  SmallVector<Instruction, 8> instructions;
  /// For each output, the number of its instruction.
  SmallVector<std::uint8_t, 8> outputs;
};

}  // namespace treadle
