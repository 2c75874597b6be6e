#pragma once

#include "treadle/array.h"

TREADLE_PUBLIC_BEGIN
namespace treadle {

/// Multiplies each row along the last axis by `scale` times a Hadamard matrix. The length must be a
/// power of two times 1, 12, 20 or 28. The default scale keeps each row's norm.
Array hadamard_transform(const Array& a, std::optional<double> scale = {}, Stream s = {});

}  // namespace treadle
TREADLE_PUBLIC_END
