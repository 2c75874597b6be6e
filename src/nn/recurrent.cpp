#include <algorithm>

#include "base/error.h"
#include "base/shape.h"
#include "ops/nn/recurrence.h"
#include "treadle/extension/nn.h"
#include "treadle/nn/linear.h"
#include "treadle/nn/recurrent.h"
#include "treadle/ops.h"

namespace treadle::nn {
namespace {

/// What `x` and the bias add to the gates at each step. One matmul serves the whole sequence.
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

/// The states are the cell and the hidden one.
Cell lstm_cell(const std::array<Activation, 5>& activations) {
  return [activations](const Array& term, const Array& recalled, const Arrays& states,
                       const Arrays& peepholes) -> Arrays {
    const auto activate = [&](int which, const Array& value) {
      if (activations[which]) return activations[which](value);
      return which == 2 || which == 4 ? tanh(value) : sigmoid(value);
    };
    const Arrays sums = split(term + recalled, 4, -1);
    const auto gate = [&](int which, const Array& seen) {
      return activate(which,
                      peepholes.empty() ? sums[which] : sums[which] + peepholes[which] * seen);
    };
    const Array& old = states[0];
    const Array memory = gate(1, old) * old + gate(0, old) * gate(2, old);
    return {memory, gate(3, memory) * activate(4, memory)};
  };
}

/// `cell` with one more state before its own: how far the end of each sequence lies ahead, which
/// changes by `change` at each step. Past the end, the other states stay.
Cell until_the_end(const Cell& cell, Index change) {
  return [cell, change](const Array& term, const Array& recalled, const Arrays& states,
                        const Arrays& parameters) {
    const Array is_running = states[0] > 0;
    Arrays next{states[0] + change};
    for (const Array& state : cell(term, recalled, {states.begin() + 1, states.end()}, parameters))
      next.push_back(where(is_running, state, states[next.size()]));
    return next;
  };
}

}  // namespace

Array gru_step(const Array& term, const Array& recalled, const Array& hidden) {
  return gru_cell(term, recalled, {hidden}, {})[0];
}

LstmStates lstm_step(const Array& term, const Array& recalled, const Array& cell) {
  const Arrays next = lstm_cell({})(term, recalled, {cell}, {});
  return {.hidden = next[1], .cell = next[0]};
}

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

LstmResult lstm(const Array& x, const RecurrentWeights& weights, const LstmOptions& options) {
  constexpr const char* op = "lstm";
  const Array terms = input_terms(op, x, weights, 4);
  const Index length = x.shape(-2);
  RecurrenceOperands operands{terms,
                              weights.hidden,
                              {first_state(op, options.cell, weights, terms),
                               first_state(op, options.hidden, weights, terms)},
                              {}};
  if (const OptionalArray& peepholes = options.peepholes) {
    const Shape wanted{4, weights.hidden.shape(1)};
    require(peepholes->shape() == wanted, op, "the peepholes must be {}, got shape {}", wanted,
            peepholes->shape());
    operands.parameters = unstack(*peepholes);
  }
  Cell cell = lstm_cell(options.activations);
  OptionalArray is_running;
  if (const OptionalArray& lengths = options.lengths) {
    require(is_integer(lengths->dtype()) && lengths->shape() == part(x.shape(), 0, -2), op,
            "needs an integer length for each sequence of shape {}, got {} of shape {}", x.shape(),
            lengths->dtype(), lengths->shape());
    const Array ends = expand_dims(astype(*lengths, Dtype::int64), -1);
    is_running = expand_dims(arange(0, length, 1, Dtype::int64) < ends, -1);
    operands.terms = where(*is_running, terms, 0);
    operands.states.insert(operands.states.begin(), options.reverse ? ends - (length - 1) : ends);
    cell = until_the_end(cell, options.reverse ? 1 : -1);
  }
  if (options.reverse) operands.terms = flip(operands.terms, -2);

  const bool has_own_activation =
      std::ranges::any_of(options.activations, [](const Activation& f) { return f != nullptr; });
  const Arrays states =
      (has_own_activation || is_running ? unroll_recurrence : recurrence)(cell, operands);
  const auto steps = [&](const Array& taken) {
    const Array ordered = options.reverse ? flip(taken, -2) : taken;
    return is_running ? where(*is_running, ordered, 0) : ordered;
  };
  const auto last = [](const Array& taken) { return subscript(taken, {Ellipsis{}, -1, Range{}}); };
  const Array& hidden = states.back();
  const Array& memory = states[states.size() - 2];
  return {{steps(hidden), steps(memory)}, {last(hidden), last(memory)}};
}

}  // namespace treadle::nn
