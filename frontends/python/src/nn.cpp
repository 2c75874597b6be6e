// The formulas behind `treadle.nn`. Names, defaults and docstrings are the Python package's.

#include "treadle/nn.h"

#include "bindings.h"

namespace treadle::python {
namespace {

void bind_activations(nb::module_& m) {
  m.def("celu", &nn::celu);
  m.def("elu", &nn::elu);
  m.def("gelu", &nn::gelu);
  m.def("gelu_approx", &nn::gelu_approx);
  m.def("gelu_fast_approx", &nn::gelu_fast_approx);
  m.def("glu", &nn::glu);
  m.def("hard_shrink", &nn::hard_shrink);
  m.def("hard_tanh", &nn::hard_tanh);
  m.def("hardswish", &nn::hardswish);
  m.def("leaky_relu", &nn::leaky_relu);
  m.def("log_sigmoid", &nn::log_sigmoid);
  m.def("log_softmax", &nn::log_softmax, "x"_a, "axis"_a.none());
  m.def("mish", &nn::mish);
  m.def("prelu", &nn::prelu);
  m.def("relu", &nn::relu);
  m.def("relu2", &nn::relu2);
  m.def("relu6", &nn::relu6);
  m.def("selu", &nn::selu);
  m.def("silu", &nn::silu);
  m.def("softmin", &nn::softmin, "x"_a, "axis"_a.none());
  m.def("softplus", &nn::softplus);
  m.def("softshrink", &nn::softshrink);
  m.def("softsign", &nn::softsign);
  m.def("step", &nn::step);
}

void bind_losses(nb::module_& m) {
  namespace losses = nn::losses;
  m.def("binary_cross_entropy", &losses::binary_cross_entropy);
  m.def("cosine_similarity_loss", &losses::cosine_similarity_loss);
  m.def("cross_entropy", &losses::cross_entropy);
  m.def("gaussian_nll_loss", &losses::gaussian_nll_loss);
  m.def("hinge_loss", &losses::hinge_loss);
  m.def("huber_loss", &losses::huber_loss);
  m.def("kl_div_loss", &losses::kl_div_loss);
  m.def("l1_loss", &losses::l1_loss);
  m.def("log_cosh_loss", &losses::log_cosh_loss);
  m.def("margin_ranking_loss", &losses::margin_ranking_loss);
  m.def("mse_loss", &losses::mse_loss);
  m.def("nll_loss", &losses::nll_loss);
  m.def("smooth_l1_loss", &losses::smooth_l1_loss);
  m.def("triplet_loss", &losses::triplet_loss);
  m.def("reduce", [](const Array& values, std::string_view reduction) {
    return losses::reduce(values, losses::reduction_named(reduction));
  });
}

void bind_initializers(nb::module_& m) {
  namespace init = nn::init;
  m.def("glorot_normal", &init::glorot_normal);
  m.def("glorot_uniform", &init::glorot_uniform);
  m.def("identity", &init::identity);
  m.def("orthogonal", &init::orthogonal);
  m.def("scaled_normal", &init::scaled_normal);
  m.def("scaled_uniform", &init::scaled_uniform);
  m.def("sparse", &init::sparse);
  m.def("he_normal", [](const Shape& shape, std::string_view fan, double gain, Dtype dtype) {
    return init::he_normal(shape, init::fan_named(fan), gain, dtype);
  });
  m.def("he_uniform", [](const Shape& shape, std::string_view fan, double gain, Dtype dtype) {
    return init::he_uniform(shape, init::fan_named(fan), gain, dtype);
  });
}

void bind_layers(nb::module_& m) {
  m.def("additive_causal_mask", &nn::additive_causal_mask);
  m.def("alibi", &nn::alibi);
  m.def("alibi_bias", &nn::alibi_bias);
  m.def("alibi_slopes", &nn::alibi_slopes);
  m.def("bilinear", &nn::bilinear);
  m.def("channel_dropout", &nn::channel_dropout);
  m.def("dropout", &nn::dropout);
  m.def("group_norm", &nn::group_norm);
  m.def("instance_norm", &nn::instance_norm);
  m.def("linear", &nn::linear);
  m.def("partial_rope_freqs", &nn::partial_rope_freqs);
  m.def("sinusoidal_encoding", &nn::sinusoidal_encoding);
  m.def("sinusoidal_frequencies", &nn::sinusoidal_frequencies);

  m.def("multi_head_attention", [](const Array& queries, const Array& keys, const Array& values,
                                   Index heads, bool causal, const OptionalArray& mask) {
    return nn::multi_head_attention(queries, keys, values, heads, {.causal = causal, .mask = mask});
  });

  using MeanAndVariance = std::optional<std::pair<Array, Array>>;
  m.def("batch_norm", [](const Array& x, const OptionalArray& weight, const OptionalArray& bias,
                         const MeanAndVariance& given, bool training, double momentum, double eps) {
    std::optional<nn::Statistics> running;
    if (given) running = {given->first, given->second};
    const auto result = nn::batch_norm(x, weight, bias, running, {training, momentum, eps});
    MeanAndVariance next;
    if (result.running) next.emplace(result.running->mean, result.running->variance);
    return std::pair(result.output, next);
  });
}

void bind_quantized_layers(nb::module_& m) {
  m.def("quantized_linear",
        [](const Array& x, const Array& codes, const Array& scales, const OptionalArray& biases,
           const OptionalArray& bias, int group_size, int bits, const std::string& mode) {
          return nn::quantized_linear(x, {codes, scales, biases}, bias, {group_size, bits, mode});
        });
  m.def(
      "group_size_and_bits",
      [](const std::string& mode, std::optional<int> group_size, std::optional<int> bits) {
        const Quantization format = Quantization::of(mode, group_size, bits);
        return std::pair(format.group_size, format.bits);
      },
      "mode"_a, "group_size"_a.none(), "bits"_a.none());
  m.def("quantized_embedding",
        [](const Array& ids, const Array& codes, const Array& scales, const OptionalArray& biases,
           int group_size, int bits, const std::string& mode) {
          return nn::quantized_embedding(ids, {codes, scales, biases}, {group_size, bits, mode});
        });
}

void bind_recurrent_layers(nb::module_& m) {
  m.def("rnn", [](const Array& x, const Array& from_input, const Array& from_hidden,
                  const OptionalArray& bias, const OptionalArray& hidden,
                  const std::optional<nb::callable>& activation) {
    if (!activation) return nn::rnn(x, {from_input, from_hidden, bias}, hidden);
    return nn::rnn(x, {from_input, from_hidden, bias}, hidden, [&](const Array& gate) {
      const nb::object state = (*activation)(gate);
      if (!nb::isinstance<Array>(state)) {
        throw nb::type_error("[rnn] the nonlinearity must return an array");
      }
      return nb::cast<Array>(state);
    });
  });
  m.def("gru", [](const Array& x, const Array& from_input, const Array& from_hidden,
                  const OptionalArray& bias, const OptionalArray& candidate_bias,
                  const OptionalArray& hidden) {
    return nn::gru(x, {from_input, from_hidden, bias}, candidate_bias, hidden);
  });
  m.def("lstm",
        [](const Array& x, const Array& from_input, const Array& from_hidden,
           const OptionalArray& bias, const OptionalArray& hidden, const OptionalArray& cell,
           const OptionalArray& peepholes, const OptionalArray& lengths, bool reverse) {
          const nn::LstmOptions options{hidden, cell, peepholes, {}, lengths, reverse};
          const nn::LstmStates steps = nn::lstm(x, {from_input, from_hidden, bias}, options).steps;
          return std::pair(steps.hidden, steps.cell);
        });
}

void bind_pooling(nb::module_& m) {
  m.def("max_pool", [](const Array& x, const Shape& window, const Shape& stride,
                       const Shape& padding, const Shape& dilation, bool first_wins) {
    return max_pool(x, window, {stride, padding, {}, dilation, first_wins});
  });
  m.def("argmax_pool", [](const Array& x, const Shape& window, const Shape& stride,
                          const Shape& padding, const Shape& dilation) {
    return nn::argmax_pool(x, window, {stride, padding, {}, dilation});
  });
  m.def("avg_pool", [](const Array& x, const Shape& window, const Shape& stride,
                       const Shape& padding, bool counts_padding) {
    return avg_pool(x, window,
                    {.stride = stride, .padding = padding, .counts_padding = counts_padding});
  });
  m.def("lp_pool",
        [](const Array& x, double p, const Shape& window, const Shape& stride,
           const Shape& padding) { return nn::lp_pool(x, p, window, {stride, padding}); });
  m.def("adaptive_avg_pool", &nn::adaptive_avg_pool);
  m.def("adaptive_max_pool", [](const Array& x, const Shape& lengths) {
    const nn::Maxima found = nn::adaptive_max_pool(x, lengths);
    return std::pair(found.values, found.positions);
  });
  m.def("fractional_max_pool",
        [](const Array& x, const Shape& size, const Shape& lengths, const Array& phases) {
          const nn::Maxima found = nn::fractional_max_pool(x, size, lengths, phases);
          return std::pair(found.values, found.positions);
        });
  m.def("max_unpool", &nn::max_unpool);
}

void bind_resize(nb::module_& m) {
  m.def("validate_resize", [](std::string_view mode, bool align_corners, bool antialias) {
    nn::validate({nn::interpolation_named(mode), align_corners, antialias});
  });
  m.def("resize", [](const Array& x, const Shape& lengths, const std::vector<double>& scales,
                     std::string_view mode, bool align_corners, bool antialias, bool centered) {
    return nn::resize(x, lengths,
                      {nn::interpolation_named(mode), align_corners, antialias, scales, centered});
  });
}

}  // namespace

void bind_nn(nb::module_& core) {
  nb::module_ m = core.def_submodule("_nn", "The formulas behind treadle.nn.");
  bind_activations(m);
  bind_losses(m);
  bind_initializers(m);
  bind_layers(m);
  bind_quantized_layers(m);
  bind_recurrent_layers(m);
  bind_pooling(m);
  bind_resize(m);
}

}  // namespace treadle::python
