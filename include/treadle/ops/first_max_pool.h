#pragma once

#include "treadle/array.h"

TREADLE_PUBLIC_BEGIN
namespace treadle {

/// `max_pool`, but of the values that tie, the first in row-major order takes the whole gradient.
Array first_max_pool(const Array& x, const Shape& window, const Shape& stride = {},
                     const Shape& padding = {0}, Stream s = {});

}  // namespace treadle
TREADLE_PUBLIC_END
