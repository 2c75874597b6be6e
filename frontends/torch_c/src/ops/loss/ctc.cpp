// Connectionist temporal classification.

#include <algorithm>
#include <cmath>

#include "families/loss.h"
#include "ops/loss/losses.h"
#include "ops/reduce/folding.h"
#include "ops/shape/places.h"

namespace treadle::torch {
namespace {

Array vector_of(const Shape& numbers) {
  return Array::from(std::vector<Index>(numbers.begin(), numbers.end()));
}

Shape lengths_in(const Tensor& lengths) {
  require(is_integer(lengths.dtype()), "lengths must be integers, got {}", lengths.dtype());
  const std::vector<Index> numbers = lengths.array().to_vector<Index>();
  return {numbers.begin(), numbers.end()};
}

// A row for each example, as long as the longest. `targets` has such rows, or all end to end.
Array padded_targets(const Tensor& targets, const Shape& lengths, Index classes) {
  require(targets.dtype() == Dtype::int64 || targets.dtype() == Dtype::int32,
          "the targets must be int32 or int64, got {}", targets.dtype());
  const Index examples = std::ssize(lengths);
  const bool has_rows = targets.dim() == 2 && targets.size(0) == examples;
  require(has_rows || targets.dim() == 1,
          "the targets must be a vector or have {} rows, got sizes {}", examples, targets.sizes());
  Index longest = 0;
  Index total = 0;
  for (const Index length : lengths) {
    require(length >= 0 && length <= targets.size(-1), "target lengths must be in [0, {}], got {}",
            targets.size(-1), length);
    longest = std::max(longest, length);
    total += length;
  }
  require(has_rows || total == targets.numel(), "the target lengths add up to {}, and not to {}",
          total, targets.numel());

  const std::vector<Index> given = targets.array().to_vector<Index>();
  std::vector<Index> padded(count_of({examples, longest}));
  Index start = 0;
  for (Index example = 0; example < examples; ++example) {
    std::copy_n(given.begin() + start, lengths[example], padded.begin() + example * longest);
    start += has_rows ? targets.size(1) : lengths[example];
  }
  return checked_positions(Array::from(padded, Shape{examples, longest}), classes);
}

struct Alignment {
  const Tensor& targets;
  const Shape& input_lengths;
  const Shape& target_lengths;
  Index blank;
  bool zero_infinity;

  // PyTorch's gradient is the true one plus the probabilities, as if the input came from a
  // `log_softmax`. For an infinite loss it is NaN, or else zero.
  nn::losses::CtcResult of(const Array& x) const {
    require(x.ndim() == 3, "the input must have three dimensions, got sizes {}", x.shape());
    nn::losses::CtcResult result =
        nn::losses::ctc_loss(x, padded_targets(targets, target_lengths, x.shape(2)), input_lengths,
                             target_lengths, blank);
    if (!is_recording()) return result;
    const Array is_running =
        steps_along(x.shape(0), 0, 3) < expand_dims(vector_of(input_lengths), 1);
    const Array probabilities = sum(exp(where(is_running, x, 0)), {0, 2});
    const double if_infinite = zero_infinity ? 0 : NAN;
    result.losses = with_gradient(result.losses, Arrays{result.losses, probabilities},
                                  [if_infinite](const Array& g, const Arrays&, const Array& y) {
                                    return Arrays{g, where(isinf(y), if_infinite, g)};
                                  });
    return result;
  }
};

}  // namespace

Tensors ops::_ctc_loss(const Tensor& log_probs, const Tensor& targets, const Shape& input_lengths,
                       const Shape& target_lengths, Index blank, bool zero_infinity) {
  const Alignment alignment{targets, input_lengths, target_lengths, blank, zero_infinity};
  return compute_all({log_probs}, [&](const Array& x) {
    const nn::losses::CtcResult result = alignment.of(x);
    return Arrays{result.losses, result.log_alphas};
  });
}

Tensor ops::ctc_loss(const Tensor& log_probs, const Tensor& targets, const Shape& input_lengths,
                     const Shape& target_lengths, Index blank, Index reduction,
                     bool zero_infinity) {
  const Alignment alignment{targets, input_lengths, target_lengths, blank, zero_infinity};
  return compute({log_probs}, [&](const Array& x) {
    Array each = alignment.of(x).losses;
    if (zero_infinity) each = where(isposinf(each), 0, each);
    if (reduction_of(reduction) == Reduction::mean)
      each = each / astype(maximum(vector_of(target_lengths), 1), each.dtype());
    return reduced(each, reduction);
  });
}

Tensor ops::ctc_loss(const Tensor& log_probs, const Tensor& targets, const Tensor& input_lengths,
                     const Tensor& target_lengths, Index blank, Index reduction,
                     bool zero_infinity) {
  return ctc_loss(log_probs, targets, lengths_in(input_lengths), lengths_in(target_lengths), blank,
                  reduction, zero_infinity);
}

// The results of the forward pass are computed again.
Tensor ops::_ctc_loss_backward(const Tensor& grad, const Tensor& log_probs, const Tensor& targets,
                               const Shape& input_lengths, const Shape& target_lengths,
                               const Tensor& /*neg_log_likelihood*/, const Tensor& /*log_alpha*/,
                               Index blank, bool zero_infinity) {
  require(grad.dim() == 1 && grad.numel() == std::ssize(input_lengths),
          "the gradient must have one element for each example, got sizes {}", grad.sizes());
  const Alignment alignment{targets, input_lengths, target_lengths, blank, zero_infinity};
  return compute({grad, log_probs}, [&](const Array& g, const Array& x) {
    return pull_back([&](const Array& a) { return alignment.of(a).losses; }, x, g);
  });
}

}  // namespace treadle::torch
