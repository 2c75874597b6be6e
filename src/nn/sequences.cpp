#include "treadle/nn/sequences.h"

#include <cmath>

#include "base/error.h"
#include "nn/precision.h"
#include "treadle/linalg.h"
#include "treadle/ops.h"
#include "treadle/transforms.h"

namespace treadle::nn {
namespace {

/// `split` along axis 1, whose gradient is one concatenation. That of each plain slice would be as
/// large as the whole.
Arrays cut_into(const Array& x, Index count) {
  CustomRules rules;
  rules.vjp = [](const Arrays& /*arguments*/, const Arrays& cotangents, const Arrays& /*outputs*/) {
    return Arrays{concatenate(cotangents, 1)};
  };
  return custom_function([count](const Arrays& whole) { return split(whole[0], count, 1); },
                         rules)({x});
}

void check_lstm(const Array& x, const RecurrentWeights& weights,
                const PeepholeLstmOptions& options) {
  constexpr const char* op = "peephole_lstm";
  require(x.ndim() == 3 && x.shape(1) > 0 && weights.hidden.ndim() == 2, op,
          "needs an input (batch, length, inputs) with at least one step and a hidden weight "
          "(4 * hidden, hidden), got {} and {}",
          x.shape(), weights.hidden.shape());
  const Index hidden = weights.hidden.shape(1);
  const auto check = [&](const char* name, const OptionalArray& given, const Shape& shape) {
    if (!given) return;
    require(given->shape() == shape, op, "the {} must be {} for an input of shape {}, got {}", name,
            shape, x.shape(), given->shape());
  };
  check("input weight", weights.input, {4 * hidden, x.shape(2)});
  check("hidden weight", weights.hidden, {4 * hidden, hidden});
  check("peepholes", options.peepholes, {4, hidden});
  check("initial state", options.hidden, {x.shape(0), hidden});
  check("initial cell", options.cell, {x.shape(0), hidden});
  check("lengths", options.lengths, {x.shape(0)});
}

}  // namespace

PeepholeLstmResult peephole_lstm(const Array& x, const RecurrentWeights& weights,
                                 const PeepholeLstmOptions& options) {
  check_lstm(x, weights, options);
  Arrays steps = cut_into(flatten(linear(x, weights.input, weights.bias), 1), x.shape(1));
  const Arrays peepholes = options.peepholes ? unstack(*options.peepholes) : Arrays{};
  const auto activate = [&](int which, const Array& value) {
    if (options.activations[which]) return options.activations[which](value);
    return which == 2 || which == 4 ? tanh(value) : sigmoid(value);
  };
  const Array nothing = zeros({x.shape(0), weights.hidden.shape(1)}, steps[0].dtype());
  LstmStates states{options.hidden.value_or(nothing), options.cell.value_or(nothing)};
  for (Index i = 0; i < x.shape(1); ++i) {
    const Index time = options.reverse ? x.shape(1) - 1 - i : i;
    const OptionalArray is_running =
        options.lengths ? OptionalArray(expand_dims(*options.lengths > time, 1)) : std::nullopt;
    const Array term = is_running ? where(*is_running, steps[time], 0) : steps[time];
    const Arrays sums = cut_into(linear(states.hidden, weights.hidden, term), 4);
    const auto gate = [&](int which, const Array& seen) {
      return activate(which,
                      peepholes.empty() ? sums[which] : sums[which] + peepholes[which] * seen);
    };
    const Array& old = states.cell;
    const Array cell = gate(1, old) * old + gate(0, old) * gate(2, old);
    const Array hidden = gate(3, cell) * activate(4, cell);
    if (is_running) {
      steps[time] = where(*is_running, hidden, 0);
      states = {where(*is_running, hidden, states.hidden), where(*is_running, cell, old)};
    } else {
      steps[time] = hidden;
      states = {hidden, cell};
    }
  }
  return {stack(steps, 1), states};
}

Array attention_with_dropout(const Array& queries, const Array& keys, const Array& values,
                             Index heads, const OptionalArray& mask, double p) {
  Array whole = multi_head_attention(queries, keys, values, heads, {.mask = mask});
  if (p == 0) return whole;  // Otherwise it has only checked the arguments.
  const auto by_head = [&](const Array& x) {
    return swapaxes(unflatten(widen(x), 2, {heads, -1}), 1, 2);
  };
  const Array q = by_head(queries);
  Array scores =
      matmul(q * (1 / std::sqrt(static_cast<double>(q.shape(-1)))), swapaxes(by_head(keys), 2, 3));
  const Array is_hidden = mask ? isneginf(*mask) : Array(false);
  if (mask) scores = where(is_hidden, finfo(scores.dtype()).min, scores + *mask);
  const Array shares = dropout(where(is_hidden, 0, softmax(scores, -1)), p);
  return narrow(flatten(swapaxes(matmul(shares, by_head(values)), 1, 2), 2), whole);
}

Array limit_row_norms(const Array& table, const Array& indices, double max_norm, double p) {
  require(table.ndim() == 2 && max_norm >= 0 && p > 0, "limit_row_norms",
          "needs a matrix, a norm of at least zero and a positive p, got shape {}, {} and {}",
          table.shape(), max_norm, p);
  const Array rows = widen(take(table, indices, 0));
  const Array norms = expand_dims(linalg::norm(rows, p, -1), -1);
  const Array is_long = norms > max_norm;  // The others are kept from dividing by zero.
  const Array limited = where(is_long, rows * (max_norm / where(is_long, norms, 1)), rows);
  return subscript_update(table, {indices}, narrow(limited, table));
}

Array lookup_gradient_scales(const Array& indices, Index rows, std::optional<Index> padding_index,
                             bool by_frequency, Dtype dtype) {
  Array scales = ones(indices.shape(), dtype);
  if (by_frequency)
    scales =
        1 / take(subscript_update(zeros({rows}, dtype), {indices}, 1, Update::add), indices, 0);
  return padding_index ? where(astype(indices, Dtype::int64) == *padding_index, 0, scales) : scales;
}

}  // namespace treadle::nn
