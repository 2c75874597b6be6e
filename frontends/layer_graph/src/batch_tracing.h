#pragma once

#include "batch_axes.h"

namespace treadle::graph {

/// The axes that the batch may run along, in the order of their first use. Each starts as the first
/// axis of an input, or else of a loss's predictions, and is followed through all nodes both ways.
std::vector<BatchAxis> trace_batch_axes(const Structure& structure);

}  // namespace treadle::graph
