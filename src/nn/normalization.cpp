#include "base/error.h"
#include "nn/precision.h"
#include "treadle/nn/functional.h"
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

Statistics statistics_of(const Array& x, const AxisSet& axes) {
  const Array centre = mean(x, axes, /*keepdims=*/true);
  return {centre, mean(square(x - centre), axes, /*keepdims=*/true)};
}

Array standardize(const Array& x, const Statistics& statistics, double eps) {
  return (x - statistics.mean) * rsqrt(widen(statistics.variance) + eps);
}

/// Applies `weight` and `bias`, and rounds to the dtype that they have in common with `dtype`.
Array scale_and_shift(Array x, const OptionalArray& weight, const OptionalArray& bias,
                      Dtype dtype) {
  if (weight) {
    x = x * *weight;
    dtype = promote_types(dtype, weight->dtype());
  }
  if (bias) {
    x = x + *bias;
    dtype = promote_types(dtype, bias->dtype());
  }
  return astype(x, inexact(dtype));
}

Array blend(const Array& running, const Array& observed, double momentum, Dtype input_dtype) {
  const Array news = reshape(stop_gradient(observed), running.shape());
  return astype((1 - momentum) * widen(running) + momentum * news,
                inexact(promote_types(running.dtype(), input_dtype)));
}

}  // namespace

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
      const Array normalized = standardize(widen(x), *running, options.eps);
      return {scale_and_shift(normalized, weight, bias, dtype), {}};
    }
  }

  const Array rows = widen(flatten(x, 0, -2));
  const auto count = static_cast<double>(rows.shape(0));
  require(count > 1 || !options.training, op,
          "training needs more than one value for each channel, got shape {}", x.shape());
  const Statistics batch = statistics_of(rows, 0);
  const Array normalized = standardize(rows, batch, options.eps);
  Array output = reshape(scale_and_shift(normalized, weight, bias, x.dtype()), x.shape());
  if (!running) return {std::move(output), {}};
  const Array unbiased = batch.variance * (count / (count - 1));
  return {std::move(output),
          Statistics{blend(running->mean, batch.mean, options.momentum, x.dtype()),
                     blend(running->variance, unbiased, options.momentum, x.dtype())}};
}

Array instance_norm(const Array& x, const OptionalArray& weight, const OptionalArray& bias,
                    double eps) {
  check_arguments("instance_norm", x, 3, weight, bias, eps);
  const Array values = by_position(x);
  const Array normalized = standardize(values, statistics_of(values, 1), eps);
  return reshape(scale_and_shift(normalized, weight, bias, x.dtype()), x.shape());
}

Array group_norm(const Array& x, Index groups, const OptionalArray& weight,
                 const OptionalArray& bias, double eps, bool consecutive) {
  check_arguments("group_norm", x, 2, weight, bias, eps);
  require(groups > 0 && x.shape(-1) % groups == 0, "group_norm",
          "the {} channels cannot be split into {} groups", x.shape(-1), groups);
  const Index members = x.shape(-1) / groups;
  const Array values =
      unflatten(by_position(x), 2, consecutive ? Shape{groups, members} : Shape{members, groups});
  const Array normalized =
      standardize(values, statistics_of(values, {1, consecutive ? 3 : 2}), eps);
  return scale_and_shift(reshape(normalized, x.shape()), weight, bias, x.dtype());
}

}  // namespace treadle::nn
