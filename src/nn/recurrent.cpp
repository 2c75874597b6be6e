#include "base/error.h"
#include "base/shape.h"
#include "ops/recurrence.h"
#include "treadle/nn/functional.h"
#include "treadle/ops.h"

namespace treadle::nn {
namespace {

/// What `x` and the bias add to the gates at each step. One product serves the whole sequence.
Array input_terms(const char* op, const Array& x, const RecurrentWeights& weights, Index gates) {
  const Array& recurrent = weights.hidden;
  require(recurrent.ndim() == 2 && weights.input.ndim() == 2 &&
              recurrent.shape(0) == gates * recurrent.shape(1) &&
              recurrent.shape(0) == weights.input.shape(0),
          op, "the weights must be ({} * hidden, inputs) and ({} * hidden, hidden), got {} and {}",
          gates, gates, weights.input.shape(), recurrent.shape());
  require(x.ndim() >= 2 && x.shape(-2) > 0 && x.shape(-1) == weights.input.shape(1), op,
          "the input must be (..., length, {}) with at least one step, got shape {}",
          weights.input.shape(1), x.shape());
  return linear(x, weights.input, weights.bias);
}

/// The state before the first step, with the leading axes of the input's terms.
Array first_state(const char* op, const OptionalArray& given, const RecurrentWeights& weights,
                  const Array& terms) {
  const Shape shape = join(part(terms.shape(), 0, -2), {weights.hidden.shape(1)});
  if (!given) return zeros(shape, terms.dtype());
  require(given->ndim() > 0 && given->shape(-1) == shape.back(), op,
          "the initial state must be {}, got shape {}", shape, given->shape());
  return broadcast_to(*given, broadcast_shapes(given->shape(), shape));
}

Arrays gru_cell(const Array& term, const Array& recalled, const Arrays& states,
                const Arrays& candidate_bias) {
  const Arrays from_input = split(term, 3, -1);
  const Arrays from_state = split(recalled, 3, -1);
  const Array reset = sigmoid(from_input[0] + from_state[0]);
  const Array update = sigmoid(from_input[1] + from_state[1]);
  const Array biased = candidate_bias.empty() ? from_state[2] : from_state[2] + candidate_bias[0];
  const Array candidate = tanh(from_input[2] + reset * biased);
  return {(1 - update) * candidate + update * states[0]};
}

Arrays lstm_cell(const Array& term, const Array& recalled, const Arrays& states,
                 const Arrays& /*parameters*/) {
  const Arrays gates = split(term + recalled, 4, -1);
  const Array memory = sigmoid(gates[1]) * states[0] + sigmoid(gates[0]) * tanh(gates[2]);
  return {memory, sigmoid(gates[3]) * tanh(memory)};
}

}  // namespace

Array rnn(const Array& x, const RecurrentWeights& weights, const OptionalArray& hidden,
          const Activation& activation) {
  const Array terms = input_terms("rnn", x, weights, 1);
  const Array state = first_state("rnn", hidden, weights, terms);
  const Cell cell = [activation](const Array& term, const Array& recalled, const Arrays& /*states*/,
                                 const Arrays& /*parameters*/) -> Arrays {
    return {activation ? activation(term + recalled) : tanh(term + recalled)};
  };
  return (activation ? unroll_recurrence : recurrence)(cell,
                                                       {terms, weights.hidden, {state}, {}})[0];
}

Array gru(const Array& x, const RecurrentWeights& weights, const OptionalArray& candidate_bias,
          const OptionalArray& hidden) {
  const Array terms = input_terms("gru", x, weights, 3);
  const Array state = first_state("gru", hidden, weights, terms);
  return recurrence(
      gru_cell,
      {terms, weights.hidden, {state}, candidate_bias ? Arrays{*candidate_bias} : Arrays{}})[0];
}

LstmStates lstm(const Array& x, const RecurrentWeights& weights, const OptionalArray& hidden,
                const OptionalArray& cell) {
  const Array terms = input_terms("lstm", x, weights, 4);
  const Array state = first_state("lstm", hidden, weights, terms);
  const Array memory = first_state("lstm", cell, weights, terms);
  const Arrays states = recurrence(lstm_cell, {terms, weights.hidden, {memory, state}, {}});
  return {states[1], states[0]};
}

}  // namespace treadle::nn
