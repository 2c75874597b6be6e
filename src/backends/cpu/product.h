#pragma once

// The operands of matmuls, dense or quantized.

#include <vector>

#include "backends/cpu/backend.h"

namespace treadle {
struct Packing;
}

namespace treadle::cpu {

/// The matrices on one side of a product.
class Factor {
 public:
  /// The left factor, or with `is_right` the right one, in the last two axes of `array`.
  Factor(const Array& array, bool is_right);
  /// Quantized matrices, whose rows are the lines.
  Factor(std::span<const Array> codes_scales_biases, const Packing& packing, bool along_depth);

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

struct Product {
  const char* op;
  Factor a;
  Factor b;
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
Product product_of(const Call& call);

}  // namespace treadle::cpu
