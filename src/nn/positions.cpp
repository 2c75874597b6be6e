#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <numbers>

#include "base/error.h"
#include "nn/precision.h"
#include "treadle/nn/attention.h"
#include "treadle/ops.h"

namespace treadle::nn {
namespace {

double ratio(Index a, Index b) { return static_cast<double>(a) / static_cast<double>(b); }

/// A vector of `entry(0)`, `entry(1)`, ..., each computed in double precision.
template <class Entry>
Array tabulate(Index count, Dtype dtype, const Entry& entry) {
  std::vector<double> values(count);
  for (Index i = 0; i < count; ++i) values[i] = entry(i);
  return astype(Array::from(values), dtype);
}

}  // namespace

Array sinusoidal_frequencies(Index dims, double lowest, double highest, bool full_turns) {
  constexpr const char* op = "sinusoidal_encoding";
  require(dims > 0 && dims % 2 == 0, op, "dims must be positive and even, got {}", dims);
  require(lowest > 0 && highest > 0, op, "frequencies must be positive, got {} and {}", lowest,
          highest);
  const double first = full_turns ? 2 * std::numbers::pi * highest : highest;
  const Index intervals = std::max<Index>(dims / 2 - 1, 1);
  return tabulate(dims / 2, Dtype::float32,
                  [&](Index i) { return first * std::pow(lowest / highest, ratio(i, intervals)); });
}

Array sinusoidal_encoding(const Array& positions, const Array& frequencies, double scale,
                          bool cos_first) {
  const Array angles = expand_dims(positions, -1) * frequencies;
  Arrays halves{scale * sin(angles), scale * cos(angles)};
  if (cos_first) std::swap(halves[0], halves[1]);
  return concatenate(halves, -1);
}

Array partial_rope_freqs(Index dims, double base, double share) {
  require(dims > 0, "rope", "dims must be positive, got {}", dims);
  require(0 < share && share <= 1, "rope", "partial_rotary_factor must be in (0, 1], got {}",
          share);
  const Index turning = static_cast<Index>(static_cast<double>(dims) * share) / 2;
  return tabulate(dims / 2, Dtype::float32, [&](Index i) {
    return i < turning ? std::pow(base, ratio(2 * i, dims))
                       : std::numeric_limits<double>::infinity();
  });
}

Array alibi_slopes(Index heads, Dtype dtype) {
  require(heads > 0, "alibi", "needs at least one head, got {}", heads);
  // A power of two of heads falls geometrically to 2^-8. The rest take the slopes between those.
  const auto regular = static_cast<Index>(std::bit_floor(static_cast<std::uint64_t>(heads)));
  const Array slopes = tabulate(heads, dtype, [&](Index head) {
    const Index half_steps = head < regular ? 2 * (head + 1) : 2 * (head - regular) + 1;
    return std::exp2(-4 * ratio(half_steps, regular));
  });
  return reshape(slopes, {heads, 1, 1});
}

Array alibi_bias(Index heads, Index queries, Index keys, Index offset, Dtype dtype) {
  const Array distances = abs(expand_dims(arange(offset, offset + queries), 1) - arange(keys));
  return expand_dims(astype(-distances * alibi_slopes(heads, wide(dtype)), dtype), 0);
}

Array alibi(const Array& scores, Index offset, const OptionalArray& mask) {
  require(scores.ndim() == 4, "alibi", "scores must be (batch, heads, queries, keys), got shape {}",
          scores.shape());
  const Array bias = alibi_bias(scores.shape(1), scores.shape(2), scores.shape(3), offset,
                                inexact(scores.dtype()));
  return scores + (mask ? bias + *mask : bias);
}

}  // namespace treadle::nn
