#pragma once

#include "treadle/nn/module.h"

TREADLE_PUBLIC_BEGIN
namespace treadle::nn {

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
