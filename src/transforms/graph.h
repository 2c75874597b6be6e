#pragma once

#include <vector>

#include "core/trace.h"

namespace treadle {

/// A tape made fit to keep: it holds none of the traced arrays, and can be built again on others.
/// Steps that repeat an earlier one are merged with it.
class Graph {
 public:
  explicit Graph(const Tape& tape);

  /// The arrays that the steps use besides the arguments and each other.
  const Arrays& constants() const { return constants_; }
  /// Whether it holds for any shapes that broadcast.
  bool is_elementwise() const { return is_elementwise_; }

  /// `values` are the arguments and then the constants. With `infer_shapes`, which needs an
  /// elementwise graph, their shapes may differ from those traced.
  Arrays replay(Arrays values, bool infer_shapes = false) const;

 private:
  struct Step {
    PrimitivePtr primitive;
    Spec spec;
    std::vector<Spec> results;
    Stream stream;
    SmallVector<int, 4> sources;
  };

  Arrays constants_;
  std::vector<Step> steps_;
  std::vector<int> outputs_;
  bool is_elementwise_ = true;
};

}  // namespace treadle
