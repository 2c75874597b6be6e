#pragma once

// What an op saves for its gradient. The engine's arrays never change, so no gradient could go
// wrong. These tensors are watched so that a program meets the errors that it meets in PyTorch.

#include "graph.h"

namespace treadle::torch {

/// The tensors that one call of an op has saved.
class SavedTensors {
 public:
  void add(const Tensor& tensor, bool is_result);
  /// Throws if one of them has been changed in place.
  void check() const;
  /// Whether one of them lies in `storage`, which has been written without a new version.
  bool was_rewritten(const Storage& storage, bool is_result) const;

 private:
  struct Entry {
    std::shared_ptr<Storage> storage;
    std::uint64_t writes;
    std::shared_ptr<const std::uint64_t> counter;
    std::uint64_t version;
    Shape sizes;
    Dtype dtype;
    bool is_result;
  };
  SmallVector<Entry, 2> entries_;
};

/// A step that holds the values that its op saw.
class ValueGradNode : public GradNode {
 public:
  using GradNode::GradNode;
  /// Lets go of large values, unless the derivative reads them.
  virtual void shed_values() = 0;

  /// Null if there are none.
  std::shared_ptr<const SavedTensors> saved;
  /// Whether it outlasts a backward pass that frees the graph.
  bool is_reusable = false;
};

/// Gathers the steps that the calling thread records while it lives, as those of one op.
class RecordedOp {
 public:
  RecordedOp();
  ~RecordedOp();
  RecordedOp(const RecordedOp&) = delete;
  RecordedOp& operator=(const RecordedOp&) = delete;

  /// Gives the step to the thread's newest op, if there is one.
  static void join(const std::shared_ptr<ValueGradNode>& step);

  bool has_steps() const { return !steps_.empty(); }
  /// A later change to `tensor` makes the backward pass fail.
  void save(const Tensor& tensor, bool is_result);
  /// Says that the gradient needs no value at all, as for a sum or a copy.
  void save_nothing();
  /// Lets go of large values that the gradient does not read. A write to them then copies nothing.
  void shed_values();

 private:
  RecordedOp* outer_;
  SmallVector<std::shared_ptr<ValueGradNode>, 2> steps_;
  std::shared_ptr<SavedTensors> saved_;
};

}  // namespace treadle::torch
