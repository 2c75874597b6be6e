// The quantized forms of ops that dense tensors have too.

#include <cmath>

#include "families/pool.h"
#include "families/quantized.h"
#include "ops/intercepted.h"
#include "ops/quantized/quantizer.h"

namespace treadle::torch {
namespace {

const Quantizer& uniform_quantizer_of(const Tensor& self) {
  require(!quantizer_of(self).axis, "the tensor must not be quantized per channel");
  return quantizer_of(self);
}

// For an op that only moves or picks elements. Any result after the first holds positions.
Value moved(const Intercepted& call, const Quantizer& quantizer) {
  Value result = call.with({Value(codes_of(call.self()))});
  Value& first = result.tag() == Value::Tag::tensor ? result : result.items()[0];
  first = Value(quantizer.reading(first.to_tensor()));
  return result;
}

// For an op that commutes with scaling. It sees whole steps as reals, so that ties stay exact.
Tensor on_steps(const Tensor& self, FunctionRef<Tensor(const Tensor&)> op) {
  const Quantizer& quantizer = uniform_quantizer_of(self);
  const Dtype exact = self.dtype() == Dtype::int32 ? Dtype::float64 : Dtype::float32;
  const Array zero = astype(quantizer.zero_points.array(), exact);
  const Array steps = op(Tensor(astype(codes_of(self).array(), exact) - zero)).array();
  const IntegerInfo range = iinfo(self.dtype());
  return quantizer.reading(
      Tensor(astype(clip(round(steps) + zero, range.min, range.max), self.dtype())));
}

Tensor requantized(const Intercepted& call, const Quantizer& output) {
  return output.quantize(call.on(ops::dequantize(call.self())).array());
}

// The codes of a function with a bounded range cover that range.
Quantizer for_range(const Tensor& self, bool is_signed_range) {
  const int bits = 8 * static_cast<int>(size_of(self.dtype()));
  const Index shift = (self.type() == Type::quint8 ? 128 : 0) - (is_signed_range ? 0 : 128);
  return {self.type(), std::ldexp(is_signed_range ? 2 : 1, -bits), bits == 8 ? shift : 0};
}

Tensor as_reals(const Tensor& tensor) {
  return is_quantized(tensor) ? ops::dequantize(tensor) : tensor;
}

Tensor concatenated(const Intercepted& call) {
  const Tensors tensors = call.arguments[0].to_tensors();
  require(!tensors.empty(), "there must be at least one tensor");
  for (const Tensor& tensor : tensors)
    require(tensor.type() == tensors[0].type(), "the tensors must have one quantized dtype");
  const Value joined = call.with({Value(ops::dequantize(tensors))});
  return uniform_quantizer_of(tensors[0]).quantize(joined.to_tensor().array());
}

// Undefined if the op has no such form.
Tensor computed(const Intercepted& call) {
  const Tensor& self = call.self();
  if (call.is({"relu", "leaky_relu", "mean", "avg_pool2d", "avg_pool3d", "adaptive_avg_pool2d",
               "adaptive_avg_pool3d", "upsample_bilinear2d", "max_pool1d", "max_pool2d",
               "upsample_nearest2d", "upsample_nearest3d", "reflection_pad1d"})) {
    return on_steps(self, [&](const Tensor& steps) { return call.on(steps); });
  }
  if (call.is({"clamp", "hardtanh", "threshold", "fill", "zero"}))
    return requantized(call, uniform_quantizer_of(self));
  if (call.is({"sigmoid", "hardsigmoid"})) return requantized(call, for_range(self, false));
  if (call.is({"tanh"})) return requantized(call, for_range(self, true));
  return {};
}

// None if the op has no quantized form.
Value quantized_form(const Intercepted& call) {
  if (call.is({"cat", "stack"})) return Value(concatenated(call));
  if (call.is({"eq", "ne", "lt", "le", "gt", "ge"}))
    return Value(call.on(as_reals(call.self()), as_reals(call.tensor(1))));
  if (call.arguments[0].tag() != Value::Tag::tensor || !is_quantized(call.self())) return {};
  if (call.is({"clone", "contiguous", "empty_like"})) return moved(call, quantizer_of(call.self()));
  if (call.is({"reshape", "reshape_as", "flatten", "channel_shuffle", "max", "min", "sort", "topk",
               "index_select"})) {
    return moved(call, uniform_quantizer_of(call.self()));
  }
  const Tensor result = computed(call);
  return result.is_defined() ? Value(result) : Value();
}

}  // namespace

bool Quantizer::intercept(const Operator& op, const Value* arguments, Value& result) const {
  result = quantized_form({op, arguments});
  return !result.is_none();
}

Tensor ops::quantized_max_pool(int rank, const Tensor& self, const Shape& kernel_size,
                               const Shape& stride, const Shape& padding, const Shape& dilation,
                               bool ceil_mode) {
  return on_steps(self, [&](const Tensor& steps) {
    return max_pool_nd(rank, steps, kernel_size, stride, padding, dilation, ceil_mode);
  });
}

}  // namespace treadle::torch
