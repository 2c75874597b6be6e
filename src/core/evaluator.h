#pragma once

#include <span>

#include "treadle/array.h"

namespace treadle {

/// `eval`, with no vector to build.
void evaluate(std::span<const Array> arrays);

}  // namespace treadle
