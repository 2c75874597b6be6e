#pragma once

// Recurrent layers. `x` is (..., length, inputs), a state is (..., hidden), and a result is the
// state after each step, (..., length, hidden). An absent initial state is zero.

#include <array>

#include "treadle/nn/activations.h"

TREADLE_PUBLIC_BEGIN
namespace treadle::nn {

/// The gates are stacked along the first axis of each.
struct RecurrentWeights {
  /// (gates * hidden, inputs)
  Array input;
  /// (gates * hidden, hidden)
  Array hidden;
  /// (gates * hidden)
  OptionalArray bias = std::nullopt;
};
/// Elman's network, with one gate. The activation is `tanh` unless one is given.
Array rnn(const Array& x, const RecurrentWeights& weights, const OptionalArray& hidden = {},
          const Activation& activation = {});
/// The gates are reset, update and candidate. `candidate_bias` (hidden) joins the candidate's
/// recurrent term before the reset gate scales it.
Array gru(const Array& x, const RecurrentWeights& weights, const OptionalArray& candidate_bias = {},
          const OptionalArray& hidden = {});

struct LstmStates {
  Array hidden;
  Array cell;
};
struct LstmOptions {
  /// The initial states.
  OptionalArray hidden = std::nullopt;
  OptionalArray cell = std::nullopt;
  /// (4, hidden). Each gate also sees its row times the cell: the output gate the new cell, and the
  /// others the old one.
  OptionalArray peepholes = std::nullopt;
  /// For the four gates, and then for the cell on its way out. An empty one is `tanh` for the
  /// candidate and the cell, and else `sigmoid`.
  std::array<Activation, 5> activations = {};
  /// Integers, one for each sequence. A step past the end gives zeros and leaves the states alone.
  OptionalArray lengths = std::nullopt;
  /// Goes from the last step to the first.
  bool reverse = false;
};
struct LstmResult {
  LstmStates steps;
  /// After the step that each sequence takes last.
  LstmStates last;
};
/// The gates are input, forget, candidate and output.
LstmResult lstm(const Array& x, const RecurrentWeights& weights, const LstmOptions& options = {});

// All parameters of a layer start uniform within `1 / sqrt(hidden_size)` of zero.

class RNN : public Module {
 public:
  /// The activation is `tanh` unless one is given.
  RNN(Index inputs, Index hidden_size, bool with_bias = true, Activation activation = {});
  Array operator()(const Array& x, const OptionalArray& hidden = {}) const;
  std::string settings() const override;

  Array Wxh;
  Array Whh;
  OptionalArray bias;
  TREADLE_MEMBERS(Wxh, Whh, bias)

 private:
  Activation activation_;
};

struct GRU : Module {
  GRU(Index inputs, Index hidden_size, bool with_bias = true);
  Array operator()(const Array& x, const OptionalArray& hidden = {}) const;
  std::string settings() const override;

  Array Wx;
  Array Wh;
  OptionalArray b;
  /// The candidate's recurrent bias.
  OptionalArray bhn;
  TREADLE_MEMBERS(Wx, Wh, b, bhn)
};

struct LSTM : Module {
  LSTM(Index inputs, Index hidden_size, bool with_bias = true);
  LstmStates operator()(const Array& x, const OptionalArray& hidden = {},
                        const OptionalArray& cell = {}) const;
  std::string settings() const override;

  Array Wx;
  Array Wh;
  OptionalArray bias;
  TREADLE_MEMBERS(Wx, Wh, bias)
};

}  // namespace treadle::nn
TREADLE_PUBLIC_END
