#include "families/random.h"

#include <cmath>
#include <numeric>

#include "compute.h"
#include "random_stream.h"
#include "treadle/memory.h"

namespace treadle::torch {
namespace {

// PyTorch fills a tensor in the order of its memory.
Tensor drawn_for(const Tensor& self, FunctionRef<Array(const Shape& sizes)> draw) {
  const Axes order = self.geometry().order();
  return Tensor(transpose(draw(permuted(self.sizes(), order)), inverse_of(order)));
}

}  // namespace

Tensor ops::rand(const Shape& size, const Options& options) {
  return Tensor(RandomStream().uniform(size, options.dtype_or(), 0, 1));
}

Tensor ops::randn(const Shape& size, const Options& options) {
  return Tensor(RandomStream().normal(size, options.dtype_or(), 0, 1));
}

Tensor ops::rand_like(const Tensor& self, const Options& options) {
  const Dtype dtype = options.dtype_or(self.dtype());
  const auto draw = [&](const Shape& sizes) { return RandomStream().uniform(sizes, dtype, 0, 1); };
  return with_strides_like(drawn_for(self, draw), self);
}

Tensor ops::randn_like(const Tensor& self, const Options& options) {
  const Dtype dtype = options.dtype_or(self.dtype());
  const auto draw = [&](const Shape& sizes) { return RandomStream().normal(sizes, dtype, 0, 1); };
  return with_strides_like(drawn_for(self, draw), self);
}

Tensor ops::uniform(const Tensor& self, double from, double to) {
  require(from <= to && std::isfinite(to - from), "[{}, {}) is not a finite range", from, to);
  return drawn_for(self, [&](const Shape& sizes) {
    return RandomStream().uniform(sizes, self.dtype(), from, to);
  });
}

Tensor ops::normal(const Tensor& self, double mean, double std) {
  require(std > 0, "std must be positive, got {}", std);
  return drawn_for(self, [&](const Shape& sizes) {
    return RandomStream().normal(sizes, self.dtype(), mean, std);
  });
}

Tensor ops::randperm(Index n, const Options& options) {
  const Dtype dtype = options.dtype_or(Dtype::int64);
  require(count_of({n}) * sizeof(Index) <= system_memory(), "{} elements do not fit in memory", n);
  const Index last = std::max<Index>(n - 1, 0);
  require(checked_constant(last, dtype).item<Index>() == last, "{} cannot count to {}", dtype, n);
  std::vector<Index> order(n);
  std::iota(order.begin(), order.end(), 0);
  RandomStream stream;
  for (Index i = 0; i < last; ++i) std::swap(order[i], order[i + stream.bits32() % (n - i)]);
  return Tensor(astype(Array::from(order), dtype));
}

}  // namespace treadle::torch
