#pragma once

#include "treadle/nn/functional.h"
#include "treadle/nn/module.h"

TREADLE_PUBLIC_BEGIN
namespace treadle::nn {

// The functions of the same names give the shapes. All parameters start uniform within
// `1 / sqrt(hidden_size)` of zero.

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
