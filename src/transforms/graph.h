#pragma once

#include <vector>

#include "graph/trace.h"
#include "transforms/script.h"
#include "treadle/transforms.h"

namespace treadle {

/// A tape made fit to keep: it holds none of the traced arrays, and can be built again on others.
/// Steps that repeat an earlier one are merged with it.
class Graph {
 public:
  explicit Graph(const Tape& tape);

  /// The arrays that the steps use besides the arguments and each other.
  const Arrays& constants() const { return constants_; }
  /// Makes each a `snapshot`, for a graph that is kept.
  void freeze_constants();
  /// The number of arguments and constants.
  std::size_t input_count() const { return arguments_.size() + constants_.size(); }

  /// `values` are the arguments, in the shapes traced, and then the constants.
  Arrays replay(Arrays values) const;
  /// Throws if a step cannot be exported.
  Script script() const;

 private:
  struct Op {
    PrimitivePtr primitive;
    Spec spec;
    std::vector<Spec> results;
    Stream stream;
    SmallVector<int, 4> sources;
  };

  Arrays replay_all(Arrays values) const;

  std::vector<Spec> arguments_;
  Arrays constants_;
  std::vector<Op> steps_;
  std::vector<int> outputs_;
};

struct TracedCall {
  Graph graph;
  bool fits_any_shape;
  bool has_shown_lengths;
};
/// Runs `function` on placeholders in the shapes of `arguments`.
TracedCall trace_call(const Function& function, const Arrays& arguments, Trace::Kind kind,
                      bool shapeless);

std::vector<Spec> specs_of(const Arrays& arrays);
/// With `any_shape`, only the dtype and the number of axes must agree.
bool matches(const Spec& spec, const Array& array, bool any_shape);

}  // namespace treadle
