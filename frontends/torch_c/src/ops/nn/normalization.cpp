#include <cfloat>

#include "families/norm.h"
#include "graph.h"
#include "mutation.h"
#include "ops/nn/images.h"
#include "treadle/extension/nn.h"
#include "treadle/fast.h"

namespace treadle::torch {
namespace {

void require_channels(const Tensor& input) {
  require(input.dim() >= 2, "the input must be (batch, channels, ...), got sizes {}",
          input.sizes());
  require_floating(input);
}

/// Each of `parameters` must be absent, or have `count` elements in the dtype of `input`. An input
/// of half precision may have them in float32.
void check_parameters(const Tensor& input, Index count, TensorList parameters) {
  for (const Tensor& parameter : parameters) {
    if (!parameter.is_defined()) continue;
    require(parameter.numel() == count,
            "a weight, bias or running statistic must have {} elements for an input of sizes {}, "
            "got sizes {}",
            count, input.sizes(), parameter.sizes());
    require(parameter.dtype() == input.dtype() ||
                (is_half(input.dtype()) && parameter.dtype() == Dtype::float32),
            "the input is {}, but a weight, bias or running statistic is {}", input.dtype(),
            parameter.dtype());
  }
}

OptionalArray flattened(const OptionalArray& x) {
  return x ? OptionalArray(flatten(*x)) : std::nullopt;
}

/// The axes from `first` on, short of the last.
Axes axes_from(int first, const Array& x) {
  Axes axes;
  for (int axis = first; axis < x.ndim() - 1; ++axis) axes.push_back(axis);
  return axes;
}

/// The running statistics of a batch or an instance norm. Either may be absent.
struct Running {
  Tensor mean;
  Tensor variance;

