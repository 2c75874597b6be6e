#include "ops/quantized/quantized.h"

#include <algorithm>

#include "treadle/ops/indexing.h"
#include "treadle/ops/reduce.h"

namespace treadle {
namespace {

struct Mode {
  const char* name;
  Packing usual;
};
// Exported functions store a mode's position here.
constexpr Mode modes[] = {{"affine", {64, 4, Coding::affine}},
                          {"mxfp4", {32, 4, Coding::microscaled}},
                          {"mxfp8", {32, 8, Coding::microscaled}},
                          {"nvfp4", {16, 4, Coding::nvfp4}}};
constexpr double largest_nvfp4 = 448 * 6;

const Mode* find_mode(const std::string& name) {
  const Mode* mode = std::ranges::find(modes, name, &Mode::name);
  return mode != std::end(modes) ? mode : nullptr;
}

Index mode_number(Packing packing) {
  return packing.coding == Coding::affine  ? 0
         : packing.coding == Coding::nvfp4 ? 3
                                           : packing.bits / 4;
}

Packing checked_packing(const char* op, const Quantization& format) {
  const Mode* mode = find_mode(format.mode);
  if (mode == nullptr)
    fail(op, "the mode must be 'affine', 'mxfp4', 'mxfp8' or 'nvfp4', got '{}'", format.mode);
  const int size = format.group_size;
  if (mode->usual.coding != Coding::affine) {
    require(size == mode->usual.group_size && format.bits == mode->usual.bits, op,
            "{} has {} bits in groups of {}, got {} bits in groups of {}", format.mode,
            mode->usual.bits, mode->usual.group_size, format.bits, size);
    return mode->usual;
  }
  require(size == 16 || size == 32 || size == 64 || size == 128, op,
          "the group size must be 16, 32, 64 or 128, got {}", size);
  require(format.bits >= 1 && format.bits <= 8 && format.bits != 7, op,
          "the number of bits must be 1, 2, 3, 4, 5, 6 or 8, got {}", format.bits);
  return {size, format.bits, Coding::affine};
}

// So many affine codes fill whole words, whatever their bits.
int row_step(Packing packing) {
  return packing.coding == Coding::affine ? std::max(packing.group_size, 32) : packing.group_size;
}

Quantization format_of(Packing packing) {
  return {packing.group_size, packing.bits, modes[mode_number(packing)].name};
}

QuantizedArray assembled(const Array* parts, Packing packing) {
  return {parts[0], parts[1], packing.parts() > 2 ? OptionalArray(parts[2]) : std::nullopt};
}

Arrays parts_of(const QuantizedArray& w) {
  return w.biases ? Arrays{w.codes, w.scales, *w.biases} : Arrays{w.codes, w.scales};
}

Shape with_last(Shape shape, Index length) {
  shape.back() = length;
  return shape;
}

// A global scale of zero belongs to a matrix of zeros, which any other serves as well. There is one
// in all, or one for each matrix of `batch`.
Array checked_global_scale(const char* op, const Array& scale, Packing packing,
                           const Shape& batch = {}) {
  require(packing.coding == Coding::nvfp4, op, "only nvfp4 has a global scale, not {}",
          format_of(packing).mode);
  require((scale.size() == 1 || scale.shape() == batch) && scale.dtype() == Dtype::float32, op,
          "the global scale must be one float32{}, got {} with shape {}",
          batch.empty() ? "" : " or one for each matrix", scale.dtype(), scale.shape());
  return reshape(where(scale == 0, largest_nvfp4, scale), scale.size() == 1 ? Shape{} : batch);
}

// A quantized array that has passed its checks, with scales and biases of one dtype.
struct Weights {
  Inputs parts;
  Index columns;

  Weights(const char* op, const QuantizedArray& w, Packing packing, Stream s)
      : parts{w.codes, w.scales} {
    const bool is_affine = packing.coding == Coding::affine;
    require(w.biases.has_value() == is_affine, op,
            "the affine mode needs biases, and the others take none");
    const Shape& shape = w.codes.shape();
    require(w.codes.dtype() == Dtype::uint32 && shape.size() >= 2, op,
            "the quantized matrix must be uint32 with at least two axes, got {} with shape {}",
            w.codes.dtype(), shape);
    const Array& biases = w.biases ? *w.biases : w.scales;
    columns = shape.back() * 32 / packing.bits;
    require(columns * packing.bits == shape.back() * 32 && columns % row_step(packing) == 0 &&
                w.scales.shape() == with_last(shape, columns / packing.group_size),
            op, "a matrix of shape {} with {} bits and groups of {} does not match scales {}",
            shape, packing.bits, packing.group_size, w.scales.shape());
    require(biases.shape() == w.scales.shape(), op, "biases of shape {} do not match scales {}",
            biases.shape(), w.scales.shape());
    const Dtype dtype = promote_types(w.scales.dtype(), biases.dtype());
    require(is_affine ? is_floating(dtype) : dtype == Dtype::uint8, op,
            "the scales must be {} in this mode, got {}", is_affine ? "floating" : "uint8", dtype);
    if (is_affine) parts = {w.codes, astype(w.scales, dtype, s), astype(biases, dtype, s)};
  }

