#pragma once

// Parts of the layers, for front ends that put them together in their own way.

#include "treadle/nn/normalization.h"
#include "treadle/nn/recurrent.h"

TREADLE_PUBLIC_BEGIN
namespace treadle::nn {

/// `standardize` of each run of neighbouring channels in each example of (batch, positions...,
/// channels). `gamma` and `beta` are (channels), and the statistics are (batch, groups).
Standardized standardize_groups(const Array& x, Index groups, const OptionalArray& gamma,
                                const OptionalArray& beta, double eps);

/// `running` after `observed` has got the share `momentum` of it, in at least float32. If that
/// holds a statistic for each of several examples, their mean counts.
Array running_average(const Array& running, const Array& observed, double momentum);

/// What each lookup's gradient is multiplied by, in the shape of `indices`: zero for
/// `padding_index`, and otherwise one, or with `by_frequency` one over the lookups of its row.
Array lookup_gradient_scales(const Array& indices, Index rows, std::optional<Index> padding_index,
                             bool by_frequency, Dtype dtype = Dtype::float32);

/// The values of `x` at the `positions` of `argmax_pool`, which have its batch and its channels.
Array take_positions(const Array& x, const Array& positions);

// One step, given what the input and the hidden state each add to the gates, with their biases.
Array gru_step(const Array& term, const Array& recalled, const Array& hidden);
LstmStates lstm_step(const Array& term, const Array& recalled, const Array& cell);

}  // namespace treadle::nn
TREADLE_PUBLIC_END
