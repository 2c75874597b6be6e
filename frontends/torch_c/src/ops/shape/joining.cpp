// The ops of the shape family that take or give a list of tensors.

#include <algorithm>

#include "compute.h"
#include "families/shape.h"
#include "ops/checks.h"

namespace treadle::torch {
namespace {

void require_some(const Tensors& tensors) {
  require(!tensors.empty(), "the list of tensors must not be empty");
}

Tensors each(const Tensors& tensors, Tensor (*op)(const Tensor&)) {
  Tensors results;
  for (const Tensor& tensor : tensors) results.push_back(op(tensor));
  return results;
}

Dtype promoted_dtype(const Tensors& tensors) {
  Dtype dtype = tensors[0].dtype();
  for (const Tensor& tensor : tensors) dtype = promote_types(dtype, tensor.dtype());
  return dtype;
}

// Once the only empty tensor, it still joins tensors of any sizes.
bool is_empty_vector(const Shape& sizes) { return sizes == Shape{0}; }

}  // namespace

Tensor ops::cat(const Tensors& tensors, Index dim) {
  require_some(tensors);
  const Dtype dtype = promoted_dtype(tensors);
  const auto model = std::ranges::find_if_not(tensors, is_empty_vector, &Tensor::sizes);
  if (model == tensors.end()) return Tensor(zeros({0}, dtype));
  require(model->dim() > 0, "a 0-d tensor cannot be joined");
  const int axis = wrap_dim(dim, model->dim());
  for (const Tensor& tensor : tensors) {
    Shape sizes = tensor.sizes();
    if (tensor.dim() == model->dim()) sizes[axis] = model->size(axis);
    require(sizes == model->sizes() || is_empty_vector(tensor.sizes()),
            "the sizes {} and {} differ outside dimension {}", model->sizes(), tensor.sizes(),
            axis);
  }
  // Channels-last images stay so.
  const Axes order = model->memory_order().value_or(Geometry::contiguous(model->sizes()).order());
  const Axes inverse = inverse_permutation(order);
  return compute(tensors, [&](const Operands& in) {
    Arrays parts;
    for (const Array& part : in.all()) {
      if (!is_empty_vector(part.shape())) parts.push_back(transpose(astype(part, dtype), order));
    }
    return transpose(concatenate(parts, inverse[axis]), inverse);
  });
}

Tensor ops::stack(const Tensors& tensors, Index dim) {
  require_some(tensors);
  const int axis = wrap_dim(dim, tensors[0].dim() + 1);
  return compute(tensors, [&](const Operands& in) { return stack(in.all(), axis); });
}

Tensor ops::hstack(const Tensors& tensors) {
  require_some(tensors);
  return cat(atleast_1d(tensors), tensors[0].dim() <= 1 ? 0 : 1);
}
Tensor ops::vstack(const Tensors& tensors) { return cat(atleast_2d(tensors), 0); }
Tensor ops::dstack(const Tensors& tensors) { return cat(atleast_3d(tensors), 2); }

Tensors ops::atleast_1d(const Tensors& tensors) { return each(tensors, atleast_1d); }
Tensors ops::atleast_2d(const Tensors& tensors) { return each(tensors, atleast_2d); }
Tensors ops::atleast_3d(const Tensors& tensors) { return each(tensors, atleast_3d); }

Tensors ops::align_tensors(const Tensors& tensors) {
  Tensors aligned;
  for (const Tensor& tensor : tensors) aligned.push_back(align_as(tensor, tensors[0]));
  return aligned;
}

Tensor ops::block_diag(const Tensors& tensors) {
  if (tensors.empty()) return Tensor(zeros({1, 0}));
  const Tensors blocks = atleast_2d(tensors);
  Shape sizes{0, 0};
  for (const Tensor& block : blocks) {
    require(block.dim() == 2, "a block must have at most 2 dimensions, got sizes {}",
            block.sizes());
    sizes = {sizes[0] + block.size(0), sizes[1] + block.size(1)};
  }
  return compute(blocks, [&](const Operands& in) {
    Array result = zeros(sizes, promoted_dtype(blocks));
    Shape corner{0, 0};
    for (const Array& block : in.all()) {
      const Shape next{corner[0] + block.shape(0), corner[1] + block.shape(1)};
      result = slice_update(result, block, std::exchange(corner, next), next);
    }
    return result;
  });
}

Tensors ops::broadcast_tensors(const Tensors& tensors) {
  Shape sizes;
  for (const Tensor& tensor : tensors) sizes = broadcast_shapes(sizes, tensor.sizes());
  Tensors results;
  for (const Tensor& tensor : tensors) results.push_back(expand(tensor, sizes, false));
  return results;
}

Tensors ops::meshgrid(const Tensors& tensors) {
  require_some(tensors);
  Tensors lines;
  for (const Tensor& tensor : tensors) {
    require(tensor.dim() <= 1, "each tensor must be 0-d or 1-d, got sizes {}", tensor.sizes());
    require_same_dtype(tensors[0], tensor);
    Shape sizes(tensors.size(), 1);
    sizes[lines.size()] = tensor.numel();
    lines.push_back(view(tensor, sizes));
  }
  return broadcast_tensors(lines);
}

Tensor ops::cartesian_prod(const Tensors& tensors) {
  for (const Tensor& tensor : tensors)
    require(tensor.dim() == 1, "each tensor must be 1-d, got sizes {}", tensor.sizes());
  if (tensors.size() == 1) return tensors[0];
  return flatten(stack(meshgrid(tensors), -1), 0, -2);
}

Tensors ops::split_with_sizes(const Tensor& self, const Shape& split_sizes, Index dim) {
  Tensors parts;
  Index start = 0;
  for (const Index length : split_sizes) {
    parts.push_back(narrow(self, dim, start, length));
    start += length;
  }
  require(start == self.size(dim), "the sizes {} must add up to {}", split_sizes, self.size(dim));
  return parts;
}

Tensors ops::split(const Tensor& self, Index split_size, Index dim) {
  const Index size = self.size(dim);
  require(split_size > 0 || (split_size == 0 && size == 0),
          "the size of a part must be positive, got {}", split_size);
  Shape lengths(size == 0 ? 0 : size / split_size, split_size);
  if (size == 0 || size % split_size != 0) lengths.push_back(size == 0 ? 0 : size % split_size);
  return split_with_sizes(self, lengths, dim);
}

Tensors ops::chunk(const Tensor& self, Index chunks, Index dim) {
  require(chunks > 0, "the number of chunks must be positive, got {}", chunks);
  const Index size = self.size(dim);
  if (size > 0) return split(self, (size - 1) / chunks + 1, dim);
  require(chunks <= 1 << 24, "{} empty chunks are too many", chunks);
  return split_with_sizes(self, Shape(chunks, 0), dim);
}

Tensors ops::unbind(const Tensor& self, Index dim) {
  Tensors entries;
  for (Index i = 0; i < self.size(dim); ++i) entries.push_back(select(self, dim, i));
  return entries;
}

}  // namespace treadle::torch
