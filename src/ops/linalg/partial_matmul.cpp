#include "ops/linalg/partial_matmul.h"

#include "treadle/ops/matmul.h"
#include "treadle/ops/reduce.h"

namespace treadle {
namespace {

Array transposed(const Array& x) { return swapaxes(x, -1, -2); }

// Checks that matrices `a` and `b` can be multiplied, and gives the dtype of the result.
Dtype product_dtype(const char* op, const Array& a, const Array& b) {
  const Dtype dtype = promote_types(a.dtype(), b.dtype());
  require(is_floating(dtype), op, "the inputs must be real and floating, got {} and {}", a.dtype(),
          b.dtype());
  require(a.shape(-1) == b.shape(-2), op,
          "the last axis of the first input must match the second-to-last of the second, got "
          "shapes {} and {}",
          a.shape(), b.shape());
  return dtype;
}

// An entry for each block of a matrix of `rows` by `columns`.
Array whole_mask(const char* name, const OptionalArray& given, Index rows, Index columns,
                 Index block_size, Dtype dtype) {
  const char* op = "block_masked_mm";
  const Array mask = given.value_or(Array(true));
  require(!is_complex(mask.dtype()), op, "{} must be real, got {}", name, mask.dtype());
  const Shape batch = mask.ndim() > 2 ? part(mask.shape(), 0, -2) : Shape{};
  const Shape shape = join(batch, {ceil_div(rows, block_size), ceil_div(columns, block_size)});
  require(broadcasts_to(mask.shape(), shape), op,
          "{} must have an entry for each block of {} in a matrix of shape {}, got shape {}", name,
          block_size, Shape{rows, columns}, mask.shape());
  return broadcast_to(astype(mask, lane_dtype(dtype)), shape);
}

Array block_sums(const Array& x, Index block_size) {
  Array sums = x;
  for (const int axis : {x.ndim() - 1, x.ndim() - 2}) {
    const Index blocks = ceil_div(x.shape(axis), block_size);
    std::vector<std::pair<Index, Index>> widths(x.ndim());
    widths[axis].second = blocks * block_size - x.shape(axis);
    sums = sum(unflatten(pad(sums, widths), axis, {blocks, block_size}), axis + 1);
  }
  return sums;
}

void require_segments(const char* op, const Array& segments) {
  require(is_integer(segments.dtype()), op, "the segments must be integers, got {}",
          segments.dtype());
  require(segments.ndim() > 0 && segments.shape(-1) == 2, op,
          "the last axis of the segments must hold a start and a stop, got shape {}",
          segments.shape());
}

Array segmented_mm_gradient(const Array& a, const Array& b, const Array& segments) {
  const char* op = "segmented_mm";
  require_segments(op, segments);
  require(a.ndim() >= 2 && b.ndim() == 2 && part(a.shape(), 0, -2) == part(segments.shape(), 0, -1),
          op, "the gradient takes a matrix for each segment and one more, got shapes {}, {} and {}",
          a.shape(), b.shape(), segments.shape());
  const Dtype dtype = product_dtype(op, a, b);
  const Shape shape{a.shape(-2), b.shape(1)};
  checked_count(op, shape);
  return make_array(shape, dtype, shared_primitive<SegmentedMatmulGradient>(),
                    {astype(a, dtype), astype(b, dtype), segments}, {});
}

const Builder block_masked_builder("block_masked_mm", [](const Ingredients& in) -> Arrays {
  return {block_masked_mm(in.input(0), in.input(1), in.index(0), in.input(2), in.input(3),
                          in.input(4))};
});
const Builder segmented_builder("segmented_mm", [](const Ingredients& in) -> Arrays {
  return {segmented_mm(in.input(0), in.input(1), in.input(2))};
});
const Builder gradient_builder("segmented_mm_gradient", [](const Ingredients& in) -> Arrays {
  return {segmented_mm_gradient(in.input(0), in.input(1), in.input(2))};
});

}  // namespace

// A mask's gradient comes from that of its matrix, taken as if the mask were all ones.
OptionalArray BlockMaskedMatmul::pull_back(const Site& site, const Array& cotangent,
                                           std::size_t input) const {
  const Array& a = site.inputs[0];
  const Array& b = site.inputs[1];
  const Array& out = site.inputs[2];
  const Array& lhs = site.inputs[3];
  const Array& rhs = site.inputs[4];
  const Array g = input < 2 ? cotangent : widened(cotangent);
  const auto for_a = [&](const OptionalArray& mask) {
    return block_masked_mm(g, transposed(b), block_size, mask, out, transposed(rhs));
  };
  const auto for_b = [&](const OptionalArray& mask) {
    return block_masked_mm(transposed(a), g, block_size, mask, transposed(lhs), out);
  };
  switch (input) {
    case 0: return for_a(lhs);
    case 1: return for_b(rhs);
    case 2:
      return block_sums(g * block_masked_mm(widened(a), b, block_size, {}, lhs, rhs), block_size);
    case 3: return block_sums(a * for_a({}), block_size);
    default: return block_sums(b * for_b({}), block_size);
  }
}

std::optional<Arrays> BlockMaskedMatmul::vmap(const Site& site, const Inputs& inputs,
                                              const Flags& batched) const {
  Inputs aligned;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    aligned.push_back(align_batch(inputs[i], batched[i], site.output.ndim()));
  }
  return reapply_batched(site, std::move(aligned), batch_size(inputs, batched));
}

