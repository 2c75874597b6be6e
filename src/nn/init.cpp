#include "treadle/nn/init.h"

#include <cmath>

#include "base/error.h"
#include "treadle/linalg.h"
#include "treadle/ops.h"
#include "treadle/random.h"

namespace treadle::nn::init {
namespace {

double fan_of(const char* op, const Shape& shape, Fan fan) {
  require(shape.size() >= 2, op, "needs a weight with at least two axes, got shape {}", shape);
  auto count = static_cast<double>(fan == Fan::in ? shape.back() : shape.front());
  for (std::size_t i = 1; i + 1 < shape.size(); ++i) count *= static_cast<double>(shape[i]);
  return count;
}

double mean_fan(const char* op, const Shape& shape) {
  return (fan_of(op, shape, Fan::in) + fan_of(op, shape, Fan::out)) / 2;
}

/// Variance `gain^2 / fan`.
Array normal_for(const Shape& shape, double fan, double gain, Dtype dtype) {
  return random::normal(shape, dtype, 0, gain / std::sqrt(fan));
}

/// Variance `gain^2 / fan`.
Array uniform_for(const Shape& shape, double fan, double gain, Dtype dtype) {
  const double limit = gain * std::sqrt(3 / fan);
  return random::uniform(-limit, limit, shape, dtype);
}

}  // namespace

Fan fan_named(std::string_view name) {
  if (name == "fan_in") return Fan::in;
  if (name == "fan_out") return Fan::out;
  fail("init", "mode must be 'fan_in' or 'fan_out', got '{}'", name);
}

Array scaled_uniform(const Shape& shape, Index fan, Dtype dtype) {
  require(fan > 0, "init", "a layer needs at least one feature, got {} for shape {}", fan, shape);
  const double limit = 1 / std::sqrt(static_cast<double>(fan));
  return random::uniform(-limit, limit, shape, dtype);
}

Array scaled_normal(const Shape& shape, Index fan, Dtype dtype) {
  require(fan > 0, "init", "a layer needs at least one feature, got {} for shape {}", fan, shape);
  return normal_for(shape, static_cast<double>(fan), 1, dtype);
}

Array glorot_normal(const Shape& shape, double gain, Dtype dtype) {
  return normal_for(shape, mean_fan("glorot_normal", shape), gain, dtype);
}

Array glorot_uniform(const Shape& shape, double gain, Dtype dtype) {
  return uniform_for(shape, mean_fan("glorot_uniform", shape), gain, dtype);
}

Array he_normal(const Shape& shape, Fan fan, double gain, Dtype dtype) {
  return normal_for(shape, fan_of("he_normal", shape, fan), gain, dtype);
}

Array he_uniform(const Shape& shape, Fan fan, double gain, Dtype dtype) {
  return uniform_for(shape, fan_of("he_uniform", shape, fan), gain, dtype);
}

Array identity(const Shape& shape, Dtype dtype) {
  require(shape.size() == 2 && shape[0] == shape[1], "identity",
          "needs a square matrix, got shape {}", shape);
  return treadle::identity(shape[0], dtype);
}

Array orthogonal(const Shape& shape, double gain, Dtype dtype) {
  const char* op = "orthogonal";
  require(shape.size() == 2, op, "needs a matrix, got a {}D array of shape {}", shape.size(),
          shape);
  require(is_floating(dtype), op, "the dtype must be floating, got {}", dtype);
  // A corner of a square matrix has MLX's numbers, but beyond this side that wastes too much.
  constexpr Index longest_square = 4096;
  const Index longer = std::max(shape[0], shape[1]);
  const Index shorter = std::min(shape[0], shape[1]);
  const bool is_square = longer <= longest_square;
  const bool is_wide = shape[0] < shape[1];
  require(shorter >= 0, op, "lengths must not be negative, got shape {}", shape);
  const Array drawn =
      random::normal({longer, is_square ? longer : shorter}, promote_types(dtype, Dtype::float32));
  const auto [q, r] = linalg::qr(is_wide ? drawn : slice(drawn, {0, 0}, shape));
  const Array columns = q * where(diagonal(r) < 0, -1, 1) * gain;
  return astype(slice(is_wide && !is_square ? transpose(columns) : columns, {0, 0}, shape), dtype);
}

Array sparse(const Shape& shape, double sparsity, double mean, double deviation, Dtype dtype) {
  require(shape.size() == 2, "sparse", "needs a matrix, got shape {}", shape);
  require(0 <= sparsity && sparsity <= 1, "sparse", "sparsity must be in [0, 1], got {}", sparsity);
  const auto per_row = static_cast<Index>(std::ceil(sparsity * static_cast<double>(shape[1])));
  const Array shuffled_columns = argsort(random::uniform(0, 1, shape), 1);
  const Array dropped = slice(shuffled_columns, {0, 0}, {shape[0], per_row});
  const Array dense = random::normal(shape, dtype, mean, deviation);
  return put_along_axis(dense, dropped, zeros(dropped.shape(), dtype), 1);
}

}  // namespace treadle::nn::init
