#pragma once

// Batches of matrices that are too small to be a job each, and many rows times one tiny matrix.

#include "backends/cpu/backend.h"

namespace treadle::cpu {

/// It depends on the shapes and the dtype alone.
bool is_small_batch(const Call& call);
void multiply_small_batch(const Call& call);

}  // namespace treadle::cpu
