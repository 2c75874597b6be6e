// Making quantized tensors, and taking them apart.

#include "ops/quantized/quantizer.h"

#include "families/convert.h"
#include "families/quantized.h"
#include "mutation.h"
#include "printing.h"
#include "treadle/nn/linear.h"

namespace treadle::torch {
namespace {

// The quantized type whose codes are the elements of `codes`.
Type type_for_codes(const Tensor& codes) {
  switch (codes.dtype()) {
    case Dtype::int8: return Type::qint8;
    case Dtype::uint8: return Type::quint8;
    case Dtype::int32: return Type::qint32;
    default: fail("the codes must be int8, uint8 or int32, got {}", codes.dtype());
  }
}

Array float_values(const Tensor& self) {
  require(self.dtype() == Dtype::float32, "only float32 can be quantized, got {}", self.dtype());
  return self.array();
}

Tensor blank(const Quantizer& quantizer, const Shape& sizes) {
  count_of(sizes);
  return quantizer.reading(Tensor(zeros(sizes, quantizer.dtype())));
}

const Quantizer& channel_quantizer_of(const Tensor& self) {
  require(quantizer_of(self).axis.has_value(), "the tensor must be quantized per channel");
  return quantizer_of(self);
}

// `parameters` of a quantizer, to broadcast against `rank` axes.
Array spread_over(const Tensor& parameters, std::optional<int> axis, int rank) {
  return axis ? along_axis(parameters.array(), *axis, rank) : parameters.array();
}

}  // namespace

Quantizer::Quantizer(Type type, double scale, Index zero_point)
    : quantized_type(type),
      scales(constant(scale, Dtype::float64)),
      zero_points(constant(zero_point, Dtype::int64)) {
  dtype();
}

Quantizer::Quantizer(Type type, const Tensor& channel_scales, const Tensor& channel_zero_points,
                     Index channel_axis, const Shape& sizes)
    : quantized_type(type),
      scales(detached(channel_scales)),
      zero_points(detached(channel_zero_points)),
      axis(static_cast<int>(channel_axis)) {
  dtype();
  require(channel_axis >= 0 && channel_axis < std::ssize(sizes), "sizes {} have no axis {}", sizes,
          channel_axis);
  const Shape channels{sizes[channel_axis]};
  require(scales.sizes() == channels && zero_points.sizes() == channels,
          "the scales and the zero points must have the sizes {}, got {} and {}", channels,
          scales.sizes(), zero_points.sizes());
  require(is_floating(scales.dtype()), "the scales must be floating, got {}", scales.dtype());
  const bool are_reals = is_floating(zero_points.dtype());
  scales = ops::to(scales, are_reals ? Type::float32 : Type::float64);
  zero_points = ops::to(zero_points, are_reals ? Type::float32 : Type::int64);
}

Dtype Quantizer::dtype() const {
  switch (quantized_type) {
    case Type::qint8: return Dtype::int8;
    case Type::quint8: return Dtype::uint8;
    case Type::qint32: return Dtype::int32;
    default: fail("the dtype must be a quantized one, got {}", name_of(quantized_type));
  }
}

Tensor Quantizer::reading(const Tensor& codes) const {
  Tensor result = detached(codes);
  result.body().extension = std::make_shared<Quantizer>(*this);
  return result;
}

Tensor Quantizer::quantize(const Array& values) const {
  const Array steps = in_steps(values, spread_over(scales, axis, values.ndim()));
  const Array zero = spread_over(zero_points, axis, values.ndim());
  if (is_floating(zero.dtype()))
    return reading(Tensor(nn::quantize_to_integers(steps + zero, Array(1), Array(0), dtype())));
  const IntegerInfo range = iinfo(dtype());
  require(all((zero >= range.min) & (zero <= static_cast<Index>(range.max))).item<bool>(),
          "a zero point lies outside the range of {}", dtype());
  return reading(Tensor(nn::quantize_to_integers(steps, Array(1), zero, dtype())));
}

Array Quantizer::dense(const Tensor& self) const {
  return nn::dequantize_integers(codes_of(self).array(), spread_over(scales, axis, self.dim()),
                                 spread_over(zero_points, axis, self.dim()));
}

void Quantizer::assign(const Tensor& self, const Tensor& value) const {
  require(!axis, "a tensor that is quantized per channel cannot be written to");
  const Tensor source =
      is_quantized(value) ? value : quantize(astype(value.array(), Dtype::float32));
  require(source.type() == self.type(), "values of {} cannot be written to a tensor of {}",
          name_of(source.type()), name_of(self.type()));
  require(!quantizer_of(source).axis || source.sizes() == self.sizes(),
          "values that are quantized per channel do not broadcast");
  overwrite(codes_of(self), codes_of(source));
  self.body().extension = source.body().extension;
}

std::string Quantizer::describe(const Tensor& self, int line_size) const {
  std::string text = torch::describe(Tensor(dense(self)), line_size);
  const std::string sizes = text.substr(text.rfind('{'), text.rfind('}') - text.rfind('{') + 1);
  text.erase(text.rfind('['));
  text += std::string(self.device() == cpu ? "[ QuantizedCPU" : "[ QuantizedCUDA") +
          name_of(quantized_type) + "Type" + sizes + ", qscheme: ";
  if (!axis) {
    return text + "per_tensor_affine, scale: " + Shown(scales.item()).text() +
           ", zero_point: " + std::to_string(zero_points.array().item<Index>()) + " ]";
  }
  return text + "per_channel_affine, scales: " + torch::describe(scales, line_size) +
         ", zero_points: " + torch::describe(zero_points, line_size) +
         ", axis: " + std::to_string(*axis) + " ]";
}

bool is_quantized(const Tensor& tensor) {
  return dynamic_cast<const Quantizer*>(tensor.body().extension.get()) != nullptr;
}

const Quantizer& quantizer_of(const Tensor& tensor) {
  require(is_quantized(tensor), "the tensor must be quantized, got {}", name_of(tensor.type()));
  return static_cast<const Quantizer&>(*tensor.body().extension);
}

Tensor codes_of(const Tensor& quantized) {
  return {quantized.body().storage, quantized.geometry(), quantizer_of(quantized).dtype()};
}

Array along_axis(const Array& channels, int axis, int rank) {
  Shape sizes(rank - axis, 1);
  sizes[0] = channels.size();
  return reshape(channels, sizes);
}

Tensor ops::quantize_per_tensor(const Tensor& self, double scale, Index zero_point, Type dtype) {
  return Quantizer(dtype, scale, zero_point).quantize(float_values(self));
}

Tensors ops::quantize_per_tensor(const Tensors& tensors, const Tensor& scales,
                                 const Tensor& zero_points, Type dtype) {
  const Index count = std::ssize(tensors);
  require(scales.numel() >= count && zero_points.numel() >= count,
          "each of the {} tensors needs a scale and a zero point, got sizes {} and {}", count,
          scales.sizes(), zero_points.sizes());
  const std::vector<double> each_scale = scales.array().to_vector<double>();
  const std::vector<Index> each_zero = zero_points.array().to_vector<Index>();
  Tensors results;
  for (Index i = 0; i < count; ++i)
    results.push_back(quantize_per_tensor(tensors[i], each_scale[i], each_zero[i], dtype));
  return results;
}

Tensor ops::quantize_per_channel(const Tensor& self, const Tensor& scales,
                                 const Tensor& zero_points, Index axis, Type dtype) {
  return Quantizer(dtype, scales, zero_points, axis, self.sizes()).quantize(float_values(self));
}

Tensor ops::dequantize(const Tensor& self) { return Tensor(quantizer_of(self).dense(self)); }

Tensors ops::dequantize(const Tensors& tensors) {
  Tensors results;
  for (const Tensor& tensor : tensors) results.push_back(dequantize(tensor));
  return results;
}

Tensor ops::int_repr(const Tensor& self) { return Tensor(codes_of(self).array()); }

Tensor ops::_make_per_tensor_quantized_tensor(const Tensor& self, double scale, Index zero_point) {
  return Quantizer(type_for_codes(self), scale, zero_point).reading(Tensor(self.array()));
}

Tensor ops::_make_per_channel_quantized_tensor(const Tensor& self, const Tensor& scale,
                                               const Tensor& zero_point, Index axis) {
  return Quantizer(type_for_codes(self), scale, zero_point, axis, self.sizes())
      .reading(Tensor(self.array()));
}

Tensor ops::_empty_affine_quantized(const Shape& size, const Options& options, double scale,
                                    Index zero_point) {
  return blank({options.type.value_or(Type::float32), scale, zero_point}, size);
}

Tensor ops::_empty_per_channel_affine_quantized(const Shape& size, const Tensor& scales,
                                                const Tensor& zero_points, Index axis,
                                                const Options& options) {
  return blank({options.type.value_or(Type::float32), scales, zero_points, axis, size}, size);
}

Tensor ops::empty_quantized(const Shape& size, const Tensor& qtensor) {
  const Quantizer& model = quantizer_of(qtensor);
  if (!model.axis) return blank(model, size);
  return blank({qtensor.type(), model.scales, model.zero_points, *model.axis, size}, size);
}

Tensor ops::q_per_channel_scales(const Tensor& self) {
  return detached(channel_quantizer_of(self).scales);
}

Tensor ops::q_per_channel_zero_points(const Tensor& self) {
  return detached(channel_quantizer_of(self).zero_points);
}

Tensor ops::quantized_batch_norm(const Tensor& input, const Tensor& weight, const Tensor& bias,
                                 const Tensor& mean, const Tensor& var, double eps,
                                 double output_scale, Index output_zero_point) {
  require(input.dim() == 4, "the input must have 4 dimensions, got sizes {}", input.sizes());
  const auto channels = [&](const Tensor& tensor) {
    require(tensor.is_defined() && tensor.numel() == input.size(1),
            "the weight, bias, mean and variance must each have {} elements", input.size(1));
    return along_axis(astype(tensor.array(), Dtype::float32), 1, 4);
  };
  const Array centered = dequantize(input).array() - channels(mean);
  return Quantizer(input.type(), output_scale, output_zero_point)
      .quantize(centered * (channels(weight) * rsqrt(channels(var) + eps)) + channels(bias));
}

}  // namespace treadle::torch
