#pragma once

// Lookups whose gradient has entries only where they read.

#include <functional>

#include "graph.h"

namespace treadle::torch {

using Adjoint = std::function<Tensor(const Tensor& gradient)>;

/// A linear map of one tensor, with its adjoint.
class LinearGradNode final : public GradNode {
 public:
  LinearGradNode(Edge source, Adjoint adjoint)
      : GradNode({std::move(source)}), adjoint_(std::move(adjoint)) {}
  Tensors pull(const Tensors& gradients) override { return {adjoint_(gradients[0])}; }

 private:
  Adjoint adjoint_;
};

/// Makes `rule` the derivative of `result` by `source`, its only input, if that is a leaf. The ops
/// behind any other tensor need a dense gradient. The rule must capture by value.
void use_sparse_gradient(const Tensor& result, const Tensor& source, Adjoint rule);

}  // namespace treadle::torch
