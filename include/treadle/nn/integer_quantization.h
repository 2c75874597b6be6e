#pragma once

// Reals as plain integers, with a scale and a zero point that broadcast against them.

#include "treadle/array.h"

TREADLE_PUBLIC_BEGIN
namespace treadle::nn {

/// `round(x / scale) + zero_point`, with ties to even, saturated to `dtype` of up to 32 bits.
Array quantize_to_integers(const Array& x, const Array& scale, const Array& zero_point,
                           Dtype dtype);
/// `(codes - zero_point) * scale`, in float32.
Array dequantize_integers(const Array& codes, const Array& scale, const Array& zero_point);

}  // namespace treadle::nn
TREADLE_PUBLIC_END
