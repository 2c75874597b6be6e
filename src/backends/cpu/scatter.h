#pragma once

#include "ops/shape/indexing.h"

namespace treadle::cpu {

/// Threads share out the places, so that the updates to each stay in order. They share out the
/// updates only where that can change no bit.
void scatter(const Scatter& op, const Call& call);

}  // namespace treadle::cpu
