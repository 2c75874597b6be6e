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
         Docstring("`x / sqrt(mean(x ** 2) + eps) * weight`, over the last axis.")
             .arg("x", "The input.")
             .arg("weight", "A vector with a scale for each feature, or None.")
             .arg("eps", "What is added to the mean square.")
             .returns("An array of the shape of `x`."),
         "x"_a, "weight"_a.none(), "eps"_a);
  def_op(m, "layer_norm", fast::layer_norm,
         Docstring("`(x - mean) / sqrt(variance + eps) * weight + bias`, over the last axis.")
             .arg("x", "The input.")
             .arg("weight", "A vector with a scale for each feature, or None.")
             .arg("bias", "A vector to add, or None.")
             .arg("eps", "What is added to the variance.")
             .returns("An array of the shape of `x`."),
         "x"_a, "weight"_a.none(), "bias"_a.none(), "eps"_a);
  def_op(m, "cross_entropy", fast::cross_entropy,
         Docstring("`logsumexp(logits) - logits[target]`, over the last axis.")
             .arg("logits", "Of shape (..., classes).")
             .arg("targets", "Class numbers, of shape (...).")
             .returns("The loss of each example, in at least float32."),
         "logits"_a, "targets"_a);
  m.def("rope", fast::rope, "a"_a, "dims"_a, nb::kw_only(), "traditional"_a, "base"_a.none(),
        "scale"_a, "offset"_a, "freqs"_a = none, "stream"_a = none,
        Docstring("Rotates pairs of features by angles that grow with the position.\n\nPair `i` at "
                  "position `t` turns by `scale * (offset + t) / freqs[i]`.")
            .arg("a", "Of shape (batch, ..., length, features).")
            .arg("dims", "The number of features that turn. The others pass through.")
            .arg("traditional", "Whether a pair is two neighbours, and not `dims / 2` apart.")
            .arg("base", "`freqs[i]` is `base ** (2 * i / dims)`. It is None if `freqs` is given.")
            .arg("scale", "It multiplies the positions.")
            .arg("offset", "The first position: an integer, or an array with one for each example.")
            .arg("freqs", "One divisor for each pair.")
            .stream()
            .returns("An array like `a`.")
            .example("x = mx.ones((1, 4, 10, 64))")
            .example("mx.fast.rope(x, 64, traditional=False, base=1e4, scale=1, offset=0).shape",
                     "(1, 4, 10, 64)")
            .c_str());
  m.def("scaled_dot_product_attention", attention, "q"_a, "k"_a, "v"_a, nb::kw_only(), "scale"_a,
        "window_size"_a = -1, "mask"_a = none, "sinks"_a = none, "force_fused"_a = false,
        "stream"_a = none,
        Docstring("`softmax(scale * q @ k.T) @ v`, in memory that is linear in the length.\n\nA "
                  "query that sees no key gives zeros.")
            .arg("q", "Of shape (batch, heads, queries, features).")
            .arg("k",
                 "Of shape (batch, key heads, keys, features). A run of query heads shares each.")
            .arg("v", "Of shape (batch, key heads, keys, value features).")
            .arg("scale", "It multiplies the scores, usually `features ** -0.5`.")
            .arg("window_size",
                 "If it is positive, a query sees only the keys less than this far away.")
            .arg("mask",
                 "'causal', with the last query at the last key; or a bool (true to attend) or "
                 "additive array that broadcasts to (batch, heads, queries, keys).")
            .arg("sinks",
                 "One more score for each head, which takes its share of the softmax and has no "
                 "value.")
            .arg("force_fused", "It has no effect, since the op always runs as one kernel.")
            .stream()
            .returns("An array of shape (batch, heads, queries, value features).")
            .example("q, kv = mx.ones((1, 8, 3, 16)), mx.ones((1, 2, 10, 16))")
            .example(
                "mx.fast.scaled_dot_product_attention(q, kv, kv, scale=0.25, mask='causal').shape",
                "(1, 8, 3, 16)")
            .c_str());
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
      Docstring(
          "Runs the gated delta rule along sequences.\n\nFor each position in turn, `state *= "
          "gamma`, `state += outer(beta * (v - state @ k), k)`, and the output is `state @ q`.")
          .arg("q", "Of shape (batch, length, key heads, key features).")
          .arg("k", "Likewise.")
          .arg("v",
               "Of shape (batch, length, heads, features). A run of heads shares each key head.")
          .arg("gamma",
               "The decays, as (batch, length, heads), or with a further axis of key features.")
          .arg("beta", "The rates, as (batch, length, heads).")
          .arg("initial_state",
               "Of shape (batch, heads, features, key features); by default zeros.")
          .arg("mask",
               "Bools of shape (batch, length). Where it is false, the state stays and the output "
               "is zero.")
          .stream()
          .returns("The outputs, shaped as `v`, and the last state, in at least float32.")
          .c_str());
}

}  // namespace treadle::python
