#include "ops/random.h"

#include <unistd.h>

#include <cmath>
#include <complex>
#include <numbers>

#include "ops/linalg.h"
#include "ops/reduce.h"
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
  const double root = std::numbers::sqrt2;
  const Array x =
      root * erfinv(uniform(erf(low / root), erf(high / root), result, low.dtype(), key));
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
  // While float32 holds the bounds exactly, it gives MLX's numbers; beyond that, float64 keeps
  // every value within reach.
  const Array u = astype(words(op, shape, key), Dtype::float64) * 0x1p-32;
  const Array narrow =
      minimum(astype(u, Dtype::float32), below_one(Dtype::float32)) * (to - from) + from;
  const Array wide = from + astype(u * (astype(to, Dtype::float64) - from), whole);
  const Array is_small = maximum(abs(from), abs(to)) <= (1 << 24);
  const Array x = where(is_small, astype(floor(narrow), whole), wide);
  return astype(maximum(minimum(x, to - 1), from), dtype);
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
