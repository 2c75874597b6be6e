#pragma once

// Gathers elementwise ops into programs.

#include "plan/plan.h"

namespace treadle::plan {

/// A step for each op that is not elementwise, and for each group of those that are. Unless it
/// `fuses`, each is a group by itself.
Plan fuse_elementwise(const Form& form, bool fuses);
/// The ops of each group that has several.
std::vector<std::vector<int>> elementwise_groups(const Form& form);

}  // namespace treadle::plan
