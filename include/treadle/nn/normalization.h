#pragma once

// Normalization of `x` with the axes (batch, positions..., channels). Statistics are computed in at
// least float32, and `eps` is added to the variance. `weight` and `bias` have one element for each
// channel. The functions of layer norm and RMS norm are in treadle/fast.h.

#include "treadle/nn/module.h"

TREADLE_PUBLIC_BEGIN
namespace treadle::nn {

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

struct Standardized {
  /// In at least float32.
  Array output;
  /// The mean and the biased variance. The axes stay, with length one.
  Statistics statistics;
};
/// `(x - mean) / sqrt(variance + eps) * gamma + beta`, with the statistics of `x` over `axes`.
Standardized standardize(const Array& x, const AxisSet& axes, const OptionalArray& gamma,
                         const OptionalArray& beta, double eps);

struct FoldedWeights {
  Array weight;
  Array bias;
};
/// The one linear map or convolution that equals the given one followed by `batch_norm` with
/// `running` statistics, `gamma` and `beta`. The first axis of `weight` counts its outputs.
FoldedWeights fold_batch_norm(const Array& weight, const OptionalArray& bias,
                              const Statistics& running, const OptionalArray& gamma,
                              const OptionalArray& beta, double eps);

// With `affine`, a layer learns a `weight` and a `bias`.

/// Divides each vector of features by its root mean square, then applies `weight`.
class RMSNorm : public Module {
 public:
  explicit RMSNorm(Index dims, double eps = 1e-5);
  Array operator()(const Array& x) const;
  std::string settings() const override;

  Array weight;
  TREADLE_MEMBERS(weight)

 private:
  double eps_;
};

/// What the other norms share.
class Norm : public Module {
 public:
  std::string settings() const override;

  OptionalArray weight;
  OptionalArray bias;

 protected:
  Norm(const char* layer, Index dims, double eps, bool with_weight, bool with_bias);
  double eps() const { return eps_; }

 private:
  Index dims_;
  double eps_;
};

struct LayerNormSettings {
  double eps = 1e-5;
  bool affine = true;
  bool bias = true;
};
/// Standardizes each vector of features.
struct LayerNorm : Norm {
  explicit LayerNorm(Index dims, const LayerNormSettings& chosen = {});
  Array operator()(const Array& x) const;
  TREADLE_MEMBERS(weight, bias)
};

struct InstanceNormSettings {
  double eps = 1e-5;
  bool affine = false;
};
/// Applies `instance_norm`.
struct InstanceNorm : Norm {
  explicit InstanceNorm(Index dims, const InstanceNormSettings& chosen = {});
  Array operator()(const Array& x) const;
  TREADLE_MEMBERS(weight, bias)
};

struct GroupNormSettings {
  double eps = 1e-5;
  bool affine = true;
  /// A group is a run of neighbouring channels, rather than every `groups`-th one.
  bool pytorch_compatible = false;
};
/// Applies `group_norm`.
class GroupNorm : public Norm {
 public:
  GroupNorm(Index groups, Index dims, const GroupNormSettings& chosen = {});
  Array operator()(const Array& x) const;
  std::string settings() const override;
  TREADLE_MEMBERS(weight, bias)

 private:
  Index groups_;
  bool consecutive_;
};

struct BatchNormSettings {
  double eps = 1e-5;
  /// The share that each training batch gets in the running statistics.
  double momentum = 0.1;
  bool affine = true;
  /// Keeps `running_mean` and `running_var`, which evaluation mode then uses.
  bool track_running_stats = true;
};
/// Applies `batch_norm`. The running statistics are never trainable.
class BatchNorm : public Norm {
 public:
  explicit BatchNorm(Index dims, const BatchNormSettings& chosen = {});
  Array operator()(const Array& x);
  std::string settings() const override;

  OptionalArray running_mean;
  OptionalArray running_var;
  TREADLE_MEMBERS(weight, bias, running_mean, running_var)

 private:
  bool is_never_trained(const std::string& name) const override {
    return name.starts_with("running_");
  }

  double momentum_;
};

}  // namespace treadle::nn
TREADLE_PUBLIC_END
