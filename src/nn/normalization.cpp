#include "base/error.h"
#include "nn/precision.h"
#include "treadle/nn/functional.h"
#include "treadle/nn/groups.h"
#include "treadle/nn/images.h"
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

/// `x` as (batch, positions, channels), in at least float32.
Array by_position(const Array& x) {
  return widen(x.ndim() == 2 ? expand_dims(x, 1) : flatten(x, 1, -2));
}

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

Array blend(const Array& running, const Array& observed, double momentum, Dtype input_dtype) {
  const Array news = reshape(stop_gradient(observed), running.shape());
  return astype((1 - momentum) * widen(running) + momentum * news,
                inexact(promote_types(running.dtype(), input_dtype)));
}

}  // namespace

// The mean is subtracted as a constant, and its derivatives ride on `drift`, which is zero. That
// and the gain then act on the small arrays, which saves the gradient half of its passes over `x`.
Standardized standardize(const Array& x, const AxisSet& axes, const OptionalArray& gain,
                         const OptionalArray& shift, double eps) {
  const Array values = widen(x);
  const Array centre = mean(values, axes, /*keepdims=*/true);
  const Array fixed = stop_gradient(centre);
  const Array drift = centre - fixed;
  const Array centred = values - fixed;
  const Array variance = mean(square(centred), axes, /*keepdims=*/true) - square(drift);
  const Array scale = gain ? rsqrt(variance + eps) * *gain : rsqrt(variance + eps);
  const Array offset = shift ? *shift - drift * scale : -drift * scale;
  return {centred * scale + offset, {centre, variance}};
}

// A group's statistics are put together from those of its channels, so that each pass over `x` runs
// along all channels, and not along the few of one group.
Standardized standardize_groups(const Array& x, Index groups, const OptionalArray& gain,
                                const OptionalArray& shift, double eps) {
  require(x.ndim() >= 2 && groups > 0 && x.shape(-1) % groups == 0, "standardize_groups",
          "the channels of shape {} cannot be split into {} groups", x.shape(), groups);
  const Index members = x.shape(-1) / groups;
  const auto by_group = [&](const Array& a) { return mean(unflatten(a, 2, {groups, members}), 3); };
  const auto by_channel = [&](const Array& a) { return repeat(a, members, 2); };
  const Array values = by_position(x);
  const Array centre = by_group(mean(values, 1, /*keepdims=*/true));
  const Array fixed = stop_gradient(centre);
  const Array drift = centre - fixed;
  const Array centred = values - by_channel(fixed);
  const Array variance = by_group(mean(square(centred), 1, /*keepdims=*/true)) - square(drift);
  Array scale = by_channel(rsqrt(variance + eps));
  if (gain) scale = scale * *gain;
  Array offset = -by_channel(drift) * scale;
  if (shift) offset = offset + *shift;
  return {reshape(centred * scale + offset, x.shape()), {squeeze(centre, 1), squeeze(variance, 1)}};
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
  const Array unbiased = batch.variance * (count / (count - 1));
  return {std::move(output),
          Statistics{blend(running->mean, batch.mean, options.momentum, x.dtype()),
                     blend(running->variance, unbiased, options.momentum, x.dtype())}};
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

}  // namespace treadle::nn
