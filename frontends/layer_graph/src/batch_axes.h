#pragma once

// What a run's batch size means for the shape of each tensor.

#include "tensor_state.h"

namespace treadle::graph {

struct Structure;

/// An axis that the batch may run along, in all tensors that share it.
struct BatchAxis {
  bool is_first_axis_of(Id tensor) const;
  /// `shape`, which is that of `tensor`, with this axis shortened.
  Shape shortened(Shape shape, Id tensor, Index batch_size) const;

  Index length = 1;
  /// The tensor whose first axis it is.
  Tensor start;
  /// For each tensor that has it, the axes whose lengths are multiples of it.
  std::map<Id, Axes> axes;
  /// For each tensor in which it does not come first, how often its examples recur.
  std::map<Id, Index> interleaved;
  /// Why it cannot be shortened, if it cannot.
  std::string obstacle;
  /// The tensors in which it lies where a batch does not: past an input's first axis, along a
  /// layer's features, or broadcast.
  Ids misplaced_in;
};

/// The batch of one run.
struct BatchCut {
  Shape shape_of(const Tensor& tensor) const;
  /// The first examples of what `tensor` holds. Throws if that has too few.
  Value part_of(const Tensor& tensor, const Value& held) const;
  /// Throws if `data` is too short, or if it could as well be laid out for the declared batch.
  void check_data(const Data& data, const Tensor& tensor) const;

  Index size = 0;
  /// Those that are shortened to `size`. The declared batch has none.
  std::vector<std::shared_ptr<const BatchAxis>> axes = {};
};

/// The start of `value` along each axis. Throws if it is too small.
Value cut_to_batch(const Tensor& tensor, const Value& value, const Shape& shape);

/// The axes of a graph that the batch may run along. With fed weights there can be several, as in
/// `x @ w.T`, and a run's data then shows which is meant.
class BatchAxes {
 public:
  /// Tensors, each with the number of elements that there are for it.
  using Counts = std::vector<std::pair<Tensor, Index>>;

  explicit BatchAxes(const Structure& structure);

  bool is_declared(Index batch_size) const;
  /// Throws unless it is zero or up to a declared one.
  void check(Index batch_size) const;
  /// Throws if `check` does, or if it is unclear which axis is meant. Obstacles are not looked at.
  BatchCut cut(Index batch_size, const Counts& given) const;
  /// Whether `labels` have an entry for each example of `input`.
  bool are_labels_of(const Tensor& labels, const Tensor& input) const;

 private:
  void add_axes_of_short_data(BatchCut& cut, const Counts& given) const;

  std::vector<std::shared_ptr<const BatchAxis>> axes_;
  /// Those of the axes that were passed over as well.
  std::set<Index> lengths_;
  Index longest_ = 1;
  bool is_ambiguous_ = false;
};

}  // namespace treadle::graph
