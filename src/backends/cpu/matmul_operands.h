#pragma once

// The operands of matmuls, dense or quantized.

#include <vector>

#include "backends/cpu/backend.h"

namespace treadle {
struct Packing;
}

namespace treadle::cpu {

/// The matrices on one side of a matmul.
class MatmulOperand {
 public:
  /// The left operand, or with `is_right` the right one, in the last two axes of `array`.
  MatmulOperand(const Array& array, bool is_right);
  /// Quantized matrices, whose rows are the lines.
  MatmulOperand(std::span<const Array> codes_scales_biases, const Packing& packing,
                bool along_depth);

  /// The elements, or the codes.
  const Node& array() const { return node(arrays_[0]); }
  /// The leading axes.
  const Shape& batch() const { return batch_; }
  /// Matrix `number`, counted in row-major order over the leading axes.
  kernels::Lines matrix(Index number) const;

 private:
  void hold(Array array);

  SmallVector<Array, 3> arrays_;
  SmallVector<Layout, 3> batch_layouts_;
  Shape batch_;
  kernels::Lines lines_;
};

struct MatmulProblem {
  const char* op;
  MatmulOperand a;
  MatmulOperand b;
  Index depth;
  /// Which matrices meet; with none, the leading axes broadcast.
  const Node* a_indices = nullptr;
  const Node* b_indices = nullptr;
  /// The result is `alpha * a @ b + beta * addend`.
  const Node* addend = nullptr;
  double alpha = 1;
  double beta = 0;
};

/// The operands of a `Matmul`, `GatherMatmul` or `QuantizedMatmul`.
MatmulProblem matmul_problem(const Call& call);

}  // namespace treadle::cpu
