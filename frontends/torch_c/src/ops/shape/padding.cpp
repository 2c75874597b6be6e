#include <numeric>

#include "families/pad.h"
#include "ops/nn/images.h"

namespace treadle::torch {
namespace {

/// `amounts` has two numbers for each of the last dimensions, from the last on; a negative one
/// crops. The work is done with the dimensions in `order`, which the result then has in memory.
Array padded(const Array& x, const Shape& amounts, const Axes& order, std::string_view mode,
             Operand value = 0) {
  if (amounts.empty()) return x;
  const Axes places = inverse_permutation(order);
  std::vector<std::pair<Index, Index>> widths(x.ndim());
  Shape start(x.ndim(), 0);
  Shape stop = permuted(x.shape(), order);
  for (std::size_t i = 0; i < amounts.size(); i += 2) {
    const int axis = places[x.ndim() - 1 - i / 2];
    widths[axis] = {std::max<Index>(amounts[i], 0), std::max<Index>(amounts[i + 1], 0)};
    start[axis] = widths[axis].first - amounts[i];
    stop[axis] += widths[axis].first + amounts[i + 1];
  }
  return transpose(slice(pad(transpose(x, order), widths, mode, value), start, stop), places);
}

Axes order_in_memory(const Tensor& tensor) {
  Axes plain(tensor.dim(), 0);
  std::iota(plain.begin(), plain.end(), 0);
  return tensor.memory_order().value_or(plain);
}

Shape checked_amounts(std::string_view mode, int rank, const Tensor& input, const Shape& amounts) {
  require_images(input, rank);
  const Shape each = per_dimension("the padding", amounts, 2 * rank, -INT32_MAX);
  for (std::size_t i = 0; i < each.size(); i += 2) {
    const Index length = input.size(-1 - static_cast<Index>(i / 2));
    require(mode != "reflect" || std::max(each[i], each[i + 1]) < length,
            "the padding must be less than its dimension, got {} for sizes {}", each,
            input.sizes());
    require(length + each[i] + each[i + 1] > 0, "the padding {} leaves nothing of sizes {}", each,
            input.sizes());
  }
  return each;
}

}  // namespace

Tensor ops::constant_pad_nd(const Tensor& self, const Shape& pad, const Scalar& value) {
  const int count = static_cast<int>(pad.size());
  require(count % 2 == 0 && count <= 2 * self.dim(),
          "the padding must have two numbers for each of the last dimensions of sizes {}, got {}",
          self.sizes(), pad);
  const Shape amounts = per_dimension("the padding", pad, count, -INT32_MAX);
  for (int i = 0; i < count; i += 2) {
    require(self.size(-1 - i / 2) + std::min<Index>(amounts[i], 0) +
                    std::min<Index>(amounts[i + 1], 0) >=
                0,
            "the padding {} crops more than there is of sizes {}", pad, self.sizes());
  }
  const Array filler = checked_constant(value, self.dtype());
  const Axes order = order_in_memory(self);
  return compute({self},
                 [&](const Array& x) { return padded(x, amounts, order, "constant", filler); });
}

// Pads with values of the image itself, in one of the engine's modes.
Tensor ops::edge_pad(std::string_view mode, int rank, const Tensor& self, const Shape& padding) {
  const Shape each = checked_amounts(mode, rank, self, padding);
  const Axes order = order_in_memory(self);
  return compute({self}, [&](const Array& x) { return padded(x, each, order, mode); });
}

Tensor ops::edge_pad_backward(std::string_view mode, int rank, const Tensor& grad_output,
                              const Tensor& self, const Shape& padding) {
  const Shape each = checked_amounts(mode, rank, self, padding);
  const Axes order = order_in_memory(self);
  return adjoint(grad_output, self.sizes(),
                 [&](const Array& x) { return padded(x, each, order, mode); });
}

}  // namespace treadle::torch
