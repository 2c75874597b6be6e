#pragma once

// Quantized tensors. The storage holds integer codes, which stand for `(code - zero_point) *
// scale`.

#include "compute.h"

namespace treadle::torch {

class Quantizer final : public Extension {
 public:
  /// One scale and one zero point for the whole tensor.
  Quantizer(Type type, double scale, Index zero_point);
  /// One of each for every index along `channel_axis` of `sizes`.
  Quantizer(Type type, const Tensor& channel_scales, const Tensor& channel_zero_points,
            Index channel_axis, const Shape& sizes);

  const char* kind() const override { return axis ? "per-channel quantized" : "quantized"; }
  std::optional<Type> type() const override { return quantized_type; }
  bool is_strided() const override { return !axis; }
  bool intercept(const Operator& op, const Value* arguments, Value& result) const override;
  Array dense(const Tensor& self) const override;
  void assign(const Tensor& self, const Tensor& value) const override;
  std::string describe(const Tensor& self, int line_size) const override;

  /// That of the codes.
  Dtype dtype() const;
  /// A tensor that shares the storage of `codes`, and reads them as this says.
  Tensor reading(const Tensor& codes) const;
  /// A new tensor with the nearest codes to float32 `values`.
  Tensor quantize(const Array& values) const;

  Type quantized_type;
  /// 0-d, or one for each channel. They are float64 and int64, or, for zero points that were given
  /// as reals, both float32. They share the storage of those given, if that has these dtypes.
  Tensor scales;
  Tensor zero_points;
  std::optional<int> axis;
};

bool is_quantized(const Tensor& tensor);
/// Throws unless `tensor` is quantized.
const Quantizer& quantizer_of(const Tensor& tensor);
/// The codes, as a dense tensor that shares the storage.
Tensor codes_of(const Tensor& quantized);

/// A vector laid along `axis`, to broadcast against an array of `rank` axes.
Array along_axis(const Array& channels, int axis, int rank);
/// `x / scale` as PyTorch rounds it: a product with the float32 reciprocal.
inline Array in_steps(const Array& x, const Array& scale) {
  return x * (1 / astype(scale, Dtype::float32));
}

}  // namespace treadle::torch