  /// `observed` has a row for each group of `count` values, and the biased variance.
  void update(const Tensor& observed_mean, const Tensor& observed_variance, Index count,
              double momentum) const {
    const GradMode off(false);
    const auto blend = [&](const Tensor& running, const Tensor& observed, double correction) {
      if (!running.is_defined()) return;
      const Array news = observed.array() * correction;
      overwrite(unversioned(running), Tensor(nn::running_average(running.array(), news, momentum)));
    };
    blend(mean, observed_mean, 1);
    blend(variance, observed_variance, static_cast<double>(count) / static_cast<double>(count - 1));
  }
};

Tensor normalize_by(const Running& running, const Tensor& input, const Tensor& weight,
                    const Tensor& bias, double eps) {
  require(running.mean.is_defined() && running.variance.is_defined(),
          "the running mean and variance are needed outside training");
  // The engine refuses an eps of zero, and this one is lost in any sum.
  const nn::BatchNormOptions options{.training = false, .eps = eps == 0 ? DBL_MIN : eps};
  const nn::Statistics statistics{flatten(running.mean.array()), flatten(running.variance.array())};
  return compute({input, weight, bias}, [&](const Operands& in) {
    const Array y = nn::batch_norm(channels_last(in[0]), flattened(in.optional(1)),
                                   flattened(in.optional(2)), statistics, options)
                        .output;
    return channels_first(astype(y, input.dtype()));
  });
}

/// The result, and outside autograd the mean and the biased variance, which run over the batch too
/// unless `by_instance`.
Tensors normalize_channels(const Tensor& input, const Tensor& weight, const Tensor& bias,
                           double eps, bool by_instance) {
  Tensors results = compute_all({input, weight, bias}, [&](const Operands& in) {
    const Array x = channels_last(in[0]);
    const auto [y, statistics] =
        nn::standardize(x, axes_from(by_instance ? 1 : 0, x), flattened(in.optional(1)),
                        flattened(in.optional(2)), eps);
    return Arrays{channels_first(astype(y, x.dtype())), flatten(statistics.mean),
                  flatten(statistics.variance)};
  });
  settle(results);
  return {results[0], Tensor(results[1].array()), Tensor(results[2].array())};
}

/// The result, and in training the statistics of `normalize_channels`.
Tensors normalize(const Tensor& input, const Tensor& weight, const Tensor& bias,
                  const Running& running, bool training, double momentum, double eps,
                  bool by_instance = false) {
  require_channels(input);
  check_parameters(input, input.size(1), {weight, bias, running.mean, running.variance});
  if (!training) return {normalize_by(running, input, weight, bias, eps), Tensor(), Tensor()};
  Tensors results = normalize_channels(input, weight, bias, eps, by_instance);
  if (input.numel() > 0)
    running.update(results[1], results[2], input.numel() / results[1].numel(), momentum);
  return results;
}

/// Whether each group of channels is one run of memory.
bool has_groups_in_rows(const Tensor& input) { return input.numel() > 0 && !input.memory_order(); }

/// For an `x` whose groups are such runs, which stay in their order.
Array normalize_runs(const Array& x, Index groups, const OptionalArray& weight,
                     const OptionalArray& bias, double eps) {
  const auto by_channel = [&](const OptionalArray& values) {
    return values ? OptionalArray(reshape(*values, {groups, -1, 1})) : std::nullopt;
  };
  const Array runs = reshape(x, {x.shape(0), groups, x.shape(1) / groups, -1});
  const Array y = nn::standardize(runs, {2, 3}, by_channel(weight), by_channel(bias), eps).output;
  return reshape(astype(y, x.dtype()), x.shape());
}

void require_groups(Index channels, Index groups) {
  require(groups > 0 && channels % groups == 0, "{} channels cannot be split into {} groups",
          channels, groups);
}

/// The result, the mean and the reciprocal of the deviation, for `x` of (batch, channels, ...).
Arrays normalize_groups(const Array& x, Index groups, const OptionalArray& weight,
                        const OptionalArray& bias, double eps) {
  require_groups(x.shape(1), groups);
  const auto [y, statistics] =
      nn::standardize_groups(channels_last(x), groups, flattened(weight), flattened(bias), eps);
  return {channels_first(astype(y, x.dtype())), astype(statistics.mean, x.dtype()),
          astype(rsqrt(statistics.variance + eps), x.dtype())};
}

/// Normalizes the rows of the input, taken for a matrix of these sizes.
Array normalize_rows(const Operands& in, const Shape& matrix, double eps) {
  const Array& x = in[0];
  if (x.size() == 0) return x;
  const Array y = fast::layer_norm(reshape(x, matrix), flattened(in.optional(1)),
                                   flattened(in.optional(2)), eps);
  return astype(reshape(y, x.shape()), x.dtype());
}

/// The number of elements in `normalized_shape`.
Index checked_width(const Tensor& input, const Shape& normalized_shape, TensorList parameters) {
  require_floating(input);
  const int rank = static_cast<int>(normalized_shape.size());
  require(rank > 0 && rank <= input.dim() && lengths_in(input.sizes(), rank) == normalized_shape,
          "the sizes {} must end in the normalized shape {}, which must not be empty",
          input.sizes(), normalized_shape);
  for (const Tensor& parameter : parameters) {
    if (parameter.is_defined())
      require_tensor("a weight or bias", parameter, normalized_shape, parameter.dtype());
  }
  const Index width = count_of(normalized_shape);
  check_parameters(input, width, parameters);
  return width;
}

/// A `dim` of -1 stands for none.
Array norms_except(const Array& v, Index order, Index dim) {
  const auto p = static_cast<double>(order);
  if (dim == -1) return vector_norm(flatten(v), p, 0, false);
  require(v.ndim() > 0, "the input must have a dimension");
  const int kept = wrap_dim(dim, v.ndim());
  Shape shape(v.ndim(), 1);
  shape[kept] = v.shape(kept);
  const Array rows = flatten(expand_dims(moveaxis(v, kept, 0), 1), 1);
  return reshape(vector_norm(rows, p, 1, false), shape);
}

}  // namespace

Tensor ops::batch_norm(const Tensor& input, const Tensor& weight, const Tensor& bias,
                       const Tensor& running_mean, const Tensor& running_var, bool training,
                       double momentum, double eps, bool /*cudnn_enabled*/) {
  return normalize(input, weight, bias, {running_mean, running_var}, training, momentum, eps)[0];
}

Tensors ops::native_batch_norm(const Tensor& input, const Tensor& weight, const Tensor& bias,
                               const Tensor& running_mean, const Tensor& running_var, bool training,
                               double momentum, double eps) {
  Tensors results =
      normalize(input, weight, bias, {running_mean, running_var}, training, momentum, eps);
  if (training) results[2] = Tensor(rsqrt(results[2].array() + eps));
  return results;
}

Tensors ops::batch_norm_update_stats(const Tensor& input, const Tensor& running_mean,
                                     const Tensor& running_var, double momentum) {
  require_channels(input);
  require(input.numel() > 0, "the input must not be empty, got sizes {}", input.sizes());
  check_parameters(input, input.size(1), {running_mean, running_var});
  const Array x = channels_last(input.array());
  const nn::Statistics found = nn::standardize(x, axes_from(0, x), {}, {}, 0).statistics;
  const Tensors results{Tensor(flatten(found.mean)), Tensor(flatten(found.variance))};
  Running{running_mean, running_var}.update(results[0], results[1], input.numel() / input.size(1),
                                            momentum);
  return results;
}

Tensor ops::instance_norm(const Tensor& input, const Tensor& weight, const Tensor& bias,
                          const Tensor& running_mean, const Tensor& running_var,
                          bool use_input_stats, double momentum, double eps,
                          bool /*cudnn_enabled*/) {
  const bool is_tracked = running_mean.is_defined() || running_var.is_defined();
  if (use_input_stats && !is_tracked && input.dim() > 2 && has_groups_in_rows(input))
    return group_norm(input, input.size(1), weight, bias, eps, false);
  return normalize(input, weight, bias, {running_mean, running_var}, use_input_stats, momentum, eps,
                   /*by_instance=*/true)[0];
}

Tensor ops::group_norm(const Tensor& input, Index num_groups, const Tensor& weight,
                       const Tensor& bias, double eps, bool /*cudnn_enabled*/) {
  require_channels(input);
  check_parameters(input, input.size(1), {weight, bias});
  require_groups(input.size(1), num_groups);
  const bool is_in_rows = has_groups_in_rows(input);
  return compute({input, weight, bias}, [&](const Operands& in) {
    if (is_in_rows) return normalize_runs(in[0], num_groups, in.optional(1), in.optional(2), eps);
    return normalize_groups(in[0], num_groups, in.optional(1), in.optional(2), eps)[0];
  });
}

Tensors ops::native_group_norm(const Tensor& input, const Tensor& weight, const Tensor& bias,
                               Index N, Index C, Index HxW, Index group, double eps) {
  require_floating(input);
  const Shape sizes{N, C, HxW};
  require(count_of(sizes) == input.numel(), "an input of sizes {} cannot be taken for one of {}",
          input.sizes(), sizes);
  check_parameters(input, C, {weight, bias});
  return compute_all({input, weight, bias}, [&](const Operands& in) {
    Arrays results =
        normalize_groups(reshape(in[0], sizes), group, in.optional(1), in.optional(2), eps);
    results[0] = reshape(results[0], input.sizes());
    return results;
  });
}

Tensor ops::layer_norm(const Tensor& input, const Shape& normalized_shape, const Tensor& weight,
                       const Tensor& bias, double eps, bool /*cudnn_enable*/) {
  const Index width = checked_width(input, normalized_shape, {weight, bias});
  return compute({input, weight, bias},
                 [&](const Operands& in) { return normalize_rows(in, {-1, width}, eps); });
}

Tensor ops::rms_norm(const Tensor& input, const Shape& normalized_shape, const Tensor& weight,
                     std::optional<double> eps) {
  checked_width(input, normalized_shape, {weight});
  const double usual_eps = input.dtype() == Dtype::float64 ? DBL_EPSILON : FLT_EPSILON;
  return compute({input, weight}, [&](const Operands& in) {
    const Array rows = flatten(in[0], -static_cast<int>(normalized_shape.size()));
    const Array y = fast::rms_norm(rows, flattened(in.optional(1)), eps.value_or(usual_eps));
    return astype(reshape(y, input.sizes()), input.dtype());
  });
}

Tensors ops::native_layer_norm(const Tensor& input, const Tensor& weight, const Tensor& bias,
                               Index M, Index N, double eps) {
  require_floating(input);
  const Shape matrix{M, N};
  require(count_of(matrix) == input.numel(), "an input of sizes {} cannot be taken for one of {}",
          input.sizes(), matrix);
  check_parameters(input, N, {weight, bias});
  return compute_all({input, weight, bias}, [&](const Operands& in) {
    const nn::Statistics found = nn::standardize(reshape(in[0], matrix), 1, {}, {}, eps).statistics;
    return Arrays{normalize_rows(in, matrix, eps), astype(flatten(found.mean), input.dtype()),
                  astype(flatten(rsqrt(found.variance + eps)), input.dtype())};
  });
}

Tensor ops::norm_except_dim(const Tensor& v, Index pow, Index dim) {
  require_floating(v);
  return compute({v}, [&](const Array& x) { return norms_except(x, pow, dim); });
}

Tensor ops::_weight_norm(const Tensor& v, const Tensor& g, Index dim) {
  require_floating(v);
  return compute({v, g}, [&](const Array& direction, const Array& length) {
    return direction * (length / norms_except(direction, 2, dim));
  });
}

Tensors ops::_weight_norm_differentiable_backward(const Tensor& grad_w, const Tensor& saved_v,
                                                  const Tensor& saved_g, const Tensor& saved_norms,
                                                  Index dim) {
  require(dim == 0 || dim == saved_v.dim() - 1, "dim must be the first or the last, got {}", dim);
  require_tensor("the gradient", grad_w, saved_v.sizes(), saved_v.dtype());
  const Axes axes = axes_except(wrap_dim(dim, saved_v.dim()), saved_v.dim());
  return compute_all({grad_w, saved_v, saved_g, saved_norms},
                     [&](const Array& g, const Array& v, const Array& length, const Array& given) {
                       const Array norms = astype(given, length.dtype());
                       const Array along = sum(g * v, axes, /*keepdims=*/true) / norms;
                       return Arrays{length / norms * (g - v * (along / norms)), along};
                     });
}

}  // namespace treadle::torch
