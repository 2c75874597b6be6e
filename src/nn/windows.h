#pragma once

#include "treadle/nn/images.h"

namespace treadle::nn {

/// Throws unless `x` is a floating image in which the window fits.
void check_window(const char* op, const Array& x, const PoolWindow& window);

}  // namespace treadle::nn
