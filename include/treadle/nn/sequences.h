#pragma once

// Formulas for sequences, with more options than those of treadle/nn/functional.h.

#include <array>

#include "treadle/nn/functional.h"

TREADLE_PUBLIC_BEGIN
namespace treadle::nn {

struct PeepholeLstmOptions {
  /// (4, hidden). Each gate also sees its row times the cell: the output gate the new cell, and the
  /// others the old one.
  OptionalArray peepholes = std::nullopt;
  /// For the four gates, and then for the cell on its way out. An empty one is that of `lstm`.
  std::array<Activation, 5> activations = {};
  /// The initial states, (batch, hidden).
  OptionalArray hidden = std::nullopt;
  OptionalArray cell = std::nullopt;
  /// (batch). A step past the end of its sequence gives zeros and leaves the states alone.
  OptionalArray lengths = std::nullopt;
  /// Goes from the last step to the first.
  bool reverse = false;
};
struct PeepholeLstmResult {
  /// (batch, length, hidden)
  Array outputs;
  LstmStates last;
};
/// `lstm` of an `x` of (batch, length, inputs).
PeepholeLstmResult peephole_lstm(const Array& x, const RecurrentWeights& weights,
                                 const PeepholeLstmOptions& options = {});

/// `multi_head_attention` with an additive `mask`, in which each probability is dropped with the
/// chance `p`. Unless that is zero, it holds all scores in memory.
Array attention_with_dropout(const Array& queries, const Array& keys, const Array& values,
                             Index heads, const OptionalArray& mask, double p);

/// `table` with each row that `indices` names scaled down to a `p`-norm of at most `max_norm`.
Array limit_row_norms(const Array& table, const Array& indices, double max_norm, double p = 2);

/// What each lookup's gradient is multiplied by, in the shape of `indices`: zero for
/// `padding_index`, and otherwise one, or with `by_frequency` one over the lookups of its row.
Array lookup_gradient_scales(const Array& indices, Index rows, std::optional<Index> padding_index,
                             bool by_frequency, Dtype dtype = Dtype::float32);

}  // namespace treadle::nn
TREADLE_PUBLIC_END
