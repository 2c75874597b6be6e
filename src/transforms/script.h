#pragma once

#include <vector>

#include "core/trace.h"

namespace treadle {

/// A traced function as recipes, which the ops check again each time it runs. Values are numbered:
/// the arguments, the constants, then each result of each step.
struct Script {
  struct Step {
    Recipe recipe;
    std::vector<Index> sources;
  };

  /// `values` are the arguments.
  Arrays run(Arrays values) const;

  Arrays constants;
  std::vector<Step> steps;
  std::vector<Index> outputs;
};

}  // namespace treadle
