#include "families/random.h"

#include <cmath>
#include <numeric>

#include "ops/math/elements.h"
#include "ops/random/draws.h"
#include "random_stream.h"
#include "treadle/memory.h"

namespace treadle::torch {
namespace {

// PyTorch fills a tensor in the order of its memory.
Tensor drawn_for(const Tensor& self, FunctionRef<Array(const Shape& sizes)> draw) {
  const Axes order = self.geometry().order();
  return Tensor(transpose(draw(permuted(self.sizes(), order)), inverse_permutation(order)));
}

template <class T>
Array each_of(const Shape& sizes, Dtype dtype, FunctionRef<T(RandomStream&)> draw) {
  const auto count = static_cast<std::size_t>(count_of(sizes));
  require(count <= system_memory() / sizeof(T), "sizes {} do not fit in memory", sizes);
  std::vector<T> values(count);
  RandomStream stream;
  for (T& value : values) value = draw(stream);
  return astype(Array::from(values, sizes), dtype);
}

Tensor each_drawn(const Tensor& self, FunctionRef<double(RandomStream&)> draw) {
  return drawn_for(self, [&](const Shape& sizes) { return each_of(sizes, self.dtype(), draw); });
}

void require_deviation(double std) { require(std > 0, "std must be positive, got {}", std); }

Array probabilities(const Tensor& p) {
  require_floating(p.dtype());
  Array values = p.array();
  require(all((values >= 0) & (values <= 1)).item<bool>(),
          "every probability must be between 0 and 1");
  return values;
}

// Numbers in [0, 1) to compare with the probabilities `p`.
Array unit_for(const Tensor& p, const Shape& sizes) {
  return RandomStream().uniform(sizes, is_half(p.dtype()) ? Dtype::float32 : p.dtype(), 0, 1);
}

Index last_before(Index from, Index to) {
  require(from < to, "the range [{}, {}) is empty", from, to);
  return to - 1;
}

// Up to here, `dtype` holds every integer.
Index last_counted(Dtype dtype) {
  if (is_inexact(dtype)) return static_cast<Index>(2 / finfo(dtype).eps);
  return dtype == Dtype::bool_ ? 1 : static_cast<Index>(iinfo(dtype).max);
}

// The distance between the floating numbers around an integer, or one if that is less.
Index spacing_at(Index value, Dtype dtype) {
  const double magnitude = std::max(std::abs(static_cast<double>(value)), 1.0);
  return static_cast<Index>(std::max(std::ldexp(finfo(dtype).eps, std::ilogb(magnitude)), 1.0));
}

// Uniform in [first, last].
Array integers_between(Index first, Index last, const Shape& sizes, Dtype dtype) {
  require(!is_complex(dtype), "random integers must have a real dtype, got {}", dtype);
  const bool fits =
      is_signed(dtype) || is_floating(dtype) || (first >= 0 && last <= last_counted(dtype));
  require(fits, "the range from {} to {} does not fit in {}", first, last, dtype);
  const double low = checked_constant(first, dtype).item<double>();
  const double high = checked_constant(last, dtype).item<double>();
  if (is_floating(dtype)) {  // Rounding must not take a draw outside the range.
    if (low < static_cast<long double>(first)) first = (first | (spacing_at(first, dtype) - 1)) + 1;
    if (high > static_cast<long double>(last)) last = (last & -spacing_at(last, dtype)) - 1;
  }
  require(first <= last, "{} has no number in the range from {} to {}", dtype, first, last);
  const auto start = static_cast<std::uint64_t>(first);
  const std::uint64_t count = static_cast<std::uint64_t>(last) - start + 1;  // Zero for all 2^64.
  const bool is_wide = (count == 0 || count >> 32 != 0) && dtype != Dtype::int32;
  return each_of<Index>(sizes, dtype, [&](RandomStream& stream) {
    const std::uint64_t bits = is_wide ? stream.bits64() : stream.bits32();
    return static_cast<Index>(start + (count == 0 ? bits : bits % count));
  });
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
  require_deviation(std);
  return drawn_for(self, [&](const Shape& sizes) {
    return RandomStream().normal(sizes, self.dtype(), mean, std);
  });
}

Tensor ops::normal(double mean, double std, const Shape& size, const Options& options) {
  require_deviation(std);
  return Tensor(RandomStream().normal(size, options.dtype_or(), mean, std));
}

Tensor ops::normal(const Tensor& mean, double std) {
  require_deviation(std);
  return Tensor(RandomStream().normal(mean.sizes(), mean.dtype(), 0, std) + mean.array());
}

Tensor ops::normal(const Tensor& mean, const Tensor& std) {
  require_floating(std.dtype());
  const Dtype dtype = result_type({mean, std});
  const Shape sizes = broadcast_shapes(mean.sizes(), std.sizes());
  const Array unit = RandomStream().normal(sizes, dtype, 0, 1);
  return Tensor(unit * astype(std.array(), dtype) + astype(mean.array(), dtype));
}

Tensor ops::log_normal(const Tensor& self, double mean, double std) {
  require_floating(self.dtype());
  require_deviation(std);
  return each_drawn(self, [&](RandomStream& s) { return std::exp(s.normal() * std + mean); });
}

Tensor ops::cauchy(const Tensor& self, double median, double sigma) {
  require_floating(self.dtype());
  return each_drawn(self, [&](RandomStream& s) { return median + sigma * random::draw_cauchy(s); });
}

Tensor ops::exponential(const Tensor& self, double lambd) {
  require_floating(self.dtype());
  require(lambd >= 0, "lambda must not be negative, got {}", lambd);
  return each_drawn(self, [&](RandomStream& s) { return random::draw_exponential(s) / lambd; });
}

Tensor ops::geometric(const Tensor& self, double p) {
  require_real({self});
  require_not_bool(self.dtype());
  require(p > 0 && p < 1, "the probability must be strictly between 0 and 1, got {}", p);
  return each_drawn(self, [&](RandomStream& s) { return random::draw_geometric(s, p); });
}

Tensor ops::bernoulli(const Tensor& self, double p) {
  require_real({self});
  require(p >= 0 && p <= 1, "the probability must be between 0 and 1, got {}", p);
  const auto draw = [&](const Shape& sizes) { return RandomStream().bernoulli(sizes, p); };
  return without_slope({self}, astype(drawn_for(self, draw).array(), self.dtype()));
}

Tensor ops::bernoulli(const Tensor& self, const Tensor& p) {
  require_real({self});
  const Array chances = broadcast_to(probabilities(p), self.sizes());
  const Tensor draws = drawn_for(self, [&](const Shape& sizes) { return unit_for(p, sizes); });
  return without_slope({self, p}, astype(draws.array() < chances, self.dtype()));
}

Tensor ops::bernoulli(const Tensor& self) {
  const Array chances = probabilities(self);
  return without_slope({self}, astype(unit_for(self, self.sizes()) < chances, self.dtype()));
}

Tensor ops::randint(Index low, Index high, const Shape& size, const Options& options) {
  const Dtype dtype = options.dtype_or(Dtype::int64);
  return Tensor(integers_between(low, last_before(low, high), size, dtype));
}

Tensor ops::randint_like(const Tensor& self, Index low, Index high, const Options& options) {
  const auto draw = [&](const Shape& sizes) {
    return integers_between(low, last_before(low, high), sizes, options.dtype_or(self.dtype()));
  };
  return with_strides_like(drawn_for(self, draw), self);
}

Tensor ops::random(const Tensor& self, Index from, std::optional<Index> to) {
  const Index last = to ? last_before(from, *to) : last_counted(self.dtype());
  return drawn_for(
      self, [&](const Shape& sizes) { return integers_between(from, last, sizes, self.dtype()); });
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
