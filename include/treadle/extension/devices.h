#pragma once

// For the front ends of MLX, whose programs take a GPU for granted.

#include "treadle/stream.h"

TREADLE_PUBLIC_BEGIN
namespace treadle {

/// The device that does the work of `device`: the CPU stands in for a missing GPU. If a GPU could
/// be turned on, or has failed to start, the first such call says so on the standard error.
Device serving_device(Device device);

}  // namespace treadle
TREADLE_PUBLIC_END
