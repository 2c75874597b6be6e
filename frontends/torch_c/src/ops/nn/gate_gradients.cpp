// The gradients of one step of a GRU or an LSTM, by the sums that enter its gates.

#include "compute.h"
#include "families/rnn.h"
#include "treadle/extension/nn.h"

namespace treadle::torch {
namespace {

/// The sums that enter the `count` gates of a cell, with the sizes that `state` calls for.
Array gates_of(const Array& products, const OptionalArray& bias, const Array& state, Index count) {
  require(
      state.ndim() == 2 && products.shape() == Shape{state.shape(0), count * state.shape(1)},
      "the gates must be (batch, {} * hidden) and the state (batch, hidden), got sizes {} and {}",
      count, products.shape(), state.shape());
  return bias ? products + *bias : products;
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
        const Array& state = in[3];
        const Arrays primals{gates_of(in[1], in.optional(4), state, 3),
                             gates_of(in[2], in.optional(5), state, 3), state};
        const auto step = [](const Arrays& x) { return Arrays{nn::gru_step(x[0], x[1], x[2])}; };
        const Arrays found = vjp(step, primals, {broadcast_to(in[0], state.shape())}).gradients;
        return Arrays{found[0], found[1], found[2], sum(found[0], 0), sum(found[1], 0)};
      });
  if (!input_bias.is_defined()) results[3] = results[4] = Tensor();
  return results;
}

// Not the derivative of `lstm_step`, which would compute the new cell and ignore `cy`.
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
        const Arrays sums = split(gates_of(in[2], in.optional(4), old_cell, 4) +
                                      gates_of(in[3], in.optional(5), old_cell, 4),
                                  4, 1);
        const Array input = sigmoid(sums[0]);
        const Array forget = sigmoid(sums[1]);
        const Array candidate = tanh(sums[2]);
        const Array output = sigmoid(sums[3]);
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
