// The ops of the shape family that copy the elements of one tensor to new places.

#include <algorithm>
#include <cmath>

#include "compute.h"
#include "families/convert.h"
#include "families/shape.h"
#include "treadle/memory.h"

namespace treadle::torch {
namespace {

void require_rank(const Tensor& self, int least) {
  require(self.dim() >= least, "the tensor must have at least {} dimensions, got sizes {}", least,
          self.sizes());
}

// Room for `count` positions, where the count may be absurd.
std::vector<Index> reserved(double count) {
  require(count * sizeof(Index) <= static_cast<double>(system_memory()),
          "a result of {} elements does not fit in memory", count);
  std::vector<Index> positions;
  positions.reserve(static_cast<std::size_t>(count));
  return positions;
}

}  // namespace

Tensor ops::flip(const Tensor& self, const Shape& dims) {
  const Axes axes = wrap_dims(dims, self.dim());
  return compute({self}, [&](const Array& x) { return x.ndim() == 0 ? x : flip(x, axes); });
}

Tensor ops::fliplr(const Tensor& self) {
  require_rank(self, 2);
  return flip(self, {1});
}

Tensor ops::flipud(const Tensor& self) {
  require_rank(self, 1);
  return flip(self, {0});
}

Tensor ops::rot90(const Tensor& self, Index k, const Shape& dims) {
  require_rank(self, 2);
  require(wrap_dims(dims, self.dim()).size() == 2, "a rotation needs 2 dimensions, got {}", dims);
  const Index turns = (k % 4 + 4) % 4;
  if (turns % 2 == 0) return flip(self, turns == 0 ? Shape() : dims);
  return transpose(flip(self, {dims[turns == 1 ? 1 : 0]}), dims[0], dims[1]);
}

Tensor ops::roll(const Tensor& self, const Shape& shifts, const Shape& dims) {
  require(shifts.size() == std::max<std::size_t>(dims.size(), 1),
          "there must be one shift for each dimension, got shifts {} and dims {}", shifts, dims);
  return compute({self}, [&](Array x) {
    if (dims.empty()) return roll(x, shifts);
    for (std::size_t i = 0; i < dims.size(); ++i)
      x = roll(x, {shifts[i]}, wrap_dim(dims[i], x.ndim()));
    return x;
  });
}

Tensor ops::channel_shuffle(const Tensor& self, Index groups) {
  require_rank(self, 3);
  require(groups > 0 && self.size(1) % groups == 0, "{} groups do not divide {} channels", groups,
          self.size(1));
  return compute({self}, [&](const Array& x) {
    return reshape(swapaxes(unflatten(x, 1, {groups, x.shape(1) / groups}), 1, 2), x.shape());
  });
}

Tensor ops::repeat(const Tensor& self, const Shape& repeats) {
  require(std::ssize(repeats) >= self.dim(), "the repeats {} are fewer than the sizes {}", repeats,
          self.sizes());
  return compute({self}, [&](const Array& x) { return tile(x, repeats); });
}

Tensor ops::repeat_interleave(const Tensor& repeats) {
  require(repeats.dim() == 1 && repeats.dtype() == Dtype::int64,
          "the repeats must be a vector of int64, got {} with sizes {}", repeats.dtype(),
          repeats.sizes());
  const std::vector<Index> counts = repeats.array().to_vector<Index>();
  double total = 0;
  for (const Index count : counts) {
    require(count >= 0, "a repeat must not be negative, got {}", count);
    total += static_cast<double>(count);
  }
  std::vector<Index> positions = reserved(total);
  for (Index i = 0; i < std::ssize(counts); ++i) positions.insert(positions.end(), counts[i], i);
  return Tensor(Array::from(positions));
}

Tensor ops::repeat_interleave(const Tensor& self, const Tensor& repeats, std::optional<Index> dim) {
  if (!dim) return repeat_interleave(flatten(self, 0, -1), repeats, 0);
  require(repeats.dim() <= 1, "the repeats must be 0-d or 1-d, got sizes {}", repeats.sizes());
  const Array positions = repeat_interleave(expand(repeats, {self.size(*dim)}, false)).array();
  return compute({self},
                 [&](const Array& x) { return take(x, positions, wrap_dim(*dim, x.ndim())); });
}

Tensor ops::repeat_interleave(const Tensor& self, Index repeats, std::optional<Index> dim) {
  const std::optional<int> axis = dim ? std::optional(wrap_dim(*dim, self.dim())) : std::nullopt;
  return compute({self}, [&](const Array& x) { return repeat(x, repeats, axis); });
}

Tensor ops::combinations(const Tensor& self, Index r, bool with_replacement) {
  require(self.dim() == 1, "the tensor must be 1-d, got sizes {}", self.sizes());
  require(r > 0 && r <= max_rank, "r must be in [1, {}], got {}", max_rank, r);
  const Index gap = with_replacement ? 0 : 1;
  // Each row is a rising choice of offsets below `limit`, to which the gaps are added.
  const Index limit = std::max<Index>(self.numel() - gap * (r - 1), 0);
  double rows = 1;
  for (Index i = 0; i < r; ++i) rows *= static_cast<double>(limit + i) / static_cast<double>(i + 1);
  std::vector<Index> positions = reserved(std::round(rows) * static_cast<double>(r));
  for (Shape choice(r, 0); limit > 0;) {
    for (Index i = 0; i < r; ++i) positions.push_back(choice[i] + gap * i);
    Index* last = std::ranges::find(choice, limit - 1);
    if (last == choice.begin()) break;
    const Index next = last[-1] + 1;
    std::fill(last - 1, choice.end(), next);
  }
  const Array chosen = Array::from(positions, Shape{std::ssize(positions) / r, r});
  return compute({self}, [&](const Array& x) { return take(x, chosen, 0); });
}

Tensor ops::tril(const Tensor& self, Index diagonal) {
  return compute({self}, [&](const Array& x) { return tril(x, diagonal); });
}

Tensor ops::triu(const Tensor& self, Index diagonal) {
  return compute({self}, [&](const Array& x) { return triu(x, diagonal); });
}

Tensor ops::diag_embed(const Tensor& self, Index offset, Index dim1, Index dim2) {
  const Axes axes = wrap_dims({dim1, dim2}, self.dim() + 1);
  require(offset > -(Index{1} << 31) && offset < Index{1} << 31, "the offset {} is too large",
          offset);
  const Index side = self.size(-1) + std::abs(offset);
  Shape sizes = self.sizes();
  sizes.pop_back();
  sizes.insert_at(std::min(axes[0], axes[1]), side);
  sizes.insert_at(std::max(axes[0], axes[1]), side);
  return diagonal_backward(self, sizes, offset, axes[0], axes[1]);
}

Tensor ops::diag(const Tensor& self, Index diagonal) {
  require(self.dim() == 1 || self.dim() == 2, "the tensor must be 1-d or 2-d, got sizes {}",
          self.sizes());
  if (self.dim() == 1) return diag_embed(self, diagonal, 0, 1);
  return clone(ops::diagonal(self, diagonal, 0, 1));
}

Tensor ops::diagflat(const Tensor& self, Index offset) {
  return diag(flatten(self, 0, -1), offset);
}

Tensor ops::diag_backward(const Tensor& grad, const Shape& input_sizes, Index diagonal) {
  if (input_sizes.size() == 1) return diag(grad, diagonal);
  return diagonal_backward(grad, input_sizes, diagonal, 0, 1);
}

}  // namespace treadle::torch
