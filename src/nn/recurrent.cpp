#include "base/error.h"
#include "treadle/nn/functional.h"
#include "treadle/ops.h"

namespace treadle::nn {
namespace {

/// What `x` and the bias add to the gates at each step. One product serves the whole sequence.
Arrays input_terms(const char* op, const Array& x, const RecurrentWeights& weights, Index gates) {
  const Array& recurrent = weights.hidden;
  require(recurrent.ndim() == 2 && weights.input.ndim() == 2 &&
              recurrent.shape(0) == gates * recurrent.shape(1) &&
              recurrent.shape(0) == weights.input.shape(0),
          op, "the weights must be ({} * hidden, inputs) and ({} * hidden, hidden), got {} and {}",
          gates, gates, weights.input.shape(), recurrent.shape());
  require(x.ndim() >= 2 && x.shape(-2) > 0 && x.shape(-1) == weights.input.shape(1), op,
          "the input must be (..., length, {}) with at least one step, got shape {}",
          weights.input.shape(1), x.shape());
  Arrays steps = split(linear(x, weights.input, weights.bias), x.shape(-2), -2);
  for (Array& step : steps) step = squeeze(step, -2);
  return steps;
}

/// The state before the first step, with the leading axes of that step's input term.
Array first_state(const char* op, const OptionalArray& given, const RecurrentWeights& weights,
                  const Array& term) {
  Shape shape = term.shape();
  shape.back() = weights.hidden.shape(1);
  if (!given) return zeros(shape, term.dtype());
  require(given->ndim() > 0 && given->shape(-1) == shape.back(), op,
          "the initial state must be {}, got shape {}", shape, given->shape());
  return broadcast_to(*given, broadcast_shapes(given->shape(), shape));
}

}  // namespace

Array rnn(const Array& x, const RecurrentWeights& weights, const OptionalArray& hidden,
          const Activation& activation) {
  const Arrays terms = input_terms("rnn", x, weights, 1);
  Array state = first_state("rnn", hidden, weights, terms[0]);
  Arrays states;
  for (const Array& term : terms) {
    const Array gate = term + linear(state, weights.hidden);
    state = activation ? activation(gate) : tanh(gate);
    states.push_back(state);
  }
  return stack(states, -2);
}

Array gru(const Array& x, const RecurrentWeights& weights, const OptionalArray& candidate_bias,
          const OptionalArray& hidden) {
  const Arrays terms = input_terms("gru", x, weights, 3);
  Array state = first_state("gru", hidden, weights, terms[0]);
  Arrays states;
  for (const Array& term : terms) {
    const Arrays from_input = split(term, 3, -1);
    const Arrays from_state = split(linear(state, weights.hidden), 3, -1);
    const Array reset = sigmoid(from_input[0] + from_state[0]);
    const Array update = sigmoid(from_input[1] + from_state[1]);
    const Array recalled = candidate_bias ? from_state[2] + *candidate_bias : from_state[2];
    const Array candidate = tanh(from_input[2] + reset * recalled);
    state = (1 - update) * candidate + update * state;
    states.push_back(state);
  }
  return stack(states, -2);
}

LstmStates lstm(const Array& x, const RecurrentWeights& weights, const OptionalArray& hidden,
                const OptionalArray& cell) {
  const Arrays terms = input_terms("lstm", x, weights, 4);
  Array state = first_state("lstm", hidden, weights, terms[0]);
  Array memory = first_state("lstm", cell, weights, terms[0]);
  Arrays states;
  Arrays memories;
  for (const Array& term : terms) {
    const Arrays gates = split(term + linear(state, weights.hidden), 4, -1);
    memory = sigmoid(gates[1]) * memory + sigmoid(gates[0]) * tanh(gates[2]);
    state = sigmoid(gates[3]) * tanh(memory);
    states.push_back(state);
    memories.push_back(memory);
  }
  return {stack(states, -2), stack(memories, -2)};
}

}  // namespace treadle::nn
