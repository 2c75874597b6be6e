#include <cmath>

#include "base/error.h"
#include "nn/precision.h"
#include "ops/nn/path_sums.h"
#include "treadle/nn/activations.h"
#include "treadle/nn/losses.h"
#include "treadle/ops.h"

namespace treadle::nn::losses {
namespace {

void require_targets(const char* op, const Array& targets, int ndim, Index examples) {
  require(is_integer(targets.dtype()), op, "class numbers must be integers, got {}",
          targets.dtype());
  require(targets.ndim() == ndim && targets.shape(0) == examples, op,
          "the targets need {} axes, the first of length {}, got shape {}", ndim, examples,
          targets.shape());
}

void require_scores(const char* op, const Array& scores) {
  require(scores.ndim() == 2 && scores.shape(1) > 0, op,
          "the scores must be (examples, classes), got shape {}", scores.shape());
}

Array numbers_below(Index count) { return arange(0, count, 1, Dtype::int64); }

// Which classes each row of `labels` names.
Array named_classes(const Array& labels, Index classes) {
  return any(expand_dims(labels, -1) == numbers_below(classes), 1);
}

Array length_column(const Shape& lengths, Index examples, Index limit, const char* of) {
  require(std::ssize(lengths) == examples, "ctc_loss", "needs {} {} lengths, got {}", examples, of,
          lengths);
  for (const Index length : lengths) {
    require(length >= 0 && length <= limit, "ctc_loss", "{} lengths must be in [0, {}], got {}", of,
            limit, length);
  }
  return Array::from(std::vector<Index>(lengths.begin(), lengths.end()), Shape{examples, 1});
}

// The labels of each row with a blank before, between and after them.
Array with_blanks(const Array& targets, const Array& lengths, Index blank) {
  const Index count = targets.shape(1);
  const Array labels = where(numbers_below(count) < lengths, astype(targets, Dtype::int64), blank);
  return subscript_update(full({targets.shape(0), 2 * count + 1}, blank, Dtype::int64),
                          {Range{}, Range{.start = 1, .step = 2}}, labels);
}

}  // namespace

Array multi_margin_loss(const Array& scores, const Array& targets, double p, double margin) {
  require_scores("multi_margin_loss", scores);
  require_targets("multi_margin_loss", targets, 1, scores.shape(0));
  require(p >= 1, "multi_margin_loss", "p must be at least one, got {}", p);
  const Array x = widen(scores);
  const Array labels = expand_dims(astype(targets, Dtype::int64), 1);
  const Array excess = relu(margin - take_along_axis(x, labels) + x);
  const Array is_target = named_classes(labels % x.shape(1), x.shape(1));
  return narrow(mean(where(is_target, 0, p == 1 ? excess : power(excess, p)), 1), scores);
}

Array multilabel_margin_loss(const Array& scores, const Array& targets) {
  require_scores("multilabel_margin_loss", scores);
  require_targets("multilabel_margin_loss", targets, 2, scores.shape(0));
  const Array x = widen(scores);
  const Array labels = astype(targets, Dtype::int64);
  const Array is_listed = cumsum(labels < 0, 1) == 0;
  const Array is_other = !named_classes(where(is_listed, labels, -1), x.shape(1));
  const Array chosen = take_along_axis(x, where(is_listed, labels, 0));
  const Array excess = relu(1 - expand_dims(chosen, 2) + expand_dims(x, 1));
  const Array counts = expand_dims(is_listed, 2) & expand_dims(is_other, 1);
  return narrow(sum(where(counts, excess, 0), {1, 2}) / x.shape(1), scores);
}

CtcResult ctc_loss(const Array& log_probabilities, const Array& targets, const Shape& input_lengths,
                   const Shape& target_lengths, Index blank) {
  require(log_probabilities.ndim() == 3 && is_floating(log_probabilities.dtype()), "ctc_loss",
          "the input must be floating, and (steps, examples, classes), got {} of shape {}",
          log_probabilities.dtype(), log_probabilities.shape());
  const Index steps = log_probabilities.shape(0);
  const Index examples = log_probabilities.shape(1);
  require(blank >= 0 && blank < log_probabilities.shape(2), "ctc_loss",
          "the blank must be one of {} classes, got {}", log_probabilities.shape(2), blank);
  require_targets("ctc_loss", targets, 2, examples);
  const Array durations = length_column(input_lengths, examples, steps, "input");
  const Array lengths = length_column(target_lengths, examples, targets.shape(1), "target");

  const Array places = with_blanks(targets, lengths, blank);
  const Array may_skip = places != shifted_rows(places, 2, blank);
  const Array picked = widen(take_along_axis(log_probabilities, expand_dims(places, 0)));
  const Array is_running = reshape(numbers_below(steps), {steps, 1, 1}) < durations;
  const Array emissions = where(is_running, maximum(picked, impossible), 0);
  const Array alphas = path_sums(emissions, may_skip, durations);

  // A path ends on the last label or on the blank after it.
  const Array last = subscript(alphas, {steps});
  const Array ending = logaddexp(last, shifted_rows(last, 1, impossible));
  const auto finished = [&](const Array& logs) {
    return narrow(where(logs < impossible / 2, -HUGE_VAL, logs), log_probabilities);
  };
  return {-finished(squeeze(take_along_axis(ending, 2 * lengths), 1)),
          finished(swapaxes(subscript(alphas, {Range{.start = 1}}), 0, 1))};
}

}  // namespace treadle::nn::losses
