#pragma once

// Encodings of position. The function of the rotary encoding is in treadle/fast.h.

#include "treadle/nn/module.h"

TREADLE_PUBLIC_BEGIN
namespace treadle::nn {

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

struct RopeSettings {
  bool traditional = false;
  double base = 10000;
  double scale = 1;
  /// Takes the place of `base`. With `partial_rope_freqs`, only some of the pairs turn.
  OptionalArray freqs = std::nullopt;
};
/// Applies `fast::rope` to the first `dims` features.
class RoPE : public Module {
 public:
  explicit RoPE(int dims, RopeSettings chosen = {});
  Array operator()(const Array& x, Operand offset = 0) const;
  std::string settings() const override;
  void list_members(Members& members) final { members.add("_freqs", settings_.freqs); }

 private:
  int dims_;
  RopeSettings settings_;
};

struct SinusoidalSettings {
  double min_freq = 1e-4;
  double max_freq = 1;
  /// By default, that which gives vectors of length one.
  std::optional<double> scale = std::nullopt;
  bool cos_first = false;
  bool full_turns = false;
};
/// Applies `sinusoidal_encoding`, with `sinusoidal_frequencies`.
class SinusoidalPositionalEncoding : public Module {
 public:
  explicit SinusoidalPositionalEncoding(Index dims, const SinusoidalSettings& chosen = {});
  Array operator()(const Array& positions) const;
  void list_members(Members& members) final { members.add("_sigmas", frequencies_); }

 private:
  Array frequencies_;
  double scale_;
  bool cos_first_;
};

/// Applies `alibi`.
struct ALiBi : Stateless {
  Array operator()(const Array& scores, Index offset = 0, const OptionalArray& mask = {}) const;
};

}  // namespace treadle::nn
TREADLE_PUBLIC_END
