// The gradients of one step of a GRU or an LSTM, by the sums that enter its gates.

#include "compute.h"
#include "families/rnn.h"

namespace treadle::torch {
namespace {

/// The sums that enter the `count` gates of a cell, with the sizes that `state` calls for.
Arrays gates_of(const Array& products, const OptionalArray& bias, const Array& state, Index count) {
  require(
      state.ndim() == 2 && products.shape() == Shape{state.shape(0), count * state.shape(1)},
      "the gates must be (batch, {} * hidden) and the state (batch, hidden), got sizes {} and {}",
      count, products.shape(), state.shape());
  return split(bias ? products + *bias : products, count, 1);
}

Array sigmoid_slope(const Array& y) { return y * (1 - y); }
Array tanh_slope(const Array& y) { return 1 - square(y); }

}  // namespace

Tensors ops::_thnn_differentiable_gru_cell_backward(const Tensor& grad_hy,
                                                    const Tensor& input_gates,
                                                    const Tensor& hidden_gates, const Tensor& hx,
                                                    const Tensor& input_bias,
                                                    const Tensor& hidden_bias) {
  Tensors results = compute_all(
      {grad_hy, input_gates, hidden_gates, hx, input_bias, hidden_bias}, [](const Operands& in) {
        const Array& g = in[0];
        const Array& state = in[3];
        const Arrays from_input = gates_of(in[1], in.optional(4), state, 3);
        const Arrays from_state = gates_of(in[2], in.optional(5), state, 3);
        const Array reset = sigmoid(from_input[0] + from_state[0]);
        const Array update = sigmoid(from_input[1] + from_state[1]);
        const Array candidate = tanh(from_input[2] + reset * from_state[2]);
        const Array by_candidate = g * (1 - update) * tanh_slope(candidate);
        const Array by_update = g * (state - candidate) * sigmoid_slope(update);
        const Array by_reset = by_candidate * from_state[2] * sigmoid_slope(reset);
        const Array by_input = concatenate({by_reset, by_update, by_candidate}, 1);
        const Array by_hidden = concatenate({by_reset, by_update, by_candidate * reset}, 1);
        return Arrays{by_input, by_hidden, g * update, sum(by_input, 0), sum(by_hidden, 0)};
      });
  if (!input_bias.is_defined()) results[3] = results[4] = Tensor();
  return results;
}

Tensors ops::_thnn_differentiable_lstm_cell_backward(const Tensor& grad_hy, const Tensor& grad_cy,
                                                     const Tensor& input_gates,
                                                     const Tensor& hidden_gates,
                                                     const Tensor& input_bias,
                                                     const Tensor& hidden_bias, const Tensor& cx,
                                                     const Tensor& cy) {
  if (!grad_hy.is_defined() && !grad_cy.is_defined()) return Tensors(5);
  const Tensors found = compute_all(
      {grad_hy, grad_cy, input_gates, hidden_gates, input_bias, hidden_bias, cx, cy},
      [](const Operands& in) {
        const Array& old_cell = in[6];
        const Arrays from_input = gates_of(in[2], in.optional(4), old_cell, 4);
        const Arrays from_state = gates_of(in[3], in.optional(5), old_cell, 4);
        const Array input = sigmoid(from_input[0] + from_state[0]);
        const Array forget = sigmoid(from_input[1] + from_state[1]);
        const Array candidate = tanh(from_input[2] + from_state[2]);
        const Array output = sigmoid(from_input[3] + from_state[3]);
        const Array squashed = tanh(in[7]);
        const Array by_hidden = in.optional(0).value_or(zeros_like(old_cell));
        const Array by_cell = by_hidden * output * tanh_slope(squashed) +
                              in.optional(1).value_or(zeros_like(old_cell));
        const Array by_gates = concatenate(
            {by_cell * candidate * sigmoid_slope(input), by_cell * old_cell * sigmoid_slope(forget),
             by_cell * input * tanh_slope(candidate), by_hidden * squashed * sigmoid_slope(output)},
            1);
        return Arrays{by_gates, by_cell * forget, sum(by_gates, 0)};
      });
  const Tensor by_bias = input_bias.is_defined() ? found[2] : Tensor();
  return {found[0], found[0], found[1], by_bias, by_bias};
}

}  // namespace treadle::torch
