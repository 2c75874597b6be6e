// Recurrent layers and their cells.

#include "treadle/nn/recurrent.h"
#include "families/random.h"
#include "families/rnn.h"
#include "ops/nn/images.h"
#include "ops/nn/packed.h"

namespace treadle::torch {
namespace {

enum class Kind : std::uint8_t { tanh, relu, gru, lstm };

/// The table's names are those of the enumerators.
Kind kind_named(std::string_view name) {
  if (name == "tanh") return Kind::tanh;
  if (name == "relu") return Kind::relu;
  return name == "gru" ? Kind::gru : Kind::lstm;
}

/// One direction of one layer.
struct Cell {
  Kind kind;
  Array input_weight;
  Array hidden_weight;
  OptionalArray input_bias;
  OptionalArray hidden_bias;

  /// The outputs for `x` of (batch, steps, inputs). It advances `states`: the hidden one, and for
  /// an LSTM the cell's.
  Array run(const Array& x, Arrays& states) const {
    OptionalArray added = hidden_bias;
    OptionalArray recalled;
    if (kind == Kind::gru && added) {  // The reset gate scales the candidate's share of it.
      const Arrays parts = split(*added, 3);
      recalled = parts[2];
      added = concatenate({parts[0], parts[1], zeros_like(parts[2])});
    }
    if (input_bias) added = added ? *added + *input_bias : *input_bias;
    const nn::RecurrentWeights weights{input_weight, hidden_weight, added};
    if (kind == Kind::lstm) {
      const auto [steps, last] = nn::lstm(x, weights, {.hidden = states[0], .cell = states[1]});
      states = {last.hidden, last.cell};
      return steps.hidden;
    }
    nn::Activation activation;
    if (kind == Kind::relu) activation = [](const Array& a) { return where(a <= 0, 0, a); };
    Array outputs = kind == Kind::gru ? nn::gru(x, weights, recalled, states[0])
                                      : nn::rnn(x, weights, states[0], activation);
    states[0] = subscript(outputs, {Range{}, Index{-1}});
    return outputs;
  }
};

/// `parameters` are the two weights, and then any biases.
void check_cell(Kind kind, const Tensor* parameters, int count, Index inputs, Index hidden,
                Dtype dtype) {
  const Index gates = hidden * (kind == Kind::lstm ? 4 : kind == Kind::gru ? 3 : 1);
  require_tensor("the input weight", parameters[0], {gates, inputs}, dtype);
  require_tensor("the hidden weight", parameters[1], {gates, hidden}, dtype);
  for (int i = 2; i < count; ++i) {
    if (parameters[i].is_defined()) require_tensor("a bias", parameters[i], {gates}, dtype);
  }
}

/// Each state must have the `leading` sizes and then the hidden size, which is returned.
Index check_states(Kind kind, const Tensors& states, Shape leading, const Tensor& input) {
  require_floating(input);
  const std::size_t count = kind == Kind::lstm ? 2 : 1;
  require(states.size() == count, "needs {} initial states, got {}", count, states.size());
  leading.push_back(states[0].size(-1));
  for (const Tensor& state : states)
    require_tensor("an initial state", state, leading, input.dtype());
  return leading.back();
}

/// Steps in a row at which the same sequences are running.
struct Stretch {
  Index steps;
  Index batch;
};

Array rows_of(const Array& x, Index begin, Index end) { return subscript(x, {Range{begin, end}}); }

/// The packed rows of a stretch, from `first` on, as (batch, steps, features). It advances `first`.
Array next_piece(const Array& rows, Index& first, const Stretch& stretch) {
  const Index begin = std::exchange(first, first + stretch.steps * stretch.batch);
  return swapaxes(unflatten(rows_of(rows, begin, first), 0, {stretch.steps, stretch.batch}), 0, 1);
}

/// Takes each of `pieces`, which are (batch, steps, inputs), through `cell`.
Arrays run_through(const Cell& cell, Arrays pieces, Arrays& states, bool is_reversed) {
  for (std::size_t i = 0; i < pieces.size(); ++i) {
    Array& piece = pieces[is_reversed ? pieces.size() - 1 - i : i];
    const Index running = piece.shape(0);
    Arrays moved = states;
    for (Array& state : moved) state = rows_of(state, 0, running);
    piece = is_reversed ? flip(cell.run(flip(piece, 1), moved), 1) : cell.run(piece, moved);
    for (std::size_t j = 0; j < states.size(); ++j) {
      const Index batch = states[j].shape(0);
      states[j] =
          running == batch ? moved[j] : concatenate({moved[j], rows_of(states[j], running, batch)});
    }
  }
  return pieces;
}

struct Network {
  Kind kind;
  Tensors states;
  Tensors parameters;
  bool has_biases;
  Index layers;
  double dropout;
  bool train;
  bool is_bidirectional;

  int directions() const { return is_bidirectional ? 2 : 1; }
  int each() const { return has_biases ? 4 : 2; }

  void check(const Tensor& input, Index batch) const {
    const Index cells = std::ssize(parameters) / each();
    require(
        layers > 0 && layers <= cells && layers * directions() * each() == std::ssize(parameters),
        "each of {} layers needs {} parameters, got {} in all", layers, directions() * each(),
        parameters.size());
    const Index hidden = check_states(kind, states, {cells, batch}, input);
    for (Index i = 0; i < cells; ++i) {
      const Index inputs = i < directions() ? input.size(-1) : hidden * directions();
      check_cell(kind, &parameters[i * each()], each(), inputs, hidden, input.dtype());
    }
  }

