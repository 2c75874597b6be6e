// The recurrent layers, and those that encode positions.

#include <cmath>

#include "nn/text.h"
#include "treadle/fast.h"
#include "treadle/nn/attention.h"
#include "treadle/nn/init.h"
#include "treadle/nn/recurrent.h"

namespace treadle::nn {
namespace {

Array gate_weights(Index gates, Index hidden_size, Index columns) {
  return init::scaled_uniform({gates * hidden_size, columns}, hidden_size);
}

OptionalArray gate_bias(Index gates, Index hidden_size, bool wanted) {
  if (!wanted) return std::nullopt;
  return init::scaled_uniform({gates * hidden_size}, hidden_size);
}

std::string sizes_of(const RecurrentWeights& weights) {
  return text("input_dims={}, hidden_size={}, bias={}", weights.input.shape(1),
              weights.hidden.shape(1), weights.bias.has_value());
}

}  // namespace

RNN::RNN(Index inputs, Index hidden_size, bool with_bias, Activation activation)
    : Wxh(gate_weights(1, hidden_size, inputs)),
      Whh(gate_weights(1, hidden_size, hidden_size)),
      bias(gate_bias(1, hidden_size, with_bias)),
      activation_(std::move(activation)) {}

Array RNN::operator()(const Array& x, const OptionalArray& hidden) const {
  return rnn(x, {Wxh, Whh, bias}, hidden, activation_);
}

std::string RNN::settings() const { return sizes_of({Wxh, Whh, bias}); }

GRU::GRU(Index inputs, Index hidden_size, bool with_bias)
    : Wx(gate_weights(3, hidden_size, inputs)),
      Wh(gate_weights(3, hidden_size, hidden_size)),
      b(gate_bias(3, hidden_size, with_bias)),
      bhn(gate_bias(1, hidden_size, with_bias)) {}

Array GRU::operator()(const Array& x, const OptionalArray& hidden) const {
  return gru(x, {Wx, Wh, b}, bhn, hidden);
}

std::string GRU::settings() const { return sizes_of({Wx, Wh, b}); }

LSTM::LSTM(Index inputs, Index hidden_size, bool with_bias)
    : Wx(gate_weights(4, hidden_size, inputs)),
      Wh(gate_weights(4, hidden_size, hidden_size)),
      bias(gate_bias(4, hidden_size, with_bias)) {}

LstmStates LSTM::operator()(const Array& x, const OptionalArray& hidden,
                            const OptionalArray& cell) const {
  return lstm(x, {Wx, Wh, bias}, {hidden, cell}).steps;
}

std::string LSTM::settings() const { return sizes_of({Wx, Wh, bias}); }

RoPE::RoPE(int dims, RopeSettings chosen) : dims_(dims), settings_(std::move(chosen)) {
  if (!settings_.freqs) return;
  require(settings_.freqs->shape() == Shape{dims / 2}, "RoPE",
          "freqs must have shape ({},), got {}", dims / 2, settings_.freqs->shape());
}

Array RoPE::operator()(const Array& x, Operand offset) const {
  const auto base = settings_.freqs ? std::nullopt : std::optional(settings_.base);
  return fast::rope(x, dims_, settings_.traditional, base, settings_.scale, offset,
                    settings_.freqs);
}

std::string RoPE::settings() const {
  return text("{}, traditional={}", dims_, settings_.traditional);
}

SinusoidalPositionalEncoding::SinusoidalPositionalEncoding(Index dims,
                                                           const SinusoidalSettings& chosen)
    : frequencies_(
          sinusoidal_frequencies(dims, chosen.min_freq, chosen.max_freq, chosen.full_turns)),
      scale_(chosen.scale.value_or(std::sqrt(2 / static_cast<double>(dims)))),
      cos_first_(chosen.cos_first) {}

Array SinusoidalPositionalEncoding::operator()(const Array& positions) const {
  return sinusoidal_encoding(positions, frequencies_, scale_, cos_first_);
}

Array ALiBi::operator()(const Array& scores, Index offset, const OptionalArray& mask) const {
  return alibi(scores, offset, mask);
}

}  // namespace treadle::nn
