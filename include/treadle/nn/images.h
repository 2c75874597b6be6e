#pragma once

// Formulas for images, which are (batch, positions..., channels).

#include <cstdint>

#include "treadle/nn/functional.h"

TREADLE_PUBLIC_BEGIN
namespace treadle::nn {

enum class PoolKind : std::uint8_t { max, average, l2_norm };

/// Each list has one number for each position axis.
struct PoolWindow {
  Shape size;
  Shape stride;
  Shape dilation;
  Shape padding_before;
  Shape padding_after;
  /// Whether an average counts the padding, as zeros.
  bool counts_padding = false;
};
/// The maximum, the mean or the root of the sum of squares of each window of a floating `x`. Values
/// that tie for a maximum share the gradient, and a norm of zero has none.
Array pool_general(const Array& x, PoolKind kind, const PoolWindow& window);

/// `upsample` to the given `lengths`. `nearest` takes input `floor(i * length before / length
/// after)`, as PyTorch does.
Array resize_to(const Array& x, const Shape& lengths, const UpsampleOptions& options = {});

/// For each example, the sum over positions of the product of each pair of channels.
Array gram_matrix(const Array& x);

struct Standardized {
  /// In at least float32.
  Array output;
  /// The mean and the biased variance. The axes stay, with length one.
  Statistics statistics;
};
/// `(x - mean) / sqrt(variance + eps) * gain + shift`, with the statistics of `x` over `axes`.
Standardized standardize(const Array& x, const AxisSet& axes, const OptionalArray& gain,
                         const OptionalArray& shift, double eps);

struct FoldedWeights {
  Array weight;
  Array bias;
};
/// The one linear map or convolution that equals the given one followed by `batch_norm` with
/// `running` statistics, `gain` and `shift`. The first axis of `weight` counts its outputs.
FoldedWeights fold_batch_norm(const Array& weight, const OptionalArray& bias,
                              const Statistics& running, const OptionalArray& gain,
                              const OptionalArray& shift, double eps);

}  // namespace treadle::nn
TREADLE_PUBLIC_END
