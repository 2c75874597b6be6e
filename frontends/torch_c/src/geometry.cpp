#include "geometry.h"

#include <algorithm>

namespace treadle::torch {
namespace {

// Far beyond any memory, and small enough that a count of bytes cannot overflow.
constexpr double most_elements = 0x1p58;

}  // namespace

Index count_of(const Shape& sizes) {
  require(sizes.size() <= max_rank, "a tensor has at most {} dimensions, got {}", max_rank,
          sizes.size());
  double bound = 1;
  for (const Index size : sizes) {
    require(size >= 0, "a size must not be negative, got {}", sizes);
    bound *= static_cast<double>(std::max<Index>(size, 1));
  }
  require(bound < most_elements, "the sizes {} are too large", sizes);
  return element_count(sizes);
}

Shape inferred(Shape sizes, Index count) {
  const Shape given = sizes;
  require(std::ranges::count(sizes, -1) <= 1, "only one size may be -1, got {}", given);
  Index* unknown = std::ranges::find(sizes, -1);
  if (unknown != sizes.end()) *unknown = 1;
  const Index known = count_of(sizes);
  require(unknown == sizes.end() ? known == count : known > 0 && count % known == 0,
          "the sizes {} do not fit {} elements", given, count);
  if (unknown != sizes.end()) *unknown = count / known;
  return sizes;
}

int wrap_dim(Index dim, int rank) {
  const int count = std::max(rank, 1);
  require(dim >= -count && dim < count, "the dimension must be in [{}, {}], got {}", -count,
          count - 1, dim);
  return static_cast<int>(dim < 0 ? dim + count : dim);
}

Axes wrap_dims(const Shape& dims, int rank) {
  Axes axes;
  for (const Index dim : dims) {
    const int axis = wrap_dim(dim, rank);
    require(std::ranges::count(axes, axis) == 0, "dimension {} is named twice in {}", axis, dims);
    axes.push_back(axis);
  }
  return axes;
}

Geometry Geometry::contiguous(const Shape& sizes, Index offset) {
  return {sizes, row_major_strides(sizes), offset};
}

Geometry Geometry::dense(const Shape& sizes, const Axes& order) {
  return contiguous(permuted(sizes, order)).permute(inverse_permutation(order));
}

Geometry Geometry::checked(const Shape& sizes, const Strides& strides, Index offset) {
  count_of(sizes);
  require(sizes.size() == strides.size(), "the strides {} do not match the sizes {}", strides,
          sizes);
  require(offset >= 0, "the offset must not be negative, got {}", offset);
  auto reach = static_cast<double>(offset);
  for (std::size_t dim = 0; dim < sizes.size(); ++dim) {
    require(strides[dim] >= 0, "a stride must not be negative, got {}", strides);
    reach +=
        static_cast<double>(strides[dim]) * static_cast<double>(std::max<Index>(sizes[dim], 1));
  }
  require(reach < most_elements, "the strides {} from offset {} reach too far", strides, offset);
  return {sizes, strides, offset};
}

Index Geometry::end() const {
  Index last = offset;
  for (int dim = 0; dim < rank(); ++dim) {
    if (sizes[dim] == 0) return 0;
    last += (sizes[dim] - 1) * strides[dim];
  }
  return last + 1;
}

bool Geometry::is_dense() const { return is_contiguous() || permute(order()).is_contiguous(); }

bool Geometry::is_expanded() const {
  for (int dim = 0; dim < rank(); ++dim) {
    if (sizes[dim] > 1 && strides[dim] == 0) return count() > 0;
  }
  return false;
}

Axes Geometry::order() const {
  Axes dims;
  for (int dim = 0; dim < rank(); ++dim) {
    dims.push_back(dim);
    if (sizes[dim] == 1) continue;
    for (int place = dim, before = dim; before-- > 0;) {
      if (sizes[dims[before]] == 1) continue;
      if (strides[dims[before]] >= strides[dim]) break;
      std::swap(dims[before], dims[place]);
      place = before;
    }
  }
  return dims;
}

Geometry Geometry::permute(const Axes& order) const {
  return {permuted(sizes, order), permuted(strides, order), offset};
}

std::optional<Geometry> Geometry::reshape(const Shape& new_sizes) const {
  Geometry result = contiguous(new_sizes, offset);
  if (is_contiguous()) return result;
  // From the inside out, each new dimension takes its elements from a run of even steps.
  int next = rank();
  Index left = 1;
  Index stride = 1;
  for (int dim = result.rank(); dim-- > 0;) {
    while (left % new_sizes[dim] != 0) {
      if (sizes[--next] == 1) continue;
      if (left == 1) stride = strides[next];
      if (strides[next] != stride * left) return std::nullopt;
      left *= sizes[next];
    }
    result.strides[dim] = stride;
    stride *= new_sizes[dim];
    left /= new_sizes[dim];
  }
  return result;
}

Geometry Geometry::of_parts() const {
  Geometry parts{sizes, strides, 2 * offset};
  for (Index& stride : parts.strides) stride *= 2;
  parts.insert(rank(), 2, 1);
  return parts;
}

void Geometry::insert(int dim, Index size, Index stride) {
  sizes.insert_at(dim, size);
  strides.insert_at(dim, stride);
}

void Geometry::erase(int dim) {
  sizes.erase_at(dim);
  strides.erase_at(dim);
}

}  // namespace treadle::torch
