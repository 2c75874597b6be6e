#include "treadle/fast.h"

#include "bindings.h"

namespace treadle::python {
namespace {

Array attention(const Array& q, const Array& k, const Array& v, double scale, Index window_size,
                nb::handle mask, const OptionalArray& sinks, bool /*force_fused*/, Stream s) {
  fast::AttentionOptions options{.window_size = window_size, .sinks = sinks};
  if (const Array* array = as_array(mask)) {
    options.mask = *array;
  } else if (!mask.is_none()) {
    options.causal = nb::isinstance<nb::str>(mask) && nb::cast<std::string_view>(mask) == "causal";
    if (!options.causal) {
      throw std::invalid_argument(
          nb::str("[scaled_dot_product_attention] the mask must be 'causal' or an array, got {!r}")
              .format(mask)
              .c_str());
    }
  }
  return fast::scaled_dot_product_attention(q, k, v, scale, options, s);
}

}  // namespace

void bind_fast(nb::module_& core) {
  const auto none = nb::none();
  nb::module_ m = core.def_submodule("fast", "Ops of neural networks that run as one kernel.");
  def_op(m, "rms_norm", fast::rms_norm,
         "x / sqrt(mean(x ** 2) + eps) * weight, over the last axis.", "x"_a, "weight"_a.none(),
         "eps"_a);
  def_op(m, "layer_norm", fast::layer_norm,
         "(x - mean) / sqrt(variance + eps) * weight + bias, over the last axis.", "x"_a,
         "weight"_a.none(), "bias"_a.none(), "eps"_a);
  def_op(m, "cross_entropy", fast::cross_entropy,
         "logsumexp(logits) - logits[target], over the last axis.", "logits"_a, "targets"_a);
  m.def("rope", fast::rope, "a"_a, "dims"_a, nb::kw_only(), "traditional"_a, "base"_a.none(),
        "scale"_a, "offset"_a, "freqs"_a = none, "stream"_a = none,
        "Rotates the first `dims` features in pairs, by angles that grow with the position. Give "
        "`base` or `freqs`.");
  m.def("scaled_dot_product_attention", attention, "q"_a, "k"_a, "v"_a, nb::kw_only(), "scale"_a,
        "window_size"_a = -1, "mask"_a = none, "sinks"_a = none, "force_fused"_a = false,
        "stream"_a = none,
        "softmax(scale * q @ k.T) @ v on (batch, heads, length, features). `mask` is 'causal', "
        "bool or additive. It always runs as one kernel.");
  m.def(
      "gated_delta_update",
      [](const Array& q, const Array& k, const Array& v, const Array& gamma, const Array& beta,
         const OptionalArray& initial_state, const OptionalArray& mask, Stream s) {
        const auto [output, state] =
            fast::gated_delta_update(q, k, v, gamma, beta, initial_state, mask, s);
        return Arrays{output, state};
      },
      "q"_a, "k"_a, "v"_a, "gamma"_a, "beta"_a, "initial_state"_a = none, "mask"_a = none,
      "stream"_a = none,
      "The outputs and the last state of the gated delta rule on (batch, length, heads, features). "
      "At "
      "each step the state decays by `gamma`, moves by `beta` toward mapping `k` to `v`, and is "
      "applied "
      "to `q`. A step where `mask` is false keeps the state and gives zeros.");
}

}  // namespace treadle::python
