#include "ops/quantized.h"

#include "ops/matmul.h"
#include "treadle/ops/reduce.h"

namespace treadle {
namespace {

Packing checked_packing(const char* op, const Quantization& format) {
  require(format.mode == "affine", op, "the mode must be 'affine', got '{}'", format.mode);
  const int size = format.group_size;
  require(size == 32 || size == 64 || size == 128, op,
          "the group size must be 32, 64 or 128, got {}", size);
  require(format.bits >= 2 && format.bits <= 8 && format.bits != 7, op,
          "the number of bits must be 2, 3, 4, 5, 6 or 8, got {}", format.bits);
  return {size, format.bits};
}

Quantization format_of(Packing packing) { return {packing.group_size, packing.bits}; }

Shape with_last(Shape shape, Index length) {
  shape.back() = length;
  return shape;
}

// A quantized array that has passed its checks, with scales and biases of one dtype.
struct Weights {
  Array codes;
  Array scales;
  Array biases;
  Index columns;

  static Weights checked(const char* op, const QuantizedArray& w, Packing packing, Stream s) {
    if (!w.biases) fail(op, "the affine mode needs biases");
    const Shape& shape = w.codes.shape();
    require(w.codes.dtype() == Dtype::uint32 && shape.size() >= 2, op,
            "the quantized matrix must be uint32 with at least two axes, got {} with shape {}",
            w.codes.dtype(), shape);
    const Index columns = shape.back() * 32 / packing.bits;
    require(
        columns * packing.bits == shape.back() * 32 && columns % packing.group_size == 0 &&
            w.scales.shape() == with_last(shape, columns / packing.group_size) &&
            w.biases->shape() == w.scales.shape(),
        op,
        "a matrix of shape {} with {} bits and groups of {} does not match scales {} and biases {}",
        shape, packing.bits, packing.group_size, w.scales.shape(), w.biases->shape());
    const Dtype dtype = promote_types(w.scales.dtype(), w.biases->dtype());
    require(is_floating(dtype), op, "scales and biases must be floating, got {}", dtype);
    return {w.codes, astype(w.scales, dtype, s), astype(*w.biases, dtype, s), columns};
  }

