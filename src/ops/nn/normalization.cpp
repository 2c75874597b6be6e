#include "ops/nn/normalization.h"

#include "graph/trace.h"
#include "treadle/fast.h"
#include "treadle/ops/reduce.h"

namespace treadle {
namespace {

Array normalize(const char* op, const Array& x, const OptionalArray& weight,
                const OptionalArray& bias, double eps, bool centered, Stream s) {
  require(x.ndim() > 0, op, "the input must have at least one axis");
  Inputs inputs{x};
  Dtype dtype = x.dtype();
  for (const OptionalArray* parameter : {&weight, &bias}) {
    if (!*parameter) continue;
    const Array& values = **parameter;
    require(values.ndim() == 1 && values.size() == x.shape(-1), op,
            "the {} must have one value for each feature, got shape {} for an input of shape {}",
            parameter == &weight ? "weight" : "bias", values.shape(), x.shape());
    dtype = promote_types(dtype, values.dtype());
    inputs.push_back(values);
  }
  require(is_floating(dtype), op, "the input must be floating, got {}", dtype);
  for (Array& input : inputs) {
    if (lane_dtype(input.dtype()) != lane_dtype(dtype)) input = astype(input, dtype, s);
  }
  const NormKind kind{eps, centered, weight.has_value(), bias.has_value()};
  return make_array(x.shape(), dtype, primitive<Norm>(kind), std::move(inputs), s);
}

const Builder norm_builder("norm", [](const Ingredients& in) -> Arrays {
  const bool has_weight = in.flag(2);
  return {normalize("norm", in.input(0), has_weight ? OptionalArray(in.input(1)) : std::nullopt,
                    in.optional_input(has_weight ? 2 : 1), in.real(0), in.flag(1), {})};
});

}  // namespace

std::optional<Partials> Norm::vjp(const Site& site, const Partials& cotangents,
                                  const Flags& wanted) const {
  const Array& x = site.inputs[0];
  if (Trace::rules_will_apply() || x.size() == 0) return std::nullopt;
  Inputs inputs{x, only(cotangents)};
  SmallVector<Spec, 2> specs{{x.shape(), x.dtype()}};
  if (kind.has_weight) inputs.push_back(site.inputs[1]);
  if (kind.has_weight && wanted[1])
    specs.push_back({site.inputs[1].shape(), site.inputs[1].dtype()});
  const Arrays gradients = make_arrays(specs, primitive<NormGradient>(kind), std::move(inputs), {});
  Partials partials(gradients.begin(), gradients.end());
  partials.resize(site.inputs.size(), std::nullopt);
  if (kind.has_bias) partials.back() = only(cotangents);
  return partials;
}

Arrays Norm::decompose(const Inputs& inputs) const {
  Array y = widened(inputs[0]);
  if (kind.centered) y = y - mean(y, -1, true);
  y = y * rsqrt(mean(square(y), -1, true) + kind.eps);
  if (kind.has_weight) y = y * inputs[1];
  return {kind.has_bias ? y + inputs.back() : y};
}

Array fast::rms_norm(const Array& x, const OptionalArray& weight, double eps, Stream s) {
  return normalize("rms_norm", x, weight, {}, eps, false, s);
}

Array fast::layer_norm(const Array& x, const OptionalArray& weight, const OptionalArray& bias,
                       double eps, Stream s) {
  return normalize("layer_norm", x, weight, bias, eps, true, s);
}

}  // namespace treadle
