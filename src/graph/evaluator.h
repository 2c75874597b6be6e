#pragma once

#include <span>

#include "treadle/array.h"

namespace treadle {

/// `eval`, with no vector to build.
void evaluate(std::span<const Array> arrays);

/// `synchronize`, but any error is left for whoever needs its array.
void wait_for_background();

/// Computes `array` now, on the CPU, without waiting for queued work and unseen by the profiler. No
/// other thread may know any lazy node of its graph, and none of those may be a tuple.
void compute_aside(const Array& array);

}  // namespace treadle
