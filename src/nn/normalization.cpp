#include "base/error.h"
#include "nn/precision.h"
#include "ops/reduce/moments.h"
#include "treadle/extension/nn.h"
#include "treadle/ops.h"

namespace treadle::nn {
namespace {

void require_per_channel(const char* op, const char* name, const Array& x, const Array& values) {
  require(values.size() == x.shape(-1), op,
          "{} must have one element for each channel, got shape {} for an input of shape {}", name,
          values.shape(), x.shape());
}

void check_arguments(const char* op, const Array& x, int least_rank, const OptionalArray& weight,
                     const OptionalArray& bias, double eps) {
  require(eps > 0, op, "eps must be positive, got {}", eps);
  require(x.ndim() >= least_rank, op,
          "the input must be (batch, ..., channels) with at least {} axes, got shape {}",
          least_rank, x.shape());
  if (weight) require_per_channel(op, "weight", x, *weight);
  if (bias) require_per_channel(op, "bias", x, *bias);
}

/// `x` as (batch, positions, channels).
Array by_position(const Array& x) { return x.ndim() == 2 ? expand_dims(x, 1) : flatten(x, 1, -2); }

/// Rounds to the dtype that `weight` and `bias` have in common with `dtype`.
Array rounded(const Array& x, const OptionalArray& weight, const OptionalArray& bias, Dtype dtype) {
  if (weight) dtype = promote_types(dtype, weight->dtype());
  if (bias) dtype = promote_types(dtype, bias->dtype());
  return astype(x, inexact(dtype));
}

Array scale_and_shift(Array x, const OptionalArray& weight, const OptionalArray& bias,
                      Dtype dtype) {
  if (weight) x = x * *weight;
  if (bias) x = x + *bias;
  return rounded(x, weight, bias, dtype);
}

// Here and below, a mean is subtracted as a constant, and its derivatives ride on `drift`, which is
// zero. That and gamma then act on the small arrays, which saves the gradient half of its passes
// over `x`.
Statistics statistics_of(const Array& x, const AxisSet& axes) {
  if (const auto found = moments_in_one_pass(x, axes)) return {found->first, found->second};
  const Array values = widen(x);
  const Array centre = mean(values, axes, /*keepdims=*/true);
  const Array fixed = stop_gradient(centre);
  const Array drift = centre - fixed;
  return {centre, mean(square(values - fixed), axes, /*keepdims=*/true) - square(drift)};
}

Array standardize_by(const Array& x, const Statistics& statistics, const OptionalArray& gamma,
                     const OptionalArray& beta, double eps) {
  const Array fixed = stop_gradient(statistics.mean);
  const Array drift = statistics.mean - fixed;
  Array scale = rsqrt(statistics.variance + eps);
  if (gamma) scale = scale * *gamma;
  const Array offset = beta ? *beta - drift * scale : -drift * scale;
  return (widen(x) - fixed) * scale + offset;
}

}  // namespace

Standardized standardize(const Array& x, const AxisSet& axes, const OptionalArray& gamma,
                         const OptionalArray& beta, double eps) {
  const Array values = contiguous(x);  // Both passes would otherwise put it in order.
  const Statistics found = statistics_of(values, axes);
  return {standardize_by(values, found, gamma, beta, eps), found};
}

// A group's statistics are put together from those of its channels, so that each pass over `x` runs
// along all channels, and not along the few of one group.
Standardized standardize_groups(const Array& x, Index groups, const OptionalArray& gamma,
                                const OptionalArray& beta, double eps) {
  require(x.ndim() >= 2 && groups > 0 && x.shape(-1) % groups == 0, "standardize_groups",
          "the channels of shape {} cannot be split into {} groups", x.shape(), groups);
  const Index members = x.shape(-1) / groups;
  const auto by_group = [&](const Array& a) { return mean(unflatten(a, 2, {groups, members}), 3); };
  const auto by_channel = [&](const Array& a) { return repeat(a, members, 2); };
  const Array values = contiguous(by_position(x));
  const Statistics channels = statistics_of(values, 1);
  const Array centre = by_group(channels.mean);
  const Array variance = by_group(channels.variance + square(channels.mean - by_channel(centre)));
  const Array y =
      standardize_by(values, {by_channel(centre), by_channel(variance)}, gamma, beta, eps);
  return {reshape(y, x.shape()), {squeeze(centre, 1), squeeze(variance, 1)}};
}

Array running_average(const Array& running, const Array& observed, double momentum) {
  Array news = stop_gradient(observed);
  if (news.size() > running.size()) news = mean(reshape(news, {-1, running.size()}), 0);
  return (1 - momentum) * widen(running) + momentum * reshape(news, running.shape());
}

BatchNormResult batch_norm(const Array& x, const OptionalArray& weight, const OptionalArray& bias,
                           const std::optional<Statistics>& running,
                           const BatchNormOptions& options) {
  constexpr const char* op = "batch_norm";
  check_arguments(op, x, 2, weight, bias, options.eps);
  if (running) {
    require_per_channel(op, "the running mean", x, running->mean);
    require_per_channel(op, "the running variance", x, running->variance);
    if (!options.training) {
      const Dtype dtype = promote_types(x.dtype(), running->mean.dtype());
      const Array normalized =
          (widen(x) - running->mean) * rsqrt(widen(running->variance) + options.eps);
      return {scale_and_shift(normalized, weight, bias, dtype), {}};
    }
  }

  Axes axes;
  double count = 1;
  for (int axis = 0; axis < x.ndim() - 1; ++axis) {
    axes.push_back(axis);
    count *= static_cast<double>(x.shape(axis));
  }
  require(count > 1 || !options.training, op,
          "training needs more than one value for each channel, got shape {}", x.shape());
  const auto [normalized, batch] = standardize(x, axes, weight, bias, options.eps);
  Array output = reshape(rounded(normalized, weight, bias, x.dtype()), x.shape());
  if (!running) return {std::move(output), {}};
  const auto next = [&](const Array& old, const Array& observed) {
    return rounded(running_average(old, observed, options.momentum), old, {}, x.dtype());
  };
  const Array unbiased = batch.variance * (count / (count - 1));
  return {std::move(output),
          Statistics{next(running->mean, batch.mean), next(running->variance, unbiased)}};
}

Array instance_norm(const Array& x, const OptionalArray& weight, const OptionalArray& bias,
                    double eps) {
  check_arguments("instance_norm", x, 3, weight, bias, eps);
  const Array normalized = standardize(by_position(x), 1, weight, bias, eps).output;
  return reshape(rounded(normalized, weight, bias, x.dtype()), x.shape());
}

Array group_norm(const Array& x, Index groups, const OptionalArray& weight,
                 const OptionalArray& bias, double eps, bool consecutive) {
  check_arguments("group_norm", x, 2, weight, bias, eps);
  require(groups > 0 && x.shape(-1) % groups == 0, "group_norm",
          "the {} channels cannot be split into {} groups", x.shape(-1), groups);
  if (consecutive)
    return rounded(standardize_groups(x, groups, weight, bias, eps).output, weight, bias,
                   x.dtype());
  const Array values = unflatten(by_position(x), 2, {x.shape(-1) / groups, groups});
  const Array normalized = standardize(values, {1, 2}, {}, {}, eps).output;
  return scale_and_shift(reshape(normalized, x.shape()), weight, bias, x.dtype());
}

FoldedWeights fold_batch_norm(const Array& weight, const OptionalArray& bias,
                              const Statistics& running, const OptionalArray& gamma,
                              const OptionalArray& beta, double eps) {
  require(weight.ndim() >= 2, "fold_batch_norm", "the weight needs two or more axes, got shape {}",
          weight.shape());
  const Index outputs = weight.shape(0);
  const auto normalized = [&](const Array& x, const Array& centre, const OptionalArray& added) {
    const Statistics statistics{flatten(centre), flatten(running.variance)};
    return batch_norm(x, gamma, added, statistics, {.training = false, .eps = eps}).output;
  };
  const Array columns = normalized(moveaxis(weight, 0, -1), zeros({outputs}), {});
  const Array offset = bias ? reshape(*bias, {1, -1}) : zeros({1, outputs}, weight.dtype());
  return {astype(moveaxis(columns, -1, 0), weight.dtype()),
          flatten(normalized(offset, running.mean, beta))};
}

}  // namespace treadle::nn
