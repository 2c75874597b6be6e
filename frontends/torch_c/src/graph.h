#pragma once

// The autograd graph, and the backward pass over it.

#include "tensor.h"

namespace treadle::torch {

/// Whether ops on the calling thread join the graph.
bool is_grad_enabled();
/// Returns the previous mode.
bool set_grad_enabled(bool enabled);

/// Sets the mode while it lives.
class GradMode {
 public:
  explicit GradMode(bool enabled) : outer_(set_grad_enabled(enabled)) {}
  ~GradMode() { set_grad_enabled(outer_); }
  GradMode(const GradMode&) = delete;
  GradMode& operator=(const GradMode&) = delete;

 private:
  bool outer_;
};

/// One op in the graph. In a list of gradients, an undefined tensor stands for zero.
class GradNode {
 public:
  explicit GradNode(std::vector<Edge> sources);
  /// Frees a chain of any length without recursion.
  virtual ~GradNode();
  GradNode(const GradNode&) = delete;
  GradNode& operator=(const GradNode&) = delete;

  /// A gradient for each input, given those of the outputs, of which the last may be left out. They
  /// may be lazy. Grad mode is on exactly if the gradients are to be differentiated in turn.
  virtual Tensors pull(const Tensors& gradients) = 0;
  /// Gives up what was saved for `pull`.
  virtual void release() {}
  virtual bool is_leaf() const { return false; }

  /// An empty edge wants no gradient.
  std::vector<Edge> inputs;
  /// Positive, and greater than those of all steps that it depends on.
  const std::uint64_t number;
  const int device = current_device();
};

/// Whether `tensor` has no history.
bool is_leaf(const Tensor& tensor);
/// Where the gradients of a leaf arrive, whether or not it collects them.
const Edge& accumulator_of(const Tensor& tensor);
/// Makes a leaf collect its gradient in `grad`, or stop doing so. Other tensors go on requiring it.
void set_requires_grad(const Tensor& tensor, bool requires_grad);

struct BackwardOptions {
  bool keep_graph = false;
  bool create_graph = false;
};
/// Adds the gradient of the sum of `root` to the `grad` of each leaf. If it fails, none changes.
void backward(const Tensor& root, BackwardOptions options);
/// The gradients of the sum of all `roots` by `inputs`.
Tensors gradients(const Tensors& roots, const Tensors& inputs, BackwardOptions options);

}  // namespace treadle::torch
