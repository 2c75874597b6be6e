#include "ops/nn/attention.h"

#include <algorithm>
#include <cmath>

#include "graph/trace.h"
#include "ops/shape/slicing.h"
#include "treadle/extension/attention.h"
#include "treadle/ops/matmul.h"
#include "treadle/ops/reduce.h"

namespace treadle {
namespace {

const Builder attention_builder("attention", [](const Ingredients& in) -> Arrays {
  const bool has_mask = in.flag(3);
  const fast::AttentionOptions options{in.flag(1), in.index(2),
                                       has_mask ? OptionalArray(in.input(3)) : std::nullopt,
                                       in.optional_input(has_mask ? 4 : 3)};
  return {fast::scaled_dot_product_attention(in.input(0), in.input(1), in.input(2), in.real(0),
                                             options)};
});

AttentionKind kind_of(double scale, const fast::AttentionOptions& options) {
  const Index reach =
      options.window_size > 0 ? std::min(options.window_size - 1, unlimited) : unlimited;
  return {scale, reach, options.causal ? 0 : reach, options.mask.has_value(),
          options.sinks.has_value()};
}

Array weights_of(const AttentionKind& kind, const Array& q, const Array& k,
                 const OptionalArray& mask, const OptionalArray& sinks) {
  const Index sharing = q.shape(1) / k.shape(1);
  const Index keys = k.shape(2);
  Array scores = matmul(q * kind.scale, swapaxes(repeat(k, sharing, 1), -1, -2));

  const Array distance = positions(keys, 1, 2) - positions(q.shape(2), 0, 2) - (keys - q.shape(2));
  Array visible = (distance >= -kind.behind) & (distance <= kind.ahead);
  if (mask && mask->dtype() == Dtype::bool_) {
    visible = visible & *mask;
  } else if (mask) {
    visible = visible & !isneginf(*mask);
    scores = scores + *mask;
  }
  scores = where(visible, scores, finfo(q.dtype()).min);
  if (sinks) {
    const Shape column = join(part(scores.shape(), 0, -1), {1});
    scores = concatenate({scores, broadcast_to(expand_dims(*sinks, {1, 2}), column)}, -1);
  }
  return where(visible, slice_axis(softmax(scores, -1), -1, {.stop = keys}), 0);
}

}  // namespace

double AttentionKind::operations(const Call& call) const {
  const Shape& q = call.in(0).shape;
  const Shape& v = call.in(2).shape;
  double pairs = 0;
  for (Index own = v[2] - q[2]; own < v[2]; ++own) {
    pairs += static_cast<double>(
        std::max<Index>(0, std::min(v[2], own + ahead + 1) - std::max<Index>(0, own - behind)));
  }
  return 2 * pairs * static_cast<double>(q[0] * q[1] * (q[3] + v[3]));
}

std::optional<Partials> Attention::vjp(const Site& site, const Partials& cotangents,
                                       const Flags& wanted) const {
  for (std::size_t i = 3; i < wanted.size(); ++i) {
    if (wanted[i] && site.inputs[i].dtype() != Dtype::bool_) return std::nullopt;
  }
  if (Trace::rules_will_apply()) return std::nullopt;
  SmallVector<Spec, 3> specs;
  for (int i = 0; i < 3; ++i) specs.push_back({site.inputs[i].shape(), site.output.dtype()});
  Inputs inputs = site.inputs;
  inputs.push_back(only(cotangents));
  const Arrays gradients =
      make_arrays(specs, primitive<AttentionGradient>(kind), std::move(inputs), {});
  Partials partials(gradients.begin(), gradients.end());
  partials.resize(site.inputs.size(), std::nullopt);
  return partials;
}

Arrays Attention::decompose(const Inputs& inputs) const {
  const OptionalArray mask = kind.has_mask ? OptionalArray(inputs[3]) : std::nullopt;
  const OptionalArray sinks = kind.has_sinks ? OptionalArray(inputs.back()) : std::nullopt;
  const Array weights = weights_of(kind, widened(inputs[0]), inputs[1], mask, sinks);
  const Index sharing = inputs[0].shape(1) / inputs[1].shape(1);
  return {matmul(weights, repeat(inputs[2], sharing, 1))};
}

Array fast::scaled_dot_product_attention(const Array& q, const Array& k, const Array& v,
                                         double scale, const AttentionOptions& options, Stream s) {
  const char* op = "scaled_dot_product_attention";
  const auto require_shapes = [&](bool condition, const char* rule) {
    require(condition, op, "{}, got q {}, k {} and v {}", rule, q.shape(), k.shape(), v.shape());
  };
  require_shapes(q.ndim() == 4 && k.ndim() == 4 && v.ndim() == 4,
                 "the inputs must be (batch, heads, length, features)");
  require_shapes(q.shape(0) == k.shape(0) && q.shape(3) == k.shape(3),
                 "q and k must agree in batch and features");
  require_shapes(part(k.shape(), 0, 3) == part(v.shape(), 0, 3),
                 "k and v must agree in batch, heads and length");
  require_shapes(k.shape(1) > 0 && q.shape(1) % k.shape(1) == 0,
                 "the heads of q must be a multiple of those of k");
  require(options.window_size > 0 || options.window_size == -1, op,
          "the window size must be positive or -1, got {}", options.window_size);
  const Dtype dtype = promote_types(q.dtype(), promote_types(k.dtype(), v.dtype()));
  require(is_floating(dtype), op, "the inputs must be floating, got {}", dtype);

  Inputs inputs{astype(q, dtype, s), astype(k, dtype, s), astype(v, dtype, s)};
  const auto converted = [&](const char* what, const Array& extra) {
    require(promote_types(extra.dtype(), dtype) == dtype, op, "the {} must promote to {}, got {}",
            what, dtype, extra.dtype());
    return astype(extra, dtype, s);
  };
  if (const OptionalArray& mask = options.mask) {
    const Shape scores = join(part(q.shape(), 0, 3), {k.shape(2)});
    require(broadcasts_to(mask->shape(), scores), op,
            "a mask of shape {} cannot be broadcast to the scores' shape {}", mask->shape(),
            scores);
    inputs.push_back(mask->dtype() == Dtype::bool_ ? *mask : converted("mask", *mask));
  }
  if (const OptionalArray& sinks = options.sinks) {
    require(sinks->shape() == Shape{q.shape(1)}, op, "the sinks must have shape ({},), got {}",
            q.shape(1), sinks->shape());
    inputs.push_back(converted("sinks", *sinks));
  }
  const Shape shape = join(part(q.shape(), 0, 3), {v.shape(3)});
  if (checked_count(op, shape) == 0 || k.shape(2) == 0) return zeros(shape, dtype, s);

  const AttentionKind kind = kind_of(scale, options);
  return make_array(shape, dtype, primitive<Attention>(kind), std::move(inputs), s);
}

Array attention_weights(const Array& q, const Array& k, double scale,
                        const fast::AttentionOptions& options) {
  return weights_of(kind_of(scale, options), widened(q), k, options.mask, options.sinks);
}

}  // namespace treadle
