#include "treadle/nn/linear.h"

#include "base/error.h"
#include "nn/precision.h"

namespace treadle::nn {

Array quantize_to_integers(const Array& x, const Array& scale, const Array& zero_point,
                           Dtype dtype) {
  require(is_integer(dtype) && size_of(dtype) <= 4, "quantize_to_integers",
          "the dtype must be an integer of up to 32 bits, got {}", dtype);
  const Dtype exact = size_of(dtype) < 4 ? Dtype::float32 : Dtype::float64;
  const Array codes = astype(round(widen(x) / scale), exact) + astype(zero_point, exact);
  return astype(clip(codes, iinfo(dtype).min, iinfo(dtype).max), dtype);
}

Array dequantize_integers(const Array& codes, const Array& scale, const Array& zero_point) {
  const Dtype exact = codes.itemsize() < 4 ? Dtype::float32 : Dtype::float64;
  const Array steps = astype(codes, exact) - astype(zero_point, exact);
  return astype(steps, Dtype::float32) * astype(scale, Dtype::float32);
}

}  // namespace treadle::nn