  // Kernels read any dtype that they can compute in `dtype`'s lanes.
  void compute_in(Dtype dtype, Stream s) {
    if (lane_dtype(scales.dtype()) == lane_dtype(dtype)) return;
    scales = astype(scales, dtype, s);
    biases = astype(biases, dtype, s);
  }
};

Array multiply_quantized(const char* op, const Array& x, const QuantizedArray& quantized,
                         bool transpose, const Quantization& format, const OptionalArray& lhs,
                         const OptionalArray& rhs, Stream s) {
  const Packing packing = checked_packing(op, format);
  Weights w = Weights::checked(op, quantized, packing, s);
  const Index depth = transpose ? w.columns : w.codes.shape(-2);
  const Index width = transpose ? w.codes.shape(-2) : w.columns;
  require(x.ndim() > 0 && x.shape(-1) == depth, op,
          "the last axis of x with shape {} must match the matrix, which expands to ({}, {})",
          x.shape(), depth, width);
  const Dtype dtype = promote_types(x.dtype(), w.scales.dtype());
  require(is_floating(dtype), op, "x must be real, got {}", x.dtype());
  w.compute_in(dtype, s);

  const Array rows = astype(x.ndim() == 1 ? expand_dims(x, 0, s) : x, dtype, s);
  Inputs inputs{rows, w.codes, w.scales, w.biases};
  const bool gathered = lhs || rhs;
  if (gathered) {
    const StreamScope scope(s);
    inputs.push_back(matrix_indices(op, rows, lhs));
    inputs.push_back(matrix_indices(op, w.codes, rhs));
  }
  Shape shape = gathered
                    ? broadcast_shapes(op, inputs[4].shape(), inputs[5].shape())
                    : broadcast_shapes(op, part(rows.shape(), 0, -2), part(w.codes.shape(), 0, -2));
  shape.push_back(rows.shape(-2));
  shape.push_back(width);
  checked_count(op, shape);
  const Array product =
      make_array(std::move(shape), dtype, primitive<QuantizedMatmul>(packing, transpose, gathered),
                 std::move(inputs), s);
  return x.ndim() == 1 ? squeeze(product, -2, s) : product;
}

}  // namespace

std::optional<Arrays> Quantize::vmap(const Site& /*site*/, const Inputs& inputs,
                                     const Flags& /*batched*/) const {
  const QuantizedArray w = quantize(inputs[0], format_of(packing));
  return Arrays{w.codes, w.scales, w.biases.value_or(w.scales)};
}

OptionalArray Dequantize::pull_back(const Site& site, const Array& cotangent,
                                    std::size_t input) const {
  if (input == 0) return std::nullopt;
  const Array slope = push_forward(site, ones_like(site.inputs[input]), input).value_or(cotangent);
  return sum(
      unflatten(widened(cotangent) * slope, -1, {site.inputs[1].shape(-1), packing.group_size}),
      -1);
}

OptionalArray Dequantize::push_forward(const Site& site, const Array& tangent,
                                       std::size_t input) const {
  if (input == 0) return std::nullopt;
  const Array zero = zeros_like(tangent);
  return site.reapply({site.inputs[0], input == 1 ? tangent : zero, input == 2 ? tangent : zero});
}

std::optional<Arrays> Dequantize::vmap(const Site& site, const Inputs& inputs,
                                       const Flags& batched) const {
  const Index size = batch_size(inputs, batched);
  Inputs all;
  for (std::size_t i = 0; i < inputs.size(); ++i)
    all.push_back(with_batch(inputs[i], batched[i], size));
  return reapply_batched(site, std::move(all), size);
}

std::optional<Partials> QuantizedMatmul::vjp(const Site& site, const Partials& cotangents,
                                             const Flags& wanted) const {
  if (wanted[2] || wanted[3]) return std::nullopt;
  const Inputs& in = site.inputs;
  const Array each =
      gather_qmm(only(cotangents), {in[1], in[2], in[3]}, {},
                 gathered ? OptionalArray(in[5]) : std::nullopt, !transpose, format_of(packing));
  Partials partials(in.size(), std::nullopt);
  partials[0] = gathered ? sum_picked_matrices(in[0], in[4], each) : each;
  return partials;
}

std::optional<Arrays> QuantizedMatmul::vmap(const Site& site, const Inputs& inputs,
                                            const Flags& batched) const {
  if (gathered) return std::nullopt;
  Inputs aligned = inputs;
  aligned[0] = align_batch(inputs[0], batched[0], site.output.ndim());
  return vmap_leading(site, aligned, batched);
}

Arrays QuantizedMatmul::decompose(const Inputs& in) const {
  const Array w = dequantize({in[1], in[2], in[3]}, format_of(packing), in[0].dtype());
  const Array b = transpose ? swapaxes(w, -1, -2) : w;
  return {gathered ? gather_mm(in[0], b, in[4], in[5]) : matmul(in[0], b)};
}

QuantizedArray quantize(const Array& w, const Quantization& format, Stream s) {
  const Packing packing = checked_packing("quantize", format);
  require(is_floating(w.dtype()), "quantize", "the input must be floating, got {}", w.dtype());
  require(w.ndim() >= 2 && w.shape(-1) % packing.group_size == 0, "quantize",
          "the input must have at least two axes, the last a multiple of the group size {}, got "
          "shape {}",
          packing.group_size, w.shape());
  const Spec groups{with_last(w.shape(), w.shape(-1) / packing.group_size), w.dtype()};
  const Spec specs[] = {
      {with_last(w.shape(), w.shape(-1) / 32 * packing.bits), Dtype::uint32}, groups, groups};
  const Arrays parts = make_arrays(specs, primitive<Quantize>(packing), {w}, s);
  return {parts[0], parts[1], parts[2]};
}

Array dequantize(const QuantizedArray& quantized, const Quantization& format,
                 std::optional<Dtype> dtype, Stream s) {
  const Packing packing = checked_packing("dequantize", format);
  Weights w = Weights::checked("dequantize", quantized, packing, s);
  const Dtype result = dtype.value_or(w.scales.dtype());
  require(is_floating(result), "dequantize", "the dtype must be floating, got {}", result);
  w.compute_in(lane_dtype(result), s);
  return make_array(with_last(w.codes.shape(), w.columns), result, primitive<Dequantize>(packing),
                    {w.codes, w.scales, w.biases}, s);
}

Array quantized_matmul(const Array& x, const QuantizedArray& w, bool transpose,
                       const Quantization& format, Stream s) {
  return multiply_quantized("quantized_matmul", x, w, transpose, format, {}, {}, s);
}

Array gather_qmm(const Array& x, const QuantizedArray& w, const OptionalArray& lhs_indices,
                 const OptionalArray& rhs_indices, bool transpose, const Quantization& format,
                 Stream s) {
  return multiply_quantized("gather_qmm", x, w, transpose, format, lhs_indices, rhs_indices, s);
}

}  // namespace treadle