  std::optional<Dtype> affine_dtype() const {
    return parts.size() > 2 ? std::optional(parts[1].dtype()) : std::nullopt;
  }

  // Kernels read any dtype that they can compute in `dtype`'s lanes.
  void compute_in(Dtype dtype, Stream s) {
    if (lane_dtype(affine_dtype().value_or(dtype)) == lane_dtype(dtype)) return;
    parts = {parts[0], astype(parts[1], dtype, s), astype(parts[2], dtype, s)};
  }
};

Array multiply_quantized(const char* op, const Array& x, const QuantizedArray& quantized,
                         bool transpose, const Quantization& format, const OptionalArray& lhs,
                         const OptionalArray& rhs, Stream s) {
  const Packing packing = checked_packing(op, format);
  Weights w(op, quantized, packing, s);
  const Index depth = transpose ? w.columns : quantized.codes.shape(-2);
  const Index width = transpose ? quantized.codes.shape(-2) : w.columns;
  require(x.ndim() > 0 && x.shape(-1) == depth, op,
          "the last axis of x with shape {} must match the matrix, which expands to ({}, {})",
          x.shape(), depth, width);
  const Dtype dtype = promote_types(x.dtype(), w.affine_dtype().value_or(x.dtype()));
  require(is_floating(dtype), op, "x must be floating, got {}", x.dtype());
  if (const OptionalArray& scale = quantized.global_scale) {
    const StreamScope scope(s);
    const Shape batch = part(quantized.codes.shape(), 0, -2);
    Array multiplier = checked_global_scale(op, *scale, packing, batch) / largest_nvfp4;
    if (multiplier.ndim() > 0) {
      multiplier = expand_dims(take(multiplier, matrix_indices(op, quantized.codes, rhs)), -1);
      if (x.ndim() > 1) multiplier = expand_dims(multiplier, -1);
    }
    return astype(
        multiplier * multiply_quantized(op, widened(x), {quantized.codes, quantized.scales},
                                        transpose, format, lhs, rhs, {}),
        dtype);
  }
  w.compute_in(dtype, s);

  const Array rows = astype(x.ndim() == 1 ? expand_dims(x, 0, s) : x, dtype, s);
  Inputs inputs{rows};
  inputs.append(w.parts.begin(), w.parts.end());
  const bool gathered = lhs || rhs;
  Shape shape;
  if (gathered) {
    const StreamScope scope(s);
    inputs.push_back(matrix_indices(op, rows, lhs));
    inputs.push_back(matrix_indices(op, quantized.codes, rhs));
    shape = broadcast_shapes(op, inputs[inputs.size() - 2].shape(), inputs.back().shape());
  } else {
    shape = broadcast_shapes(op, part(rows.shape(), 0, -2), part(quantized.codes.shape(), 0, -2));
  }
  shape.push_back(rows.shape(-2));
  shape.push_back(width);
  checked_count(op, shape);
  const Array product =
      make_array(std::move(shape), dtype, primitive<QuantizedMatmul>(packing, transpose, gathered),
                 std::move(inputs), s);
  return x.ndim() == 1 ? squeeze(product, -2, s) : product;
}

Recipe recipe_of(const char* op, Packing packing, Attribute last) {
  return {op,
          {Index{packing.group_size}, Index{packing.bits}, mode_number(packing), std::move(last)}};
}

Quantization stored_format(const Ingredients& in) {
  require(in.index(2) >= 0 && in.index(2) < std::ssize(modes), "quantize", "there is no mode {}",
          in.index(2));
  return {in.integer(0), in.integer(1), modes[in.index(2)].name};
}

QuantizedArray stored_weights(const Ingredients& in, std::size_t first) {
  return {in.input(first), in.input(first + 1),
          in.index(2) == 0 ? OptionalArray(in.input(first + 2)) : std::nullopt};
}

const Builder quantize_builder("quantize", [](const Ingredients& in) {
  return parts_of(quantize(in.input(0), stored_format(in)));
});
const Builder dequantize_builder("dequantize", [](const Ingredients& in) -> Arrays {
  return {dequantize(stored_weights(in, 0), stored_format(in), in.dtype(3))};
});
const Builder product_builder("quantized_matmul", [](const Ingredients& in) -> Arrays {
  const QuantizedArray w = stored_weights(in, 1);
  const std::size_t indices = w.biases ? 4 : 3;
  return {gather_qmm(in.input(0), w, in.optional_input(indices), in.optional_input(indices + 1),
                     in.flag(3), stored_format(in))};
});

}  // namespace

Recipe Quantize::recipe(const Site& /*site*/) const {
  return recipe_of("quantize", packing, Index{0});
}

std::optional<Arrays> Quantize::vmap(const Site& /*site*/, const Inputs& inputs,
                                     const Flags& /*batched*/) const {
  return parts_of(quantize(inputs[0], format_of(packing)));
}

Recipe Dequantize::recipe(const Site& site) const {
  return recipe_of("dequantize", packing, attribute(site.output.dtype()));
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
  require(packing.coding == Coding::affine, "dequantize",
          "the scales of {} are codes, and have no derivative", format_of(packing).mode);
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

Recipe QuantizedMatmul::recipe(const Site& /*site*/) const {
  return recipe_of("quantized_matmul", packing, Index{transpose});
}

std::optional<Partials> QuantizedMatmul::vjp(const Site& site, const Partials& cotangents,
                                             const Flags& wanted) const {
  if (wanted[2] || wanted[packing.parts()]) return std::nullopt;
  const Inputs& in = site.inputs;
  const Array each = gather_qmm(only(cotangents), assembled(&in[1], packing), {},
                                gathered ? OptionalArray(in.back()) : std::nullopt, !transpose,
                                format_of(packing));
  Partials partials(in.size(), std::nullopt);
  partials[0] = gathered ? sum_picked_matrices(in[0], in[in.size() - 2], each) : each;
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
  const Array w = dequantize(assembled(&in[1], packing), format_of(packing), in[0].dtype());
  const Array b = transpose ? swapaxes(w, -1, -2) : w;
  return {gathered ? gather_mm(in[0], b, in[in.size() - 2], in.back()) : matmul(in[0], b)};
}

Quantization Quantization::of(std::string mode, std::optional<int> group_size,
                              std::optional<int> bits) {
  const Mode* known = find_mode(mode);  // Whichever op is given an unknown one refuses it.
  const Packing usual = (known != nullptr ? known : modes)->usual;
  return {group_size.value_or(usual.group_size), bits.value_or(usual.bits), std::move(mode)};
}

QuantizedArray quantize(const Array& w, const Quantization& format,
                        const OptionalArray& global_scale, Stream s) {
  const char* op = "quantize";
  const Packing packing = checked_packing(op, format);
  require(is_floating(w.dtype()), op, "the input must be floating, got {}", w.dtype());
  require(w.ndim() >= 2 && w.shape(-1) % row_step(packing) == 0, op,
          "the input must have at least two axes, the last a multiple of {} for the group size {}, "
          "got shape {}",
          row_step(packing), packing.group_size, w.shape());
  const StreamScope scope(s);
  const bool is_affine = packing.coding == Coding::affine;
  Array values = is_affine || is_half(w.dtype()) ? w : astype(w, Dtype::float32);
  if (global_scale)
    values = values * (largest_nvfp4 / checked_global_scale(op, *global_scale, packing));
  const Spec groups{with_last(w.shape(), w.shape(-1) / packing.group_size),
                    is_affine ? w.dtype() : Dtype::uint8};
  const Spec specs[] = {
      {with_last(w.shape(), w.shape(-1) * packing.bits / 32), Dtype::uint32}, groups, groups};
  const Arrays parts =
      make_arrays({specs, packing.parts()}, primitive<Quantize>(packing), {values}, {});
  QuantizedArray result = assembled(parts.data(), packing);
  result.global_scale = global_scale;
  return result;
}

Array dequantize(const QuantizedArray& quantized, const Quantization& format,
                 std::optional<Dtype> dtype, Stream s) {
  const char* op = "dequantize";
  const Packing packing = checked_packing(op, format);
  Weights w(op, quantized, packing, s);
  const Dtype result = dtype.value_or(w.affine_dtype().value_or(Dtype::bfloat16));
  require(is_floating(result), op, "the dtype must be floating, got {}", result);
  if (const OptionalArray& scale = quantized.global_scale) {
    const StreamScope scope(s);
    const Array multiplier = checked_global_scale(op, *scale, packing) / largest_nvfp4;
    return astype(
        multiplier * dequantize({quantized.codes, quantized.scales}, format, lane_dtype(result)),
        result);
  }
  w.compute_in(lane_dtype(result), s);
  const Shape shape = with_last(quantized.codes.shape(), w.columns);
  checked_count(op, shape);
  return make_array(shape, result, primitive<Dequantize>(packing), std::move(w.parts), s);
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
