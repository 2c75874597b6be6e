#pragma once

// Cuts batches of matrix products, dense or quantized, into blocks for the threads.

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

/// Allocates and computes `out`.
void multiply(Node& out, const Product& product);

}  // namespace treadle::cpu
