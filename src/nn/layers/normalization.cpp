#include "treadle/nn/normalization.h"

#include "nn/text.h"
#include "treadle/fast.h"
#include "treadle/ops/creation.h"

namespace treadle::nn {
namespace {

double checked_eps(const char* layer, double eps) {
  require(eps > 0, layer, "eps must be positive, got {}", eps);
  return eps;
}

}  // namespace

RMSNorm::RMSNorm(Index dims, double eps)
    : weight(ones({dims})), eps_(checked_eps("RMSNorm", eps)) {}

Array RMSNorm::operator()(const Array& x) const { return fast::rms_norm(x, weight, eps_); }

std::string RMSNorm::settings() const { return text("{}, eps={}", weight.size(), eps_); }

Norm::Norm(const char* layer, Index dims, double eps, bool with_weight, bool with_bias)
    : dims_(dims), eps_(checked_eps(layer, eps)) {
  if (with_weight) weight = ones({dims});
  if (with_bias) bias = zeros({dims});
}

std::string Norm::settings() const {
  return text("{}, eps={}, affine={}", dims_, eps_, weight.has_value());
}

LayerNorm::LayerNorm(Index dims, const LayerNormSettings& chosen)
    : Norm("LayerNorm", dims, chosen.eps, chosen.affine, chosen.affine && chosen.bias) {}

Array LayerNorm::operator()(const Array& x) const {
  return fast::layer_norm(x, weight, bias, eps());
}

InstanceNorm::InstanceNorm(Index dims, const InstanceNormSettings& chosen)
    : Norm("InstanceNorm", dims, chosen.eps, chosen.affine, chosen.affine) {}

Array InstanceNorm::operator()(const Array& x) const {
  return instance_norm(x, weight, bias, eps());
}

GroupNorm::GroupNorm(Index groups, Index dims, const GroupNormSettings& chosen)
    : Norm("GroupNorm", dims, chosen.eps, chosen.affine, chosen.affine),
      groups_(groups),
      consecutive_(chosen.pytorch_compatible) {
  require(groups > 0 && dims > 0 && dims % groups == 0, "GroupNorm",
          "cannot split {} channels into {} groups", dims, groups);
}

Array GroupNorm::operator()(const Array& x) const {
  return group_norm(x, groups_, weight, bias, eps(), consecutive_);
}

std::string GroupNorm::settings() const {
  return text("{}, {}, pytorch_compatible={}", groups_, Norm::settings(), consecutive_);
}

BatchNorm::BatchNorm(Index dims, const BatchNormSettings& chosen)
    : Norm("BatchNorm", dims, chosen.eps, chosen.affine, chosen.affine),
      momentum_(chosen.momentum) {
  if (!chosen.track_running_stats) return;
  running_mean = zeros({dims});
  running_var = ones({dims});
}

Array BatchNorm::operator()(const Array& x) {
  std::optional<Statistics> running;
  if (running_mean && running_var) running = Statistics{*running_mean, *running_var};
  BatchNormResult result = batch_norm(
      x, weight, bias, running, {.training = is_training(), .momentum = momentum_, .eps = eps()});
  if (result.running) {
    running_mean = result.running->mean;
    running_var = result.running->variance;
  }
  return std::move(result.output);
}

std::string BatchNorm::settings() const {
  return text("{}, momentum={}, track_running_stats={}", Norm::settings(), momentum_,
              running_mean.has_value());
}

}  // namespace treadle::nn