OptionalArray SegmentedMatmul::pull_back(const Site& site, const Array& cotangent,
                                         std::size_t input) const {
  const Inputs& in = site.inputs;
  if (input == 2) return std::nullopt;
  return input == 0 ? segmented_mm_gradient(cotangent, transposed(in[1]), in[2])
                    : transposed(segmented_mm_gradient(transposed(cotangent), in[0], in[2]));
}

OptionalArray SegmentedMatmulGradient::pull_back(const Site& site, const Array& cotangent,
                                                 std::size_t input) const {
  const Inputs& in = site.inputs;
  if (input == 2) return std::nullopt;
  return input == 0 ? segmented_mm(cotangent, transposed(in[1]), in[2])
                    : segmented_mm_gradient(transposed(in[0]), cotangent, in[2]);
}

Array block_masked_mm(const Array& a, const Array& b, Index block_size,
                      const OptionalArray& mask_out, const OptionalArray& mask_lhs,
                      const OptionalArray& mask_rhs, Stream s) {
  const char* op = "block_masked_mm";
  require(a.ndim() > 0 && b.ndim() > 0, op,
          "the inputs must have at least one axis, got shapes {} and {}", a.shape(), b.shape());
  const StreamScope scope(s);
  if (!mask_out && !mask_lhs && !mask_rhs) return matmul(a, b);
  if (b.ndim() == 1) {
    return squeeze(block_masked_mm(a, expand_dims(b, 1), block_size, mask_out, mask_lhs, mask_rhs),
                   -1);
  }
  if (a.ndim() == 1) {
    return squeeze(block_masked_mm(expand_dims(a, 0), b, block_size, mask_out, mask_lhs, mask_rhs),
                   -2);
  }
  require(block_size == 32 || block_size == 64, op, "the block size must be 32 or 64, got {}",
          block_size);
  const Dtype dtype = product_dtype(op, a, b);
  const Index rows = a.shape(-2);
  const Index depth = a.shape(-1);
  const Index columns = b.shape(-1);
  Inputs inputs{astype(a, dtype), astype(b, dtype),
                whole_mask("mask_out", mask_out, rows, columns, block_size, dtype),
                whole_mask("mask_lhs", mask_lhs, rows, depth, block_size, dtype),
                whole_mask("mask_rhs", mask_rhs, depth, columns, block_size, dtype)};
  Shape batch;
  for (const Array& input : inputs) batch = broadcast_shapes(op, batch, part(input.shape(), 0, -2));
  const Shape shape = join(batch, {rows, columns});
  checked_count(op, shape);
  return make_array(shape, dtype, primitive<BlockMaskedMatmul>(block_size), std::move(inputs), {});
}

Array segmented_mm(const Array& a, const Array& b, const Array& segments, Stream s) {
  const char* op = "segmented_mm";
  require(a.ndim() == 2 && b.ndim() == 2, op, "the inputs must be matrices, got shapes {} and {}",
          a.shape(), b.shape());
  require_segments(op, segments);
  const Dtype dtype = product_dtype(op, a, b);
  const Shape shape = join(part(segments.shape(), 0, -1), {a.shape(0), b.shape(1)});
  checked_count(op, shape);
  return make_array(shape, dtype, shared_primitive<SegmentedMatmul>(),
                    {astype(a, dtype, s), astype(b, dtype, s), segments}, s);
}

}  // namespace treadle
