#pragma once

#include "jit/lanes/tree.h"

namespace treadle::jit::lanes {

/// Finds the cheapest storage for each variable, and where lanes may part. Throws `Unproven` if
/// they may be apart at a barrier.
void analyze(Tree& tree);

}  // namespace treadle::jit::lanes
