#pragma once

#include <span>

#include "treadle/array.h"

namespace treadle {

/// `eval`, with no vector to build.
void evaluate(std::span<const Array> arrays);

/// `synchronize`, but any error is left for whoever needs its array.
void wait_for_background();

}  // namespace treadle
