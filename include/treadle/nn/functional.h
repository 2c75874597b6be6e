#pragma once

#include <cstdint>
#include <functional>
#include <string_view>

#include "treadle/array.h"
#include "treadle/fast.h"
#include "treadle/ops/quantized.h"

TREADLE_PUBLIC_BEGIN
namespace treadle::nn {

// What the layers compute. Features, or channels, lie along the last axis. Layer norm, RMS norm
// and the rotary encoding are in treadle/fast.h.

// Linear maps.

/// `x @ weight.T + bias`, for a weight of (outputs, inputs).
Array linear(const Array& x, const Array& weight, const OptionalArray& bias = {});
Array quantized_linear(const Array& x, const QuantizedArray& weight, const OptionalArray& bias = {},
                       const Quantization& format = {});
/// Output `i` is `x2 @ weight[i] @ x1 + bias[i]`, for a weight of (outputs, inputs2, inputs1).
Array bilinear(const Array& x1, const Array& x2, const Array& weight,
               const OptionalArray& bias = {});
/// The rows of `table` at `indices`. Only those rows are dequantized.
Array quantized_embedding(const Array& indices, const QuantizedArray& table,
                          const Quantization& format = {});

// Dropout.

/// Zeroes each element with probability `p`, and divides the others by `1 - p`.
Array dropout(const Array& x, double p);
/// `dropout` of whole channels, for `x` of (batch, positions..., channels) with `spatial_axes` axes
/// of positions. The batch axis may be absent.
Array channel_dropout(const Array& x, double p, int spatial_axes);

// Normalization, of `x` with the axes (batch, positions..., channels). Statistics are computed in
// at least float32. `weight` and `bias` have one element for each channel.

struct Statistics {
  Array mean;
  Array variance;
};
struct BatchNormOptions {
  bool training = true;
  /// The share that a batch gets in the running statistics.
  double momentum = 0.1;
  double eps = 1e-5;
};
struct BatchNormResult {
  Array output;
  /// The next running statistics, if there were any to update. Their variance is unbiased.
  std::optional<Statistics> running;
};
/// Normalizes each channel: with the batch's statistics in training or without `running` ones.
BatchNormResult batch_norm(const Array& x, const OptionalArray& weight, const OptionalArray& bias,
                           const std::optional<Statistics>& running,
                           const BatchNormOptions& options = {});
/// Normalizes each channel of each example over its positions.
Array instance_norm(const Array& x, const OptionalArray& weight = {},
                    const OptionalArray& bias = {}, double eps = 1e-5);
/// Normalizes each group of channels of each example. A group is every `groups`-th channel, or
/// with `consecutive` a run of neighbours, as in PyTorch.
Array group_norm(const Array& x, Index groups, const OptionalArray& weight = {},
                 const OptionalArray& bias = {}, double eps = 1e-5, bool consecutive = false);

// Attention.

/// Splits the features of (batch, length, features) inputs among `heads`, attends within each and
/// joins the results. The projections before and after are the caller's.
Array multi_head_attention(const Array& queries, const Array& keys, const Array& values,
                           Index heads, const fast::AttentionOptions& options = {});
/// A square matrix with the lowest finite value of `dtype` above its diagonal, and zero elsewhere.
Array additive_causal_mask(Index length, Dtype dtype = Dtype::float32);

// Positions.

/// `dims / 2` frequencies that fall geometrically from `highest` to `lowest`: in radians, which
/// they are converted to if they are given as `full_turns`.
Array sinusoidal_frequencies(Index dims, double lowest = 1e-4, double highest = 1,
                             bool full_turns = false);
/// The sines and then the cosines of `positions * frequencies`, on a new last axis, times `scale`.
Array sinusoidal_encoding(const Array& positions, const Array& frequencies, double scale,
                          bool cos_first = false);
/// The `freqs` with which `fast::rope` turns only the fastest `share` of its pairs.
Array partial_rope_freqs(Index dims, double base, double share);
/// What each head loses for each step between query and key, as (heads, 1, 1).
Array alibi_slopes(Index heads, Dtype dtype = Dtype::float32);
/// Minus slope times distance, as (1, heads, queries, keys). The first query is at `offset`.
Array alibi_bias(Index heads, Index queries, Index keys, Index offset = 0,
                 Dtype dtype = Dtype::float32);
/// `scores` of (batch, heads, queries, keys) plus their `alibi_bias` and `mask`.
Array alibi(const Array& scores, Index offset = 0, const OptionalArray& mask = {});

// Recurrent layers. `x` is (..., length, inputs), a state is (..., hidden), and a result is the
// state after each step, (..., length, hidden). An absent initial state is zero.

/// The gates are stacked along the first axis of each.
struct RecurrentWeights {
  /// (gates * hidden, inputs)
  Array input;
  /// (gates * hidden, hidden)
  Array hidden;
  /// (gates * hidden)
  OptionalArray bias = std::nullopt;
};
using Activation = std::function<Array(const Array&)>;
/// Elman's network, with one gate. The activation is `tanh` unless one is given.
Array rnn(const Array& x, const RecurrentWeights& weights, const OptionalArray& hidden = {},
          const Activation& activation = {});
/// The gates are reset, update and candidate. `candidate_bias` (hidden) joins the candidate's
/// recurrent term before the reset gate scales it.
Array gru(const Array& x, const RecurrentWeights& weights, const OptionalArray& candidate_bias = {},
          const OptionalArray& hidden = {});
struct LstmStates {
  Array hidden;
  Array cell;
};
/// The gates are input, forget, candidate and output.
LstmStates lstm(const Array& x, const RecurrentWeights& weights, const OptionalArray& hidden = {},
                const OptionalArray& cell = {});

// Resampling.

enum class Interpolation : std::uint8_t { nearest, linear, cubic };
/// The interpolation called "nearest", "linear" or "cubic".
Interpolation interpolation_named(std::string_view name);

struct UpsampleOptions {
  Interpolation mode = Interpolation::nearest;
  /// Puts the first and last output on the first and last input; otherwise only the centres of
  /// the two grids meet. `nearest` ignores it.
  bool align_corners = false;
  /// Widens the filter when shrinking, and takes the cubic with a = -0.5 instead of -0.75. It goes
  /// with neither `nearest` nor `align_corners`.
  bool antialias = false;
};
/// Throws if the options contradict each other.
void validate(const UpsampleOptions& options);
/// Resizes each position axis of (batch, positions..., channels) to `floor(length * scale)`.
/// `nearest` keeps the dtype, and the other modes give at least float32.
Array upsample(const Array& x, const std::vector<double>& scales,
               const UpsampleOptions& options = {});

}  // namespace treadle::nn
TREADLE_PUBLIC_END
