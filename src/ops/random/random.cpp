#include "ops/random/random.h"

#include <unistd.h>

#include <cmath>
#include <complex>
#include <numbers>

#include "ops/linalg/linalg.h"
#include "ops/reduce/reduce.h"
#include "treadle/ops/indexing.h"
#include "treadle/ops/matmul.h"
#include "treadle/ops/sort.h"
#include "treadle/random.h"

namespace treadle::random {
namespace {

Array& thread_key() {
  thread_local Array current = [] {
    std::uint64_t entropy = 0;
    if (getentropy(&entropy, sizeof entropy) != 0) entropy = static_cast<std::uint64_t>(getpid());
    return key(entropy);
  }();
  return current;
}

void require_key(const char* op, const Array& key) {
  require(key.dtype() == Dtype::uint32 && key.shape() == Shape{2}, op,
          "a key must be uint32 with shape (2,), got {} with shape {}", key.dtype(), key.shape());
}

Array next_key() {
  const Array pair = split(thread_key());
  thread_key() = subscript(pair, {0});
  return subscript(pair, {1});
}

Array words(const char* op, const Shape& shape, const OptionalArray& key) {
  require(checked_count(op, shape) <= UINT32_MAX, op,
          "one key gives at most 2^32 numbers, got shape {}", shape);
  if (key) require_key(op, *key);
  return make_array(shape, Dtype::uint32, shared_primitive<RandomBits>(), {key ? *key : next_key()},
                    {});
}

void require_floating(const char* op, Dtype dtype) {
  require(is_floating(dtype), op, "the dtype must be floating, got {}", dtype);
}

void require_fit(const char* op, const Array& parameter, const Shape& shape) {
  require(broadcasts_to(parameter.shape(), shape), op,
          "a parameter of shape {} cannot be broadcast to shape {}", parameter.shape(), shape);
}

double below_one(Dtype dtype) { return 1 - finfo(dtype).eps / 2; }

// On [0, 1).
Array unit(const char* op, const Shape& shape, Dtype dtype, const OptionalArray& key) {
  const Array fraction = astype(words(op, shape, key), lane_dtype(dtype)) * 0x1p-32;
  return minimum(astype(fraction, dtype), below_one(dtype));
}

// On (-1, 1).
Array symmetric(const char* op, const Shape& shape, Dtype dtype, const OptionalArray& key) {
  const Array low(-below_one(dtype), dtype);
  return unit(op, shape, dtype, key) * (1 - low) + low;
}

Array shifted(const char* op, Array x, const Operand& loc, const Operand& scale) {
  for (const Operand* parameter : {&scale, &loc}) {
    const double neutral = parameter == &scale ? 1 : 0;
    if (parameter->array() == nullptr && parameter->number().real() == neutral &&
        parameter->number().imag() == 0)
      continue;
    const Array value = as_array(op, *parameter, x.dtype());
    require_fit(op, value, x.shape());
    x = parameter == &scale ? x * value : x + value;
  }
  return x;
}

// One distribution: a search in its running sum, which needs one random number for each draw.
Array draw_from_one(const Array& logits, const Shape& shape, const OptionalArray& key) {
  const Array x = astype(flatten(logits), promote_types(logits.dtype(), Dtype::float32));
  const Array top = max(x);
  const Array weights = where(isinf(top), astype(x == top, x.dtype()), exp(x - top));
  const Array running = cumsum(weights);
  const Array target = unit("categorical", shape, Dtype::float32, key) * subscript(running, {-1});
  return minimum(searchsorted(running, target, "right"), x.size() - 1);
}

// Beyond this, erf is too close to one to be inverted.
constexpr double tail_start = 3;

// The normal's density at `x` over its mass beyond, by Laplace's continued fraction.
Array hazard(const Array& x) {
  Array fraction = x;
  for (int depth = 14; depth > 0; --depth) fraction = x + depth / fraction;
  return fraction;
}

// The point with the `share` of the mass from `near` to `far` before it. Newton's method solves for
// its distance from `near`, at which the logarithm of the mass beyond has fallen by `drop`.
Array tail_quantile(const Array& near, const Array& far, const Array& share) {
  const Array slope = hazard(near);
  const auto fall = [&](const Array& distance, const Array& slope_there) {
    return distance * (near + distance / 2) + log(slope_there / slope);
  };
  const Array width = clip(far - near, 0, 16);
  const Array drop = -log1p(share * expm1(-fall(width, hazard(near + width))));
  Array distance = 2 * drop / (slope + sqrt(square(slope) + 2 * drop));
  for (int step = 0; step < 2; ++step) {
    const Array slope_there = hazard(near + distance);
    distance = distance - (fall(distance, slope_there) - drop) / slope_there;
  }
  return near + distance;
}

// Up to bounds of this size, a float32 tells the values apart evenly, and gives MLX's numbers.
constexpr Index largest_float_bound = 1 << 16;

// `count` times a fraction of 96 bits, rounded down, so that no count of 64 bits has a bias. The
// leading bits of the fraction are the words of `key`.
Array uniform_below(const char* op, const Array& count, const Shape& shape, const Array& key) {
  constexpr Index low_half = 0xffffffff;
  Array carry(0, Dtype::uint64);
  for (const std::uint32_t salt : {0x3c6ef372U, 0x9e3779b9U, 0U}) {
    const Array word = astype(words(op, shape, key ^ Array(salt, Dtype::uint32)), Dtype::uint64);
    carry = right_shift(count, 32) * word + right_shift(carry, 32) +
            right_shift((count & low_half) * word + (carry & low_half), 32);
  }
  return carry;
}

// The values from `low` up to `high` must not wrap.
void require_range(const char* op, const Operand& low, const Operand& high, Dtype dtype) {
  if (size_of(dtype) == 8) return;
  const bool is_bool = dtype == Dtype::bool_;
  const double least = is_bool ? 0 : static_cast<double>(iinfo(dtype).min);
  const double most = is_bool ? 1 : static_cast<double>(iinfo(dtype).max);
  require(low.array() != nullptr || (low.number().real() >= least && low.number().real() <= most),
          op, "the lower bound {} does not fit in {}; give a wider dtype", low.number(), dtype);
  require(high.array() != nullptr || high.number().real() <= most + 1, op,
          "the values below {} do not fit in {}; give a wider dtype", high.number(), dtype);
}

const Builder random_bits_builder("random_bits", [](const Ingredients& in) -> Arrays {
  const Array& keys = in.input(0);
  require(keys.dtype() == Dtype::uint32 && keys.ndim() > 0 && keys.shape(-1) == 2, "bits",
          "keys must be pairs of uint32, got {} with shape {}", keys.dtype(), keys.shape());
  const Shape shape = join(part(keys.shape(), 0, -1), in.shape(0));
  checked_count("bits", shape);
  return {make_array(shape, Dtype::uint32, shared_primitive<RandomBits>(), {keys}, {})};
});

}  // namespace

Array key(std::uint64_t seed) {
  return Array::from<std::uint32_t>(
      {static_cast<std::uint32_t>(seed >> 32), static_cast<std::uint32_t>(seed)});
}

void seed(std::uint64_t seed) { thread_key() = key(seed); }
Array state() { return thread_key(); }

void set_state(const Array& key) {
  require_key("set_state", key);
  thread_key() = key;
}

Array split(const Array& key, Index num, Stream s) {
  const StreamScope scope(s);
  return words("split", {num, 2}, key);
}

Array bits(const Shape& shape, const OptionalArray& key, Stream s) {
  const StreamScope scope(s);
  return words("bits", shape, key);
}

Array bits_as(const Shape& shape, Dtype dtype, const OptionalArray& key, Stream s) {
  require(is_unsigned(dtype) && size_of(dtype) <= 4, "bits",
          "the dtype must be uint8, uint16 or uint32, got {}", dtype);
  const StreamScope scope(s);
  const Index count = checked_count("bits", shape);
  const Array drawn = bits({ceil_div(count, 4 / static_cast<Index>(size_of(dtype)))}, key);
  return reshape(slice(view(drawn, dtype), {0}, {count}), shape);
}

Array uniform(Operand low, Operand high, const Shape& shape, Dtype dtype, const OptionalArray& key,
              Stream s) {
  const char* op = "uniform";
  const StreamScope scope(s);
  require_floating(op, dtype);
  const Array from = as_array(op, low, dtype);
  const Array range = as_array(op, high, dtype) - from;
  require_fit(op, range, shape);
  return range * unit(op, shape, dtype, key) + from;
}

Array normal(const Shape& shape, Dtype dtype, Operand loc, Operand scale, const OptionalArray& key,
             Stream s) {
  const char* op = "normal";
  const StreamScope scope(s);
  if (is_complex(dtype)) {
    const Array parts = erfinv(symmetric(op, join(shape, {2}), Dtype::float32, key));
    return shifted(op, squeeze(view(parts, dtype), -1), loc, scale);
  }
  require_floating(op, dtype);
  const Array standard =
      astype(erfinv(symmetric(op, shape, lane_dtype(dtype), key)), dtype) * std::numbers::sqrt2;
  return shifted(op, standard, loc, scale);
}

Array multivariate_normal(const Array& mean, const Array& cov, const Shape& shape, Dtype dtype,
                          const OptionalArray& key, Stream s) {
  const char* op = "multivariate_normal";
  const StreamScope scope(s);
  require(dtype == Dtype::float32 || dtype == Dtype::float64, op,
          "the dtype must be float32 or float64, got {}", dtype);
  require(!is_complex(mean.dtype()) && !is_complex(cov.dtype()), op,
          "the mean and the covariance must be real, got {} and {}", mean.dtype(), cov.dtype());
  require(mean.ndim() >= 1 && cov.ndim() >= 2 && mean.shape(-1) == cov.shape(-1), op,
          "the covariance must have a row and a column for each element of the mean, got mean {} "
          "and covariance {}",
          mean.shape(), cov.shape());
  checked_count(op, shape);
  const Array root =
      linalg::matrix_function(op, linalg::MatrixFn::hermitian_root, astype(cov, dtype))[0];
  const Shape batch = broadcast_shapes(
      op, shape, broadcast_shapes(op, part(mean.shape(), 0, -1), part(cov.shape(), 0, -2)));
  const Array standard = normal(join(batch, {mean.shape(-1)}), dtype, 0, 1, key);
  return astype(mean, dtype) + (cov.ndim() == 2
                                    ? matmul(standard, root)
                                    : squeeze(matmul(linalg::as_row(standard), root), -2));
}

Array truncated_normal(Operand lower, Operand upper, const std::optional<Shape>& shape, Dtype dtype,
                       const OptionalArray& key, Stream s) {
  const char* op = "truncated_normal";
  const StreamScope scope(s);
  require_floating(op, dtype);
  const Array low = as_array(op, lower, lane_dtype(dtype));
  const Array high = as_array(op, upper, lane_dtype(dtype));
  const Shape result = shape.value_or(broadcast_shapes(op, low.shape(), high.shape()));
  require_fit(op, low, result);
  require_fit(op, high, result);
  const Array u = unit(op, result, low.dtype(), key);
  const double almost_one = below_one(u.dtype());
  const Array start = erf(low / std::numbers::sqrt2);
  const Array level = (erf(high / std::numbers::sqrt2) - start) * u + start;
  Array x = std::numbers::sqrt2 * erfinv(clip(level, -almost_one, almost_one));
  const bool is_central = lower.array() == nullptr && lower.number().real() < tail_start &&
                          upper.array() == nullptr && upper.number().real() > -tail_start;
  if (!is_central) {
    const Array is_below = high <= -tail_start;
    const Array is_tail = is_below | (low >= tail_start);
    const Array near = where(is_tail, where(is_below, -high, low), tail_start);
    const Array far = where(is_below, -low, high);
    const Array drawn = tail_quantile(near, far, where(is_below, minimum(1 - u, almost_one), u));
    x = where(is_tail, where(is_below, -drawn, drawn), x);
  }
  return astype(maximum(minimum(x, high), low), dtype);
}

Array gumbel(const Shape& shape, Dtype dtype, const OptionalArray& key, Stream s) {
  const StreamScope scope(s);
  require_floating("gumbel", dtype);
  return astype(-log(-log(unit("gumbel", shape, lane_dtype(dtype), key))), dtype);
}

Array laplace(const Shape& shape, Dtype dtype, double loc, double scale, const OptionalArray& key,
              Stream s) {
  const StreamScope scope(s);
  require_floating("laplace", dtype);
  const Array u = symmetric("laplace", shape, lane_dtype(dtype), key);
  return shifted("laplace", astype(sign(u) * log1p(-abs(u)), dtype), loc, scale);
}

Array randint(Operand low, Operand high, const Shape& shape, Dtype dtype, const OptionalArray& key,
              Stream s) {
  const char* op = "randint";
  const StreamScope scope(s);
  require(!is_inexact(dtype), op, "the dtype must be an integer or bool, got {}", dtype);
  const Dtype whole = dtype == Dtype::uint64 ? dtype : Dtype::int64;
  const Array from = as_array(op, low, whole);
  const Array to = as_array(op, high, whole);
  require_fit(op, from, shape);
  require_fit(op, to, shape);
  require_range(op, low, high, dtype);
  if (key) require_key(op, *key);
  const Array own_key = key ? *key : next_key();
  Array x = astype(floor(unit(op, shape, Dtype::float32, own_key) * (to - from) + from), whole);
  const auto is_small = [](const Operand& bound) {
    return bound.array() == nullptr && std::abs(bound.number().real()) <= largest_float_bound;
  };
  if (!is_small(low) || !is_small(high)) {
    const Array offset = uniform_below(op, astype(to - from, Dtype::uint64), shape, own_key);
    const Array reach = maximum(abs(astype(from, Dtype::float32)), abs(astype(to, Dtype::float32)));
    x = where(reach <= largest_float_bound, x, from + astype(offset, whole));
  }
  return astype(where(to > from, clip(x, from, to - 1), from), dtype);
}

Array bernoulli(Operand p, const std::optional<Shape>& shape, const OptionalArray& key, Stream s) {
  const char* op = "bernoulli";
  const StreamScope scope(s);
  const Array chance = p.to_array();
  require(is_floating(chance.dtype()), op, "the probability must be floating, got {}",
          chance.dtype());
  const Shape result = shape.value_or(chance.shape());
  require_fit(op, chance, result);
  return unit(op, result, Dtype::float32, key) < chance;
}

Array categorical(const Array& logits, int axis, const std::optional<Shape>& shape,
                  const OptionalArray& key, Stream s) {
  const char* op = "categorical";
  const StreamScope scope(s);
  axis = normalize_axis(op, axis, logits.ndim());
  require(logits.shape(axis) > 0, op, "axis {} of shape {} has nothing to draw", axis,
          logits.shape());
  const Shape others = reduced_shape(logits.shape(), {axis}, false);
  Shape result = shape.value_or(others);
  require(broadcasts_to(others, result), op,
          "logits of shape {} without axis {} cannot be broadcast to shape {}", logits.shape(),
          axis, result);
  if (element_count(others) == 1 && !result.empty()) return draw_from_one(logits, result, key);
  const int along = axis + static_cast<int>(result.size() - others.size());
  result.insert_at(along, logits.shape(axis));
  return argmax(gumbel(result, Dtype::float32, key) + logits, along);
}

Array categorical_samples(const Array& logits, int axis, Index num_samples,
                          const OptionalArray& key, Stream s) {
  axis = normalize_axis("categorical", axis, logits.ndim());
  const Shape shape = join(reduced_shape(logits.shape(), {axis}, false), {num_samples});
  return categorical(expand_dims(logits, -1, s), axis, shape, key, s);
}

Array permutation(Index count, const OptionalArray& key, Stream s) {
  const StreamScope scope(s);
  return argsort(words("permutation", {count}, key));
}

Array permutation(const Array& x, int axis, const OptionalArray& key, Stream s) {
  return take(x, permutation(x.shape(normalize_axis("permutation", axis, x.ndim())), key, s), axis,
              s);
}

}  // namespace treadle::random
