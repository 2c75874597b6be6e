#pragma once

#include "treadle/nn/module.h"

TREADLE_PUBLIC_BEGIN
namespace treadle::nn {

// Features, or channels, lie along the last axis. `eps` is added to the variance. With `affine`, a
// learned `weight` and `bias` follow.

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