  /// The mask is drawn in the order of packed rows, as PyTorch draws it.
  void drop_out(Arrays& pieces) const {
    Index rows = 0;
    for (const Array& piece : pieces) rows += piece.shape(0) * piece.shape(1);
    const Tensor kept(ones({rows, pieces[0].shape(2)}, pieces[0].dtype()));
    const Array mask = ops::dropout(kept, dropout, true).array();
    Index first = 0;
    for (Array& piece : pieces)
      piece = piece * next_piece(mask, first, {piece.shape(1), piece.shape(0)});
  }

  /// Replaces `pieces` with the last layer's outputs, and returns the last states. `in` has the
  /// parameters, the input and the initial states.
  Arrays run(const Operands& in, Arrays& pieces) const {
    std::vector<Arrays> finals(states.size());
    for (Index layer = 0; layer < layers; ++layer) {
      if (layer > 0 && train && dropout != 0) drop_out(pieces);
      const auto run_cell = [&](int direction) {
        const Index number = layer * directions() + direction;
        const std::size_t at = number * each();
        const Cell cell{kind, in[at], in[at + 1], has_biases ? in.optional(at + 2) : std::nullopt,
                        has_biases ? in.optional(at + 3) : std::nullopt};
        Arrays current = in.all(parameters.size() + 1);
        for (Array& state : current) state = subscript(state, {number});
        Arrays outputs = run_through(cell, pieces, current, direction == 1);
        for (std::size_t i = 0; i < finals.size(); ++i) finals[i].push_back(current[i]);
        return outputs;
      };
      Arrays outputs = run_cell(0);
      if (is_bidirectional) {
        const Arrays backwards = run_cell(1);
        for (std::size_t i = 0; i < outputs.size(); ++i)
          outputs[i] = concatenate({outputs[i], backwards[i]}, 2);
      }
      pieces = std::move(outputs);
    }
    Arrays stacked;
    for (const Arrays& by_cell : finals) stacked.push_back(stack(by_cell));
    return stacked;
  }

  /// The output that `join` makes of the pieces, which `cut` makes of the input; then the states.
  Tensors apply(const Tensor& input, FunctionRef<Arrays(const Array&)> cut,
                FunctionRef<Array(Arrays)> join) const {
    Tensors arguments = parameters;
    arguments.push_back(input);
    arguments.insert(arguments.end(), states.begin(), states.end());
    return compute_all(arguments, [&](const Operands& in) {
      Arrays pieces = cut(in[parameters.size()]);
      Arrays results = run(in, pieces);
      results.insert(results.begin(), join(pieces));
      return results;
    });
  }

  Tensors on_padded(const Tensor& input, bool batch_first) const {
    require(input.dim() == 3 && input.size(batch_first ? 1 : 0) > 0,
            "the input must have 3 dimensions and at least one step, got sizes {}", input.sizes());
    check(input, input.size(batch_first ? 0 : 1));
    const auto turned = [&](const Array& x) { return batch_first ? x : swapaxes(x, 0, 1); };
    return apply(
        input, [&](const Array& x) { return Arrays{turned(x)}; },
        [&](const Arrays& pieces) { return turned(pieces[0]); });
  }

  Tensors on_packed(const Tensor& data, const Tensor& batch_sizes) const {
    require(data.dim() == 2, "the packed data must have 2 dimensions, got sizes {}", data.sizes());
    std::vector<Stretch> stretches;
    for (const Index batch : checked_batch_sizes(batch_sizes, data)) {
      if (stretches.empty() || stretches.back().batch != batch) stretches.push_back({0, batch});
      ++stretches.back().steps;
    }
    check(data, stretches.front().batch);
    const auto cut = [&](const Array& rows) {
      Arrays pieces;
      pieces.reserve(stretches.size());
      Index first = 0;
      for (const Stretch& stretch : stretches) pieces.push_back(next_piece(rows, first, stretch));
      return pieces;
    };
    return apply(data, cut, [](Arrays pieces) {
      for (Array& piece : pieces) piece = flatten(swapaxes(piece, 0, 1), 0, 1);
      return concatenate(pieces);
    });
  }
};

}  // namespace

Tensors ops::rnn_padded(std::string_view cell, const Tensor& input, const Tensors& hx,
                        const Tensors& params, bool has_biases, Index num_layers, double dropout,
                        bool train, bool bidirectional, bool batch_first) {
  return Network{kind_named(cell), hx,      params, has_biases,
                 num_layers,       dropout, train,  bidirectional}
      .on_padded(input, batch_first);
}

Tensors ops::rnn_packed(std::string_view cell, const Tensor& data, const Tensor& batch_sizes,
                        const Tensors& hx, const Tensors& params, bool has_biases, Index num_layers,
                        double dropout, bool train, bool bidirectional) {
  return Network{kind_named(cell), hx,      params, has_biases,
                 num_layers,       dropout, train,  bidirectional}
      .on_packed(data, batch_sizes);
}

Tensors ops::rnn_cell(const std::string& cell, const Tensor& input, const Tensors& hx,
                      const Tensor& w_ih, const Tensor& w_hh, const Tensor& b_ih,
                      const Tensor& b_hh) {
  const Kind kind = kind_named(cell);
  require(input.dim() == 2, "the input must be (batch, features), got sizes {}", input.sizes());
  const Index hidden = check_states(kind, hx, {input.size(0)}, input);
  Tensors arguments{w_ih, w_hh, b_ih, b_hh, input};
  check_cell(kind, arguments.data(), 4, input.size(1), hidden, input.dtype());
  arguments.insert(arguments.end(), hx.begin(), hx.end());
  return compute_all(arguments, [&](const Operands& in) {
    Arrays next = in.all(5);
    Cell{kind, in[0], in[1], in.optional(2), in.optional(3)}.run(expand_dims(in[4], 1), next);
    return next;
  });
}

}  // namespace treadle::torch
