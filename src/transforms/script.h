#pragma once

#include <vector>

#include "graph/trace.h"

namespace treadle {

/// A traced function as recipes, which the ops check again each time it runs. Values are numbered:
/// the arguments, the constants, then each result of each step.
struct Script {
  struct Instruction {
    Recipe recipe;
    std::vector<Index> sources;
  };

  /// `values` are the arguments.
  Arrays run(Arrays values) const;

  /// Turns constants that are lazy views or elementwise functions of no larger arrays into leading
  /// steps. A file then holds a weight once, however many traces transpose it, and no array of
  /// zeros.
  void unfold_constants(Index argument_count);
  /// Turns the leading steps that need no argument into constants, so that they are computed once.
  void fold_constants(Index argument_count);

  Arrays constants;
  std::vector<Instruction> steps;
  std::vector<Index> outputs;
};

}  // namespace treadle
